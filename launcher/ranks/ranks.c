/* The ranks are done when they have ended, and what they left running has delivered its output. */
#include "ranks/ranks.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/env.h"
#include "base/file.h"
#include "base/proc.h"

static const double NOTICE_SECONDS = 10;

struct rank {
    struct ranks *ranks;
    struct rank_context context;
    struct process process;
    bool
        is_blameless; /* it was well when it was told to stop, or its failure is reported already */
};

struct ranks {
    const struct step_context *step;
    struct ranks_state state;
    struct rank *items;         /* NULL until they are assigned */
    struct process **processes; /* theirs */
    /* Shared with the ranks until their exec. Waiting for each exec would hold the next rank up for
     * a time slice, since the launcher is woken on the CPU of the one that has just started. */
    struct error *exec_errors;
    struct forwarder *forwarder;
    int input;
    struct rank_hooks hooks;
    void *data;
    void (*pass_signal)(void *data, struct signal_notice notice);
    void *pass_data;

    struct timer tick; /* while ranks are being stopped, or their leftovers waited for */
    double last_tick;
    double grace_left;
    struct leftovers leftovers;
    bool has_told_of_wait;
    bool is_over; /* the step is, and only its daemons are left */
};

/* What the ranks of a script's step leave running may be meant for a later step. */
static bool may_leave_daemons(const struct ranks *ranks)
{
    return ranks->step->from_script && !ranks->step->options.is_visitor;
}

/* A stray may be another step's daemon, or the script's. So a step that is stopped spares those. */
static struct family family_of(const struct ranks *ranks)
{
    const bool spares_strays = may_leave_daemons(ranks) && ranks->state.stopping && !ranks->is_over;
    return (struct family){ranks->processes, ranks->state.count, !spares_strays};
}

static void tell_head(const struct ranks *ranks, int type, const struct wire *body)
{
    link_send(ranks->step->head, type, ranks->step->id, body);
}

static void report_done(struct ranks *ranks)
{
    timer_stop(&ranks->tick);
    forwarder_drain(ranks->forwarder);
    ranks->state.done = true;
    tell_head(ranks, MSG_DONE, NULL);
}

static bool all_ended(const struct ranks *ranks)
{
    const bool more_to_come = !ranks->items || ranks->state.started < ranks->state.count;
    return ranks->state.running == 0 && (!more_to_come || ranks->state.stopping);
}

/* After a success, what has no part in the output is not waited for. After
 * a stop, everything gets the grace. */
static bool has_leftovers(struct ranks *ranks)
{
    leftovers_look(&ranks->leftovers, family_of(ranks));
    return forwarder_has_rank_streams(ranks->forwarder) || ranks->leftovers.has_filter ||
           (ranks->state.stopping && ranks->leftovers.count > 0);
}

static void start_ticking(struct ranks *ranks)
{
    ranks->last_tick = clock_now();
    timer_start(&ranks->tick, LEFTOVERS_TICK_SECONDS);
}

static void check_done(void *data)
{
    struct ranks *ranks = data;
    if (ranks->state.done || !all_ended(ranks))
        return;
    if (!forwarder_has_rank_streams(ranks->forwarder) && !has_leftovers(ranks))
        report_done(ranks);
    else if (!ranks->tick.running)
        start_ticking(ranks);
}

static void kill_all(struct ranks *ranks)
{
    ranks->grace_left = 0;
    family_signal(family_of(ranks), SIGKILL, NULL);
    if (all_ended(ranks))
        report_done(ranks);
}

/* mpirun and ssh wait for the end of the output, and scripts rely on that for work which a command
 * has put in the background. */
static bool awaits_background_work(const struct ranks *ranks)
{
    const struct options *options = &ranks->step->options;
    return (options->demand.manner || options->is_remote_shell) && ranks->leftovers.has_attached &&
           forwarder_has_rank_streams(ranks->forwarder);
}

static void give_up_on_leftovers(struct ranks *ranks)
{
    if (may_leave_daemons(ranks)) {
        if (!awaits_background_work(ranks)) {
            report_done(ranks);
        } else if (!ranks->has_told_of_wait && ranks->leftovers.idle_seconds >= NOTICE_SECONDS) {
            ranks->has_told_of_wait = true;
            forwarder_warn(ranks->forwarder,
                           "this step waits for a background process that holds its output; "
                           "start a daemon with setsid, or redirect its output");
        }
        return;
    }
    forwarder_drain(ranks->forwarder);
    forwarder_warn(ranks->forwarder,
                   "killed what a rank had left running; have the rank wait for it");
    kill_all(ranks);
}

