/* COMMANDS, in the middle, has what is served. A rank waits for the answer to each, so no write
 * finds a socket full. */
#include "launch/pmi/server.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/family.h"
#include "base/file.h"
#include "base/text.h"
#include "launch/mpi_node.h"
#include "launch/pmi/command.h"
#include "launch/pmi/store.h"
#include "net/loopback.h"

struct pmi_rank {
    int id;
    bool in_barrier;
    bool is_stood_in_for;
};

struct client {
    struct pmi_server *server;
    struct watch watch;
    struct pmi_rank *rank; /* NULL until it has given its id */
    unsigned long inode;   /* of its end */
    struct strbuf input;
    bool awaits_barrier;
    LIST_ENTRY(client) link;
};

struct pmi_server {
    struct pmi_service service;
    struct watch listener; /* its descriptor is -1 where ranks inherit theirs */
    struct pmi_rank *ranks;
    size_t count;
    size_t barrier_count; /* of the ranks that are in it */
    LIST_HEAD(, client) clients;
    struct pmi_store store;
};

static size_t index_of(const struct client *client)
{
    return (size_t)(client->rank - client->server->ranks);
}

static int number_of(const struct client *client)
{
    return client->server->service.step->assignment.first_rank + (int)index_of(client);
}

static void tell(const struct client *client, enum rank_event event, int code)
{
    const struct pmi_service *service = &client->server->service;
    service->tell(service->data, &(struct rank_news){number_of(client), event, code});
}

