/* Where the MPIs' variables meet those that show a rank its GPUs. */
#ifndef MPI_GPU_VARIABLES_H
#define MPI_GPU_VARIABLES_H

#include "gpu/gpu.h"
#include "mpi/install.h"

/* Rewrites the variables in `env` by which an MPI's daemon has told a rank its place on the host,
 * to make it number `rank` of `count`. Programs choose a GPU by these before MPI_Init; the MPI's
 * own idea of the host comes through PMI or PMIx, and stays. Sets none that is not there. */
void mpi_set_local_rank(struct strvec *env, int rank, int count);

/* Pushes a note if the MPI, as `env` tunes it, will confuse GPUs that have these ids. */
void mpi_note_gpu_ids(enum mpi_kind kind, const struct gpu_list *gpus, const struct strvec *env,
                      struct strvec *notes);

#endif
