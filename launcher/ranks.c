/* Starting, signalling and waiting for a node's ranks.
 *
 * A rank is always a child of its own slot's launcher, whichever slot the MPI daemon runs in. What
 * the daemon takes for the rank is a proxy, which exits when it is told that the rank has
 * succeeded. The daemon never hears of a failure: it would kill the other ranks' MPI runtime under
 * them, in the middle of their grace. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/limits.h"
#include "place/binding.h"
#include "task.h"

/* How long something that a rank left in the background may go on writing, as `tee` does. */
static const double LINGER_SECONDS = 1;

static size_t rank_count(const struct task *task)
{
    return task->ranks ? task->assignment.plan.count : 0;
}

static void signal_sessions(const struct task *task, int signal)
{
    AUTO_FREE pid_t *pids = xcalloc(rank_count(task), sizeof *pids);
    for (size_t i = 0; i < rank_count(task); i++)
        pids[i] = task->ranks[i].process.pid;
    child_signal_sessions(pids, rank_count(task), signal);
}

static void report_done(struct task *task)
{
    timer_stop(&task->kill_timer);
    forwarder_drain(task->forwarder);
    task->done = true;
    channel_send(task->node->head, MSG_DONE, NULL);
}

static void check_done(void *data)
{
    struct task *task = data;
    const bool more_to_come = !task->ranks || task->started_count < rank_count(task);
    if (task->done || task->running_count > 0 || (more_to_come && !task->stopping))
        return;
    if (!forwarder_has_rank_streams(task->forwarder))
        report_done(task);
    else if (!task->kill_timer.running)
        timer_start(&task->kill_timer, LINGER_SECONDS);
}

static void kill_ranks(void *data)
{
    struct task *task = data;
    if (!task->stopping)
        forwarder_warn(task->forwarder, task->node->identity.number,
                       "killed what a rank had left running; have the rank wait for it");
    signal_sessions(task, SIGKILL);
    if (task->running_count == 0)
        report_done(task);
}

void ranks_signal(struct task *task, struct signal_notice notice)
{
    const bool repeated = notice.stops && task->stopping && notice.signal != SIGKILL;
    for (size_t i = 0; i < rank_count(task) && notice.stops && !task->stopping; i++) {
        struct rank *rank = &task->ranks[i];
        rank->stopped = process_is_running(&rank->process) && !child_is_exiting(rank->process.pid);
    }
    task->stopping |= notice.stops;
    if (task->done || repeated)
        return;
    signal_sessions(task, notice.signal);
    if (notice.stops) {
        timer_start(&task->kill_timer, notice.signal == SIGKILL ? 0 : task->options.grace);
        check_done(task);
    }
}

static void report_failure(struct rank *rank)
{
    struct task *task = rank->task;
    const int wait_status = rank->process.wait_status;
    const int status = child_exit_status(wait_status);
    AUTO_FREE char *end = child_describe_end(wait_status);
    const char *advice = "see its output";
    if (status == STATUS_NOT_FOUND)
        advice = "a library or command that it needs may be missing on this node";
    else if (status == STATUS_SIGNAL + SIGKILL)
        advice = "it may have run out of memory";
    forwarder_drain(task->forwarder); /* for its last words */
    const bool victim =
        rank->lost_peer.seen || (task->runtime && status == task->runtime->lost_peer_status);
    if (victim)
        advice = "it may have lost a peer that exited without MPI_Finalize";
    struct error error;
    error_set_status(&error, status, "rank %d (%s) %s; %s", rank->number,
                     task->options.program.items[0], end, advice);
    /* Losing a peer makes a rank exit, abort or break its pipe, but not crash. */
    const bool crashed = status > STATUS_SIGNAL && status < STATUS_SIGNAL + NSIG &&
                         status != STATUS_SIGNAL + SIGABRT && status != STATUS_SIGNAL + SIGPIPE;
    const enum cause cause = crashed ? CAUSE_CERTAIN : CAUSE_RANK_EXIT;
    task_fail(task, victim ? CAUSE_LOST_PEER : cause, &error);
}

static void rank_ended(void *data)
{
    struct rank *rank = data;
    struct task *task = rank->task;
    task->running_count--;
    if (!rank->stopped && rank->process.wait_status != 0)
        report_failure(rank);
    else if (!task->stopping)
        channel_send_int(rank->proxy, MSG_BYE, 0);
    check_done(task);
}

static int bind_rank(const void *plan, struct error *error)
{
    return binding_apply(plan, error);
}

