/* The head's list of nodes: letting them in, hearing them, and grouping them by host. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "head/job.h"
#include "head/script.h"
#include "head/step.h"

enum { NAMED_NODES = 8 };

void members_create(struct head *head, size_t count)
{
    head->members = xcalloc(count, sizeof *head->members);
    head->member_count = count;
    for (size_t i = 0; i < count; i++)
        head->members[i] = (struct member){.head = head, .identity.number = (int)i};
}

void members_release(struct head *head)
{
    for (size_t i = 0; i < head->member_count; i++) {
        channel_destroy(head->members[i].channel);
        identity_release(&head->members[i].identity);
        free(head->members[i].arrival);
    }
    free(head->members);
    free(head->order);
    free(head->hosts);
}

static bool hear(struct member *member, int type, struct wire *body)
{
    struct head *head = member->head;
    struct error error = {0};
    struct signal_notice notice = {0};
    switch (type) {
    case MSG_SETTLED:
        return true;
    case MSG_UNFIT:
        wire_error(body, &error);
        if (wire_done(body))
            verdict_doom(head, member, &error);
        return wire_done(body);
    case MSG_SIGNALLED:
        signal_notice_wire(body, &notice);
        if (wire_done(body))
            verdict_signal(head, member, notice);
        return wire_done(body);
    default:
        return head->step && step_hear(head->step, member, type, body);
    }
}

static bool member_spoke(void *data, int type, struct wire *body)
{
    struct member *member = data;
    if (!hear(member, type, body))
        return false;
    member->heard |= 1U << type;
    return true;
}

static void member_lost(void *data, const char *why)
{
    struct member *member = data;
    channel_destroy(member->channel);
    member->channel = NULL;
    if (member_has_said(member, MSG_BYE))
        return;
    struct error error;
    error_set(&error,
              "lost this node: %s; see whether its host is up and on the network, and "
              "whether its launcher was killed",
              why);
    verdict_doom(member->head, member, &error);
}

static bool admit(struct head *head, struct channel *channel, struct wire *body)
{
    static const struct channel_handler handler = {NULL, member_spoke, member_lost};
    struct identity identity = {0};
    identity_wire(body, &identity);
    if (!wire_done(body) || (size_t)identity.number >= head->member_count ||
        member_has_said(&head->members[identity.number], MSG_JOIN)) {
        identity_release(&identity);
        return false;
    }
    struct member *member = &head->members[identity.number];
    identity_release(&member->identity);
    member->identity = identity;
    member->channel = channel;
    member->heard = 1U << MSG_JOIN;
    member->arrival = socket_own_address(channel_socket(channel));
    socket_tune(channel_socket(channel), head->options->peer_timeout);
    channel_set_handler(channel, &handler, member);
    return true;
}

bool members_greet(void *data, struct channel *channel, int type, struct wire *body)
{
    struct head *head = data;
    if (type == MSG_JOIN)
        return admit(head, channel, body);
    return type == MSG_RUN_STEP && head->script && script_greet(head->script, channel, body);
}

void members_send(const struct head *head, int type, const struct wire *body)
{
    for (size_t i = 0; i < head->member_count; i++)
        channel_send(head->members[i].channel, type, body);
}

bool member_has_said(const struct member *member, enum message message)
{
    return member->heard & 1U << message;
}

bool member_is_awaited(const struct member *member, enum message message)
{
    const bool may_come = !member->imagined && !member_has_said(member, MSG_JOIN);
    return !member_has_said(member, message) && (member->channel || may_come);
}

const struct member *members_await(struct head *head, enum message message, double deadline,
                                   bool to_the_end)
{
    for (size_t i = 0; i < head->member_count; i++)
        while (member_is_awaited(&head->members[i], message))
            if ((head->verdict.cause && !to_the_end) || !loop_step(head->loop, deadline))
                return &head->members[i];
    return NULL;
}

void members_drop_silent(struct head *head, enum message message)
{
    for (size_t i = 0; i < head->member_count; i++)
        if (member_is_awaited(&head->members[i], message))
            member_lost(&head->members[i], "it does not answer");
}

char *members_name_silent(const struct head *head, enum message message)
{
    AUTO_STRBUF struct strbuf names = {0};
    size_t count = 0;
    for (size_t i = 0; i < head->member_count; i++) {
        const struct member *member = &head->members[i];
        if (!member_is_awaited(member, message) || ++count > NAMED_NODES)
            continue;
        strbuf_addf(&names, "%snode %zu", count > 1 ? ", " : "", i);
        if (member->identity.host_name)
            strbuf_addf(&names, " (%s)", member->identity.host_name);
    }
    if (count > NAMED_NODES)
        strbuf_addf(&names, " and %zu more", count - NAMED_NODES);
    return strbuf_detach(&names);
}

struct seat {
    struct member *member;
    int leader;
};

static int by_host_id(const void *a, const void *b)
{
    const struct identity *first = &((const struct seat *)a)->member->identity;
    const struct identity *second = &((const struct seat *)b)->member->identity;
    const int order = strcmp(first->host_id, second->host_id);
    return order ? order : first->number - second->number;
}

static int by_leader(const void *a, const void *b)
{
    const struct seat *first = a;
    const struct seat *second = b;
    return first->leader != second->leader ? first->leader - second->leader : by_host_id(a, b);
}

void members_group(struct head *head)
{
    const size_t count = head->member_count;
    AUTO_FREE struct seat *seats = xcalloc(count, sizeof *seats);
    for (size_t i = 0; i < count; i++)
        seats[i].member = &head->members[i];
    qsort(seats, count, sizeof *seats, by_host_id);
    for (size_t i = 0; i < count; i++) {
        const struct identity *own = &seats[i].member->identity;
        const bool leads =
            i == 0 || strcmp(own->host_id, seats[i - 1].member->identity.host_id) != 0;
        seats[i].leader = leads ? own->number : seats[i - 1].leader;
    }
    qsort(seats, count, sizeof *seats, by_leader);

    head->order = xcalloc(count, sizeof(struct member *));
    head->hosts = xcalloc(count, sizeof *head->hosts);
    for (size_t i = 0; i < count; i++) {
        head->order[i] = seats[i].member;
        if (seats[i].leader == seats[i].member->identity.number)
            head->hosts[head->host_count++].first = i;
        head->hosts[head->host_count - 1].count++;
    }
}