PRINTF_LIKE(2) static void answer(const struct client *client, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *line = NULL;
    const int length = vasprintf(&line, format, arguments);
    va_end(arguments);
    (void)send(client->watch.fd, xcheck(length < 0 ? NULL : line), (size_t)length,
               MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Barriers */

static void enter_barrier(struct pmi_server *server, struct pmi_rank *rank)
{
    if (rank->in_barrier)
        return;
    rank->in_barrier = true;
    if (++server->barrier_count < server->count)
        return;
    AUTO_FREE char *all = xformat("0-%d", server->service.step->assignment.job_size - 1);
    struct payload *payload = payload_create(
        &(struct packet){PACKET_GATHER, MPI_PROTOCOL_PMI, all, .data = server->store.news});
    strbuf_release(&server->store.news);
    exchange_receive(server->service.exchange, server, payload);
    payload_drop(payload);
}

static void leave_barrier(void *data, struct payload *payload)
{
    struct pmi_server *server = data;
    AUTO(packet_release) struct packet packet = {0};
    payload_read(payload, &packet);
    pmi_store_merge(&server->store, &packet.data);
    for (struct client *client = LIST_FIRST(&server->clients); client;
         client = LIST_NEXT(client, link)) {
        if (client->awaits_barrier)
            answer(client, "cmd=barrier_out rc=0\n");
        client->awaits_barrier = false;
    }
    server->barrier_count = 0;
    for (size_t i = 0; i < server->count; i++)
        server->ranks[i].in_barrier = false;
    for (size_t i = 0; i < server->count; i++)
        if (server->ranks[i].is_stood_in_for)
            enter_barrier(server, &server->ranks[i]);
}

void pmi_server_stand_in(struct pmi_server *server, size_t index)
{
    server->ranks[index].is_stood_in_for = true;
    enter_barrier(server, &server->ranks[index]);
}

/* Commands */

static void handle_init(struct client *client, const struct strvec *fields)
{
    const bool is_served = text_equal(env_get(fields, "pmi_version"), "1");
    tell(client, is_served ? RANK_INITIALIZES : RANK_SPEAKS_OTHERWISE, 0);
    if (is_served)
        answer(client, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n");
}

static void handle_get_maxes(struct client *client, const struct strvec *fields)
{
    (void)fields;
    answer(client, "cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d rc=0\n", PMI_NAME_BYTES,
           PMI_KEY_BYTES, PMI_VALUE_BYTES);
}

static void handle_get_appnum(struct client *client, const struct strvec *fields)
{
    (void)fields;
    answer(client, "cmd=appnum appnum=%zu rc=0\n",
           programs_find(&client->server->service.step->assignment.programs, number_of(client)));
}

static void handle_get_universe_size(struct client *client, const struct strvec *fields)
{
    (void)fields;
    answer(client, "cmd=universe_size size=%d rc=0\n",
           client->server->service.step->assignment.job_size);
}

/* MPIs put this in the names of files that all users can list, so it is not the secret one. */
static void handle_get_name(struct client *client, const struct strvec *fields)
{
    (void)fields;
    answer(client, "cmd=my_kvsname kvsname=kvs_%s rc=0\n", client->server->service.part->key);
}

static void handle_put(struct client *client, const struct strvec *fields)
{
    const char *key = env_get_nonempty(fields, "key");
    const char *value = env_get(fields, "value");
    if (key && value)
        pmi_store_put(&client->server->store, key, value);
    answer(client, "cmd=put_result %s\n",
           key && value ? "rc=0 msg=success" : "rc=-1 msg=incomplete");
}

static void handle_get(struct client *client, const struct strvec *fields)
{
    const char *key = env_get(fields, "key");
    const char *value = key ? pmi_store_get(&client->server->store, key) : NULL;
    if (value)
        answer(client, "cmd=get_result rc=0 msg=success value=%s\n", value);
    else
        answer(client, "cmd=get_result rc=-1 msg=key_not_found value=unknown\n");
}

static void handle_barrier(struct client *client, const struct strvec *fields)
{
    (void)fields;
    client->awaits_barrier = true;
    enter_barrier(client->server, client->rank);
}

static void handle_finalize(struct client *client, const struct strvec *fields)
{
    (void)fields;
    tell(client, RANK_FINALIZES, 0);
    answer(client, "cmd=finalize_ack rc=0\n");
}

/* In MPICH 4.2, MPI_Abort returns to its caller, and relies on being killed. Its wrappers are not,
 * as they may still have its output to pass on. */
static void kill_caller(const struct client *client)
{
    struct process *process = ranks_process(client->server->service.ranks, index_of(client));
    size_t count = 0;
    AUTO_FREE struct relative *family = family_list(FAMILY_OF(process), &count);
    for (size_t i = 0; i < count; i++)
        if (relative_holds_socket(&family[i], client->inode))
            kill(family[i].pid, SIGKILL);
}

static void handle_abort(struct client *client, const struct strvec *fields)
{
    const char *text = env_get(fields, "exitcode");
    int code = 1;
    if (text)
        text_to_int(text, INT_MIN, INT_MAX, &code);
    kill_caller(client);
    tell(client, RANK_ABORTS, code);
}

static const struct {
    const char *name;
    void (*handle)(struct client *client, const struct strvec *fields);
} COMMANDS[] = {
    {"init", handle_init},
    {"get_maxes", handle_get_maxes},
    {"get_appnum", handle_get_appnum},
    {"get_universe_size", handle_get_universe_size},
    {"get_my_kvsname", handle_get_name},
    {"put", handle_put},
    {"get", handle_get},
    {"barrier_in", handle_barrier},
    {"finalize", handle_finalize},
    {"abort", handle_abort},
};

/* The first command on a port. */
static bool identify(struct client *client, const struct strvec *fields)
{
    const struct pmi_server *server = client->server;
    const char *text = env_get(fields, "pmiid");
    int id = 0;
    if (!text_equal(env_get(fields, "cmd"), "initack") || !text ||
        !text_to_int(text, 0, INT_MAX, &id))
        return false;
    for (size_t i = 0; i < server->count; i++)
        if (server->ranks[i].id == id)
            client->rank = &server->ranks[i];
    if (client->rank)
        answer(client, "cmd=initack\ncmd=set size=%d\ncmd=set rank=%d\ncmd=set debug=0\n",
               server->service.step->assignment.job_size, number_of(client));
    return client->rank;
}

/* What is not served gets no answer, so that the rank is stopped before it fails by itself. */
static void execute(struct client *client, const struct strvec *fields)
{
    const char *name = fields->count > 0 ? env_get(fields, "cmd") : "";
    for (size_t i = 0; i < LENGTH(COMMANDS); i++) {
        if (text_equal(name, COMMANDS[i].name)) {
            COMMANDS[i].handle(client, fields);
            return;
        }
    }
    tell(client,
         text_equal(name, "spawn")      ? RANK_SPAWNS
         : text_matches(name, "*_name") ? RANK_CONNECTS
                                        : RANK_SPEAKS_OTHERWISE,
         0);
}

/* Connections */

static void client_destroy(struct client *client)
{
    LIST_REMOVE(client, link);
    watch_set(&client->watch, 0);
    fd_close(&client->watch.fd);
    strbuf_release(&client->input);
    free(client);
}

/* Returns false if the client is to be dropped. */
static bool execute_input(struct client *client)
{
    for (;;) {
        AUTO_STRVEC struct strvec fields = {0};
        const enum pmi_reading reading = pmi_command_read(&client->input, &fields);
        if (reading == PMI_INCOMPLETE)
            return true;
        if (client->rank)
            execute(client, &fields);
        else if (!identify(client, &fields))
            return false;
        if (reading == PMI_NONSENSE) {
            strbuf_release(&client->input);
            return true;
        }
    }
}

/* Returns whether there may be more to read. */
static bool serve(struct client *client)
{
    char block[PMI_LINE_BYTES];
    const ssize_t count = recv(client->watch.fd, block, sizeof block, MSG_DONTWAIT);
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
    struct client *client = xcalloc(1, sizeof *client);
    *client =
        (struct client){server, {server->listener.loop, fd, on_readable, client}, rank, inode};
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

int pmi_server_admit(struct pmi_server *server, size_t index, struct strvec *changes)
{
    if (server->listener.fd >= 0) {
        strvec_pushf(changes, "PMI_PORT=%s:%d", LOOPBACK_ADDRESS,
                     loopback_own_port(server->listener.fd));
        strvec_pushf(changes, "PMI_ID=%d", server->ranks[index].id);
        return -1;
    }
    int ends[2] = {-1, -1};
    struct stat status;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 || fstat(ends[1], &status) < 0)
        fail_for_descriptors(server);
    else
        client_create(server, ends[0], &server->ranks[index], status.st_ino);
    strvec_pushf(changes, "PMI_FD=%d", INHERITED_PMI_FD);
    return ends[1];
}

void pmi_server_drain(struct pmi_server *server, size_t index)
{
    for (struct client *client = LIST_FIRST(&server->clients), *next; client; client = next) {
        next = LIST_NEXT(client, link);
        for (bool has_more = client->rank == &server->ranks[index]; has_more;)
            has_more = serve(client);
    }
}

bool pmi_server_is_connected(const struct pmi_server *server, size_t index)
{
    for (const struct client *client = LIST_FIRST(&server->clients); client;
         client = LIST_NEXT(client, link)) {
        if (client->rank != &server->ranks[index])
            continue;
        const ssize_t count = recv(client->watch.fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
        if (count > 0 || (count < 0 && errno == EAGAIN))
            return true;
    }
    return false;
}

/* Saves each rank of MPICH the discovery of devices that it does not have. */
static void offer_topology(struct pmi_server *server)
{
    const struct step_context *step = server->service.step;
    AUTO_FREE char *path = xformat("%s/topology.xml", step->folder);
    AUTO_FREE char *xml = mpi_node_export_topology(step);
    if (xml && !strchr(path, ' ') && strlen(path) < PMI_VALUE_BYTES / 2 &&
        file_write(path, 0600, &(struct strbuf){xml, strlen(xml)}, &(struct error){0}) == 0)
        pmi_store_set(&server->store, "PMI_hwloc_xmlfile", path);
}

/* MPICH looks PMI_PORT up as an IPv4 address. A host whose loopback has none is left with PMI_FD.
 */
struct pmi_server *pmi_server_create(const struct pmi_service *service)
{
    const struct step_context *step = service->step;
    const size_t count = step->assignment.plan.count;
    struct pmi_server *server = xcalloc(1, sizeof *server);
    *server = (struct pmi_server){*service,
                                  {step->local->loop, -1, on_call, server},
                                  xcalloc(count, sizeof(struct pmi_rank)),
                                  count};
    if (!step->inherits_pmi)
        server->listener.fd = socket_listen_local(LOOPBACK_ADDRESS, &(struct error){0});
    if (server->listener.fd >= 0)
        watch_set(&server->listener, EPOLLIN);
    for (size_t i = 0; i < count; i++) /* the remainder keeps them distinct */
        server->ranks[i].id = (int)(randombytes_uniform((uint32_t)(INT_MAX / count)) * count + i);
    if (service->part->mapping)
        pmi_store_set(&server->store, "PMI_process_mapping", service->part->mapping);
    offer_topology(server);
    exchange_add(
        service->exchange,
        (struct exchange_member){
            {step->assignment.first_rank, (int)count}, MPI_PROTOCOL_PMI, leave_barrier, server});
    return server;
}

void pmi_server_destroy(struct pmi_server *server)
{
    if (!server)
        return;
    for (struct client *client = LIST_FIRST(&server->clients), *next; client; client = next) {
        next = LIST_NEXT(client, link);
        client_destroy(client);
    }
    watch_set(&server->listener, 0);
    fd_close(&server->listener.fd);
    pmi_store_release(&server->store);
    free(server->ranks);
    free(server);
}
