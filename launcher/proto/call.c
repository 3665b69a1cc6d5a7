#include "proto/call.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "local/log.h"
#include "mpi/runtime.h"
#include "net/dial.h"
#include "proto/callback_file.h"

#define AUTO_CALL __attribute__((cleanup(call_release)))

/* One request and its answer. */
struct call {
    struct keyfile keyfile;
    struct loop *loop;
    struct channel *channel;
    bool over;
    struct error result;
};

static void call_release(struct call *call)
{
    channel_destroy(call->channel);
    loop_destroy(call->loop);
    keyfile_release(&call->keyfile);
}

static bool answered(void *data, int type, struct wire *body)
{
    struct call *call = data;
    if (type == MSG_RESULT)
        wire_error(body, &call->result);
    else
        wire_range(body, &call->result.status, 0, UINT8_MAX);
    call->over = (type == MSG_RESULT || type == MSG_BYE) && wire_done(body);
    return call->over;
}

/* Silently: whatever ended the launcher has a message of its own. */
static void hung_up(void *data, const char *why)
{
    struct call *call = data;
    (void)why;
    call->over = true;
    call->result.status = STATUS_LAUNCHER;
}

static int call_read_keyfile(struct call *call, const struct strvec *env, const char *variable)
{
    const char *path = env_get_nonempty(env, variable);
    if (!path)
        return error_set_status(&call->result, STATUS_USAGE, "this mode is for htmpirun's own use");
    return keyfile_read(&call->keyfile, path, &call->result);
}

static int call_connect(struct call *call, const char *socket)
{
    static const struct channel_handler handler = {NULL, answered, hung_up};
    call->loop = loop_create(NULL, &call->result);
    if (call->loop)
        call->channel = dial_local(call->loop, socket, &call->keyfile.secret, &call->result);
    if (!call->channel)
        return -1;
    channel_set_handler(call->channel, &handler, call);
    return 0;
}

static int call_ask(struct call *call, int type, const struct wire *body)
{
    channel_send(call->channel, type, body);
    while (!call->over)
        loop_step(call->loop, NEVER);
    return say_error(&call->result);
}

int agent_main(char *const *arguments, const struct strvec *env)
{
    AUTO_CALL struct call call = {0};
    if (call_read_keyfile(&call, env, ROSTER_VARIABLE) < 0 ||
        call_connect(&call, call.keyfile.socket) < 0)
        return say_error(&call.result);
    AUTO_STRVEC struct strvec words = {0};
    AUTO_WIRE struct wire body = {0};
    strvec_push_array(&words, arguments);
    wire_strvec(&body, &words);
    return call_ask(&call, MSG_AGENT, &body);
}

static const char *find_route(struct call *call, const struct strvec *env,
                              const struct mpi_runtime *runtime, int *rank)
{
    const char *text = runtime ? env_get(env, runtime->rank_variable) : NULL;
    for (size_t i = 0; text && i < call->keyfile.route_count; i++) {
        const struct route *route = &call->keyfile.routes[i];
        if (text_to_int(text, route->first_rank, route->first_rank + route->rank_count - 1, rank))
            return route->socket;
    }
    error_set(&call->result,
              "mpirun put rank %s on another host than the plan did; remove any setting that maps "
              "ranks",
              text ? text : "?");
    return NULL;
}

/* What the daemon has set for this rank, but for what describes the daemon's own slot. */
static void list_runtime_changes(struct strvec *changes, const struct keyfile *keyfile,
                                 const struct strvec *env)
{
    env_diff(changes, &keyfile->env, env);
    env_remove_matching(changes, "PATH|LD_LIBRARY_PATH|DYLD_LIBRARY_PATH|PWD|HOME|TMPDIR|_|"
                                 "OPAL_PREFIX|PMIX_*PREFIX|PRTE_PREFIX|HTMPI_INTERNAL_*");
}

int proxy_main(const struct strvec *env)
{
    AUTO_CALL struct call call = {0};
    if (call_read_keyfile(&call, env, ROSTER_VARIABLE) < 0)
        return say_error(&call.result);
    const struct mpi_runtime *runtime = mpi_runtime_of(call.keyfile.mpi);
    int rank = 0;
    const char *socket = find_route(&call, env, runtime, &rank);
    if (!socket || call_connect(&call, socket) < 0)
        return say_error(&call.result);

    const char *fd_text = runtime->fd_variable ? env_get(env, runtime->fd_variable) : NULL;
    int fd = -1;
    if (fd_text && text_to_int(fd_text, 0, INT_MAX, &fd))
        channel_pass_fd(call.channel, fd);

    AUTO_STRVEC struct strvec changes = {0};
    AUTO_WIRE struct wire body = {0};
    list_runtime_changes(&changes, &call.keyfile, env);
    wire_int(&body, &rank);
    wire_strvec(&body, &changes);
    const int status = call_ask(&call, MSG_RANK, &body);
    channel_send(call.channel, MSG_DONE, NULL);
    return status;
}

static void pass_signal(void *data, int signal, bool typed)
{
    const struct call *call = data;
    struct signal_notice notice = {signal, .stops = signal != SIGUSR1 && signal != SIGUSR2,
                                   .typed = typed};
    AUTO_WIRE struct wire body = {0};
    signal_notice_wire(&body, &notice);
    channel_send(call->channel, MSG_SIGNALLED, &body);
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
    AUTO_CALL struct call call = {0};
    if (options_check_for_step(options, &call.result) < 0 ||
        call_read_keyfile(&call, env, STEP_VARIABLE) < 0 ||
        call_connect(&call, call.keyfile.socket) < 0)
        return say_error(&call.result);
    loop_catch(call.loop, signals, pass_signal, &call);

    AUTO(step_order_release)
    struct step_order order = {.from_script = true,
                               .directory = step_directory(call.keyfile.directory),
                               .script_limits = call.keyfile.limits,
                               .limits = rlimits_of_self()};
    strvec_extend(&order.options, &options->words);
    strvec_extend(&order.program, &options->program);
    env_diff(&order.env_changes, &call.keyfile.env, env);
    env_remove_matching(&order.env_changes, SHELL_VARIABLES "|" FAMILY_VARIABLE);
    AUTO_WIRE struct wire body = {0};
    step_order_wire(&body, &order);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        channel_pass_fd(call.channel, fd);
    return call_ask(&call, MSG_RUN_STEP, &body);
}
