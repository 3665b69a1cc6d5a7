/* Reads /proc/PID/stat, status and environ; see proc(5). */
#include "base/proc.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"

/* Fields of stat, by their numbers in proc(5). */
enum {
    PPID = 4,
    PGRP,
    SESSION,
    FLAGS = 9,
    UTIME = 14,
    STIME,
    CUTIME,
    CSTIME,
    THREADS = 20,
    START = 22
};
enum { PF_EXITING = 0x4, PF_DUMPCORE = 0x200 };

void proc_read(pid_t id, const char *name, struct strbuf *contents)
{
    AUTO_FREE char *path = xformat("/proc/%d/%s", (int)id, name);
    file_read(path, MAX_FILE_BYTES, contents, &(struct error){0});
}

/* A process whose first thread has exited shows as a zombie while its other threads live. */
static bool read_stat(struct proc *proc, pid_t id, bool is_thread)
{
    AUTO_STRBUF struct strbuf text = {0};
    AUTO_FREE char *of_thread = is_thread ? xformat("task/%d/stat", (int)id) : NULL;
    proc_read(id, is_thread ? of_thread : "stat", &text);
    char *next = text.data ? strrchr(text.data, ')') : NULL;
    if (!next || strlen(next) < sizeof ") S")
        return false;
    const char state = next[2];
    next += strlen(") S");
    unsigned long long fields[START + 1] = {0};
    for (size_t i = PPID; i <= START; i++)
        fields[i] = strtoull(next, &next, 10);
    const unsigned long long ticks =
        fields[UTIME] + fields[STIME] + (is_thread ? 0 : fields[CUTIME] + fields[CSTIME]);
    *proc = (struct proc){
        .id = id,
        .parent_id = (pid_t)fields[PPID],
        .pid = id,
        .group = (pid_t)fields[PGRP],
        .session = (pid_t)fields[SESSION],
        .state = state,
        .exiting = fields[FLAGS] & (PF_EXITING | PF_DUMPCORE),
        .start_tick = fields[START],
        .cpu_seconds = (double)ticks / (double)sysconf(_SC_CLK_TCK),
    };
    return state != 'Z' || (fields[THREADS] > 1 && !is_thread);
}

/* Pushes the numbers on a line of status, one for each namespace from that of /proc inwards. */
static void read_numbers(pid_t id, const char *label, struct strvec *numbers)
{
    AUTO_STRBUF struct strbuf text = {0};
    proc_read(id, "status", &text);
    const char *start = strstr(strbuf_text(&text), label);
    AUTO_FREE char *line = start ? xstrndup(start + 1, strcspn(start + 1, "\n")) : xstrdup("");
    strvec_split(numbers, line + strcspn(line, "\t"), "\t");
}

static bool translate(pid_t id, const char *label, size_t depth, pid_t *number)
{
    AUTO_STRVEC struct strvec numbers = {0};
    read_numbers(id, label, &numbers);
    return depth < numbers.count && text_to_int(numbers.items[depth], 0, INT_MAX, number);
}

/* How many namespaces lie between that of /proc and this process. */
static size_t namespace_depth(void)
{
    AUTO_STRVEC struct strvec numbers = {0};
    if (proc_self() != getpid())
        read_numbers(proc_self(), "\nNSpid:", &numbers);
    return numbers.count > 0 ? numbers.count - 1 : 0;
}

static bool read_process(struct proc *proc, pid_t id, size_t depth)
{
    return read_stat(proc, id, false) &&
           (depth == 0 || (translate(id, "\nNSpid:", depth, &proc->pid) &&
                           translate(id, "\nNSpgid:", depth, &proc->group) &&
                           translate(id, "\nNSsid:", depth, &proc->session)));
}

pid_t proc_parent(pid_t id)
{
    struct proc proc;
    return read_stat(&proc, id, false) ? proc.parent_id : 0;
}

