/* A started process together with all that descends from it, also what has left its process group
 * or its session, or has lost its parent.
 *
 * The loop makes this process a subreaper, so every descendant can be found in /proc. An orphan is
 * traced to the process that it came from by its session, or else by FAMILY_VARIABLE. One that has
 * shed both is a *stray*, as a daemon is that has overwritten its environment with a title. */
#ifndef BASE_FAMILY_H
#define BASE_FAMILY_H

#include "base/loop.h"

/* Processes of one loop; some may have ended or never started. The array is borrowed, and in the
 * order of their addresses. */
struct family {
    struct process *const *roots;
    size_t count;
    bool has_strays; /* all that are younger than its first process count as that one's */
};

#define FAMILY_OF(process_) ((struct family){(struct process *const[]){process_}, 1})
#define FAMILY_WITH_STRAYS(process_) ((struct family){(struct process *const[]){process_}, 1, true})

/* A live member of a family. */
struct relative {
    const struct process *root;
    pid_t pid;
    pid_t group;
    pid_t proc_id; /* its name in /proc, which may be that of an outer PID namespace */
    pid_t parent_proc_id;
    bool runnable;
    double cpu_seconds; /* with those of its ended children */
};

/* Parents come before their children. The caller frees the result. */
struct relative *family_list(struct family family, size_t *count);

/* Signals each member once, except those for which `spare`, which may be NULL, is true. */
void family_signal(struct family family, int signal, bool (*spare)(const struct relative *));

/* Kills all members, and waits until they are gone. Gives up on one that is stuck in a driver. */
void family_kill(struct family family);

enum input_kind {
    INPUT_OTHER,
    INPUT_OPEN_PIPE,
    INPUT_CLOSED_PIPE, /* nobody writes to it any more, or it holds unread bytes */
};

/* The pipe with the inode `other`, which may be 0, counts as none. */
enum input_kind relative_input(const struct relative *relative, ino_t other);

unsigned long long relative_written_bytes(const struct relative *relative);

bool relative_holds_socket(const struct relative *relative, unsigned long inode);

/* Whether it runs the same executable as this process. */
bool relative_is_launcher(const struct relative *relative);

#endif
