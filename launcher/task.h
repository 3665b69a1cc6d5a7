/* One node's part of one step. */
#ifndef LAUNCHER_TASK_H
#define LAUNCHER_TASK_H

#include "forward.h"
#include "mpi/runtime.h"
#include "node.h"
#include "place/claims.h"

/* The same in every slot, and out of the way of those that shells use. */
enum { SHARED_FOLDER_FD = 200 };

struct rank {
    struct task *task;
    const struct rank_plan *plan;
    int number;
    struct process process;
    struct lookout lost_peer;
    bool stopped;          /* it was well when it was told to stop, so its status means nothing */
    struct channel *proxy; /* stands in for it towards the MPI daemon; or NULL */
};

struct task {
    struct node *node;
    bool from_script;
    struct options options; /* the node's own, and the step's on top */
    struct strvec env;
    struct strvec user_env;
    char *directory;
    char *program;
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

    struct rank *ranks; /* as many as the assignment's plan has; NULL until then */
    size_t started_count;
    size_t running_count;
    bool stopping;
    bool done;
    struct timer kill_timer;
};

/* Sets node->task from a MSG_STEP and answers it. Here and below, a function that takes a message
 * returns false if it makes no sense. */
bool task_create(struct node *node, struct wire *body);
bool task_handle(struct task *task, int type, struct wire *body);

/* Kills what is left. */
void task_destroy(struct task *task);

/* Tells the head, and stops this node's ranks. */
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
bool ranks_greet_proxy(struct task *task, struct channel *channel, struct wire *body);
void ranks_release(struct task *task);

/* Of the signals that stop ranks, only the first is passed on, and SIGKILL. */
void ranks_signal(struct task *task, struct signal_notice notice);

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
