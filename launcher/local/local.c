/* Sets up the loop, the signals and the slot of this process, runs --setup, and cleans up at the
 * end. */
#include "local/local.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "cli/say.h"
#include "local/identity.h"
#include "local/joblog.h"
#include "local/setup_script.h"

struct local_private {
    struct setup *setup;   /* or NULL */
    struct joblog *joblog; /* or NULL */
    struct topology *topology;
    bool knows_ending;
    bool has_others; /* the job has other nodes, or may have */
    void (*on_setup)(void *data);
    void *setup_data;
    void (*on_signal)(void *data, struct signal_notice notice);
    void *signal_data;
};

static void check_setup(void *data)
{
    struct local *local = data;
    const struct local_private *private = local->private;
    const struct setup_result *result = private->setup ? setup_result(private->setup) : NULL;
    if (result && !local->setup_error.status)
        local->setup_error = result->error;
    local->is_set_up =
        !local->setup_error.status && knobs_are_ready(&local->knobs) && (result || !private->setup);
    if (local->is_set_up && local->knobs.error.status)
        local_say(local, local->knobs.error.text);
    if (local->is_set_up && result) {
        env_apply(&local->env, &result->env_changes);
        env_apply(&local->user_env, &result->env_changes);
        local->limits = result->limits;
        local->times.ready = file_time_now();
    }
    if (private->on_setup && (local->is_set_up || local->setup_error.status))
    private->on_setup(private->setup_data);
}

/* The knobs name an MPI, and say how to reach other nodes. Asking takes as long as all else. */
static bool needs_knobs(const struct local *local)
{
    const struct options *options = local->options;
    return local->private->has_others ||
           !(options->mpi_prefix || (options->mpi == MPI_KIND_NONE && !options->script));
}

static void start_setup(struct local *local)
{
    const char *path = env_get(&local->env, "PATH");
    local->path_before_setup = xstrdup(path ? path : "");
    local->private->has_others = local->position.node_count > 1 || local->position.number > 0 ||
                                 local->options->contact_file || job_env_contact_file(&local->env);
    if (needs_knobs(local))
        knobs_fetch(&local->knobs, local->loop, &local->env, check_setup, local);
    const struct setup_request request = {local->options->setup, local->workspace.self, &local->env,
                                          &local->limits, local->writer};
    local->times.ready = file_time_now();
    if (request.file) {
        local->times.setup = local->times.ready;
        local->times.early = MIN(local->times.early, local->times.setup);
        file_await_time(local->times.setup);
        local->private->setup =
            setup_start(local->loop, &request, check_setup, local, &local->setup_error);
    }
    check_setup(local);
}

bool local_is_suspension(struct signal_notice notice)
{
    return !notice.stops &&
           (notice.signal == SIGTSTP || notice.signal == SIGTTIN || notice.signal == SIGTTOU);
}

void local_take_batch_slots(struct local *local, int slots)
{
    local->slot.cpus = slots;
    local->shares_gpus = true;
    if (!local->options->dry_run)
        workspace_sweep_memory(&local->workspace);
}

bool local_has_chirp(const struct local *local)
{
    return local->slot.has_chirp && job_env_chirp_config(&local->env);
}

void local_note_ending(struct local *local, enum ending ending)
{
    if (!local->private->knows_ending)
        local->ending = ending;
    local->private->knows_ending = true;
}

void local_interrupt(struct local *local, int signal)
{
    if (local->interrupted)
        return;
    local->interrupted = true;
    local->stop_signal = signal;
    writer_hurry(local->writer);
}

static void on_signal(void *data, int signal, bool typed)
{
    struct local *local = data;
    struct signal_notice notice = {signal, .typed = typed};
    notice.stops = signal == local->slot.soft_kill_signal ||
                   signal == local->slot.remove_kill_signal ||
                   (signal != SIGUSR1 && signal != SIGUSR2 && !local_is_suspension(notice));
    if (notice.stops && local_has_chirp(local))
        notice.stacks = STACKS_IN_HASTE; /* the job may be leaving the queue without its output */
    if (notice.stops)
        local_interrupt(local, signal);
    if (local->private->on_signal)
        local->private->on_signal(local->private->signal_data, notice);
}

