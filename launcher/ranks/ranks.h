/* One node's ranks of one step: starting, signalling and waiting for them, and telling the head.
 *
 * A rank is always a child of its own slot's launcher, whatever the launch method. The method
 * decides only when each one starts. */
#ifndef RANKS_RANKS_H
#define RANKS_RANKS_H

#include "local/leftovers.h"
#include "proto/failure.h"
#include "ranks/features.h"
#include "ranks/forwarder.h"

struct ranks;

struct ranks_state {
    size_t count; /* 0 until they are assigned */
    size_t started;
    size_t running;
    bool stopping;
    bool done; /* they have ended, and their output is sent */
};

/* What the launch method knows of a rank that has ended. */
struct rank_end {
    bool is_unfinalized;
    bool has_lost_runtime; /* so its failure may be only an effect */
};

/* The launch method's part in a rank's life. Any may be NULL. */
struct rank_hooks {
    void (*set_env)(void *data, const struct rank_context *rank, struct strvec *env);
    struct rank_end (*ended)(void *data, size_t index);
    void (*succeeded)(void *data, size_t index);
    void (*tolerated)(void *data, size_t index);    /* it has failed, under --keep-going */
    bool (*has_left_mpi)(void *data, size_t index); /* without MPI_Finalize, though it still runs */
};

struct rank_launch {
    const struct strvec *env_changes; /* or NULL */
    int fd;                           /* for it to inherit; or -1 */
    int fd_as;
};

struct ranks *ranks_create(const struct step_context *step);

/* At the step's end. In a script, what the ranks of a successful step have left running lives on
 * until the job ends. Returns whether there is any, in which case only the next three are called.
 */
bool ranks_leave_daemons(struct ranks *ranks);

/* Its `cpu_seconds` are those since the step's end. */
const struct leftovers *ranks_look_at_daemons(struct ranks *ranks);

/* Pushes their names, and sends them SIGTERM. */
void ranks_stop_daemons(const struct ranks *ranks, struct strvec *names);

/* Kills what is left. */
void ranks_destroy(struct ranks *ranks);

void ranks_set_hooks(struct ranks *ranks, const struct rank_hooks *hooks, void *data);
const struct ranks_state *ranks_state(const struct ranks *ranks);
struct forwarder *ranks_forwarder(const struct ranks *ranks);

/* That of an assigned rank. */
struct process *ranks_process(const struct ranks *ranks, size_t index);

/* Raises the limit on open files, for a process that holds `each` for so many ranks. */
int ranks_reserve_descriptors(size_t count, int each, struct error *error);

/* Takes the step's assignment, and takes over `input`, which is rank 0's or -1. */
void ranks_assign(struct ranks *ranks, int input);

/* Does nothing once they are stopping. */
void ranks_start(struct ranks *ranks, size_t index, struct rank_launch launch);

/* Whether it runs and has not begun to exit. If so when it is told to stop, its end is no failure.
 */
bool ranks_process_is_well(const struct process *process);

/* Of the signals that stop ranks, only the first is passed on, and SIGKILL. */
void ranks_signal(struct ranks *ranks, struct signal_notice notice);

/* `pass`, which may be NULL, gets each signal that is passed on, for processes that are no ranks.
 */
void ranks_on_signal(struct ranks *ranks, void (*pass)(void *data, struct signal_notice notice),
                     void *data);

/* Starts such a process as a rank would be. */
int ranks_start_other(struct ranks *ranks, const struct rank_context *context,
                      struct process *process, struct rank_launch launch, struct error *error);

/* Reports the failure of such a process as a rank's would be. Returns whether the step goes on. */
bool ranks_fail_other(struct ranks *ranks, const char *name, const struct command *command,
                      int wait_status);

/* Both tell the head and stop this node's ranks. After an abort the rank's own status is ignored.
 */
void ranks_fail(struct ranks *ranks, enum cause cause, const struct error *error);
void ranks_abort(struct ranks *ranks, size_t index, enum cause cause, const struct error *error);

#endif
