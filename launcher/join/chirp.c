/* The nodes of a parallel job meet by files in its spool. The functions that take an `answer` run
 * in a worker. */
#include "join/chirp.h"

#include <limits.h>
#include <poll.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "condor/job_env.h"
#include "condor/transfer.h"
#include "join/meeting.h"
#include "join/spool.h"

/* After so long a node says in the event log that it waits for the head. */
static const double QUIET_SECONDS = 10;

/* For a transfer that may never come, or cannot be told from earlier ones. */
static const double DOUBTFUL_SECONDS = 5;

enum { TROUBLE_POLL_MILLISECONDS = 1000 };

struct head_meeting {
    struct meeting meeting;
    int file_count;
    const char *turn_spool; /* during a turn */
};

static struct head_meeting *of_head(const struct meeting *meeting)
{
    return meeting->join->state;
}

/* Whether the next run of htmpirun on a node shows that the node has nothing to send yet. */
static bool may_run_again(const struct local *local)
{
    return !local->ends_job && local->slot.transfers_files && !local->slot.outputs.checkpoint_code;
}

/* The head's side */

/* Ends only with a failure: its own, or one that a node has left. */
static int post_and_watch(void *data, struct wire *answer, struct error *error)
{
    struct meeting *meeting = data;
    AUTO_SPOOL struct spool spool = {&meeting->local->env, PATIENT_SECONDS};
    enum chirp_result result = CHIRP_BUSY;
    (void)answer;
    do
        result = spool_post(&spool, INVITATION_FILE, &meeting->notice, error);
    while (result == CHIRP_BUSY && meeting_pause(meeting));
    if (result != CHIRP_OK)
        return error_name_node(error, &meeting->local->identity);
    struct notice trouble = {0};
    do
        poll(NULL, 0, TROUBLE_POLL_MILLISECONDS);
    while (spool_fetch(&spool, TROUBLE_FILE, &trouble, error) != CHIRP_OK || !trouble.error.status);
    *error = trouble.error;
    return -1;
}

static void report_trouble(void *data, struct wire *answer, const struct error *error)
{
    const struct meeting *meeting = data;
    (void)answer;
    meeting->join->failed(meeting->join->data, -1, error);
}

static int withdraw(void *data, struct wire *answer, struct error *error)
{
    struct meeting *meeting = data;
    AUTO_SPOOL struct spool spool = {&meeting->local->env, BRIEF_SECONDS};
    (void)answer;
    if (may_run_again(meeting->local))
        spool_remove(&spool, WAITING_FILE);
    if (meeting->notice.error.status)
        spool_post(&spool, INVITATION_FILE, &meeting->notice, error);
    else
        spool_remove(&spool, INVITATION_FILE);
    return 0;
}

static int expected_count(const struct meeting *meeting)
{
    const struct outputs *outputs = &meeting->local->slot.outputs;
    return outputs->checkpoint_code || of_head(meeting)->file_count == 0
               ? INT_MAX
               : outputs->earlier_count + of_head(meeting)->file_count;
}

static int begin_turn(void *data, struct wire *answer, struct error *error)
{
    const struct meeting *meeting = data;
    AUTO_SPOOL struct spool spool = {&meeting->local->env, DOUBTFUL_SECONDS};
    (void)answer;
    return spool_connect(&spool, error) == CHIRP_OK &&
                   transfer_set_mark(spool.chirp, of_head(meeting)->turn_spool, error) == CHIRP_OK
               ? 0
               : -1;
}

/* A node whose own host has not vacated sends its files home instead, where they are counted. */
static int await_turn(void *data, struct wire *answer, struct error *error)
{
    const struct meeting *meeting = data;
    AUTO_SPOOL struct spool spool = {&meeting->local->env, DOUBTFUL_SECONDS};
    (void)answer;
    if (spool_connect(&spool, error) != CHIRP_OK)
        return -1;
    const char *folder = of_head(meeting)->turn_spool;
    const bool is_over = transfer_await(
        spool.chirp, &(struct transfer_wait){expected_count(meeting), folder, DOUBTFUL_SECONDS});
    transfer_remove_mark(spool.chirp, folder);
    return is_over ? 0 : error_set(error, "no transfer was seen");
}

