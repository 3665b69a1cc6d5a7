/* Which failure is a step's outcome, given what mpirun's end has shown. */
#ifndef LAUNCH_MPIRUN_DIAGNOSE_H
#define LAUNCH_MPIRUN_DIAGNOSE_H

#include "mpi/runtime.h"
#include "proto/failure.h"

struct mpirun_end {
    const struct mpi_runtime *runtime;
    int status; /* -1 unless it exited of its own accord, after it had started all ranks */
    struct mpi_diagnosis said;
    int first_to_succeed; /* a rank that exited with 0 before any was stopped; or -1 */
    bool has_ended_job;   /* it had exited by the time that the ranks had */
};

/* A pure function. The cause is CAUSE_NONE if the step has succeeded. */
struct failure mpirun_diagnose(const struct failures *failures, const struct mpirun_end *mpirun);

#endif
