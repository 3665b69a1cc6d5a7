/* The on_ functions run on the library's thread. Each copies what it is given into a struct upcall
 * and posts that. Once the main thread has the answer, the finish_ function runs on the library's
 * thread again. */
#include "launch/pmix/openpmix/upcalls.h"

#include "base/alloc.h"
#include "base/file.h"
#include "launch/pmix/openpmix/jobs.h"
#include "launch/pmix/turns.h"

/* The library passes no pointer to its upcalls. */
static int upcall_pipe;

pmix_status_t upcalls_post(struct posted posted)
{
    struct posted *copy = xcalloc(1, sizeof *copy);
    *copy = posted;
    return fd_write_all(upcall_pipe, &copy, sizeof(struct posted *)) == 0 ? PMIX_SUCCESS
                                                                          : PMIX_ERROR;
}

static void finish(pmix_status_t status, void *argument)
{
    struct posted *posted = argument;
    (void)status;
    if (posted->finish)
        posted->finish(posted);
    packet_release(&posted->upcall.packet);
    packet_release(&posted->answer);
    free(posted);
}

/* Before 6.1, several of the library's callbacks race with its thread. For example, a rank that is
 * quick to close after MPI_Finalize counts as dead, and later fences do not wait for it. To
 * register no resources does nothing but have that thread call us. */
void openpmix_finish(struct upcall *upcall, struct packet *answer)
{
    if (answer) {
        ((struct posted *)upcall)->answer = *answer;
        *answer = (struct packet){0};
    }
    libpmix.server_register_resources(NULL, 0, finish, upcall);
}

/* A rank's life */

static void finish_news(const struct posted *posted)
{
    posted->done.operation(PMIX_SUCCESS, posted->argument);
}

static pmix_status_t post_news(const pmix_proc_t *rank, enum rank_event event, int code,
                               pmix_op_cbfunc_t done, void *argument)
{
    const struct rank_news news = {(int)rank->rank, event, code, jobs_find_world(rank)};
    return upcalls_post((struct posted){
        {true, news, jobs_find_address(rank)}, done ? finish_news : NULL, {done}, argument});
}

