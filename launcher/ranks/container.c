/* The feature that carries a rank's variables into a container of Apptainer's or Singularity's.
 * Under --cleanenv they would be dropped, and each rank would run as a job of one.
 *
 * Nothing tells whether a script will call one of these tools, so the launcher uses two settings
 * that only they obey. Both set NAME in the container for each APPTAINERENV_NAME, or
 * SINGULARITYENV_NAME, outside. That carries what joins a rank to its job. But it would outrank a
 * thread count or a GPU that the script sets on the way. So the other variables go through the
 * tools' environment file, a piece of shell which they evaluate when they are called. */
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "ranks/features.h"

#define HOST_VARIABLES "PATH|LD_LIBRARY_PATH|HOME|PWD|*_PREFIX|OMPI_ARGV|OMPI_COMMAND"

/* What a rank cannot join its job without, besides what makes it a rank. */
#define JOINING_VARIABLES "HTMPI_*|PMIX_MCA_*|MPIR_CVAR_PMI_VERSION|OMPI_MCA_*_backing_directory"

/* What the file assigns gets into the container. A copy that the script has made wins. */
static const char PASS_ON[] = "for n in $HTMPI_INTERNAL_CARRIED; do\n"
                              "    eval \"[ -z \\\"\\${$n+1}\\\" ] || "
                              "$n=\\${APPTAINERENV_$n-\\${SINGULARITYENV_$n-\\$$n}}\"\n"
                              "done\n"
                              "unset n\n";

/* The tools pass a value through a shell. */
static bool can_be_carried(const char *entry)
{
    const size_t name_length = strspn(entry, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                             "_0123456789");
    return entry[name_length] == '=' && !strpbrk(entry, "$`\"\\");
}

/* A setting for containers yields to the script's own. */
static int write_file(const char *path, const struct step_context *step, const struct strvec *env)
{
    AUTO_STRBUF struct strbuf text = {0};
    strbuf_adds(&text, PASS_ON);
    for (size_t i = 0; i < step->container_settings.count; i++) {
        AUTO_FREE char *name = env_name_of(step->container_settings.items[i]);
        const char *outside = env_get(env, name);
        strbuf_addf(&text, "[ \"${%s-}\" = '%s' ] || %s=${%s-}\n", name, outside ? outside : "",
                    name, name);
    }
    return file_write(path, 0600, &text, &(struct error){0});
}

/* The node's first rank writes it for all. Returns false if there is to be none. */
static bool name_file(const struct step_context *step, struct strvec *env)
{
    if (step->is_container_tool || env_get(env, "APPTAINER_ENV_FILE") ||
        env_get(env, "SINGULARITY_ENV_FILE"))
        return false;
    AUTO_FREE char *path = xformat("%s/container.env", step->folder);
    if (!file_exists("%s", path) && write_file(path, step, env) < 0)
        return false;
    env_set(env, "APPTAINER_ENV_FILE", path);
    env_set(env, "SINGULARITY_ENV_FILE", path);
    return true;
}

static void copy(const char *entry, struct strvec *env)
{
    AUTO_FREE char *name = env_name_of(entry);
    AUTO_FREE char *new_name = xformat("APPTAINERENV_%s", name);
    AUTO_FREE char *old_name = xformat("SINGULARITYENV_%s", name);
    if (!can_be_carried(entry) || env_get(env, new_name) || env_get(env, old_name))
        return;
    strvec_pushf(env, "APPTAINERENV_%s", entry);
    strvec_pushf(env, "SINGULARITYENV_%s", entry);
}

static void carry(const struct rank_context *rank, struct strvec *env)
{
    const struct step_context *step = rank->step;
    if (!step->may_enter_container)
        return;
    AUTO_STRVEC struct strvec added = {0};
    AUTO_STRVEC struct strvec changeable = {0};
    AUTO_STRBUF struct strbuf names = {0};
    env_diff(&added, &step->env, env);
    env_remove_matching(&added, HOST_VARIABLES);
    if (name_file(step, env))
        strvec_extend(&changeable, &added);
    mpi_forget_outer_launcher(&changeable);
    env_remove_matching(&changeable, JOINING_VARIABLES);

    for (size_t i = 0; i < step->container_settings.count; i++)
        copy(step->container_settings.items[i], env);
    for (size_t i = 0; i < added.count; i++) {
        AUTO_FREE char *name = env_name_of(added.items[i]);
        if (!env_get(&changeable, name))
            copy(added.items[i], env);
        else if (can_be_carried(added.items[i]))
            strbuf_addf(&names, " %s", name);
    }
    if (names.length > 0)
        env_set(env, "HTMPI_INTERNAL_CARRIED", names.data + 1);
}

const struct feature feature_container = {.set_env = carry};
