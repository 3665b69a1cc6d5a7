/* mpirun_diagnose(), at the end, has the order of precedence. */
#include "launch/mpirun/diagnose.h"

#include <signal.h>

#include "base/alloc.h"

static struct failure blame_rank(int rank)
{
    return (struct failure){.cause = CAUSE_RANK_EXIT, .node = -1, .rank = rank};
}

/* mpirun's words count only with a status that agrees. A code of 0 does not stick, so a later
 * failure may have taken its place. */
static bool reports_abort(const struct mpirun_end *mpirun)
{
    const int code = (unsigned char)mpirun->said.abort_code;
    return mpirun->said.aborting_rank >= 0 && mpirun->status >= 0 &&
           (mpirun->status == code || code == 0);
}

/* `rank` may be -1. */
static struct failure describe_abort(const struct mpirun_end *mpirun, int rank)
{
    const bool exact = reports_abort(mpirun);
    const int status = exact ? (unsigned char)mpirun->said.abort_code : mpirun->status;
    struct failure failure = blame_rank(exact ? mpirun->said.aborting_rank : rank);
    AUTO_FREE char *who = rank < 0 ? xstrdup("a rank") : xformat("rank %d", rank);
    if (exact)
        error_set(&failure.error, "rank %d called MPI_Abort with code %d; see its output",
                  failure.rank, mpirun->said.abort_code);
    else
        error_set(&failure.error,
                  "mpirun ended the job with status %d, as it does when %s has called MPI_Abort, "
                  "met an MPI error or exited without MPI_Finalize; see the messages above",
                  status, who);
    failure.error.status = status ? status : 1;
    return failure;
}

static struct failure describe_early_exit(int rank)
{
    struct failure failure = blame_rank(rank);
    error_set_status(&failure.error, 1, "rank %d exited without MPI_Finalize; see its output",
                     rank);
    return failure;
}

/* The first failure of that cause whose status does not come of losing a peer; or NULL. */
static const struct failure *find_own(const struct failures *failures, enum cause cause,
                                      const struct mpirun_end *mpirun)
{
    for (size_t i = 0; i < failures->count; i++)
        if (failures->items[i].cause == cause &&
            !mpirun->runtime->means_lost_peer(failures->items[i].error.status))
            return &failures->items[i];
    return NULL;
}

/* The rank that mpirun blames has aborted because a peer was gone. That peer may have exited with
 * 0, or with the same status, or have been heard of only after its proxy's end. */
static struct failure explain_lost_peer(const struct failures *failures,
                                        const struct mpirun_end *mpirun)
{
    const struct failure *late = find_own(failures, CAUSE_LOST_PEER, mpirun);
    const struct failure *first = failures_find(failures, CAUSE_RANK_EXIT, 0);
    if (mpirun->first_to_succeed >= 0)
        return describe_early_exit(mpirun->first_to_succeed);
    for (size_t i = 0; !late && i < failures->count; i++)
        if (failures->items[i].rank >= 0 && failures->items[i].rank != mpirun->said.blamed_rank)
            return failures->items[i];
    return late ? *late : describe_abort(mpirun, first ? first->rank : mpirun->said.blamed_rank);
}

/* Open MPI's ob1 aborts with -1 instead if a send to that peer was under way. Without a rank that
 * has exited with another status, that is the program's own code. */
static bool reports_lost_peer(const struct failures *failures, const struct mpirun_end *mpirun)
{
    return mpirun->runtime->means_lost_peer(mpirun->status) ||
           (mpirun->status == UINT8_MAX && failures_find(failures, CAUSE_RANK_EXIT, UINT8_MAX));
}

/* mpirun exits with the signal when a proxy is killed. */
static bool reports_kill(const struct mpirun_end *mpirun)
{
    return mpirun->status == SIGKILL || mpirun->status == STATUS_SIGNAL + SIGKILL ||
           mpirun->status == STATUS_SIGNAL + SIGTERM;
}

/* mpirun exits with 1 when it is told to stop, too. */
static bool blames_program(const struct failures *failures, const struct mpirun_end *mpirun)
{
    const int status = mpirun->status;
    if (status < 0 || mpirun->said.blames_daemon || reports_kill(mpirun))
        return false;
    return mpirun->said.blames_program ||
           (status != 1 && !failures_find(failures, CAUSE_DAEMON_EXIT, 0));
}

