/* Changes spread in rounds. In each, every node that has them passes them on to one that has not,
 * so their number doubles. They enter each host once, and the head sends them to two hosts at most.
 */
#include "files/lead.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "files/merge.h"

enum {
    HEAD_COPIES = 2,
    SMALL_BYTES = 16 << 10, /* less is not worth a connection between nodes */
};

int lead_collect(struct folder *folder, const struct participant *nodes, size_t count,
                 struct progress *progress, struct strvec *contested, struct error *error)
{
    for (const struct participant *node = nodes; node < nodes + count; node++, progress->nodes++)
        if (stream_send(node->stream, SESSION_GIVE, NULL, error) < 0 ||
            merge_from_node(folder, node->stream, node->identity->number, &progress->bytes,
                            contested, error) < 0 ||
            stream_send(node->stream, SESSION_DONE, NULL, error) < 0 ||
            stream_send(node->stream, SESSION_BYE, NULL, error) < 0)
            return -1;
    return 0;
}

enum state { WAITS, RECEIVES, IS_THROUGH, CAN_SERVE };

struct receiver {
    struct participant node;
    size_t host; /* the index of its host's first receiver */
    enum state state;
    bool is_busy;         /* in this round */
    struct receiver *via; /* or NULL for the head */
};

struct spread {
    struct manifest list;
    struct receiver *receivers; /* host by host */
    size_t count;
    const char *own_host;
    int head_copies;
    bool is_direct; /* the head serves every host */
    struct progress *progress;
};

static int by_host(const void *a, const void *b)
{
    const struct identity *first = ((const struct receiver *)a)->node.identity;
    const struct identity *second = ((const struct receiver *)b)->node.identity;
    const int order = strcmp(first->host_id, second->host_id);
    return order ? order : first->number - second->number;
}

static bool is_beside_head(const struct spread *spread, const struct receiver *receiver)
{
    return strcmp(receiver->node.identity->host_id, spread->own_host) == 0;
}

static void pair(struct receiver *receiver, struct receiver *via)
{
    receiver->state = RECEIVES;
    receiver->via = via;
    if (via)
        via->is_busy = true;
}

static struct receiver *find_free(struct receiver **next, const struct receiver *end,
                                  bool needs_address)
{
    while (*next < end && ((*next)->state != CAN_SERVE || (*next)->is_busy ||
                           (needs_address && !(*next)->node.identity->address)))
        ++*next;
    return *next < end ? *next : NULL;
}

/* Hosts that have nothing yet come first. The head also takes one that nobody else could. */
static void plan_round(struct spread *spread)
{
    struct receiver *const all = spread->receivers;
    struct receiver *const end = all + spread->count;
    struct receiver *next = all;
    bool head_is_free = true;
    bool has_pairs = false;
    for (struct receiver *first = all; first < end; first++) {
        if (first->state != WAITS || all + first->host != first || is_beside_head(spread, first))
            continue;
        struct receiver *via = spread->is_direct ? NULL : find_free(&next, end, true);
        if (!via && !(head_is_free &&
                      (spread->is_direct || spread->head_copies < HEAD_COPIES || !has_pairs)))
            break;
        spread->head_copies += !via;
        head_is_free &= via != NULL;
        has_pairs = true;
        pair(first, via);
    }
    for (struct receiver *receiver = all; receiver < end; receiver++) {
        next = all + receiver->host == receiver ? receiver : next;
        if (receiver->state != WAITS ||
            (all[receiver->host].state <= RECEIVES && !is_beside_head(spread, receiver)))
            continue;
        struct receiver *via = find_free(&next, receiver, false);
        if (via || (head_is_free && (!has_pairs || is_beside_head(spread, receiver)))) {
            head_is_free &= via != NULL;
            has_pairs = true;
            pair(receiver, via);
        }
    }
}

static int send_directly(const struct spread *spread, const struct receiver *receiver,
                         struct error *error)
{
    if (stream_send(receiver->node.stream, SESSION_TAKE, NULL, error) < 0)
        return -1;
    return transfer_send(receiver->node.stream, &spread->list, &spread->progress->bytes, error);
}

