/* A node's connection to the head, and its list of steps. */
#include "node/node.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/worker.h"
#include "files/files.h"
#include "net/dial.h"
#include "net/listener.h"
#include "net/network.h"
#include "node/daemons.h"
#include "node/resources.h"
#include "node/step.h"

/* The head pings twice in --peer-timeout. A node gives it up after two ticks without a word, of
 * which a suspension of the whole job can use up only one. */
static const double TICK_FRACTION = 0.6;

/* After the grace, for killed ranks to close their files. */
static const double CUT_OFF_SECONDS = 2;

struct entry {
    struct node *node;
    int id;
    struct node_step *step;
    LIST_ENTRY(entry) link;
};

struct node {
    struct local *local;
    struct secret secret;
    struct link *head;
    struct listener *callers;
    struct files_node *files;
    struct watcher *watcher;
    LIST_HEAD(, entry) steps;
    struct daemons daemons;
    struct spares spares;
    struct worker surveyor; /* for MSG_CAPACITY */
    struct message *survey_requests;
    size_t survey_request_count;
    struct timer tick;
    int silent_ticks;
    bool is_suspended;
    bool is_finished;
    struct error outcome;
};

static struct node_step *find_step(const struct node *node, int id)
{
    const struct entry *entry = LIST_FIRST(&node->steps);
    while (entry && entry->id != id)
        entry = LIST_NEXT(entry, link);
    return entry ? entry->step : NULL;
}

static void remove_step(void *data, bool has_daemons)
{
    struct entry *entry = data;
    LIST_REMOVE(entry, link);
    if (has_daemons)
        daemons_keep(&entry->node->daemons, entry->step);
    else
        node_step_destroy(entry->step);
    free(entry);
}

static void signal_steps(const struct node *node, struct signal_notice notice)
{
    for (const struct entry *entry = LIST_FIRST(&node->steps); entry;
         entry = LIST_NEXT(entry, link))
        node_step_signal(entry->step, notice);
}

static void send_fatal(const struct node *node, struct error error)
{
    AUTO_WIRE struct wire body = {0};
    wire_error(&body, &error);
    link_send(node->head, MSG_FATAL, WHOLE_JOB, &body);
}

static void finish(struct node *node)
{
    node->is_finished = true;
    files_node_cut_off(node->files, 0);
    for (const struct entry *entry = LIST_FIRST(&node->steps); entry;
         entry = LIST_NEXT(entry, link))
        forwarder_discard(ranks_forwarder(node_step_ranks(entry->step)));
    signal_steps(node, SIGNAL_TERMINATE);
}

static bool handle_step(void *data, const struct message *message)
{
    struct node *node = data;
    struct entry *entry = xcalloc(1, sizeof *entry);
    const struct step_context context = {node->local, node->head, &node->secret, message->step,
                                         &node->spares};
    *entry = (struct entry){node, message->step,
                            node_step_create(&context, node->watcher, remove_step, entry)};
    LIST_INSERT_HEAD(&node->steps, entry, link);
    return node_step_handle(entry->step, message);
}

static bool handle_ping(void *data, const struct message *message)
{
    link_reply(((const struct node *)data)->head, message, NULL);
    return wire_done(message->body);
}

static int measure(void *data, struct wire *answer, struct error *error)
{
    struct capacity capacity = {0};
    if (resources_measure(((const struct node *)data)->local, &capacity, error) < 0)
        return -1;
    capacity_wire(answer, &capacity);
    return 0;
}

static void report_capacity(void *data, struct wire *answer, const struct error *error)
{
    struct node *node = data;
    AUTO_WIRE struct wire body = {0};
    struct error failure = *error;
    wire_error(&body, &failure);
    if (!failure.status)
        strbuf_add(&body.written, answer->next, answer->left);
    while (node->survey_request_count > 0)
        link_reply(node->head, &node->survey_requests[--node->survey_request_count], &body);
}

static bool handle_capacity(void *data, const struct message *message)
{
    struct node *node = data;
    node->survey_requests =
        xreallocarray(node->survey_requests, node->survey_request_count + 1, sizeof *message);
    node->survey_requests[node->survey_request_count++] = *message;
    if (!node->surveyor.running) {
        node->surveyor = (struct worker){node->local->loop, measure, report_capacity, node};
        worker_start(&node->surveyor);
    }
    return wire_done(message->body);
}

