/* The mpirun method on a node: it runs a daemon if it is told to, and on the step's first node
 * mpirun. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/family.h"
#include "base/file.h"
#include "base/limits.h"
#include "launch/foreign_sockets.h"
#include "launch/mpi_node.h"
#include "launch/mpirun/callers.h"
#include "launch/mpirun/mpirun.h"
#include "launch/mpirun/proxies.h"
#include "launch/mpirun/roster.h"
#include "proto/callback_file.h"

/* After a success, Hydra's daemon removes its files only once mpirun has gone. */
static const double DAEMON_EXIT_SECONDS = 1;

struct agent {
    struct link *link;
    struct message request;
};

struct mpirun_node {
    struct step_context *step;
    struct ranks *ranks;
    const struct mpi_runtime *runtime;
    struct mpi_node mpi;
    char *bin; /* holds the proxy */
    struct proxies *proxies;
    struct process mpirun;
    struct process daemon;
    struct agent *agents; /* that wait for every daemon to have started */
    size_t agent_count;

    struct timer pause; /* while either process is stopped */
    int paused_ticks;
    struct timer exit; /* of the daemon, at the step's end */
};

static void tell_head(const struct mpirun_node *node, int type, int value)
{
    link_send_int(node->step->head, type, node->step->id, value);
}

/* A daemon holds three descriptors for each of its ranks, and mpirun hangs when it runs out. The
 * launcher holds three for each rank of its own. */
static int reserve_descriptors(const struct mpirun_node *node, struct error *error)
{
    AUTO(roster_release) struct roster roster = {0};
    roster_read(&roster, &node->step->assignment.launch);
    size_t served = 0;
    for (size_t i = 0; i < roster.count; i++)
        served += (size_t)roster.routes[i].rank_count;
    return ranks_reserve_descriptors(MAX(served, node->step->assignment.plan.count), 3, error);
}

static int prepare(void *state, struct error *error)
{
    struct mpirun_node *node = state;
    struct step_context *step = node->step;
    if (!node->runtime) /* it has neither ranks nor an MPI */
        return 0;
    mpi_node_init(&node->mpi, step, mpi_direct_protocols(step->resources.install.kind));
    node->runtime->settings(&node->mpi.context, &step->settings);
    node->proxies = proxies_create(step, node->ranks, node->mpi.folder_fd);
    node->bin = workspace_make_bin(&step->local->workspace, step->folder, PROXY_NAME, error);
    return node->bin ? reserve_descriptors(node, error) : -1;
}

/* mpirun and its daemons have hwloc look for devices, which takes longer than all else that they
 * do, and hand the result to the ranks. The ranks themselves do not get these variables. */
static void skip_device_discovery(struct strvec *env)
{
    env_set_default(env, "HWLOC_PLUGINS_PATH", "");
    env_set_default(env, "HWLOC_COMPONENTS", "-pci,-linuxio,-x86");
}

static void start(struct mpirun_node *node, struct process *process, const struct strvec *arguments,
                  const struct strvec *changes)
{
    const struct step_context *step = node->step;
    const bool is_mpirun = process == &node->mpirun;
    AUTO_FREE char *path = xformat("%s/%s.key", step->folder, is_mpirun ? "mpirun" : "daemon");
    AUTO_STRVEC struct strvec argv = {0};
    AUTO_STRVEC struct strvec env = {0};
    strvec_push(&argv, is_mpirun ? step->resources.install.mpirun : step->resources.install.daemon);
    strvec_extend(&argv, arguments);
    step_context_compose_mpi_env(step, &env);
    env_apply(&env, &step->mpirun_request.env);
    env_apply(&env, &step->settings);
    env_apply(&env, changes);
    if (!step->assignment.has_devices)
        skip_device_discovery(&env);
    env_prepend_path(&env, "PATH", node->bin);
    env_set(&env, ROSTER_VARIABLE, path);

    struct callback_file file = {*step->secret, step->local->identity.socket, step->id, .env = env,
                                 .launch = step->assignment.launch};
    const struct child child = {.argv = &argv,
                                .env = &env,
                                .streams = {-1},
                                .inherited_fd = node->mpi.folder_fd,
                                .inherited_as = SHARED_FOLDER_FD};
    struct error error = {0};
    if (callback_file_write(&file, path, &error) < 0 ||
        forwarder_start(ranks_forwarder(node->ranks), SPEAKER_RUNTIME, process, &child, &error) <
            0) {
        error.status = STATUS_LAUNCHER; /* 126 and 127 are for the user's program */
        ranks_fail(node->ranks, CAUSE_CERTAIN, &error);
    }
}

