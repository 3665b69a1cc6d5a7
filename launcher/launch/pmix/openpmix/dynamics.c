/* The upcalls by which ranks spawn processes and find each other. The head answers them. Open MPI
 * publishes and looks up one name at a time, so nothing more is served. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "launch/pmix/openpmix/jobs.h"
#include "launch/pmix/openpmix/upcalls.h"

static pmix_status_t status_of(const struct packet *answer)
{
    return answer->status == ANSWER_DONE ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND;
}

static struct packet request(enum packet_kind kind, const char *name, int status)
{
    return (struct packet){kind, MPI_PROTOCOL_PMIX, xstrdup(""), xstrdup(name), .status = status};
}

static void finish_plain(const struct posted *posted)
{
    posted->done.operation(status_of(&posted->answer), posted->argument);
}

/* Names */

/* A value travels as its type, and then its bytes. Returns false for a type that points elsewhere.
 */
static bool write_value(struct strbuf *bytes, const pmix_value_t *value)
{
    strbuf_add(bytes, &value->type, sizeof value->type);
    if (value->type == PMIX_STRING)
        strbuf_adds(bytes, value->data.string ? value->data.string : "");
    else if (value->type == PMIX_BYTE_OBJECT)
        strbuf_add(bytes, value->data.bo.bytes, value->data.bo.size);
    else
        strbuf_add(bytes, &value->data, sizeof(uint64_t));
    return value->type <= PMIX_DOUBLE || value->type == PMIX_BYTE_OBJECT;
}

/* The value borrows the bytes, which a strbuf ends with a zero. */
static void read_value(const struct strbuf *bytes, pmix_value_t *value)
{
    char *rest = bytes->data + sizeof value->type;
    memcpy(&value->type, bytes->data, sizeof value->type);
    if (value->type == PMIX_STRING)
        value->data.string = rest;
    else if (value->type == PMIX_BYTE_OBJECT)
        value->data.bo = (pmix_byte_object_t){rest, bytes->length - sizeof value->type};
    else
        memcpy(&value->data, rest, sizeof(uint64_t));
}

/* The pair comes among directives. As under Open MPI's mpirun, a name may be published again: its
 * first publisher may have ended. */
pmix_status_t dynamics_publish(const pmix_proc_t *rank, const pmix_info_t *info, size_t count,
                               pmix_op_cbfunc_t done, void *argument)
{
    const pmix_value_t *life = attribute_find(info, count, PMIX_PERSISTENCE);
    const pmix_info_t *pair = NULL;
    size_t pair_count = 0;
    (void)rank;
    for (size_t i = 0; i < count; i++)
        if (!text_after(info[i].key, "pmix.") && pair_count++ == 0)
            pair = &info[i];
    if (pair_count != 1)
        return PMIX_ERR_NOT_SUPPORTED;
    struct packet packet = request(
        PACKET_PUBLISH, pair->key,
        life && life->data.persist == PMIX_PERSIST_FIRST_READ ? NAME_READ_ONCE : NAME_REPLACES);
    if (write_value(&packet.data, &pair->value))
        return upcalls_post((struct posted){{.packet = packet}, finish_plain, {done}, argument});
    packet_release(&packet);
    return PMIX_ERR_NOT_SUPPORTED;
}

/* Nobody looks at the publisher's name. */
static void finish_lookup(const struct posted *posted)
{
    const struct packet *answer = &posted->answer;
    const bool is_found = answer->status == ANSWER_DONE;
    pmix_pdata_t found = {jobs_name(0, 0)};
    (void)snprintf(found.key, sizeof found.key, "%s", posted->upcall.packet.name);
    if (is_found)
        read_value(&answer->data, &found.value);
    posted->done.lookup(status_of(answer), is_found ? &found : NULL, is_found, posted->argument);
}

/* MPI_Comm_connect looks up "PORT:accept", and fails if nobody accepts in time. Open MPI gives
 * MPI_Comm_accept the same limit, but MPI lets that wait for ever. */
static int find_patience(const char *key, const pmix_info_t *info, size_t count)
{
    const pmix_value_t *limit = attribute_find(info, count, PMIX_TIMEOUT);
    if (!attribute_find(info, count, PMIX_WAIT))
        return 0;
    return limit && limit->data.integer > 0 && text_matches(key, "*:accept")
               ? limit->data.integer
               : NAME_AWAITED_FOR_EVER;
}

