/* What one node offers for moving data: its hardware, and what its MPI was built and configured
 * to do with it. */
#ifndef MPI_FABRIC_H
#define MPI_FABRIC_H

#include "gpu/gpu.h"
#include "mpi/install.h"

enum fabric_feature {
    FABRIC_RDMA = 1 << 0,        /* any RDMA adapter, even one whose ports are down */
    FABRIC_PSM = 1 << 1,         /* Omni-Path or True Scale */
    FABRIC_OFI = 1 << 2,         /* any adapter that libfabric could drive */
    FABRIC_GPU_DRIVER = 1 << 3,  /* of the GPUs' vendor; NVIDIA's on a node without any */
    FABRIC_PEER_MEMORY = 1 << 4, /* a kernel module that lets adapters reach GPU memory */
    FABRIC_GPU_PEERS = 1 << 5,   /* the node's GPUs are known to reach each other */
    FABRIC_MPI_GPU = 1 << 6,     /* the MPI was built for CUDA, or for AMD's GPUs ROCm */
    FABRIC_UCX = 1 << 7,         /* the MPI can use UCX, and UCX is installed */
    FABRIC_UCX_GPU = 1 << 8,     /* and that UCX has its module for CUDA, or ROCm */
    FABRIC_UCX_GRACE = 1 << 9,   /* and it knows UCX_MEM_BISTRO_GRACE_DURATION */
};

/* Start it as {0}. */
struct fabric {
    int features;             /* enum fabric_feature, or'ed */
    struct strvec rdma_ports; /* the active ones, each "mlx5_0:1=0000:3b:00.0" */
    struct strvec site_mca;   /* "OMPI_MCA_key=value" from the install's parameter file */

    /* The settings that the launcher must not change: those of the user's parameter files and the
     * site's override file, and the MPI, UCX, libfabric and NCCL variables of the node's
     * environment. */
    struct strvec user_mca;
};

/* `root` is "" but in tests, where it holds a made-up /sys, /proc and /dev. */
void fabric_survey(struct fabric *fabric, const struct mpi_install *install,
                   const struct gpu_list *gpus, const struct strvec *env, const char *root);
void fabric_wire(struct wire *wire, struct fabric *fabric);
void fabric_release(struct fabric *fabric);

#endif