/* `fds` are the proxy's output, error and runtime descriptors, or -1. */
static int spawn(struct rank *rank, const struct strvec *runtime_changes, const int fds[3],
                 struct error *error)
{
    struct task *task = rank->task;
    AUTO_STRVEC struct strvec env = {0};
    task_compose_env(task, runtime_changes, &env);
    rank_compose_env(rank, &env);
    if (fds[2] >= 0 && task->runtime->fd_variable)
        env_setf(&env, task->runtime->fd_variable, "%d", fds[2]);
    struct child child = {
        .path = task->program,
        .argv = &task->options.program,
        .env = &env,
        .directory = task->directory,
        .streams = {rank->number == 0 ? task->input : -1, fds[0], fds[1]},
        .inherited_fd = fds[2] >= 0 ? fds[2] : task->shared_folder,
        .inherited_as = fds[2] >= 0 ? 0 : SHARED_FOLDER_FD,
        .prepare = bind_rank,
        .data = rank->plan,
    };
    /* Only a user's option, such as --tag-output, gives mpirun a reason to see the output. */
    if (task->runtime && task->options.mpirun_arguments.count > 0)
        return process_start(&rank->process, &child, error);

    child.streams[STDOUT_FILENO] = child.streams[STDERR_FILENO] = -1;
    int result = forwarder_connect(task->forwarder, &rank->lost_peer, child.streams, error);
    if (result == 0)
        result = process_start(&rank->process, &child, error);
    fd_close(&child.streams[STDOUT_FILENO]);
    fd_close(&child.streams[STDERR_FILENO]);
    return result;
}

static void start(struct rank *rank, const struct strvec *runtime_changes, const int fds[3])
{
    struct task *task = rank->task;
    struct error error = {0};
    if (task->stopping)
        return;
    if (spawn(rank, runtime_changes, fds, &error) < 0) {
        task_fail(task, CAUSE_CERTAIN, &error);
        return;
    }
    if (rank->number == 0)
        fd_close(&task->input);
    task->running_count++;
    if (++task->started_count == rank_count(task))
        channel_send(task->node->head, MSG_STARTED, NULL);
}

void ranks_start_all(struct task *task)
{
    for (size_t i = 0; i < rank_count(task); i++)
        start(&task->ranks[i], NULL, (const int[]){-1, -1, -1});
}

static void proxy_dismiss(struct rank *rank)
{
    channel_destroy(rank->proxy);
    rank->proxy = NULL;
}

static bool proxy_spoke(void *data, int type, struct wire *body)
{
    (void)body;
    if (type == MSG_DONE)
        proxy_dismiss(data);
    return type == MSG_DONE;
}

static void proxy_killed(void *data, const char *why)
{
    struct rank *rank = data;
    (void)why;
    proxy_dismiss(rank);
    if (rank->task->stopping)
        return;
    struct error error;
    if (rank->process.ended)
        error_set_status(&error, 1, "rank %d exited without MPI_Finalize; see its output",
                         rank->number);
    else
        error_set(&error, "mpirun or its daemon ended rank %d; see whether either was killed",
                  rank->number);
    task_fail(rank->task, CAUSE_RUNTIME, &error);
}

bool ranks_greet_proxy(struct task *task, struct channel *channel, struct wire *body)
{
    static const struct channel_handler handler = {NULL, proxy_spoke, proxy_killed};
    int number = 0;
    AUTO_STRVEC struct strvec changes = {0};
    wire_range(body, &number, task->assignment.first_rank, MAX_RANKS);
    wire_strvec(body, &changes);
    const size_t index = (size_t)(number - task->assignment.first_rank);
    if (!wire_done(body) || !task->runtime || index >= rank_count(task) ||
        task->ranks[index].proxy || task->ranks[index].process.pid)
        return false;

    struct rank *rank = &task->ranks[index];
    rank->proxy = channel;
    channel_set_handler(channel, &handler, rank);
    int fds[3];
    for (size_t i = 0; i < LENGTH(fds); i++)
        fds[i] = channel_take_fd(channel);
    start(rank, &changes, fds);
    for (size_t i = 0; i < LENGTH(fds); i++)
        fd_close(&fds[i]);
    return true;
}

void ranks_init(struct task *task)
{
    struct loop *loop = task->node->loop;
    task->kill_timer = (struct timer){.loop = loop, .expired = kill_ranks, .data = task};
    task->forwarder = forwarder_create(loop, task->node->head, check_done, task);
}

void ranks_assign(struct task *task)
{
    const struct assignment *assignment = &task->assignment;
    task->ranks = xcalloc(assignment->plan.count, sizeof *task->ranks);
    for (size_t i = 0; i < assignment->plan.count; i++)
        task->ranks[i] = (struct rank){
            .task = task,
            .plan = &assignment->plan.ranks[i],
            .number = assignment->first_rank + (int)i,
            .lost_peer.phrase = task->runtime ? task->runtime->lost_peer_phrase : NULL,
            .process = {.loop = task->node->loop, .on_end = rank_ended, .data = &task->ranks[i]},
        };
    if (assignment->plan.count == 0)
        channel_send(task->node->head, MSG_STARTED, NULL);
    check_done(task);
}

void ranks_release(struct task *task)
{
    signal_sessions(task, SIGKILL);
    for (size_t i = 0; i < rank_count(task); i++) {
        process_release(&task->ranks[i].process);
        channel_destroy(task->ranks[i].proxy);
    }
    timer_stop(&task->kill_timer);
    forwarder_destroy(task->forwarder);
    free(task->ranks);
}
