/* The head pings twice in --peer-timeout, and gives a node up when two pings are unanswered. A
 * suspension of the whole job can cost only one. */
#include "head/nodes.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "base/alloc.h"

enum { NAMED_NODES = 8 };

struct entry {
    struct peer peer;
    struct nodes *nodes;
    int missed_pings;
};

struct nodes {
    const struct join *join;
    const struct nodes_handler *handler;
    void *data;
    struct entry *entries;
    const struct peer **peers; /* theirs */
    struct identity model;     /* node 0's own; in a dry run all identities borrow from it */
    size_t expected;           /* those that are not simulated */
    size_t joined;
    size_t set_up;
    size_t remote; /* connected, and in another process */
    struct timer ping;
    size_t dismissed_count;
    bool is_dismissed;
    int status;
};

static bool is_remote(const struct entry *entry)
{
    return entry->peer.link &&
           (entry->peer.identity.number > 0 || !entry->nodes->join->includes_self);
}

static void send_bye(const struct entry *entry, struct farewell farewell)
{
    AUTO_WIRE struct wire body = {0};
    farewell_wire(&body, &farewell);
    link_send(entry->peer.link, MSG_BYE, WHOLE_JOB, &body);
}

static void hang_up(struct entry *entry, struct farewell farewell)
{
    entry->nodes->remote -= is_remote(entry);
    send_bye(entry, farewell);
    shutdown(channel_socket(link_channel(entry->peer.link)), SHUT_RDWR);
    link_destroy(entry->peer.link);
    entry->peer.link = NULL;
}

void nodes_forget(struct nodes *nodes, int number, int status)
{
    struct entry *entry = &nodes->entries[number];
    if (entry->peer.link)
        hang_up(entry, (struct farewell){status, ENDING_INTERRUPTED});
    nodes->joined--;
    nodes->set_up -= entry->peer.is_set_up;
    identity_release(&entry->peer.identity);
    free(entry->peer.arrival);
    *entry = (struct entry){{{number}}, nodes};
}

/* If the node was only stopped, its janitor wakes it at the hang-up, and it finds the job's status.
 */
static void lose(void *data, const char *why)
{
    struct entry *entry = data;
    struct nodes *nodes = entry->nodes;
    hang_up(entry, (struct farewell){STATUS_LAUNCHER, ENDING_INCOMPLETE});
    struct error error;
    error_set(&error,
              "lost this node: %s; see whether its host is up and on the network, and "
              "whether its launcher was killed or stopped",
              why);
    if (!nodes->is_dismissed)
        nodes->handler->lost(nodes->data, entry->peer.identity.number, &error);
}

void nodes_set_directory(struct nodes *nodes, int number, const char *directory)
{
    struct identity *identity = &nodes->entries[number].peer.identity;
    free(identity->directory);
    identity->directory = xstrdup(directory);
}

void nodes_drop(struct nodes *nodes, int number, const char *why)
{
    if (nodes->entries[number].peer.link)
        lose(&nodes->entries[number], why);
}

static bool ignore(void *data, const struct message *reply)
{
    (void)data;
    return wire_done(reply->body);
}

static void ping(void *data)
{
    struct nodes *nodes = data;
    timer_start(&nodes->ping, nodes->join->local->options->peer_timeout / 2.0);
    for (struct entry *entry = nodes->entries; entry < nodes->entries + nodes->expected; entry++) {
        if (!is_remote(entry))
            continue;
        entry->missed_pings = link_has_heard(entry->peer.link) ? 0 : entry->missed_pings + 1;
        if (entry->missed_pings < 2)
            link_ask(entry->peer.link, MSG_PING, WHOLE_JOB, NULL, ignore, NULL);
        else
            lose(entry, "it has been silent for longer than --peer-timeout");
    }
}

static bool on_message(void *data, const struct message *message)
{
    struct entry *entry = data;
    if (message->type != MSG_SETUP_DONE)
        return entry->nodes->handler->message(entry->nodes->data, message);
    entry->nodes->set_up += !entry->peer.is_set_up;
    entry->peer.is_set_up = true;
    return wire_done(message->body);
}

static void simulate(struct nodes *nodes)
{
    nodes->model = nodes->entries[0].peer.identity;
    for (size_t i = 0; i < nodes->join->node_count; i++) {
        struct identity *identity = &nodes->entries[i].peer.identity;
        *identity = nodes->model;
        identity->number = (int)i;
        identity->host_id = identity->host_name = nodes->join->host_names.items[i];
    }
}

