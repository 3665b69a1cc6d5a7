#include "node/step.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>

#include "base/alloc.h"

/* After a success, Hydra's daemon removes its files only once mpirun has gone. */
static const double DAEMON_EXIT_SECONDS = 1;

void task_report(struct task *task, struct failure *failure)
{
    AUTO_WIRE struct wire body = {0};
    failure_wire(&body, failure);
    channel_send(task->node->head, MSG_FAILED, &body);
    if (!failure->tolerated)
        ranks_signal(task, (struct signal_notice){SIGTERM, .stops = true});
}

void task_fail(struct task *task, enum cause cause, const struct error *error)
{
    task_report(task, &(struct failure){.cause = cause, .rank = -1, .error = *error});
}

static void handle_mpirun_gone(struct task *task)
{
    struct error error;
    error_set(&error, "mpirun exited with status 0 before it had started all ranks; see any "
                      "messages above");
    if (task->started_count < ranks_count(task) && !task->stopping)
        task_fail(task, CAUSE_RUNTIME, &error);
}

bool task_create(struct node *node, struct wire *body)
{
    AUTO(step_order_release) struct step_order order = {0};
    AUTO_STRVEC struct strvec leader_folders = {0};
    step_order_wire(body, &order);
    wire_strvec(body, &leader_folders);
    if (!wire_done(body))
        return false;

    struct task *task = node->task = xcalloc(1, sizeof *task);
    task->node = node;
    task->input = task->shared_folder = -1;
    options_init(&task->options);
    ranks_init(task);
    struct error error = {0};
    if (task_offer(task, &order, &leader_folders, &error) < 0)
        task_fail(task, CAUSE_CERTAIN, &error);
    return true;
}

static bool handle_start(struct task *task, int type, struct wire *body)
{
    AUTO_STRVEC struct strvec arguments = {0};
    AUTO(mpi_map_release) struct mpi_map map = {0};
    if (type == MSG_START_DAEMON)
        wire_strvec(body, &arguments);
    if (type == MSG_START_MPIRUN)
        mpi_map_wire(body, &map);
    if (!wire_done(body) || !task->ranks || (type == MSG_START_RANKS) != !task->runtime)
        return false;
    if (task->stopping)
        return true;
    if (type == MSG_START_RANKS)
        ranks_start_all(task);
    else if (type == MSG_START_MPIRUN)
        daemon_start_mpirun(task, &map);
    else
        daemon_start(task, &arguments);
    return true;
}

bool task_handle(struct task *task, int type, struct wire *body)
{
    struct signal_notice notice = {0};
    int bytes = 0;
    switch (type) {
    case MSG_PLACE:
        return task_place(task, body);
    case MSG_ASSIGN:
        return task_assign(task, body);
    case MSG_START_RANKS:
    case MSG_START_MPIRUN:
    case MSG_START_DAEMON:
        return handle_start(task, type, body);
    case MSG_ALL_STARTED:
        daemon_dismiss_agents(task);
        return true;
    case MSG_MPIRUN_GONE:
        handle_mpirun_gone(task);
        return true;
    case MSG_RELEASE:
        return proxies_handle_release(task, body);
    case MSG_CREDIT:
        wire_range(body, &bytes, 0, INT_MAX);
        forwarder_credit(task->forwarder, bytes);
        return wire_done(body);
    case MSG_SIGNAL:
        signal_notice_wire(body, &notice);
        if (wire_done(body))
            ranks_signal(task, notice);
        return wire_done(body);
    default:
        return false;
    }
}

void task_destroy(struct task *task)
{
    if (!task)
        return;
    if (task->stopping || process_is_running(&task->mpirun))
        family_kill(FAMILY_OF(&task->mpirun));
    process_release(&task->mpirun);
    if (!task->stopping)
        process_linger(&task->daemon, DAEMON_EXIT_SECONDS);
    if (task->stopping || process_is_running(&task->daemon))
        family_kill(FAMILY_OF(&task->daemon));
    process_release(&task->daemon);
    daemon_dismiss_agents(task);
    ranks_release(task);
    claims_release(&task->claims);
    fd_close(&task->input);
    fd_close(&task->shared_folder);
    strvec_release(&task->settings);
    assignment_release(&task->assignment);
    offer_release(&task->offer);
    mpirun_request_release(&task->request);
    guesses_release(&task->guesses);
    free(task->program);
    free(task->directory);
    strvec_release(&task->user_env);
    strvec_release(&task->env);
    options_release(&task->options);
    free(task);
}
