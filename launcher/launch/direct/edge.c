/* Cuts packets into pieces, and joins them again. */
#include "launch/direct/edge.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "launch/direct/messages.h"

void piece_wire(struct wire *wire, struct piece *piece)
{
    wire_range(wire, &piece->from, AT_HELPER, MAX_NODES);
    wire_range(wire, &piece->to, AT_HELPER, MAX_NODES);
    WIRE_ENUM(wire, &piece->kind, PIECE_ACK);
}

static void transmit(struct edge *edge, struct piece piece, const char *bytes, size_t length)
{
    AUTO_WIRE struct wire body = {0};
    piece.from = edge->self;
    piece.to = edge->peer;
    piece_wire(&body, &piece);
    strbuf_add(&body.written, bytes, length);
    edge->transmit(edge, &body);
}

static void send_due(struct edge *edge)
{
    while (edge->is_open && !edge->awaits_ack && edge->queue_length > 0) {
        struct payload *first = edge->queue[0];
        const size_t length = MIN(first->bytes.length - edge->sent, PIECE_BYTES);
        edge->awaits_ack = edge->sent + length < first->bytes.length;
        transmit(edge, (struct piece){.kind = edge->awaits_ack ? PIECE_MORE : PIECE_LAST},
                 first->bytes.data + edge->sent, length);
        edge->sent = edge->awaits_ack ? edge->sent + length : 0;
        if (edge->awaits_ack)
            return;
        payload_drop(first);
        memmove(edge->queue, edge->queue + 1, --edge->queue_length * sizeof(struct payload *));
    }
}

void edge_open(struct edge *edge, bool greets)
{
    edge->is_open = true;
    if (greets)
        transmit(edge, (struct piece){.kind = PIECE_HELLO}, "", 0);
    send_due(edge);
}

void edge_send(void *edge, struct payload *payload)
{
    struct edge *own = edge;
    own->queue = xreallocarray(own->queue, own->queue_length + 1, sizeof(struct payload *));
    own->queue[own->queue_length++] = payload_hold(payload);
    send_due(own);
}

void edge_send_packet(struct edge *edge, struct packet *packet)
{
    struct payload *payload = payload_create(packet);
    edge_send(edge, payload);
    payload_drop(payload);
}

bool edge_receive(struct edge *edge, const struct piece *piece, const struct wire *body)
{
    if (body->failed || edge->received.length + body->left > INT_MAX)
        return false;
    edge->awaits_ack &= piece->kind != PIECE_ACK;
    edge_open(edge, false);
    if (piece->kind == PIECE_HELLO || piece->kind == PIECE_ACK)
        return body->left == 0;
    strbuf_add(&edge->received, body->next, body->left);
    if (piece->kind == PIECE_MORE) {
        transmit(edge, (struct piece){.kind = PIECE_ACK}, "", 0);
        return true;
    }
    struct payload *payload = payload_adopt(&edge->received);
    const bool is_understood = edge->deliver(edge, payload);
    payload_drop(payload);
    return is_understood;
}

void edge_release(struct edge *edge)
{
    for (size_t i = 0; i < edge->queue_length; i++)
        payload_drop(edge->queue[i]);
    free(edge->queue);
    strbuf_release(&edge->received);
}
