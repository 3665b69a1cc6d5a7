/* The connections of one move. Each launcher that takes part runs a worker, and the nodes' workers
 * call the head's, which then tells them what to do.
 *
 * A worker returns its manifest even if it fails, so it is not killed: SIGTERM makes its streams
 * fail. */
#ifndef FILES_SESSION_H
#define FILES_SESSION_H

#include "files/transfer.h"

/* From the head's worker. */
enum session_message {
    SESSION_GIVE = TRANSFER_MESSAGES, /* send your changes; SESSION_DONE says that they are safe */
    SESSION_TAKE,                     /* receive the head's -> SESSION_DONE */
    SESSION_SERVE, /* bool: within the host -> SESSION_SERVE with a struct source. Pass them on to
                      one caller */
    SESSION_FETCH, /* struct source -> SESSION_DONE, or SESSION_FETCH if that has failed */
    SESSION_DONE,  /* from a node: bool: it can pass them on */
    SESSION_BYE,
};

/* Where a worker listens. */
struct source {
    struct strvec addresses;
    int port;
};

void source_wire(struct wire *wire, struct source *source);
void source_release(struct source *source);

struct caller {
    int node;
    struct stream *stream;
};

struct session {
    struct folder *folder;
    const struct secret *secret;
    struct loop *loop;
    struct watch stop;
    bool is_stopped;
};

int session_begin(struct session *session, struct folder *folder, const struct secret *secret,
                  struct error *error);

/* Fails with NULL. */
struct stream *session_call(struct session *session, const struct source *source, double seconds,
                            struct error *error);

/* Takes over the listening socket `fd`, and fills `callers` with `count` of them, in no order. */
int session_accept(struct session *session, int fd, struct caller *callers, size_t count,
                   double seconds, struct error *error);

/* Receives a message, and fails unless it is of that type. */
int session_expect(struct stream *stream, int type, struct wire *body, struct error *error);

/* A node's whole part in a move. */
int session_follow(struct session *session, const struct source *head, struct error *error);

#endif
