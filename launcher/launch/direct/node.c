/* The direct method on a node: it starts the servers and the ranks, and keeps track of which ranks
 * are between MPI_Init and MPI_Finalize. */
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/proc.h"
#include "launch/direct/children.h"
#include "launch/direct/direct.h"
#include "launch/direct/vertex.h"
#include "launch/foreign_sockets.h"
#include "launch/mpi_node.h"
#include "launch/mpi_process.h"
#include "launch/pmi/server.h"
#include "launch/pmix/helper.h"

enum phase { BEFORE_INIT, IN_MPI, AFTER_FINALIZE };

struct direct_node {
    struct step_context *step;
    struct ranks *ranks;
    struct direct_part part;
    struct mpi_node mpi;
    struct vertex *vertex;      /* NULL until it is prepared */
    struct pmi_server *pmi;     /* or NULL */
    struct pmix_helper *helper; /* on a leader; or NULL */
    struct link *from_helper;   /* of its host; or NULL */
    int pmix_port;
    struct error pmix_failure; /* why the helper serves nothing, if it does not */
    enum phase *phases;        /* by rank */
    pid_t *pmix_clients;       /* by rank; 0 where none was found */
    bool speaks_pmix;          /* some rank does */
    struct children children;
    struct attendance_node *attendance;
    bool is_contained; /* a rank has entered a container of which the launcher knew nothing */
};

static const char CONTAINER_ADVICE[] =
    "the ranks have entered a user namespace, as in a container, "
    "where they cannot share memory as usual; give --container yes";

/* Open MPI 4.1 would hang there at its first large message. The others fail or manage. */
static void check_container(struct direct_node *node, size_t index)
{
    const struct step_context *step = node->step;
    AUTO(mpi_process_release) struct mpi_process process = {0};
    struct error error;
    node->is_contained = step->may_enter_container && !step->assignment.sharing.has_containers &&
                         node->part.host.count > 1 &&
                         mpi_process_find(&process, ranks_process(node->ranks, index), NULL) &&
                         mpi_process_is_in_other_container(&process);
    error_set(&error, "%s", CONTAINER_ADVICE);
    if (node->is_contained && process.is_open_mpi_4)
        ranks_fail(node->ranks, CAUSE_CERTAIN, &error);
}

static void take_init(struct direct_node *node, enum mpi_protocol protocol, size_t index, int rank)
{
    struct error error;
    if (node->phases[index] == IN_MPI) {
        error_set_status(&error, 1,
                         "rank %d began a second MPI program before its first had called "
                         "MPI_Finalize%s; see whether the first has failed, or else start the "
                         "second without the variables that begin with PMI and OMPI",
                         rank, protocol == MPI_PROTOCOL_PMI ? " and exited" : "");
        ranks_abort(node->ranks, index, CAUSE_RANK_EXIT, &error);
        return;
    }
    node->phases[index] = IN_MPI;
    node->speaks_pmix = protocol == MPI_PROTOCOL_PMIX;
    if (attendance_note_join(node->attendance, index, (int)protocol, node->speaks_pmix))
        check_container(node, index);
    if (node->speaks_pmix)
        node->pmix_clients[index] =
            foreign_sockets_hurry(ranks_process(node->ranks, index), node->pmix_port);
}

static void take_news(struct direct_node *node, enum mpi_protocol protocol,
                      const struct rank_news *news)
{
    const size_t index = assignment_index(&node->step->assignment, news->rank);
    struct error error;
    if (news->event == RANK_SPEAKS_OTHERWISE) {
        error_set(&error,
                  "rank %d speaks another protocol than PMI-1, which a direct launch does "
                  "not serve; use --launch mpirun",
                  news->rank);
        ranks_fail(node->ranks, CAUSE_CERTAIN, &error);
    } else if (news->world != 0) {
        children_take_news(&node->children, news);
    } else if (news->event == RANK_INITIALIZES) {
        take_init(node, protocol, index, news->rank);
    } else if (news->event == RANK_WAITS) {
        attendance_note_join(node->attendance, index, (int)protocol, true);
    } else if (news->event == RANK_FINALIZES) {
        node->phases[index] = AFTER_FINALIZE;
    } else {
        const enum cause cause = mpi_node_describe_abort(protocol, news->rank, news->code, &error);
        ranks_abort(node->ranks, index, cause, &error);
    }
}

static int number_of(const struct direct_node *node, size_t index)
{
    return assignment_rank(&node->step->assignment, index);
}

static void on_pmi_world(void *data, struct world *world)
{
    children_start(&((struct direct_node *)data)->children, world, NULL);
}

static void on_pmi_news(void *data, const struct rank_news *news)
{
    take_news(data, MPI_PROTOCOL_PMI, news);
}

