/* The mpirun method on the head: it says which node runs which daemon, and learns from mpirun how
 * the step has ended.
 *
 * Only mpirun knows whether a rank has called MPI_Abort, and it may not have heard
 * yet when the rank is gone. So once Open MPI's ranks have ended, the head *probes*: the failed
 * rank's proxy exits with a status that the rank did not have. That reaches mpirun behind any
 * abort, and mpirun exits with whichever came first. No part of this depends on how long it takes.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "cli/say.h"
#include "launch/mpirun/diagnose.h"
#include "launch/mpirun/mpirun.h"
#include "launch/mpirun/roster.h"
#include "topo/cpuset.h"

enum {
    PROBE_STATUS = 198,
    MAX_LISTED_RANKS = 100000, /* so that their CPU lists fit in a message */
};

struct mpirun_head {
    const struct launch_step *step;
    const struct mpi_runtime *runtime;
    struct mpi_map map;
    const struct launch_node **daemon_nodes; /* by daemon group */
    bool is_running;
    bool all_started;
    bool is_awaited;
    struct attendance_head attendance;
    int probe_status;       /* or 0 */
    struct strbuf withheld; /* what mpirun has said since the probe */
    struct mpirun_end end;
};

static void send_to(const struct mpirun_head *head, const struct launch_node *node, int type,
                    const struct wire *body)
{
    head->step->send(head->step->data, node, type, body);
}

static void fail(const struct mpirun_head *head, enum cause cause, const struct error *error)
{
    head->step->fail(
        head->step->data,
        &(struct failure){cause, head->step->nodes[0].identity->number, -1, .error = *error});
}

/* Hydra starts spawned processes itself, outside the launcher's care. It ends the job when a rank's
 * connection closes. */
static int check_options(const struct launch_step *step, const struct mpi_runtime *runtime,
                         struct error *error)
{
    const bool is_hydra = runtime->is_hydra;
    const char *what = !is_hydra && step->options->spawn == SPAWN_YES ? "--spawn yes"
                       : is_hydra && step->options->keep_going        ? "--keep-going"
                       : is_hydra && step->order.count > 0            ? "this order of ranks"
                                                                      : NULL;
    if (!what)
        return 0;
    return error_set_status(
        error, STATUS_USAGE,
        "%s takes a direct launch, but mpirun is used, since %s; remove that cause", what,
        step->layout->launch_reason);
}

static void *create(const struct launch_step *step, struct error *error)
{
    const struct mpi_runtime *runtime = mpi_runtime_of(step->mpi);
    if (check_options(step, runtime, error) < 0)
        return NULL;
    struct mpirun_head *head = xcalloc(1, sizeof *head);
    *head = (struct mpirun_head){
        step,
        runtime,
        {xcalloc(step->node_count, sizeof(int)), .rank_count = step->layout->rank_count},
        xcalloc(step->node_count, sizeof(struct launch_node *)),
        .attendance = {step},
        .end = {runtime, -1, MPI_DIAGNOSIS_INIT, -1},
    };
    head->map.program_sizes = xcalloc(step->programs->count, sizeof(int));
    for (size_t i = 0; i < step->programs->count; i++)
        head->map.program_sizes[head->map.program_count++] = step->programs->items[i].ranks;
    return head;
}

static bool share_daemon(const struct mpirun_head *head, const struct launch_node *a,
                         const struct launch_node *b)
{
    return a->sharing == b->sharing &&
           (a->sharing->one_dev_shm || !head->runtime->needs_one_dev_shm);
}

/* The first node of those that share a daemon runs it, if they have ranks. */
static void assign(void *state, size_t index, struct wire *launch)
{
    struct mpirun_head *head = state;
    const struct launch_node *first = &head->step->nodes[index];
    struct roster roster = {head->step->mpi, .order = head->step->order};
    const bool leads = index == 0 || !share_daemon(head, first - 1, first);
    while (leads && index + roster.count < head->step->node_count &&
           (roster.count == 0 || share_daemon(head, first, first + roster.count)))
        roster.count++;

    AUTO_FREE struct route *routes = roster.routes = xcalloc(roster.count, sizeof *routes);
    int size = 0;
    for (size_t i = 0; i < roster.count; i++) {
        const struct launch_node *node = &first[i];
        routes[i] = (struct route){node->first_position, node->rank_count, node->identity->socket};
        size += node->rank_count;
    }
    roster_wire(launch, &roster);
    if (size == 0)
        return;
    head->map.share_sizes[head->map.share_count] = size;
    head->daemon_nodes[head->map.share_count++] = first;
}

