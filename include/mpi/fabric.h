/* What one node offers for moving data: its hardware, and what its MPI was built and configured
 * to do with it. */
#ifndef MPI_FABRIC_H
#define MPI_FABRIC_H

#include "gpu/gpu.h"
#include "mpi/install.h"

enum fabric_feature {
    /* Adapters, even with their ports down. */
    FABRIC_RDMA = 1 << 0, /* any that has the verbs interface */
    FABRIC_PSM = 1 << 1,  /* Omni-Path or True Scale */
    FABRIC_OFI = 1 << 2,  /* any that libfabric could drive */

    /* Active ports, by their kind. */
    FABRIC_INFINIBAND = 1 << 3, /* these two are Mellanox's */
    FABRIC_ROCE = 1 << 4,
    FABRIC_EFA = 1 << 5,
    FABRIC_OMNI_PATH = 1 << 6,
    FABRIC_SLINGSHOT = 1 << 7,
    FABRIC_OTHER_PORT = 1 << 8, /* mostly of an Ethernet card that can also do RDMA */

    /* GPUs. */
    FABRIC_GPU_DRIVER = 1 << 9,   /* of the GPUs' vendor; NVIDIA's on a node without any */
    FABRIC_PEER_MEMORY = 1 << 10, /* a kernel module that lets adapters reach GPU memory */

    /* Software. */
    FABRIC_MPI_GPU = 1 << 11,    /* the MPI can take buffers of CUDA, or for AMD's GPUs of ROCm */
    FABRIC_MPI_OFI = 1 << 12,    /* it was built for libfabric */
    FABRIC_MPI_PSM2 = 1 << 13,   /* it was built for PSM2 */
    FABRIC_UCX = 1 << 14,        /* it was built for UCX, and UCX is installed */
    FABRIC_UCX_GPU = 1 << 15,    /* and its module for the node's GPUs can be loaded */
    FABRIC_UCX_GRACE = 1 << 16,  /* and it knows UCX_MEM_BISTRO_GRACE_DURATION */
    FABRIC_UCX_BRIDGE = 1 << 17, /* and it knows UCX_TCP_BRIDGE_ENABLE */

    FABRIC_MELLANOX_PORT = FABRIC_INFINIBAND | FABRIC_ROCE,
    FABRIC_OFI_PORT = FABRIC_EFA | FABRIC_OMNI_PATH | FABRIC_SLINGSHOT,
    FABRIC_ANY_PORT = FABRIC_MELLANOX_PORT | FABRIC_OFI_PORT | FABRIC_OTHER_PORT,
};

/* Start it as {0}. */
struct fabric {
    int features;             /* enum fabric_feature, or'ed */
    uint64_t lockable_bytes;  /* a rank's limit on locked memory; fabric_survey() leaves it alone */
    struct strvec rdma_ports; /* the active ones, each "mlx5_0:1=0000:3b:00.0" */
    struct strvec addresses;  /* each "10.1.0.2=eth0" */
    struct strvec bridges;    /* the interfaces that are bridges */
    struct strvec site_mca;   /* "OMPI_MCA_key=value" from the install's parameter file */
    struct strvec gpu_readers; /* as gpu_list_find_readers() gives them */
    char *ucx_gpu_error; /* why UCX's module for the GPUs is there and does not load; or NULL */

    /* The settings that the launcher must not change: those of the user's parameter files and the
     * site's override file, UCX's and NCCL's files, and the MPI, UCX, libfabric and NCCL variables
     * of the node's environment. */
    struct strvec user_mca;
};

/* On a node with GPUs it may block. `root` is "" but in tests, where it holds a made-up /sys, /proc
 * and /dev. */
void fabric_survey(struct fabric *fabric, const struct mpi_install *install,
                   const struct gpu_list *gpus, const struct strvec *env, const char *root);
void fabric_wire(struct wire *wire, struct fabric *fabric);
void fabric_release(struct fabric *fabric);

#endif
