/* The janitor process, and its owner's end of the pipe. */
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
#include "base/file.h"
#include "base/proc.h"
#include "base/text.h"

/* The pipe carries pid_t values: a session to watch, its negative to forget it, or 0 for goodbye.
 */
struct janitor {
    pid_t pid;
    int pipe;
    char *mark;
};

struct sessions {
    pid_t *ids;
    size_t count;
};

/* Returns whether the owner has said goodbye. */
static bool read_to_end(int pipe, struct sessions *sessions)
{
    pid_t id = -1;
    while (read(pipe, &id, sizeof id) == (ssize_t)sizeof id) {
        if (id > 0) {
            sessions->ids = xreallocarray(sessions->ids, sessions->count + 1, sizeof id);
            sessions->ids[sessions->count++] = id;
        }
        for (size_t i = 0; id < 0 && i < sessions->count; i++)
            if (sessions->ids[i] == -id)
                sessions->ids[i] = sessions->ids[--sessions->count];
    }
    return id == 0;
}

static bool is_left_over(const struct proc *proc, const struct sessions *sessions, const char *mark)
{
    for (size_t i = 0; i < sessions->count; i++)
        if (proc->session == sessions->ids[i])
            return true;
    AUTO_FREE char *theirs = proc_getenv(proc->id, FAMILY_VARIABLE);
    return theirs && text_after(theirs, mark);
}

static void kill_leftovers(const struct sessions *sessions, const char *mark)
{
    size_t count = 0;
    size_t killed = 0; /* so many have been moved to the front of the table */
    AUTO_FREE struct proc *table = proc_list(&count);
    for (size_t parent = 0; parent <= killed; parent++) {
        for (size_t i = killed; i < count; i++) {
            const struct proc proc = table[i];
            if (parent == 0 ? !is_left_over(&proc, sessions, mark)
                            : proc.parent_id != table[parent - 1].id)
                continue;
            kill(proc.pid, SIGKILL);
            table[i] = table[killed];
            table[killed++] = proc;
        }
    }
}

/* After a sudden end it takes several rounds, since a process that was only just starting may fork,
 * or make a folder again, before it dies. */
static void serve(int pipe, const char *mark, const struct strvec *folders)
{
    enum { ROUNDS = 4, PAUSE_MILLISECONDS = 100 };
    prctl(PR_SET_NAME, "htmpi-janitor");
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
    struct sessions sessions = {0};
    const bool orderly = read_to_end(pipe, &sessions);
    for (int round = 0; round < (orderly ? 1 : ROUNDS); round++) {
        poll(NULL, 0, round * PAUSE_MILLISECONDS);
        if (!orderly)
            kill_leftovers(&sessions, mark);
        for (size_t i = 0; i < folders->count; i++)
            file_remove_tree(folders->items[i]);
    }
}

/* From its first instruction, the child is out of reach of what is aimed at its parent's group. */
static pid_t fork_aside(void)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    const pid_t pid = fork();
    if (pid > 0)
        setpgid(pid, pid);
    if (pid != 0)
        sigprocmask(SIG_SETMASK, &before, NULL);
    return pid;
}

struct janitor *janitor_create(const char *mark, const struct strvec *folders, struct error *error)
{
    int ends[2] = {-1, -1};
    const pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork_aside();
    if (pid == 0) {
        close(ends[1]);
        serve(ends[0], mark, folders);
        _exit(0);
    }
    fd_close(&ends[0]);
    if (pid < 0) {
        fd_close(&ends[1]);
        error_set(error, "cannot start a process: %s; see ulimit -u", strerror(errno));
        return NULL;
    }
    struct janitor *janitor = xcalloc(1, sizeof *janitor);
    *janitor = (struct janitor){.pid = pid, .pipe = ends[1], .mark = xstrdup(mark)};
    return janitor;
}

const char *janitor_mark(const struct janitor *janitor)
{
    return janitor ? janitor->mark : "";
}

void janitor_watch(struct janitor *janitor, pid_t session)
{
    if (janitor)
        (void)fd_write_all(janitor->pipe, &session, sizeof session);
}

void janitor_forget(struct janitor *janitor, pid_t session)
{
    janitor_watch(janitor, -session);
}

void janitor_destroy(struct janitor *janitor)
{
    if (!janitor)
        return;
    janitor_watch(janitor, 0);
    close(janitor->pipe);
    waitpid(janitor->pid, NULL, 0);
    free(janitor->mark);
    free(janitor);
}
