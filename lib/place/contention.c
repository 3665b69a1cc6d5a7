/* Walks the threads in /proc for contention_survey().
 *
 * Asking for a thread's mask is cheap, and reading its stat file is not. So that file is read only
 * where the thread would add to a weight by being pinned, or while some of the threads that the
 * kernel counts as running have not been found. */
#include "place/contention.h"

#include <dirent.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "topo/cpuset.h"
#include "topo/machine.h"

/* Fields of a stat file, numbered as in proc(5). */
enum { STAT_STATE = 3, STAT_FLAGS = 9, STAT_USER_TIME = 14, STAT_SYSTEM_TIME = 15, STAT_CPU = 39 };
enum {
    FLAG_KERNEL_THREAD = 0x200000,
    KTHREADD = 2,
    LINKS_WITH_ONE_THREAD = 3,
    PIDS_AT_A_TIME = 1024
};

/* The survey stops, with what it has found, when it has opened or asked about so many. */
enum { MOST_FILES = 512, MOST_THREADS = 2048 };

/* A running thread that has used less CPU time than this is taken to be passing through. */
static const double busy_seconds = 0.2;

struct thread {
    bool is_live; /* and not the kernel's */
    bool is_running;
    double cpu_seconds;
    int cpu; /* where it last ran */
};

struct pids {
    int *items;
    size_t count;
};

struct survey {
    const struct plan_node *nodes;
    size_t node_count;
    int cpu_limit; /* the length of the two arrays */
    int *pinned;   /* for each CPU, the weight of the thread that is pinned there most narrowly */
    bool *busy;
    int running_left; /* how many running threads are still to be found */
    int files_left;
    int threads_left;
};

/* Reads a stat file from its state on. The name before that may hold any character. */
static bool read_stat(int pid, int tid, long long fields[STAT_CPU + 1])
{
    AUTO_FREE char *path = xformat("/proc/%d/task/%d/stat", pid, tid);
    AUTO_STRBUF struct strbuf text = {0};
    file_read_start(path, 1024, &text);
    const char *next = strrchr(strbuf_text(&text), ')');
    for (int field = STAT_STATE; field <= STAT_CPU; field++) {
        if (!next || !(next = strchr(next, ' ')))
            return false;
        next++;
        fields[field] = field == STAT_STATE ? *next : strtoll(next, NULL, 10);
    }
    return true;
}

static struct thread read_thread(int pid, int tid)
{
    long long fields[STAT_CPU + 1] = {0};
    if (!read_stat(pid, tid, fields))
        return (struct thread){0};
    return (struct thread){
        .is_live = !(fields[STAT_FLAGS] & FLAG_KERNEL_THREAD) && fields[STAT_STATE] != 'Z',
        .is_running = fields[STAT_STATE] == 'R',
        .cpu_seconds = (double)(fields[STAT_USER_TIME] + fields[STAT_SYSTEM_TIME]) /
                       (double)sysconf(_SC_CLK_TCK),
        .cpu = (int)fields[STAT_CPU],
    };
}

/* The weight that a thread with this mask puts on each of its CPUs; 0 if that changes nothing. */
static int weigh_mask(const struct survey *survey, hwloc_const_bitmap_t mask)
{
    for (size_t i = 0; i < survey->node_count; i++)
        if (hwloc_bitmap_isincluded(survey->nodes[i].mask, mask))
            return 0;
    const int weight = MAX(CONTENTION_PINNED / MAX(hwloc_bitmap_weight(mask), 1), 1);
    CPUSET_FOR_EACH (cpu, mask)
        if (cpu < survey->cpu_limit && survey->pinned[cpu] < weight)
            return weight;
    return 0;
}

static void survey_thread(struct survey *survey, int pid, int tid)
{
    AUTO_CPUSET hwloc_bitmap_t mask = cpuset_of_thread(tid);
    const int weight = weigh_mask(survey, mask);
    survey->threads_left--;
    if (weight == 0 && survey->running_left <= 0)
        return;
    const struct thread thread = read_thread(pid, tid);
    survey->files_left--;
    survey->running_left -= thread.is_running;
    if (!thread.is_live)
        return;
    CPUSET_FOR_EACH (cpu, mask)
        if (cpu < survey->cpu_limit)
            survey->pinned[cpu] = MAX(survey->pinned[cpu], weight);
    if (thread.is_running && thread.cpu_seconds >= busy_seconds && thread.cpu >= 0 &&
        thread.cpu < survey->cpu_limit)
        survey->busy[thread.cpu] = true;
}

/* The next number among a folder's names, or 0 at its end. */
static int next_id(DIR *folder)
{
    int id = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (text_to_int(entry->d_name, 1, INT_MAX, &id))
            break;
    return id;
}

