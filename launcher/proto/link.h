/* A connection between two launchers. Every message names the step that it is about, and a request
 * is matched with its reply. */
#ifndef PROTO_LINK_H
#define PROTO_LINK_H

#include "net/channel.h"

/* In place of a step's id: the message is about the whole job. */
enum { WHOLE_JOB = 0 };

struct message {
    int type;
    int step;
    uint64_t request; /* 0 unless it is one, or a reply */
    int sender;       /* the link's peer number; it does not travel */
    struct wire *body;
};

/* Returns false if the message makes no sense, which closes the link. */
typedef bool message_fn(void *data, const struct message *message);

/* A row of a table that ends with a NULL function. */
struct message_handler {
    int type;
    message_fn *handle;
};

/* NULL if the table, which may be NULL too, has no row for the type. */
message_fn *message_find(const struct message_handler *table, int type);

/* Reads the header of what a listener's greeting got. */
bool message_open(struct message *message, int type, struct wire *body);

/* Sends a greeting about the whole job, on a channel that is to be no link. */
void message_send_int(struct channel *channel, int type, int value);

/* Either may destroy the link. */
struct link_handler {
    message_fn *message;
    void (*closed)(void *data, const char *why);
};

struct link;

/* Takes over a proven channel. */
struct link *link_create(struct channel *channel, int peer, const struct link_handler *handler,
                         void *data);
void link_destroy(struct link *link);
struct channel *link_channel(const struct link *link);

/* These do nothing if `link` is NULL. `body` may be NULL. */
void link_send(struct link *link, int type, int step, const struct wire *body);
void link_send_int(struct link *link, int type, int step, int value);
void link_ask(struct link *link, int type, int step, const struct wire *body, message_fn *on_reply,
              void *data);
void link_reply(struct link *link, const struct message *request, const struct wire *body);
void link_reply_error(struct link *link, const struct message *request, const struct error *error);

/* Replies that are still to come for `data` will be dropped. */
void link_forget(struct link *link, const void *data);

/* Whether a message has come since the last call. */
bool link_has_heard(struct link *link);

#endif
