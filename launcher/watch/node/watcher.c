/* Questions about stacks and waits each need a snapshot, so they are answered one at a time. */
#include "watch/node/watcher.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "topo/cpuset.h"
#include "watch/node/gpu_meter.h"
#include "watch/node/meter.h"
#include "watch/node/standstill.h"

static const double SNAPSHOT_SECONDS = 20;
static const double HURRIED_SECONDS = 4; /* HTCondor kills a job 30 s after its signal */

/* Of a rank's history, and of all that one message carries. */
enum { MOST_POINTS = 120, MOST_POINTS_OF_NODE = 200000 };

struct asked {
    struct message message;
    bool is_glance;
};

struct questions {
    struct asked *items;
    size_t count;
};

struct step_watcher {
    struct watcher *watcher;
    const struct step_context *step;
    struct subjects subjects;
    struct node_usage usage;
    struct account *accounts; /* by index, and then the spawned processes'; or NULL */
    struct gpu_meter *gpus;
    struct questions on_usage;

    struct questions on_threads; /* the first is being answered */
    struct snapshot *snapshot;
    struct standstill *standstill;
    bool has_failed_open; /* at the last look for a wait */

    void (*pass)(void *data, struct signal_notice notice);
    void *data;
    struct signal_notice *held_signals;
    size_t held_count;
    bool is_stopping;
    LIST_ENTRY(step_watcher) link;
};

struct watcher {
    struct meter *meter;
    LIST_HEAD(, step_watcher) steps;
};

static void questions_add(struct questions *questions, struct asked asked)
{
    questions->items = xreallocarray(questions->items, questions->count + 1, sizeof asked);
    questions->items[questions->count++] = asked;
}

/* Usage */

static int count_usable_cpus(const struct plan *plan)
{
    AUTO_CPUSET hwloc_bitmap_t cpus = cpuset_create();
    int threads = 0;
    for (size_t i = 0; i < plan->count; i++) {
        threads += plan->ranks[i].threads;
        hwloc_bitmap_or(cpus, cpus, plan->ranks[i].cpus);
    }
    return hwloc_bitmap_iszero(cpus) ? threads : MIN(threads, hwloc_bitmap_weight(cpus));
}

static void open_accounts(struct step_watcher *watcher)
{
    const struct step_context *step = watcher->step;
    const struct options *options = &step->options;
    const struct plan *plan = &step->assignment.plan;
    const size_t most_points = options->usage_json || options->usage_svg
                                   ? MIN(MOST_POINTS, MOST_POINTS_OF_NODE / (plan->count + 1))
                                   : 0;
    struct node_usage *usage = &watcher->usage;
    *usage = (struct node_usage){count_usable_cpus(plan),
                                 .ranks = xcalloc(plan->count + 1, sizeof *usage->ranks),
                                 .rank_count = plan->count};
    watcher->accounts = xcalloc(plan->count + 1, sizeof *watcher->accounts);
    for (size_t i = 0; i <= plan->count; i++) {
        usage->ranks[i] =
            i < plan->count
                ? (struct rank_usage){assignment_rank(&step->assignment, i), plan->ranks[i].threads}
                : (struct rank_usage){SPAWNED_RANKS, 1};
        watcher->accounts[i] = (struct account){&usage->ranks[i], usage, clock_now(), most_points};
    }
    if (options_want_usage(options) && step->resources.grant.gpus.count > 0)
        watcher->gpus = gpu_meter_start(step->local->loop, &step->resources.grant.gpus);
}

static void on_started(const struct rank_context *rank, struct process *process)
{
    struct step_watcher *watcher = rank->step->watcher;
    const struct assignment *assignment = &rank->step->assignment;
    if (!watcher->accounts)
        open_accounts(watcher);
    if (rank->world > 0) {
        watcher->usage.rank_count = assignment->plan.count + 1;
        watcher->usage.cpus = MAX(watcher->usage.cpus, rank->grant->cpus);
    }
    struct account *account =
        &watcher->accounts[rank->world > 0 ? assignment->plan.count : rank->index];
    subjects_add(&watcher->subjects, (struct subject){process, account->usage->rank});
    meter_add(watcher->watcher->meter, process, account);
}

static void on_ended(const struct rank_context *rank, const struct process *process)
{
    meter_note_end(rank->step->watcher->watcher->meter, process);
}

static void on_released(const struct rank_context *rank, const struct process *process)
{
    struct step_watcher *watcher = rank->step->watcher;
    subjects_remove(&watcher->subjects, process);
    meter_remove(watcher->watcher->meter, process);
}

