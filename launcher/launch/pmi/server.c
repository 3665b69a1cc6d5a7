/* The server's worlds and connections. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "launch/mpi_node.h"
#include "launch/pmi/command.h"
#include "launch/pmi/state.h"
#include "net/loopback.h"
#include "topo/cpuset.h"

enum { BLOCK_BYTES = 64 << 10 };

/* Connections */

static void client_destroy(struct pmi_client *client)
{
    LIST_REMOVE(client, link);
    watch_set(&client->watch, 0);
    fd_close(&client->watch.fd);
    strbuf_release(&client->input);
    world_release(&client->spawn);
    free(client);
}

/* Returns false if the client is to be dropped. */
static bool execute_input(struct pmi_client *client)
{
    for (;;) {
        AUTO_STRVEC struct strvec fields = {0};
        const enum pmi_reading reading = pmi_command_read(&client->input, &fields);
        if (reading == PMI_INCOMPLETE)
            return true;
        if (!pmi_answer_command(client, &fields))
            return false;
        if (reading == PMI_NONSENSE) {
            strbuf_release(&client->input);
            return true;
        }
    }
}

/* Notes the writer, where the kernel names it. */
static ssize_t read_block(struct pmi_client *client, struct iovec block)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct ucred))];
    } control;
    struct msghdr message = {.msg_iov = &block, 1, &control, sizeof control};
    const ssize_t count = recvmsg(client->watch.fd, &message, MSG_DONTWAIT);
    struct ucred writer = {0};
    if (count > 0 && message.msg_controllen > 0)
        memcpy(&writer, CMSG_DATA(&control.header), sizeof writer);
    client->speaker.pid = writer.pid;
    return count;
}

/* Returns whether there may be more to read. */
static bool serve(struct pmi_client *client)
{
    char block[BLOCK_BYTES];
    const ssize_t count = read_block(client, (struct iovec){block, sizeof block});
    if (count < 0 && errno == EAGAIN)
        return false;
    if (count > 0)
        strbuf_add(&client->input, block, (size_t)count);
    if (count > 0 && execute_input(client))
        return true;
    client_destroy(client);
    return false;
}

static void on_readable(void *data)
{
    serve(data);
}

static void client_create(struct pmi_server *server, int fd, struct pmi_rank *rank,
                          unsigned long inode)
{
    struct pmi_client *client = xcalloc(1, sizeof *client);
    *client = (struct pmi_client){
        server, {server->listener.loop, fd, on_readable, client}, rank, {inode}};
    LIST_INSERT_HEAD(&server->clients, client, link);
    watch_set(&client->watch, EPOLLIN);
}

static void fail_for_descriptors(struct pmi_server *server)
{
    struct error error;
    error_set(&error, "cannot connect a rank: %s; see ulimit -n", strerror(errno));
    watch_set(&server->listener, 0);
    ranks_fail(server->service.ranks, CAUSE_CERTAIN, &error);
}

