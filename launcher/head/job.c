#include "head/job.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/env.h"
#include "base/file.h"
#include "cli/suggest.h"
#include "condor/contact.h"
#include "head/script.h"
#include "head/step.h"
#include "join/rsh.h"
#include "local/log.h"

/* Once the job has been told to stop, a reader that takes nothing for so long is given up. */
static const double STALL_SECONDS = 5;

/* For the nodes to exit, once they have been told to. */
static const double FAREWELL_SECONDS = 5;

void head_step_with(struct head *head, struct sink *sink, double deadline)
{
    const bool may_give_up = head->interrupted && !sink_is_empty(sink);
    const double left = head->reader_stalled ? 0 : STALL_SECONDS - sink_stalled_seconds(sink);
    if (may_give_up && left <= 0) {
        head->reader_stalled = true;
        sink_abandon(sink);
    } else {
        loop_step(head->loop, may_give_up ? fmin(deadline, clock_now() + left) : deadline);
    }
}

void head_flush(struct head *head, struct sink *sink)
{
    while (!sink_is_empty(sink))
        head_step_with(head, sink, NEVER);
}

void head_announce(struct head *head, const char *text)
{
    if (head->meeting)
        meeting_log(head->meeting, text);
    struct sink *sink =
        sink_create(head->loop, (int[]){-1, STDOUT_FILENO, STDERR_FILENO}, NULL, NULL);
    struct strbuf line = {0};
    say_into(&line, text);
    sink_write(sink, STDERR_FILENO, &line, NULL, 0);
    head_flush(head, sink);
    sink_destroy(sink);
}

static const int SUSPENDING_SIGNALS[] = {SIGTSTP, SIGTTIN, SIGTTOU, 0};

static void signal_caught(void *data, int signal, bool typed)
{
    struct head *head = data;
    const struct slot *slot = &head->self->slot;
    const bool suspends = (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) &&
                          signal != slot->soft_kill_signal && signal != slot->remove_kill_signal;
    if (suspends)
        verdict_suspend(head, signal);
    else
        verdict_signal(head, &head->members[0], node_read_signal(head->self, signal, typed));
}

static void warn_of_variables(struct head *head)
{
    AUTO_STRVEC struct strvec warnings = {0};
    suggest_variables(&head->self->env, &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        head_announce(head, warnings.items[i]);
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
        step_run(
            head,
            &(struct step_order){.script_limits = head->self->limits, .limits = head->self->limits},
            (int[]){-1, STDOUT_FILENO, STDERR_FILENO});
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
    loop_catch(head->loop, SUSPENDING_SIGNALS, signal_caught, head);
    if (head->meeting && head->self->slot.moved_from)
        meeting_log(head->meeting, "this site runs htmpirun in place of openmpiscript; to opt out, "
                                   "submit with MY.KeepOpenmpiscript = true");
    head_meet(head);
    if (!head->doomed) {
        warn_of_variables(head);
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
    verdict_clear(head);
    rank_files_release(&head->rank_files);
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
