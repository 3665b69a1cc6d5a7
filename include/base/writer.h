/* Writes to a pair of output streams, in the order of arrival, without ever blocking: a full pipe
 * must not keep the loop from hearing signals and messages. */
#ifndef BASE_WRITER_H
#define BASE_WRITER_H

#include "base/loop.h"

struct writer;

struct writer_handler {
    /* `cause` is an errno. That stream's bytes are dropped from then on. */
    void (*failed)(void *data, int stream, int cause);

    void (*emptied)(void *data);
};

/* Who is told, with `count`, when some bytes have been written or dropped. */
struct receipt {
    void (*written)(void *origin, size_t count);
    void *origin;
    size_t count;
};

/* Uses copies of streams[1] and streams[2]. */
struct writer *writer_create(struct loop *loop, const int streams[3]);
void writer_destroy(struct writer *writer);

/* `handler` may be NULL. A stream that has failed is tried again, so that the new handler learns of
 * it. */
void writer_set_handler(struct writer *writer, const struct writer_handler *handler, void *data);

/* Takes over `bytes`. `receipt` is copied, and may be NULL. */
void writer_write(struct writer *writer, int stream, struct strbuf *bytes,
                  const struct receipt *receipt);

bool writer_is_empty(const struct writer *writer);

/* Whether both streams lead to one file. */
bool writer_has_one_file(const struct writer *writer);

/* For how long, in all, bytes have been waiting for the reader. */
double writer_waited_seconds(const struct writer *writer);

/* For how long the reader has taken none of the bytes that are waiting now. */
double writer_stalled_seconds(const struct writer *writer);

/* From now on it gives up on a reader that takes nothing for five seconds. */
void writer_hurry(struct writer *writer);

#endif
