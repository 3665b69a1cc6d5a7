#include "base/janitor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/file.h"

/* The pipe carries pid_t values: a group to watch, its negative to forget it, or 0 for goodbye. */
struct janitor {
    pid_t pid;
    int pipe;
};

static void step_aside(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "htmpi-janitor");
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
}

/* Returns whether the owner has said goodbye. */
static bool kill_groups_at_end_of(int pipe)
{
    AUTO_FREE pid_t *groups = NULL;
    size_t count = 0;
    pid_t group = -1;
    while (read(pipe, &group, sizeof group) == (ssize_t)sizeof group) {
        if (group > 0) {
            groups = xreallocarray(groups, count + 1, sizeof *groups);
            groups[count++] = group;
        }
        for (size_t i = 0; group < 0 && i < count; i++)
            if (groups[i] == -group)
                groups[i] = groups[--count];
    }
    child_signal_sessions(groups, count, SIGKILL);
    return group == 0;
}

/* After a sudden end, a child that was only just starting may make a folder again before it dies.
 */
static void remove_folders(const struct strvec *folders, bool orderly)
{
    enum { ROUNDS = 4, PAUSE_MILLISECONDS = 100 };
    for (int round = 0; round < (orderly ? 1 : ROUNDS); round++) {
        poll(NULL, 0, round * PAUSE_MILLISECONDS);
        for (size_t i = 0; i < folders->count; i++)
            file_remove_tree(folders->items[i]);
    }
}

struct janitor *janitor_create(const struct strvec *folders, struct error *error)
{
    int ends[2] = {-1, -1};
    const pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid == 0) {
        close(ends[1]);
        step_aside();
        remove_folders(folders, kill_groups_at_end_of(ends[0]));
        _exit(0);
    }
    fd_close(&ends[0]);
    if (pid < 0) {
        fd_close(&ends[1]);
        error_set(error, "cannot start a process: %s; see ulimit -u", strerror(errno));
        return NULL;
    }
    struct janitor *janitor = xcalloc(1, sizeof *janitor);
    *janitor = (struct janitor){.pid = pid, .pipe = ends[1]};
    return janitor;
}

void janitor_watch(struct janitor *janitor, pid_t group)
{
    if (janitor)
        (void)fd_write_all(janitor->pipe, &group, sizeof group);
}

void janitor_forget(struct janitor *janitor, pid_t group)
{
    janitor_watch(janitor, -group);
}

void janitor_destroy(struct janitor *janitor)
{
    if (!janitor)
        return;
    janitor_watch(janitor, 0);
    close(janitor->pipe);
    waitpid(janitor->pid, NULL, 0);
    free(janitor);
}