static bool may_go_on(const struct survey *survey)
{
    return survey->files_left > 0 && survey->threads_left > 0;
}

static void survey_process(struct survey *survey, int pid)
{
    AUTO_FREE char *path = xformat("/proc/%d/task", pid);
    struct stat status;
    if (stat(path, &status) < 0)
        return;
    if (status.st_nlink == LINKS_WITH_ONE_THREAD) {
        survey_thread(survey, pid, pid);
        return;
    }
    DIR *threads = opendir(path);
    survey->files_left--;
    for (int tid; (tid = next_id(threads)) && may_go_on(survey);)
        survey_thread(survey, pid, tid);
    if (threads)
        closedir(threads);
}

static void push_pid(struct pids *pids, int pid)
{
    if (pids->count % PIDS_AT_A_TIME == 0)
        pids->items = xreallocarray(pids->items, pids->count + PIDS_AT_A_TIME, sizeof(int));
    pids->items[pids->count++] = pid;
}

static int compare_pids(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

/* Lists the kernel's threads, sorted, if the kernel names them in one file. A large host has
 * thousands, most pinned to a CPU. In a PID namespace, process 2 is an ordinary one. */
static void list_kernel_threads(struct pids *pids)
{
    push_pid(pids, 0); /* the idle task */
    long long fields[STAT_CPU + 1] = {0};
    if (!read_stat(KTHREADD, KTHREADD, fields) || !(fields[STAT_FLAGS] & FLAG_KERNEL_THREAD))
        return;
    AUTO_STRBUF struct strbuf text = {0};
    struct error ignored;
    (void)file_read("/proc/2/task/2/children", MAX_FILE_BYTES, &text, &ignored);
    char *end = NULL;
    long pid = 0;
    for (const char *next = strbuf_text(&text); (pid = strtol(next, &end, 10)) > 0; next = end)
        push_pid(pids, (int)pid);
    qsort(pids->items, pids->count, sizeof(int), compare_pids);
}

/* Lists the processes that are neither this one nor the kernel's, in ascending order. */
static void list_processes(struct pids *pids)
{
    struct pids kernel = {0};
    list_kernel_threads(&kernel);
    const int self = getpid();
    DIR *processes = opendir("/proc");
    for (int pid; (pid = next_id(processes));)
        if (pid != self && !bsearch(&pid, kernel.items, kernel.count, sizeof(int), compare_pids))
            push_pid(pids, pid);
    if (processes)
        closedir(processes);
    free(kernel.items);
}

/* /proc/loadavg has "RUNNING/ALL" as its fourth word, and counts the reader. */
static int count_other_running_threads(void)
{
    AUTO_FREE char *line = file_read_line("/proc/loadavg");
    AUTO_STRVEC struct strvec words = {0};
    strvec_split(&words, line ? line : "", " /");
    int running = 1;
    if (words.count > 3)
        text_to_int(words.items[3], 1, INT_MAX, &running);
    return running - 1;
}

static bool has_choice(const struct plan_node *nodes, size_t count)
{
    AUTO_CPUSET hwloc_bitmap_t offered = cpuset_create();
    long wanted = 0;
    for (const struct plan_node *node = nodes; node < nodes + count; node++) {
        if (node->bind == BIND_NONE || node->ranks == 0)
            continue;
        hwloc_bitmap_or(offered, offered, node->mask);
        wanted += MIN((long)node->ranks * node->threads,
                      MIN(node->cpus, hwloc_bitmap_weight(node->mask)));
    }
    return wanted < hwloc_bitmap_weight(offered);
}

int *contention_survey(const struct topology *topology, const struct plan_node *nodes,
                       size_t node_count)
{
    if (!topology_is_real(topology) || !has_choice(nodes, node_count))
        return NULL;
    const int cpu_limit = topology_machine(topology)->os_index_count;
    struct pids pids = {0};
    list_processes(&pids);
    AUTO_FREE bool *busy = xcalloc((size_t)cpu_limit, sizeof *busy);
    int *weights = xcalloc((size_t)cpu_limit, sizeof *weights);
    struct survey survey = {.nodes = nodes,
                            .node_count = node_count,
                            .cpu_limit = cpu_limit,
                            .pinned = weights,
                            .busy = busy,
                            .running_left = count_other_running_threads(),
                            .files_left = MOST_FILES,
                            .threads_left = MOST_THREADS};
    /* The highest numbers come first, since jobs as a rule have higher ones than the system's
     * daemons. */
    while (pids.count > 0 && may_go_on(&survey))
        survey_process(&survey, pids.items[--pids.count]);
    free(pids.items);
    for (int cpu = 0; cpu < cpu_limit; cpu++)
        weights[cpu] += busy[cpu] ? CONTENTION_BUSY : 0;
    return weights;
}
