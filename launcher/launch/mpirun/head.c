/* Learning from mpirun how a step has ended.
 *
 * Under Open MPI only mpirun knows whether a rank has called MPI_Abort, and it may not have heard
 * yet when the rank is gone. So once all ranks have ended, the failed rank's proxy exits with a
 * status that the rank did not have. That reaches mpirun behind any abort, and mpirun exits with
 * whichever came first. No step of this depends on how long it takes. */
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "head/step.h"

/* For an mpirun that hangs, as one does whose ranks have spawned processes that do not end. */
static const double FINISH_SECONDS = 30;

enum { PROBE_STATUS = 198 };

static bool all_started(const struct step *step)
{
    return !members_await(step->head, MSG_STARTED, 0, true);
}

bool step_hear_mpirun(struct step *step, struct wire *body)
{
    int wait_status = 0;
    wire_int(body, &wait_status);
    if (!wire_done(body) || step->ending || !step->mpirun.running)
        return wire_done(body);
    step->mpirun.running = false;
    if (WIFEXITED(wait_status))
        step->mpirun.end.status = WEXITSTATUS(wait_status);
    if (wait_status == 0) {
        /* A node's word that its ranks have started may still be on its way, so the nodes judge. */
        members_send(step->head, MSG_MPIRUN_GONE, NULL);
        return true;
    }
    AUTO_FREE char *end = child_describe_end(wait_status);
    struct error error;
    error_set(&error, "mpirun %s%s; see any messages above", end,
              all_started(step) ? "" : " before it had started all ranks");
    const bool is_own_fault = WIFSIGNALED(wait_status) && !step->mpirun.probe_status;
    verdict_blame(step->head, step->head->members, is_own_fault ? CAUSE_CERTAIN : CAUSE_RUNTIME,
                  &error);
    return true;
}

static void release_proxies(const struct step *step, int rank, int status)
{
    AUTO_WIRE struct wire body = {0};
    wire_int(&body, &rank);
    wire_int(&body, &status);
    members_send(step->head, MSG_RELEASE, &body);
}

static bool has_cause(const struct failures *failures, enum cause cause)
{
    for (size_t i = 0; i < failures->count; i++)
        if (failures->items[i].cause == cause)
            return true;
    return false;
}

/* Returns whether mpirun is now bound to exit, and its exit has something to tell. */
static bool prompt_mpirun(struct step *step)
{
    const struct failures *failures = &step->head->verdict.failures;
    const struct failure worst = failures_choose(failures, NULL);
    if (worst.cause == CAUSE_NONE && step->options.keep_going)
        release_proxies(step, -1, 0);
    if (worst.cause == CAUSE_NONE)
        return true;
    if (worst.cause == CAUSE_CERTAIN || !all_started(step))
        return false;
    if (step->runtime->fd_variable)
        return worst.cause == CAUSE_RUNTIME;
    if (worst.cause == CAUSE_RANK_EXIT && !has_cause(failures, CAUSE_RUNTIME)) {
        step->mpirun.probe_status = PROBE_STATUS + (worst.error.status == PROBE_STATUS);
        release_proxies(step, worst.rank, step->mpirun.probe_status);
    }
    return true;
}

void step_await_mpirun(struct step *step)
{
    const struct head *head = step->head;
    if (!step->mpirun.running || !prompt_mpirun(step))
        return;
    double deadline = clock_now() + FINISH_SECONDS;
    while (step->mpirun.running && !head->interrupted &&
           !has_cause(&head->verdict.failures, CAUSE_CERTAIN) && clock_now() < deadline) {
        const bool reader_is_behind = !sink_is_empty(step->sink);
        loop_step(head->loop, reader_is_behind ? NEVER : deadline);
        if (reader_is_behind)
            deadline = clock_now() + FINISH_SECONDS;
    }
    if (step->mpirun.running && head->verdict.failures.count == 0)
        step_say(step, "every rank has succeeded, but mpirun did not exit and is being killed, "
                       "with any process that the ranks have spawned");
}

void step_conclude(struct step *step)
{
    struct mpirun_end *end = &step->mpirun.end;
    const bool only_probed = step->mpirun.probe_status && end->status == step->mpirun.probe_status;
    if (only_probed || !all_started(step))
        end->status = -1;
    if (!only_probed)
        sink_write(step->sink, STDERR_FILENO, &step->output.withheld, NULL, 0);
    end->lost_peer_status = step->runtime ? step->runtime->lost_peer_status : 0;

    struct failure outcome = failures_choose(&step->head->verdict.failures, end);
    if (outcome.node < 0 && outcome.rank >= 0 && outcome.cause)
        outcome.node = step_member_of_rank(step, outcome.rank)->identity.number;
    if (outcome.cause)
        verdict_conclude(step->head, &outcome);
}
