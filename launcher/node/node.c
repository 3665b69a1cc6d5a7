#include "node/node.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "net/dial.h"
#include "net/network.h"
#include "node/resources.h"
#include "node/step.h"

void invitation_wire(struct wire *wire, struct invitation *invitation)
{
    wire_bytes(wire, &invitation->secret, sizeof invitation->secret);
    wire_string(wire, &invitation->socket);
    wire_strvec(wire, &invitation->addresses);
    wire_range(wire, &invitation->port, 0, UINT16_MAX);
}

void invitation_release(struct invitation *invitation)
{
    free(invitation->socket);
    strvec_release(&invitation->addresses);
    *invitation = (struct invitation){0};
}

static void report_settled(void *data)
{
    struct node *node = data;
    const struct setup_result *setup = node->setup ? setup_result(node->setup) : NULL;
    if (!node->unfit.status && setup)
        node->unfit = setup->error;
    if (node->unfit.status) {
        AUTO_WIRE struct wire body = {0};
        wire_error(&body, &node->unfit);
        channel_send(node->head, MSG_UNFIT, &body);
    } else if (knobs_are_ready(&node->knobs) && (setup || !node->setup)) {
        if (setup) {
            env_apply(&node->env, &setup->env_changes);
            env_apply(&node->user_env, &setup->env_changes);
            node->limits = setup->limits;
        }
        channel_send(node->head, MSG_SETTLED, NULL);
    }
}

static void start_settling(struct node *node)
{
    const char *path = env_get(&node->env, "PATH");
    node->path_before_setup = xstrdup(path ? path : "");
    knobs_fetch(&node->knobs, node->loop, &node->env, report_settled, node);
    const struct setup_request request = {node->options->setup, node->workspace.self, &node->env,
                                          &node->user_env, &node->limits};
    if (request.file)
        node->setup = setup_start(node->loop, &request, report_settled, node, &node->unfit);
}

/* Before there are ranks, a signal that is only meant for them must not end the node. */
static void ignore_until_caught(const struct node *node, int number)
{
    if (!node_read_signal(node, number, false).stops)
        (void)signal(number, SIG_IGN);
}

int node_init(struct node *node, int number, const struct options *options,
              const struct strvec *env, struct error *error)
{
    node->options = options;
    node->limits = rlimits_of_self();
    strvec_extend(&node->env, env);
    if (workspace_create(&node->workspace, env, error) < 0)
        return -1;
    node->loop = loop_create(node->workspace.janitor, error);
    if (!node->loop)
        return -1;
    survey_identity(&node->identity, number, &node->workspace);

    node->in_job = slot_is_job(env);
    if (node->in_job && !node->unfit.status)
        slot_read(&node->slot, env, &node->unfit);
    ignore_until_caught(node, SIGUSR1);
    ignore_until_caught(node, SIGUSR2);
    strvec_extend(&node->identity.stream_files, &node->slot.stream_files);
    strvec_extend(&node->user_env, node->in_job ? &node->slot.user_env : env);
    if (!node->unfit.status)
        start_settling(node);
    return 0;
}

void node_release(struct node *node)
{
    task_destroy(node->task);
    listener_destroy(node->callers);
    knobs_release(&node->knobs);
    setup_destroy(node->setup);
    free(node->path_before_setup);
    workspace_release(&node->workspace);
    /* Last, since the head takes it for the sign that this node is gone. */
    channel_destroy(node->head);
    loop_destroy(node->loop);
    topology_destroy(node->topology);
    identity_release(&node->identity);
    slot_release(&node->slot);
    strvec_release(&node->env);
    strvec_release(&node->user_env);
}

const struct topology *node_topology(struct node *node, struct error *error)
{
    if (!node->topology)
        node->topology = topology_load(node->options->topology, error);
    return node->topology;
}

static bool end_step(struct node *node)
{
    const bool more_may_follow = node->task && node->task->from_script;
    task_destroy(node->task);
    node->task = NULL;
    if (more_may_follow)
        workspace_sweep(&node->workspace);
    channel_send(node->head, MSG_ENDED, NULL);
    return true;
}

static bool leave(struct node *node, struct wire *body)
{
    wire_range(body, &node->outcome.status, 0, UINT8_MAX);
    node->finished = wire_done(body);
    if (node->task)
        forwarder_discard(node->task->forwarder);
    return node->finished;
}

static bool head_spoke(void *data, int type, struct wire *body)
{
    struct node *node = data;
    switch (type) {
    case MSG_STEP:
        return !node->task && task_create(node, body);
    case MSG_END:
        return end_step(node);
    case MSG_BYE:
        return leave(node, body);
    case MSG_CREDIT: /* both may cross the end of a step */
    case MSG_SIGNAL:
        return !node->task || task_handle(node->task, type, body);
    default:
        return node->task && task_handle(node->task, type, body);
    }
}

