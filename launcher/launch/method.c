/* The choice among the ways to start ranks. */
#include "launch/method.h"

#include "base/alloc.h"
#include "launch/direct/direct.h"
#include "launch/mpirun/mpirun.h"
#include "launch/plain.h"
#include "launch/pmix/helper.h"

static const struct {
    const char *name;
    struct launch_method method;
} METHODS[] = {
    [METHOD_PLAIN] = {"plain", {&plain_on_head, &plain_on_node}},
    [METHOD_MPIRUN] = {"mpirun", {&mpirun_on_head, &mpirun_on_node}},
    [METHOD_DIRECT] = {"direct", {&direct_on_head, &direct_on_node}},
};

struct launch_method launch_method_of(enum method method)
{
    return METHODS[method].method;
}

const char *launch_method_name(enum method method)
{
    return METHODS[method].name;
}

bool launch_can_serve_pmix(const struct step_context *step)
{
    return pmix_helper_is_possible(step);
}

enum method launch_method_choose(enum launch option, const struct resources *const *nodes,
                                 size_t count, bool has_other_directories, char **reason)
{
    const enum mpi_kind mpi = nodes[0]->install.kind;
    *reason = NULL;
    if (mpi == MPI_KIND_NONE)
        return METHOD_PLAIN;
    if (option != LAUNCH_AUTO) {
        *reason = xstrdup("--launch says so");
        return option == LAUNCH_MPIRUN ? METHOD_MPIRUN : METHOD_DIRECT;
    }
    const char *mpirun_reason = NULL;
    bool seems_without_mpi = true;
    bool spawns_directly = false;
    for (size_t i = 0; i < count; i++) {
        if (nodes[i]->install.kind == MPI_KIND_UNKNOWN) {
            *reason = xformat("node %d has no mpirun for the program", nodes[i]->grant.number);
            return METHOD_DIRECT;
        }
        mpirun_reason = mpirun_reason ? mpirun_reason : nodes[i]->mpirun_reason;
        seems_without_mpi &= nodes[i]->seems_without_mpi;
        spawns_directly |= nodes[i]->spawning && has_other_directories;
    }
    if (spawns_directly && !mpirun_reason) {
        *reason = xstrdup("it may spawn processes, and its directory has several paths");
        return METHOD_DIRECT;
    }
    if (seems_without_mpi) {
        *reason = xstrdup("the command seems to use no MPI; --launch mpirun overrides that");
        return METHOD_DIRECT;
    }
    *reason = mpirun_reason ? xstrdup(mpirun_reason)
                            : xformat("that is the default for %s", mpi_kind_name(mpi));
    return mpirun_reason || !mpi_direct_is_default(mpi) ? METHOD_MPIRUN : METHOD_DIRECT;
}
