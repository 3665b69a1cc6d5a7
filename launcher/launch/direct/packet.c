/* Packets and their bytes. */
#include "launch/direct/packet.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/text.h"

void packet_wire(struct wire *wire, struct packet *packet)
{
    WIRE_ENUM(wire, &packet->kind, PACKET_ANSWER);
    wire_range(wire, &packet->protocol, MPI_PROTOCOL_PMI, MPI_PROTOCOL_ALL);
    wire_string(wire, &packet->ranks);
    wire_optional_string(wire, &packet->name);
    wire_range(wire, &packet->origin, 0, MAX_RANKS + MAX_NODES);
    wire_int(wire, &packet->number);
    wire_int(wire, &packet->status);
    wire_strbuf(wire, &packet->data);
}

void packet_release(struct packet *packet)
{
    free(packet->ranks);
    free(packet->name);
    strbuf_release(&packet->data);
    *packet = (struct packet){0};
}

bool packet_matches(const struct packet *a, const struct packet *b)
{
    return a->protocol == b->protocol && text_equal(a->name, b->name) &&
           text_equal(a->ranks, b->ranks);
}

struct payload *payload_create(struct packet *packet)
{
    struct wire wire = {0};
    packet_wire(&wire, packet);
    return payload_adopt(&wire.written);
}

struct payload *payload_adopt(struct strbuf *bytes)
{
    struct payload *payload = xcalloc(1, sizeof *payload);
    *payload = (struct payload){*bytes, 1};
    *bytes = (struct strbuf){0};
    return payload;
}

struct payload *payload_hold(struct payload *payload)
{
    payload->holders++;
    return payload;
}

void payload_drop(struct payload *payload)
{
    if (--payload->holders > 0)
        return;
    strbuf_release(&payload->bytes);
    free(payload);
}

bool payload_read(const struct payload *payload, struct packet *packet)
{
    struct wire wire = wire_reader(payload->bytes.data, payload->bytes.length);
    packet_wire(&wire, packet);
    return wire_done(&wire);
}
