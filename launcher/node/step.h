/* One node's part of one step. */
#ifndef NODE_STEP_H
#define NODE_STEP_H

#include "base/proc.h"
#include "launch/mpirun/pmi_relay.h"
#include "local/leftovers.h"
#include "mpi/runtime.h"
#include "node/guesses.h"
#include "node/node.h"
#include "node/output.h"
#include "place/claims.h"

/* The same in every slot, and out of the way of those that shells use. */
enum { SHARED_FOLDER_FD = 200, INHERITED_PMI_FD = 20 };

struct rank {
    struct task *task;
    const struct rank_plan *plan;
    int number;
    struct process process;
    bool stopped;            /* it was well when it was told to stop, so its status means nothing */
    struct channel *proxy;   /* stands in for it towards the MPI daemon; or NULL */
    bool released;           /* the proxy has been told to exit */
    struct pmi_relay *relay; /* or NULL */
};

struct task {
    struct node *node;
    bool from_script;
    struct options options; /* the node's own, and the step's on top */
    struct strvec env;
    struct strvec user_env;
    struct rlimits limits;
    char *directory;
    char *program;
    struct guesses guesses;
    struct mpirun_request request;
    struct offer offer;
    const struct mpi_runtime *runtime; /* NULL without an MPI */
    struct claims claims;

    struct assignment assignment;
    struct strvec settings; /* changes to the environment that hold for this node alone */
    int shared_folder;      /* for children to inherit as SHARED_FOLDER_FD; or -1 */
    int input;              /* rank 0's, or -1 */
    struct forwarder *forwarder;

    struct process mpirun;
    struct process daemon;
    struct channel **agents; /* that wait for every daemon to have started */
    size_t agent_count;

    struct rank *ranks;         /* as many as the assignment's plan has; NULL until then */
    struct process **processes; /* theirs */
    size_t started_count;
    size_t running_count;
    bool stopping;
    bool done;
    int first_to_succeed; /* or -1 */
    struct timer tick;    /* while ranks are being stopped, or their leftovers waited for */
    double last_tick;
    double grace_left;
    struct leftovers leftovers;
};

/* Sets node->task from a MSG_STEP and answers it. Here and below, a function that takes a message
 * returns false if it makes no sense. */
bool task_create(struct node *node, struct wire *body);
bool task_handle(struct task *task, int type, struct wire *body);

/* Kills what is left. */
void task_destroy(struct task *task);

/* Tell the head and, unless the failure is tolerated, stop this node's ranks. */
void task_report(struct task *task, struct failure *failure);
void task_fail(struct task *task, enum cause cause, const struct error *error);

/* task_prepare.c */

int task_offer(struct task *task, const struct step_order *order,
               const struct strvec *leader_folders, struct error *error);
bool task_place(struct task *task, struct wire *body);
bool task_assign(struct task *task, struct wire *body);

/* daemon.c */

void daemon_start(struct task *task, struct strvec *arguments);
void daemon_start_mpirun(struct task *task, const struct mpi_map *map);
bool daemon_greet_agent(struct task *task, struct channel *channel, const struct wire *body);
void daemon_dismiss_agents(struct task *task);

/* ranks.c */

void ranks_init(struct task *task);
void ranks_assign(struct task *task);
void ranks_start_all(struct task *task);
size_t ranks_count(const struct task *task);
void ranks_release(struct task *task);

/* Of the signals that stop ranks, only the first is passed on, and SIGKILL. */
void ranks_signal(struct task *task, struct signal_notice notice);

/* `runtime_changes` may be NULL, and `pmi_fd` -1. */
void rank_start(struct rank *rank, const struct strvec *runtime_changes, int pmi_fd);

/* With `may_go_on`, --keep-going tolerates the failure. */
void rank_fail(struct rank *rank, enum cause cause, bool may_go_on, const struct error *error);

/* proxies.c */

bool proxies_greet(struct task *task, struct channel *channel, struct wire *body);
bool proxies_handle_release(struct task *task, struct wire *body);
void proxy_release(struct rank *rank, int status);

/* Whether the rank's proxy has been killed, even if the loop has not come to that yet. */
bool proxy_check(struct rank *rank);

/* torchrun.c */

void rank_export_torchrun(const struct rank *rank, struct strvec *env);

/* environment.c */

/* What the MPI's processes and the ranks of this node have in common. `runtime_changes`, which may
 * be NULL, is what the daemon has set for a rank. */
void task_compose_env(const struct task *task, const struct strvec *runtime_changes,
                      struct strvec *env);

/* Adds what is one rank's own. */
void rank_compose_env(const struct rank *rank, struct strvec *env);

/* Fails if the slot lacks something that --resource names. */
int task_check_resources(const struct task *task, struct error *error);

#endif
