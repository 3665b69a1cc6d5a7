/* What a failure or a signal does to the step and the job. failure.h says which failure counts. */
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "head/job.h"
#include "head/script.h"

/* The same signal on another node within this time is one event, not two. */
static const double ECHO_SECONDS = 5;

static const struct signal_notice KILL_NOTICE = {SIGKILL, .stops = true};

static void broadcast(const struct head *head, struct signal_notice notice)
{
    AUTO_WIRE struct wire body = {0};
    signal_notice_wire(&body, &notice);
    members_send(head, MSG_SIGNAL, &body);
}

void verdict_conclude(struct head *head, const struct failure *failure)
{
    struct verdict *verdict = &head->verdict;
    const char *host = failure->node < 0 ? NULL : head->members[failure->node].identity.host_name;
    verdict->cause = failure->cause;
    verdict->error = failure->error;
    if (host)
        error_set_status(&verdict->error, failure->error.status, "node %d (%s): %s", failure->node,
                         host, failure->error.text);
}

static void stop(struct head *head, struct signal_notice notice)
{
    struct verdict *verdict = &head->verdict;
    if (verdict->cause == CAUSE_NONE) {
        verdict->time = clock_now();
        broadcast(head, notice);
    }
    const struct failure worst = failures_choose(&verdict->failures, NULL);
    verdict_conclude(head, &worst);
}

void verdict_record(struct head *head, const struct failure *failure)
{
    failures_add(&head->verdict.failures, failure);
    if (!failure->tolerated)
        stop(head, (struct signal_notice){SIGTERM, .stops = true});
}

static struct failure failure_of(const struct member *member, enum cause cause,
                                 const struct error *error)
{
    return (struct failure){cause, member ? member->identity.number : -1, -1, .error = *error};
}

void verdict_blame(struct head *head, const struct member *member, enum cause cause,
                   const struct error *error)
{
    const struct failure failure = failure_of(member, cause, error);
    verdict_record(head, &failure);
}

static void stop_from_outside(struct head *head, const struct member *member,
                              const struct error *error, struct signal_notice notice)
{
    const struct failure failure = failure_of(member, CAUSE_CERTAIN, error);
    if (head->verdict.failures.count == 0)
        failures_add(&head->verdict.failures, &failure);
    if (head->verdict.cause == CAUSE_NONE)
        stop(head, notice);
}

void verdict_interrupt(struct head *head, const struct member *member, const struct error *error,
                       int signal)
{
    stop_from_outside(head, member, error, (struct signal_notice){signal, .stops = true});
}

void verdict_clear(struct head *head)
{
    failures_release(&head->verdict.failures);
    head->verdict = (struct verdict){0};
    head->interrupted = head->reader_stalled = false;
}

static void doom(struct head *head, struct signal_notice notice)
{
    if (!head->doomed)
        script_stop(head->script, notice);
    head->doomed = true;
}

void verdict_doom(struct head *head, const struct member *member, const struct error *error)
{
    verdict_blame(head, member, CAUSE_CERTAIN, error);
    doom(head, (struct signal_notice){SIGTERM, .stops = true});
}

void verdict_kill_ranks(const struct head *head)
{
    broadcast(head, KILL_NOTICE);
}

static void pass_on(struct head *head, const struct member *member, struct signal_notice notice)
{
    const double now = clock_now();
    if (notice.signal == head->last_notice.signal && member != head->last_notice.member &&
        now < head->last_notice.time + ECHO_SECONDS)
        return;
    head->last_notice.signal = notice.signal;
    head->last_notice.member = member;
    head->last_notice.time = now;
    broadcast(head, notice);
}

void verdict_signal(struct head *head, const struct member *member, struct signal_notice notice)
{
    if (!notice.stops) {
        pass_on(head, member, notice);
        return;
    }
    /* A second Ctrl-C does not wait for the grace. */
    if (notice.signal == SIGINT && member == head->members && head->doomed && head->interrupted) {
        verdict_kill_ranks(head);
        script_stop(head->script, KILL_NOTICE);
    }
    head->interrupted = true;

    struct error error;
    error_set_status(&error, STATUS_SIGNAL + notice.signal, "stopped by signal %d (%s)",
                     notice.signal, strsignal(notice.signal));
    stop_from_outside(head, member, &error, notice);
    if (member)
        doom(head, notice);
}

/* This process's own node is told directly, since it reads no message while it is stopped. */
static void signal_at_once(struct head *head, struct signal_notice notice)
{
    AUTO_WIRE struct wire body = {0};
    signal_notice_wire(&body, &notice);
    for (size_t i = head->self->head ? 1 : 0; i < head->member_count; i++)
        channel_send(head->members[i].channel, MSG_SIGNAL, &body);
    node_signal_ranks(head->self, notice);
    script_signal(head->script, notice);
}

/* The ranks get SIGSTOP, since the kernel discards SIGTSTP for a group that leads its session. */
void verdict_suspend(struct head *head, int signal)
{
    signal_at_once(head, (struct signal_notice){SIGSTOP});
    loop_suspend(signal);
    signal_at_once(head, (struct signal_notice){SIGCONT});
}