static pmix_status_t on_connected(const pmix_proc_t *rank, void *object, pmix_op_cbfunc_t done,
                                  void *argument)
{
    (void)object, (void)done, (void)argument;
    turns_note_join(rank->nspace);
    post_news(rank, RANK_INITIALIZES, 0, NULL, NULL);
    return PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t on_finalized(const pmix_proc_t *rank, void *object, pmix_op_cbfunc_t done,
                                  void *argument)
{
    (void)object;
    return post_news(rank, RANK_FINALIZES, 0, done, argument);
}

/* Open MPI always means the whole job. */
static pmix_status_t on_abort(const pmix_proc_t *rank, void *object, int code, const char *text,
                              pmix_proc_t *targets, size_t count, pmix_op_cbfunc_t done,
                              void *argument)
{
    (void)object, (void)text, (void)targets, (void)count;
    return post_news(rank, RANK_ABORTS, code, done, argument);
}

/* Fences, groups and direct modex */

static char *copy_data(const struct packet *packet)
{
    return memcpy(xcalloc(packet->data.length + 1, 1), strbuf_text(&packet->data),
                  packet->data.length);
}

static void finish_modex(const struct posted *posted)
{
    const struct packet *answer = &posted->answer;
    char *data = answer->data.length > 0 ? copy_data(answer) : NULL;
    posted->done.modex(answer->status, data, answer->data.length, posted->argument, free, data);
}

static pmix_status_t on_fence(const pmix_proc_t *ranks, size_t count, const pmix_info_t *info,
                              size_t info_count, char *data, size_t size, pmix_modex_cbfunc_t done,
                              void *argument)
{
    struct packet packet = {PACKET_GATHER, MPI_PROTOCOL_PMIX};
    (void)info, (void)info_count;
    if (!jobs_address(&packet, ranks, count))
        return PMIX_ERR_NOT_SUPPORTED;
    if (ranks->rank == PMIX_RANK_WILDCARD)
        turns_note_fence(ranks->nspace);
    strbuf_add(&packet.data, data, size);
    return upcalls_post(
        (struct posted){{.packet = packet}, finish_modex, {.modex = done}, argument});
}

static pmix_status_t on_direct_modex(const pmix_proc_t *rank, const pmix_info_t *info,
                                     size_t info_count, pmix_modex_cbfunc_t done, void *argument)
{
    struct packet packet = {PACKET_FETCH, MPI_PROTOCOL_PMIX};
    (void)info, (void)info_count;
    if (rank->rank == PMIX_RANK_WILDCARD || !jobs_address(&packet, rank, 1))
        return PMIX_ERR_NOT_FOUND;
    return upcalls_post(
        (struct posted){{.packet = packet}, finish_modex, {.modex = done}, argument});
}

static void on_fetched(pmix_status_t status, char *data, size_t size, void *argument)
{
    AUTO_FREE struct packet *answer = argument;
    answer->status = status;
    strbuf_add(&answer->data, data, size);
    upcalls_post((struct posted){{.packet = *answer}});
}

void openpmix_fetch(const struct packet *request)
{
    struct packet *answer = xcalloc(1, sizeof *answer);
    *answer = (struct packet){PACKET_ANSWER, MPI_PROTOCOL_PMIX, xformat("%d", request->origin),
                              .number = request->number};
    AUTO_FREE pmix_proc_t *name = jobs_expand(request->name).array;
    const pmix_status_t status = jobs_find_address(name) < 0
                                     ? PMIX_ERR_NOT_FOUND
                                     : libpmix.server_dmodex_request(name, on_fetched, answer);
    if (status != PMIX_SUCCESS)
        on_fetched(status, NULL, 0, answer);
}

/* What the library is told of a new group. It takes the data over, and then has the rest freed. */
struct group {
    struct attributes attributes;
    pmix_data_array_t members;
};

static void group_destroy(void *data)
{
    struct group *group = data;
    free(group->attributes.items);
    free(group->members.array);
    free(group);
}

static void finish_group(const struct posted *posted)
{
    const struct packet *answer = &posted->answer;
    struct group *group = xcalloc(1, sizeof *group);
    group->members = jobs_expand(answer->name);
    ATTRIBUTE(&group->attributes, PMIX_GROUP_MEMBERSHIP, PMIX_DATA_ARRAY, darray, &group->members);
    /* From the top, as PRRTE does: Open MPI keeps the lowest for itself. */
    ATTRIBUTE(&group->attributes, PMIX_GROUP_CONTEXT_ID, PMIX_SIZE, size,
              UINT32_MAX - (uint32_t)answer->number);
    if (answer->data.length > 0)
        ATTRIBUTE(&group->attributes, PMIX_GROUP_ENDPT_DATA, PMIX_BYTE_OBJECT, bo,
                  ((pmix_byte_object_t){copy_data(answer), answer->data.length}));
    posted->done.group(PMIX_SUCCESS, group->attributes.items, group->attributes.count,
                       posted->argument, group_destroy, group);
}

/* Making and dissolving a group are fences that have a name. MPI sessions need them. */
static pmix_status_t on_group(pmix_group_operation_t operation, char *name,
                              const pmix_proc_t *ranks, size_t count, const pmix_info_t *info,
                              size_t info_count, pmix_info_cbfunc_t done, void *argument)
{
    struct packet packet = {PACKET_GATHER, MPI_PROTOCOL_PMIX};
    const pmix_value_t *data = attribute_find(info, info_count, PMIX_GROUP_ENDPT_DATA);
    /* For a group of one host the library calls twice, and has forgotten it by our second answer.
     */
    if (operation == PMIX_GROUP_DESTRUCT && attribute_find(info, info_count, PMIX_GROUP_LOCAL_ONLY))
        return PMIX_OPERATION_SUCCEEDED;
    if (!jobs_address(&packet, ranks, count))
        return PMIX_ERR_NOT_SUPPORTED;
    AUTO_FREE char *members = packet.name;
    packet.name = xformat("%s|%d %s", members, (int)operation, name);
    if (data && data->type == PMIX_BYTE_OBJECT)
        strbuf_add(&packet.data, data->data.bo.bytes, data->data.bo.size);
    return upcalls_post(
        (struct posted){{.packet = packet}, finish_group, {.group = done}, argument});
}

pmix_server_module_t *upcalls_open(int pipe)
{
    /* A newer library copies a longer table, so zeros must follow. */
    static union {
        pmix_server_module_t module;
        void *room[128];
    } table = {{
        .client_connected = on_connected,
        .client_finalized = on_finalized,
        .abort = on_abort,
        .fence_nb = on_fence,
        .direct_modex = on_direct_modex,
        .publish = dynamics_publish,
        .lookup = dynamics_look_up,
        .unpublish = dynamics_unpublish,
        .spawn = dynamics_spawn,
        .connect = dynamics_connect,
        .disconnect = dynamics_connect,
        .group = on_group,
    }};
    upcall_pipe = pipe;
    return &table.module;
}
