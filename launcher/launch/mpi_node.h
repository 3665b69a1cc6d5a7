/* What a node does for an MPI's ranks, with or without mpirun. */
#ifndef LAUNCH_MPI_NODE_H
#define LAUNCH_MPI_NODE_H

#include "ranks/ranks.h"

/* The numbers under which ranks inherit a descriptor. They are the same in every slot, and out of
 * the way of those that shells use. */
enum { INHERITED_PMI_FD = 20, SHARED_FOLDER_FD = 200 };

struct mpi_node {
    struct mpi_node_context context; /* for the MPI's settings */
    char *interface;
    char *folder;  /* for shared memory, as the ranks name it */
    int folder_fd; /* that they have to inherit for that; or -1 */
};

/* Once the step has its assignment. It also sets the step's `container_settings`. `protocols` are
 * those that the ranks may speak. */
void mpi_node_init(struct mpi_node *node, struct step_context *step, int protocols);
void mpi_node_release(struct mpi_node *node);

/* The host's topology, as hwloc's XML, which saves each rank a discovery of its own. It has no
 * devices, so it is NULL where ranks have any to find. The caller frees it. */
char *mpi_node_export_topology(const struct step_context *step);

/* How a process is started that inherits the first of these descriptors that is not -1. */
struct rank_launch mpi_node_launch(const struct strvec *changes, int pmi_fd, int folder_fd);

enum cause mpi_node_describe_abort(enum mpi_protocol protocol, int rank, int code,
                                   struct error *error);

#endif
