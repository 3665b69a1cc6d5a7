/* Which failure is a step's outcome, given what mpirun's end has shown. */
#ifndef LAUNCH_MPIRUN_DIAGNOSE_H
#define LAUNCH_MPIRUN_DIAGNOSE_H

#include "mpi/runtime.h"
#include "proto/failure.h"

struct mpirun_end {
    int status; /* -1 unless it exited of its own accord, after it had started all ranks */
    struct mpi_diagnosis said;
    int lost_peer_status; /* as in struct mpi_runtime */
    int first_to_succeed; /* a rank that exited with 0 before any was stopped; or -1 */
    bool is_hydras;
    bool has_ended_job; /* it had exited by the time that the ranks had */
};

/* A pure function. The cause is CAUSE_NONE if the step has succeeded. */
struct failure mpirun_diagnose(const struct failures *failures, const struct mpirun_end *mpirun);

#endif
