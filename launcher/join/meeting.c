/* One worker at a time. */
#include "join/meeting.h"

#include <poll.h>

#include "base/clock.h"

/* A pause is a sixteenth of the wait so far, which bounds both the delay that it adds and the
 * number of calls. It is never so short that all nodes together ask the one shadow more than a
 * thousand times a second. */
bool meeting_pause(const struct meeting *meeting)
{
    const double waited = clock_now() - meeting->start;
    const double left = meeting->local->options->start_timeout - waited;
    const double pause =
        fmax(fmin(waited / 16, 2), (meeting->local->position.node_count + 1) / 1000.0);
    const double jitter = 0.75 + randombytes_uniform(1000) / 2000.0;
    poll(NULL, 0, clock_ms_until(clock_now() + fmin(pause * jitter, left)));
    return left > 0;
}

void meeting_keep_result(void *data, struct wire *answer, const struct error *error)
{
    struct meeting *meeting = data;
    meeting->result = *error;
    if (!error->status && answer->left > 0)
        invitation_wire(answer, &meeting->notice.invitation);
}

void meeting_start(struct meeting *meeting, meeting_work *work, meeting_done *done)
{
    worker_cancel(&meeting->worker);
    meeting->worker = (struct worker){meeting->local->loop, work, done, meeting};
    worker_start(&meeting->worker);
}

void meeting_finish(struct meeting *meeting, bool is_brief)
{
    while (meeting->worker.running && (is_brief || !meeting->local->interrupted))
        loop_step(meeting->local->loop, NEVER);
    worker_cancel(&meeting->worker);
}
