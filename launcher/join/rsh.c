/* Starts a launcher for each line of the contact file, with its bootstrap on standard input. Nodes
 * of this host are forked, but in a job, where each must get into its own slot. */
#include "join/rsh.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "condor/contact.h"
#include "join/host_names.h"
#include "join/remotes.h"

struct state {
    struct contact_list contacts;
    struct remotes *remotes;
};

const char *join_find_contact_file(const struct options *options, const struct strvec *env)
{
    const char *inherited = job_env_contact_file(env);
    if (options->contact_file)
        return options->contact_file;
    return inherited && file_exists("%s", inherited) ? inherited : NULL;
}

static bool applies(const struct local *local)
{
    return join_find_contact_file(local->options, &local->env);
}

static int read_contacts(struct join *join, struct error *error)
{
    const struct local *local = join->local;
    struct state *state = join->state = xcalloc(1, sizeof *state);
    const char *file = join_find_contact_file(local->options, &local->env);
    if (contact_list_read(&state->contacts, file, error) < 0)
        return -1;
    join->node_count = state->contacts.count;
    for (size_t i = 0; i < join->node_count; i++)
        strvec_push(&join->host_names, state->contacts.items[i].host);
    join->has_contact_file = true;
    join->is_simulated = local->options->dry_run && !local->in_job;
    join->includes_self =
        local->in_job || join->is_simulated || host_name_is_own(local, join->host_names.items[0]);
    state->remotes =
        remotes_create(join, "check --rsh, and that htmpirun is at the same path there");
    return 0;
}

static void release(struct join *join)
{
    struct state *state = join->state;
    remotes_destroy(state->remotes);
    contact_list_release(&state->contacts);
    free(state);
}

/* A transferred launcher has a copy in every sandbox. condor_ssh starts there. Returns NULL for an
 * installed one. */
static char *find_transferred_launcher(const struct join *join, const struct contact *contact)
{
    const struct state *state = join->state;
    const char *own = join->local->in_job ? join->local->workspace.self_file : NULL;
    const char *rest = own ? text_after(own, state->contacts.items[0].directory) : NULL;
    if (!rest || *rest != '/')
        return NULL;
    return xformat("%s%s",
                   remotes_shell_is(state->remotes, "condor_ssh") ? "." : contact->directory, rest);
}

/* In a job, as with condor_ssh, a node is named by its number. */
static int start(const struct join *join, const struct contact *contact,
                 const struct invitation *invitation, struct error *error)
{
    struct local *self = join->local;
    struct remotes *remotes = ((const struct state *)join->state)->remotes;
    const struct bootstrap_node node = {contact->node, contact->directory};
    if (!self->in_job && host_name_is_own(self, contact->host))
        return remotes_fork(remotes, invitation, &node, error);

    const char *libexec = env_get(local_await_knobs(self), "LIBEXEC");
    AUTO_FREE char *folders = xformat("%s:/usr/libexec/condor", libexec ? libexec : "");
    if (remotes_find_shell(remotes, self->in_job ? "condor_ssh" : "ssh", folders, error) < 0)
        return -1;
    AUTO_FREE char *number = xformat("%d", contact->node);
    AUTO_FREE char *launcher = find_transferred_launcher(join, contact);
    const struct remote_address address = {contact->host, contact->user, contact->port,
                                           .word = self->in_job ? number : contact->host, launcher};
    return remotes_call(remotes, invitation, &node, &address, error);
}

static int start_all(struct join *join, const struct invitation *invitation, struct error *error)
{
    const struct state *state = join->state;
    for (size_t i = join->includes_self; i < join->node_count; i++)
        if (start(join, &state->contacts.items[i], invitation, error) < 0)
            return -1;
    return 0;
}

const struct join_method join_rsh = {applies, read_contacts, start_all, .release = release};