static int check(const struct step_context *step, struct error *error)
{
    if (step->options.hang_timeout && !thread_traps_exist())
        return error_set_status(error, STATUS_USAGE,
                                "--hang-timeout works only on x86-64; use --time instead");
    return 0;
}

const struct feature feature_watch = {check, .started = on_started, .ended = on_ended,
                                      .released = on_released};

static void write_usage(struct step_watcher *watcher, struct wire *body)
{
    meter_complete(watcher->watcher->meter, &watcher->usage);
    gpu_meter_read(watcher->gpus, &watcher->usage);
    node_usage_wire(body, &watcher->usage);
}

static void answer_usage(struct step_watcher *watcher)
{
    AUTO_WIRE struct wire body = {0};
    if (watcher->on_usage.count > 0)
        write_usage(watcher, &body);
    for (; watcher->on_usage.count > 0; watcher->on_usage.count--)
        link_reply(watcher->step->head,
                   &watcher->on_usage.items[watcher->on_usage.count - 1].message, &body);
}

static void on_sampled(void *data)
{
    for (struct step_watcher *step = LIST_FIRST(&((struct watcher *)data)->steps); step;
         step = LIST_NEXT(step, link))
        answer_usage(step);
}

static bool handle_usage(void *data, const struct message *message)
{
    struct step_watcher *watcher = data;
    bool wants_sample = false;
    wire_bool(message->body, &wants_sample);
    questions_add(&watcher->on_usage, (struct asked){*message});
    if (wants_sample)
        meter_hurry(watcher->watcher->meter);
    else
        answer_usage(watcher);
    return wire_done(message->body);
}

/* Stacks and waits */

static void end_standstill(struct step_watcher *watcher)
{
    standstill_destroy(watcher->standstill);
    watcher->standstill = NULL;
}

static void end_snapshot(struct step_watcher *watcher)
{
    snapshot_destroy(watcher->snapshot);
    watcher->snapshot = NULL;
}

static void answer_first(struct step_watcher *watcher, const struct wire *body)
{
    struct questions *questions = &watcher->on_threads;
    link_reply(watcher->step->head, &questions->items[0].message, body);
    memmove(questions->items, questions->items + 1, --questions->count * sizeof *questions->items);
}

static void answer_wait(struct step_watcher *watcher, uint64_t ms, struct error error)
{
    AUTO_WIRE struct wire body = {0};
    wire_u64(&body, &ms);
    wire_bool(&body, &watcher->has_failed_open);
    wire_error(&body, &error);
    answer_first(watcher, &body);
}

static void start_snapshot(struct step_watcher *watcher, enum snapshot_kind kind, double seconds,
                           void (*done)(void *data, struct snapshot_result *result))
{
    watcher->snapshot = snapshot_start(&(struct snapshot_request){
        watcher->step->local->loop, &watcher->subjects, kind, seconds, done, watcher});
}

static void take_next_question(struct step_watcher *watcher);

static void on_snapshot(void *data, struct snapshot_result *result)
{
    struct step_watcher *watcher = data;
    AUTO_WIRE struct wire body = {0};
    struct error error = {0};
    const struct asked asked = watcher->on_threads.items[0];
    if (asked.message.type == MSG_ASK_STACKS) {
        stacks_wire(&body, &result->stacks);
        answer_first(watcher, &body);
    } else {
        watcher->has_failed_open = result->has_failed_open;
        if (!asked.is_glance)
            watcher->standstill = standstill_begin(&watcher->subjects, result, &error);
        answer_wait(watcher, result->count == 0 && !asked.is_glance ? WAITED_FOR_EVER : 0, error);
    }
    end_snapshot(watcher);
    take_next_question(watcher);
}

/* A glance is taken even in a standstill, since an open may fail long after the call began. */
static void look_for_wait(struct step_watcher *watcher, bool is_glance)
{
    double seconds = 0;
    if (watcher->standstill && !standstill_lasts(watcher->standstill, &seconds))
        end_standstill(watcher);
    if (watcher->is_stopping || (watcher->standstill && !is_glance))
        answer_wait(watcher, (uint64_t)(seconds * 1000), (struct error){0});
    else
        start_snapshot(watcher, is_glance ? SNAPSHOT_GLANCE : SNAPSHOT_OF_CALLS, SNAPSHOT_SECONDS,
                       on_snapshot);
}

