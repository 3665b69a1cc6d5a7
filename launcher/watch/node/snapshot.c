/* The order is: hold_rank(), start_unwinding() once all threads have stopped, and finish(). */
#include "watch/node/snapshot.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "base/worker.h"
#include "watch/node/calls.h"

static const double STOP_SECONDS = 1; /* a thread that waits for a disk cannot stop */

struct snapshot {
    struct snapshot_request request;
    struct snapshot_result result;
    size_t stopped_count; /* of the first threads */
    bool is_unwinding;
    double deadline;
    struct timer timer;
    struct worker worker;
};

size_t snapshot_count_of_rank(const struct snapshot_result *result, size_t first)
{
    size_t end = first;
    while (end < result->count && result->threads[end].root == result->threads[first].root)
        end++;
    return end - first;
}

/* Holding */

static bool is_awaited(const struct snapshot_thread *thread)
{
    return thread->thread && !thread_is_stopped(thread->thread) &&
           !thread_has_ended(thread->thread);
}

static void count_stopped(void *data)
{
    struct snapshot *snapshot = data;
    while (snapshot->stopped_count < snapshot->result.count &&
           !is_awaited(&snapshot->result.threads[snapshot->stopped_count]))
        snapshot->stopped_count++;
    if (snapshot->stopped_count == snapshot->result.count && !snapshot->is_unwinding)
        timer_start(&snapshot->timer, 0);
}

static void hold_process(struct snapshot *snapshot, struct snapshot_thread each)
{
    struct snapshot_result *result = &snapshot->result;
    size_t count = 0;
    AUTO_FREE struct proc *threads = proc_list_threads(each.process.proc_id, &count);
    result->threads = xreallocarray(result->threads, result->count + count + 1, sizeof each);
    for (size_t i = 0; i < count; i++) {
        if (snapshot->request.kind == SNAPSHOT_GLANCE && threads[i].state != 'R')
            continue;
        each.id = threads[i].id;
        each.thread = thread_hold(snapshot->request.loop, threads[i].pid, count_stopped, snapshot);
        each.refusal = each.thread ? 0 : errno;
        if (each.thread || (each.refusal != ESRCH && !threads[i].exiting))
            result->threads[result->count++] = each;
    }
}

/* A parent is listed before its children. */
static void hold_rank(struct snapshot *snapshot, const struct subject *subject,
                      const struct relative *members, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (members[i].root != subject->process)
            continue;
        bool is_leaf = true;
        for (size_t later = i + 1; later < count && is_leaf; later++)
            is_leaf = members[later].parent_proc_id != members[i].proc_id;
        hold_process(snapshot, (struct snapshot_thread){subject->process, subject->rank, members[i],
                                                        is_leaf});
    }
}

/* Unwinding, in the worker */

/* Behind a wrapper, the program is the process that is in MPI, or else the one that runs. */
static bool is_more_telling(const struct snapshot_thread *a, const struct snapshot_thread *b)
{
    const bool a_is_main = a->id == a->process.proc_id;
    const bool b_is_main = b->id == b->process.proc_id;
    if (!a->mpi_return != !b->mpi_return)
        return a->mpi_return;
    if (a_is_main != b_is_main)
        return a_is_main;
    if (a->process.runnable != b->process.runnable)
        return a->process.runnable;
    return a->is_leaf != b->is_leaf ? a->is_leaf : a->process.cpu_seconds > b->process.cpu_seconds;
}

static char *explain_refusal(const struct snapshot_thread *thread)
{
    AUTO_FREE char *scope = file_read_line("/proc/sys/kernel/yama/ptrace_scope");
    AUTO_STRBUF struct strbuf status = {0};
    proc_read(thread->id, "status", &status);
    if (proc_field(&status, "TracerPid:"))
        return xstrdup("cannot be traced, as a debugger or strace has attached");
    if (scope && strcmp(scope, "2") >= 0)
        return xformat("cannot be traced, as the host forbids it: kernel.yama.ptrace_scope is %s, "
                       "and must be 0 or 1",
                       scope);
    return xformat("cannot be traced (%s), as ptrace is forbidden here, or the program is setuid "
                   "or unreadable",
                   strerror(thread->refusal));
}

static struct frame *walk(struct unwinder *unwinder, const struct snapshot_thread *thread,
                          size_t *count)
{
    *count = 0;
    return thread->state.register_count
               ? unwinder_walk(unwinder, thread->process.proc_id, &thread->state, count)
               : NULL;
}

