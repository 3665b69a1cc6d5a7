/* Node 0 is this machine even if it is not listed, since the script runs here and the files come
 * home to here. The list also stays an option of every step, and there orders and counts ranks. */
#include "join/hosts.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "cli/host_list.h"
#include "join/host_names.h"
#include "join/remotes.h"

/* For ssh, which would wait for minutes for a host that is switched off. */
enum { CONNECT_SECONDS = 10 };

struct state {
    struct host_list list;
    const char **users; /* by node; the first that the list has for it, or NULL */
    struct remotes *remotes;
};

static bool applies(const struct local *local)
{
    AUTO(host_list_release) struct host_list list = {0};
    if (local->in_job || !local->options->hosts || !host_list_parse(&list, local->options->hosts))
        return false;
    for (size_t i = 0; i < list.count; i++)
        if (!host_name_is_own(local, list.items[i].name))
            return true;
    return false;
}

static int list_nodes(struct join *join, struct error *error)
{
    struct state *state = join->state = xcalloc(1, sizeof *state);
    join->host_list = join->local->options->hosts;
    host_list_parse(&state->list, join->host_list);
    if (state->list.count >= MAX_NODES)
        return error_set_status(error, STATUS_USAGE,
                                "the list of hosts has %zu entries; give fewer than %d",
                                state->list.count, MAX_NODES);
    state->users = xcalloc(state->list.count + 1, sizeof *state->users);
    join->is_simulated = join->local->options->dry_run;
    join->only_leads = true;
    host_names_begin(join);
    for (size_t i = 0; i < state->list.count; i++) {
        const size_t node = host_names_add(join, state->list.items[i].name);
        join->only_leads &= node != 0;
        if (!state->users[node])
            state->users[node] = state->list.items[i].user;
    }
    state->remotes = remotes_create(join, "check that --rsh (ssh) gets there without asking "
                                          "anything, and that htmpirun is at the same path there");
    return 0;
}

static int start_all(struct join *join, const struct invitation *invitation, struct error *error)
{
    const struct state *state = join->state;
    if (remotes_find_shell(state->remotes, "ssh", NULL, error) < 0)
        return -1;
    for (size_t i = 1; i < join->node_count; i++) {
        const char *host = join->host_names.items[i];
        const char *user = state->users[i];
        AUTO_FREE char *word = user ? xformat("%s@%s", user, host) : xstrdup(host);
        const struct bootstrap_node node = {(int)i, join->local->identity.directory};
        const struct remote_address address = {host, user, .connect_seconds = CONNECT_SECONDS,
                                               word};
        if (remotes_call(state->remotes, invitation, &node, &address, error) < 0)
            return -1;
    }
    return 0;
}

static void release(struct join *join)
{
    struct state *state = join->state;
    remotes_destroy(state->remotes);
    free(state->users);
    host_list_release(&state->list);
    free(state);
}

const struct join_method join_hosts = {applies, list_nodes, start_all, .release = release,
                                       .find_host = host_names_find};
