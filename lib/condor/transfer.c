/* Follows the output transfers through the attributes that the shadow keeps for all nodes together.
 */
#include "condor/transfer.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

/* How long the first transfer may take to begin, and a pause between two may last. */
static const double BEGIN_SECONDS = 5;
static const double QUIET_SECONDS = 1;

enum { POLL_MILLISECONDS = 125 };

/* Where nodes name one file for their streams, the last to arrive wins, which has to be node 0's.
 */
bool transfer_is_at_risk(const struct slot *slot, const struct strvec *stream_files)
{
    bool at_risk = !slot->wait_for_all || !stream_files;
    for (size_t i = 0; stream_files && i < stream_files->count; i++)
        at_risk |= strvec_contains(&slot->stream_files, stream_files->items[i]);
    return at_risk && slot->transfers_files;
}

/* Returns false if the shadow does not answer. */
static bool read_state(struct chirp *chirp, struct strbuf *state)
{
    static const char *const names[] = {"TransferringOutput", "TransferOutFinished",
                                        "TransferOutputStats"};
    for (size_t i = 0; i < LENGTH(names); i++) {
        AUTO_STRBUF struct strbuf value = {0};
        if (chirp_get_attribute(chirp, names[i], &value, &(struct error){0}) > CHIRP_MISSING)
            return false;
        strbuf_addf(state, "%s\n", strbuf_text(&value));
    }
    return true;
}

void transfer_await_quiet(struct chirp *chirp, double seconds)
{
    const double limit = clock_now() + seconds;
    double deadline = clock_now() + BEGIN_SECONDS;
    AUTO_FREE char *before = NULL;
    while (clock_now() < fmin(deadline, limit)) {
        AUTO_STRBUF struct strbuf state = {0};
        if (!read_state(chirp, &state))
            return;
        const bool idle = text_after(state.data, "\n\n");
        if (text_after(state.data, "true") || (!idle && !text_equal(state.data, before)))
            deadline = clock_now() + QUIET_SECONDS;
        free(before);
        before = strbuf_detach(&state);
        poll(NULL, 0, POLL_MILLISECONDS);
    }
}
