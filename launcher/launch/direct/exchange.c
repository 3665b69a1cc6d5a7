/* A vertex remembers a fence only until it has gone up. */
#include "launch/direct/exchange.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "topo/cpuset.h"

struct fence {
    struct packet packet; /* with the data so far */
    bool *is_awaited;     /* by member */
    size_t awaited_count;
    TAILQ_ENTRY(fence) link;
};

struct exchange {
    payload_fn *send_up;
    void *parent;
    struct exchange_member *members;
    size_t member_count;
    TAILQ_HEAD(, fence) fences; /* the oldest first */
    int release_count;
};

struct exchange *exchange_create(payload_fn *send_up, void *parent)
{
    struct exchange *exchange = xcalloc(1, sizeof *exchange);
    *exchange = (struct exchange){send_up, parent};
    TAILQ_INIT(&exchange->fences);
    return exchange;
}

void exchange_add(struct exchange *exchange, struct exchange_member member)
{
    exchange->members = xreallocarray(exchange->members, exchange->member_count + 1, sizeof member);
    exchange->members[exchange->member_count++] = member;
}

static bool has_any(struct rank_range range, hwloc_const_bitmap_t addresses)
{
    const int next = hwloc_bitmap_next(addresses, range.first - 1);
    return next >= 0 && next < range.first + range.count;
}

static bool concerns(const struct exchange_member *member, int protocol, hwloc_const_bitmap_t ranks)
{
    return (member->protocols & protocol) &&
           (has_any(member->ranks, ranks) || has_any(member->nodes, ranks));
}

/* Returns whether any member was concerned. */
static bool send_down(const struct exchange *exchange, int protocol, hwloc_const_bitmap_t ranks,
                      struct payload *payload)
{
    bool is_sent = false;
    for (size_t i = 0; i < exchange->member_count; i++) {
        const struct exchange_member *member = &exchange->members[i];
        if (!concerns(member, protocol, ranks))
            continue;
        member->send(member->data, payload);
        is_sent = true;
    }
    return is_sent;
}

static void fence_destroy(struct exchange *exchange, struct fence *fence)
{
    TAILQ_REMOVE(&exchange->fences, fence, link);
    packet_release(&fence->packet);
    free(fence->is_awaited);
    free(fence);
}

/* A member may enter the same fence again before the first has ended. */
static struct fence *find_fence(struct exchange *exchange, size_t member,
                                const struct packet *packet, hwloc_const_bitmap_t ranks)
{
    for (struct fence *fence = TAILQ_FIRST(&exchange->fences); fence;
         fence = TAILQ_NEXT(fence, link))
        if (fence->is_awaited[member] && packet_matches(&fence->packet, packet))
            return fence;
    struct fence *fence = xcalloc(1, sizeof *fence);
    fence->packet = (struct packet){PACKET_GATHER, packet->protocol, xstrdup(packet->ranks),
                                    xstrdup(packet->name)};
    fence->is_awaited = xcalloc(exchange->member_count, sizeof(bool));
    for (size_t i = 0; i < exchange->member_count; i++) {
        fence->is_awaited[i] = concerns(&exchange->members[i], packet->protocol, ranks);
        fence->awaited_count += fence->is_awaited[i];
    }
    TAILQ_INSERT_TAIL(&exchange->fences, fence, link);
    return fence;
}

static bool gather(struct exchange *exchange, const void *sender, const struct packet *packet,
                   hwloc_const_bitmap_t ranks)
{
    size_t member = 0;
    while (member < exchange->member_count && exchange->members[member].data != sender)
        member++;
    if (member == exchange->member_count ||
        !concerns(&exchange->members[member], packet->protocol, ranks))
        return false;
    struct fence *fence = find_fence(exchange, member, packet, ranks);
    strbuf_add(&fence->packet.data, packet->data.data, packet->data.length);
    fence->is_awaited[member] = false;
    if (--fence->awaited_count > 0)
        return true;

    if (!exchange->send_up) {
        fence->packet.kind = PACKET_RELEASE;
        fence->packet.number = ++exchange->release_count;
    }
    struct payload *payload = payload_create(&fence->packet);
    fence_destroy(exchange, fence);
    if (exchange->send_up)
        exchange->send_up(exchange->parent, payload);
    else
        send_down(exchange, packet->protocol, ranks, payload);
    payload_drop(payload);
    return true;
}

bool exchange_receive(struct exchange *exchange, const void *sender, struct payload *payload)
{
    AUTO(packet_release) struct packet packet = {0};
    AUTO_CPUSET hwloc_bitmap_t ranks = cpuset_create();
    if (!payload_read(payload, &packet) || hwloc_bitmap_list_sscanf(ranks, packet.ranks) < 0)
        return false;
    if (packet.kind == PACKET_GATHER)
        return gather(exchange, sender, &packet, ranks);
    if (send_down(exchange, packet.protocol, ranks, payload))
        return true;
    if (!exchange->send_up || sender == exchange->parent)
        return false;
    exchange->send_up(exchange->parent, payload);
    return true;
}

void exchange_destroy(struct exchange *exchange)
{
    for (struct fence *fence = TAILQ_FIRST(&exchange->fences), *next; fence; fence = next) {
        next = TAILQ_NEXT(fence, link);
        fence_destroy(exchange, fence);
    }
    free(exchange->members);
    free(exchange);
}
