/* A command that ends tells the head, to which that matters only if its node has not come. */
#include "join/remotes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/input_file.h"

struct remote {
    const struct remotes *remotes;
    int number;
    struct process process;
};

struct remotes {
    struct join *join;
    struct local *local;
    const char *cure;
    struct remote *items; /* by node */
    struct strvec shell;
    struct process input_pump; /* for a node 0 that is elsewhere */
};

struct remotes *remotes_create(struct join *join, const char *cure)
{
    struct remotes *remotes = xcalloc(1, sizeof *remotes);
    *remotes =
        (struct remotes){join, join->local, cure, xcalloc(join->node_count, sizeof(struct remote))};
    return remotes;
}

void remotes_destroy(struct remotes *remotes)
{
    if (!remotes)
        return;
    for (size_t i = 0; i < remotes->join->node_count; i++)
        process_release(&remotes->items[i].process);
    process_release(&remotes->input_pump);
    free(remotes->items);
    strvec_release(&remotes->shell);
    free(remotes);
}

/* Replaces *input with a pipe that brings it and then the head's own standard input. */
static int append_own_input(struct remotes *remotes, int *input, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(error, "cannot make a pipe: %s; see ulimit -n", strerror(errno));
    AUTO_CLOSE int writer = ends[1];
    AUTO_CLOSE int first = *input;
    *input = ends[0];
    AUTO_STRVEC struct strvec argv = {0};
    strvec_push(&argv, "/bin/cat");
    strvec_pushf(&argv, "/proc/self/fd/%d", first);
    if (!remotes->local->options->script)
        strvec_push(&argv, "-");
    const struct child child = {.argv = &argv,
                                .env = &remotes->local->env,
                                .streams = {STDIN_FILENO, writer, -1},
                                .inherited_fd = first};
    remotes->input_pump.loop = remotes->local->loop;
    return process_start(&remotes->input_pump, &child, error);
}

static void remote_ended(void *data)
{
    const struct remote *remote = data;
    const struct join *join = remote->remotes->join;
    AUTO_FREE char *end = child_describe_end(remote->process.wait_status);
    struct error error;
    error_set(&error, "the command that was to start it %s; %s", end, remote->remotes->cure);
    join->failed(join->data, remote->number, &error);
}

static int start(struct remotes *remotes, const struct invitation *invitation,
                 const struct bootstrap_node *node, const struct strvec *argv, struct error *error)
{
    struct remote *remote = &remotes->items[node->number];
    *remote = (struct remote){
        remotes, node->number, {remotes->local->loop, remote_ended, .data = remote}};
    AUTO_CLOSE int input = bootstrap_write(remotes->local, invitation, node, error);
    if (input < 0 || (node->number == 0 && append_own_input(remotes, &input, error) < 0))
        return -1;
    const struct child child = {.argv = argv,
                                .env = &remotes->local->env,
                                .streams = {input, STDERR_FILENO, STDERR_FILENO},
                                .inherited_fd = -1};
    if (process_start(&remote->process, &child, error) == 0)
        return 0;
    return error_set(error, "%s; check --rsh", error->text);
}

int remotes_fork(struct remotes *remotes, const struct invitation *invitation,
                 const struct bootstrap_node *node, struct error *error)
{
    AUTO_STRVEC struct strvec argv = {0};
    strvec_pushl(&argv, remotes->local->workspace.self, ROLE_NODE, NULL);
    return start(remotes, invitation, node, &argv, error);
}

int remotes_find_shell(struct remotes *remotes, const char *command, const char *folders,
                       struct error *error)
{
    const struct local *self = remotes->local;
    if (remotes->shell.count > 0)
        return 0;
    strvec_split(&remotes->shell, self->options->rsh ? self->options->rsh : command, " \t");
    const char *name = remotes->shell.count > 0 ? remotes->shell.items[0] : "";
    const char *path = env_get(&self->env, "PATH");
    AUTO_FREE char *places = xformat("%s%s%s", path ? path : "/usr/bin:/bin", folders ? ":" : "",
                                     folders ? folders : "");
    char *program = strchr(name, '/') ? xstrdup(name) : file_find_program(name, places);
    if (!program)
        return error_set(error,
                         "cannot find %s, which is to start the other nodes; name a command "
                         "with --rsh",
                         name);
    free(remotes->shell.items[0]);
    remotes->shell.items[0] = program;
    return 0;
}

bool remotes_shell_is(const struct remotes *remotes, const char *name)
{
    return text_equal(basename(remotes->shell.items[0]), name);
}

/* The one word that has to pass through the remote shell. */
static char *quote(const char *path)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-";
    struct strbuf quoted = {0};
    for (; *path; path++)
        strbuf_addf(&quoted, "%s%c", strchr(plain, *path) ? "" : "\\", *path);
    return strbuf_detach(&quoted);
}

/* ssh takes an option's first value, so those in --rsh win. */
static void push_ssh_arguments(struct strvec *argv, const struct remote_address *address)
{
    strvec_pushl(argv, "-o", "BatchMode=yes", NULL);
    if (address->connect_seconds > 0) {
        strvec_push(argv, "-o");
        strvec_pushf(argv, "ConnectTimeout=%d", address->connect_seconds);
    }
    if (address->user)
        strvec_pushl(argv, "-l", address->user, NULL);
    if (address->port > 0)
        strvec_pushf(argv, "-p%d", address->port);
    strvec_pushl(argv, "--", address->host, NULL);
}

int remotes_call(struct remotes *remotes, const struct invitation *invitation,
                 const struct bootstrap_node *node, const struct remote_address *address,
                 struct error *error)
{
    const struct local *self = remotes->local;
    if (input_file_is_captured(self->options->setup) ||
        input_file_is_captured(self->options->topology))
        return error_set_status(error, STATUS_USAGE,
                                "%s cannot read a pipe that was given to --setup or --topology "
                                "here; give a file that all nodes have",
                                address->host);
    const char *launcher = address->launcher ? address->launcher : self->workspace.self_file;
    AUTO_STRVEC struct strvec argv = {0};
    strvec_extend(&argv, &remotes->shell);
    if (remotes_shell_is(remotes, "ssh"))
        push_ssh_arguments(&argv, address);
    else
        strvec_push(&argv, address->word);
    strvec_push_owned(&argv, quote(launcher ? launcher : "htmpirun"));
    strvec_push(&argv, ROLE_NODE);
    return start(remotes, invitation, node, &argv, error);
}

void remotes_await_end(const struct remotes *remotes, double seconds)
{
    const double deadline = clock_now() + seconds;
    for (size_t i = 0; i < remotes->join->node_count; i++)
        while (process_is_running(&remotes->items[i].process))
            if (!loop_step(remotes->local->loop, deadline))
                return;
}
