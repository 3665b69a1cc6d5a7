/* How each MPI is started through its mpirun; mpi/direct.h has the other way.
 *
 * All go the same way. mpirun calls an agent, in place of ssh, for each daemon that it wants, and
 * each daemon starts a proxy, in place of the program, for each of its ranks. What differs is
 * here: the command line, the settings, and the wording of messages. */
#ifndef MPI_RUNTIME_H
#define MPI_RUNTIME_H

#include "mpi/fabric.h"
#include "mpi/rank_order.h"
#include "net/socket.h"

/* Which ranks go where. A daemon group (`share` in these names) is the consecutive positions of one
 * daemon. The first group is on mpirun's host. Start it as {0}. */
struct mpi_map {
    int *share_sizes;
    size_t share_count;
    int rank_count;
    struct rank_order order;
    int *program_sizes; /* the ranks of each, if there are several */
    size_t program_count;

    /* A list for each position, or none if ranks are not pinned. */
    struct strvec cores; /* by hwloc's logical numbers */
    struct strvec cpus;  /* by the kernel's; none either if a daemon may not see them all */
};

void mpi_map_wire(struct wire *wire, struct mpi_map *map);
void mpi_map_release(struct mpi_map *map);

/* Everything is borrowed. */
struct mpi_job {
    const struct mpi_install *install;
    const struct mpi_map *map;
    const char *address; /* of mpirun's host, as the others reach it */
    const char *folder;  /* for the files that mpirun reads */
    const char *agent;   /* a path without blanks */
    const struct strvec *proxy;
    const struct strvec *arguments; /* the user's, from mpirun_request_read() */
};

/* What daemons and ranks need to be told about one node. Everything is borrowed. */
struct mpi_node_context {
    const struct mpi_install *install;
    const struct fabric *fabric;
    const struct strvec *env;       /* what it has already, which wins */
    const struct strvec *transport; /* what transport_decide() adds to that */
    const char *agent;
    const char *interface; /* towards the other hosts, or NULL */
    const char *folder;    /* for shared-memory and session files */
    struct port_range ports;
    bool shares_cpus;
    bool in_containers; /* each rank may have a user namespace of its own */
    bool mixed_users;   /* the host's slots run under different user ids */
    bool has_several_programs;
    bool may_be_any_version; /* whatever the install's is */
    bool keeps_going;        /* some ranks may be dead by the time that the others finalize */
};

/* What mpirun and its daemons have said. mpirun's status alone is 1 both for a fault of the program
 * and when it is told to stop, and is 0 after MPI_Abort(0). What ranks print never counts. */
struct mpi_diagnosis {
    bool blames_program;
    bool blames_daemon;
    bool has_refused_spawn;
    int blamed_rank;   /* or -1 */
    int aborting_rank; /* or -1 */
    int abort_code;    /* -1 until it is known */
};

#define MPI_DIAGNOSIS_INIT                                                                         \
    ((struct mpi_diagnosis){.blamed_rank = -1, .aborting_rank = -1, .abort_code = -1})

struct mpi_runtime {
    bool is_hydra;

    /* Whether a daemon's ranks must all see one /dev/shm. */
    bool needs_one_dev_shm;

    /* Whether an agent must live until its daemon has connected to mpirun, which otherwise reports
     * a failure. */
    bool needs_lasting_agents;

    /* Where a proxy finds its rank, and the descriptor, if any, of the rank's PMI connection. */
    const char *rank_variable;
    const char *fd_variable;

    /* Part of a line that mpirun prints at random and that means nothing; or NULL. */
    const char *noise;

    /* Whether a rank aborts with this exit status because another is gone. */
    bool (*means_lost_peer)(int status);

    /* Writes mpirun's files, and pushes its arguments and the changes to its environment. */
    int (*command)(const struct mpi_job *job, struct strvec *arguments, struct strvec *changes,
                   struct error *error);

    /* Pushes changes to the environment. */
    void (*settings)(const struct mpi_node_context *node, struct strvec *changes);

    /* Adds to `diagnosis` what this piece of mpirun's error output tells. May be NULL. */
    void (*read_errors)(const struct strbuf *output, struct mpi_diagnosis *diagnosis);
};

/* NULL for MPI_KIND_AUTO, MPI_KIND_NONE and MPI_KIND_UNKNOWN. */
const struct mpi_runtime *mpi_runtime_of(enum mpi_kind kind);

/* The made-up host name under which mpirun knows a daemon group. The caller frees it. */
char *mpi_share_name(size_t group);

/* Reads what mpirun passed to the agent, which is a host name and then shell text, without a
 * shell: which daemon group is meant, and the daemon's arguments. */
int mpi_parse_daemon_command(const struct strvec *words, int *group, struct strvec *arguments,
                             struct error *error);

/* Removes from a daemon's arguments the parameters that its own node's `settings` decide. mpirun
 * may have put its own host's values there. */
void mpi_drop_local_parameters(struct strvec *arguments, const struct strvec *settings);

/* Pushes "OMPI_MCA_key=value" for each "key=value" in `mca`. */
void mpi_parameters_to_env(const struct strvec *mca, struct strvec *changes);

/* For tests. Other code goes through mpi_runtime_of(). */
extern const struct mpi_runtime mpi_runtime_openmpi;
extern const struct mpi_runtime mpi_runtime_mpich;

#endif
