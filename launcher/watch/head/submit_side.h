/* What the head leaves on the access point, through Chirp: the job's attributes, and a file with
 * the last output and stacks of a job that was stopped. A failure here fails no job. */
#ifndef WATCH_HEAD_SUBMIT_SIDE_H
#define WATCH_HEAD_SUBMIT_SIDE_H

#include "local/local.h"
#include "watch/head/usage.h"

struct submit_side;

struct submit_side *submit_side_create(const struct local *local);

/* Everything is needed only for the call. */
struct news {
    const struct totals *totals; /* or NULL */
    bool is_last;
    bool has_succeeded;
    const struct strbuf *last_stacks; /* NULL unless the job was stopped by a signal */
};

/* Replaces what it is still sending. */
void submit_side_send(struct submit_side *side, const struct news *news);

/* These accept NULL. */
bool submit_side_is_busy(const struct submit_side *side);
void submit_side_destroy(struct submit_side *side);

#endif
