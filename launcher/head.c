#include "head.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/env.h"
#include "base/file.h"
#include "condor/contact.h"
#include "net/network.h"
#include "remote.h"
#include "script.h"
#include "step.h"

enum { SPARE_DESCRIPTORS = 20 };

static const double TROUBLE_POLL_SECONDS = 1;
static const double QUIET_SECONDS = 10; /* until a wait is put in the event log */
/* For a slow reader to take the rest of the output, once the job has been told to stop. */
static const double LAST_WORDS_SECONDS = 1;
static const double FAREWELL_SECONDS = 5;

void head_flush(const struct head *head, const struct sink *sink)
{
    while (!sink_is_empty(sink) && !head->interrupted)
        loop_step(head->loop, NEVER);
    const double deadline = clock_now() + LAST_WORDS_SECONDS;
    while (!sink_is_empty(sink) && loop_step(head->loop, deadline))
        continue;
}

void head_announce(struct head *head, const char *text)
{
    if (head->meeting)
        meeting_log(head->meeting, text);
    struct sink *sink =
        sink_create(head->loop, (int[]){-1, STDOUT_FILENO, STDERR_FILENO}, NULL, NULL);
    struct strbuf line = {0};
    strbuf_addf(&line, "htmpirun: %s\n", text);
    sink_write(sink, STDERR_FILENO, &line, NULL);
    head_flush(head, sink);
    sink_destroy(sink);
}

static void signal_caught(void *data, int signal)
{
    struct head *head = data;
    verdict_signal(head, &head->members[0], node_read_signal(head->self, signal));
}

static int open_local_door(struct head *head, struct error *error)
{
    secret_generate(&head->invitation.secret);
    head->invitation.socket = random_name("@htmpirun/head-");
    const int fd = socket_listen_local(head->invitation.socket, error);
    if (fd < 0)
        return -1;
    head->local_door =
        listener_create(head->loop, fd, &head->invitation.secret, members_greet, head);
    return 0;
}

static const char *excluded_networks(struct head *head)
{
    static const char name[] = "OPENMPI_EXCLUDE_NETWORK_INTERFACES";
    const char *excluded = env_get(&head->self->env, name);
    if (excluded || head->options->network)
        return head->options->network ? NULL : excluded;
    while (!settling_has_knobs(&head->self->settling))
        loop_step(head->loop, NEVER);
    return env_get(&head->self->settling.knobs, name);
}

static int open_network_door(struct head *head, struct error *error)
{
    const struct options *options = head->options;
    struct invitation *invitation = &head->invitation;
    const long limit = fd_limit_raise((long)head->member_count);
    if ((long)head->member_count + SPARE_DESCRIPTORS > limit)
        return error_set(error,
                         "%zu nodes need more than the %ld open files that are allowed; "
                         "raise the hard limit of ulimit -n",
                         head->member_count, limit);
    network_list_own(&invitation->addresses, options->network, excluded_networks(head));
    if (options->network && invitation->addresses.count == 0)
        return error_set(error,
                         "no interface here is in --network %s; give an interface's name or "
                         "a subnet such as 10.1.0.0/16",
                         options->network);
    const int fd = socket_listen_tcp(options->ports, &invitation->port, error);
    if (fd < 0)
        return -1;
    head->network_door = listener_create(head->loop, fd, &invitation->secret, members_greet, head);
    return 0;
}

static int summon_nodes(struct head *head, struct error *error)
{
    const bool imagined = head->remotes && remotes_are_imagined(head->remotes);
    const bool self_joins = !head->remotes || remotes_leave_node_0(head->remotes);
    const bool others = !imagined && (head->member_count > 1 || !self_joins);
    if (head->self->unfit.status) {
        *error = head->self->unfit;
        return -1;
    }
    if (open_local_door(head, error) < 0 || (others && open_network_door(head, error) < 0))
        return -1;
    if (others && head->remotes && remotes_start(head->remotes, error) < 0)
        return -1;
    if (others && !head->remotes && meeting_invite(head->meeting, &head->invitation, error) < 0)
        return -1;
    return self_joins ? node_join(head->self, &head->invitation, error) : 0;
}

static void explain_absence(struct head *head, struct error *error)
{
    const bool all_joined = !members_await(head, MSG_JOIN, 0, true);
    AUTO_FREE char *names = members_name_silent(head, all_joined ? MSG_SETTLED : MSG_JOIN);
    error_set(error, "%s did not %s within %d s; raise --start-timeout if %s", names,
              all_joined ? "finish --setup" : "arrive", head->options->start_timeout,
              all_joined ? "it takes longer" : "files take longer to transfer");
}

static void await_nodes(struct head *head)
{
    const double start = clock_now();
    const double deadline = start + head->options->start_timeout;
    const bool by_chirp = head->meeting && !head->remotes;
    struct error error = {0};
    bool logged = false;
    while (members_await(head, MSG_SETTLED, fmin(deadline, clock_now() + TROUBLE_POLL_SECONDS),
                         false) &&
           !head->doomed) {
        if (clock_now() >= deadline) {
            explain_absence(head, &error);
            verdict_doom(head, NULL, &error);
        } else if (by_chirp && meeting_check_trouble(head->meeting, &error) < 0) {
            verdict_doom(head, NULL, &error);
        } else if (by_chirp && !logged && clock_now() > start + QUIET_SECONDS) {
            AUTO_FREE char *names = members_name_silent(head, MSG_SETTLED);
            AUTO_FREE char *line = xformat("waiting for %s to transfer files or set up", names);
            meeting_log(head->meeting, line);
            logged = true;
        }
    }
}

