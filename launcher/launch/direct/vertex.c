/* The child's end of an edge chooses its way, once, and greets. The parent answers by the same. */
#include "launch/direct/vertex.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "launch/direct/edge.h"
#include "net/listener.h"

/* A firewall may swallow a call, and the way through the head is only slower. */
static const double CALL_SECONDS = 2;

struct neighbour {
    struct vertex *vertex;
    struct edge edge;
    struct link *way; /* by which the edge's pieces go, once it is open */
    struct link *own; /* a connection for this edge alone; or NULL */
    bool is_remote;
};

struct vertex {
    const struct step_context *step;
    struct ranks *ranks;
    struct exchange *exchange;
    struct neighbour *neighbours; /* the parent first */
    size_t neighbour_count;
    struct listener *listener;
    struct channel *call; /* to the parent, until it is proven */
    struct timer patience;
};

static void transmit(struct edge *edge, const struct wire *body)
{
    const struct neighbour *neighbour = edge->data;
    link_send(neighbour->way, MSG_PIECE, neighbour->vertex->step->id, body);
}

static bool deliver(struct edge *edge, struct payload *payload)
{
    const struct neighbour *neighbour = edge->data;
    return exchange_receive(neighbour->vertex->exchange, edge, payload);
}

static bool awaits_callers(const struct vertex *vertex)
{
    for (size_t i = 1; i < vertex->neighbour_count; i++)
        if (vertex->neighbours[i].is_remote && !vertex->neighbours[i].way)
            return true;
    return false;
}

static struct neighbour *find_sender(const struct vertex *vertex, struct wire *body,
                                     struct piece *piece)
{
    piece_wire(body, piece);
    for (size_t i = 0; i < vertex->neighbour_count && !body->failed; i++)
        if (vertex->neighbours[i].edge.peer == piece->from)
            return &vertex->neighbours[i];
    return NULL;
}

static bool receive(struct neighbour *sender, struct link *link, const struct piece *piece,
                    const struct wire *body)
{
    struct vertex *vertex = sender->vertex;
    sender->way = sender->way ? sender->way : link;
    if (vertex->listener && !awaits_callers(vertex)) {
        listener_destroy(vertex->listener);
        vertex->listener = NULL;
    }
    return edge_receive(&sender->edge, piece, body);
}

bool vertex_receive(struct vertex *vertex, struct link *link, const struct message *message)
{
    struct piece piece = {0};
    struct neighbour *sender = find_sender(vertex, message->body, &piece);
    return sender && receive(sender, link, &piece, message->body);
}

static bool on_message(void *data, const struct message *message)
{
    const struct neighbour *neighbour = data;
    return message->type == MSG_PIECE && vertex_receive(neighbour->vertex, neighbour->own, message);
}

/* If the neighbour itself is gone, the head knows more. At the step's end it does not listen. */
static void on_closed(void *data, const char *why)
{
    const struct neighbour *neighbour = data;
    struct error error;
    error_set(&error, "lost the connection to another node: %s; see whether the network is up",
              why);
    ranks_fail(neighbour->vertex->ranks, CAUSE_LOST_PEER, &error);
}

static struct link *adopt(struct neighbour *neighbour, struct channel *channel)
{
    static const struct link_handler handler = {on_message, on_closed};
    socket_tune(channel_socket(channel), neighbour->vertex->step->local->options->peer_timeout);
    return neighbour->own = link_create(channel, 0, &handler, neighbour);
}

bool vertex_greet(struct vertex *vertex, struct channel *channel, const struct message *message)
{
    struct piece piece = {0};
    struct neighbour *sender = find_sender(vertex, message->body, &piece);
    if (message->type != MSG_PIECE || !sender || sender->way || piece.kind != PIECE_HELLO)
        return false;
    receive(sender, adopt(sender, channel), &piece, message->body);
    return true;
}

static bool greet_remote(void *data, struct channel *channel, int type, struct wire *body)
{
    struct vertex *vertex = data;
    struct message message;
    return message_open(&message, type, body) && message.step == vertex->step->id &&
           vertex_greet(vertex, channel, &message);
}

static void open_parent(struct vertex *vertex, struct link *way)
{
    timer_stop(&vertex->patience);
    vertex->call = NULL;
    vertex->neighbours[0].way = way;
    edge_open(&vertex->neighbours[0].edge, true);
}

