/* Sends the head all that a child would inherit from this process, and the signals that it gets. */
#include "cli/step_client.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/proc.h"
#include "base/text.h"
#include "cli/say.h"
#include "condor/job_env.h"
#include "proto/call.h"
#include "proto/messages.h"

static void pass_signal(void *data, int signal, bool typed)
{
    const struct call *call = data;
    struct signal_notice notice = {signal, signal != SIGUSR1 && signal != SIGUSR2, typed};
    AUTO_WIRE struct wire body = {0};
    signal_notice_wire(&body, &notice);
    link_send(call->link, MSG_SIGNALLED, WHOLE_JOB, &body);
}

/* The head asks only at the step's turn, so that a waiting step costs it one descriptor. */
static bool pass_streams(void *data, const struct message *request)
{
    const struct call *call = data;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        channel_pass_fd(link_channel(call->link), fd);
    link_reply(call->link, request, NULL);
    return request->type == MSG_STREAMS;
}

/* A folder in the head's sandbox stands for the same folder in every node's. */
static char *step_directory(const char *origin)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    const char *rest = here ? text_after(here, origin) : "";
    if (rest && !*rest)
        return NULL;
    return xstrdup(rest && *rest == '/' ? rest + 1 : here);
}

/* Leaves out the script's folder of links, where a search for an MPI would find this program. */
static void copy_without_links(struct strvec *copy, const struct strvec *env, const char *key_file)
{
    AUTO_FREE char *bin = xformat("%.*sbin", (int)(basename(key_file) - key_file), key_file);
    AUTO_FREE char *path = xstrdup(env_get(env, "PATH"));
    AUTO_STRVEC struct strvec kept = {0};
    strvec_extend(copy, env);
    for (char *rest = path, *entry; (entry = strsep(&rest, ":"));)
        if (strcmp(entry, bin) != 0)
            strvec_push(&kept, entry);
    AUTO_FREE char *rest = strvec_join(&kept, ":");
    if (path)
        env_set(copy, "PATH", rest);
}

static void list_env_changes(struct strvec *changes, const struct call *call,
                             const struct strvec *env)
{
    AUTO_STRVEC struct strvec before = {0};
    AUTO_STRVEC struct strvec now = {0};
    copy_without_links(&before, &call->file.env, env_get(env, STEP_VARIABLE));
    copy_without_links(&now, env, env_get(env, STEP_VARIABLE));
    env_diff(changes, &before, &now);
    env_remove_matching(changes, SHELL_VARIABLES "|" FAMILY_VARIABLE);
}

void step_client_exec_version(const struct strvec *env)
{
    AUTO_CALL struct call call = {0};
    AUTO(job_mpi_release) struct job_mpi mpi = {0};
    AUTO(mpi_install_release) struct mpi_install install = {0};
    AUTO_STRVEC struct strvec own = {0};
    if (call_open(&call, env, STEP_VARIABLE) < 0)
        return;
    struct wire wire = wire_reader(call.file.launch.data, call.file.launch.length);
    job_mpi_wire(&wire, &mpi);
    copy_without_links(&own, env, env_get(env, STEP_VARIABLE));
    const struct mpi_search search = {mpi.kind, mpi.prefix, &own, mpi.path_before_setup,
                                      .knob = mpi.knob};
    if (mpi_install_find(&install, &search, NULL, &call.result) < 0 || !install.mpirun)
        return;
    env_apply(&own, &install.env);
    if (install.libdir)
        env_prepend_path(&own, "LD_LIBRARY_PATH", install.libdir);
    execve(install.mpirun, (char *[]){install.mpirun, (char[]){"--version"}, NULL}, own.items);
}

static int run_step(struct call *call, int type, const struct options *options,
                    struct step_order *order)
{
    static const int signals[] = {SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, 0};
    if (call_connect(call, call->file.socket) < 0)
        return say_error(&call->result);
    loop_catch(call->loop, signals, pass_signal, call);
    order->from_script = true;
    order->directory = step_directory(call->file.directory);
    strvec_extend(&order->options, &options->words);
    programs_copy(&order->programs, &options->programs);
    struct step_pipes pipes =
        type == MSG_RUN_STEP ? step_pipes_of(proc_self()) : (struct step_pipes){0};
    AUTO_WIRE struct wire body = {0};
    step_order_wire(&body, order);
    step_pipes_wire(&body, &pipes);
    call_ask(call, type, &body);
    loop_unblock_signals(call->loop);
    return say_error(&call->result);
}

int step_client_main(const struct options *options, const struct strvec *env)
{
    AUTO_CALL struct call call = {.on_message = pass_streams};
    if (options_check_for_step(options, &call.result) < 0 ||
        call_open(&call, env, STEP_VARIABLE) < 0)
        return say_error(&call.result);
    AUTO(step_order_release)
    struct step_order order = {.script_limits = call.file.limits, .limits = rlimits_of_self()};
    list_env_changes(&order.env_changes, &call, env);
    return run_step(&call, MSG_RUN_STEP, options, &order);
}

/* A session lacks what a wrapper or --setup has set, so only what it adds or changes counts. */
int step_client_visit(const struct options *options, const struct strvec *env, const char *key)
{
    AUTO_CALL struct call call = {.on_message = pass_streams};
    if (options_check_for_step(options, &call.result) < 0 ||
        callback_file_read(&call.file, key, &call.result) < 0)
        return say_error(&call.result);
    AUTO(step_order_release)
    struct step_order order = {.script_limits = call.file.limits, .limits = call.file.limits};
    for (size_t i = 0; i < env->count; i++)
        if (!strvec_contains(&call.file.env, env->items[i]))
            strvec_push(&order.env_changes, env->items[i]);
    env_remove_matching(&order.env_changes, SHELL_VARIABLES "|" FAMILY_VARIABLE);
    env_remove_matching(&order.env_changes, JOB_ENV_OF_SSH_SESSION);
    strvec_push(&order.options, "visitor=1");
    return run_step(&call, MSG_VISIT_STEP, options, &order);
}