static void take_next_question(struct step_watcher *watcher)
{
    while (!watcher->snapshot && watcher->on_threads.count > 0) {
        const struct asked asked = watcher->on_threads.items[0];
        if (asked.message.type == MSG_ASK_WAIT)
            look_for_wait(watcher, asked.is_glance);
        else
            start_snapshot(watcher, SNAPSHOT_WITH_PLACES, SNAPSHOT_SECONDS, on_snapshot);
    }
}

static bool handle_threads(void *data, const struct message *message)
{
    struct step_watcher *watcher = data;
    struct asked asked = {*message};
    if (message->type == MSG_ASK_WAIT)
        wire_bool(message->body, &asked.is_glance);
    questions_add(&watcher->on_threads, asked);
    take_next_question(watcher);
    return wire_done(message->body);
}

const struct message_handler WATCHER_MESSAGES[] = {{MSG_ASK_USAGE, handle_usage},
                                                   {MSG_ASK_STACKS, handle_threads},
                                                   {MSG_ASK_WAIT, handle_threads},
                                                   {0}};

/* Signals */

/* The ranks are signalled while they are still held, so that none gets to see a peer die first. */
static void on_last_stacks(void *data, struct snapshot_result *result)
{
    struct step_watcher *watcher = data;
    AUTO_WIRE struct wire body = {0};
    stacks_wire(&body, &result->stacks);
    link_send(watcher->step->head, MSG_LAST_STACKS, watcher->step->id, &body);
    for (size_t i = 0; i < watcher->held_count; i++)
        watcher->pass(watcher->data, watcher->held_signals[i]);
    watcher->held_count = 0;
    end_snapshot(watcher);
    take_next_question(watcher);
}

void step_watcher_signal(struct step_watcher *watcher, struct signal_notice notice)
{
    const bool is_first_stop = notice.stops && !watcher->is_stopping;
    const bool takes_stacks = is_first_stop && notice.stacks && watcher->subjects.count > 0;
    if (is_first_stop) {
        watcher->is_stopping = true;
        end_snapshot(watcher);
        end_standstill(watcher);
    }
    if (takes_stacks)
        start_snapshot(watcher, SNAPSHOT_WITH_PLACES,
                       notice.stacks == STACKS_IN_HASTE ? HURRIED_SECONDS : SNAPSHOT_SECONDS,
                       on_last_stacks);
    if (takes_stacks || watcher->held_count > 0) {
        watcher->held_signals =
            xreallocarray(watcher->held_signals, watcher->held_count + 1, sizeof notice);
        watcher->held_signals[watcher->held_count++] = notice;
    } else {
        watcher->pass(watcher->data, notice);
    }
    take_next_question(watcher);
}

/* Life */

struct step_watcher *step_watcher_create(struct watcher *watcher, const struct step_context *step,
                                         void (*pass)(void *data, struct signal_notice notice),
                                         void *data)
{
    struct step_watcher *own = xcalloc(1, sizeof *own);
    *own = (struct step_watcher){watcher, step, .pass = pass, .data = data};
    LIST_INSERT_HEAD(&watcher->steps, own, link);
    return own;
}

void step_watcher_stop(struct step_watcher *watcher)
{
    end_snapshot(watcher);
    end_standstill(watcher);
}

void step_watcher_report(struct step_watcher *watcher)
{
    AUTO_WIRE struct wire body = {0};
    if (watcher->accounts) {
        write_usage(watcher, &body);
        link_send(watcher->step->head, MSG_LAST_USAGE, watcher->step->id, &body);
    }
    gpu_meter_destroy(watcher->gpus);
    watcher->gpus = NULL;
}

void step_watcher_destroy(struct step_watcher *watcher)
{
    step_watcher_report(watcher);
    LIST_REMOVE(watcher, link);
    node_usage_release(&watcher->usage);
    free(watcher->accounts);
    free(watcher->subjects.items);
    free(watcher->on_usage.items);
    free(watcher->on_threads.items);
    free(watcher->held_signals);
    free(watcher);
}

struct watcher *watcher_create(struct local *local)
{
    struct watcher *watcher = xcalloc(1, sizeof *watcher);
    watcher->meter = meter_create(local, on_sampled, watcher);
    return watcher;
}

struct meter *watcher_meter(const struct watcher *watcher)
{
    return watcher->meter;
}

void watcher_destroy(struct watcher *watcher)
{
    meter_destroy(watcher->meter);
    free(watcher);
}
