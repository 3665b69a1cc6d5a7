/* The helper's own side: it passes the library's upcalls on to the nodes and the tree, and their
 * answers back. It serves one step after another, until its leader kills it. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd_queue.h"
#include "base/file.h"
#include "cli/say.h"
#include "launch/direct/edge.h"
#include "launch/pmix/helper.h"
#include "launch/pmix/openpmix.h"
#include "launch/pmix/strangers.h"
#include "net/dial.h"
#include "net/loopback.h"
#include "proto/callback_file.h"
#include "proto/link.h"

struct server {
    struct callback_file file;
    struct pmix_order order;
    struct loop *loop;
    struct link **slots; /* like the order's first branches; the leader's is the first */
    size_t slot_count;
    struct host_map map;
    struct edge edge;
    struct watch upcalls;
    struct upcall *news;     /* that a node has yet to acknowledge */
    struct upcall **waiting; /* for a packet; the oldest first */
    size_t waiting_count;
    int request_count;
    bool is_registered;
    bool is_over;
    struct error failure; /* why the library serves nothing, if it does not */
    struct error outcome;
};

/* Writes the variables of each. Where the library has failed, they get none. */
static int admit(const struct server *server, int world, struct rank_range ranks, struct wire *body,
                 struct error *error)
{
    for (int i = 0; i < ranks.count; i++) {
        const int rank = rank_at(world ? NULL : &server->order.ranks, ranks.first + i);
        AUTO_STRVEC struct strvec changes = {0};
        if (server->is_registered && openpmix_admit(world, rank, &changes, error) < 0)
            return -1;
        wire_strvec(body, &changes);
    }
    return 0;
}

static void start_ranks(const struct server *server, struct error *error)
{
    for (size_t i = 0; i < server->slot_count; i++) {
        AUTO_WIRE struct wire body = {0};
        if (admit(server, 0, server->order.part.branches[i].ranks, &body, error) < 0)
            return;
        link_send(server->slots[i], MSG_SERVER_READY, server->file.step, &body);
    }
}

static void report_failure(const struct server *server, size_t slot, bool is_fatal)
{
    AUTO_WIRE struct wire body = {0};
    wire_error(&body, &(struct error[]){server->failure}[0]);
    wire_bool(&body, &is_fatal);
    link_send(server->slots[slot], MSG_SERVER_FAILED, server->file.step, &body);
}

static bool take_map(struct server *server, const struct packet *packet)
{
    struct wire wire = wire_reader(packet->data.data, packet->data.length);
    host_map_wire(&wire, &server->map);
    server->is_registered = wire_done(&wire) && !server->failure.status &&
                            openpmix_register(&server->map, NULL, &server->outcome) == 0;
    if (server->is_registered)
        start_ranks(server, &server->outcome);
    return wire_done(&wire);
}

static bool take_world(struct server *server, const struct packet *packet)
{
    AUTO(world_release) struct world world = {0};
    struct wire wire = wire_reader(packet->data.data, packet->data.length);
    world_wire(&wire, &world);
    if (!wire_done(&wire) ||
        (server->is_registered && openpmix_register(&server->map, &world, &server->outcome) < 0))
        return wire_done(&wire);
    for (size_t i = 0; i < server->slot_count; i++) {
        const struct rank_range ranks =
            world_ranks(&world, (struct rank_range){server->order.part.branches[i].node, 1});
        if (ranks.count == 0)
            continue;
        AUTO_WIRE struct wire body = {0};
        world_wire(&body, &world);
        if (!server->is_registered)
            report_failure(server, i, true); /* so the node starts none of them */
        if (admit(server, world.number, ranks, &body, &server->outcome) == 0)
            link_send(server->slots[i], MSG_SERVER_SPAWNS, server->file.step, &body);
    }
    return true;
}

static bool answers(const struct packet *answer, const struct packet *question)
{
    if (answer->kind == PACKET_ANSWER)
        return question->kind != PACKET_GATHER && question->number == answer->number;
    return question->kind == PACKET_GATHER && packet_matches(question, answer);
}

