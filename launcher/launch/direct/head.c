/* The direct method on the head: the root of the tree, which answers requests for names and spawns.
 */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "cli/say.h"
#include "launch/direct/direct.h"
#include "launch/direct/edge.h"
#include "launch/direct/exchange.h"
#include "launch/direct/names.h"
#include "launch/direct/spawner.h"
#include "launch/direct/tree.h"

struct direct_head {
    const struct launch_step *step;
    struct host_tree *tree;
    struct exchange *exchange;
    struct edge edges[TREE_WIDTH + 1];
    size_t edge_count;
    struct attendance_head attendance;
    bool has_grown;
    struct names names;
    struct spawner spawner;
};

static void send_to(const struct direct_head *head, int node, int type, const struct wire *body)
{
    head->step->send(head->step->data, &head->step->nodes[node], type, body);
}

static void transmit(struct edge *edge, const struct wire *body)
{
    send_to(edge->data, edge->peer, MSG_PIECE, body);
}

/* `packet` has no addresses yet. */
static void send_down(const struct direct_head *head, struct packet packet, int first, int last)
{
    AUTO_FREE char *addresses = packet.ranks = xformat("%d-%d", first, last);
    struct payload *payload = payload_create(&packet);
    exchange_receive(head->exchange, NULL, payload);
    payload_drop(payload);
}

static void tell_servers(const struct direct_head *head, struct packet packet)
{
    const int first = head->step->layout->rank_count;
    send_down(head, packet, first, first + (int)head->step->node_count - 1);
}

static void answer(void *data, const struct packet *request, enum answer status,
                   const struct strbuf *value)
{
    const struct packet packet = {PACKET_ANSWER, request->protocol, .number = request->number,
                                  .status = (int)status,
                                  .data = value ? *value : (struct strbuf){0}};
    send_down(data, packet, request->origin, request->origin);
}

/* Returns -1 for an address that is none. */
static int find_node(const struct launch_step *step, int address)
{
    for (int i = 0; i < (int)step->node_count; i++)
        if (address == step->layout->rank_count + i ||
            (address >= step->nodes[i].first_position &&
             address < step->nodes[i].first_position + step->nodes[i].rank_count))
            return i;
    return -1;
}

/* The variables of the parent's own program come before those that the spawn names. */
static void inherit_exports(struct world *world, const struct launch_step *step, int parent)
{
    const struct programs *own = step->programs;
    for (size_t i = 0;
         own->count > 0 && parent < step->layout->rank_count && i < world->programs.count; i++) {
        AUTO_STRVEC struct strvec named = world->programs.items[i].exports;
        struct strvec *all = &world->programs.items[i].exports;
        *all = (struct strvec){0};
        strvec_extend(all, &own->items[programs_find(own, rank_at(&step->order, parent))].exports);
        strvec_extend(all, &named);
    }
}

/* A spawn that cannot be made ends the step, since Open MPI 4.1 would tell only one parent. */
static bool spawn(struct direct_head *head, const struct packet *request)
{
    const struct launch_step *step = head->step;
    AUTO(world_release) struct world world = {0};
    AUTO_WIRE struct wire placed = {0};
    AUTO_WIRE struct wire number = {0};
    struct wire wire = wire_reader(request->data.data, request->data.length);
    int parent = 0;
    wire_int(&wire, &parent);
    world_wire(&wire, &world);
    const int node = find_node(step, parent);
    if (!wire_done(&wire) || node < 0 || world.origin || world.mapping || world.node_count > 0 ||
        (int)world.protocol != request->protocol)
        return false;
    struct failure failure = {CAUSE_CERTAIN, step->nodes[node].identity->number, -1};
    free(world.rooms);
    world.rooms = NULL;
    if (!head->has_grown)
        step->grow(step->data);
    head->has_grown = true;
    if (spawner_place(&head->spawner, &world, node, &failure.error) < 0) {
        step->fail(step->data, &failure);
        return true;
    }
    inherit_exports(&world, step, parent);
    world.generation = head->attendance.foremost[ATTENDANCE_JOINED].programs;
    world.mapping = host_tree_format_mapping(step, world.counts);
    world_wire(&placed, &world);
    wire_int(&number, &world.number);
    tell_servers(head, (struct packet){PACKET_WORLD, request->protocol, .data = placed.written});
    answer(head, request, ANSWER_DONE, &number.written);
    return true;
}

static bool deliver(struct edge *edge, struct payload *payload)
{
    struct direct_head *head = edge->data;
    AUTO(packet_release) struct packet request = {0};
    if (exchange_receive(head->exchange, edge, payload))
        return true;
    if (!payload_read(payload, &request) || request.kind < PACKET_SPAWN ||
        request.kind > PACKET_UNPUBLISH)
        return false;
    if (request.kind == PACKET_SPAWN)
        return spawn(head, &request);
    names_serve(&head->names, &request);
    return true;
}

static void *create(const struct launch_step *step, struct error *error)
{
    struct direct_head *head = xcalloc(1, sizeof *head);
    *head = (struct direct_head){step,
                                 host_tree_create(step),
                                 exchange_create(NULL, NULL),
                                 .attendance = {step},
                                 .names = {answer, head, step->loop},
                                 .spawner = {step}};
    AUTO_FREE struct branch *children = host_tree_children(head->tree, AT_HEAD, &head->edge_count);
    for (size_t i = 0; i < head->edge_count; i++) {
        head->edges[i] = (struct edge){AT_HEAD, children[i].node, transmit, deliver, head};
        exchange_add(head->exchange,
                     (struct exchange_member){children[i].ranks, MPI_PROTOCOL_ALL, edge_send,
                                              &head->edges[i], children[i].nodes});
    }
    (void)error;
    return head;
}