/* SIGHUP stays ignored under nohup. */
static const int *usual_signals(void)
{
    static const int signals[] = {SIGHUP, SIGTERM, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, 0};
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    return hangup.sa_handler == SIG_IGN ? signals + 1 : signals;
}

void local_catch_suspension(struct local *local)
{
    loop_catch(local->loop, (const int[]){SIGTSTP, SIGTTIN, SIGTTOU, 0}, on_signal, local);
}

/* Signals are held from before the first file is made, so that an early one is handled in order. */
static int start_loop(struct local *local, struct error *error)
{
    sigset_t held;
    sigemptyset(&held);
    for (const int *signal = usual_signals(); *signal; signal++)
        sigaddset(&held, *signal);
    sigprocmask(SIG_BLOCK, &held, NULL);
    if (workspace_create(&local->workspace, &local->env, error) < 0 ||
        !(local->loop = loop_create(local->workspace.janitor, error)))
        return -1;
    local->writer = writer_create(local->loop, (const int[]){-1, STDOUT_FILENO, STDERR_FILENO});
    loop_catch(local->loop, usual_signals(), on_signal, local);
    return 0;
}

/* Where HTCondor gives a job no /tmp of its own, TMPDIR is the sandbox, whose files all nodes get.
 */
static void keep_scratch_private(struct local *local)
{
    static const char *const names[] = {"TMPDIR", "TMP", "TEMP"};
    for (size_t i = 0; i < LENGTH(names); i++) {
        const char *value = env_get(&local->env, names[i]);
        if (value && file_is_same(value, ".") && workspace_make_scratch(&local->workspace))
            env_set(&local->env, names[i], local->workspace.scratch);
    }
}

/* After a checkpoint the job goes on in the same sandbox, so the job's own files are newer than its
 * start too. */
static void find_times(struct local *local, const char *sandbox)
{
    const struct slot *slot = &local->slot;
    const uint64_t start = local->in_job ? outputs_start_time(&slot->outputs, sandbox) : UINT64_MAX;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    local->times = (struct file_times){MIN(start, file_time(now)), UINT64_MAX, UINT64_MAX};
    local->knows_inputs = start != UINT64_MAX;
    const bool may_resume =
        slot->outputs.checkpoint_code || (slot->has_run_before && slot->outputs.saves_at_evict);
    const uint64_t restart = may_resume ? outputs_restart_time(sandbox) : local->times.job;
    if (local->in_job && !outputs_name_this_program(&slot->outputs))
        local->times.early = restart;
    local->times.delivered =
        slot->has_run_before && restart != UINT64_MAX ? restart : local->times.job;
}

/* A wrapper script may have gone to a folder in the sandbox, or left it. */
static void find_sandbox(struct local *local)
{
    const char *named = job_env_sandbox(&local->env);
    AUTO_FREE char *sandbox = named ? realpath(named, NULL) : NULL;
    AUTO_FREE char *here = getcwd(NULL, 0);
    const bool is_inside = sandbox && here && file_is_within(here, sandbox);
    find_times(local, is_inside ? sandbox : ".");
    if (!local->position.parallel || !local->slot.transfers_files || !is_inside)
        return;
    const char *rest = here + strlen(sandbox);
    local->sandbox_prefix = *rest ? xformat("%s/", rest + 1) : xstrdup("");
    if (!*rest)
        outputs_restore(&local->slot.outputs);
}