static void list_places(struct mpi_map *map, const struct layout *layout)
{
    for (size_t h = 0; h < layout->host_count; h++) {
        const struct plan *plan = &layout->hosts[h].plan;
        for (size_t i = 0; i < plan->count; i++) {
            const struct rank_plan *rank = &plan->ranks[i];
            if (!rank->pinned || map->rank_count > MAX_LISTED_RANKS) {
                strvec_release(&map->cores);
                strvec_release(&map->cpus);
                return;
            }
            strvec_push(&map->cores, rank->logical_cores ? rank->logical_cores : "");
            if (!layout->hides_cpus)
                strvec_push_owned(&map->cpus, cpuset_format(rank->cpus));
        }
    }
}

static void start(void *state)
{
    struct mpirun_head *head = state;
    AUTO_WIRE struct wire body = {0};
    list_places(&head->map, head->step->layout);
    struct mpi_map map = head->map;
    map.order = head->step->order;
    mpi_map_wire(&body, &map);
    send_to(head, &head->step->nodes[0], MSG_START_MPIRUN, &body);
    head->is_running = true;
}

static bool handle_agent(void *state, const struct message *message)
{
    const struct mpirun_head *head = state;
    AUTO_STRVEC struct strvec words = {0};
    AUTO_STRVEC struct strvec arguments = {0};
    struct error error = {0};
    int group = 0;
    wire_strvec(message->body, &words);
    if (mpi_parse_daemon_command(&words, &group, &arguments, &error) < 0) {
        fail(head, CAUSE_CERTAIN, &error);
        return true;
    }
    if (!wire_done(message->body) || (size_t)group >= head->map.share_count)
        return false;
    AUTO_WIRE struct wire body = {0};
    wire_strvec(&body, &arguments);
    send_to(head, head->daemon_nodes[group], MSG_START_DAEMON, &body);
    return true;
}

static void on_all_started(void *state)
{
    struct mpirun_head *head = state;
    head->all_started = true;
    send_to(head, NULL, MSG_ALL_STARTED, NULL);
}

static bool handle_first_success(void *state, const struct message *message)
{
    struct mpirun_head *head = state;
    int rank = 0;
    wire_range(message->body, &rank, 0, head->map.rank_count - 1);
    if (wire_done(message->body) && head->end.first_to_succeed < 0)
        head->end.first_to_succeed = rank;
    return wire_done(message->body);
}

static bool handle_attendance(void *state, const struct message *message)
{
    struct mpirun_head *head = state;
    const bool has_asked = head->attendance.has_heard[ATTENDANCE_ABSENT];
    const bool is_understood = attendance_receive(&head->attendance, message);
    if (!has_asked && head->attendance.has_heard[ATTENDANCE_ABSENT])
        send_to(head, NULL, MSG_ROLL_CALL, NULL);
    return is_understood;
}

static bool handle_mpirun_ended(void *state, const struct message *message)
{
    struct mpirun_head *head = state;
    int wait_status = 0;
    wire_int(message->body, &wait_status);
    head->is_running = false;
    if (WIFEXITED(wait_status))
        head->end.status = WEXITSTATUS(wait_status);
    AUTO_FREE char *end = child_describe_end(wait_status);
    struct error error;
    error_set(&error, "mpirun %s%s; see any messages above", end,
              head->all_started ? "" : " before it had started all ranks");
    if (wait_status == 0) /* a MSG_STARTED may be on its way, so each node checks its own ranks */
        send_to(head, NULL, MSG_MPIRUN_GONE, NULL);
    else
        fail(head, WIFSIGNALED(wait_status) && !head->probe_status ? CAUSE_CERTAIN : CAUSE_RUNTIME,
             &error);
    return wire_done(message->body);
}

static void drop_lines_with(struct strbuf *text, const char *noise)
{
    AUTO_STRBUF struct strbuf all = *text;
    *text = (struct strbuf){0};
    for (size_t at = 0, length = 0; at < all.length; at += length) {
        const char *newline = memchr(all.data + at, '\n', all.length - at);
        length = newline ? (size_t)(newline - all.data) + 1 - at : all.length - at;
        if (!memmem(all.data + at, length, noise, strlen(noise)))
            strbuf_add(text, all.data + at, length);
    }
}

