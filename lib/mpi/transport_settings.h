/* What transport.c, transport_gpu.c and each MPI's transport hooks share: facts about the whole
 * job, and the only ways in which a setting is made, none of which overrides the user. */
#ifndef MPI_TRANSPORT_SETTINGS_H
#define MPI_TRANSPORT_SETTINGS_H

#include "mpi/transport.h"

/* How bytes travel between two ranks. Where the MPI has a choice that its files and settings do not
 * determine, that is unknown, and the report does not guess. */
enum carrier { CARRIER_UNKNOWN, CARRIER_MEMORY, CARRIER_TCP, CARRIER_RDMA };

enum pair_kind { WITHIN_SLOT, BETWEEN_SLOTS, BETWEEN_HOSTS, PAIR_KINDS };

/* How a large GPU buffer travels between two ranks that both have GPUs. */
enum gpu_route {
    ROUTE_UNKNOWN,
    ROUTE_HOST,          /* through host memory */
    ROUTE_IPC,           /* by CUDA IPC */
    ROUTE_IPC_FOR_PEERS, /* the same, but only between GPUs that can reach each other */
};

/* Whether the MPI uses CUDA IPC between GPUs that can reach each other. IPC_IF_EARLY means only if
 * the program has opened its GPU before MPI_Init. */
enum gpu_ipc { IPC_UNKNOWN, IPC_OFF, IPC_IF_EARLY, IPC_ON };

/* The job's pairs of GPUs of one kind, and how many of them could use CUDA IPC. */
struct gpu_reach {
    size_t pairs; /* between hosts, only whether it is 0 has a meaning */
    size_t reachable;
    size_t unknown;
    char *obstacle; /* for the first pair that is not known to be reachable; or NULL */
};

/* What the MPI will do under the settings that have been made. */
struct forecast {
    const char *layer; /* "UCX", for the report; or NULL */
    const char *pml;   /* Open MPI's components; NULL where unknown or unused */
    const char *mtl;
    enum carrier within_slot;
    enum carrier between_slots;
    enum carrier between_hosts; /* for a job on one host, what it would be */
    bool opens_adapters;        /* even for a job on one host */
    bool has_chosen_interface;  /* the user or the site has, so TCP may take any */
    enum gpu_route gpu_routes[PAIR_KINDS];
};

struct decision {
    const struct transport_request *request;
    struct transport *transport;
    const struct mpi_install *install;       /* the first node's; all are of one kind and version */
    const struct mpi_descriptor *mpi;        /* NULL without an MPI */
    const struct mpi_transport_hooks *hooks; /* never NULL */
    int everywhere;                          /* the fabric features of every node */
    int somewhere;                           /* and of any */
    bool has_gpus;
    bool amd;            /* the GPUs are AMD's */
    const char *toolkit; /* "ROCm" or "CUDA", for messages */
    bool spans_hosts;
    int network;    /* the best kind of active port that every node has, as its feature; or 0 */
    bool needs_ucx; /* an earlier choice relies on UCX */
    struct forecast forecast;
    struct strvec reasons;
    struct strvec texts; /* see decision_keep() */

    /* What the hardware allows GPU buffers. */
    struct gpu_reach reach[PAIR_KINDS];
    bool has_walled_gpus; /* some slots share /dev/shm, and yet cannot reach each other's GPUs */
    bool has_non_peers;   /* some GPUs of a host are no peers */
    bool has_torn_gpu;    /* one GPU is in two slots that cannot reach each other */

    /* What the MPI does with them. The texts are NULL where there is nothing to say. */
    const char *gpu_path;      /* "through UCX" */
    const char *gpu_refusal;   /* why it takes none at all */
    const char *ipc_obstacle;  /* why it may stage them in host memory within a host */
    const char *rdma_obstacle; /* and between hosts */
    enum gpu_ipc ipc;
    bool may_use_gpu_rdma;
};

/* The `gpu_path` of a job whose ranks must copy to host memory themselves. */
extern const char NO_GPU_PATH[];

/* For each kind of sharing between the slots of a host, the first node that lacks it, or NULL. */
struct isolation {
    const struct transport_node *memory;
    const struct transport_node *dev_shm;
    const struct transport_node *pids;
    bool falsely_near; /* some slots see one /dev/shm, yet cannot open each other's files in it */
};

static inline bool node_has(const struct transport_node *node, int feature)
{
    return (node->fabric->features & feature) != 0;
}

/* The first node with GPUs that lacks the feature, or NULL. */
const struct transport_node *gpu_node_lacking(const struct decision *decision, int feature);

/* Returns `text`, and frees it along with the decision. */
const char *decision_keep(struct decision *decision, char *text);

/* The value that ranks will have: the user's, else the launcher's, else the site's; or NULL. */
const char *setting_in_force(const struct decision *decision, const char *name);

/* The value that the user gave a variable on any node, or NULL. */
const char *setting_of_user(const struct decision *decision, const char *name);

/* Whether the user or the site has set a variable whose name matches a shell pattern. */
bool setting_is_mentioned(const struct decision *decision, const char *pattern);

/* Sets a variable for the job, unless the user has. */
void setting_make(struct decision *decision, const char *name, const char *value);

/* These treat a variable as a list of components, "a,b" or "^a,b" for all but those, as Open MPI
 * and UCX_TLS do. They start from the site's value. */
bool setting_allows(const struct decision *decision, const char *name, const char *component);
void setting_exclude(struct decision *decision, const char *name, const char *components);
void setting_admit(struct decision *decision, const char *name, const char *component);
void setting_exclude_from_ucx(struct decision *decision, const char *transports);

/* The list, if the user has set one that names what to use; or NULL. */
const char *setting_chosen_by_user(const struct decision *decision, const char *name);

/* Whether all nodes' site files agree on it, or the user's value hides theirs. */
bool setting_is_uniform(const struct decision *decision, const char *name);

/* Whether the list is the launcher's to tune: the user set none, and the sites' files agree on it
 * and at most exclude things. */
bool setting_is_open(const struct decision *decision, const char *name);

/* The name of one kind of active port, such as "InfiniBand". */
const char *port_kind_name(int feature);

/* Sets the forecast between hosts for an MPI that runs on UCX. */
void forecast_ucx_between_hosts(struct decision *decision);

/* Whether UCX is sure to keep a transport for shared memory. */
bool ucx_shares_memory(const struct decision *decision);

#endif