static void on_call_proven(void *data)
{
    struct vertex *vertex = data;
    open_parent(vertex, adopt(&vertex->neighbours[0], vertex->call));
}

static void go_through_head(void *data)
{
    struct vertex *vertex = data;
    channel_destroy(vertex->call);
    open_parent(vertex, vertex->step->head);
}

static void on_call_failed(void *data, const char *why)
{
    (void)why;
    go_through_head(data);
}

bool vertex_call_parent(struct vertex *vertex, const struct message *message)
{
    static const struct channel_handler handler = {on_call_proven, NULL, on_call_failed};
    AUTO_FREE char *address = NULL;
    int port = 0;
    wire_string(message->body, &address);
    wire_range(message->body, &port, 0, UINT16_MAX);
    if (!wire_done(message->body) || vertex->call || vertex->neighbours[0].way)
        return false;
    const int fd = socket_connect(address, port);
    if (fd < 0) {
        go_through_head(vertex);
        return true;
    }
    vertex->call = channel_create(vertex->step->local->loop, fd, SIDE_CALLER, vertex->step->secret);
    channel_set_handler(vertex->call, &handler, vertex);
    timer_start(&vertex->patience, CALL_SECONDS);
    return true;
}

void vertex_start(struct vertex *vertex)
{
    const struct step_context *step = vertex->step;
    if (!awaits_callers(vertex))
        return;
    int port = 0;
    const int fd =
        socket_listen_tcp(local_ports(step->local, &step->options), &port, &(struct error){0});
    if (fd >= 0)
        vertex->listener =
            listener_create(step->local->loop, fd, step->secret, greet_remote, vertex);
    AUTO_WIRE struct wire body = {0};
    wire_int(&body, &vertex->neighbours[0].edge.self);
    wire_int(&body, &port);
    link_send(step->head, MSG_LISTENING, step->id, &body);
}

static struct neighbour *add_neighbour(struct vertex *vertex, int self, int peer)
{
    struct neighbour *neighbour = &vertex->neighbours[vertex->neighbour_count++];
    *neighbour = (struct neighbour){vertex, {self, peer, transmit, deliver, neighbour}};
    return neighbour;
}

static void add_child(struct vertex *vertex, int self, const struct branch *branch, int protocols)
{
    struct neighbour *child = add_neighbour(vertex, self, branch->node);
    child->is_remote = protocols == MPI_PROTOCOL_ALL;
    exchange_add(vertex->exchange, (struct exchange_member){branch->ranks, protocols, edge_send,
                                                            &child->edge, branch->nodes});
}

struct vertex *vertex_create(const struct step_context *step, struct ranks *ranks,
                             const struct direct_part *part)
{
    struct vertex *vertex = xcalloc(1, sizeof *vertex);
    *vertex = (struct vertex){
        step, ranks, .neighbours = xcalloc(part->branch_count + 2, sizeof(struct neighbour)),
        .patience = {step->local->loop, go_through_head, vertex}};
    struct neighbour *parent = add_neighbour(vertex, part->node, part->parent);
    vertex->exchange = exchange_create(edge_send, &parent->edge);
    if (part->parent == AT_HEAD) {
        parent->way = step->head;
        edge_open(&parent->edge, false);
    }
    const struct rank_range nodes = {step->assignment.job_size + part->host_nodes.first,
                                     part->host_nodes.count};
    if (part->branch_count > 0)
        add_child(vertex, part->node, &(struct branch){AT_HELPER, part->host, .nodes = nodes},
                  MPI_PROTOCOL_PMIX);
    for (size_t i = 1; i < part->branch_count; i++)
        add_child(vertex, part->node, &part->branches[i],
                  part->branches[i].socket ? MPI_PROTOCOL_PMI : MPI_PROTOCOL_ALL);
    return vertex;
}

struct exchange *vertex_exchange(const struct vertex *vertex)
{
    return vertex->exchange;
}

void vertex_destroy(struct vertex *vertex)
{
    if (!vertex)
        return;
    for (size_t i = 0; i < vertex->neighbour_count; i++) {
        edge_release(&vertex->neighbours[i].edge);
        link_destroy(vertex->neighbours[i].own);
    }
    timer_stop(&vertex->patience);
    channel_destroy(vertex->call);
    listener_destroy(vertex->listener);
    exchange_destroy(vertex->exchange);
    free(vertex->neighbours);
    free(vertex);
}
