/* A folder of links comes first on PATH. But the usual script loads a module before it calls
 * mpirun, which puts the real one in front, and that would use this host alone. So bash is given a
 * trap that keeps the folder first. Other shells have no such hook, and get a warning. */
#include "head/script_path.h"

#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/input_file.h"
#include "proto/callback_file.h"

/* The trap leaves $?, $_ and the output of `set -x` as they were. The folder lies beside the file
 * of STEP_VARIABLE, so a shell without that variable, such as a rank's, is left alone. functrace
 * takes the trap into functions; it would take the script's own traps too, so it ends at those.
 * Unlike an assignment, printf does not end a shell whose PATH is read-only. */
static const char BASH_HOOK[] =
    "if [ -n \"${" STEP_VARIABLE "-}\" ]; then\n"
    "    _htmpirun_bin=${" STEP_VARIABLE "%/*}/bin\n"
    "    set -o functrace\n"
    "    trap '{\n"
    "        case $BASH_COMMAND in trap\\ *RETURN*|trap\\ *\\ return|trap\\ *DEBUG*)\n"
    "            set +o functrace\n"
    "        esac\n"
    "        case ${PATH-} in \"$_htmpirun_bin\":*) ;; *)\n"
    "            _htmpirun_rest=${PATH-}\n"
    "            printf -v PATH %s \"$_htmpirun_bin:${_htmpirun_rest//\"$_htmpirun_bin\":/}\" || "
    ":\n"
    "        esac\n"
    "    } 2>/dev/null' DEBUG\n"
    "fi\n"
    "[ -z \"${HTMPI_INTERNAL_BASH_ENV-}\" ] || . \"$HTMPI_INTERNAL_BASH_ENV\"\n";

static int hook_bash(const struct local *local, struct strvec *env, struct error *error)
{
    AUTO_FREE char *path = xformat("%s/bash_env", local->workspace.folder);
    AUTO_FREE char *own = xstrdup(env_get_nonempty(env, "BASH_ENV"));
    AUTO_STRBUF struct strbuf hook = {0};
    strbuf_adds(&hook, BASH_HOOK);
    if (own)
        env_set(env, "HTMPI_INTERNAL_BASH_ENV", own);
    env_set(env, "BASH_ENV", path);
    return file_write(path, 0600, &hook, error);
}

static bool may_call_real_mpirun(const char *text)
{
    AUTO_STRVEC struct strvec words = {0};
    strvec_split(&words, text, " \t\n;&|()\"");
    bool has_new_path = false;
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        has_new_path |= text_matches(word, "module|activate|*/activate|PATH=*") &&
                        !text_matches(word, "PATH=$PATH*|PATH=${PATH}*");
        if (has_new_path && text_matches(word, "mpirun|mpiexec"))
            return true;
    }
    return false;
}

int script_path_prepare(const struct local *local, const struct strvec *argv, const char *text,
                        struct strvec *env, struct error *error)
{
    AUTO_FREE char *bin = workspace_make_bin(&local->workspace, local->workspace.folder,
                                             "htmpirun|" MPIRUN_NAMES, error);
    if (!bin)
        return -1;
    env_set_default(env, "PATH", "/usr/bin:/bin");
    env_prepend_path(env, "PATH", bin);
    const char *shell = basename(argv->items[text_equal(basename(argv->items[0]), "env")]);
    if (text_matches(shell, SHELL_NAMES) && !text_equal(shell, "bash") &&
        may_call_real_mpirun(text))
        local_announce(local, "the script changes PATH before it calls mpirun, so it may get the "
                              "real one, which uses only this host; begin it with #!/bin/bash, or "
                              "load the MPI in --setup");
    return hook_bash(local, env, error);
}
