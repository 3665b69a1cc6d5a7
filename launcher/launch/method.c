/* The table of the ways to start ranks. */
#include "launch/method.h"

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
