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
    struct member *member;
    struct process process;
};

struct remotes {
    struct head *head;
    struct contact_list contacts;
    struct remote *items;
    struct strvec rsh;
    struct process input_pump; /* for a node 0 that is elsewhere */
};

/* Without asking a name server: a bare name matches its qualified form. */
static bool is_this_host(const struct head *head, const char *name)
{
    const char *own = head->self->identity.host_name;
    const size_t label = strcspn(own, ".");
    const bool same_label = strcspn(name, ".") == label && strncasecmp(name, own, label) == 0;
    AUTO_STRVEC struct strvec address = {0};
    strvec_push(&address, name);
    AUTO_FREE char *interface = network_interfaces_of(&address);
    return interface || text_equal(name, "localhost") || strcasecmp(name, own) == 0 ||
           (same_label && (!own[label] || !name[label]));
}

bool remotes_are_imagined(const struct remotes *remotes)
{
    return remotes->head->options->dry_run && !remotes->head->self->in_job;
}

bool remotes_leave_node_0(const struct remotes *remotes)
{
    return remotes->head->self->in_job || remotes_are_imagined(remotes) ||
           is_this_host(remotes->head, remotes->contacts.items[0].host);
}

struct remotes *remotes_create(struct head *head, const char *contact_file, struct error *error)
{
    struct remotes *remotes = xcalloc(1, sizeof *remotes);
    remotes->head = head;
    if (contact_list_read(&remotes->contacts, contact_file, error) < 0) {
        remotes_destroy(remotes);
        return NULL;
    }
    members_create(head, remotes->contacts.count);
    remotes->items = xcalloc(head->member_count, sizeof *remotes->items);
    for (size_t i = 0; i < head->member_count; i++) {
        head->members[i].identity.host_name = xstrdup(remotes->contacts.items[i].host);
        head->members[i].imagined = i > 0 && remotes_are_imagined(remotes);
    }
    return remotes;
}

void remotes_destroy(struct remotes *remotes)
{
    if (!remotes)
        return;
    for (size_t i = 0; remotes->items && i < remotes->contacts.count; i++)
        process_release(&remotes->items[i].process);
    process_release(&remotes->input_pump);
    free(remotes->items);
    strvec_release(&remotes->rsh);
    contact_list_release(&remotes->contacts);
    free(remotes);
}

void remotes_imagine(const struct remotes *remotes)
{
    struct member *members = remotes->head->members;
    for (size_t i = 0; remotes_are_imagined(remotes) && i < remotes->contacts.count; i++) {
        struct identity *identity = &members[i].identity;
        if (i > 0) {
            AUTO_WIRE struct wire model = {0};
            identity_wire(&model, &members[0].identity);
            struct wire copy = wire_reader(model.written.data, model.written.length);
            identity_release(identity);
            identity_wire(&copy, identity);
            identity->number = (int)i;
        }
        free(identity->host_id);
        free(identity->host_name);
        identity->host_id = xstrdup(remotes->contacts.items[i].host);
        identity->host_name = xstrdup(remotes->contacts.items[i].host);
    }
}

static int find_rsh(struct remotes *remotes, struct error *error)
{
    const struct node *self = remotes->head->self;
    const char *command = self->options->rsh;
    strvec_split(&remotes->rsh, command ? command : self->in_job ? "condor_ssh" : "ssh", " \t");
    const char *name = remotes->rsh.count > 0 ? remotes->rsh.items[0] : "";
    const char *path = env_get(&self->env, "PATH");
    while (!knobs_are_ready(&self->knobs))
        loop_step(self->loop, NEVER);
    const char *libexec = env_get(&self->knobs.values, "LIBEXEC");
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
    const struct node *self = remotes->head->self;
    AUTO_FREE char *own = xcheck(realpath(self->workspace.self, NULL));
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
    const struct node *self = remotes->head->self;
    if (!self->in_job && is_this_host(remotes->head, contact->host)) {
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
    if (!remotes->head->options->script)
        strvec_push(&argv, "-");
    const struct child child = {.argv = &argv,
                                .env = &remotes->head->self->env,
                                .streams = {STDIN_FILENO, writer, -1},
                                .inherited_fd = first};
    remotes->input_pump.loop = remotes->head->loop;
    return process_start(&remotes->input_pump, &child, error);
}

static void remote_ended(void *data)
{
    const struct remote *remote = data;
    if (member_has_said(remote->member, MSG_JOIN))
        return;
    AUTO_FREE char *end = child_describe_end(remote->process.wait_status);
    struct error error;
    error_set(&error,
              "the command that was to start it %s; check --rsh, and that htmpirun is at "
              "the same path there",
              end);
    verdict_doom(remote->member->head, remote->member, &error);
}

static int start(struct remotes *remotes, size_t number, struct error *error)
{
    struct head *head = remotes->head;
    struct remote *remote = &remotes->items[number];
    const struct contact *contact = &remotes->contacts.items[number];
    remote->member = &head->members[number];
    remote->process = (struct process){.loop = head->loop, .on_end = remote_ended, .data = remote};

    AUTO_STRVEC struct strvec argv = {0};
    AUTO_CLOSE int input = ticket_issue(head->self, &head->invitation, contact, error);
    if (input < 0 || push_command(remotes, contact, &argv, error) < 0 ||
        (number == 0 && append_own_input(remotes, &input, error) < 0))
        return -1;
    const struct child child = {.argv = &argv,
                                .env = &head->self->env,
                                .streams = {input, STDERR_FILENO, STDERR_FILENO},
                                .inherited_fd = -1};
    if (process_start(&remote->process, &child, error) == 0)
        return 0;
    return error_set(error, "%s; check --rsh", error->text);
}

int remotes_start(struct remotes *remotes, struct error *error)
{
    for (size_t i = remotes_leave_node_0(remotes); i < remotes->contacts.count; i++)
        if (start(remotes, i, error) < 0)
            return -1;
    return 0;
}