static void assign(void *state, size_t index, struct wire *launch)
{
    host_tree_write_part(((const struct direct_head *)state)->tree, (int)index, launch);
}

static void send_parent(const struct direct_head *head, int node, const char *address, int port)
{
    AUTO_WIRE struct wire body = {0};
    AUTO_FREE char *copy = xstrdup(address);
    wire_string(&body, &copy);
    wire_int(&body, &port);
    send_to(head, node, MSG_CALL_PARENT, &body);
}

/* Every PMIx server needs all hosts' names, which in the assignments would make the head's traffic
 * grow with the square of their number. */
static void spread_map(const struct direct_head *head)
{
    AUTO_WIRE struct wire map = {0};
    host_tree_write_map(head->tree, &map);
    tell_servers(head, (struct packet){PACKET_MAP, MPI_PROTOCOL_PMIX, .data = map.written});
}

static void start(void *state)
{
    struct direct_head *head = state;
    const struct launch_step *step = head->step;
    step->send(step->data, NULL, MSG_DIRECT_START, NULL);
    for (size_t i = 0; i < head->edge_count; i++)
        edge_open(&head->edges[i], false);
    if (step->protocols & MPI_PROTOCOL_PMIX)
        spread_map(head);
    for (int node = 0; node < (int)step->node_count && (step->protocols & MPI_PROTOCOL_PMI);
         node++) {
        const int parent = host_tree_parent(head->tree, node);
        if (parent != AT_HEAD && step->nodes[parent].sharing == step->nodes[node].sharing)
            send_parent(head, node, step->nodes[parent].identity->socket, 0);
    }
}

/* A leader's address is the one from which it has reached the head, so it obeys --network. */
static bool handle_listening(void *state, const struct message *message)
{
    const struct direct_head *head = state;
    int node = 0;
    int port = 0;
    wire_range(message->body, &node, 0, (int)head->step->node_count - 1);
    wire_range(message->body, &port, 0, UINT16_MAX);
    const char *address = head->step->nodes[node].identity->address;
    size_t count = 0;
    AUTO_FREE struct branch *children = host_tree_children(head->tree, node, &count);
    for (size_t i = 0; i < count && wire_done(message->body); i++)
        send_parent(head, children[i].node, address && port ? address : "", port);
    return wire_done(message->body);
}

static bool handle_piece(void *state, const struct message *message)
{
    struct direct_head *head = state;
    AUTO_WIRE struct wire copy = {0};
    struct piece piece = {0};
    piece_wire(message->body, &piece);
    for (size_t i = 0; i < head->edge_count && piece.to == AT_HEAD; i++)
        if (head->edges[i].peer == piece.from)
            return edge_receive(&head->edges[i], &piece, message->body);
    if (message->body->failed || piece.to < 0 || (size_t)piece.to >= head->step->node_count)
        return false;
    piece_wire(&copy, &piece);
    strbuf_add(&copy.written, message->body->next, message->body->left);
    send_to(head, piece.to, MSG_PIECE, &copy);
    return true;
}

static bool handle_attendance(void *state, const struct message *message)
{
    return attendance_receive(&((struct direct_head *)state)->attendance, message);
}

static bool handle_spawned_end(void *state, const struct message *message)
{
    struct direct_head *head = state;
    int world = 0;
    int node = 0;
    wire_int(message->body, &world);
    wire_range(message->body, &node, 0, (int)head->step->node_count - 1);
    const int left = wire_done(message->body) ? spawner_note_end(&head->spawner, world, node) : -1;
    if (left == 0)
        tell_servers(head, (struct packet){PACKET_FORGET, head->step->protocols, .number = world});
    return left >= 0;
}

static bool has_spawned(const void *state)
{
    return ((const struct direct_head *)state)->spawner.total > 0;
}

static void finish(void *state)
{
    attendance_judge(&((const struct direct_head *)state)->attendance);
}

/* What runs in a container of Docker's or Podman's is no descendant of the rank, and so unseen. */
static void last_words(void *state, struct strbuf *text)
{
    const struct direct_head *head = state;
    const struct launch_step *step = head->step;
    if (step->nodes[0].sharing->has_containers && !head->attendance.has_heard[ATTENDANCE_JOINED] &&
        step->failures->count == 0 && step->layout->rank_count > 1)
        say_into(text, "no rank has joined the job, so if the program called MPI_Init, each ran as "
                       "a job of one; have its container pass on the variables that begin with "
                       "PMI and OMPI, or use --mpi none if it needs no MPI");
}

static void destroy(void *state)
{
    struct direct_head *head = state;
    for (size_t i = 0; i < head->edge_count; i++)
        edge_release(&head->edges[i]);
    exchange_destroy(head->exchange);
    host_tree_destroy(head->tree);
    names_release(&head->names);
    spawner_release(&head->spawner);
    free(head);
}

static const struct message_handler MESSAGES[] = {
    {MSG_LISTENING, handle_listening},
    {MSG_PIECE, handle_piece},
    {MSG_ATTENDANCE, handle_attendance},
    {MSG_SPAWNED_END, handle_spawned_end},
    {0},
};

const struct launch_on_head direct_on_head = {create,
                                              assign,
                                              start,
                                              .messages = MESSAGES,
                                              .has_others = has_spawned,
                                              .finish = finish,
                                              .last_words = last_words,
                                              .destroy = destroy};