/* Neither the grace nor the leftovers' time runs while they wait for the head's reader. */
static void tick(void *data)
{
    struct ranks *ranks = data;
    const bool is_over = all_ended(ranks) && !has_leftovers(ranks);
    const bool is_excused =
        leftovers_are_excused(&ranks->leftovers, forwarder_is_held_up(ranks->forwarder),
                              forwarder_sent_bytes(ranks->forwarder));
    if (!is_excused)
        ranks->grace_left -= clock_now() - ranks->last_tick;
    start_ticking(ranks);
    if (is_over)
        report_done(ranks);
    else if (is_excused)
        return;
    else if (ranks->state.stopping && ranks->grace_left <= 0)
        kill_all(ranks);
    else if (!ranks->state.stopping &&
             leftovers_are_overdue(&ranks->leftovers, ranks->step->options.grace))
        give_up_on_leftovers(ranks);
}

static bool has_heard_terminal(const struct relative *relative)
{
    return relative->group == getpgrp() || leftovers_is_filter(relative);
}

bool ranks_process_is_well(const struct process *process)
{
    return process_is_running(process) && !proc_is_exiting(process->pid);
}

static struct error describe_early_exit(const char *name)
{
    struct error error;
    error_set_status(&error, 1, "%s exited without MPI_Finalize; see its output", name);
    return error;
}

/* Peers can notice that a program has gone before its wrapper has ended. The signal then hides how
 * the wrapper would have ended, so the head is told now. */
static void begin_stopping(struct ranks *ranks)
{
    ranks->state.stopping = true;
    for (size_t i = 0; ranks->items && i < ranks->state.count; i++) {
        struct rank *rank = &ranks->items[i];
        if (!ranks_process_is_well(&rank->process))
            continue;
        if (ranks->hooks.has_left_mpi && ranks->hooks.has_left_mpi(ranks->data, i)) {
            AUTO_FREE char *name = xformat("rank %d", rank->context.number);
            const struct error error = describe_early_exit(name);
            ranks_abort(ranks, i, CAUSE_LEFT_MPI, &error);
        }
        rank->is_blameless = true;
    }
    ranks->grace_left = ranks->step->options.grace;
    if (!ranks->state.done)
        start_ticking(ranks);
}

void ranks_signal(struct ranks *ranks, struct signal_notice notice)
{
    if (notice.stops && ranks->state.stopping && notice.signal != SIGKILL)
        return;
    if (notice.stops && !ranks->state.stopping)
        begin_stopping(ranks);
    if (ranks->pass_signal)
        ranks->pass_signal(ranks->pass_data, notice);
    if (ranks->state.done)
        return;
    if (notice.signal == SIGKILL) {
        kill_all(ranks);
        return;
    }
    const bool is_job_control = notice.signal == SIGSTOP || notice.signal == SIGCONT;
    family_signal(family_of(ranks), notice.signal,
                  is_job_control ? NULL
                  : notice.typed ? has_heard_terminal
                                 : leftovers_is_filter);
    check_done(ranks);
}

void ranks_on_signal(struct ranks *ranks, void (*pass)(void *data, struct signal_notice notice),
                     void *data)
{
    ranks->pass_signal = pass;
    ranks->pass_data = data;
}

static void report_failure(struct ranks *ranks, struct failure failure)
{
    AUTO_WIRE struct wire body = {0};
    failure_wire(&body, &failure);
    forwarder_drain(ranks->forwarder); /* so that the last words come first */
    tell_head(ranks, MSG_FAILED, &body);
    if (!failure.tolerated)
        ranks_signal(ranks, SIGNAL_TERMINATE);
}

void ranks_fail(struct ranks *ranks, enum cause cause, const struct error *error)
{
    report_failure(ranks, (struct failure){cause, .rank = -1, .error = *error});
}

void ranks_abort(struct ranks *ranks, size_t index, enum cause cause, const struct error *error)
{
    struct rank *rank = &ranks->items[index];
    if (rank->is_blameless)
        return;
    rank->is_blameless = true;
    report_failure(ranks, (struct failure){cause, .rank = rank->context.number, .error = *error});
}

/* Leaves the rank at -1. */
static struct failure describe_failure(const char *name, const struct command *command,
                                       int wait_status, bool has_lost_runtime)
{
    const int status = child_exit_status(wait_status);
    struct failure failure = {CAUSE_RANK_EXIT, .rank = -1};
    if (status == 0) {
        failure.error = describe_early_exit(name);
        return failure;
    }
    AUTO_FREE char *how = child_describe_end(wait_status);
    const char *advice = "see its output";
    if (status == STATUS_NOT_FOUND)
        advice = "a library or command that it needs may be missing on this node";
    else if (status == STATUS_SIGNAL + SIGKILL)
        advice = "it may have run out of memory";
    error_set_status(&failure.error, status, "%s (%s) %s; %s", name, command->argv->items[0], how,
                     advice);

    /* Losing a peer makes a rank exit, abort or break its pipe, but not crash. */
    if (status > STATUS_SIGNAL && status < STATUS_SIGNAL + NSIG &&
        status != STATUS_SIGNAL + SIGABRT && status != STATUS_SIGNAL + SIGPIPE)
        failure.cause = CAUSE_CERTAIN;
    else if (has_lost_runtime)
        failure.cause = CAUSE_LOST_PEER;
    return failure;
}