pmix_status_t dynamics_look_up(const pmix_proc_t *rank, char **keys, const pmix_info_t *info,
                               size_t count, pmix_lookup_cbfunc_t done, void *argument)
{
    (void)rank;
    if (!keys || !keys[0] || keys[1])
        return PMIX_ERR_NOT_SUPPORTED;
    return upcalls_post((struct posted){
        {.packet = request(PACKET_LOOKUP, keys[0], find_patience(keys[0], info, count))},
        finish_lookup,
        {.lookup = done},
        argument});
}

pmix_status_t dynamics_unpublish(const pmix_proc_t *rank, char **keys, const pmix_info_t *info,
                                 size_t count, pmix_op_cbfunc_t done, void *argument)
{
    (void)rank, (void)info, (void)count;
    if (!keys || !keys[0] || keys[1])
        return PMIX_ERR_NOT_SUPPORTED;
    return upcalls_post((struct posted){
        {.packet = request(PACKET_UNPUBLISH, keys[0], 0)}, finish_plain, {done}, argument});
}

/* Every host knows every world, and fetches an address when it is needed. */
pmix_status_t dynamics_connect(const pmix_proc_t *ranks, size_t count, const pmix_info_t *info,
                               size_t info_count, pmix_op_cbfunc_t done, void *argument)
{
    (void)ranks, (void)count, (void)info, (void)info_count;
    done(PMIX_SUCCESS, argument);
    return PMIX_SUCCESS;
}

/* Spawning */

static void finish_spawn(const struct posted *posted)
{
    const struct packet *answer = &posted->answer;
    struct wire wire = wire_reader(answer->data.data, answer->data.length);
    int world = 0;
    wire_int(&wire, &world);
    pmix_proc_t name = jobs_name(world, 0);
    posted->done.spawn(status_of(answer), name.nspace, posted->argument);
}

static void read_directives(struct world *world, const pmix_info_t *info, size_t count)
{
    const pmix_value_t *plain = attribute_find(info, count, "pmix.nonpmi");
    world->uses_mpi &= !plain || (plain->type == PMIX_BOOL && !plain->data.flag);
    for (size_t i = 0; i < count; i++)
        world->names_host_file |=
            text_matches(info[i].key, PMIX_HOSTFILE "|" PMIX_ADD_HOST "|" PMIX_ADD_HOSTFILE);
}

static void add_program(struct world *world, const pmix_app_t *given)
{
    const pmix_value_t *directory = attribute_find(given->info, given->ninfo, PMIX_WDIR);
    const pmix_value_t *hosts = attribute_find(given->info, given->ninfo, PMIX_HOST);
    struct program *program = world_add_program(world, hosts ? hosts->data.string : NULL);
    strvec_push(&program->argv, given->cmd);
    if (given->argv && given->argv[0])
        strvec_push_array(&program->argv, given->argv + 1);
    if (given->env)
        strvec_push_array(&program->exports, given->env);
    program->ranks = given->maxprocs;
    program->wdir = xstrdup(directory ? directory->data.string : given->cwd);
    read_directives(world, given->info, given->ninfo);
}

pmix_status_t dynamics_spawn(const pmix_proc_t *rank, const pmix_info_t *info, size_t info_count,
                             const pmix_app_t *programs, size_t count, pmix_spawn_cbfunc_t done,
                             void *argument)
{
    AUTO(world_release) struct world world = {.protocol = MPI_PROTOCOL_PMIX, .uses_mpi = true};
    struct wire wire = {0};
    int parent = jobs_find_address(rank);
    read_directives(&world, info, info_count);
    for (size_t i = 0; i < count; i++) {
        if (!programs[i].cmd || programs[i].maxprocs < 0)
            return PMIX_ERR_BAD_PARAM;
        add_program(&world, &programs[i]);
    }
    wire_int(&wire, &parent);
    world_wire(&wire, &world);
    struct packet packet = request(PACKET_SPAWN, NULL, 0);
    packet.data = wire.written;
    return upcalls_post(
        (struct posted){{.packet = packet}, finish_spawn, {.spawn = done}, argument});
}
