/* The on_ functions run on the library's thread. Each copies what it is given into a struct upcall
 * and posts that, and the main thread later calls its finish_ function. */
#include "launch/pmix/openpmix/upcalls.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "topo/cpuset.h"

/* The library passes no pointer to its upcalls. */
static const struct pmix_order *order;
static int upcall_pipe;

struct posted {
    struct upcall upcall; /* first, so that each can be cast to the other */
    union {
        pmix_op_cbfunc_t operation;
        pmix_modex_cbfunc_t modex;
        pmix_info_cbfunc_t group;
    } done;
    void *argument;
};

static pmix_status_t post(struct posted posted)
{
    struct posted *copy = xcalloc(1, sizeof *copy);
    *copy = posted;
    return fd_write_all(upcall_pipe, &copy, sizeof(struct posted *)) == 0 ? PMIX_SUCCESS
                                                                          : PMIX_ERROR;
}

static void discard(struct upcall *upcall, const struct packet *answer)
{
    (void)answer;
    packet_release(&upcall->packet);
    free(upcall);
}

pmix_proc_t upcalls_name_rank(int rank)
{
    pmix_proc_t name = {.rank = (pmix_rank_t)rank};
    (void)snprintf(name.nspace, sizeof name.nspace, "%s", order->part.name);
    return name;
}

/* A rank's life */

static void finish_news(struct upcall *upcall, const struct packet *answer)
{
    const struct posted *posted = (struct posted *)upcall;
    if (posted->done.operation)
        posted->done.operation(PMIX_SUCCESS, posted->argument);
    discard(upcall, answer);
}

static pmix_status_t post_news(struct rank_news news, pmix_op_cbfunc_t done, void *argument)
{
    return post((struct posted){{true, news, .finish = finish_news}, {done}, argument});
}