static bool may_start(const struct mpirun_node *node, const struct process *process)
{
    return node->bin && !process->pid && !ranks_state(node->ranks)->stopping;
}

static bool handle_start_daemon(void *state, const struct message *message)
{
    struct mpirun_node *node = state;
    AUTO_STRVEC struct strvec arguments = {0};
    wire_strvec(message->body, &arguments);
    mpi_drop_local_parameters(&arguments, &node->step->settings);
    if (wire_done(message->body) && may_start(node, &node->daemon))
        start(node, &node->daemon, &arguments, &(struct strvec){0});
    return wire_done(message->body);
}

static bool handle_start_mpirun(void *state, const struct message *message)
{
    struct mpirun_node *node = state;
    const struct step_context *step = node->step;
    AUTO(mpi_map_release) struct mpi_map map = {0};
    mpi_map_wire(message->body, &map);
    if (!wire_done(message->body) || !may_start(node, &node->mpirun))
        return wire_done(message->body);
    fd_limit_raise((long)map.share_count + (map.share_count ? map.share_sizes[0] : 0));

    AUTO_STRVEC struct strvec proxy = {0};
    AUTO_STRVEC struct strvec arguments = {0};
    AUTO_STRVEC struct strvec changes = {0};
    AUTO_FREE char *folder = workspace_step_folder(step->local->workspace.alias, step->id);
    strvec_pushl(&proxy, PROXY_NAME, ROLE_PROXY, NULL);
    const struct mpi_job job = {
        &step->resources.install,    &map,   step->assignment.master_address, folder,
        step->local->workspace.self, &proxy, &step->mpirun_request.arguments};
    struct error error = {0};
    if (node->runtime->command(&job, &arguments, &changes, &error) < 0)
        ranks_fail(node->ranks, CAUSE_CERTAIN, &error);
    else
        start(node, &node->mpirun, &arguments, &changes);
    return true;
}

static void on_daemon_end(void *data)
{
    struct mpirun_node *node = data;
    const struct ranks_state *ranks = ranks_state(node->ranks);
    const int wait_status = node->daemon.wait_status;
    if (node->exit.running) {
        timer_start(&node->exit, 0);
        return;
    }
    /* A daemon that is told to end the job kills its proxies, and then exits with mpirun's status.
     */
    if (WIFEXITED(wait_status))
        proxies_check(node->proxies);
    const bool finished = ranks->running == 0 && (ranks->count > 0 || wait_status == 0);
    if (WIFEXITED(wait_status) && ranks->started == ranks->count && (ranks->stopping || finished))
        return;
    AUTO_FREE char *end = child_describe_end(wait_status);
    struct error error;
    error_set(&error, "the MPI daemon %s %s; see any messages above",
              node->step->resources.install.daemon, end);

    /* A crash may be the answer to a rank's failure: Hydra's daemon does not survive some. */
    const bool killed = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) != SIGSEGV;
    ranks_fail(node->ranks, killed ? CAUSE_CERTAIN : CAUSE_DAEMON_EXIT, &error);
}

static void on_mpirun_end(void *data)
{
    const struct mpirun_node *node = data;
    forwarder_drain(ranks_forwarder(node->ranks));
    tell_head(node, MSG_MPIRUN_ENDED, node->mpirun.wait_status);
}

/* The time is counted in two ticks, of which a suspension of the whole job can use up only one. */
static void on_pause(void *data)
{
    struct mpirun_node *node = data;
    node->paused_ticks = 0;
    timer_start(&node->pause, node->step->local->options->peer_timeout / 2.0);
}

static void on_pause_tick(void *data)
{
    struct mpirun_node *node = data;
    const struct mpi_install *install = &node->step->resources.install;
    const int seconds = node->step->local->options->peer_timeout;
    struct error error;
    if (!node->mpirun.stopped && !node->daemon.stopped)
        return;
    error_set(&error,
              "%s has been stopped for %d s; see what sent it SIGSTOP, or raise --peer-timeout",
              node->mpirun.stopped ? install->mpirun : install->daemon, seconds);
    if (node->paused_ticks++ == 0)
        timer_start(&node->pause, seconds / 2.0);
    else
        ranks_fail(node->ranks, CAUSE_CERTAIN, &error);
}

static void dismiss_agents(struct mpirun_node *node)
{
    for (size_t i = 0; i < node->agent_count; i++) {
        link_reply_error(node->agents[i].link, &node->agents[i].request, &(struct error){0});
        link_destroy(node->agents[i].link);
    }
    node->agent_count = 0;
}