struct waiting {
    const struct local *local;
    struct spool spool;
    double deadline;
};

static bool is_given_up(void *data)
{
    struct waiting *waiting = data;
    struct notice notice = {0};
    return clock_now() >= waiting->deadline ||
           (may_run_again(waiting->local) &&
            spool_fetch(&waiting->spool, WAITING_FILE, &notice, &(struct error){0}) == CHIRP_OK);
}

/* After wrapper scripts have sent checkpoints at once, the shadow may show a transfer for ever.
 * Under WAIT_FOR_ALL, giving up aborts no transfer. */
static double find_deadline(const struct local *local)
{
    const struct outputs *outputs = &local->slot.outputs;
    const bool may_be_stuck = !local->ends_job && outputs->checkpoint_code;
    if (may_be_stuck && outputs->waits_for_all)
        return clock_now() + DOUBTFUL_SECONDS;
    return may_be_stuck || outputs->waits_for_all ? clock_now() + local->options->peer_timeout
                                                  : NEVER;
}

/* A wrapper script may go on for any time, or wait for node 0, so little patience is had with one.
 * In a job with checkpoints, the count includes what each node has sent for the last. */
static int await_transfers(void *data, struct wire *answer, struct error *error)
{
    const struct meeting *meeting = data;
    const struct local *local = meeting->local;
    const struct outputs *outputs = &local->slot.outputs;
    const bool is_doubtful = !local->ends_job || outputs->checkpoint_code || outputs->waits_for_all;
    struct waiting waiting = {local, {&local->env, PATIENT_SECONDS}, find_deadline(local)};
    const struct transfer_wait wait = {
        expected_count(meeting), NULL,
        is_doubtful ? DOUBTFUL_SECONDS : local->options->peer_timeout, is_given_up, &waiting};
    (void)answer;
    const bool is_over = spool_connect(&waiting.spool, error) != CHIRP_OK ||
                         transfer_await(waiting.spool.chirp, &wait);
    spool_release(&waiting.spool);
    if (is_over || outputs->waits_for_all || (is_doubtful && clock_now() < waiting.deadline))
        return 0;
    return error_set(
        error,
        "HTCondor has not reported all of the other nodes' own output, and will now stop them; "
        "to be sure of it, add MY.ParallelShutdownPolicy = \"WAIT_FOR_ALL\"");
}

static bool applies(const struct local *local)
{
    return local->position.parallel;
}

static int open_meeting(struct join *join, struct error *error)
{
    struct meeting *meeting = join->state = xcalloc(1, sizeof(struct head_meeting));
    (void)error;
    *meeting = (struct meeting){join->local, join, clock_now()};
    join->node_count = (size_t)join->local->position.node_count;
    const struct strvec *repairs = &join->local->slot.outputs.spool_repairs;
    for (size_t i = 0; i < repairs->count; i++)
        local_set_attribute(join->local, repairs->items[i]);
    if (join->local->slot.moved_from)
        local_log(join->local, "this site runs htmpirun in place of openmpiscript; to opt out, "
                               "submit with MY.KeepOpenmpiscript = true");
    return 0;
}

static int invite(struct join *join, const struct invitation *invitation, struct error *error)
{
    struct meeting *meeting = join->state;
    (void)error;
    meeting->notice.invitation = *invitation;
    meeting->has_invited = true;
    meeting_start(meeting, post_and_watch, report_trouble);
    return 0;
}

static void close_meeting(struct join *join, const struct error *why)
{
    struct meeting *meeting = join->state;
    if (why)
        meeting->notice.error = *why;
    if (meeting->has_invited || (why && join->node_count > 1))
        meeting_start(meeting, withdraw, NULL);
}

static bool run_to_end(struct meeting *meeting, meeting_work *work)
{
    meeting_start(meeting, work, meeting_keep_result);
    while (meeting->worker.running)
        loop_step(meeting->local->loop, NEVER);
    const bool has_succeeded = !meeting->result.status;
    meeting->result.status = 0;
    return has_succeeded;
}

