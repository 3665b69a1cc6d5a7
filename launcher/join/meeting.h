/* What the ways in through Chirp have in common.
 *
 * Chirp blocks, and has no call that waits for a file. So each side polls in a worker, while its
 * loop goes on hearing signals and nodes. */
#ifndef JOIN_MEETING_H
#define JOIN_MEETING_H

#include "base/worker.h"
#include "join/join.h"
#include "join/notice.h"

/* How long a Chirp call may take. It is brief where the job can do without it, as the shadow may be
 * gone. */
#define BRIEF_SECONDS 1.0
#define PATIENT_SECONDS 60.0

/* It is the first member of a method's own state, and the data of its work. */
struct meeting {
    struct local *local;
    struct join *join; /* NULL but on the head */
    double start;
    bool has_invited;
    struct notice notice; /* to post, or as fetched */
    struct error result;
    struct worker worker;
};

typedef int meeting_work(void *meeting, struct wire *answer, struct error *error);
typedef void meeting_done(void *meeting, struct wire *answer, const struct error *error);

/* Replaces any work that is going on. `done` may be NULL. */
void meeting_start(struct meeting *meeting, meeting_work *work, meeting_done *done);

/* Runs the loop until the work is done. A signal ends the wait, unless the work is brief. */
void meeting_finish(struct meeting *meeting, bool is_brief);

/* Sets `result`, and the invitation if the answer is one. */
meeting_done meeting_keep_result;

/* In the worker: sleeps until the next poll. Returns false once the start has timed out. */
bool meeting_pause(const struct meeting *meeting);

#endif
