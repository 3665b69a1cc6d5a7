/* Which of a step's failures is its outcome.
 *
 * One failure brings about others: the peers of a crashed rank lose their connections and exit, and
 * mpirun ends the job. News travels by different paths, so the first that the head hears is not
 * always the first that happened. The choice therefore goes by what each failure was, and by the
 * order of arrival only among equals. It never goes by time. */
#ifndef PROTO_FAILURE_H
#define PROTO_FAILURE_H

#include "base/wire.h"

/* From the vaguest to the surest. */
enum cause {
    CAUSE_NONE,
    CAUSE_LOST_PEER, /* a rank has failed as it would if another, or its daemon, were gone */
    CAUSE_RUNTIME,   /* the MPI's own processes are ending the job, and may yet say why */
    CAUSE_DAEMON_EXIT,
    CAUSE_LEFT_MPI, /* a rank's program has gone without MPI_Finalize, but its wrapper has not */
    CAUSE_RANK_EXIT,
    CAUSE_CERTAIN, /* nothing that another rank's end could have brought about */
};

struct failure {
    enum cause cause;
    int node;       /* -1 for none, or for that of `rank` */
    int rank;       /* or -1 */
    bool tolerated; /* under --keep-going, or a checkpoint: it stops no other rank */
    struct error error;
};

void failure_wire(struct wire *wire, struct failure *failure);

/* In the order of arrival. Start it as {0}. */
struct failures {
    struct failure *items;
    size_t count;
};

/* Keeps only the first two of each cause and status. The second is chosen if mpirun shows that the
 * first rank failed only because it had lost a peer. */
void failures_add(struct failures *failures, const struct failure *failure);
void failures_release(struct failures *failures);

/* The first of that cause whose status is not `unwanted`; or NULL. */
const struct failure *failures_find(const struct failures *failures, enum cause cause,
                                    int unwanted);

/* The first of the surest cause, which is CAUSE_NONE if there is none. A launch method may know
 * more. */
struct failure failures_choose(const struct failures *failures);

#endif
