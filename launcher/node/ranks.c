/* Starting, signalling and waiting for a node's ranks.
 *
 * A rank is always a child of its own slot's launcher, whichever slot the MPI daemon runs in; see
 * proxies.c. The node is done when the ranks have ended and what they left running has delivered
 * its output. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/env.h"
#include "bind/binding.h"
#include "node/step.h"

static struct family family_of(const struct task *task)
{
    return (struct family){task->processes, ranks_count(task)};
}

size_t ranks_count(const struct task *task)
{
    return task->ranks ? task->assignment.plan.count : 0;
}

static void report_done(struct task *task)
{
    timer_stop(&task->tick);
    forwarder_drain(task->forwarder);
    task->done = true;
    channel_send_int(task->node->head, MSG_DONE, task->first_to_succeed);
}

static bool all_ended(const struct task *task)
{
    const bool more_to_come = !task->ranks || task->started_count < ranks_count(task);
    return task->running_count == 0 && (!more_to_come || task->stopping);
}

/* After a success, what has no part in the output is not waited for, and ends with the step. After
 * a stop, everything gets the grace. */
static bool has_leftovers(struct task *task)
{
    leftovers_look(&task->leftovers, family_of(task));
    return forwarder_has_rank_streams(task->forwarder) || task->leftovers.has_filter ||
           (task->stopping && task->leftovers.count > 0);
}

static void start_ticking(struct task *task)
{
    task->last_tick = clock_now();
    timer_start(&task->tick, LEFTOVERS_TICK_SECONDS);
}

static void check_done(void *data)
{
    struct task *task = data;
    if (task->done || !all_ended(task))
        return;
    if (!forwarder_has_rank_streams(task->forwarder) && !has_leftovers(task))
        report_done(task);
    else if (!task->tick.running)
        start_ticking(task);
}

static void kill_all(struct task *task)
{
    family_signal(family_of(task), SIGKILL, NULL);
    if (all_ended(task))
        report_done(task);
}

static void give_up_on_leftovers(struct task *task)
{
    forwarder_drain(task->forwarder);
    forwarder_warn(task->forwarder, task->node->identity.number,
                   "killed what a rank had left running; have the rank wait for it");
    kill_all(task);
}

/* Neither the grace nor the leftovers' time runs while the head's reader is behind. */
static void tick(void *data)
{
    struct task *task = data;
    const bool held_up = forwarder_is_held_up(task->forwarder);
    if (!held_up)
        task->grace_left -= clock_now() - task->last_tick;
    start_ticking(task);
    if (held_up)
        return;
    if (all_ended(task) && !has_leftovers(task))
        report_done(task);
    else if (task->stopping && task->grace_left <= 0)
        kill_all(task);
    else if (!task->stopping && leftovers_are_overdue(&task->leftovers, task->options.grace))
        give_up_on_leftovers(task);
}

static bool has_heard_terminal(const struct relative *relative)
{
    return relative->group == getpgrp() || leftovers_is_filter(relative);
}

static void begin_stopping(struct task *task)
{
    for (size_t i = 0; i < ranks_count(task); i++) {
        struct rank *rank = &task->ranks[i];
        rank->stopped |= process_is_running(&rank->process) && !proc_is_exiting(rank->process.pid);
    }
    task->stopping = true;
    task->grace_left = task->options.grace;
    if (!task->done)
        start_ticking(task);
}

void ranks_signal(struct task *task, struct signal_notice notice)
{
    if (notice.stops && task->stopping && notice.signal != SIGKILL)
        return;
    if (notice.stops && !task->stopping)
        begin_stopping(task);
    if (task->done)
        return;
    if (notice.signal == SIGKILL) {
        task->grace_left = 0;
        kill_all(task);
        return;
    }
    const bool is_job_control = notice.signal == SIGSTOP || notice.signal == SIGCONT;
    family_signal(family_of(task), notice.signal,
                  is_job_control ? NULL
                  : notice.typed ? has_heard_terminal
                                 : leftovers_is_filter);
    check_done(task);
}

void rank_fail(struct rank *rank, enum cause cause, bool may_go_on, const struct error *error)
{
    struct task *task = rank->task;
    const bool tolerated = may_go_on && task->assignment.keeps_going && !task->stopping;
    forwarder_drain(task->forwarder); /* for its last words */
    if (tolerated)
        pmi_relay_stand_in(rank->relay);
    task_report(task, &(struct failure){.cause = tolerated ? CAUSE_RANK_EXIT : cause,
                                        .rank = rank->number,
                                        .tolerated = tolerated,
                                        .error = *error});
}

static void report_exit(struct rank *rank, bool lost_daemon)
{
    const int wait_status = rank->process.wait_status;
    const int status = child_exit_status(wait_status);
    AUTO_FREE char *end = child_describe_end(wait_status);
    const char *advice = "see its output";
    if (status == STATUS_NOT_FOUND)
        advice = "a library or command that it needs may be missing on this node";
    else if (status == STATUS_SIGNAL + SIGKILL)
        advice = "it may have run out of memory";
    struct error error;
    error_set_status(&error, status, "rank %d (%s) %s; %s", rank->number,
                     rank->task->options.program.items[0], end, advice);
    /* Losing a peer makes a rank exit, abort or break its pipe, but not crash. */
    const bool crashed = status > STATUS_SIGNAL && status < STATUS_SIGNAL + NSIG &&
                         status != STATUS_SIGNAL + SIGABRT && status != STATUS_SIGNAL + SIGPIPE;
    const enum cause cause = lost_daemon ? CAUSE_LOST_PEER : CAUSE_RANK_EXIT;
    rank_fail(rank, crashed ? CAUSE_CERTAIN : cause, true, &error);
}