static void on_call(void *data)
{
    struct pmi_server *server = data;
    int fd = accept4(server->listener.fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        fail_for_descriptors(server);
    else if (loopback_is_trusted(fd, NULL, 0))
        client_create(server, fd, NULL, loopback_peer_inode(fd));
    else
        fd_close(&fd);
}

/* Worlds */

static const struct rank_order *order_of(const struct pmi_server *server, int world)
{
    return world == 0 ? &server->service.step->assignment.order : NULL;
}

/* The caller gives it its addresses. */
static struct pmi_world *world_create(struct pmi_server *server, int number, int size,
                                      struct rank_range own, const char *mapping)
{
    struct pmi_world *world = xcalloc(1, sizeof *world);
    *world =
        (struct pmi_world){server, number, size,
                           .ranks = xcalloc((size_t)own.count, sizeof(struct pmi_rank)), own.count};
    for (int i = 0; i < own.count; i++)
        world->ranks[i] =
            (struct pmi_rank){world, rank_at(order_of(server, number), own.first + i)};
    if (mapping)
        pmi_store_set(&world->store, "PMI_process_mapping", mapping);
    LIST_INSERT_HEAD(&server->worlds, world, link);
    return world;
}

struct pmi_world *pmi_find_world(const struct pmi_server *server, int number)
{
    struct pmi_world *world = LIST_FIRST(&server->worlds);
    while (world && world->number != number)
        world = LIST_NEXT(world, link);
    return world;
}

/* Accepts NULL. */
static void world_destroy(struct pmi_world *world)
{
    if (!world)
        return;
    LIST_REMOVE(world, link);
    programs_release(&world->programs);
    pmi_store_release(&world->store);
    free(world->addresses);
    free(world->ranks);
    free(world);
}

static void add_spawned_world(struct pmi_server *server, const struct packet *packet)
{
    const struct pmi_service *service = &server->service;
    AUTO(world_release) struct world given = {0};
    AUTO_CPUSET hwloc_bitmap_t addresses = cpuset_create();
    struct wire wire = wire_reader(packet->data.data, packet->data.length);
    world_wire(&wire, &given);
    const struct rank_range own = world_ranks(&given, (struct rank_range){service->part->node, 1});
    if (!wire_done(&wire) || !given.origin || own.count == 0)
        return;
    struct pmi_world *world =
        world_create(server, given.number, world_size(&given), own, given.mapping);
    for (size_t node = 0; node < given.node_count; node++)
        if (given.counts[node] > 0)
            cpuset_add(addresses, service->step->assignment.job_size + (int)node);
    world->addresses = cpuset_format(addresses);
    programs_copy(&world->programs, &given.programs);
    for (size_t i = 0; i < given.pairs.count; i++) {
        AUTO_FREE char *key = env_name_of(given.pairs.items[i]);
        if (env_get(&given.pairs, key))
            pmi_store_set(&world->store, key, env_get(&given.pairs, key));
    }
    service->start(service->data, &given);
}

static void receive(void *data, struct payload *payload)
{
    AUTO(packet_release) struct packet packet = {0};
    payload_read(payload, &packet);
    if (packet.kind == PACKET_WORLD)
        add_spawned_world(data, &packet);
    else if (packet.kind == PACKET_FORGET && packet.number > 0)
        world_destroy(pmi_find_world(data, packet.number));
    else
        pmi_answer_packet(data, &packet);
}

/* It must be one of this node's. */
static struct pmi_rank *find_rank(const struct pmi_server *server, int number, int rank)
{
    const struct pmi_world *world = pmi_find_world(server, number);
    const struct rank_order *order = order_of(server, number);
    return &world->ranks[position_of(order, rank) - position_of(order, world->ranks[0].number)];
}

/* Processes */

/* Its random part keeps other processes of the user from taking a rank's place by mistake, and the
 * count keeps the ids of all that can run at once distinct. */
static int make_id(void)
{
    static uint16_t count;
    return (int)(randombytes_uniform(1 << 15) << 16 | count++);
}

/* MPICH looks PMI_PORT up as an IPv4 address. A host whose loopback has none is left with PMI_FD. A
 * spawned program may be a wrapper, whatever its parent is. */
static bool has_port_for(struct pmi_server *server, int world)
{
    const struct step_context *step = server->service.step;
    if (world == 0 ? step->inherits_pmi : step->options.pmi_fd)
        return false;
    if (server->listener.fd < 0 &&
        (server->listener.fd = socket_listen_local(LOOPBACK_ADDRESS, &(struct error){0})) >= 0)
        watch_set(&server->listener, EPOLLIN);
    return server->listener.fd >= 0;
}

int pmi_server_admit(struct pmi_server *server, int world, int rank, struct process *process,
                     struct strvec *changes)
{
    struct pmi_rank *own = find_rank(server, world, rank);
    own->process = process;
    own->id = make_id();
    if (world > 0) /* without it, the process has no parent */
        strvec_push(changes, "PMI_SPAWNED=1");
    if (has_port_for(server, world)) {
        strvec_pushf(changes, "PMI_PORT=%s:%d", LOOPBACK_ADDRESS,
                     loopback_own_port(server->listener.fd));
        strvec_pushf(changes, "PMI_ID=%d", own->id);
        return -1;
    }
    int ends[2] = {-1, -1};
    struct stat status;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ||
        fstat(ends[1], &status) < 0 ||
        setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0)
        fail_for_descriptors(server);
    else
        client_create(server, ends[0], own, status.st_ino);
    strvec_pushf(changes, "PMI_FD=%d", INHERITED_PMI_FD);
    return ends[1];
}

