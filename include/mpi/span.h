/* How an MPI's real mpirun comes to span a job when a script calls it.
 *
 * Every mpirun takes a default list of hosts, and a remote shell, from its environment. The script
 * gets those variables for all MPIs at once, since it may load any. */
#ifndef MPI_SPAN_H
#define MPI_SPAN_H

#include "base/strvec.h"
#include "net/socket.h"

/* Everything is borrowed. No path has a blank. */
struct mpi_span {
    const char *hostfile;       /* "NAME slots=N" on each line */
    const char *hydra_hostfile; /* "NAME:N" */
    const char *remote_shell;
    const char *interfaces; /* to which the job is confined; or NULL */
    struct port_range ports;
    bool may_bind; /* every node has a whole host, so mpirun's binding can meet no other job */
};

/* Pushes changes to the environment. */
void mpi_span_settings(const struct mpi_span *span, struct strvec *changes);

/* For a command of the remote shell, which may be a daemon. Open MPI names its shared memory after
 * the host, so two daemons there each need a folder of their own. */
void mpi_span_use_folder(const char *folder, struct strvec *env);

/* Changes a script's environment for a real mpirun that htmpirun runs in place of a step. */
void mpi_span_prepare(char *const *arguments, struct strvec *env);

/* Whether the words for a remote shell start one of an MPI's daemons, and whether that is one of
 * which a host name can have only one. */
bool mpi_is_daemon_command(char *const *words);
bool mpi_daemon_needs_own_name(char *const *words);

/* Makes such words fit to run on any node. */
void mpi_span_adapt_daemon(struct strvec *words);

#endif