static void describe(struct unwinder *unwinder, const struct snapshot_thread *thread,
                     struct rank_stack *stack)
{
    size_t count = 0;
    AUTO_FREE struct frame *frames = walk(unwinder, thread, &count);
    calls_describe(frames, count, stack);
    if (thread->refusal)
        stack->problem = explain_refusal(thread);
    else if (is_awaited(thread))
        stack->problem = xstrdup("held up in the kernel, as by a disk, a file server or a driver");
    else if (stack->functions.count == 0)
        stack->problem = xstrdup("without a stack that could be read");
}

static void findings_wire(struct wire *wire, struct snapshot_result *result)
{
    for (size_t i = 0; i < result->count; i++) {
        wire_u64(wire, &result->threads[i].mpi_return);
        wire_bool(wire, &result->threads[i].is_of_runtime);
    }
    wire_bool(wire, &result->has_failed_open);
    stacks_wire(wire, &result->stacks);
}

static int unwind(void *data, struct wire *answer, struct error *error)
{
    struct snapshot *snapshot = data;
    struct snapshot_result *result = &snapshot->result;
    struct unwinder *unwinder = unwinder_create(snapshot->request.kind == SNAPSHOT_WITH_PLACES);
    (void)error;
    for (size_t first = 0, end = 0; first < result->count; first = end) {
        const struct snapshot_thread *chosen = &result->threads[first];
        end = first + snapshot_count_of_rank(result, first);
        for (size_t i = first; i < end; i++) {
            struct snapshot_thread *thread = &result->threads[i];
            size_t count = 0;
            AUTO_FREE struct frame *frames = walk(unwinder, thread, &count);
            thread->mpi_return = calls_find_mpi_return(frames, count);
            thread->is_of_runtime = calls_are_of_runtime(frames, count);
            result->has_failed_open |= calls_are_in_failed_open(frames, count);
            chosen = is_more_telling(thread, chosen) ? thread : chosen;
        }
        describe(unwinder, chosen, stacks_add(&result->stacks, chosen->rank));
    }
    findings_wire(answer, result);
    unwinder_destroy(unwinder);
    return 0;
}

/* The course */

static void finish(void *data, struct wire *answer, const struct error *error)
{
    struct snapshot *snapshot = data;
    struct snapshot_result *result = &snapshot->result;
    timer_stop(&snapshot->timer);
    if (!error->status)
        findings_wire(answer, result);
    for (size_t i = 0; i < result->count && error->status; i += snapshot_count_of_rank(result, i))
        stacks_add(&result->stacks, result->threads[i].rank)->problem =
            xformat("without a stack, as %s", error->text);
    snapshot->request.done(snapshot->request.data, result);
}

static void start_unwinding(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->result.count; i++) {
        struct snapshot_thread *thread = &snapshot->result.threads[i];
        if (thread->thread && !thread_read_state(thread->thread, &thread->state))
            thread->state.register_count = 0;
        if (snapshot->request.kind == SNAPSHOT_GLANCE) {
            thread_let_go(thread->thread);
            thread->thread = NULL;
        }
    }
    snapshot->is_unwinding = true;
    timer_start(&snapshot->timer, snapshot->deadline - clock_now());
    worker_start(&snapshot->worker);
}

static void on_timer(void *data)
{
    struct snapshot *snapshot = data;
    struct error error;
    if (!snapshot->is_unwinding) {
        start_unwinding(snapshot);
        return;
    }
    worker_cancel(&snapshot->worker);
    error_set(&error, "reading the program's files took over %.0f s", snapshot->request.seconds);
    finish(snapshot, NULL, &error);
}

struct snapshot *snapshot_start(const struct snapshot_request *request)
{
    struct snapshot *snapshot = xcalloc(1, sizeof *snapshot);
    *snapshot = (struct snapshot){*request, .deadline = clock_now() + request->seconds,
                                  .timer = {request->loop, on_timer, snapshot},
                                  .worker = {request->loop, unwind, finish, snapshot}};
    size_t count = 0;
    AUTO_FREE struct relative *members = subjects_list_members(request->subjects, &count);
    for (size_t i = 0; i < request->subjects->count; i++)
        hold_rank(snapshot, &request->subjects->items[i], members, count);
    timer_start(&snapshot->timer, STOP_SECONDS);
    count_stopped(snapshot);
    return snapshot;
}

void snapshot_destroy(struct snapshot *snapshot)
{
    if (!snapshot)
        return;
    worker_cancel(&snapshot->worker);
    timer_stop(&snapshot->timer);
    for (size_t i = 0; i < snapshot->result.count; i++) {
        thread_let_go(snapshot->result.threads[i].thread);
        strbuf_release(&snapshot->result.threads[i].state.stack);
    }
    free(snapshot->result.threads);
    stacks_release(&snapshot->result.stacks);
    free(snapshot);
}