static bool handle_sweep(void *data, const struct message *message)
{
    daemons_sweep(&((struct node *)data)->daemons, message);
    return wire_done(message->body);
}

static bool handle_signal(void *data, const struct message *message)
{
    struct node *node = data;
    struct signal_notice notice = {0};
    signal_notice_wire(message->body, &notice);
    if (!wire_done(message->body))
        return false;
    node->is_suspended = notice.signal == SIGSTOP;
    signal_steps(node, notice);
    link_reply(node->head, message, NULL);
    return true;
}

static bool handle_bye(void *data, const struct message *message)
{
    struct node *node = data;
    struct farewell farewell = {0};
    farewell_wire(message->body, &farewell);
    if (wire_done(message->body) && !node->is_finished) {
        node->outcome.status = farewell.status;
        local_note_ending(node->local, farewell.ending);
        finish(node);
    }
    return node->is_finished;
}

/* A message about a step that has ended is dropped. */
static bool on_message(void *data, const struct message *message)
{
    static const struct message_handler of_job[] = {
        {MSG_PING, handle_ping},         {MSG_SIGNAL, handle_signal}, {MSG_BYE, handle_bye},
        {MSG_CAPACITY, handle_capacity}, {MSG_SWEEP, handle_sweep},   {0}};
    const struct node *node = data;
    struct node_step *step = find_step(node, message->step);
    message_fn *handle = message_find(of_job, message->type);
    message_fn *handle_files = message_find(FILES_NODE_MESSAGES, message->type);
    if (handle_files)
        return handle_files(node->files, message);
    if (message->step == WHOLE_JOB)
        return handle && handle(data, message);
    if (message->type == MSG_STEP)
        return !step && (node->is_finished || handle_step(data, message));
    return !step || node_step_handle(step, message);
}

static void on_head_lost(void *data, const char *why)
{
    struct node *node = data;
    if (node->is_finished)
        return;
    local_note_ending(node->local, ENDING_INCOMPLETE);
    error_set(&node->outcome,
              "lost node 0, the head: %s; see whether its host is up and its process was "
              "killed or stopped",
              why);
    send_fatal(
        node,
        node->outcome); /* for a head that has only been stopped, and is woken by the hang-up */
    finish(node);
}

static void on_files_failed(void *data, const struct error *error)
{
    if (error->status == STATUS_TIME_LIMIT)
        on_head_lost(data, error->text);
    else
        send_fatal(data, *error);
}

static void on_tick(void *data)
{
    struct node *node = data;
    node->silent_ticks =
        link_has_heard(node->head) || node->is_suspended ? 0 : node->silent_ticks + 1;
    if (node->silent_ticks < 2)
        timer_start(&node->tick, node->local->options->peer_timeout * TICK_FRACTION);
    else
        on_head_lost(node, "it has been silent for longer than --peer-timeout");
}

static bool greet_caller(void *data, struct channel *channel, int type, struct wire *body)
{
    struct message message;
    struct node_step *step =
        message_open(&message, type, body) ? find_step(data, message.step) : NULL;
    return step && node_step_greet(step, channel, &message);
}

static void report_setup(void *data)
{
    const struct node *node = data;
    if (node->local->setup_error.status)
        send_fatal(node, node->local->setup_error);
    else if (node->local->is_set_up)
        link_send(node->head, MSG_SETUP_DONE, WHOLE_JOB, NULL);
}

static const char *excluded_networks(struct local *local)
{
    static const char name[] = "OPENMPI_EXCLUDE_NETWORK_INTERFACES";
    const char *excluded = env_get(&local->env, name);
    if (local->options->network)
        return NULL;
    return excluded ? excluded : env_get(local_await_knobs(local), name);
}

