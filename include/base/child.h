/* Child processes. No shell is involved, and every child dies with its parent. A child leads a
 * session of its own, so that a signal reaches it only through the launcher, and so only once. */
#ifndef BASE_CHILD_H
#define BASE_CHILD_H

#include <sys/types.h>

#include "base/rlimits.h"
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

    const struct rlimits *limits; /* NULL for this process's own */

    /* Runs in the child just before the exec. */
    int (*prepare)(const void *data, struct error *error);

    /* Or, unless NULL, runs in place of the exec, and returns the exit status. Such a child
     * leads only a process group, and so keeps /dev/tty. */
    int (*run)(const void *data);

    const void *data;

    /* Unless NULL, memory that the child shares, in which it leaves its error if the exec fails.
     * The start then does not wait for the exec. */
    struct error *late_error;
};

#define CHILD_INIT .streams = {-1, -1, -1}, .inherited_fd = -1

/* Returns once the exec has succeeded. Otherwise returns -1 with the child's own error, whose
 * status is 126 or 127 if the exec itself failed.
 *
 * A child whose standard input is this process's controlling terminal stays in its process group.
 * From any other session it could take what is typed while the job is in the background. */
pid_t child_start(const struct child *child, struct error *error);

/* A wait status as a shell would give it: the exit code, or 128 plus the signal. */
int child_exit_status(int wait_status);

/* "exited with status 3" or "was killed by signal 11 (Segmentation fault)"; the caller frees it. */
char *child_describe_end(int wait_status);

/* Runs a short helper to its end and collects both of its output streams. Returns its exit status,
 * or -1 if it could not be started or had to be killed after `seconds`. */
int child_run(const struct strvec *argv, const struct strvec *env, int seconds,
              struct strbuf *output, struct error *error);

/* The same in another directory, unless that is NULL. */
int child_run_in(const char *directory, const struct strvec *argv, const struct strvec *env,
                 int seconds, struct strbuf *output, struct error *error);

#endif
