/* The launchers that the head starts itself, each with its bootstrap on standard input. The ways in
 * that know their hosts beforehand share this. */
#ifndef JOIN_REMOTES_H
#define JOIN_REMOTES_H

#include "join/join.h"
#include "join/rsh_bootstrap.h"

struct remotes;

/* How a remote shell finds a node. */
struct remote_address {
    const char *host;     /* for a command named ssh, like the next three */
    const char *user;     /* or NULL */
    int port;             /* or 0 */
    int connect_seconds;  /* or 0, to leave the limit to ssh */
    const char *word;     /* for any other command */
    const char *launcher; /* its path there; NULL for the same as here */
};

/* The join must have its nodes. `cure` is a literal, and ends the message about a command that has
 * ended before its node came. */
struct remotes *remotes_create(struct join *join, const char *cure);

/* Kills the commands that still run. Accepts NULL. */
void remotes_destroy(struct remotes *remotes);

/* Starts a node on this host. */
int remotes_fork(struct remotes *remotes, const struct invitation *invitation,
                 const struct bootstrap_node *node, struct error *error);

/* Looks for --rsh, or else `command`, on PATH and then in the colon-separated `folders`, which may
 * be NULL. Only the first call counts. It has to come before the next two. */
int remotes_find_shell(struct remotes *remotes, const char *command, const char *folders,
                       struct error *error);
bool remotes_shell_is(const struct remotes *remotes, const char *name);

/* Starts a node through that shell. */
int remotes_call(struct remotes *remotes, const struct invitation *invitation,
                 const struct bootstrap_node *node, const struct remote_address *address,
                 struct error *error);

/* Runs the loop until all commands have ended, or for so long. */
void remotes_await_end(const struct remotes *remotes, double seconds);

#endif
