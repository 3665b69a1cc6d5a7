/* Runs the set-up file in a shell, which ends by running this program to report back. Both the
 * report and the file's output come through pipes, which neither `ulimit -f` nor `>/dev/stderr` can
 * harm. */
#include "local/setup_script.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/env.h"
#include "base/family.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "cli/input_file.h"
#include "local/leftovers.h"
#include "proto/messages.h"

enum { BLOCK_BYTES = 64 << 10, LAST_LINE_BYTES = 1000, REPORT_FD = 9 };

/* The file's name reaches the shell as an argument, never as text. It is not sourced as part of a
 * list, in which the shell would ignore its `set -e`. */
static const char SOURCE_AND_REPORT[] = "htmpirun_self=$0 htmpirun_file=$1; shift\n"
                                        ". \"$htmpirun_file\" 9>&-\n"
                                        "{ set -- \"$?\"; set +x; } 2>/dev/null\n"
                                        "[ \"$1\" = 0 ] || exit \"$1\"\n"
                                        "exec \"$htmpirun_self\" " ROLE_ENVIRONMENT;

struct setup {
    const char *file;
    struct strvec env;
    struct process shell;
    struct watch output;
    struct watch report;
    struct writer *writer;
    size_t unwritten;
    struct strbuf last_output;
    struct strbuf report_bytes;
    struct setup_result result;
    bool is_done;
    void (*done)(void *data);
    void *data;
};

/* Returns false if there is nothing to read now. */
static bool read_block(struct watch *pipe, struct strbuf *bytes)
{
    char block[BLOCK_BYTES];
    const ssize_t count = pipe->fd < 0 ? 0 : read(pipe->fd, block, sizeof block);
    if (count > 0) {
        strbuf_add(bytes, block, (size_t)count);
    } else if (count == 0 || errno != EAGAIN) {
        watch_set(pipe, 0);
        fd_close(&pipe->fd);
    }
    return count > 0;
}

static void report_ready(void *data)
{
    struct setup *setup = data;
    read_block(&setup->report, &setup->report_bytes);
}

static void output_written(void *origin, size_t bytes)
{
    struct setup *setup = origin;
    setup->unwritten -= bytes;
    if (setup->output.fd >= 0 && setup->unwritten <= MAX_FILE_BYTES)
        watch_set(&setup->output, EPOLLIN);
}

static void output_ready(void *data)
{
    struct setup *setup = data;
    struct strbuf bytes = {0};
    if (!read_block(&setup->output, &bytes))
        return;
    strbuf_add(&setup->last_output, bytes.data, bytes.length);
    if (setup->last_output.length > LAST_LINE_BYTES)
        strbuf_consume(&setup->last_output, setup->last_output.length - LAST_LINE_BYTES);
    setup->unwritten += bytes.length;
    if (setup->unwritten > MAX_FILE_BYTES)
        watch_set(&setup->output, 0);
    writer_write(setup->writer, STDERR_FILENO, &bytes,
                 &(struct receipt){output_written, setup, bytes.length});
}

static void explain_failure(struct setup *setup)
{
    AUTO_STRVEC struct strvec lines = {0};
    strvec_split(&lines, strbuf_text(&setup->last_output), "\r\n");
    AUTO_FREE char *end = child_describe_end(setup->shell.wait_status);
    struct error *error = &setup->result.error;
    if (setup->shell.wait_status == 0)
        error_set(error, "--setup %s called exit or exec; it is sourced, so use return",
                  setup->file);
    else if (lines.count > 0)
        error_set(error, "--setup %s %s; mend it, its last words were: %s", setup->file, end,
                  lines.items[lines.count - 1]);
    else
        error_set(error, "--setup %s %s; its last command must succeed, and with set -e all",
                  setup->file, end);
}

static void report_wire(struct wire *wire, struct rlimits *limits, struct strvec *env)
{
    rlimits_wire(wire, limits);
    wire_strvec(wire, env);
}

static void finish(struct setup *setup)
{
    AUTO_STRVEC struct strvec after = {0};
    struct wire report = wire_reader(setup->report_bytes.data, setup->report_bytes.length);
    report_wire(&report, &setup->result.limits, &after);
    if (setup->shell.wait_status == 0 && wire_done(&report))
        env_diff(&setup->result.env_changes, &setup->env, &after);
    else
        explain_failure(setup);
    env_remove_matching(&setup->result.env_changes, SHELL_VARIABLES "|" FAMILY_VARIABLE);
    setup->is_done = true;
    setup->done(setup->data);
}

