/* The feature that gives a real mpirun's daemon a host name of its own.
 *
 * Open MPI 5 knows a daemon only by the name that the kernel gives it. With two daemons of one name
 * its ranks hang, and no setting changes that name. So a daemon in a host's second slot gets a UTS
 * namespace. */
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "base/user_namespace.h"
#include "ranks/features.h"

static int rename_host(const struct rank_context *rank, struct error *error)
{
    const char *name = rank->step->options.host_name;
    if (!name || ((unshare(CLONE_NEWUTS) == 0 ||
                   (user_namespace_make() == 0 && unshare(CLONE_NEWUTS) == 0)) &&
                  sethostname(name, strlen(name)) == 0))
        return 0;
    return error_set(error,
                     "Open MPI 5's own mpirun can use a second slot of a host only in a user "
                     "namespace (%s); load the MPI in --setup so that mpirun is a step, or ask for "
                     "one node on each host",
                     strerror(errno));
}

const struct feature feature_host_name = {.before_exec = rename_host};
