/* One request from a descendant of a launcher to that launcher, and the wait for its answer. */
#ifndef PROTO_CALL_H
#define PROTO_CALL_H

#include "proto/callback_file.h"
#include "proto/link.h"

#define AUTO_CALL __attribute__((cleanup(call_release)))

/* Start it as {0}. A function that fails leaves the reason in `result`. */
struct call {
    struct callback_file file;
    message_fn *on_message; /* gets the call, for what is not the answer; may be NULL */
    struct loop *loop;
    struct link *link;
    bool over;
    struct error result;
};

/* Reads the callback file that `variable` names. */
int call_open(struct call *call, const struct strvec *env, const char *variable);

int call_connect(struct call *call, const char *socket);

/* Returns when `result` has the answer. */
void call_ask(struct call *call, int type, const struct wire *body);

void call_release(struct call *call);

#endif