static pmix_status_t on_connected(const pmix_proc_t *rank, void *object, pmix_op_cbfunc_t done,
                                  void *argument)
{
    (void)object, (void)done, (void)argument;
    post_news((struct rank_news){(int)rank->rank, RANK_INITIALIZES}, NULL, NULL);
    return PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t on_finalized(const pmix_proc_t *rank, void *object, pmix_op_cbfunc_t done,
                                  void *argument)
{
    (void)object;
    return post_news((struct rank_news){(int)rank->rank, RANK_FINALIZES}, done, argument);
}

/* Open MPI always means the whole job. */
static pmix_status_t on_abort(const pmix_proc_t *rank, void *object, int code, const char *text,
                              pmix_proc_t *targets, size_t count, pmix_op_cbfunc_t done,
                              void *argument)
{
    (void)object, (void)text, (void)targets, (void)count;
    return post_news((struct rank_news){(int)rank->rank, RANK_ABORTS, code}, done, argument);
}

/* Fences, groups and direct modex */

/* NULL if any is no rank of this step. */
static char *list_ranks(const pmix_proc_t *names, size_t count)
{
    AUTO_CPUSET hwloc_bitmap_t ranks = cpuset_create();
    for (size_t i = 0; i < count; i++) {
        const bool is_all = names[i].rank == PMIX_RANK_WILDCARD;
        if (!text_equal(names[i].nspace, order->part.name) ||
            (!is_all && names[i].rank >= (pmix_rank_t)order->job_size))
            return NULL;
        hwloc_bitmap_set_range(ranks, is_all ? 0 : names[i].rank,
                               is_all ? order->job_size - 1 : (int)names[i].rank);
    }
    return count > 0 ? cpuset_format(ranks) : NULL;
}

static char *copy_data(const struct packet *packet)
{
    return memcpy(xcalloc(packet->data.length + 1, 1), strbuf_text(&packet->data),
                  packet->data.length);
}

static void finish_modex(struct upcall *upcall, const struct packet *answer)
{
    const struct posted *posted = (struct posted *)upcall;
    char *data = answer->data.length > 0 ? copy_data(answer) : NULL;
    posted->done.modex(answer->status, data, answer->data.length, posted->argument, free, data);
    discard(upcall, answer);
}

static pmix_status_t on_fence(const pmix_proc_t *ranks, size_t count, const pmix_info_t *info,
                              size_t info_count, char *data, size_t size, pmix_modex_cbfunc_t done,
                              void *argument)
{
    struct packet packet = {PACKET_GATHER, MPI_PROTOCOL_PMIX, list_ranks(ranks, count)};
    (void)info, (void)info_count;
    if (!packet.ranks)
        return PMIX_ERR_NOT_SUPPORTED;
    strbuf_add(&packet.data, data, size);
    return post(
        (struct posted){{.packet = packet, .finish = finish_modex}, {.modex = done}, argument});
}

static pmix_status_t on_direct_modex(const pmix_proc_t *rank, const pmix_info_t *info,
                                     size_t info_count, pmix_modex_cbfunc_t done, void *argument)
{
    const struct packet packet = {PACKET_FETCH, MPI_PROTOCOL_PMIX,
                                  rank->rank == PMIX_RANK_WILDCARD ? NULL : list_ranks(rank, 1)};
    (void)info, (void)info_count;
    if (!packet.ranks)
        return PMIX_ERR_NOT_FOUND;
    return post(
        (struct posted){{.packet = packet, .finish = finish_modex}, {.modex = done}, argument});
}

static void on_fetched(pmix_status_t status, char *data, size_t size, void *argument)
{
    AUTO_FREE struct packet *answer = argument;
    answer->status = status;
    strbuf_add(&answer->data, data, size);
    post((struct posted){{.packet = *answer, .finish = discard}});
}

void openpmix_fetch(const struct packet *request)
{
    struct packet *answer = xcalloc(1, sizeof *answer);
    *answer = (struct packet){PACKET_FETCHED, MPI_PROTOCOL_PMIX, xformat("%d", request->origin),
                              .number = request->number};
    int rank = 0;
    text_to_int(request->ranks, 0, INT_MAX, &rank);
    const pmix_proc_t name = upcalls_name_rank(rank);
    const pmix_status_t status = libpmix.server_dmodex_request(&name, on_fetched, answer);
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

static void finish_group(struct upcall *upcall, const struct packet *answer)
{
    const struct posted *posted = (struct posted *)upcall;
    AUTO_CPUSET hwloc_bitmap_t ranks = cpuset_create();
    hwloc_bitmap_list_sscanf(ranks, answer->ranks);
    pmix_proc_t *members = xcalloc((size_t)hwloc_bitmap_weight(ranks), sizeof *members);
    struct group *group = xcalloc(1, sizeof *group);
    group->members = (pmix_data_array_t){PMIX_PROC, 0, members};
    CPUSET_FOR_EACH (rank, ranks)
        members[group->members.size++] = upcalls_name_rank(rank);
    ATTRIBUTE(&group->attributes, PMIX_GROUP_MEMBERSHIP, PMIX_DATA_ARRAY, darray, &group->members);
    /* From the top, as PRRTE does: Open MPI keeps the lowest for itself. */
    ATTRIBUTE(&group->attributes, PMIX_GROUP_CONTEXT_ID, PMIX_SIZE, size,
              UINT32_MAX - (uint32_t)answer->number);
    if (answer->data.length > 0)
        ATTRIBUTE(&group->attributes, PMIX_GROUP_ENDPT_DATA, PMIX_BYTE_OBJECT, bo,
                  ((pmix_byte_object_t){copy_data(answer), answer->data.length}));
    posted->done.group(PMIX_SUCCESS, group->attributes.items, group->attributes.count,
                       posted->argument, group_destroy, group);
    discard(upcall, answer);
}

/* Making and dissolving a group are fences that have a name. MPI sessions need them. */
static pmix_status_t on_group(pmix_group_operation_t operation, char *name,
                              const pmix_proc_t *ranks, size_t count, const pmix_info_t *info,
                              size_t info_count, pmix_info_cbfunc_t done, void *argument)
{
    struct packet packet = {PACKET_GATHER, MPI_PROTOCOL_PMIX, list_ranks(ranks, count)};
    const pmix_value_t *data = attribute_find(info, info_count, PMIX_GROUP_ENDPT_DATA);
    if (!packet.ranks)
        return PMIX_ERR_NOT_SUPPORTED;
    packet.name = xformat("%d %s", (int)operation, name);
    if (data && data->type == PMIX_BYTE_OBJECT)
        strbuf_add(&packet.data, data->data.bo.bytes, data->data.bo.size);
    return post(
        (struct posted){{.packet = packet, .finish = finish_group}, {.group = done}, argument});
}

/* What is not served gets no answer, so that the rank is stopped before it fails by itself. */

static pmix_status_t on_spawn(const pmix_proc_t *rank, const pmix_info_t *info, size_t info_count,
                              const pmix_app_t *programs, size_t count, pmix_spawn_cbfunc_t done,
                              void *argument)
{
    (void)info, (void)info_count, (void)programs, (void)count, (void)done, (void)argument;
    return post_news((struct rank_news){(int)rank->rank, RANK_SPAWNS}, NULL, NULL);
}

static pmix_status_t on_publish(const pmix_proc_t *rank, const pmix_info_t *info, size_t info_count,
                                pmix_op_cbfunc_t done, void *argument)
{
    (void)info, (void)info_count, (void)done, (void)argument;
    return post_news((struct rank_news){(int)rank->rank, RANK_CONNECTS}, NULL, NULL);
}

static pmix_status_t on_lookup(const pmix_proc_t *rank, char **keys, const pmix_info_t *info,
                               size_t info_count, pmix_lookup_cbfunc_t done, void *argument)
{
    (void)keys, (void)done;
    return on_publish(rank, info, info_count, NULL, argument);
}

pmix_server_module_t *upcalls_open(const struct pmix_order *given, int pipe)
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
        .publish = on_publish,
        .lookup = on_lookup,
        .spawn = on_spawn,
        .group = on_group,
    }};
    order = given;
    upcall_pipe = pipe;
    return &table.module;
}
