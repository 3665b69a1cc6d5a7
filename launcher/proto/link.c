/* Puts a header before each message, and keeps the list of unanswered requests. */
#include "proto/link.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "proto/messages.h"

struct pending {
    uint64_t id;
    message_fn *on_reply;
    void *data;
    LIST_ENTRY(pending) entry;
};

struct link {
    struct channel *channel;
    int peer;
    const struct link_handler *handler;
    void *data;
    uint64_t last_id;
    LIST_HEAD(, pending) pending;
    bool has_heard;
};

message_fn *message_find(const struct message_handler *table, int type)
{
    while (table && table->handle && table->type != type)
        table++;
    return table ? table->handle : NULL;
}

static void header_wire(struct wire *wire, struct message *message)
{
    wire_range(wire, &message->step, WHOLE_JOB, INT_MAX);
    wire_u64(wire, &message->request);
}

bool message_open(struct message *message, int type, struct wire *body)
{
    *message = (struct message){.type = type, .body = body};
    header_wire(body, message);
    return !body->failed;
}

static void drop(struct pending *pending)
{
    LIST_REMOVE(pending, entry);
    free(pending);
}

static bool deliver_reply(struct link *link, const struct message *reply)
{
    struct pending *pending = LIST_FIRST(&link->pending);
    while (pending && pending->id != reply->request)
        pending = LIST_NEXT(pending, entry);
    if (!pending)
        return true;
    const struct pending copy = *pending;
    drop(pending);
    return copy.on_reply(copy.data, reply);
}

static bool deliver(void *data, int type, struct wire *body)
{
    struct link *link = data;
    struct message message;
    if (!message_open(&message, type, body))
        return false;
    message.sender = link->peer;
    link->has_heard = true;
    return type == MSG_REPLY
               ? deliver_reply(link, &message)
               : link->handler->message && link->handler->message(link->data, &message);
}

static void report_closed(void *data, const char *why)
{
    const struct link *link = data;
    if (link->handler->closed)
        link->handler->closed(link->data, why);
}

struct link *link_create(struct channel *channel, int peer, const struct link_handler *handler,
                         void *data)
{
    static const struct channel_handler own = {NULL, deliver, report_closed};
    struct link *link = xcalloc(1, sizeof *link);
    *link = (struct link){channel, peer, handler, data, .has_heard = true};
    channel_set_handler(channel, &own, link);
    return link;
}

void link_forget(struct link *link, const void *data)
{
    for (struct pending *pending = link ? LIST_FIRST(&link->pending) : NULL, *next; pending;
         pending = next) {
        next = LIST_NEXT(pending, entry);
        if (!data || pending->data == data)
            drop(pending);
    }
}

void link_destroy(struct link *link)
{
    if (!link)
        return;
    link_forget(link, NULL);
    channel_destroy(link->channel);
    free(link);
}

struct channel *link_channel(const struct link *link)
{
    return link->channel;
}

static void transmit(const struct link *link, struct message header, const struct wire *body)
{
    if (!link)
        return;
    AUTO_WIRE struct wire whole = {0};
    header_wire(&whole, &header);
    if (body)
        strbuf_add(&whole.written, body->written.data, body->written.length);
    channel_send(link->channel, header.type, &whole);
}

void link_send(struct link *link, int type, int step, const struct wire *body)
{
    transmit(link, (struct message){type, step}, body);
}

void link_send_int(struct link *link, int type, int step, int value)
{
    AUTO_WIRE struct wire body = {0};
    wire_int(&body, &value);
    link_send(link, type, step, &body);
}

void message_send_int(struct channel *channel, int type, int value)
{
    link_send_int(&(struct link){channel}, type, WHOLE_JOB, value);
}

void link_ask(struct link *link, int type, int step, const struct wire *body, message_fn *on_reply,
              void *data)
{
    if (!link)
        return;
    struct pending *pending = xcalloc(1, sizeof *pending);
    *pending = (struct pending){++link->last_id, on_reply, data};
    LIST_INSERT_HEAD(&link->pending, pending, entry);
    transmit(link, (struct message){type, step, pending->id}, body);
}

void link_reply(struct link *link, const struct message *request, const struct wire *body)
{
    if (request->request)
        transmit(link, (struct message){MSG_REPLY, request->step, request->request}, body);
}

void link_reply_error(struct link *link, const struct message *request, const struct error *error)
{
    AUTO_WIRE struct wire body = {0};
    struct error copy = *error;
    wire_error(&body, &copy);
    link_reply(link, request, &body);
}

bool link_has_heard(struct link *link)
{
    const bool has_heard = link->has_heard;
    link->has_heard = false;
    return has_heard;
}
