/* As with sbatch the script needs no x bit, and without a #! line it is a shell script. */
#include "head/script.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/env.h"
#include "cli/input_file.h"
#include "head/script_path.h"
#include "local/leftovers.h"
#include "local/setup_script.h"
#include "proto/callback_file.h"
#include "proto/link.h"

/* For how long a process that the script has left must sleep to be taken for a server. */
static const double STRAGGLER_SECONDS = 0.25;

struct script {
    struct local *local;
    struct process process;
    struct timer grace;
    struct leftovers leftovers;
};

static void describe_mpi(const struct local *local, struct wire *wire)
{
    AUTO_FREE char *knob = xstrdup(env_get_nonempty(&local->knobs.values, "OPENMPI_INSTALL_PATH"));
    job_mpi_wire(wire, &(struct job_mpi){local->options->mpi, local->options->mpi_prefix, knob,
                                         local->path_before_setup});
}

static int start(struct script *script, const struct invitation *invitation, struct error *error)
{
    const struct local *local = script->local;
    const char *file = local->options->script;
    AUTO_STRBUF struct strbuf text = {0};
    AUTO_STRVEC struct strvec argv = {0};
    if (input_file_read_script("--script", file, &text, &argv, error) < 0)
        return -1;
    if (argv.count == 0)
        strvec_push_owned(&argv, setup_find_shell());
    strvec_pushf(&argv, "%s%s", strchr(file, '/') ? "" : "./", file);
    if (local->options->programs.count > 0)
        strvec_extend(&argv, &local->options->programs.items[0].argv);

    /* Steps get the job's options from the head, so variables would only override them. */
    AUTO_STRVEC struct strvec env = {0};
    AUTO_FREE char *path = xformat("%s/step.key", local->workspace.folder);
    strvec_extend(&env, &local->env);
    options_remove_variables(&env);
    if (script_path_prepare(local, &argv, strbuf_text(&text), &env, error) < 0)
        return -1;
    if (!env_get_nonempty(&env, "HOME")) /* Open MPI 5's mpicc does not start without one */
        env_set(&env, "HOME", workspace_home(&local->workspace));
    env_set(&env, STEP_VARIABLE, path);
    AUTO_WIRE struct wire mpi = {0};
    describe_mpi(local, &mpi);
    struct callback_file callback = {
        invitation->secret, invitation->socket,   WHOLE_JOB, local->identity.directory, env,
        local->limits,      .launch = mpi.written};
    const struct child child = {.argv = &argv,
                                .env = &env,
                                .streams = {0, 1, 2},
                                .inherited_fd = -1,
                                .limits = &local->limits};
    if (callback_file_write(&callback, path, error) < 0)
        return -1;
    return process_start(&script->process, &child, error);
}

static void kill_script(void *data)
{
    struct script *script = data;
    family_kill(FAMILY_OF(&script->process));
}

struct script *script_start(struct local *local, const struct invitation *invitation,
                            struct error *error)
{
    struct script *script = xcalloc(1, sizeof *script);
    *script = (struct script){local, {local->loop}, {local->loop, kill_script, script}};
    if (start(script, invitation, error) == 0)
        return script;
    free(script);
    return NULL;
}

static bool has_heard_terminal(const struct relative *relative)
{
    return relative->group == getpgrp();
}

void script_signal(struct script *script, struct signal_notice notice)
{
    if (script)
        family_signal(FAMILY_OF(&script->process), notice.signal,
                      notice.typed ? has_heard_terminal : NULL);
}

void script_stop(struct script *script, struct signal_notice notice)
{
    script_signal(script, notice);
    if (script)
        timer_start(&script->grace, script->local->options->grace);
}

struct process *script_process(struct script *script)
{
    return &script->process;
}

bool script_is_running(const struct script *script)
{
    return process_is_running(&script->process);
}

int script_status(const struct script *script)
{
    return child_exit_status(script->process.wait_status);
}

static bool reader_is_behind(void)
{
    struct pollfd streams[] = {{STDOUT_FILENO, POLLOUT}, {STDERR_FILENO, POLLOUT}};
    return poll(streams, LENGTH(streams), 0) < (int)LENGTH(streams);
}

bool script_await_leftovers(struct script *script)
{
    struct leftovers *left = &script->leftovers;
    const uint64_t written_before = left->written_bytes;
    leftovers_look(left, FAMILY_OF(&script->process));
    const bool is_excused =
        leftovers_are_excused(left, left->count > 0 && reader_is_behind(), left->written_bytes);
    const bool is_busy = left->has_filter || left->has_runnable || left->has_launcher ||
                         left->written_bytes != written_before;
    if (!is_excused && !is_busy && (left->count == 0 || left->idle_seconds >= STRAGGLER_SECONDS))
        return false;
    if (!is_excused && leftovers_are_overdue(left, script->local->options->grace)) {
        local_announce(script->local,
                       "killed what the script had left running; end it with 'wait'");
        return false;
    }
    loop_run_until(script->local->loop, clock_now() + LEFTOVERS_TICK_SECONDS);
    return true;
}

void script_destroy(struct script *script)
{
    timer_stop(&script->grace);
    kill_script(script);
    process_release(&script->process);
    free(script);
}
