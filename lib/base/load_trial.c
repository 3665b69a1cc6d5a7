/* The two processes of a trial: the one that asks, and the one that loads. */
#include "base/load_trial.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"

enum { TRIAL_SECONDS = 30, NOT_LOADED = 1 };

int load_trial_run(const struct strvec *paths, const struct strvec *env, struct error *error)
{
    AUTO_STRVEC struct strvec argv = {0};
    AUTO_STRBUF struct strbuf output = {0};
    strvec_pushl(&argv, "/proc/self/exe", ROLE_LOAD_TRIAL, NULL);
    strvec_extend(&argv, paths);
    const int status = child_run(&argv, env, TRIAL_SECONDS, &output, error);
    const char *last_line = strrchr(strbuf_text(&output), '\n');
    if (status == NOT_LOADED)
        return error_set(error, "%s", last_line ? last_line + 1 : strbuf_text(&output));
    if (status > 0)
        return error_set(error, "loading it ended a process with status %d", status);
    return status;
}

/* It leaves without running the libraries' destructors, which a trial has no need of. */
void load_trial_main(char *const *paths)
{
    while (*paths && dlopen(*paths, RTLD_LAZY | RTLD_GLOBAL))
        paths++;
    const char *reason = *paths ? dlerror() : "";
    (void)fd_write_all(STDERR_FILENO, reason, strlen(reason));
    _exit(*paths ? NOT_LOADED : 0);
}
