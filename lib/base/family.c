/* Finds the descendants of started processes in /proc, and signals them. */
#include "base/family.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "base/text.h"

static const double KILL_SECONDS = 2;

static int by_parent(const void *a, const void *b)
{
    return ((const struct proc *)a)->parent_id - ((const struct proc *)b)->parent_id;
}

/* The index of the first child of `parent_id` in a table that is sorted by parent. */
static size_t find_children(const struct proc *table, size_t count, pid_t parent_id)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (table[middle].parent_id < parent_id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct process *find_started(struct family family)
{
    for (size_t i = 0; i < family.count; i++)
        if (family.roots[i]->pid > 0)
            return family.roots[i];
    return NULL;
}

/* Clock ticks are too coarse to order two processes, but within one, ids rise. */
static bool is_younger(const struct proc *child, const struct process *process)
{
    return child->start_tick != process->start_tick ? child->start_tick > process->start_tick
                                                    : child->pid > process->pid;
}

static int by_address(const void *a, const void *b)
{
    const struct process *first = *(struct process *const *)a;
    const struct process *second = *(struct process *const *)b;
    return (first > second) - (first < second);
}

static bool is_root(const struct process *process, struct family family)
{
    return bsearch(&process, family.roots, family.count, sizeof(struct process *), by_address);
}

/* No process can join another's session. A script's may hold a thousand waiting steps. */
static bool is_of_other_family(const void *data, pid_t session)
{
    const struct family *family = data;
    const struct process *leader = loop_find_process(find_started(*family)->loop, session, 0);
    return leader && !is_root(leader, *family);
}

/* The root that a child of this process is or comes from; or NULL. */
static const struct process *trace(const struct proc *child, struct family family)
{
    const struct process *first = find_started(family);
    const struct process *origin = loop_find_process(first->loop, child->pid, child->session);
    if (origin)
        return is_root(origin, family) ? origin : NULL;
    AUTO_FREE char *mark = proc_getenv(child->id, FAMILY_VARIABLE);
    for (size_t i = 0; mark && i < family.count; i++)
        if (text_equal(mark, family.roots[i]->mark))
            return family.roots[i];
    const bool ours = mark && text_after(mark, loop_mark_prefix(first->loop));
    const bool is_stray = !ours && child->session != getsid(0);
    return is_stray && family.has_strays && is_younger(child, first) ? first : NULL;
}

static struct relative relative_of(const struct proc *proc, const struct process *root)
{
    return (struct relative){root,
                             proc->pid,
                             proc->group,
                             proc->id,
                             proc->parent_id,
                             proc->state == 'R',
                             proc->cpu_seconds};
}

/* Every member is a child of this process or descends from one. So where all children are others
 * that the loop has started, the host's processes need not be listed. */
static bool is_plainly_gone(struct family family)
{
    enum { MOST_CHILDREN = 512 };
    pid_t children[MOST_CHILDREN];
    const size_t count =
        proc_self() == getpid() ? proc_list_children(getpid(), children, MOST_CHILDREN) : 0;
    const struct loop *loop = find_started(family)->loop;
    for (size_t i = 0; i < count; i++) {
        const pid_t session = getsid(children[i]);
        const struct process *origin = loop_find_process(loop, children[i], session);
        if (origin ? is_root(origin, family) : session != getsid(0))
            return false;
    }
    return count > 0 && count < MOST_CHILDREN;
}

struct relative *family_list(struct family family, size_t *count)
{
    *count = 0;
    if (!find_started(family) || is_plainly_gone(family))
        return NULL;
    size_t total = 0;
    AUTO_FREE struct proc *table = proc_list(&total, is_of_other_family, &family);
    qsort(table, total, sizeof *table, by_parent);
    struct relative *found = xcalloc(total, sizeof *found);

    /* Breadth first, with `found` as the queue. */
    struct relative parent = {.proc_id = proc_self()};
    for (size_t next = 0;; parent = found[next++]) {
        for (size_t i = find_children(table, total, parent.proc_id);
             i < total && table[i].parent_id == parent.proc_id && *count < total; i++) {
            const struct process *root = parent.root ? parent.root : trace(&table[i], family);
            if (root)
                found[(*count)++] = relative_of(&table[i], root);
        }
        if (next == *count)
            return found;
    }
}

/* A running root's group is signalled as one, which also catches a child that is just being forked.
 * An ended root's number may be another process's by now. */
static bool is_signalled_as_group(const struct process *root, pid_t group)
{
    return process_is_running(root) && group == root->pid;
}

static size_t signal_members(struct family family, int signal,
                             bool (*spare)(const struct relative *))
{
    size_t count = 0;
    AUTO_FREE struct relative *members = family_list(family, &count);
    for (size_t i = 0; i < family.count; i++)
        if (process_is_running(family.roots[i]))
            kill(-family.roots[i]->pid, signal);
    for (const struct relative *member = members; member && member < members + count; member++)
        if (!is_signalled_as_group(member->root, member->group) && !(spare && spare(member)))
            kill(member->pid, signal);
    return count;
}

void family_signal(struct family family, int signal, bool (*spare)(const struct relative *))
{
    signal_members(family, signal, spare);
}

void family_kill(struct family family)
{
    const double deadline = clock_now() + KILL_SECONDS;
    while (signal_members(family, SIGKILL, NULL) > 0 && clock_now() < deadline)
        poll(NULL, 0, 1);
}

enum input_kind relative_input(const struct relative *relative, ino_t other)
{
    AUTO_FREE char *path = xformat("/proc/%d/fd/0", (int)relative->proc_id);
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISFIFO(status.st_mode) || status.st_ino == other)
        return INPUT_OTHER;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (poll(&(struct pollfd){.fd = fd}, 1, 0) > 0)
        return INPUT_CLOSED_PIPE;

    /* A named pipe shows no hang-up to a reader that came after the last writer. A peek does, once
     * it is empty; until then its reader has work to do in any case. */
    int ends[2] = {-1, -1};
    const bool has_ended =
        pipe2(ends, O_CLOEXEC) == 0 && tee(fd, ends[1], 1, SPLICE_F_NONBLOCK) >= 0;
    fd_close(&ends[0]);
    fd_close(&ends[1]);
    return has_ended ? INPUT_CLOSED_PIPE : INPUT_OPEN_PIPE;
}

unsigned long long relative_written_bytes(const struct relative *relative)
{
    AUTO_STRBUF struct strbuf text = {0};
    proc_read(relative->proc_id, "io", &text);
    return proc_field(&text, "wchar:");
}

bool relative_is_launcher(const struct relative *relative)
{
    AUTO_FREE char *path = xformat("/proc/%d/exe", (int)relative->proc_id);
    struct stat theirs;
    struct stat ours;
    return stat(path, &theirs) == 0 && stat("/proc/self/exe", &ours) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

bool relative_holds_socket(const struct relative *relative, unsigned long inode)
{
    AUTO_STRVEC struct strvec paths = {0};
    file_glob(&paths, "/proc/%d/fd/*", relative->proc_id);
    for (size_t i = 0; i < paths.count; i++) {
        struct stat status;
        if (stat(paths.items[i], &status) == 0 && S_ISSOCK(status.st_mode) &&
            status.st_ino == inode)
            return true;
    }
    return false;
}