static struct rank_end on_rank_end(void *data, size_t index)
{
    struct direct_node *node = data;
    if (node->pmi)
        pmi_server_drain(node->pmi, 0, number_of(node, index));
    if (node->is_contained && ranks_process(node->ranks, index)->wait_status != 0)
        forwarder_warn(ranks_forwarder(node->ranks), CONTAINER_ADVICE);
    node->is_contained = false;
    if (node->pmix_failure.status && node->phases[index] == BEFORE_INIT && node->part.node == 0 &&
        attendance_has_seen_mpi(node->attendance)) {
        AUTO_FREE char *text =
            xformat("if the program uses Open MPI, its ranks could not find each "
                    "other: %s",
                    node->pmix_failure.text);
        forwarder_warn(ranks_forwarder(node->ranks), text);
        node->pmix_failure.status = 0;
    }
    return (struct rank_end){.is_unfinalized = node->phases[index] == IN_MPI};
}

/* The PMIx server hears of a closed connection too late, so there the process is looked at. */
static bool has_left_mpi(void *data, size_t index)
{
    const struct direct_node *node = data;
    const pid_t client = node->pmix_clients[index];
    if (node->phases[index] != IN_MPI)
        return false;
    if (!node->speaks_pmix)
        return !pmi_server_is_connected(node->pmi, number_of(node, index));
    return client > 0 && (proc_is_exiting(client) || getpgid(client) < 0);
}

static void on_success(void *data, size_t index)
{
    struct direct_node *node = data;
    attendance_note_end(node->attendance, index);
}

static void on_tolerated(void *data, size_t index)
{
    struct direct_node *node = data;
    if (node->pmi && node->phases[index] == IN_MPI)
        pmi_server_stand_in(node->pmi, 0, number_of(node, index));
    on_success(node, index);
}

/* `changes` are what the PMIx server has for the rank. */
static void start_rank(struct direct_node *node, size_t index, struct strvec *changes)
{
    const struct step_context *step = node->step;
    const int number = number_of(node, index);
    const struct rank_context rank = {.step = step,
                                      .number = number,
                                      step->assignment.job_size,
                                      .command = step_context_command(step, number)};
    direct_part_export(&node->part, node->part.protocols, &rank, &step->assignment.programs,
                       (struct rank_range[]){node->part.host, node->part.dev_shm}, changes);
    AUTO_CLOSE int pmi_fd = node->pmi ? pmi_server_admit(node->pmi, 0, number,
                                                         ranks_process(node->ranks, index), changes)
                                      : -1;
    ranks_start(node->ranks, index, mpi_node_launch(changes, pmi_fd, node->mpi.folder_fd));
}

/* `variables` has those of the PMIx server, which are one strvec for each rank; or is NULL. */
static void start_ranks(struct direct_node *node, struct wire *variables)
{
    const struct ranks_state *ranks = ranks_state(node->ranks);
    for (size_t i = ranks->started; i < ranks->count; i++) {
        AUTO_STRVEC struct strvec changes = {0};
        if (variables)
            wire_strvec(variables, &changes);
        node->pmix_port = foreign_sockets_find_port(&changes);
        if (!variables || !variables->failed)
            start_rank(node, i, &changes);
    }
}

static bool handle_start(void *state, const struct message *message)
{
    struct direct_node *node = state;
    if (!node->vertex || ranks_state(node->ranks)->stopping)
        return wire_done(message->body);
    vertex_start(node->vertex);
    if (!(node->part.protocols & MPI_PROTOCOL_PMIX))
        start_ranks(node, NULL);
    else if (node->part.branch_count > 0 && !node->helper)
        node->helper = pmix_helper_start(node->step, node->ranks, &node->part, &node->mpi);
    return wire_done(message->body);
}

static bool handle_server_ready(void *state, const struct message *message)
{
    start_ranks(state, message->body);
    return wire_done(message->body);
}

static bool handle_server_spawns(void *state, const struct message *message)
{
    struct direct_node *node = state;
    AUTO(world_release) struct world world = {0};
    world_wire(message->body, &world);
    if (message->body->failed || !world.origin || world.programs.count == 0 ||
        world.protocol != MPI_PROTOCOL_PMIX)
        return false;
    children_start(&node->children, &world, message->body);
    return wire_done(message->body);
}

static bool handle_server_failed(void *state, const struct message *message)
{
    struct direct_node *node = state;
    bool is_fatal = false;
    wire_error(message->body, &node->pmix_failure);
    wire_bool(message->body, &is_fatal);
    if (wire_done(message->body) && is_fatal)
        ranks_fail(node->ranks, CAUSE_CERTAIN, &node->pmix_failure);
    return wire_done(message->body);
}

