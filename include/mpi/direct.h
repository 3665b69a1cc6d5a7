/* What each MPI needs when its ranks are started without its mpirun, and the launcher is their
 * process manager. Where the MPI is not known, ranks get what all of them need. */
#ifndef MPI_DIRECT_H
#define MPI_DIRECT_H

#include "mpi/dialect.h"
#include "mpi/runtime.h"

/* By which a rank talks to its process manager. Each MPI has one; `protocols` are several, or'ed.
 */
enum mpi_protocol {
    MPI_PROTOCOL_PMI = 1 << 0, /* PMI-1 */
    MPI_PROTOCOL_PMIX = 1 << 1,
    MPI_PROTOCOL_ALL = MPI_PROTOCOL_PMI | MPI_PROTOCOL_PMIX,
};

/* Of positions, as in mpi/rank_order.h. In a spawned world those are the ranks. */
struct rank_range {
    int first;
    int count;
};

/* Everything is borrowed. */
struct mpi_rank {
    int number;
    int position; /* as in mpi/rank_order.h */
    int job_size;
    const int *program_sizes; /* the ranks of each program in its world */
    int program_count;
    int universe_size;
    int host_count;
    struct rank_range host;    /* the ranks of its host */
    struct rank_range dev_shm; /* those that count as having its /dev/shm */
    const char *key;           /* 32 random hexadecimal digits, the same for the whole step */
    const char *directory;
    const struct strvec *argv;
};

/* MPI_PROTOCOL_ALL for a kind without a descriptor. */
int mpi_direct_protocols(enum mpi_kind kind);

/* Whether that MPI's ranks are started directly even where it has an mpirun. */
bool mpi_direct_is_default(enum mpi_kind kind);

/* The first of the user's settings that only mpirun would carry out, or NULL. The caller frees it.
 */
char *mpi_direct_find_obstacle(enum mpi_kind kind, const struct strvec *env,
                               const struct mpirun_request *request);

/* These push changes to the environment: for all ranks of a node, and for one. */
void mpi_direct_settings(int protocols, const struct mpi_node_context *node,
                         struct strvec *changes);
void mpi_direct_export(int protocols, const struct mpi_rank *rank, struct strvec *changes);

/* Describes an abort that came by `protocol`. Returns whether the MPI aborts like that by itself
 * when another rank is gone. */
bool mpi_direct_describe_abort(enum mpi_protocol protocol, int rank, int code, struct error *error);

#endif
