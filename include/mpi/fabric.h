/* What one node offers for moving data: its hardware, and what its MPI was built and configured
 * to do with it. */
#ifndef MPI_FABRIC_H
#define MPI_FABRIC_H

#include "mpi/install.h"
#include "place/gpu.h"

/* Start it as {0}. */
struct fabric {
    struct strvec rdma_ports; /* the active ones, each "mlx5_0:1=0000:3b:00.0" */
    struct strvec site_mca;   /* "OMPI_MCA_key=value" from the install's parameter file */
    struct strvec user_mca;   /* the same from the user's own parameter file */
};

/* `root` is "" but in tests, where it holds a made-up /sys, /proc and /dev. */
void fabric_survey(struct fabric *fabric, const struct mpi_install *install,
                   const struct gpu_list *gpus, const struct strvec *env, const char *root);
void fabric_wire(struct wire *wire, struct fabric *fabric);
void fabric_release(struct fabric *fabric);

#endif
