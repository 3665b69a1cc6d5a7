/* The names of the MPIs' local-rank variables, and what MPICH makes of CUDA_VISIBLE_DEVICES. */
#include "mpi/gpu_variables.h"

#include <ctype.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/env.h"

void mpi_set_local_rank(struct strvec *env, int rank, int count)
{
    static const char *const ranks[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK",
                                        "MPI_LOCALRANKID"};
    static const char *const counts[] = {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"};
    for (size_t i = 0; i < LENGTH(ranks); i++)
        if (env_get(env, ranks[i]))
            env_setf(env, ranks[i], "%d", rank);
    for (size_t i = 0; i < LENGTH(counts); i++)
        if (env_get(env, counts[i]))
            env_setf(env, counts[i], "%d", count);
}

/* MPICH 4.2 and 5.0 read each id in CUDA_VISIBLE_DEVICES as a number, so every UUID is device 0.
 * That number chooses the device on which a peer's buffer is mapped, but for the default protocol,
 * which maps it on the reader's own. */
void mpi_note_gpu_ids(enum mpi_kind kind, const struct gpu_list *gpus, const struct strvec *env,
                      struct strvec *notes)
{
    static const char variable[] = "MPIR_CVAR_CH4_IPC_GPU_READ_WRITE_PROTOCOL";
    const char *protocol = env_get_nonempty(env, variable);
    if (kind != MPI_KIND_MPICH || !protocol || strcasecmp(protocol, "read") == 0 || gpus->count < 2)
        return;
    if (gpus->items[0].vendor == GPU_NVIDIA && !isdigit((unsigned char)gpus->items[0].id[0]))
        strvec_pushf(notes,
                     "MPICH takes every GPU that is named by its UUID for device 0, so with %s=%s "
                     "it may map buffers on the wrong GPU; use --gpu-ids index",
                     variable, protocol);
}