void pmi_server_drain(struct pmi_server *server, int world, int rank)
{
    const struct pmi_rank *own = find_rank(server, world, rank);
    for (struct pmi_client *client = LIST_FIRST(&server->clients), *next; client; client = next) {
        next = LIST_NEXT(client, link);
        for (bool has_more = client->rank == own; has_more;)
            has_more = serve(client);
    }
}

/* NULL stands for all. */
static void drop_clients(const struct pmi_server *server, const struct pmi_rank *rank)
{
    for (struct pmi_client *client = LIST_FIRST(&server->clients), *next; client; client = next) {
        next = LIST_NEXT(client, link);
        if (!rank || client->rank == rank)
            client_destroy(client);
    }
}

void pmi_server_dismiss(struct pmi_server *server, const struct rank_context *process)
{
    struct pmi_rank *own = find_rank(server, process->world, process->number);
    drop_clients(server, own);
    own->process = NULL;
}

bool pmi_server_is_connected(const struct pmi_server *server, int rank)
{
    const struct pmi_rank *own = find_rank(server, 0, rank);
    for (const struct pmi_client *client = LIST_FIRST(&server->clients); client;
         client = LIST_NEXT(client, link)) {
        if (client->rank != own)
            continue;
        const ssize_t count = recv(client->watch.fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
        if (count > 0 || (count < 0 && errno == EAGAIN))
            return true;
    }
    return false;
}

void pmi_server_stand_in(struct pmi_server *server, int world, int rank)
{
    struct pmi_rank *own = find_rank(server, world, rank);
    own->is_stood_in_for = true;
    pmi_enter_barrier(own);
}

/* Saves each rank of MPICH the discovery of devices that it does not have. */
static void offer_topology(struct pmi_world *world)
{
    const struct step_context *step = world->server->service.step;
    AUTO_FREE char *path = xformat("%s/topology.xml", step->folder);
    AUTO_FREE char *xml = mpi_node_export_topology(step);
    if (xml && !strchr(path, ' ') && strlen(path) < PMI_VALUE_BYTES / 2 &&
        file_write(path, 0600, &(struct strbuf){xml, strlen(xml)}, &(struct error){0}) == 0)
        pmi_store_set(&world->store, "PMI_hwloc_xmlfile", path);
}

struct pmi_server *pmi_server_create(const struct pmi_service *service)
{
    const struct assignment *assignment = &service->step->assignment;
    const struct rank_range own = {assignment->first_position, (int)assignment->plan.count};
    struct pmi_server *server = xcalloc(1, sizeof *server);
    *server = (struct pmi_server){*service,
                                  {service->step->local->loop, -1, on_call, server},
                                  .address = assignment->job_size + service->part->node};
    if (own.count > 0) {
        struct pmi_world *world =
            world_create(server, 0, assignment->job_size, own, service->part->mapping);
        world->addresses = xformat("0-%d", assignment->job_size - 1);
        programs_copy(&world->programs, &assignment->programs);
        offer_topology(world);
    }
    exchange_add(
        service->exchange,
        (struct exchange_member){own, MPI_PROTOCOL_PMI, receive, server, {server->address, 1}});
    return server;
}

void pmi_server_destroy(struct pmi_server *server)
{
    if (!server)
        return;
    drop_clients(server, NULL);
    for (struct pmi_world *world = LIST_FIRST(&server->worlds), *next; world; world = next) {
        next = LIST_NEXT(world, link);
        world_destroy(world);
    }
    watch_set(&server->listener, 0);
    fd_close(&server->listener.fd);
    free(server);
}