/* A server that the file has started may hold the pipes, so their end is not waited for. One block
 * is all that a pipe holds. */
static void shell_ended(void *data)
{
    struct setup *setup = data;
    report_ready(setup);
    output_ready(setup);
    finish(setup);
}

/* Returns the end to write to. */
static int open_pipe(struct watch *pipe)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    pipe->fd = ends[0];
    fcntl(pipe->fd, F_SETFL, O_NONBLOCK);
    fcntl(pipe->fd, F_SETPIPE_SZ, BLOCK_BYTES);
    watch_set(pipe, EPOLLIN);
    return ends[1];
}

static int start_shell(struct setup *setup, const struct setup_request *request,
                       struct error *error)
{
    AUTO_STRBUF struct strbuf text = {0};
    if (input_file_read_script("--setup", setup->file, &text, NULL, error) < 0) {
        error->status = STATUS_LAUNCHER;
        return -1;
    }
    strvec_extend(&setup->env, request->env);

    AUTO_STRVEC struct strvec argv = {0};
    strvec_push_owned(&argv, setup_find_shell());
    strvec_pushl(&argv, "-c", SOURCE_AND_REPORT, request->launcher, NULL);
    strvec_pushf(&argv, "%s%s", setup->file[0] == '/' ? "" : "./", setup->file);
    AUTO_CLOSE int report = open_pipe(&setup->report);
    AUTO_CLOSE int output = open_pipe(&setup->output);
    if (report < 0 || output < 0)
        return error_set(error, "cannot make a pipe: %s; see ulimit -n", strerror(errno));
    const struct child child = {.argv = &argv,
                                .env = &setup->env,
                                .streams = {-1, output, output},
                                .inherited_fd = report,
                                .inherited_as = REPORT_FD,
                                .limits = request->limits};
    return process_start(&setup->shell, &child, error);
}

struct setup *setup_start(struct loop *loop, const struct setup_request *request,
                          void (*done)(void *data), void *data, struct error *error)
{
    struct setup *setup = xcalloc(1, sizeof *setup);
    *setup = (struct setup){
        .file = request->file,
        .shell = {.loop = loop, .on_end = shell_ended, .data = setup},
        .output = {.loop = loop, .fd = -1, .ready = output_ready, .data = setup},
        .report = {.loop = loop, .fd = -1, .ready = report_ready, .data = setup},
        .writer = request->writer,
        .done = done,
        .data = data,
    };
    if (start_shell(setup, request, error) == 0)
        return setup;
    setup_destroy(setup);
    return NULL;
}

const struct setup_result *setup_result(const struct setup *setup)
{
    return setup->is_done ? &setup->result : NULL;
}

void setup_stop(struct setup *setup, int grace, const bool *interrupted)
{
    if (!setup)
        return;
    struct leftovers leftovers = {0};
    while (setup->shell.ended && !*interrupted) {
        leftovers_look(&leftovers, FAMILY_WITH_STRAYS(&setup->shell));
        if (!leftovers.has_filter || leftovers_are_overdue(&leftovers, grace))
            break;
        loop_run_until(setup->shell.loop, clock_now() + LEFTOVERS_TICK_SECONDS);
    }
    if (!leftovers.seen || leftovers.count > 0)
        family_kill(FAMILY_WITH_STRAYS(&setup->shell));
    process_release(&setup->shell);
    output_ready(setup);
}

void setup_destroy(struct setup *setup)
{
    if (!setup)
        return;
    watch_set(&setup->output, 0);
    watch_set(&setup->report, 0);
    fd_close(&setup->output.fd);
    fd_close(&setup->report.fd);
    strbuf_release(&setup->last_output);
    strbuf_release(&setup->report_bytes);
    strvec_release(&setup->env);
    strvec_release(&setup->result.env_changes);
    free(setup);
}

int setup_report(const struct strvec *env)
{
    AUTO_WIRE struct wire report = {0};
    struct rlimits limits = rlimits_of_self();
    struct strvec borrowed = *env;
    report_wire(&report, &limits, &borrowed);
    return fd_write_all(REPORT_FD, report.written.data, report.written.length) < 0 ? STATUS_LAUNCHER
                                                                                   : 0;
}

char *setup_find_shell(void)
{
    char *bash = file_find_program("bash", "/bin:/usr/bin");
    return bash ? bash : xstrdup("/bin/sh");
}
