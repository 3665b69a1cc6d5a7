/* The janitor process, and its owner's end of the socket. */
#include "base/janitor.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd_queue.h"
#include "base/file.h"
#include "base/proc.h"
#include "base/text.h"

static const char NAME[] = "htmpi-janitor";
static const pid_t NO_SESSION = -INT_MAX;

/* The socket carries pid_t values: a session to watch, its negative to forget it, or 0 for goodbye.
 * A message that brings a descriptor is only about that, and a longer one is a folder's path.
 * That ends in a slash if the folder must be empty. */
struct janitor {
    pid_t pid;
    int line;
    char *mark;
};

struct sessions {
    pid_t *ids;
    size_t count;
};

/* Returns false at the end. */
static bool receive(struct pollfd watched[2], pid_t owner, pid_t *id, struct strvec *folders)
{
    while (poll(watched, 2, -1) < 0 || !watched[0].revents) {
        if (watched[1].revents && getppid() == owner)
            kill(owner, SIGCONT);
        if (watched[1].revents)
            fd_close(&watched[1].fd);
    }
    struct fd_queue fds = {0};
    char message[PATH_MAX + 1] = {0};
    const ssize_t length = fd_receive(watched[0].fd, message, PATH_MAX, &fds);
    const bool whole = length >= (ssize_t)sizeof *id;
    if (length > (ssize_t)sizeof *id) {
        strvec_push(folders, message);
        *id = NO_SESSION;
    } else if (whole) {
        memcpy(id, message, sizeof *id);
    }
    if (fds.count > 0 || !whole) {
        fd_close(&watched[1].fd);
        watched[1].fd = fd_queue_take(&fds);
    }
    return whole;
}

/* Returns whether the owner has said goodbye. */
static bool read_to_end(int line, pid_t owner, struct sessions *sessions, struct strvec *folders)
{
    struct pollfd watched[] = {{line, POLLIN}, {-1, POLLRDHUP}};
    pid_t id = -1;
    while (receive(watched, owner, &id, folders)) {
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

/* That of another launcher, which this one's owner has started. It has files of its own to remove.
 */
static bool is_janitor(const struct proc *proc)
{
    AUTO_FREE char *name = file_read_line("/proc/%d/comm", (int)proc->id);
    return text_equal(name, NAME);
}

static void kill_leftovers(const struct sessions *sessions, const char *mark)
{
    size_t count = 0;
    size_t killed = 0; /* so many have been moved to the front of the table */
    AUTO_FREE struct proc *table = proc_list(&count, NULL, NULL);
    for (size_t parent = 0; parent <= killed; parent++) {
        for (size_t i = killed; i < count; i++) {
            const struct proc proc = table[i];
            if (parent == 0 ? !is_left_over(&proc, sessions, mark)
                            : proc.parent_id != table[parent - 1].id)
                continue;
            if (!is_janitor(&proc))
                kill(proc.pid, SIGKILL);
            table[i] = table[killed];
            table[killed++] = proc;
        }
    }
}

/* After a sudden end it takes several rounds, since a process that was only just starting may fork,
 * or make a folder again, before it dies. */
static void serve(int line, pid_t owner, const char *mark, struct strvec folders)
{
    enum { ROUNDS = 4, PAUSE_MILLISECONDS = 100 };
    prctl(PR_SET_NAME, NAME);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
    struct sessions sessions = {0};
    const bool orderly = read_to_end(line, owner, &sessions, &folders);
    for (int round = 0; round < (orderly ? 1 : ROUNDS); round++) {
        poll(NULL, 0, round * PAUSE_MILLISECONDS);
        if (!orderly)
            kill_leftovers(&sessions, mark);
        for (size_t i = 0; i < folders.count; i++)
            if (text_matches(folders.items[i], "*/"))
                (void)rmdir(folders.items[i]);
            else
                file_remove_tree(folders.items[i]);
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
    const pid_t owner = getpid();
    const pid_t pid =
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork_aside();
    if (pid == 0) {
        close(ends[1]);
        serve(ends[0], owner, mark, *folders);
        _exit(0);
    }
    fd_close(&ends[0]);
    if (pid < 0) {
        fd_close(&ends[1]);
        error_set(error, "cannot start a process: %s; see ulimit -u", strerror(errno));
        return NULL;
    }
    struct janitor *janitor = xcalloc(1, sizeof *janitor);
    *janitor = (struct janitor){.pid = pid, .line = ends[1], .mark = xstrdup(mark)};
    return janitor;
}

const char *janitor_mark(const struct janitor *janitor)
{
    return janitor ? janitor->mark : "";
}

void janitor_watch(struct janitor *janitor, pid_t session)
{
    if (janitor)
        (void)fd_write_all(janitor->line, &session, sizeof session);
}

void janitor_forget(struct janitor *janitor, pid_t session)
{
    janitor_watch(janitor, -session);
}

void janitor_add_folder(struct janitor *janitor, const char *path)
{
    (void)fd_write_all(janitor->line, path, strlen(path));
}

void janitor_add_empty_folder(struct janitor *janitor, const char *path)
{
    AUTO_FREE char *marked = xformat("%s////", path); /* longer than a pid_t */
    janitor_add_folder(janitor, marked);
}

void janitor_wake_at_hangup(struct janitor *janitor, int socket)
{
    if (janitor)
        (void)fd_send(janitor->line, &NO_SESSION, sizeof NO_SESSION,
                      &(struct fd_queue){{socket}, 1});
}

void janitor_destroy(struct janitor *janitor)
{
    if (!janitor)
        return;
    janitor_watch(janitor, 0);
    close(janitor->line);
    waitpid(janitor->pid, NULL, 0);
    free(janitor->mark);
    free(janitor);
}
