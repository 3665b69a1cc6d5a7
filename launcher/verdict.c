/* Which of several failures is the job's, and what a signal does.
 *
 * One failure brings about others: the peers of a crashed rank lose their connections and exit.
 * News travels by different paths, so the first that the head hears is not always the first that
 * happened. So a surer cause replaces a vaguer one, though a rank's own exit only for a moment. */
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "head.h"
#include "script.h"

static const double DOUBT_SECONDS = 1;

/* The same signal on another node within this time is one event, not two. */
static const double ECHO_SECONDS = 5;

static void broadcast(const struct head *head, struct signal_notice notice)
{
    AUTO_WIRE struct wire body = {0};
    signal_notice_wire(&body, &notice);
    members_send(head, MSG_SIGNAL, &body);
}

static void record(struct head *head, const struct member *member, enum cause cause,
                   const struct error *error, int signal)
{
    struct verdict *verdict = &head->verdict;
    const double now = clock_now();
    if (verdict->cause == CAUSE_NONE) {
        verdict->time = now;
        broadcast(head, (struct signal_notice){signal, .stops = true});
    }
    const bool settled = verdict->cause >= CAUSE_RANK_EXIT && now > verdict->time + DOUBT_SECONDS;
    const bool aftermath = cause == CAUSE_LOST_PEER && verdict->cause != CAUSE_NONE;
    if (cause <= verdict->cause || settled || aftermath)
        return;
    verdict->cause = cause;
    verdict->error = *error;
    if (member && member->identity.host_name)
        error_set_status(&verdict->error, error->status, "node %d (%s): %s",
                         member->identity.number, member->identity.host_name, error->text);
}

void verdict_blame(struct head *head, const struct member *member, enum cause cause,
                   const struct error *error)
{
    record(head, member, cause, error, SIGTERM);
}

static void doom(struct head *head, int signal)
{
    if (!head->doomed)
        script_stop(head->script, signal);
    head->doomed = true;
}

void verdict_doom(struct head *head, const struct member *member, const struct error *error)
{
    record(head, member, CAUSE_CERTAIN, error, SIGTERM);
    doom(head, SIGTERM);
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
        broadcast(head, (struct signal_notice){SIGKILL, .stops = true});
        script_stop(head->script, SIGKILL);
    }
    head->interrupted = true;

    struct error error;
    error_set_status(&error, STATUS_SIGNAL + notice.signal, "stopped by signal %d (%s)",
                     notice.signal, strsignal(notice.signal));
    if (head->verdict.cause == CAUSE_NONE)
        record(head, member, CAUSE_CERTAIN, &error, notice.signal);
    if (member)
        doom(head, notice.signal);
}