/* Returns whether it is tolerated. */
static bool judge_failure(struct ranks *ranks, struct failure failure)
{
    const bool is_planned =
        failure.error.status == ranks->step->local->slot.outputs.checkpoint_code;
    failure.tolerated =
        (ranks->step->assignment.keeps_going || is_planned) && !ranks->state.stopping;
    if (failure.tolerated)
        failure.cause = CAUSE_RANK_EXIT;
    report_failure(ranks, failure);
    return failure.tolerated;
}

bool ranks_fail_other(struct ranks *ranks, const char *name, const struct command *command,
                      int wait_status)
{
    return judge_failure(ranks, describe_failure(name, command, wait_status, false));
}

static void report_end(const struct rank *rank, struct rank_end end)
{
    struct ranks *ranks = rank->ranks;
    if (rank->process.wait_status == 0 && !end.is_unfinalized) {
        if (ranks->hooks.succeeded)
            ranks->hooks.succeeded(ranks->data, rank->context.index);
        return;
    }
    AUTO_FREE char *name = xformat("rank %d", rank->context.number);
    struct failure failure = describe_failure(name, rank->context.command,
                                              rank->process.wait_status, end.has_lost_runtime);
    failure.rank = rank->context.number;
    if (judge_failure(ranks, failure) && ranks->hooks.tolerated)
        ranks->hooks.tolerated(ranks->data, rank->context.index);
}

static void on_rank_end(void *data)
{
    const struct rank *rank = data;
    struct ranks *ranks = rank->ranks;
    features_note_end(&rank->context, &rank->process);
    const struct rank_end end = ranks->hooks.ended
                                    ? ranks->hooks.ended(ranks->data, rank->context.index)
                                    : (struct rank_end){0};
    if (ranks->exec_errors[rank->context.index].status)
        ranks_fail(ranks, CAUSE_CERTAIN, &ranks->exec_errors[rank->context.index]);
    else if (!rank->is_blameless)
        report_end(rank, end);
    ranks->state.running--;
    check_done(ranks);
}

static int before_exec(const void *context, struct error *error)
{
    return features_before_exec(context, error);
}

/* With `late_error`, this does not wait for the exec. */
static int start(const struct ranks *ranks, const struct rank_context *context,
                 struct process *process, struct rank_launch launch, struct error *late_error,
                 struct error *error)
{
    const struct step_context *step = ranks->step;
    const struct command *command = context->command;
    const bool reads_input = context->world == 0 && context->number == 0;
    AUTO_STRVEC struct strvec env = {0};
    step_context_compose_env(step, launch.env_changes, &env);
    if (command->exports)
        env_apply(&env, command->exports);
    features_set_env(context, &env);
    if (ranks->hooks.set_env)
        ranks->hooks.set_env(ranks->data, context, &env);
    const struct child child = {
        .path = command->path,
        .argv = command->argv,
        .env = &env,
        .directory = command->directory,
        .streams = {reads_input ? ranks->input : -1, -1, -1},
        .inherited_fd = launch.fd,
        .inherited_as = launch.fd_as,
        .limits = &step->limits,
        .prepare = before_exec,
        .data = context,
        .late_error = late_error,
    };
    if (forwarder_start(ranks->forwarder, (struct speaker){context->world, context->number},
                        process, &child, error) < 0)
        return -1;
    features_note_start(context, process);
    return 0;
}

int ranks_start_other(struct ranks *ranks, const struct rank_context *context,
                      struct process *process, struct rank_launch launch, struct error *error)
{
    return start(ranks, context, process, launch, NULL, error);
}

void ranks_start(struct ranks *ranks, size_t index, struct rank_launch launch)
{
    struct rank *rank = &ranks->items[index];
    struct error error = {0};
    if (ranks->state.stopping)
        return;
    rank->context.command = step_context_command(ranks->step, rank->context.number);
    if (start(ranks, &rank->context, &rank->process, launch, &ranks->exec_errors[index], &error) <
        0) {
        ranks_fail(ranks, CAUSE_CERTAIN, &error);
        return;
    }
    if (rank->context.number == 0)
        fd_close(&ranks->input);
    ranks->state.running++;
    if (++ranks->state.started == ranks->state.count)
        tell_head(ranks, MSG_STARTED, NULL);
}

