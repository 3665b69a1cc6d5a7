/* The environment of a step's processes, layer by layer. */
#include "ranks/context.h"

#include <stdlib.h>
#include <string.h>

#include "base/env.h"
#include "mpi/runtime.h"

/* A -x without a value takes node 0's, which comes with the assignment. */
void step_context_adopt_exports(struct step_context *step)
{
    AUTO_STRVEC struct strvec changes = {0};
    strvec_extend(&changes, &step->assignment.exports);
    mpi_parameters_to_env(&step->options.mca, &changes);
    for (size_t i = 0; i < step->options.exports.count; i++)
        if (strchr(step->options.exports.items[i], '='))
            strvec_push(&changes, step->options.exports.items[i]);
    env_apply(&step->env, &changes);
    env_apply(&step->user_env, &changes);
}

/* The MPI's folders go first, unless they are on the list already, where the user may have meant
 * something else to come before them. */
static void add_to_path(struct strvec *env, const char *name, const char *directory)
{
    AUTO_STRVEC struct strvec entries = {0};
    strvec_split(&entries, env_get(env, name) ? env_get(env, name) : "", ":");
    if (directory && !strvec_contains(&entries, directory))
        env_prepend_path(env, name, directory);
}

void step_context_compose_env(const struct step_context *step, const struct strvec *changes,
                              struct strvec *env)
{
    const struct mpi_install *install = &step->resources.install;
    strvec_extend(env, &step->env);
    env_apply(env, &step->assignment.transport);
    if (changes)
        env_apply(env, changes);
    env_apply(env, &install->env);
    env_apply(env, &step->settings);
    env_set_default(env, "PATH", "/usr/bin:/bin");
    add_to_path(env, "PATH", install->bindir);
    add_to_path(env, "LD_LIBRARY_PATH", install->libdir);
    if (!env_get_nonempty(env, "HOME")) /* Open MPI 5 and many programs do not start without one */
        env_set(env, "HOME", step->local->workspace.folder);
}

void step_context_release(struct step_context *step)
{
    options_release(&step->options);
    strvec_release(&step->env);
    strvec_release(&step->user_env);
    free(step->directory);
    free(step->folder);
    resources_release(&step->resources);
    assignment_release(&step->assignment);
    strvec_release(&step->settings);
    free(step->program);
}
