/* Forking and executing a child, and reading its end. */
#include "base/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

enum { OUTPUT_LIMIT = 16 << 20 };

static void reset_signals(void)
{
    /* A shell's "&" leaves some ignored, yet the child must hear those that are passed on. */
    static const int signals[] = {SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
    for (size_t i = 0; i < LENGTH(signals); i++)
        (void)signal(signals[i], SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static int connect_streams(const struct child *child)
{
    /* Moved out of the way first, since one stream's source may be another's number. */
    int sources[3];
    for (int i = 0; i < 3; i++) {
        sources[i] = child->streams[i] < 0 ? open("/dev/null", O_RDWR | O_CLOEXEC)
                                           : fcntl(child->streams[i], F_DUPFD_CLOEXEC, 3);
    }
    for (int i = 0; i < 3; i++)
        if (sources[i] < 0 || dup2(sources[i], i) < 0)
            return -1;
    if (child->inherited_fd < 0)
        return 0;
    const int number = child->inherited_as ? child->inherited_as : child->inherited_fd;
    return dup2(child->inherited_fd, number) < 0 ? -1 : fcntl(number, F_SETFD, 0);
}

static int describe_failed_exec(const char *path, struct error *error)
{
    const int cause = errno;
    if (cause == ENOENT && file_exists("%s", path))
        return error_set_status(error, STATUS_CANNOT_RUN,
                                "cannot run %s: its interpreter is missing; check its #! line, "
                                "and that its lines do not end in CR LF",
                                path);
    AUTO_FREE char *first_line = cause == ENOEXEC ? file_read_line("%s", path) : NULL;
    if (first_line && text_after(first_line, BYTE_ORDER_MARK))
        return error_set_status(error, STATUS_CANNOT_RUN,
                                "cannot run %s: it begins with a byte-order mark; remove that "
                                "with dos2unix",
                                path);
    if (cause == ENOEXEC)
        return error_set_status(error, STATUS_CANNOT_RUN,
                                "cannot run %s: it is no program for this machine; rebuild it, or "
                                "start it with a #! line if it is a script",
                                path);
    return error_set_status(error, cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN,
                            "cannot run %s: %s", path, strerror(cause));
}

static void close_as_exec_would(void)
{
    DIR *folder = opendir("/proc/self/fd");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        int fd = 0;
        if (text_to_int(entry->d_name, 0, INT_MAX, &fd) && fd != dirfd(folder) &&
            fcntl(fd, F_GETFD) == FD_CLOEXEC)
            close(fd);
    }
    if (folder)
        closedir(folder);
}

/* Returns only on failure. */
static int become(const struct child *child, pid_t parent, struct error *error)
{
    const bool reads_terminal = tcgetpgrp(child->streams[STDIN_FILENO]) > 0;
    const int detached = child->run ? setpgid(0, 0) : reads_terminal ? 0 : setsid();
    if (detached < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
        connect_streams(child) < 0)
        return error_set(error, "cannot set up a process: %s", strerror(errno));
    if (child->directory && chdir(child->directory) < 0)
        return error_set(error, "cannot enter %s: %s", child->directory, strerror(errno));
    if (child->prepare && child->prepare(child->data, error) < 0)
        return -1;
    if (child->limits)
        rlimits_apply(child->limits);
    reset_signals();
    if (child->run) {
        close_as_exec_would();
        _exit(child->run(child->data));
    }

    const char *path = child->path ? child->path : child->argv->items[0];
    char *const no_variables[] = {NULL};
    execve(path, child->argv->items, child->env->items ? child->env->items : no_variables);
    return describe_failed_exec(path, error);
}

static pid_t start_without_waiting(const struct child *child, struct error *error)
{
    const pid_t parent = getpid();
    const pid_t pid = fork();
    if (pid == 0) {
        become(child, parent, error);
        *child->late_error = *error;
        _exit(error->status);
    }
    return pid > 0 ? pid
                   : error_set(error, "cannot start a process: %s; see ulimit -u", strerror(errno));
}

pid_t child_start(const struct child *child, struct error *error)
{
    if (child->late_error)
        return start_without_waiting(child, error);
    int report[2];
    if (pipe2(report, O_CLOEXEC) < 0)
        return error_set(error, "cannot make a pipe: %s; see ulimit -n", strerror(errno));
    const pid_t parent = getpid();
    const pid_t pid = fork();
    if (pid == 0) {
        become(child, parent, error);
        (void)fd_write_all(report[1], error, sizeof *error);
        _exit(error->status);
    }
    fd_close(&report[1]);
    AUTO_CLOSE int reader = report[0];
    if (pid < 0)
        return error_set(error, "cannot start a process: %s; see ulimit -u", strerror(errno));
    if (child->run || TEMP_FAILURE_RETRY(read(reader, error, sizeof *error)) <= 0)
        return pid;
    waitpid(pid, NULL, 0);
    return -1;
}

int child_exit_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? STATUS_SIGNAL + WTERMSIG(wait_status)
                                    : WEXITSTATUS(wait_status);
}

char *child_describe_end(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return xformat("exited with status %d", WEXITSTATUS(wait_status));
    return xformat("was killed by signal %d (%s)", WTERMSIG(wait_status),
                   strsignal(WTERMSIG(wait_status)));
}

static bool read_to_end(int fd, double deadline, struct strbuf *output)
{
    while (output->length < OUTPUT_LIMIT) {
        struct pollfd readable = {.fd = fd, .events = POLLIN};
        if (TEMP_FAILURE_RETRY(poll(&readable, 1, clock_ms_until(deadline))) <= 0)
            return false;
        char block[4096];
        const ssize_t count = read(fd, block, sizeof block);
        if (count <= 0)
            return true;
        strbuf_add(output, block, (size_t)count);
    }
    return false;
}

int child_run(const struct strvec *argv, const struct strvec *env, int seconds,
              struct strbuf *output, struct error *error)
{
    return child_run_in(NULL, argv, env, seconds, output, error);
}

int child_run_in(const char *directory, const struct strvec *argv, const struct strvec *env,
                 int seconds, struct strbuf *output, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(error, "cannot make a pipe: %s; see ulimit -n", strerror(errno));
    AUTO_CLOSE int reader = ends[0];
    struct child child = {CHILD_INIT, .argv = argv, .env = env, .directory = directory};
    child.streams[STDOUT_FILENO] = child.streams[STDERR_FILENO] = ends[1];
    const pid_t pid = child_start(&child, error);
    fd_close(&ends[1]);
    if (pid < 0)
        return -1;

    const bool finished = read_to_end(reader, clock_now() + seconds, output);
    if (!finished)
        kill(-pid, SIGKILL);
    int status = 0;
    waitpid(pid, &status, 0);
    if (!finished)
        return error_set(error, "%s did not finish within %d s", argv->items[0], seconds);
    return child_exit_status(status);
}
