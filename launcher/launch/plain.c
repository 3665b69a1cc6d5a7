/* The head chooses the port on which rank 0 is to listen, and numbers the nodes that have ranks. */
#include "launch/plain.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "mpi/span.h"
#include "net/network.h"

enum { MSG_START_RANKS = MSG_OF_LAUNCH_METHOD };

/* In an assignment. */
struct group {
    int node_rank;
    int node_count;
    int master_port;
};

static void group_wire(struct wire *wire, struct group *group)
{
    wire_int(wire, &group->node_rank);
    wire_int(wire, &group->node_count);
    wire_int(wire, &group->master_port);
}

/* The head's side */

struct plain_head {
    const struct launch_step *step;
    struct group group;
    int port_claim;
};

/* The port stays free until rank 0 takes it, so a name keeps other jobs from choosing it too. */
static int claim_port(struct port_range range, int *port, struct error *error)
{
    enum { TRIES = 64 };
    int held[TRIES];
    int claim = -1;
    size_t count = 0;
    while (claim < 0 && count < TRIES &&
           (held[count] = socket_listen_tcp(range, port, error)) >= 0) {
        AUTO_FREE char *name = xformat("@htmpirun/port-%d", *port);
        claim = socket_listen_local(name, error);
        count++;
    }
    while (count > 0)
        fd_close(&held[--count]);
    return claim;
}

static void *create_on_head(const struct launch_step *step, struct error *error)
{
    struct plain_head head = {step, .port_claim = -1};
    if (!step->options->dry_run && !step->options->is_remote_shell &&
        (head.port_claim = claim_port(step->ports, &head.group.master_port, error)) < 0)
        return NULL;
    for (size_t i = 0; i < step->node_count; i++)
        head.group.node_count += step->nodes[i].rank_count > 0;
    return memcpy(xcalloc(1, sizeof head), &head, sizeof head);
}

static void assign(void *state, size_t index, struct wire *launch)
{
    struct plain_head *head = state;
    group_wire(launch, &head->group);
    head->group.node_rank += head->step->nodes[index].rank_count > 0;
}

static void start(void *state)
{
    const struct plain_head *head = state;
    head->step->send(head->step->data, NULL, MSG_START_RANKS, NULL);
}

static void destroy_on_head(void *state)
{
    struct plain_head *head = state;
    fd_close(&head->port_claim);
    free(head);
}

const struct launch_on_head plain_on_head = {create_on_head, assign, start,
                                             .destroy = destroy_on_head};

/* The nodes' side */

struct plain_node {
    struct step_context *step;
    struct ranks *ranks;
    struct group group;
};

/* A device that was granted twice is visible once. */
static int visible_position(const struct gpu_list *gpus, int index)
{
    AUTO_STRVEC struct strvec before = {0};
    for (int i = 0; !text_equal(gpus->items[i].id, gpus->items[index].id); i++)
        strvec_push_unique(&before, gpus->items[i].id);
    return (int)before.count;
}

/* Programs hand LOCAL_RANK to torch.cuda.set_device(), so where ranks see all of the slot's GPUs it
 * has to be the position of the rank's own, even if they outnumber them. */
static void export_torchrun(void *state, const struct rank_context *rank, struct strvec *env)
{
    const struct group *group = &((const struct plain_node *)state)->group;
    const struct assignment *assignment = &rank->step->assignment;
    const struct plan_node *grant = &rank->step->resources.grant;
    const bool names_gpu = grant->gpus_by_local_rank && rank->plan->gpu_count > 0;
    const int local_rank =
        names_gpu ? visible_position(&grant->gpus, rank->plan->gpus[0]) : rank->plan->local_rank;
    env_setf(env, "RANK", "%d", rank->number);
    env_setf(env, "WORLD_SIZE", "%d", assignment->job_size);
    env_setf(env, "LOCAL_RANK", "%d", local_rank);
    env_setf(env, "LOCAL_WORLD_SIZE", "%zu", assignment->plan.count);
    env_setf(env, "GROUP_RANK", "%d", group->node_rank);
    env_setf(env, "GROUP_WORLD_SIZE", "%d", group->node_count);
    env_setf(env, "NODE_RANK", "%d", group->node_rank); /* for Lightning */
    env_set(env, "ROLE_NAME", "default");
    env_setf(env, "ROLE_RANK", "%d", rank->number);
    env_setf(env, "ROLE_WORLD_SIZE", "%d", assignment->job_size);

    /* Libraries take the id for the sign that the processes have been started for them. No agent
     * serves a store, so rank 0 does. */
    env_setf(env, "TORCHELASTIC_RUN_ID", "htmpirun-%s-%d", assignment->master_address,
             group->master_port);
    env_set(env, "TORCHELASTIC_USE_AGENT_STORE", "False");
    env_set(env, "TORCHELASTIC_RESTART_COUNT", "0");
    env_set(env, "TORCHELASTIC_MAX_RESTARTS", "0");
    env_setf(env, "TORCHELASTIC_ERROR_FILE", "%s/error.%d.json",
             rank->step->local->workspace.folder, rank->number);
    env_set_default(env, "TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
    if (!env_get(&assignment->exports, "MASTER_ADDR"))
        env_set(env, "MASTER_ADDR", assignment->master_address);
    if (!env_get(&assignment->exports, "MASTER_PORT"))
        env_setf(env, "MASTER_PORT", "%d", group->master_port);
}

static void *create_on_node(struct step_context *step, struct ranks *ranks)
{
    struct plain_node *node = xcalloc(1, sizeof *node);
    *node = (struct plain_node){step, ranks};
    if (!step->options.is_remote_shell)
        ranks_set_hooks(ranks, &(struct rank_hooks){.set_env = export_torchrun}, node);
    return node;
}

/* Left alone, gloo chooses its network by the host's name, and NCCL takes the first. */
static int prepare(void *state, struct error *error)
{
    struct plain_node *node = state;
    const struct assignment *assignment = &node->step->assignment;
    struct wire launch = wire_reader(assignment->launch.data, assignment->launch.length);
    AUTO_FREE char *interface = network_interfaces_of(&assignment->addresses);
    group_wire(&launch, &node->group);
    if (node->step->options.is_remote_shell) {
        const struct workspace *workspace = &node->step->local->workspace;
        AUTO_FREE char *folder =
            workspace_step_folder(workspace->shared_folders.items[0], node->step->id);
        mpi_span_use_folder(folder, &node->step->env);
    } else if (interface) {
        /* Without the "=", NCCL takes the names for prefixes. */
        if (!env_get(&node->step->resources.fabric.user_mca, "NCCL_SOCKET_IFNAME") &&
            !env_get(&node->step->env, "NCCL_SOCKET_IFNAME"))
            env_setf(&node->step->env, "NCCL_SOCKET_IFNAME", "=%s", interface);
        interface[strcspn(interface, ",")] = '\0';
        env_set_default(&node->step->env, "GLOO_SOCKET_IFNAME", interface);
    }
    return ranks_reserve_descriptors(assignment->plan.count, 3, error);
}

static bool handle_start(void *state, const struct message *message)
{
    const struct plain_node *node = state;
    const struct ranks_state *ranks = ranks_state(node->ranks);
    for (size_t i = ranks->started; i < ranks->count; i++)
        ranks_start(node->ranks, i, (struct rank_launch){.fd = -1});
    return wire_done(message->body);
}

static const struct message_handler NODE_MESSAGES[] = {{MSG_START_RANKS, handle_start}, {0}};

const struct launch_on_node plain_on_node = {create_on_node, .prepare = prepare,
                                             .messages = NODE_MESSAGES, .destroy = free};
