/* What the head's worker does in a move. */
#ifndef FILES_LEAD_H
#define FILES_LEAD_H

#include "files/session.h"

/* In memory that the worker shares with its launcher. */
struct progress {
    uint64_t bytes; /* that the head itself has sent or received */
    size_t nodes;   /* that are through */
};

/* A node that takes part. */
struct participant {
    const struct identity *identity;
    struct stream *stream;
};

/* Takes each one's changes, in the order given, and pushes the paths that have become contested. */
int lead_collect(struct folder *folder, const struct participant *nodes, size_t count,
                 struct progress *progress, struct strvec *contested, struct error *error);

/* Has the head's changes reach them all. */
int lead_spread(struct folder *folder, const struct participant *nodes, size_t count,
                struct progress *progress, struct error *error);

#endif
