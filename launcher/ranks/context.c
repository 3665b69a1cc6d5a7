/* The environment of a step's processes, layer by layer. */
#include "ranks/context.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/loader.h"
#include "base/text.h"
#include "mpi/runtime.h"
#include "ranks/program.h"

const struct command *step_context_command(const struct step_context *step, int rank)
{
    return &step->commands[programs_find(&step->assignment.programs, rank)];
}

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

#define SYSTEM_BINDIRS                                                                             \
    "/bin|/sbin|/usr/bin|/usr/sbin|/usr/local/bin|/usr/local/sbin|/usr/games|/usr/local/games|"    \
    "/snap/bin"

/* Adds `directory` to a search path that lacks it: before the first entry that matches `yielding`,
 * or else at the end. Empty entries, which mean the working directory, stay. */
static void add_to_path(struct strvec *env, const char *name, const char *directory,
                        const char *yielding)
{
    const char *old = env_get_nonempty(env, name);
    AUTO_FREE char *copy = xstrdup(old);
    size_t place = 0; /* of the first entry that yields */
    bool has_yielded = false;
    for (char *rest = copy, *entry; directory && (entry = strsep(&rest, ":"));) {
        if (strcmp(entry, directory) == 0)
            return;
        has_yielded |= yielding && text_matches(entry, yielding);
        if (!has_yielded)
            place = (size_t)(entry - copy) + strlen(entry) + 1;
    }
    if (!directory)
        return;
    if (!old || place == 0)
        env_prepend_path(env, name, directory);
    else
        env_setf(env, name, "%.*s:%s%s", (int)place - 1, old, directory, old + place - 1);
}

static void compose_variables(const struct step_context *step, const struct strvec *changes,
                              struct strvec *env)
{
    strvec_extend(env, &step->env);
    env_apply(env, &step->assignment.transport);
    if (changes)
        env_apply(env, changes);
    env_apply(env, &step->resources.install.env);
    env_apply(env, &step->settings);
    env_set_default(env, "PATH", "/usr/bin:/bin");
    if (!env_get_nonempty(env, "HOME")) /* Open MPI 5 and many programs do not start without one */
        env_set(env, "HOME", workspace_home(&step->local->workspace));
}

/* The programs of an MPI that someone chose outrank the system's, but not those of one that
 * the program has led to. */
void step_context_compose_env(const struct step_context *step, const struct strvec *changes,
                              struct strvec *env)
{
    compose_variables(step, changes, env);
    add_to_path(env, "PATH", step->resources.install.bindir,
                step->mpi_source == MPI_FROM_PROGRAM ? NULL : SYSTEM_BINDIRS);
    for (size_t i = 0; i < step->library_folders.count; i++)
        add_to_path(env, "LD_LIBRARY_PATH", step->library_folders.items[i], SYSTEM_LIBDIRS);
}

void step_context_compose_mpi_env(const struct step_context *step, struct strvec *env)
{
    compose_variables(step, NULL, env);
    add_to_path(env, "PATH", step->resources.install.bindir, "*");
    add_to_path(env, "LD_LIBRARY_PATH", step->resources.install.libdir, "*");
}

int step_context_find_program(const struct step_context *step, struct command *command,
                              const char *what, struct error *error)
{
    if (!file_exists("%s/.", command->directory))
        return error_set(error, "cannot enter %s: %s; %s must exist on every node",
                         command->directory, strerror(errno), what);
    AUTO_STRVEC struct strvec env = {0};
    step_context_compose_env(step, command->exports, &env);
    const struct program_search search = {command->directory, step->local->identity.directory,
                                          &env};
    command->path = program_find(command->argv->items[0], &search, error);
    return command->path ? 0 : -1;
}

void step_context_release(struct step_context *step)
{
    for (size_t i = 0; step->commands && i < step->options.programs.count; i++) {
        free(step->commands[i].path);
        free(step->commands[i].directory);
    }
    free(step->commands);
    share_release(&step->share);
    options_release(&step->options);
    strvec_release(&step->env);
    strvec_release(&step->user_env);
    free(step->gpu_choice);
    free(step->directory);
    free(step->folder);
    mpirun_request_release(&step->mpirun_request);
    strvec_release(&step->library_folders);
    resources_release(&step->resources);
    assignment_release(&step->assignment);
    strvec_release(&step->settings);
    strvec_release(&step->container_settings);
    free(step->pmix_library);
}
