/* A line of PE_HOSTFILE is "host slots queue binding". A host has one for each of its queues, and
 * the first is that of the job's script. */
#include "join/grid_engine.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "join/host_names.h"
#include "join/remotes.h"

/* For qrsh to see its task end. Grid Engine takes a task whose qrsh was killed for a failed one. */
static const double TASK_END_SECONDS = 5;

struct state {
    char *master; /* Grid Engine's name for node 0's host */
    int *slots;   /* by node */
    bool has_all; /* nodes have come */
    struct remotes *remotes;
};

/* A glidein's jobs and a rank's children inherit the variable, but the slots are not theirs. One
 * that names no file is left over from somewhere, unless the job is known to have other hosts. */
static bool applies(const struct local *local)
{
    const char *path = env_get_nonempty(&local->env, "PE_HOSTFILE");
    const char *hosts = env_get(&local->env, "NHOSTS");
    return path && !local->in_job && !env_get(&local->env, "HTMPI_RANK") &&
           (file_exists("%s", path) || text_to_int(hosts, 2, MAX_NODES, &(int){0}));
}

static int read_lines(const char *path, struct strvec *lines, struct error *error)
{
    AUTO_STRBUF struct strbuf text = {0};
    if (file_read(path, MAX_LINE_BYTES, &text, error) < 0)
        return -1;
    strvec_split(lines, strbuf_text(&text), "\r\n");
    return 0;
}

/* Grid Engine may know this host by the name of another interface. It is then the first. */
static char *find_master(const struct local *local, const struct strvec *lines)
{
    char *master = NULL;
    for (size_t i = 0; i < lines->count; i++) {
        AUTO_STRVEC struct strvec words = {0};
        strvec_split(&words, lines->items[i], " \t");
        if (words.count > 0 && (!master || host_name_is_own(local, words.items[0]))) {
            free(master);
            master = xstrdup(words.items[0]);
        }
    }
    return master;
}

static int find_host(const struct join *join, const char *name)
{
    const struct state *state = join->state;
    return text_equal(name, state->master) ? 0 : host_names_find(join, name);
}

static int add_line(struct join *join, const char *line, struct error *error)
{
    const struct state *state = join->state;
    AUTO_STRVEC struct strvec words = {0};
    int slots = 0;
    strvec_split(&words, line, " \t");
    if (words.count == 0)
        return 0;
    if (words.count < 2 || words.items[0][0] == '-' ||
        !text_to_int(words.items[1], 1, MAX_CPUS, &slots))
        return error_set(error, "'%.80s' is not a host and its number of slots", line);
    const char *host = words.items[0];
    const size_t node = text_equal(host, state->master) ? 0 : host_names_add(join, host);
    if ((state->slots[node] += slots) > MAX_CPUS)
        return error_set(error, "%.80s has more than %d slots", host, MAX_CPUS);
    return 0;
}

static int read_hosts(struct join *join, const char *path, struct error *error)
{
    struct state *state = join->state;
    AUTO_STRVEC struct strvec lines = {0};
    if (read_lines(path, &lines, error) < 0)
        return -1;
    if (!(state->master = find_master(join->local, &lines)))
        return error_set(error, "it names no host");
    if (lines.count > MAX_NODES)
        return error_set(error, "it has more than %d lines", MAX_NODES);
    state->slots = xcalloc(lines.count, sizeof *state->slots);
    host_names_begin(join);
    for (size_t i = 0; i < lines.count; i++)
        if (add_line(join, lines.items[i], error) < 0)
            return -1;
    return 0;
}

static int list_nodes(struct join *join, struct error *error)
{
    struct state *state = join->state = xcalloc(1, sizeof *state);
    const char *path = env_get(&join->local->env, "PE_HOSTFILE");
    if (read_hosts(join, path, error) < 0) {
        join->node_count = 1;
        return error_set(error,
                         "PE_HOSTFILE %s: %s; leave it as Grid Engine wrote it, or unset it to run "
                         "on this machine alone",
                         path, error->text);
    }
    local_take_batch_slots(join->local, state->slots[0]);
    state->remotes = remotes_create(join, "the parallel environment needs control_slaves TRUE, and "
                                          "htmpirun has to be at the same path there");
    return 0;
}

static int start_all(struct join *join, const struct invitation *invitation, struct error *error)
{
    const struct state *state = join->state;
    const char *binaries = env_get_nonempty(&join->local->env, "SGE_BINARY_PATH");
    if (remotes_find_shell(state->remotes, "qrsh -inherit", binaries, error) < 0)
        return -1;
    for (size_t i = 1; i < join->node_count; i++) {
        const char *host = join->host_names.items[i];
        const struct bootstrap_node node = {(int)i, join->local->identity.directory,
                                            state->slots[i]};
        const struct remote_address address = {host, .word = host};
        if (remotes_call(state->remotes, invitation, &node, &address, error) < 0)
            return -1;
    }
    return 0;
}

static void end_gathering(struct join *join, const struct error *why)
{
    ((struct state *)join->state)->has_all = !why;
}

static void await_tasks(struct join *join, int file_count)
{
    const struct state *state = join->state;
    (void)file_count;
    if (state->has_all && state->remotes)
        remotes_await_end(state->remotes, TASK_END_SECONDS);
}

static void release(struct join *join)
{
    struct state *state = join->state;
    remotes_destroy(state->remotes);
    free(state->slots);
    free(state->master);
    free(state);
}

const struct join_method join_grid_engine = {
    applies, list_nodes, start_all, end_gathering, await_tasks, release, .find_host = find_host};
