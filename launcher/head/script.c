/* As with sbatch the script needs no x bit, and without a #! line it is a shell script. */
#include "head/script.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "cli/input_file.h"
#include "local/leftovers.h"
#include "local/setup_script.h"

/* For how long a process that the script has left must sleep to be taken for a server. */
static const double STRAGGLER_SECONDS = 0.25;

struct script {
    struct local *local;
    struct process process;
    struct timer grace;
    struct leftovers leftovers;
};

static int start(struct script *script, const struct strvec *env, struct error *error)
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
    const struct child child = {.argv = &argv,
                                .env = env,
                                .streams = {0, 1, 2},
                                .inherited_fd = -1,
                                .limits = &local->limits};
    return process_start(&script->process, &child, error);
}

static void kill_script(void *data)
{
    struct script *script = data;
    family_kill(FAMILY_WITH_STRAYS(&script->process));
}

struct script *script_start(struct local *local, const struct strvec *env, struct error *error)
{
    struct script *script = xcalloc(1, sizeof *script);
    *script = (struct script){local, {local->loop}, {local->loop, kill_script, script}};
    leftovers_note_input(&script->leftovers, STDIN_FILENO);
    if (start(script, env, error) == 0)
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
        family_signal(FAMILY_WITH_STRAYS(&script->process), notice.signal,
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
    leftovers_look(left, FAMILY_WITH_STRAYS(&script->process));
    const bool is_excused =
        leftovers_are_excused(left, left->count > 0 && reader_is_behind(), left->written_bytes);
    const bool is_busy = left->has_filter || left->has_runnable || left->has_launcher ||
                         left->written_bytes != written_before;
    if (!is_excused && !is_busy && (left->count == 0 || left->idle_seconds >= STRAGGLER_SECONDS))
        return false;
    if (!is_excused && leftovers_are_overdue(left, script->local->options->grace))
        return false;
    loop_run_until(script->local->loop, clock_now() + LEFTOVERS_TICK_SECONDS);
    return true;
}

static bool is_no_filter(const struct relative *relative)
{
    return !leftovers_is_filter(relative);
}

/* Filters are told a second later, since they end by themselves once their writers have. */
void script_end_leftovers(struct script *script, struct strvec *names)
{
    const struct family family = FAMILY_WITH_STRAYS(&script->process);
    const double start = clock_now();
    bool has_told_filters = false;
    leftovers_name(family, names);
    family_signal(family, SIGTERM, leftovers_is_filter);
    for (;;) {
        leftovers_look(&script->leftovers, family);
        if (script->leftovers.count == 0 || clock_now() >= start + script->local->options->grace)
            break;
        if (!has_told_filters && (has_told_filters = clock_now() >= start + 1))
            family_signal(family, SIGTERM, is_no_filter);
        loop_run_until(script->local->loop, clock_now() + LEFTOVERS_TICK_SECONDS);
    }
    kill_script(script);
}

void script_destroy(struct script *script)
{
    timer_stop(&script->grace);
    kill_script(script);
    process_release(&script->process);
    free(script);
}