static void meet(struct head *head)
{
    struct error error = {0};
    if (summon_nodes(head, &error) < 0)
        verdict_doom(head,
                     head->member_count > 1 ? &(struct member){.identity = head->self->identity}
                                            : NULL,
                     &error);
    await_nodes(head);

    listener_destroy(head->network_door);
    head->network_door = NULL;
    if (head->remotes && !head->doomed)
        remotes_imagine(head->remotes);
    if (head->remotes || !head->meeting)
        return;
    if (members_await(head, MSG_JOIN, 0, true) && head->member_count > 1)
        meeting_cancel(head->meeting, &head->verdict.error);
    else
        meeting_withdraw(head->meeting);
}

/* In sshd.sh's format, for programs that read it, although no sshd runs. */
static void write_contact_file(struct head *head)
{
    AUTO_STRBUF struct strbuf lines = {0};
    const long long stamp = time(NULL);
    for (size_t i = 0; i < head->member_count; i++) {
        const struct identity *node = &head->members[i].identity;
        const struct contact contact = {.node = node->number,
                                        .host = node->host_name,
                                        .user = node->user,
                                        .directory = node->directory,
                                        .stamp = stamp};
        contact_format(&contact, &lines);
    }
    AUTO_FREE char *path = xformat("%s/contact", head->self->workspace.folder);
    struct error error = {0};
    if (file_write(path, 0600, &lines, &error) < 0)
        verdict_doom(head, &head->members[0], &error);
    env_set(&head->self->env, "CONDOR_CONTACT_FILE", path);
}

static void run_steps(struct head *head)
{
    if (head->options->script && !head->options->dry_run)
        script_run(head);
    else
        step_run(head, &(struct step_order){0}, (int[]){-1, STDOUT_FILENO, STDERR_FILENO});
}

/* Unless the job says WAIT_FOR_ALL, node 0's exit aborts the other nodes' transfers. And where
 * nodes name one file for their streams, the last to arrive wins, which has to be node 0's. */
static bool exit_would_cost_output(const struct head *head)
{
    const struct slot *slot = &head->self->slot;
    if (!head->meeting || head->remotes || !slot->transfers_files)
        return false;
    for (size_t i = 1; i < head->member_count; i++) {
        const struct strvec *files = &head->members[i].identity.stream_files;
        bool same_file = !member_has_said(&head->members[i], MSG_JOIN);
        for (size_t j = 0; j < files->count; j++)
            same_file |= strvec_contains(&slot->stream_files, files->items[j]);
        if (same_file || !slot->wait_for_all)
            return true;
    }
    return false;
}

/* The head goes last, since its exit ends the job. */
static int wind_down(struct head *head)
{
    const struct error outcome = head->verdict.error; /* a later signal changes nothing */
    for (size_t i = 0; i < head->member_count; i++) {
        channel_send_int(head->members[i].channel, MSG_BYE, outcome.status);
        head->members[i].heard |= 1U << MSG_BYE;
    }
    if (outcome.text[0])
        head_announce(head, outcome.text);
    const double deadline = clock_now() + FAREWELL_SECONDS;
    for (size_t i = 1; i < head->member_count; i++)
        while (head->members[i].channel && loop_step(head->loop, deadline))
            continue;
    if (exit_would_cost_output(head))
        meeting_await_output(head->meeting, &head->interrupted);
    return outcome.status;
}

static int run(struct head *head)
{
    node_catch_signals(head->self, signal_caught, head);
    if (head->meeting && head->self->slot.moved_from)
        meeting_log(head->meeting, "this site runs htmpirun in place of openmpiscript; to opt out, "
                                   "submit with MY.KeepOpenmpiscript = true");
    meet(head);
    if (!head->doomed) {
        members_group(head);
        if (!head->remotes)
            write_contact_file(head);
    }
    if (!head->doomed)
        run_steps(head);
    const int status = wind_down(head);

    remotes_destroy(head->remotes);
    listener_destroy(head->local_door);
    members_release(head);
    invitation_release(&head->invitation);
    return status;
}

static struct head head_of(struct node *self, struct meeting *meeting)
{
    return (struct head){
        .self = self, .options = self->options, .loop = self->loop, .meeting = meeting};
}

int head_run_meeting(struct node *self, struct meeting *meeting, int node_count)
{
    struct head head = head_of(self, meeting);
    members_create(&head, (size_t)node_count);
    return run(&head);
}

int head_run_contacts(struct node *self, struct meeting *meeting, const char *contact_file)
{
    struct head head = head_of(self, meeting);
    struct error error = {0};
    head.remotes = remotes_create(&head, contact_file, &error);
    if (head.remotes)
        return run(&head);
    head_announce(&head, error.text);
    return error.status;
}