static bool take_answer(struct server *server, struct packet *packet)
{
    for (size_t i = 0; i < server->waiting_count; i++) {
        struct upcall *upcall = server->waiting[i];
        if (!answers(packet, &upcall->packet))
            continue;
        memmove(server->waiting + i, server->waiting + i + 1,
                (--server->waiting_count - i) * sizeof(struct upcall *));
        openpmix_finish(upcall, packet);
        return true;
    }
    return false;
}

static bool deliver(struct edge *edge, struct payload *payload)
{
    AUTO(packet_release) struct packet packet = {0};
    if (!payload_read(payload, &packet))
        return false;
    if (packet.kind == PACKET_MAP)
        return take_map(edge->data, &packet);
    if (packet.kind == PACKET_WORLD)
        return take_world(edge->data, &packet);
    if (packet.kind == PACKET_FORGET && packet.number > 0)
        openpmix_forget(packet.number);
    else if (packet.kind == PACKET_FETCH && packet.name)
        openpmix_fetch(&packet);
    else
        return take_answer(edge->data, &packet);
    return true;
}

static void transmit(struct edge *edge, const struct wire *body)
{
    const struct server *server = edge->data;
    link_send(server->slots[0], MSG_PIECE, server->file.step, body);
}

static bool on_acknowledged(void *data, const struct message *reply)
{
    struct server *server = data;
    openpmix_finish(server->news, NULL);
    watch_set(&server->upcalls, EPOLLIN);
    return wire_done(reply->body);
}

static bool has_address(const struct branch *slot, int address)
{
    return address == slot->nodes.first ||
           (address >= slot->ranks.first && address < slot->ranks.first + slot->ranks.count);
}

/* No other upcall is taken until the node has the news. The library does not hold a rank that has
 * connected, but so its next fence does, and its launcher knows before the rank can have ended. */
static void pass_news(struct server *server, struct upcall *upcall)
{
    size_t slot = 0;
    while (slot < server->slot_count &&
           !has_address(&server->order.part.branches[slot], upcall->address))
        slot++;
    if (slot == server->slot_count) {
        openpmix_finish(upcall, NULL);
        return;
    }
    AUTO_WIRE struct wire body = {0};
    rank_news_wire(&body, &upcall->news);
    server->news = upcall;
    watch_set(&server->upcalls, 0);
    link_ask(server->slots[slot], MSG_RANK_NEWS, server->file.step, &body, on_acknowledged, server);
}

static void pass_packet(struct server *server, struct upcall *upcall)
{
    if (upcall->packet.kind >= PACKET_FETCH && upcall->packet.kind != PACKET_ANSWER) {
        upcall->packet.origin = server->order.part.branches[0].nodes.first;
        upcall->packet.number = ++server->request_count;
    }
    edge_send_packet(&server->edge, &upcall->packet);
    if (upcall->packet.kind == PACKET_ANSWER) {
        openpmix_finish(upcall, NULL);
        return;
    }
    server->waiting =
        xreallocarray(server->waiting, server->waiting_count + 1, sizeof(struct upcall *));
    server->waiting[server->waiting_count++] = upcall;
}

static void on_upcall(void *data)
{
    struct server *server = data;
    struct upcall *upcall = NULL;
    if (read(server->upcalls.fd, &upcall, sizeof(struct upcall *)) <= 0)
        return;
    if (upcall->is_news)
        pass_news(server, upcall);
    else
        pass_packet(server, upcall);
}

static bool on_message(void *data, const struct message *message)
{
    struct server *server = data;
    struct piece piece = {0};
    piece_wire(message->body, &piece);
    if (message->type != MSG_PIECE || !edge_receive(&server->edge, &piece, message->body))
        error_set(&server->outcome, "the PMIx server got a message that makes no sense");
    return true;
}

static void on_leader_closed(void *data, const char *why)
{
    (void)why;
    ((struct server *)data)->is_over = true;
}