static struct channel *call_head(struct local *local, const struct invitation *invitation,
                                 double connect_seconds, struct error *error)
{
    AUTO_STRVEC struct strvec addresses = {0};
    strvec_push(&addresses, invitation->socket);
    network_choose(&addresses, &invitation->addresses, excluded_networks(local));
    /* The head must hear of a failure before its own wait ends, or it can only guess the cause. */
    const struct dial_limits limits = {
        fmin(connect_seconds > 0 ? connect_seconds : NEVER, local->options->start_timeout / 2.0),
        local->options->peer_timeout};
    struct channel *channel = dial_within(local->loop, &addresses, invitation->port,
                                          &invitation->secret, limits, &local->interrupted, error);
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

struct node *node_join(struct local *local, const struct invitation *invitation,
                       double connect_seconds, struct error *error)
{
    static const struct link_handler handler = {on_message, on_head_lost};
    AUTO_CLOSE int fd = socket_listen_local(local->identity.socket, error);
    struct channel *channel = fd < 0 ? NULL : call_head(local, invitation, connect_seconds, error);
    if (!channel)
        return NULL;
    struct node *node = xcalloc(1, sizeof *node);
    *node = (struct node){local, invitation->secret, link_create(channel, 0, &handler, node),
                          listener_create(local->loop, fd, &invitation->secret, greet_caller, node),
                          .tick = {local->loop, on_tick, node}};
    node->files = files_node_create(local, node->head, &node->secret, on_files_failed, node);
    node->watcher = watcher_create(local);
    daemons_init(&node->daemons, local, node->head);
    fd = -1;
    socket_tune(channel_socket(channel), local->options->peer_timeout);

    AUTO_FREE char *address = socket_own_address(channel_socket(channel));
    AUTO_WIRE struct wire body = {0};
    struct identity identity = local->identity;
    identity.address = address;
    identity.proc = local->slot.proc;
    identity.cpus = local->slot.cpus;
    identity.memory_mb = local->slot.requested_mb;
    identity_wire(&body, &identity);
    link_send(node->head, MSG_JOIN, WHOLE_JOB, &body);
    local_on_setup(local, report_setup, node);
    report_setup(node);
    return node;
}

/* A stop takes effect here at once, as the head may be out of reach. */
static void on_signal(void *data, struct signal_notice notice)
{
    const struct node *node = data;
    AUTO_WIRE struct wire body = {0};
    signal_notice_wire(&body, &notice);
    link_send(node->head, MSG_SIGNALLED, WHOLE_JOB, &body);
    if (!notice.stops)
        return;
    signal_steps(node, notice);
    files_node_cut_off(node->files, node->local->options->grace + CUT_OFF_SECONDS);
}

static bool has_ranks(const struct node *node)
{
    const struct entry *entry = LIST_FIRST(&node->steps);
    while (entry && ranks_state(node_step_ranks(entry->step))->done)
        entry = LIST_NEXT(entry, link);
    return entry;
}

void node_serve(struct node *node, struct error *outcome)
{
    struct local *local = node->local;
    local_on_signal(local, on_signal, node);
    if (local->interrupted)
        on_signal(node, (struct signal_notice){local->stop_signal, .stops = true});
    loop_wake_at_hangup(local->loop, channel_socket(link_channel(node->head)));
    on_tick(node);
    while (!node->is_finished || has_ranks(node))
        loop_step(local->loop, NEVER);
    local_on_signal(local, NULL, NULL);
    *outcome = node->outcome;
    files_node_leave(local, node->files, outcome->status);
}

struct meter *node_meter(const struct node *node)
{
    return watcher_meter(node->watcher);
}

int node_destroy(struct node *node)
{
    if (!node)
        return -1;
    const int connection = fcntl(channel_socket(link_channel(node->head)), F_DUPFD_CLOEXEC, 0);
    for (struct entry *entry = LIST_FIRST(&node->steps), *next; entry; entry = next) {
        next = LIST_NEXT(entry, link);
        remove_step(entry, false);
    }
    daemons_release(&node->daemons);
    for (size_t i = 0; i < node->spares.count; i++)
        node->spares.destroy(node->spares.items[i]);
    free(node->spares.items);
    worker_cancel(&node->surveyor);
    free(node->survey_requests);
    local_on_setup(node->local, NULL, NULL);
    timer_stop(&node->tick);
    watcher_destroy(node->watcher);
    files_node_destroy(node->files);
    listener_destroy(node->callers);
    link_destroy(node->head);
    free(node);
    return connection;
}
