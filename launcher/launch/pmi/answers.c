/* The commands of PMI-1 are in the table COMMANDS, near the end. A process waits for the answer to
 * each, so no write finds a socket full. */
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/family.h"
#include "base/text.h"
#include "launch/pmi/command.h"
#include "launch/pmi/spawn.h"
#include "launch/pmi/state.h"

static void tell(const struct pmi_client *client, enum rank_event event, int code)
{
    const struct pmi_service *service = &client->server->service;
    service->tell(service->data, &(struct rank_news){client->rank->number, event, code,
                                                     client->rank->world->number});
}

PRINTF_LIKE(2) static void answer(const struct pmi_client *client, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *line = NULL;
    const int length = vasprintf(&line, format, arguments);
    va_end(arguments);
    (void)send(client->watch.fd, xcheck(length < 0 ? NULL : line), (size_t)length,
               MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void send_up(struct pmi_server *server, struct packet *packet)
{
    struct payload *payload = payload_create(packet);
    packet_release(packet);
    exchange_receive(server->service.exchange, server, payload);
    payload_drop(payload);
}

/* Barriers. The packet's name is the world's number. */

void pmi_enter_barrier(struct pmi_rank *rank)
{
    struct pmi_world *world = rank->world;
    if (rank->in_barrier)
        return;
    rank->in_barrier = true;
    if (++world->barrier_count < world->count)
        return;
    struct packet packet = {PACKET_GATHER, MPI_PROTOCOL_PMI, xstrdup(world->addresses),
                            xformat("%d", world->number), .data = world->store.news};
    world->store.news = (struct strbuf){0};
    send_up(world->server, &packet);
}

static void leave_barrier(struct pmi_world *world, const struct strbuf *news)
{
    pmi_store_merge(&world->store, news);
    for (struct pmi_client *client = LIST_FIRST(&world->server->clients); client;
         client = LIST_NEXT(client, link)) {
        if (!client->awaits_barrier || client->rank->world != world)
            continue;
        answer(client, "cmd=barrier_out rc=0\n");
        client->awaits_barrier = false;
    }
    world->barrier_count = 0;
    for (int i = 0; i < world->count; i++)
        world->ranks[i].in_barrier = false;
    for (int i = 0; i < world->count; i++)
        if (world->ranks[i].is_stood_in_for)
            pmi_enter_barrier(&world->ranks[i]);
}

static void handle_barrier(struct pmi_client *client, const struct strvec *fields)
{
    (void)fields;
    if (!client->rank->has_waited)
        tell(client, RANK_WAITS, 0);
    client->rank->has_waited = client->awaits_barrier = true;
    pmi_enter_barrier(client->rank);
}

/* Requests to the head. This takes the data over. */

static void ask_head(struct pmi_client *client, enum packet_kind kind, const char *name,
                     struct strbuf data)
{
    struct pmi_server *server = client->server;
    client->request = ++server->request_count;
    client->kind = kind;
    send_up(server, &(struct packet){kind, MPI_PROTOCOL_PMI, xstrdup(""), xstrdup(name),
                                     server->address, client->request, .data = data});
}

static void handle_name(struct pmi_client *client, const struct strvec *fields)
{
    const char *command = env_get(fields, "cmd");
    const char *service = env_get(fields, "service");
    const char *port = env_get(fields, "port");
    struct strbuf value = {0};
    strbuf_adds(&value, port ? port : "");
    ask_head(client,
             text_after(command, "publish")  ? PACKET_PUBLISH
             : text_after(command, "lookup") ? PACKET_LOOKUP
                                             : PACKET_UNPUBLISH,
             service ? service : "", value);
}

/* Each program of a spawn comes as a command of its own, and only the last is answered. */
static void handle_spawn(struct pmi_client *client, const struct strvec *fields)
{
    const int programs_left = pmi_spawn_add(&client->spawn, fields);
    struct wire wire = {0};
    if (programs_left > 0)
        return;
    if (programs_left == 0) {
        int address =
            client->rank->world->number == 0
                ? position_of(&client->server->service.step->assignment.order, client->rank->number)
                : client->server->address;
        wire_int(&wire, &address);
        world_wire(&wire, &client->spawn);
        ask_head(client, PACKET_SPAWN, NULL, wire.written);
    } else {
        answer(client, "cmd=spawn_result rc=1 msg=incomplete\n");
    }
    world_release(&client->spawn);
}

static void pass_answer(struct pmi_client *client, const struct packet *packet)
{
    static const char *const commands[] = {[PACKET_SPAWN] = "spawn",
                                           [PACKET_PUBLISH] = "publish",
                                           [PACKET_LOOKUP] = "lookup",
                                           [PACKET_UNPUBLISH] = "unpublish"};
    client->request = 0;
    if (packet->status != ANSWER_DONE)
        answer(client, "cmd=%s_result rc=1 msg=%s\n", commands[client->kind],
               packet->status == ANSWER_TAKEN ? "key_already_present" : "service_not_found");
    else if (client->kind == PACKET_LOOKUP)
        answer(client, "cmd=lookup_result rc=0 msg=success port=%s\n", strbuf_text(&packet->data));
    else
        answer(client, "cmd=%s_result rc=0 msg=success\n", commands[client->kind]);
}

void pmi_answer_packet(struct pmi_server *server, const struct packet *packet)
{
    int number = -1;
    if (packet->kind == PACKET_RELEASE && packet->name)
        text_to_int(packet->name, 0, INT_MAX, &number);
    struct pmi_world *world = pmi_find_world(server, number);
    if (world)
        leave_barrier(world, &packet->data);
    for (struct pmi_client *client = LIST_FIRST(&server->clients);
         client && packet->kind == PACKET_ANSWER; client = LIST_NEXT(client, link))
        if (client->request && client->request == packet->number)
            pass_answer(client, packet);
}

/* The other commands */

/* The eldest of the rank's processes that has that end of a connection; or 0. */
static pid_t find_holder(const struct pmi_rank *rank, unsigned long inode)
{
    size_t count = 0;
    AUTO_FREE struct relative *family = family_list(FAMILY_OF(rank->process), &count);
    for (size_t i = 0; i < count; i++)
        if (relative_holds_socket(&family[i], inode))
            return family[i].pid;
    return 0;
}

/* MPICH says "init" again when it opens a session after it has closed its last, and "finalize" only
 * at its exit. Given a port, it makes a new connection for that, and keeps the old one. */
static bool is_reopening(const struct pmi_client *client)
{
    const struct pmi_speaker last = client->rank->speaker;
    if (!last.inode)
        return false;
    if (last.inode == client->speaker.inode)
        return last.pid == client->speaker.pid;
    return find_holder(client->rank, last.inode) ==
           find_holder(client->rank, client->speaker.inode);
}

static void handle_init(struct pmi_client *client, const struct strvec *fields)
{
    if (!text_equal(env_get(fields, "pmi_version"), "1")) {
        tell(client, RANK_SPEAKS_OTHERWISE, 0);
        return;
    }
    if (!is_reopening(client))
        tell(client, RANK_INITIALIZES, 0);
    client->rank->speaker = client->speaker;
    client->rank->has_waited = false;
    answer(client, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n");
}

static void handle_get_maxes(struct pmi_client *client, const struct strvec *fields)
{
    (void)fields;
    answer(client, "cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d rc=0\n", PMI_NAME_BYTES,
           PMI_KEY_BYTES, PMI_VALUE_BYTES);
}

static void handle_get_appnum(struct pmi_client *client, const struct strvec *fields)
{
    (void)fields;
    answer(client, "cmd=appnum appnum=%zu rc=0\n",
           programs_find(&client->rank->world->programs, client->rank->number));
}

static void handle_get_universe_size(struct pmi_client *client, const struct strvec *fields)
{
    (void)fields;
    answer(client, "cmd=universe_size size=%d rc=0\n", client->server->service.part->universe_size);
}

/* MPIs put this in the names of files that all users can list, so it is not the secret one. */
static void handle_get_name(struct pmi_client *client, const struct strvec *fields)
{
    (void)fields;
    answer(client, "cmd=my_kvsname kvsname=kvs_%s_%d rc=0\n", client->server->service.part->key,
           client->rank->world->number);
}

static void handle_put(struct pmi_client *client, const struct strvec *fields)
{
    const char *key = env_get_nonempty(fields, "key");
    const char *value = env_get(fields, "value");
    if (key && value)
        pmi_store_put(&client->rank->world->store, key, value);
    answer(client, "cmd=put_result %s\n",
           key && value ? "rc=0 msg=success" : "rc=-1 msg=incomplete");
}

static void handle_get(struct pmi_client *client, const struct strvec *fields)
{
    const char *key = env_get(fields, "key");
    const char *value = key ? pmi_store_get(&client->rank->world->store, key) : NULL;
    if (value)
        answer(client, "cmd=get_result rc=0 msg=success value=%s\n", value);
    else
        answer(client, "cmd=get_result rc=-1 msg=key_not_found value=unknown\n");
}

static void handle_finalize(struct pmi_client *client, const struct strvec *fields)
{
    (void)fields;
    tell(client, RANK_FINALIZES, 0);
    client->rank->speaker = (struct pmi_speaker){0};
    answer(client, "cmd=finalize_ack rc=0\n");
}

/* In MPICH 4.2, MPI_Abort returns to its caller, and relies on being killed. Its wrappers are not,
 * as they may still have its output to pass on. */
static void kill_caller(const struct pmi_client *client)
{
    size_t count = 0;
    AUTO_FREE struct relative *family = family_list(FAMILY_OF(client->rank->process), &count);
    for (size_t i = 0; i < count; i++)
        if (relative_holds_socket(&family[i], client->speaker.inode))
            kill(family[i].pid, SIGKILL);
}

static void handle_abort(struct pmi_client *client, const struct strvec *fields)
{
    const char *text = env_get(fields, "exitcode");
    AUTO_FREE char *word = text ? xstrndup(text, strcspn(text, " ")) : NULL;
    int code = 1;
    if (word)
        text_to_int(word, INT_MIN, INT_MAX, &code);
    client->has_aborted = true;
    kill_caller(client);
    tell(client, RANK_ABORTS, code);
}

static const struct {
    const char *names;
    void (*handle)(struct pmi_client *client, const struct strvec *fields);
} COMMANDS[] = {
    {"get", handle_get},
    {"put", handle_put},
    {"barrier_in", handle_barrier},
    {"init", handle_init},
    {"get_maxes", handle_get_maxes},
    {"get_appnum", handle_get_appnum},
    {"get_universe_size", handle_get_universe_size},
    {"get_my_kvsname", handle_get_name},
    {"spawn", handle_spawn},
    {"publish_name|lookup_name|unpublish_name", handle_name},
    {"finalize", handle_finalize},
    {"abort", handle_abort},
};

/* The first command on a port. */
static bool identify(struct pmi_client *client, const struct strvec *fields)
{
    const char *text = env_get(fields, "pmiid");
    int id = 0;
    if (!text_equal(env_get(fields, "cmd"), "initack") || !text ||
        !text_to_int(text, 0, INT_MAX, &id))
        return false;
    for (struct pmi_world *world = LIST_FIRST(&client->server->worlds); world;
         world = LIST_NEXT(world, link))
        for (int i = 0; i < world->count; i++)
            if (world->ranks[i].process && world->ranks[i].id == id)
                client->rank = &world->ranks[i];
    if (client->rank)
        answer(client, "cmd=initack\ncmd=set size=%d\ncmd=set rank=%d\ncmd=set debug=0\n",
               client->rank->world->size, client->rank->number);
    return client->rank;
}

/* What is not served gets no answer, so that the rank is stopped before it fails by itself. */
bool pmi_answer_command(struct pmi_client *client, const struct strvec *fields)
{
    if (!client->rank)
        return identify(client, fields);
    const char *name = fields->count > 0 ? env_get(fields, "cmd") : "";
    size_t i = 0;
    while (i < LENGTH(COMMANDS) && !text_matches(name, COMMANDS[i].names))
        i++;
    if (i < LENGTH(COMMANDS))
        COMMANDS[i].handle(client, fields);
    else if (!client->has_aborted)
        tell(client, RANK_SPEAKS_OTHERWISE, 0);
    return true;
}