static int call_slots(struct server *server, struct error *error)
{
    static const struct link_handler of_leader = {on_message, on_leader_closed};
    static const struct link_handler of_others = {0};
    const struct direct_part *part = &server->order.part;
    fd_limit_raise((long)part->branch_count + part->host.count);
    server->slots = xcalloc(part->branch_count, sizeof(struct link *));
    for (size_t i = 0; i < part->branch_count && part->branches[i].socket; i++) {
        struct channel *channel =
            dial_local(server->loop, part->branches[i].socket, &server->file.secret, error);
        if (!channel)
            return -1;
        server->slots[server->slot_count++] =
            link_create(channel, 0, i == 0 ? &of_leader : &of_others, server);
        link_send(server->slots[i], MSG_SERVER_HELLO, server->file.step, NULL);
    }
    return 0;
}

/* Blocks until there is one. */
static int read_order(struct server *server, struct error *error)
{
    char path[PATH_MAX] = {0};
    AUTO(fd_queue_close) struct fd_queue fds = {0};
    poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, -1);
    const ssize_t length = fd_receive(STDIN_FILENO, path, sizeof path - 1, &fds);
    AUTO_CLOSE int errors = fd_queue_take(&fds);
    if (errors >= 0 && (dup2(errors, STDOUT_FILENO) < 0 || dup2(errors, STDERR_FILENO) < 0))
        return error_set(error, "cannot set up the PMIx server: %s", strerror(errno));
    if (length > 0 && callback_file_read(&server->file, path, error) < 0)
        return -1;
    struct wire wire = wire_reader(server->file.launch.data, server->file.launch.length);
    pmix_order_wire(&wire, &server->order);
    if (!wire_done(&wire) || server->order.part.branch_count == 0)
        return error_set_status(error, STATUS_USAGE, "this mode is for htmpirun's own use");
    return 0;
}

static int begin_step(struct server *server, int upcalls, struct error *error)
{
    if (read_order(server, error) < 0)
        return -1;
    server->edge = (struct edge){AT_HELPER, server->order.part.node, transmit, deliver, server};
    if (call_slots(server, error) < 0)
        return -1;
    const struct direct_part *part = &server->order.part;
    strangers_keep_out(part);
    if (openpmix_open(&server->order, upcalls, &server->failure) < 0) {
        /* A program whose MPI is not known may need only PMI-1. A host without ranks needs nothing
         * until a process is spawned there. */
        const bool is_fatal = part->protocols == MPI_PROTOCOL_PMIX && part->host.count > 0;
        report_failure(server, 0, is_fatal);
        if (!is_fatal)
            start_ranks(server, error);
    }
    watch_set(&server->upcalls, EPOLLIN);
    edge_open(&server->edge, true);
    return 0;
}

/* No rank is left, and none was waiting for anything. */
static void end_step(struct server *server)
{
    if (server->is_registered)
        openpmix_close();
    watch_set(&server->upcalls, 0);
    for (size_t i = 0; i < server->slot_count; i++)
        link_destroy(server->slots[i]);
    free(server->slots);
    free(server->waiting);
    edge_release(&server->edge);
    host_map_release(&server->map);
    pmix_order_release(&server->order);
    callback_file_release(&server->file);
    *server = (struct server){.loop = server->loop, .upcalls = server->upcalls};
}

int pmix_helper_main(char *const *arguments)
{
    AUTO_STRVEC struct strvec libraries = {0};
    strvec_push_array(&libraries, arguments);
    if (libraries.count > 0)
        return openpmix_load(&libraries, &(struct error){0}) < 0;
    loopback_inherit_view(PMIX_HELPER_VIEW_FD);
    static struct server server; /* the library's thread uses it up to the exit */
    int ends[2] = {-1, -1};
    (void)prctl(PR_SET_NAME, "htmpirun-pmix");
    (void)signal(SIGPIPE, SIG_IGN);
    server.loop = loop_create(NULL, &server.outcome);
    if (pipe2(ends, O_CLOEXEC) < 0)
        error_set(&server.outcome, "cannot make a pipe: %s; see ulimit -n", strerror(errno));
    server.upcalls = (struct watch){server.loop, ends[0], on_upcall, &server};
    while (!server.outcome.status && begin_step(&server, ends[1], &server.outcome) == 0) {
        while (!server.outcome.status && !server.is_over)
            loop_step(server.loop, NEVER);
        if (server.is_over)
            end_step(&server);
    }
    _exit(say_error(&server.outcome));
}
