/* Child processes. No shell is involved, every child leads a session of its own, so that it and
 * its descendants can be signalled as one, and every child dies with its parent. */
#ifndef BASE_CHILD_H
#define BASE_CHILD_H

#include <sys/types.h>

#include "base/strbuf.h"
#include "base/strvec.h"

/* Everything is borrowed. Start from CHILD_INIT. */
struct child {
    const char *path; /* NULL for argv's first word; PATH is not searched */
    const struct strvec *argv;
    const struct strvec *env;
    const char *directory; /* NULL to stay */
    int streams[3];        /* -1 for /dev/null */
    int inherited_fd;      /* one more descriptor, or -1 */
    int inherited_as;      /* its number in the child; 0 for the same */

    /* Runs in the child just before the exec. */
    int (*prepare)(const void *data, struct error *error);
    const void *data;
};

#define CHILD_INIT .streams = {-1, -1, -1}, .inherited_fd = -1

/* Returns once the exec has succeeded. Otherwise returns -1 with the child's own error, whose
 * status is 126 or 127 if the exec itself failed. */
pid_t child_start(const struct child *child, struct error *error);

/* Signals the child's process group. Does nothing for a pid that is not positive. */
void child_signal(pid_t pid, int signal);

/* Signals all that is in the children's sessions, also what has left their groups, as timeout(1)
 * does. Returns how many processes there are besides the children. */
size_t child_signal_sessions(const pid_t *pids, size_t count, int signal);

/* Whether the child has begun to exit or to dump core. It closes its sockets long before its parent
 * hears of that. */
bool child_is_exiting(pid_t pid);

/* A wait status as a shell would give it: the exit code, or 128 plus the signal. */
int child_exit_status(int wait_status);

/* "exited with status 3" or "was killed by signal 11 (Segmentation fault)"; the caller frees it. */
char *child_describe_end(int wait_status);

/* Runs a short helper to its end and collects both of its output streams. Returns its exit status,
 * or -1 if it could not be started or had to be killed after `seconds`. */
int child_run(const struct strvec *argv, const struct strvec *env, int seconds,
              struct strbuf *output, struct error *error);

#endif