/* A node is called at the address from which it has reached the head, which is on the job's
 * network. */
static int introduce(const struct receiver *receiver, struct error *error)
{
    const struct participant *via = &receiver->via->node;
    bool is_local = receiver->via->host == receiver->host;
    AUTO_WIRE struct wire order = {0};
    struct wire reply;
    wire_bool(&order, &is_local);
    if (stream_send(via->stream, SESSION_SERVE, &order, error) < 0 ||
        session_expect(via->stream, SESSION_SERVE, &reply, error) < 0)
        return -1;
    AUTO(source_release) struct source source = {0};
    AUTO_WIRE struct wire body = {0};
    source_wire(&reply, &source);
    if (!is_local && source.port)
        strvec_push(&source.addresses, via->identity->address);
    source_wire(&body, &source);
    return stream_send(receiver->node.stream, SESSION_FETCH, &body, error);
}

static int await_receiver(struct spread *spread, struct receiver *receiver, struct error *error)
{
    struct wire reply;
    const int type = stream_receive(receiver->node.stream, &reply, error);
    if (type == SESSION_FETCH) {
        spread->is_direct |= receiver->via && receiver->via->host != receiver->host;
        if (send_directly(spread, receiver, error) < 0 ||
            session_expect(receiver->node.stream, SESSION_DONE, &reply, error) < 0)
            return -1;
    }
    bool can_serve = false;
    if (type >= 0)
        wire_bool(&reply, &can_serve);
    receiver->state = can_serve ? CAN_SERVE : IS_THROUGH;
    spread->progress->nodes++;
    return type < 0 ? -1 : 0;
}

static int run_round(struct spread *spread, struct error *error)
{
    struct receiver *const end = spread->receivers + spread->count;
    for (struct receiver *receiver = spread->receivers; receiver < end; receiver++)
        if (receiver->state == RECEIVES && receiver->via && introduce(receiver, error) < 0)
            return -1;
    for (struct receiver *receiver = spread->receivers; receiver < end; receiver++)
        if (receiver->state == RECEIVES && !receiver->via &&
            send_directly(spread, receiver, error) < 0)
            return -1;
    for (struct receiver *receiver = spread->receivers; receiver < end; receiver++) {
        receiver->is_busy = false;
        if (receiver->state == RECEIVES && await_receiver(spread, receiver, error) < 0)
            return -1;
    }
    return 0;
}

static bool is_small(const struct manifest *list)
{
    uint64_t bytes = 0;
    for (const struct entry *entry = list->items; entry < list->items + list->count; entry++)
        bytes += sizeof *entry + (entry->type == ENTRY_FILE ? entry->size : 0);
    return bytes < SMALL_BYTES;
}

int lead_spread(struct folder *folder, const struct participant *nodes, size_t count,
                struct progress *progress, struct error *error)
{
    AUTO_FREE struct receiver *receivers = xcalloc(count, sizeof *receivers);
    struct spread spread = {
        {0}, receivers, count, folder->local->identity.host_id, .progress = progress};
    manifest_copy_pending(&folder->manifest, &spread.list);
    const enum state state = is_small(&spread.list) ? RECEIVES : WAITS;
    for (size_t i = 0; i < count; i++)
        receivers[i] = (struct receiver){nodes[i], .state = state};
    qsort(receivers, count, sizeof *receivers, by_host);
    for (size_t i = 1; i < count; i++)
        receivers[i].host =
            strcmp(receivers[i].node.identity->host_id, receivers[i - 1].node.identity->host_id)
                ? i
                : receivers[i - 1].host;

    int result = 0;
    while (result == 0 && progress->nodes < count) {
        plan_round(&spread);
        result = run_round(&spread, error);
    }
    for (size_t i = 0; result == 0 && i < count; i++)
        result = stream_send(nodes[i].stream, SESSION_BYE, NULL, error);
    manifest_release(&spread.list);
    if (result == 0)
        manifest_clear_pending(&folder->manifest);
    folder->has_changed = true;
    return result;
}
