/* Running the MPI's own processes on a node: a daemon, and on node 0 mpirun. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "node/step.h"
#include "proto/callback_file.h"

/* `name` is "mpirun" or "daemon"; node 0 may run both. */
static int compose_env(const struct task *task, const char *name, const struct strvec *changes,
                       struct strvec *env, struct error *error)
{
    const struct node *node = task->node;
    AUTO_FREE char *path = xformat("%s/%s.key", node->workspace.folder, name);
    task_compose_env(task, NULL, env);
    env_apply(env, &task->request.env);
    env_apply(env, &task->settings);
    if (changes)
        env_apply(env, changes);
    env_prepend_path(env, "PATH", node->workspace.proxy_bin);
    env_set(env, ROSTER_VARIABLE, path);
    struct keyfile keyfile = {
        .secret = node->secret,
        .socket = node->identity.socket,
        .env = *env,
        .mpi = task->offer.install.kind,
        .routes = task->assignment.routes,
        .route_count = task->assignment.route_count,
    };
    return keyfile_write(&keyfile, path, error);
}

static void start(struct task *task, struct process *process, const char *program,
                  const struct strvec *arguments, const struct strvec *changes)
{
    AUTO_STRVEC struct strvec argv = {0};
    AUTO_STRVEC struct strvec env = {0};
    strvec_push(&argv, program);
    strvec_extend(&argv, arguments);
    struct child child = {.argv = &argv,
                          .env = &env,
                          .streams = {-1, -1, -1},
                          .inherited_fd = task->shared_folder,
                          .inherited_as = SHARED_FOLDER_FD};
    struct error error = {0};
    if (compose_env(task, process == &task->mpirun ? "mpirun" : "daemon", changes, &env, &error) <
            0 ||
        forwarder_connect(task->forwarder, OUTPUT_OF_RUNTIME, false, child.streams, &error) < 0 ||
        process_start(process, &child, &error) < 0) {
        error.status = STATUS_LAUNCHER; /* 126 and 127 are for the user's program */
        task_fail(task, CAUSE_CERTAIN, &error);
    }
    fd_close(&child.streams[STDOUT_FILENO]);
    fd_close(&child.streams[STDERR_FILENO]);
}

static void daemon_ended(void *data)
{
    struct task *task = data;
    const int wait_status = task->daemon.wait_status;
    /* A daemon that is told to end the job kills its proxies, and then exits with mpirun's status.
     */
    const size_t ranks = ranks_count(task);
    for (size_t i = 0; i < ranks && WIFEXITED(wait_status); i++)
        proxy_check(&task->ranks[i]);
    const bool finished = task->running_count == 0 && (ranks > 0 || wait_status == 0);
    const bool over = task->started_count == ranks && (task->stopping || finished);
    if (WIFEXITED(wait_status) && over)
        return;
    AUTO_FREE char *end = child_describe_end(wait_status);
    struct error error;
    error_set(&error, "the MPI daemon %s %s; see any messages above", task->offer.install.daemon,
              end);
    forwarder_drain(task->forwarder);
    /* A crash may be the answer to a rank's failure: Hydra's daemon does not survive some. */
    const bool killed = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) != SIGSEGV;
    task_fail(task, killed ? CAUSE_CERTAIN : CAUSE_DAEMON_EXIT, &error);
}

static void mpirun_ended(void *data)
{
    const struct task *task = data;
    forwarder_drain(task->forwarder);
    channel_send_int(task->node->head, MSG_MPIRUN_DONE, task->mpirun.wait_status);
}

void daemon_start(struct task *task, struct strvec *arguments)
{
    if (task->daemon.pid)
        return;
    task->daemon = (struct process){.loop = task->node->loop, .on_end = daemon_ended, .data = task};
    mpi_drop_local_parameters(arguments, &task->settings);
    start(task, &task->daemon, task->offer.install.daemon, arguments, NULL);
}

void daemon_start_mpirun(struct task *task, const struct mpi_map *map)
{
    if (task->mpirun.pid)
        return;
    fd_limit_raise((long)map->share_count + (map->share_count ? map->share_sizes[0] : 0));
    forwarder_ignore(task->forwarder, task->runtime->noise);
    AUTO_STRVEC struct strvec proxy = {0};
    strvec_pushl(&proxy, PROXY_NAME, ROLE_PROXY, NULL);
    const struct mpi_job job = {
        .install = &task->offer.install,
        .map = map,
        .address = task->assignment.master_address,
        .folder = task->node->workspace.alias,
        .agent = task->node->workspace.self,
        .proxy = &proxy,
        .arguments = &task->request.arguments,
    };
    AUTO_STRVEC struct strvec arguments = {0};
    AUTO_STRVEC struct strvec changes = {0};
    struct error error = {0};
    task->mpirun = (struct process){.loop = task->node->loop, .on_end = mpirun_ended, .data = task};
    if (task->runtime->command(&job, &arguments, &changes, &error) < 0)
        task_fail(task, CAUSE_CERTAIN, &error);
    else
        start(task, &task->mpirun, task->offer.install.mpirun, &arguments, &changes);
}

void daemon_dismiss_agents(struct task *task)
{
    for (size_t i = 0; i < task->agent_count; i++) {
        channel_send_int(task->agents[i], MSG_BYE, 0);
        channel_destroy(task->agents[i]);
    }
    free(task->agents);
    task->agents = NULL;
    task->agent_count = 0;
}

bool daemon_greet_agent(struct task *task, struct channel *channel, const struct wire *body)
{
    if (!task->mpirun.pid)
        return false;
    AUTO_WIRE struct wire copy = {0};
    strbuf_add(&copy.written, body->next, body->left);
    channel_send(task->node->head, MSG_AGENT, &copy);

    static const struct channel_handler deaf = {0};
    channel_set_handler(channel, &deaf, NULL);
    task->agents = xreallocarray(task->agents, task->agent_count + 1, sizeof(struct channel *));
    task->agents[task->agent_count++] = channel;
    if (!task->runtime->needs_lasting_agents)
        daemon_dismiss_agents(task);
    return true;
}