static void head_lost(void *data, const char *why)
{
    struct node *node = data;
    if (node->finished)
        return;
    node->finished = true;
    error_set(&node->outcome,
              "lost node 0, the head: %s; see whether its host is up and its "
              "process was killed",
              why);
    if (node->task)
        forwarder_discard(node->task->forwarder);
    node_signal_ranks(node, (struct signal_notice){SIGTERM, .stops = true});
}

static bool greet_caller(void *data, struct channel *channel, int type, struct wire *body)
{
    const struct node *node = data;
    if (type == MSG_AGENT && node->task)
        return daemon_greet_agent(node->task, channel, body);
    return type == MSG_RANK && node->task && proxies_greet(node->task, channel, body);
}

static const char *excluded_networks(const struct node *node)
{
    static const char name[] = "OPENMPI_EXCLUDE_NETWORK_INTERFACES";
    const char *excluded = env_get(&node->env, name);
    if (excluded || node->options->network)
        return node->options->network ? NULL : excluded;
    while (!knobs_are_ready(&node->knobs))
        loop_step(node->loop, NEVER);
    return env_get(&node->knobs.values, name);
}

static struct channel *call_head(const struct node *node, const struct invitation *invitation,
                                 struct error *error)
{
    AUTO_STRVEC struct strvec addresses = {0};
    strvec_push(&addresses, invitation->socket);
    network_choose(&addresses, &invitation->addresses, excluded_networks(node));
    struct channel *channel = dial(node->loop, &addresses, invitation->port, &invitation->secret,
                                   node->options->peer_timeout, error);
    if (!channel)
        error_set(error,
                  "cannot reach node 0 on port %d (%s); choose a network that all hosts share with "
                  "--network, or ports that the firewall allows with --port-range",
                  invitation->port,
                  addresses.count > 1
                      ? error->text
                      : "each of its addresses is excluded, or is also this host's");
    return channel;
}

int node_join(struct node *node, const struct invitation *invitation, struct error *error)
{
    static const struct channel_handler handler = {NULL, head_spoke, head_lost};
    const int fd = socket_listen_local(node->identity.socket, error);
    if (fd < 0)
        return -1;
    node->secret = invitation->secret;
    node->callers = listener_create(node->loop, fd, &node->secret, greet_caller, node);
    node->head = call_head(node, invitation, error);
    if (!node->head)
        return -1;
    channel_set_handler(node->head, &handler, node);
    socket_tune(channel_socket(node->head), node->options->peer_timeout);
    node->identity.address = socket_own_address(channel_socket(node->head));

    AUTO_WIRE struct wire body = {0};
    identity_wire(&body, &node->identity);
    channel_send(node->head, MSG_JOIN, &body);
    report_settled(node);
    return 0;
}

void node_catch_signals(const struct node *node, signal_handler *caught, void *data)
{
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    const int signals[] = {
        SIGTERM, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, hangup.sa_handler == SIG_IGN ? 0 : SIGHUP, 0};
    loop_catch(node->loop, signals, caught, data);
    loop_catch(node->loop, (const int[]){node->slot.soft_kill_signal, 0}, caught, data);
    loop_catch(node->loop, (const int[]){node->slot.remove_kill_signal, 0}, caught, data);
}

struct signal_notice node_read_signal(const struct node *node, int signal, bool typed)
{
    const bool chosen =
        signal == node->slot.soft_kill_signal || signal == node->slot.remove_kill_signal;
    return (struct signal_notice){
        signal, .stops = chosen || (signal != SIGUSR1 && signal != SIGUSR2), .typed = typed};
}

void node_signal_ranks(const struct node *node, struct signal_notice notice)
{
    if (node->task)
        ranks_signal(node->task, notice);
}

/* A stop takes effect here at once, as the head may be out of reach. */
static void signal_caught(void *data, int signal, bool typed)
{
    struct node *node = data;
    struct signal_notice notice = node_read_signal(node, signal, typed);
    AUTO_WIRE struct wire body = {0};
    signal_notice_wire(&body, &notice);
    channel_send(node->head, MSG_SIGNALLED, &body);
    if (notice.stops)
        node_signal_ranks(node, notice);
}

int node_serve(struct node *node, const struct invitation *invitation, struct error *error)
{
    if (node_join(node, invitation, error) < 0)
        return -1;
    node_catch_signals(node, signal_caught, node);
    while (!node->finished || (node->task && !node->task->done))
        loop_step(node->loop, NEVER);
    return 0;
}
