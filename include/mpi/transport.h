/* Choosing how ranks exchange data, once for the whole job, as a pure function of the surveys. */
#ifndef MPI_TRANSPORT_H
#define MPI_TRANSPORT_H

#include "mpi/fabric.h"

enum gpudirect { GPUDIRECT_AUTO, GPUDIRECT_REQUIRE, GPUDIRECT_OFF };

/* A node that runs ranks. Everything is borrowed. */
struct transport_node {
    int number;
    int host;
    int rank_count; /* with those that it may spawn */
    const char *host_name;
    const struct mpi_install *install;
    const struct fabric *fabric;
    const struct gpu_list *gpus;
    const struct strvec *addresses; /* of its host, on the networks by which the nodes joined */
    bool shares_memory;  /* all slots of its host reach one folder for shared-memory files */
    bool shares_dev_shm; /* and they see the same /dev/shm */
    bool shares_pids;    /* and they have one user and one PID namespace */
};

struct transport_request {
    enum gpudirect gpudirect;
    const struct transport_node *nodes; /* host by host */
    size_t node_count;
    const struct strvec *user_env; /* the head's, with --mca as OMPI_MCA_ variables, and -x */
    bool spawns;                   /* the program is expected to call MPI_Comm_spawn */
    bool may_be_any_mpi;           /* whatever the nodes' installs are */
};

/* What the report says of the transport, in a few words each. Any is NULL where it has no subject:
 * all but the network without an MPI, and `gpu_buffers` without GPUs. */
struct transport_account {
    char *network;
    char *host_buffers;
    char *gpu_buffers;
    char *reason;
};

/* Start it as {0}. */
struct transport {
    struct strvec env; /* for mpirun, daemons and ranks; never one that the user has set */
    bool has_devices;  /* some node has a GPU or a fabric, which its ranks must be able to find */
    struct transport_account account;
    char *summary;        /* its two kinds of buffers in one line; NULL without an MPI */
    struct strvec claims; /* the account as variables, which --check compares with what happens */
    struct strvec notes;
    struct strvec warnings; /* notes that are worth printing without --report */
};

int transport_decide(struct transport *transport, const struct transport_request *request,
                     struct error *error);
void transport_release(struct transport *transport);

#endif
