/* Activity is what the ranks' processes have done, less the time of their waiting threads. */
#include "watch/node/standstill.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/proc.h"

/* Less than this is no progress. The kernel rounds each thread's time by itself, so a few ticks
 * prove nothing. */
static const double IDLE_CPU_SHARE = 0.01;
static const double IDLE_CPU_SECONDS = 0.03;
enum { IDLE_IO_BYTES = 256 };

struct waiter {
    pid_t id;
    struct thread *trapped; /* NULL for one of a runtime's own */
};

struct activity {
    double time;
    double cpu_seconds;
    uint64_t io_bytes;
    bool is_at_work; /* a thread wants a CPU or waits for a disk, which a busy host may deny it */
};

struct standstill {
    const struct subjects *subjects;
    struct waiter *waiters; /* by id */
    size_t count;
    struct activity first;
    struct activity last;
};

static int by_id(const void *a, const void *b)
{
    return ((const struct waiter *)a)->id - ((const struct waiter *)b)->id;
}

static void add_activity(const struct standstill *standstill, const struct relative *process,
                         struct activity *activity)
{
    AUTO_STRBUF struct strbuf io = {0};
    size_t count = 0;
    AUTO_FREE struct proc *threads = proc_list_threads(process->proc_id, &count);
    proc_read(process->proc_id, "io", &io);
    activity->io_bytes += proc_field(&io, "rchar:") + proc_field(&io, "wchar:");
    activity->cpu_seconds += process->cpu_seconds;
    for (size_t i = 0; i < count; i++) {
        if (bsearch(&(struct waiter){threads[i].id}, standstill->waiters, standstill->count,
                    sizeof(struct waiter), by_id))
            activity->cpu_seconds -= threads[i].cpu_seconds;
        else
            activity->is_at_work |= threads[i].state == 'R' || threads[i].state == 'D';
    }
}

static struct activity measure(const struct standstill *standstill)
{
    struct activity activity = {clock_now()};
    size_t count = 0;
    AUTO_FREE struct relative *members = subjects_list_members(standstill->subjects, &count);
    for (size_t i = 0; i < count; i++)
        add_activity(standstill, &members[i], &activity);
    return activity;
}

static bool are_all_in_mpi(const struct snapshot_result *snapshot, struct error *error)
{
    for (size_t rank = 0, next = 0; next < snapshot->count; rank++) {
        const size_t end = next + snapshot_count_of_rank(snapshot, next);
        bool waits = false;
        bool is_refused = false;
        for (; next < end; next++) {
            waits |= snapshot->threads[next].mpi_return != 0;
            is_refused |= !snapshot->threads[next].thread;
        }
        if (!waits && is_refused && snapshot->stacks.items[rank].problem)
            error_set(error, "a rank %s", snapshot->stacks.items[rank].problem);
        if (!waits)
            return false;
    }
    return snapshot->count > 0;
}

struct standstill *standstill_begin(const struct subjects *subjects,
                                    const struct snapshot_result *snapshot, struct error *error)
{
    if (!are_all_in_mpi(snapshot, error))
        return NULL;
    struct standstill *standstill = xcalloc(1, sizeof *standstill);
    *standstill = (struct standstill){subjects, xcalloc(snapshot->count, sizeof(struct waiter))};
    for (size_t i = 0; i < snapshot->count; i++) {
        const struct snapshot_thread *thread = &snapshot->threads[i];
        if (thread->mpi_return && !thread_set_trap(thread->thread, thread->mpi_return)) {
            if (errno != ESRCH)
                error_set(error, "the kernel gives no hardware breakpoint (%s)", strerror(errno));
            standstill_destroy(standstill);
            return NULL;
        }
        if (thread->mpi_return || thread->is_of_runtime)
            standstill->waiters[standstill->count++] =
                (struct waiter){thread->id, thread->mpi_return ? thread->thread : NULL};
    }
    qsort(standstill->waiters, standstill->count, sizeof(struct waiter), by_id);
    standstill->first = standstill->last = measure(standstill);
    return standstill;
}

static bool has_computed(const struct standstill *standstill, struct activity from,
                         struct activity to)
{
    return to.cpu_seconds - from.cpu_seconds >
           IDLE_CPU_SHARE * (to.time - from.time) +
               IDLE_CPU_SECONDS * sqrt((double)standstill->count);
}

bool standstill_lasts(struct standstill *standstill, double *seconds)
{
    for (size_t i = 0; i < standstill->count; i++)
        if (standstill->waiters[i].trapped && !thread_has_trap(standstill->waiters[i].trapped))
            return false;
    const struct activity before = standstill->last;
    const struct activity now = standstill->last = measure(standstill);
    if (now.is_at_work || now.io_bytes - before.io_bytes > IDLE_IO_BYTES ||
        has_computed(standstill, before, now) || has_computed(standstill, standstill->first, now))
        return false;
    *seconds = now.time - standstill->first.time;
    return true;
}

void standstill_destroy(struct standstill *standstill)
{
    if (!standstill)
        return;
    for (size_t i = 0; i < standstill->count; i++)
        if (standstill->waiters[i].trapped)
            thread_drop_trap(standstill->waiters[i].trapped);
    free(standstill->waiters);
    free(standstill);
}
