/* Each makes one call to a node, and exits with the answer. */
#include "launch/mpirun/callers.h"

#include <limits.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "cli/say.h"
#include "launch/mpirun/mpirun.h"
#include "launch/mpirun/roster.h"
#include "proto/call.h"

enum { VERDICT_MILLISECONDS = 500 };

int agent_main(char *const *arguments, const struct strvec *env)
{
    AUTO_CALL struct call call = {0};
    AUTO_STRVEC struct strvec words = {0};
    AUTO_WIRE struct wire body = {0};
    strvec_push_array(&words, arguments);
    wire_strvec(&body, &words);
    if (call_open(&call, env, ROSTER_VARIABLE) == 0 && call_connect(&call, call.file.socket) == 0)
        call_ask(&call, MSG_AGENT, &body);
    return say_error(&call.result);
}

static const char *find_route(const struct roster *roster, const char *text, int *rank,
                              struct error *error)
{
    const bool is_number = text && text_to_int(text, 0, INT_MAX, rank);
    for (size_t i = 0; is_number && i < roster->count; i++) {
        const struct route *route = &roster->routes[i];
        const int index = position_of(&roster->order, *rank) - route->first_position;
        if (index >= 0 && index < route->rank_count)
            return route->socket;
    }
    error_set(
        error,
        "mpirun put rank %s on another host than the plan did; remove any setting that maps ranks",
        text ? text : "?");
    return NULL;
}

/* A process gets what the daemon has set, except what describes the daemon's own slot. */
static void list_changes(const struct call *call, const struct strvec *env, struct strvec *changes)
{
    env_diff(changes, &call->file.env, env);
    env_remove_matching(changes, "PATH|LD_LIBRARY_PATH|DYLD_LIBRARY_PATH|PWD|HOME|TMPDIR|_|"
                                 "HWLOC_PLUGINS_PATH|HWLOC_COMPONENTS|OPAL_PREFIX|PMIX_*PREFIX|"
                                 "PRTE_PREFIX|HTMPI_INTERNAL_*");
}

/* Hydra closes a rank's connection at MPI_Finalize. If the rank closes it first, Hydra kills the
 * daemon's processes, and ends the job only if one has died of that. So the proxy stays for it. */
static void await_verdict(int fd)
{
    if (poll(&(struct pollfd){fd, POLLRDHUP}, 1, 0) == 0 && shutdown(fd, SHUT_WR) == 0)
        poll(NULL, 0, VERDICT_MILLISECONDS);
}

int proxy_main(const struct strvec *env)
{
    AUTO_CALL struct call call = {0};
    AUTO(roster_release) struct roster roster = {0};
    if (call_open(&call, env, ROSTER_VARIABLE) < 0)
        return say_error(&call.result);
    roster_read(&roster, &call.file.launch);
    const struct mpi_runtime *runtime = mpi_runtime_of(roster.mpi);
    int rank = 0;
    const char *socket = find_route(&roster, runtime ? env_get(env, runtime->rank_variable) : NULL,
                                    &rank, &call.result);
    if (!runtime || !socket || call_connect(&call, socket) < 0)
        return say_error(&call.result);

    const char *fd_text = runtime->fd_variable ? env_get(env, runtime->fd_variable) : NULL;
    int fd = -1;
    if (fd_text && text_to_int(fd_text, 0, INT_MAX, &fd))
        channel_pass_fd(link_channel(call.link), fd);

    AUTO_STRVEC struct strvec changes = {0};
    list_changes(&call, env, &changes);
    AUTO_WIRE struct wire body = {0};
    wire_int(&body, &rank);
    wire_strvec(&body, &changes);
    call_ask(&call, MSG_START_RANK, &body);
    if (fd >= 0 && call.result.status == 0)
        await_verdict(fd);
    link_send(call.link, MSG_PROXY_EXITS, call.file.step, NULL);
    return say_error(&call.result);
}
