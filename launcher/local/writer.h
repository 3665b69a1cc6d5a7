/* Writes a step's output to its two streams, in the order of arrival, without ever blocking: a full
 * pipe must not keep the head from hearing signals and nodes. */
#ifndef LOCAL_WRITER_H
#define LOCAL_WRITER_H

#include "base/loop.h"

struct sink;

struct sink_handler {
    void (*written)(void *origin, size_t credit);

    /* That stream's bytes are then dropped. May be NULL. */
    void (*failed)(void *data, int stream, int cause);
};

/* Uses copies of streams[1] and streams[2]. Without a handler, no bytes may have an origin. */
struct sink *sink_create(struct loop *loop, const int streams[3],
                         const struct sink_handler *handler, void *data);
void sink_destroy(struct sink *sink);

/* Takes over `bytes`. When they are written, `origin`, unless NULL, is told, with `credit`. */
void sink_write(struct sink *sink, int stream, struct strbuf *bytes, void *origin, size_t credit);

bool sink_is_empty(const struct sink *sink);

/* For how long it has had bytes of which the reader has taken none. */
double sink_stalled_seconds(const struct sink *sink);

/* Gives up on the reader: drops what is waiting for it, and what comes later. */
void sink_abandon(struct sink *sink);

#endif
