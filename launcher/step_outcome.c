/* What mpirun's end and the MPI's messages say about a step. */
#include <signal.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "step.h"

/* How long mpirun is given: to exit after all ranks have succeeded; to exit after it has begun to
 * end the job; and to print what a failed rank has sent through it. */
static const double FINISH_SECONDS = 30;
static const double ABORT_SECONDS = 1.5;
static const double RELAY_SECONDS = 0.05;

static bool is_vague(enum cause cause)
{
    return cause != CAUSE_NONE && cause < CAUSE_RANK_EXIT;
}

static bool all_started(const struct step *step)
{
    return !members_await(step->head, MSG_STARTED, 0, true);
}

static void judge_mpirun(void *data)
{
    struct step *step = data;
    const int wait_status = step->mpirun_wait_status;
    const bool started = all_started(step);
    step->mpirun_status = started && WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : -1;
    if (step->mpirun_status == 0)
        return;
    AUTO_FREE char *end = child_describe_end(wait_status);
    struct error error;
    error_set(&error, "mpirun %s%s; see any messages above", end,
              started ? "" : " before it had started all ranks");
    verdict_blame(step->head, step->head->members,
                  WIFSIGNALED(wait_status) ? CAUSE_CERTAIN : CAUSE_RUNTIME, &error);
}

bool step_hear_mpirun(struct step *step, struct wire *body)
{
    wire_int(body, &step->mpirun_wait_status);
    if (step->ending || !step->mpirun_running)
        return wire_done(body);
    step->mpirun_running = false;
    step->doubt = (struct timer){.loop = step->head->loop, .expired = judge_mpirun, .data = step};
    /* A very short job can be over while a node's word that it began is still on its way. */
    if (step->mpirun_wait_status == 0 && !all_started(step))
        timer_start(&step->doubt, ABORT_SECONDS);
    else
        judge_mpirun(step);
    return wire_done(body);
}

static double patience(const struct step *step)
{
    const enum cause cause = step->head->verdict.cause;
    if (cause == CAUSE_NONE)
        return FINISH_SECONDS;
    return is_vague(cause) && all_started(step) ? ABORT_SECONDS : RELAY_SECONDS;
}

void step_await_mpirun(struct step *step)
{
    const double start = clock_now();
    while (step->mpirun_running && loop_step(step->head->loop, start + patience(step)))
        continue;
    timer_stop(&step->doubt);
    if (step->mpirun_running && !step->head->verdict.cause)
        head_announce(step->head, "every rank has succeeded, but mpirun did not exit and is being "
                                  "killed, with any process that the ranks have spawned");
}

static const struct member *member_of_rank(const struct step *step, int rank)
{
    const struct head *head = step->head;
    size_t i = head->member_count - 1;
    while (i > 0 && step_part(step, head->order[i])->first_rank > rank)
        i--;
    return head->order[i];
}

/* The text may be an old log that a rank has printed, so something else has to agree. */
static bool weigh_abort(struct step *step)
{
    const struct verdict *verdict = &step->head->verdict;
    const int rank = step->testimony.aborting_rank;
    const int status = (unsigned char)step->testimony.abort_code;
    if (rank < 0 || (!is_vague(verdict->cause) && status != verdict->error.status))
        return false;
    struct error error;
    error_set_status(&error, status ? status : 1,
                     "rank %d called MPI_Abort with code %d; see its output", rank,
                     step->testimony.abort_code);
    verdict_blame(step->head, member_of_rank(step, rank), CAUSE_CERTAIN, &error);
    return true;
}

static bool mpirun_speaks_for_program(const struct step *step)
{
    const struct verdict *verdict = &step->head->verdict;
    const int status = step->mpirun_status;
    /* These come of a lost daemon, of a killed proxy, and of ranks that have lost a peer. */
    if (!is_vague(verdict->cause) || step->testimony.blames_daemon || status == SIGKILL ||
        status == STATUS_SIGNAL + SIGKILL ||
        (status > 1 &&
         (verdict->cause == CAUSE_LOST_PEER || status == step->runtime->lost_peer_status)))
        return false;
    /* mpirun exits with 1 when it is told to stop, too. */
    return step->testimony.blames_program ||
           (verdict->cause == CAUSE_RUNTIME && verdict->error.status == STATUS_LAUNCHER &&
            status > 1);
}

/* MPI_Abort and its like go through mpirun, which ends the job and exits with their code. */
void step_weigh_testimony(struct step *step)
{
    if (weigh_abort(step) || !mpirun_speaks_for_program(step))
        return;
    const int rank = step->testimony.blamed_rank;
    AUTO_FREE char *who = rank < 0 ? xstrdup("a rank") : xformat("rank %d", rank);
    struct error error;
    error_set_status(&error, step->mpirun_status > 0 ? step->mpirun_status : 1,
                     "mpirun ended the job because %s called MPI_Abort, met an MPI error or "
                     "exited without MPI_Finalize; see the messages above",
                     who);
    verdict_blame(step->head, member_of_rank(step, rank), CAUSE_CERTAIN, &error);
}