static bool take_turn(struct join *join, const struct turn *turn)
{
    struct meeting *meeting = join->state;
    AUTO_FREE char *spool =
        transfer_spool_of(job_env_spool(&join->local->env, &(struct error){0}), turn->first->proc);
    meeting_finish(meeting, true);
    of_head(meeting)->file_count = turn->file_count;
    of_head(meeting)->turn_spool = spool;
    const bool is_marked = run_to_end(meeting, begin_turn);
    turn->dismiss(turn->data);
    const bool is_seen = is_marked && run_to_end(meeting, await_turn);
    of_head(meeting)->turn_spool = NULL;
    return is_seen;
}

static void linger(struct join *join, int file_count)
{
    struct meeting *meeting = join->state;
    of_head(meeting)->file_count = file_count;
    meeting_finish(meeting, true);
    if (file_count > 0 && !join->local->interrupted)
        meeting_start(meeting, await_transfers, meeting_keep_result);
    meeting_finish(meeting, false);
    if (meeting->result.status)
        local_announce(join->local, meeting->result.text);
}

static void release(struct join *join)
{
    struct meeting *meeting = join->state;
    worker_cancel(&meeting->worker);
    free(meeting);
}

/* The other nodes' side */

static int fetch_invitation(void *data, struct wire *answer, struct error *error)
{
    struct meeting *meeting = data;
    AUTO_SPOOL struct spool spool = {&meeting->local->env, PATIENT_SECONDS};
    enum chirp_result result = CHIRP_BUSY;
    if (meeting->local->position.number == 1 && may_run_again(meeting->local))
        spool_post(&spool, WAITING_FILE, &(struct notice){0}, &(struct error){0});
    do
        result = spool_fetch(&spool, INVITATION_FILE, &meeting->notice, error);
    while (result != CHIRP_OK && result != CHIRP_FAILED && meeting_pause(meeting));
    if (result == CHIRP_OK && meeting->notice.error.status)
        return error_set_status(error, meeting->notice.error.status, "%s", "");
    if (result == CHIRP_OK)
        invitation_wire(answer, &meeting->notice.invitation);
    else if (result != CHIRP_FAILED)
        error_set(error,
                  "node 0 did not arrive within %d s; raise --start-timeout if its files take "
                  "longer to transfer",
                  meeting->local->options->start_timeout);
    return result == CHIRP_OK ? 0 : -1;
}

/* One node speaks for all. */
static void log_for_all(const struct local *local, const char *text)
{
    if (local->position.number == 1 && *text)
        local_log(local, text);
}

static void log_wait(void *data)
{
    log_for_all(data, "waiting for node 0, which may still be transferring files");
}

static int await_invitation(struct local *local, struct invitation *invitation, struct error *error)
{
    struct meeting meeting = {local, .start = clock_now(), .result.status = STATUS_LAUNCHER};
    struct timer quiet = {local->loop, log_wait, local};
    timer_start(&quiet, QUIET_SECONDS);
    meeting_start(&meeting, fetch_invitation, meeting_keep_result);
    meeting_finish(&meeting, false);
    timer_stop(&quiet);
    *invitation = meeting.notice.invitation;
    *error = meeting.result;
    log_for_all(local, error->text);
    return error->status ? -1 : 0;
}

/* The head stops listening when the job is off, which is then no trouble of this node's. */
static int post_trouble(void *data, struct wire *answer, struct error *error)
{
    struct meeting *meeting = data;
    AUTO_SPOOL struct spool spool = {&meeting->local->env, BRIEF_SECONDS};
    struct notice current = {0};
    (void)answer;
    if (spool_fetch(&spool, INVITATION_FILE, &current, error) == CHIRP_OK && current.error.status)
        return error_set_status(error, current.error.status, "%s", "");
    spool_post(&spool, TROUBLE_FILE, &meeting->notice, error);
    *error = meeting->notice.error;
    return -1;
}

static int give_up(struct local *local, const struct invitation *invitation,
                   const struct error *why)
{
    struct meeting meeting = {local, .notice.error = *why};
    (void)invitation;
    meeting_start(&meeting, post_trouble, meeting_keep_result);
    meeting_finish(&meeting, true);
    if (meeting.result.text[0])
        local_say(local, why->text);
    return meeting.result.status;
}

const struct join_method join_chirp = {
    applies, open_meeting,     invite,  close_meeting, linger,
    release, await_invitation, give_up, take_turn,
};
