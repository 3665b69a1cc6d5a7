/* Where a program is looked for. */
#include "ranks/program.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "condor/job_env.h"
#include "condor/slot.h"

static void push_in(struct strvec *paths, const char *directory, const char *name)
{
    if (name[0] == '/')
        strvec_push(paths, name);
    else
        strvec_pushf(paths, "%s/%s", directory, name);
}

static void push_search_path(struct strvec *paths, const char *name, const char *directory,
                             const struct strvec *env)
{
    const char *path = env_get(env, "PATH");
    AUTO_STRVEC struct strvec entries = {0};
    strvec_split(&entries, path ? path : "/usr/bin:/bin", ":");
    for (size_t i = 0; i < entries.count; i++) {
        AUTO_FREE char *entry = xformat("%s/%s", entries.items[i], name);
        push_in(paths, directory, entry);
    }
}

/* A job names what it transferred without "./", or by its path on the access point. That comes
 * before PATH, so that a program called "test" is the user's. */
static void list_candidates(struct strvec *paths, const char *name,
                            const struct program_search *search)
{
    if (!*name)
        return;
    const char *directory = search->directory;
    const struct strvec *env = search->env;
    const char *slash = strrchr(name, '/');
    const bool in_job = slot_is_job(env);
    if (!slash && !in_job)
        push_search_path(paths, name, directory, env);
    push_in(paths, directory, name);
    push_in(paths, search->origin, name);
    if (!slash && in_job)
        push_search_path(paths, name, directory, env);
    const char *sandbox = job_env_sandbox(env);
    if (sandbox)
        push_in(paths, sandbox, slash ? slash + 1 : name);
}

/* File transfer keeps a file's mode, and only the sandbox's copy is the launcher's to change. */
static bool make_executable(const char *path, const struct strvec *env)
{
    const char *scratch = job_env_sandbox(env);
    AUTO_FREE char *sandbox = scratch ? realpath(scratch, NULL) : NULL;
    AUTO_FREE char *real = realpath(path, NULL);
    const char *rest = sandbox && real ? text_after(real, sandbox) : NULL;
    struct stat status;
    return rest && rest[0] == '/' && stat(real, &status) == 0 && S_ISREG(status.st_mode) &&
           chmod(real, status.st_mode | S_IXUSR) == 0 && file_is_program(real);
}

char *program_locate(const char *name, const struct program_search *search, bool executable)
{
    AUTO_STRVEC struct strvec paths = {0};
    list_candidates(&paths, name, search);
    struct stat status;
    for (size_t i = 0; i < paths.count; i++)
        if (executable ? file_is_program(paths.items[i])
                       : stat(paths.items[i], &status) == 0 && S_ISREG(status.st_mode))
            return xstrdup(paths.items[i]);
    return NULL;
}

char *program_find(const char *name, const struct program_search *search, struct error *error)
{
    const struct strvec *env = search->env;
    AUTO_STRVEC struct strvec paths = {0};
    list_candidates(&paths, name, search);
    const char *unusable = NULL;
    for (size_t i = 0; i < paths.count; i++) {
        if (!file_exists("%s", paths.items[i]))
            continue;
        if (file_is_program(paths.items[i]) || make_executable(paths.items[i], env))
            return xstrdup(paths.items[i]);
        if (!unusable)
            unusable = paths.items[i];
    }
    if (unusable)
        error_set_status(error, STATUS_CANNOT_RUN,
                         "cannot run %s: it is not an executable file; see chmod +x", unusable);
    else
        error_set_status(error, STATUS_NOT_FOUND, "cannot find the program '%s'%s; %s", name,
                         strchr(name, '/') ? "" : " in the working directory or on PATH",
                         slot_is_job(env) ? "add it to transfer_input_files, or give a path that "
                                            "exists on every node"
                                          : "check its name, or give its path");
    return NULL;
}
