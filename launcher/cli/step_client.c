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

int step_client_main(const struct options *options, const struct strvec *env)
{
    static const int signals[] = {SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, 0};
    AUTO_CALL struct call call = {.on_message = pass_streams};
    if (options_check_for_step(options, &call.result) < 0 ||
        call_open(&call, env, STEP_VARIABLE) < 0 || call_connect(&call, call.file.socket) < 0)
        return say_error(&call.result);
    loop_catch(call.loop, signals, pass_signal, &call);

    AUTO(step_order_release)
    struct step_order order = {.from_script = true,
                               .directory = step_directory(call.file.directory),
                               .script_limits = call.file.limits,
                               .limits = rlimits_of_self()};
    strvec_extend(&order.options, &options->words);
    programs_copy(&order.programs, &options->programs);
    list_env_changes(&order.env_changes, &call, env);
    struct step_pipes pipes = step_pipes_of(proc_self());
    AUTO_WIRE struct wire body = {0};
    step_order_wire(&body, &order);
    step_pipes_wire(&body, &pipes);
    call_ask(&call, MSG_RUN_STEP, &body);
    loop_unblock_signals(call.loop);
    return say_error(&call.result);
}