static void rank_ended(void *data)
{
    struct rank *rank = data;
    struct task *task = rank->task;
    const bool unfinalized = pmi_relay_finish(rank->relay);
    const bool lost_daemon = proxy_check(rank);
    struct error error;
    task->running_count--;
    if (rank->stopped) {
        /* Its status is only its answer to the signal. */
    } else if (rank->process.wait_status != 0) {
        report_exit(rank, lost_daemon);
    } else if (unfinalized) {
        error_set_status(&error, 1, "rank %d exited without MPI_Finalize; see its output",
                         rank->number);
        rank_fail(rank, CAUSE_RANK_EXIT, true, &error);
    } else {
        if (task->first_to_succeed < 0)
            task->first_to_succeed = rank->number;
        if (!task->stopping && !task->assignment.keeps_going)
            proxy_release(rank, 0);
    }
    check_done(task);
}

static int bind_rank(const void *plan, struct error *error)
{
    return binding_apply(plan, error);
}

static int spawn(struct rank *rank, const struct strvec *runtime_changes, int pmi_fd,
                 struct error *error)
{
    struct task *task = rank->task;
    AUTO_STRVEC struct strvec env = {0};
    task_compose_env(task, runtime_changes, &env);
    rank_compose_env(rank, &env);
    if (pmi_fd >= 0)
        env_setf(&env, task->runtime->fd_variable, "%d", INHERITED_PMI_FD);
    struct child child = {
        .path = task->program,
        .argv = &task->options.program,
        .env = &env,
        .directory = task->directory,
        .streams = {rank->number == 0 ? task->input : -1, -1, -1},
        .inherited_fd = pmi_fd >= 0 ? pmi_fd : task->shared_folder,
        .inherited_as = pmi_fd >= 0 ? INHERITED_PMI_FD : SHARED_FOLDER_FD,
        .limits = &task->limits,
        .prepare = bind_rank,
        .data = rank->plan,
    };
    int result = forwarder_connect(task->forwarder, rank->number, !task->options.no_pty,
                                   child.streams, error);
    if (result == 0)
        result = process_start(&rank->process, &child, error);
    fd_close(&child.streams[STDOUT_FILENO]);
    fd_close(&child.streams[STDERR_FILENO]);
    return result;
}

void rank_start(struct rank *rank, const struct strvec *runtime_changes, int pmi_fd)
{
    struct task *task = rank->task;
    struct error error = {0};
    if (task->stopping)
        return;
    if (spawn(rank, runtime_changes, pmi_fd, &error) < 0) {
        task_fail(task, CAUSE_CERTAIN, &error);
        return;
    }
    if (rank->number == 0)
        fd_close(&task->input);
    task->running_count++;
    if (++task->started_count == ranks_count(task))
        channel_send(task->node->head, MSG_STARTED, NULL);
}

void ranks_start_all(struct task *task)
{
    for (size_t i = 0; i < ranks_count(task); i++)
        rank_start(&task->ranks[i], NULL, -1);
}

void ranks_init(struct task *task)
{
    struct loop *loop = task->node->loop;
    task->first_to_succeed = -1;
    task->tick = (struct timer){.loop = loop, .expired = tick, .data = task};
    task->forwarder = forwarder_create(loop, task->node->head, check_done, task);
}

void ranks_assign(struct task *task)
{
    const struct assignment *assignment = &task->assignment;
    task->ranks = xcalloc(assignment->plan.count, sizeof *task->ranks);
    task->processes = xcalloc(assignment->plan.count, sizeof(struct process *));
    for (size_t i = 0; i < assignment->plan.count; i++) {
        task->ranks[i] = (struct rank){
            .task = task,
            .plan = &assignment->plan.ranks[i],
            .number = assignment->first_rank + (int)i,
            .process = {.loop = task->node->loop, .on_end = rank_ended, .data = &task->ranks[i]},
        };
        task->processes[i] = &task->ranks[i].process;
    }
    if (assignment->plan.count == 0)
        channel_send(task->node->head, MSG_STARTED, NULL);
    check_done(task);
}

void ranks_release(struct task *task)
{
    if (!task->done || task->leftovers.count > 0 || !task->leftovers.seen)
        family_kill(family_of(task));
    for (size_t i = 0; i < ranks_count(task); i++) {
        process_release(&task->ranks[i].process);
        pmi_relay_destroy(task->ranks[i].relay);
        channel_destroy(task->ranks[i].proxy);
    }
    timer_stop(&task->tick);
    forwarder_drain(task->forwarder);
    forwarder_destroy(task->forwarder);
    free(task->processes);
    free(task->ranks);
}