bool nodes_admit(struct nodes *nodes, struct channel *channel, const struct message *message)
{
    static const struct link_handler handler = {on_message, lose};
    const struct local *local = nodes->join->local;
    struct identity identity = {0};
    identity_wire(message->body, &identity);
    if (!wire_done(message->body) || (size_t)identity.number >= nodes->expected ||
        nodes->entries[identity.number].peer.has_joined) {
        identity_release(&identity);
        return false;
    }
    struct entry *entry = &nodes->entries[identity.number];
    const int socket = channel_socket(channel);
    entry->peer = (struct peer){identity, link_create(channel, identity.number, &handler, entry),
                                socket_own_address(socket), .has_joined = true};
    socket_tune(socket, local->options->peer_timeout);
    nodes->joined++;
    if (is_remote(entry) && nodes->remote++ == 0) {
        loop_wake_at_hangup(local->loop, socket);
        timer_start(&nodes->ping, local->options->peer_timeout / 2.0);
    }
    if (nodes->join->is_simulated)
        simulate(nodes);
    if (nodes->is_dismissed)
        send_bye(entry, (struct farewell){nodes->status, local->ending});
    return true;
}

struct nodes *nodes_create(const struct join *join, const struct nodes_handler *handler, void *data)
{
    struct nodes *nodes = xcalloc(1, sizeof *nodes);
    *nodes = (struct nodes){join,
                            handler,
                            data,
                            xcalloc(join->node_count, sizeof(struct entry)),
                            xcalloc(join->node_count, sizeof(struct peer *)),
                            .expected = join->is_simulated ? 1 : join->node_count,
                            .ping = {join->local->loop, ping, nodes}};
    for (size_t i = 0; i < join->node_count; i++) {
        nodes->peers[i] = &nodes->entries[i].peer;
        char *host = i < join->host_names.count ? join->host_names.items[i] : NULL;
        if (!host && i == 0 && join->node_count > 1)
            host = join->local->identity.host_name;
        nodes->entries[i] = (struct entry){
            {{(int)i, .host_name = host}, .is_simulated = i >= nodes->expected}, nodes};
    }
    return nodes;
}

void nodes_destroy(struct nodes *nodes)
{
    for (size_t i = 0; i < nodes->expected; i++) {
        struct peer *peer = &nodes->entries[i].peer;
        link_destroy(peer->link);
        if (peer->has_joined)
            identity_release(nodes->join->is_simulated ? &nodes->model : &peer->identity);
        free(peer->arrival);
    }
    timer_stop(&nodes->ping);
    free(nodes->entries);
    free(nodes->peers);
    free(nodes);
}

const struct join *nodes_join(const struct nodes *nodes)
{
    return nodes->join;
}

size_t nodes_count(const struct nodes *nodes)
{
    return nodes->join->node_count;
}

const struct peer *nodes_get(const struct nodes *nodes, size_t number)
{
    return &nodes->entries[number].peer;
}

const struct peer *const *nodes_list(const struct nodes *nodes)
{
    return nodes->peers;
}

bool nodes_have_joined(const struct nodes *nodes)
{
    return nodes->joined == nodes->expected;
}

bool nodes_are_set_up(const struct nodes *nodes)
{
    return nodes->set_up == nodes->expected;
}

char *nodes_name(const struct nodes *nodes,
                 bool (*is_meant)(const struct peer *peer, const void *data), const void *data)
{
    AUTO_STRBUF struct strbuf names = {0};
    size_t count = 0;
    for (size_t i = 0; i < nodes->expected; i++) {
        const struct peer *peer = &nodes->entries[i].peer;
        if (!is_meant(peer, data) || ++count > NAMED_NODES)
            continue;
        strbuf_addf(&names, "%snode %zu", count > 1 ? ", " : "", i);
        if (peer->identity.host_name)
            strbuf_addf(&names, " (%s)", peer->identity.host_name);
    }
    if (count > NAMED_NODES)
        strbuf_addf(&names, " and %zu more", count - NAMED_NODES);
    return strbuf_detach(&names);
}

void nodes_signal(struct nodes *nodes, struct signal_notice notice, message_fn *then, void *data)
{
    AUTO_WIRE struct wire body = {0};
    signal_notice_wire(&body, &notice);
    const struct entry *first = nodes->entries;
    const bool asks_own = then && first->peer.link && !is_remote(first);
    for (size_t i = asks_own; i < nodes->expected; i++)
        link_send(nodes->entries[i].peer.link, MSG_SIGNAL, WHOLE_JOB, &body);
    if (asks_own)
        link_ask(first->peer.link, MSG_SIGNAL, WHOLE_JOB, &body, then, data);
    else if (then)
        then(data, NULL);
}

void nodes_dismiss(struct nodes *nodes, size_t end, int status)
{
    nodes->is_dismissed = true;
    nodes->status = status;
    if (end >= nodes->expected)
        timer_stop(&nodes->ping);
    for (; nodes->dismissed_count < end && nodes->dismissed_count < nodes->expected;
         nodes->dismissed_count++)
        send_bye(&nodes->entries[nodes->dismissed_count],
                 (struct farewell){status, nodes->join->local->ending});
}

bool nodes_have_left(const struct nodes *nodes)
{
    return nodes->dismissed_count == nodes->expected
               ? nodes->remote == 0
               : !is_remote(&nodes->entries[nodes->dismissed_count - 1]);
}