static void filter_errors(void *state, struct strbuf *bytes)
{
    struct mpirun_head *head = state;
    if (head->runtime->noise)
        drop_lines_with(bytes, head->runtime->noise);
    if (head->runtime->read_errors)
        head->runtime->read_errors(bytes, &head->end.said);
    if (head->probe_status || (head->runtime->is_hydra && head->is_awaited)) {
        strbuf_add(&head->withheld, bytes->data, bytes->length);
        strbuf_release(bytes);
    }
}

static void release_proxies(const struct mpirun_head *head, int rank, int status)
{
    AUTO_WIRE struct wire body = {0};
    wire_int(&body, &rank);
    wire_int(&body, &status);
    send_to(head, NULL, MSG_RELEASE, &body);
}

/* mpirun is waited for if it is bound to exit, and its exit has something to tell. Hydra's exits at
 * once for an abort, and otherwise only when all proxies have. */
static void finish(void *state)
{
    struct mpirun_head *head = state;
    attendance_judge(&head->attendance);
    const struct failure surest = failures_choose(head->step->failures);
    head->end.has_ended_job = !head->is_running;
    head->is_awaited =
        surest.cause == CAUSE_NONE || (surest.cause != CAUSE_CERTAIN && head->all_started &&
                                       !head->attendance.has_heard[ATTENDANCE_JOINED]);
    if (!head->is_running || !head->is_awaited)
        return;
    if (head->runtime->is_hydra ||
        (surest.cause == CAUSE_NONE && head->step->options->keep_going)) {
        release_proxies(head, -1, 0);
    } else if (surest.cause == CAUSE_RANK_EXIT &&
               !failures_find(head->step->failures, CAUSE_RUNTIME, 0)) {
        head->probe_status = PROBE_STATUS + (surest.error.status == PROBE_STATUS);
        release_proxies(head, surest.rank, head->probe_status);
    }
}

static bool is_finishing(const void *state)
{
    const struct mpirun_head *head = state;
    return head->is_running && head->is_awaited &&
           !failures_find(head->step->failures, CAUSE_CERTAIN, 0);
}

static bool has_only_echoed_probe(const struct mpirun_head *head)
{
    return head->probe_status && head->end.status == head->probe_status;
}

static void last_words(void *state, struct strbuf *text)
{
    const struct mpirun_head *head = state;
    if (!has_only_echoed_probe(head) &&
        !(head->runtime->is_hydra && head->step->failures->count > 0))
        strbuf_add(text, head->withheld.data, head->withheld.length);
    if (head->is_running && head->step->failures->count == 0)
        say_into(text, "every rank has succeeded, but mpirun did not exit and was killed, "
                       "with any process that it had started itself");
}

static struct failure conclude(const void *state)
{
    const struct mpirun_head *head = state;
    struct mpirun_end end = head->end;
    if (has_only_echoed_probe(head) || !head->all_started)
        end.status = -1;
    struct failure failure = head->attendance.has_heard[ATTENDANCE_JOINED]
                                 ? failures_choose(head->step->failures)
                                 : mpirun_diagnose(head->step->failures, &end);
    if (failure.cause && end.said.has_refused_spawn)
        error_set(&failure.error,
                  "a rank spawns processes, which takes a direct launch, but mpirun is used, since "
                  "%s; remove that cause, or give --spawn yes",
                  head->step->layout->launch_reason);
    return failure;
}

static void destroy(void *state)
{
    struct mpirun_head *head = state;
    mpi_map_release(&head->map);
    strbuf_release(&head->withheld);
    free(head->daemon_nodes);
    free(head);
}

static const struct message_handler MESSAGES[] = {
    {MSG_AGENT, handle_agent},
    {MSG_FIRST_SUCCESS, handle_first_success},
    {MSG_MPIRUN_ENDED, handle_mpirun_ended},
    {MSG_ATTENDANCE, handle_attendance},
    {0},
};

const struct launch_on_head mpirun_on_head = {
    create,           assign,       start,      on_all_started, MESSAGES, filter_errors,
    .finish = finish, is_finishing, last_words, conclude,       destroy};
