/* The feature that carries a rank's variables into a container of Apptainer's or Singularity's.
 * Under --cleanenv they would be dropped, and each rank would run as a job of one. Both tools set
 * NAME in the container for each APPTAINERENV_NAME, or SINGULARITYENV_NAME, outside. */
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "ranks/features.h"

#define HOST_VARIABLES "PATH|LD_LIBRARY_PATH|HOME|PWD|*_PREFIX|OMPI_ARGV|OMPI_COMMAND"

/* What a rank cannot join its job without, besides what makes it a rank. */
#define JOINING_VARIABLES "HTMPI_*|PMIX_MCA_*|OMPI_MCA_*_backing_directory|OMPI_MCA_*_single_copy_*"

static void carry(const struct rank_context *rank, struct strvec *env)
{
    if (rank->step->container_env == CONTAINER_ENV_NONE)
        return;
    AUTO_STRVEC struct strvec added = {0};
    AUTO_STRVEC struct strvec dispensable = {0};
    AUTO_STRVEC struct strvec copies = {0};
    env_diff(&added, &rank->step->env, env);
    env_remove_matching(&added, HOST_VARIABLES);
    if (rank->step->container_env == CONTAINER_ENV_IDENTITY)
        strvec_extend(&dispensable, &added);
    mpi_forget_outer_launcher(&dispensable);
    env_remove_matching(&dispensable, JOINING_VARIABLES);

    for (size_t i = 0; i < added.count; i++) {
        const char *entry = added.items[i];
        AUTO_FREE char *name = env_name_of(entry);
        AUTO_FREE char *new_name = xformat("APPTAINERENV_%s", name);
        AUTO_FREE char *old_name = xformat("SINGULARITYENV_%s", name);
        /* The tools pass such a value through a shell. */
        if (!strchr(entry, '=') || strpbrk(entry, "$`\"\\") || env_get(&dispensable, name) ||
            env_get(env, new_name) || env_get(env, old_name))
            continue;
        strvec_pushf(&copies, "APPTAINERENV_%s", entry);
        strvec_pushf(&copies, "SINGULARITYENV_%s", entry);
    }
    strvec_extend(env, &copies);
}

const struct feature feature_container = {.set_env = carry};