static bool handle_pmix_news(void *state, const struct message *message)
{
    struct direct_node *node = state;
    struct rank_news news = {0};
    rank_news_wire(message->body, &news);
    const size_t index = assignment_index(&node->step->assignment, news.rank);
    if (!wire_done(message->body) || (news.world == 0 && index >= ranks_state(node->ranks)->count))
        return false;
    take_news(node, MPI_PROTOCOL_PMIX, &news);
    link_reply(node->from_helper, message, NULL);
    return true;
}

static bool on_helper_message(void *state, const struct message *message)
{
    static const struct message_handler own[] = {
        {MSG_SERVER_READY, handle_server_ready},
        {MSG_SERVER_FAILED, handle_server_failed},
        {MSG_SERVER_SPAWNS, handle_server_spawns},
        {MSG_RANK_NEWS, handle_pmix_news},
        {0},
    };
    const struct direct_node *node = state;
    message_fn *handle = message_find(own, message->type);
    if (message->type == MSG_PIECE)
        return vertex_receive(node->vertex, node->from_helper, message);
    return handle && handle(state, message);
}

/* The helper's end is for its parent to report. */
static bool greet(void *state, struct channel *channel, const struct message *message)
{
    static const struct link_handler handler = {on_helper_message};
    struct direct_node *node = state;
    if (!node->vertex || message->type != MSG_SERVER_HELLO)
        return node->vertex && vertex_greet(node->vertex, channel, message);
    if (node->from_helper)
        return false;
    node->from_helper = link_create(channel, 0, &handler, node);
    return true;
}

static bool handle_call_parent(void *state, const struct message *message)
{
    const struct direct_node *node = state;
    return !node->vertex || vertex_call_parent(node->vertex, message);
}

static bool handle_piece(void *state, const struct message *message)
{
    const struct direct_node *node = state;
    return !node->vertex || vertex_receive(node->vertex, node->step->head, message);
}

static void *create(struct step_context *step, struct ranks *ranks)
{
    struct direct_node *node = xcalloc(1, sizeof *node);
    *node =
        (struct direct_node){step, ranks, .mpi.folder_fd = -1,
                             .phases = xcalloc(step->assignment.plan.count, sizeof(enum phase)),
                             .pmix_clients = xcalloc(step->assignment.plan.count, sizeof(pid_t))};
    ranks_set_hooks(ranks,
                    &(struct rank_hooks){NULL, on_rank_end, on_success, on_tolerated, has_left_mpi},
                    node);
    return node;
}

static int prepare(void *state, struct error *error)
{
    struct direct_node *node = state;
    struct step_context *step = node->step;
    struct wire launch = wire_reader(step->assignment.launch.data, step->assignment.launch.length);
    direct_part_wire(&launch, &node->part);
    if (!wire_done(&launch))
        return error_set(error, "the head's plan makes no sense; install one version on all hosts");
    const int protocols = node->part.protocols;
    const size_t count = step->assignment.plan.count;
    mpi_node_init(&node->mpi, step, protocols);
    mpi_direct_settings(protocols, &node->mpi.context, &step->settings);
    if (ranks_reserve_descriptors(count + node->part.branch_count, 4, error) < 0)
        return -1;
    node->attendance = attendance_create(step, node->ranks, true);
    node->vertex = vertex_create(step, node->ranks, &node->part);
    if (protocols & MPI_PROTOCOL_PMI)
        node->pmi = pmi_server_create(&(struct pmi_service){step, node->ranks, &node->part,
                                                            vertex_exchange(node->vertex),
                                                            on_pmi_news, on_pmi_world, node});
    node->children =
        (struct children){step, node->ranks, &node->part, node->pmi, node->mpi.folder_fd};
    children_init(&node->children);
    return 0;
}

/* Only then is the PMIx library sure to be waiting for nothing. */
static bool has_ended_well(const struct direct_node *node)
{
    return node->from_helper && !node->pmix_failure.status && !ranks_state(node->ranks)->stopping &&
           !node->step->assignment.keeps_going;
}

static void destroy(void *state)
{
    struct direct_node *node = state;
    pmix_helper_finish(node->helper, node->step, has_ended_well(node));
    attendance_destroy(node->attendance);
    children_release(&node->children);
    pmi_server_destroy(node->pmi);
    vertex_destroy(node->vertex);
    link_destroy(node->from_helper);
    mpi_node_release(&node->mpi);
    direct_part_release(&node->part);
    free(node->phases);
    free(node->pmix_clients);
    free(node);
}

static const struct message_handler MESSAGES[] = {
    {MSG_DIRECT_START, handle_start},
    {MSG_CALL_PARENT, handle_call_parent},
    {MSG_PIECE, handle_piece},
    {0},
};

const struct launch_on_node direct_on_node = {create, prepare, MESSAGES, greet, .destroy = destroy};
