/* The two ends of a stream, on a pair of local sockets. */
#ifndef TEST_STREAM_PAIR_H
#define TEST_STREAM_PAIR_H

#include "net/stream.h"

/* The caller destroys both. Any failure aborts. */
void stream_pair_create(struct stream *ends[2]);

#endif
