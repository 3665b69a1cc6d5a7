/* Sends the head all that a child would inherit from this process, and the signals that it gets. */
#include "cli/step_client.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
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
    strvec_extend(&order.program, &options->program);
    env_diff(&order.env_changes, &call.file.env, env);
    env_remove_matching(&order.env_changes, SHELL_VARIABLES "|" FAMILY_VARIABLE);
    struct step_pipes pipes = step_pipes_of_self();
    AUTO_WIRE struct wire body = {0};
    step_order_wire(&body, &order);
    step_pipes_wire(&body, &pipes);
    call_ask(&call, MSG_RUN_STEP, &body);
    loop_unblock_signals(call.loop);
    return say_error(&call.result);
}