static bool greet(void *state, struct channel *channel, const struct message *message)
{
    static const struct link_handler deaf = {0};
    struct mpirun_node *node = state;
    if (message->type == MSG_START_RANK && node->step->commands)
        return proxies_accept(node->proxies, channel, message);
    if (message->type != MSG_AGENT || !node->mpirun.pid)
        return false;
    AUTO_WIRE struct wire copy = {0};
    strbuf_add(&copy.written, message->body->next, message->body->left);
    link_send(node->step->head, MSG_AGENT, node->step->id, &copy);
    node->agents = xreallocarray(node->agents, node->agent_count + 1, sizeof *node->agents);
    node->agents[node->agent_count++] =
        (struct agent){link_create(channel, 0, &deaf, NULL), *message};
    if (!node->runtime->needs_lasting_agents)
        dismiss_agents(node);
    return true;
}

/* Hydra's daemons may call their own host's address, which goes by the loopback. */
static bool handle_all_started(void *state, const struct message *message)
{
    struct mpirun_node *node = state;
    const struct process *own = node->mpirun.pid ? &node->mpirun : &node->daemon;
    const char *interface = node->mpi.interface;
    dismiss_agents(node);
    if (process_is_running(own) && !node->runtime->is_hydra && interface && !strchr(interface, ','))
        foreign_sockets_confine(own->pid, interface);
    return wire_done(message->body);
}

static bool handle_roll_call(void *state, const struct message *message)
{
    const struct mpirun_node *node = state;
    if (node->proxies)
        proxies_call_roll(node->proxies);
    return wire_done(message->body);
}

static bool handle_mpirun_gone(void *state, const struct message *message)
{
    const struct mpirun_node *node = state;
    const struct ranks_state *ranks = ranks_state(node->ranks);
    struct error error;
    error_set(
        &error,
        "mpirun exited with status 0 before it had started all ranks; see any messages above");
    if (ranks->started < ranks->count && !ranks->stopping)
        ranks_fail(node->ranks, CAUSE_RUNTIME, &error);
    return wire_done(message->body);
}

static bool handle_release(void *state, const struct message *message)
{
    const struct mpirun_node *node = state;
    int rank = 0;
    int status = 0;
    wire_range(message->body, &rank, -1, MAX_RANKS);
    wire_range(message->body, &status, 0, UINT8_MAX);
    if (wire_done(message->body) && node->proxies)
        proxies_release(node->proxies, rank, status);
    return wire_done(message->body);
}

static void *create(struct step_context *step, struct ranks *ranks)
{
    struct loop *loop = step->local->loop;
    struct mpirun_node *node = xcalloc(1, sizeof *node);
    *node = (struct mpirun_node){
        step,
        ranks,
        mpi_runtime_of(step->resources.install.kind),
        .mpi.folder_fd = -1,
        .mpirun = {loop, on_mpirun_end, on_pause, node},
        .daemon = {loop, on_daemon_end, on_pause, node},
        .pause = {loop, on_pause_tick, node},
    };
    return node;
}

static void end_process(const struct mpirun_node *node, struct process *process)
{
    if (process->pid && (ranks_state(node->ranks)->stopping || process_is_running(process)))
        family_kill(FAMILY_OF(process));
    process_release(process);
}

static bool wind_down(void *state, void (*done)(void *data), void *data)
{
    struct mpirun_node *node = state;
    end_process(node, &node->mpirun);
    node->exit = (struct timer){node->step->local->loop, done, data};
    if (process_is_running(&node->daemon) && !ranks_state(node->ranks)->stopping)
        timer_start(&node->exit, DAEMON_EXIT_SECONDS);
    return node->exit.running;
}

static void destroy(void *state)
{
    struct mpirun_node *node = state;
    end_process(node, &node->mpirun);
    end_process(node, &node->daemon);
    dismiss_agents(node);
    proxies_destroy(node->proxies);
    timer_stop(&node->pause);
    timer_stop(&node->exit);
    mpi_node_release(&node->mpi);
    free(node->agents);
    free(node->bin);
    free(node);
}

static const struct message_handler MESSAGES[] = {
    {MSG_START_MPIRUN, handle_start_mpirun},
    {MSG_START_DAEMON, handle_start_daemon},
    {MSG_ALL_STARTED, handle_all_started},
    {MSG_MPIRUN_GONE, handle_mpirun_gone},
    {MSG_RELEASE, handle_release},
    {MSG_ROLL_CALL, handle_roll_call},
    {0},
};

const struct launch_on_node mpirun_on_node = {create, prepare, MESSAGES, greet, wind_down, destroy};