struct local *local_create(const struct options *options, const struct strvec *env,
                           struct job_position position, const struct error *misuse,
                           struct error *error)
{
    rlimits_raise_locked_memory(); /* before --setup and --script, which may lower it again */
    struct local *local = xcalloc(1, sizeof *local);
    *local = (struct local){options,
                            position,
                            .in_job = slot_is_job(env),
                            .limits = rlimits_of_self(),
                            .setup_error = *misuse,
                            .private = xcalloc(1, sizeof *local->private)};
    local->sandbox_fd = job_env_sandbox(env) ? open(job_env_sandbox(env), O_PATH | O_CLOEXEC) : -1;
    strvec_extend(&local->env, env);
    if (start_loop(local, error) < 0) {
        local_destroy(local);
        return NULL;
    }
    if (local->in_job)
        slot_read(&local->slot, env, misuse->status ? &(struct error){0} : &local->setup_error);
    loop_catch(local->loop, (const int[]){local->slot.soft_kill_signal, 0}, on_signal, local);
    loop_catch(local->loop, (const int[]){local->slot.remove_kill_signal, 0}, on_signal, local);
    local->ends_job = local->in_job && outputs_follow_exit(&local->slot.outputs);
    find_sandbox(local);
    identity_of_self(&local->identity, position.number, &local->workspace);
    if (position.node_count > 1 && options->files != FILES_OFF)
        keep_scratch_private(local);
    strvec_extend(&local->user_env, local->in_job ? &local->slot.user_env : env);
    if (position.parallel)
        local->private->joblog = joblog_create(local->loop, job_env_chirp_config(env));
    if (!local->setup_error.status)
        start_setup(local);
    return local;
}

void local_destroy(struct local *local)
{
    if (!local)
        return;
    struct local_private *private = local->private;
    private->on_setup = NULL;
    private->on_signal = NULL;
    knobs_release(&local->knobs);
    setup_stop(private->setup, local->options->grace, &local->interrupted);
    while (local->loop && (!writer_is_empty(local->writer) || joblog_is_busy(private->joblog)))
        loop_step(local->loop, NEVER);

    setup_destroy(private->setup);
    joblog_destroy(private->joblog);
    writer_destroy(local->writer);
    workspace_release(&local->workspace);
    loop_destroy(local->loop);
    topology_destroy(private->topology);
    identity_release(&local->identity);
    slot_release(&local->slot);
    strvec_release(&local->env);
    strvec_release(&local->user_env);
    strvec_release(&local->moved_variables);
    fd_close(&local->sandbox_fd);
    free(local->contention.weights);
    free(local->sandbox_prefix);
    free(local->path_before_setup);
    free(private);
    free(local);
}

void local_on_setup(struct local *local, void (*changed)(void *data), void *data)
{
    local->private->on_setup = changed;
    local->private->setup_data = data;
}

void local_on_signal(struct local *local, void (*caught)(void *data, struct signal_notice notice),
                     void *data)
{
    local->private->on_signal = caught;
    local->private->signal_data = data;
}

const struct strvec *local_await_knobs(struct local *local)
{
    while (!knobs_are_ready(&local->knobs) && !local->interrupted)
        loop_step(local->loop, NEVER);
    return &local->knobs.values;
}

struct port_range local_ports(const struct local *local, const struct options *options)
{
    struct port_range site = {0};
    return options->ports.first == 0 && local->in_job && local->private->has_others &&
                   knobs_find_ports(&local->knobs, &local->env, &site.first, &site.last)
               ? site
               : options->ports;
}

const struct topology *local_topology(struct local *local, struct error *error)
{
    if (!local->private->topology)
        local->private->topology = topology_load(local->options->topology, error);
    return local->private->topology;
}

void local_say(const struct local *local, const char *text)
{
    struct strbuf line = {0};
    say_into(&line, text);
    writer_write(local->writer, STDERR_FILENO, &line, NULL);
}

void local_log(const struct local *local, const char *text)
{
    if (local->private->joblog)
        joblog_write(local->private->joblog, text);
}

void local_set_attribute(const struct local *local, const char *assignment)
{
    if (local->private->joblog)
        joblog_set(local->private->joblog, assignment);
}

void local_announce(const struct local *local, const char *text)
{
    local_log(local, text);
    local_say(local, text);
}