static void fail_stuck(void *data, const struct error *error)
{
    ranks_fail(data, CAUSE_CERTAIN, error);
}

struct ranks *ranks_create(const struct step_context *step)
{
    static const struct forwarder_handler handler = {.closed = check_done, .stuck = fail_stuck};
    struct ranks *ranks = xcalloc(1, sizeof *ranks);
    *ranks = (struct ranks){step, .forwarder = forwarder_create(step, &handler, ranks), .input = -1,
                            .tick = {step->local->loop, tick, ranks}};
    return ranks;
}

void ranks_set_hooks(struct ranks *ranks, const struct rank_hooks *hooks, void *data)
{
    ranks->hooks = *hooks;
    ranks->data = data;
}

const struct ranks_state *ranks_state(const struct ranks *ranks)
{
    return &ranks->state;
}

struct forwarder *ranks_forwarder(const struct ranks *ranks)
{
    return ranks->forwarder;
}

struct process *ranks_process(const struct ranks *ranks, size_t index)
{
    return ranks->processes[index];
}

int ranks_reserve_descriptors(size_t count, int each, struct error *error)
{
    enum { SPARE = 32 };
    const long limit = fd_limit_raise(2 * (long)count);
    if (each * (long)count + SPARE <= limit)
        return 0;
    return error_set(error,
                     "the ranks need %ld open files, but only %ld are allowed; raise the hard "
                     "limit of ulimit -n",
                     each * (long)count + SPARE, limit);
}

void ranks_assign(struct ranks *ranks, int input)
{
    const struct assignment *assignment = &ranks->step->assignment;
    const size_t count = ranks->state.count = assignment->plan.count;
    ranks->input = input;
    leftovers_note_input(&ranks->leftovers, input);
    ranks->items = xcalloc(count, sizeof *ranks->items);
    ranks->processes = xcalloc(count, sizeof(struct process *));
    void *shared = mmap(NULL, (count + 1) * sizeof(struct error), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ranks->exec_errors = xcheck(shared == MAP_FAILED ? NULL : shared);
    for (size_t i = 0; i < count; i++) {
        ranks->items[i] = (struct rank){
            ranks,
            {ranks->step, &assignment->plan.ranks[i], i, assignment_rank(assignment, i),
             assignment->job_size, count, .grant = &ranks->step->resources.grant},
            {ranks->step->local->loop, on_rank_end, .data = &ranks->items[i]},
        };
        ranks->processes[i] = &ranks->items[i].process;
    }
    if (count == 0)
        tell_head(ranks, MSG_STARTED, NULL);
    check_done(ranks);
}

bool ranks_leave_daemons(struct ranks *ranks)
{
    if (!may_leave_daemons(ranks))
        return false;
    const bool has_succeeded = ranks->state.done && !ranks->state.stopping;
    if (!has_succeeded) {
        ranks->state.stopping = true;
        family_kill(family_of(ranks));
    }
    ranks->is_over = ranks->state.done = true;
    ranks->hooks = (struct rank_hooks){0};
    timer_stop(&ranks->tick);
    if (!has_succeeded || !ranks->leftovers.seen)
        ranks_look_at_daemons(ranks);
    ranks->leftovers.cpu_seconds = 0;
    forwarder_drain(ranks->forwarder);
    forwarder_detach(ranks->forwarder);
    return ranks->leftovers.count > 0;
}

const struct leftovers *ranks_look_at_daemons(struct ranks *ranks)
{
    leftovers_look(&ranks->leftovers, family_of(ranks));
    return &ranks->leftovers;
}

void ranks_stop_daemons(const struct ranks *ranks, struct strvec *names)
{
    leftovers_name(family_of(ranks), names);
    family_signal(family_of(ranks), SIGTERM, NULL);
}

void ranks_destroy(struct ranks *ranks)
{
    if (!ranks->state.done || ranks->leftovers.count > 0 || !ranks->leftovers.seen)
        family_kill(family_of(ranks));
    for (size_t i = 0; i < ranks->state.count; i++)
        features_release(&ranks->items[i].context, &ranks->items[i].process);
    timer_stop(&ranks->tick);
    forwarder_drain(ranks->forwarder);
    forwarder_destroy(ranks->forwarder);
    fd_close(&ranks->input);
    if (ranks->exec_errors)
        munmap(ranks->exec_errors, (ranks->state.count + 1) * sizeof(struct error));
    free(ranks->processes);
    free(ranks->items);
    free(ranks);
}