uint64_t proc_age(pid_t id)
{
    struct proc proc;
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return read_stat(&proc, id, false)
               ? file_time(now) - proc.start_tick * (uint64_t)(1000000000 / sysconf(_SC_CLK_TCK))
               : 0;
}

size_t proc_list_children(pid_t id, pid_t *children, size_t room)
{
    AUTO_STRVEC struct strvec lists = {0};
    AUTO_STRVEC struct strvec ids = {0};
    size_t count = 0;
    file_glob(&lists, "/proc/%d/task/*/children", (int)id);
    for (size_t i = 0; i < lists.count; i++) {
        AUTO_FREE char *line = file_read_line("%s", lists.items[i]);
        strvec_split(&ids, line ? line : "", " ");
    }
    for (size_t i = 0; i < ids.count && count < room; i++)
        count += text_to_int(ids.items[i], 1, INT_MAX, &children[count]);
    return count;
}

pid_t proc_self(void)
{
    char name[16] = "";
    int id = 0;
    return readlink("/proc/self", name, sizeof name - 1) > 0 && text_to_int(name, 1, INT_MAX, &id)
               ? id
               : getpid();
}

double proc_own_cpu_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

unsigned long long proc_current_tick(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    const long rate = sysconf(_SC_CLK_TCK);
    const long ticks = now.tv_sec * rate + now.tv_nsec / (1000000000 / rate);
    return (unsigned long long)ticks;
}

struct proc *proc_list(size_t *count, bool (*is_unwanted)(const void *data, pid_t session),
                       const void *data)
{
    const size_t depth = namespace_depth();
    /* Kernel threads, which are most of a large host's processes, are in session 0. So is a process
     * whose session's leader is outside its namespace. */
    const bool skip_session_0 = getsid(0) != 0;
    struct proc *table = xcalloc(1, sizeof *table);
    *count = 0;
    DIR *folder = opendir("/proc");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        int id = 0;
        if (!text_to_int(entry->d_name, 1, INT_MAX, &id))
            continue;
        const pid_t session = depth == 0 ? getsid(id) : -1;
        if (session == 0 ? skip_session_0
                         : session > 0 && is_unwanted && is_unwanted(data, session))
            continue;
        if (read_process(&table[*count], id, depth))
            table = xreallocarray(table, ++*count + 1, sizeof *table);
    }
    if (folder)
        closedir(folder);
    return table;
}

struct proc *proc_list_threads(pid_t id, size_t *count)
{
    const size_t depth = namespace_depth();
    AUTO_STRVEC struct strvec paths = {0};
    file_glob(&paths, "/proc/%d/task/*", (int)id);
    struct proc *threads = xcalloc(paths.count, sizeof *threads);
    *count = 0;
    for (size_t i = 0; i < paths.count; i++) {
        struct proc *thread = &threads[*count];
        int tid = 0;
        *count += text_to_int(basename(paths.items[i]), 1, INT_MAX, &tid) &&
                  read_stat(thread, tid, true) &&
                  (depth == 0 || translate(tid, "\nNSpid:", depth, &thread->pid));
    }
    return threads;
}

uint64_t proc_field(const struct strbuf *text, const char *label)
{
    const char *start = strbuf_text(text);
    for (const char *at = start; (at = strstr(at, label)); at++)
        if (at == start || at[-1] == '\n')
            return strtoull(at + strlen(label), NULL, 10);
    return 0;
}

bool proc_is_exiting(pid_t pid)
{
    struct proc proc = {0};
    if (proc_self() == getpid())
        read_stat(&proc, pid, false);
    return proc.exiting;
}

char *proc_getenv(pid_t id, const char *name)
{
    AUTO_STRBUF struct strbuf block = {0};
    AUTO_STRVEC struct strvec env = {0};
    proc_read(id, "environ", &block);
    env_parse_block(&env, &block);
    return xstrdup(env_get(&env, name));
}