/* The first rank that has exited with a status of its own choice; or NULL. */
static const struct failure *find_plain_exit(const struct failures *failures,
                                             const struct mpirun_end *mpirun)
{
    for (size_t i = 0; i < failures->count; i++) {
        const struct failure *failure = &failures->items[i];
        const int status = failure->error.status;
        if (failure->rank >= 0 && (status <= STATUS_SIGNAL || status >= STATUS_SIGNAL + NSIG) &&
            !mpirun->runtime->means_lost_peer(status))
            return failure;
    }
    return NULL;
}

/* Hydra's mpirun exits by itself only for an abort, with its code. The aborting rank runs on, and
 * often crashes, so its own end means nothing. If it has aborted because a peer was gone, that
 * peer's end counts. A daemon kills its proxies when a rank has not finalized. */
static struct failure diagnose_hydra(const struct failures *failures,
                                     const struct mpirun_end *mpirun)
{
    const struct failure surest = failures_choose(failures);
    const bool is_launchers = surest.cause == CAUSE_CERTAIN && surest.rank < 0;
    if (is_launchers || surest.cause == CAUSE_NONE || mpirun->status < 0 ||
        (mpirun->status == 0 && !mpirun->has_ended_job))
        return surest;
    const bool has_killed = mpirun->status <= 1 || mpirun->status == SIGKILL;
    const bool has_lost_peer = !has_killed && mpirun->runtime->means_lost_peer(mpirun->status);
    const bool has_victims =
        has_lost_peer || (has_killed && surest.cause == CAUSE_RANK_EXIT &&
                          mpirun->runtime->means_lost_peer(surest.error.status));
    const struct failure *exit = has_victims ? find_plain_exit(failures, mpirun) : NULL;
    if (exit)
        return *exit;
    /* No rank gets through MPI_Finalize if another has crashed before it. */
    const bool has_crashed_victim =
        mpirun->status == SIGKILL && mpirun->has_ended_job && surest.cause == CAUSE_CERTAIN;
    if ((has_victims || has_crashed_victim) && mpirun->first_to_succeed >= 0)
        return describe_early_exit(mpirun->first_to_succeed);
    if ((has_lost_peer && surest.cause == CAUSE_CERTAIN) ||
        (surest.cause >= CAUSE_RANK_EXIT && (has_killed || !mpirun->has_ended_job)))
        return surest;
    if (has_killed && mpirun->first_to_succeed >= 0)
        return describe_early_exit(mpirun->first_to_succeed);
    const bool agrees = surest.cause == CAUSE_RANK_EXIT && surest.error.status == mpirun->status;
    return describe_abort(mpirun, agrees ? surest.rank : -1);
}

struct failure mpirun_diagnose(const struct failures *failures, const struct mpirun_end *mpirun)
{
    if (mpirun->runtime->is_hydra)
        return diagnose_hydra(failures, mpirun);
    const bool peer_lost = reports_lost_peer(failures, mpirun);
    const struct failure *certain = failures_find(failures, CAUSE_CERTAIN, 0);
    const struct failure *killed =
        reports_kill(mpirun) ? failures_find(failures, CAUSE_RUNTIME, 0) : NULL;
    const bool has_mpi_error = mpirun->status < 0
                                   ? mpirun->said.blames_program
                                   : mpirun->status > 0 && blames_program(failures, mpirun);
    const bool has_victims = peer_lost || killed || has_mpi_error || reports_abort(mpirun);
    const struct failure *exit = has_victims ? find_own(failures, CAUSE_RANK_EXIT, mpirun)
                                             : failures_find(failures, CAUSE_RANK_EXIT, 0);
    if (certain)
        return *certain;
    if (exit && exit->error.status == mpirun->status &&
        (reports_abort(mpirun) || mpirun->status > 1))
        return describe_abort(mpirun, exit->rank);
    if (exit)
        return *exit;
    if (reports_abort(mpirun))
        return describe_abort(mpirun, -1);
    if (peer_lost)
        return explain_lost_peer(failures, mpirun);
    if (failures->count > 0 && blames_program(failures, mpirun))
        return mpirun->status <= 1 && mpirun->first_to_succeed >= 0
                   ? describe_early_exit(mpirun->first_to_succeed)
                   : describe_abort(mpirun, mpirun->said.blamed_rank);
    return killed && failures_find(failures, CAUSE_RANK_EXIT, 0) ? *killed
                                                                 : failures_choose(failures);
}
