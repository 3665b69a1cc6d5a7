/* Starts a launcher for each line of the contact file, with its bootstrap on standard input. Nodes
 * of this host are forked, but in a job, where each must get into its own slot. */
#include "join/rsh.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/input_file.h"
#include "condor/contact.h"
#include "join/rsh_bootstrap.h"
#include "net/network.h"

struct remote {
    struct join *join;
    int number;
    struct process process;
};

struct remotes {
    struct local *local;
    struct contact_list contacts;
    struct remote *items;
    struct strvec rsh;
    struct process input_pump; /* for a node 0 that is elsewhere */
};

/* Without asking a name server: a bare name matches its qualified form. */
static bool is_this_host(const struct local *local, const char *name)
{
    const char *own = local->identity.host_name;
    const size_t label = strcspn(own, ".");
    const bool same_label = strcspn(name, ".") == label && strncasecmp(name, own, label) == 0;
    AUTO_STRVEC struct strvec address = {0};
    strvec_push(&address, name);
    AUTO_FREE char *interface = network_interfaces_of(&address);
    return interface || text_equal(name, "localhost") || strcasecmp(name, own) == 0 ||
           (same_label && (!own[label] || !name[label]));
}

const char *join_find_contact_file(const struct options *options, const struct strvec *env)
{
    const char *inherited = job_env_contact_file(env);
    if (options->contact_file)
        return options->contact_file;
    return inherited && file_exists("%s", inherited) ? inherited : NULL;
}

static bool applies(const struct local *local)
{
    return join_find_contact_file(local->options, &local->env);
}

static int read_contacts(struct join *join, struct error *error)
{
    struct local *local = join->local;
    struct remotes *remotes = join->state = xcalloc(1, sizeof *remotes);
    const char *file = join_find_contact_file(local->options, &local->env);
    remotes->local = local;
    if (contact_list_read(&remotes->contacts, file, error) < 0)
        return -1;
    join->node_count = remotes->contacts.count;
    for (size_t i = 0; i < join->node_count; i++)
        strvec_push(&join->host_names, remotes->contacts.items[i].host);
    join->has_contact_file = true;
    join->is_simulated = local->options->dry_run && !local->in_job;
    join->includes_self =
        local->in_job || join->is_simulated || is_this_host(local, join->host_names.items[0]);
    remotes->items = xcalloc(join->node_count, sizeof *remotes->items);
    return 0;
}

static void release(struct join *join)
{
    struct remotes *remotes = join->state;
    for (size_t i = 0; remotes->items && i < remotes->contacts.count; i++)
        process_release(&remotes->items[i].process);
    process_release(&remotes->input_pump);
    free(remotes->items);
    strvec_release(&remotes->rsh);
    contact_list_release(&remotes->contacts);
    free(remotes);
}

static int find_rsh(struct remotes *remotes, struct error *error)
{
    struct local *self = remotes->local;
    const char *command = self->options->rsh;
    strvec_split(&remotes->rsh, command ? command : self->in_job ? "condor_ssh" : "ssh", " \t");
    const char *name = remotes->rsh.count > 0 ? remotes->rsh.items[0] : "";
    const char *libexec = env_get(local_await_knobs(self), "LIBEXEC");
    const char *path = env_get(&self->env, "PATH");
    AUTO_FREE char *places =
        xformat("%s:%s:/usr/libexec/condor", path ? path : "/usr/bin:/bin", libexec ? libexec : "");
    char *program = strchr(name, '/') ? xstrdup(name) : file_find_program(name, places);
    if (!program)
        return error_set(error,
                         "cannot find %s, which is to start the other nodes; name a command "
                         "with --rsh",
                         name);
    free(remotes->rsh.items[0]);
    remotes->rsh.items[0] = program;
    return 0;
}

static bool rsh_is(const struct remotes *remotes, const char *name)
{
    return text_equal(basename(remotes->rsh.items[0]), name);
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

/* A transferred launcher has a copy in every sandbox. condor_ssh starts there. */
static char *remote_launcher(const struct remotes *remotes, const struct contact *contact)
{
    const struct local *self = remotes->local;
    const char *own = self->workspace.self_file ? self->workspace.self_file : "htmpirun";
    const char *rest = self->in_job ? text_after(own, remotes->contacts.items[0].directory) : NULL;
    if (!rest || *rest != '/')
        return quote(own);
    AUTO_FREE char *path =
        xformat("%s%s", rsh_is(remotes, "condor_ssh") ? "." : contact->directory, rest);
    return quote(path);
}

/* In a job, as with condor_ssh, a node is named by its number. */
static int push_command(struct remotes *remotes, const struct contact *contact, struct strvec *argv,
                        struct error *error)
{
    const struct local *self = remotes->local;
    if (!self->in_job && is_this_host(self, contact->host)) {
        strvec_pushl(argv, self->workspace.self, ROLE_NODE, NULL);
        return 0;
    }
    if (input_file_is_captured(self->options->setup) ||
        input_file_is_captured(self->options->topology))
        return error_set_status(error, STATUS_USAGE,
                                "%s cannot read a pipe that was given to --setup or --topology "
                                "here; give a file that all nodes have",
                                contact->host);
    if (remotes->rsh.count == 0 && find_rsh(remotes, error) < 0)
        return -1;
    strvec_extend(argv, &remotes->rsh);
    if (rsh_is(remotes, "ssh")) {
        strvec_pushl(argv, "-o", "BatchMode=yes", "-l", contact->user, NULL);
        if (contact->port > 0)
            strvec_pushf(argv, "-p%d", contact->port);
        strvec_pushl(argv, "--", contact->host, NULL);
    } else if (self->in_job) {
        strvec_pushf(argv, "%d", contact->node);
    } else {
        strvec_push(argv, contact->host);
    }
    strvec_push_owned(argv, remote_launcher(remotes, contact));
    strvec_push(argv, ROLE_NODE);
    return 0;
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
    AUTO_FREE char *end = child_describe_end(remote->process.wait_status);
    struct error error;
    error_set(&error,
              "the command that was to start it %s; check --rsh, and that htmpirun is at "
              "the same path there",
              end);
    remote->join->failed(remote->join->data, remote->number, &error);
}

static int start(struct join *join, size_t number, const struct invitation *invitation,
                 struct error *error)
{
    struct remotes *remotes = join->state;
    struct remote *remote = &remotes->items[number];
    const struct contact *contact = &remotes->contacts.items[number];
    *remote = (struct remote){join, (int)number, {join->local->loop, remote_ended, .data = remote}};

    AUTO_STRVEC struct strvec argv = {0};
    AUTO_CLOSE int input = bootstrap_write(join->local, invitation, contact, error);
    if (input < 0 || push_command(remotes, contact, &argv, error) < 0 ||
        (number == 0 && append_own_input(remotes, &input, error) < 0))
        return -1;
    const struct child child = {.argv = &argv,
                                .env = &join->local->env,
                                .streams = {input, STDERR_FILENO, STDERR_FILENO},
                                .inherited_fd = -1};
    if (process_start(&remote->process, &child, error) == 0)
        return 0;
    return error_set(error, "%s; check --rsh", error->text);
}

static int start_all(struct join *join, const struct invitation *invitation, struct error *error)
{
    for (size_t i = join->includes_self; i < join->node_count; i++)
        if (start(join, i, invitation, error) < 0)
            return -1;
    return 0;
}

const struct join_method join_rsh = {applies, read_contacts, start_all, .release = release};
