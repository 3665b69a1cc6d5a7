/* A sample lists the ranks' processes, and reads each one's time and resident memory.
 *
 * A page that several have must count once, so each is let off what the others owe. Finding that
 * out takes a walk over all pages. A worker does it, and only when the sharing may have changed. */
#include "watch/node/meter.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/proc.h"
#include "base/worker.h"
#include "watch/node/memory_alarm.h"
#include "watch/node/subjects.h"

static const double SHORTEST_PAUSE_SECONDS = 0.5;
static const double LONGEST_PAUSE_SECONDS = 15;

/* The part of a CPU that samples may take, and walks too; and what each may take in advance. */
static const double CPU_SHARE = 0.0003;
static const double ADVANCE_SECONDS = 0.015;

/* What each rank's start adds to that, and a small part of what the start costs. Without it, a step
 * that follows others could end unsampled, and have its shared pages counted for every rank. */
static const double SECONDS_PER_START = 0.0005;

enum { SLACK_BYTES = 4 << 20 };

/* One process of a rank. */
struct member {
    struct relative relative;
    struct process_memory memory;
    uint64_t top; /* the most that it has had resident since the sample before */
    bool is_walked;
    uint64_t walked_mapped; /* at that time */
    uint64_t owed;
};

struct meter {
    struct local *local;
    struct subjects subjects;
    struct member *members; /* by id */
    size_t member_count;
    bool has_lost_members; /* since the last walk */
    struct memory_alarm alarm;
    struct timer timer;
    struct worker walker;
    bool is_hurried;
    double last_start; /* of a rank */
    double samples_paid_at;
    double walks_paid_at;
    void (*sampled)(void *data);
    void *data;
};

static void charge(double *paid_at, double cpu_seconds)
{
    *paid_at = fmax(*paid_at, clock_now() - ADVANCE_SECONDS / CPU_SHARE) + cpu_seconds / CPU_SHARE;
}

static uint64_t less(uint64_t bytes, uint64_t owed)
{
    return bytes - MIN(bytes, owed);
}

/* Listing */

static int by_id(const void *a, const void *b)
{
    return ((const struct member *)a)->relative.proc_id -
           ((const struct member *)b)->relative.proc_id;
}

static const struct member *find_member(const struct meter *meter, struct relative relative)
{
    return bsearch(&(struct member){relative}, meter->members, meter->member_count,
                   sizeof *meter->members, by_id);
}

static void list_members(struct meter *meter)
{
    size_t count = 0;
    size_t kept = 0;
    AUTO_FREE struct relative *relatives = subjects_list_members(&meter->subjects, &count);
    struct member *members = xcalloc(count, sizeof *members);
    for (size_t i = 0; i < count; i++) {
        const struct member *before = find_member(meter, relatives[i]);
        const struct process_memory memory = memory_of_process(relatives[i].proc_id);
        if (before)
            members[i] = *before;
        kept += before != NULL;
        members[i].top =
            memory.high_water > members[i].memory.high_water ? memory.high_water : memory.resident;
        members[i].relative = relatives[i];
        members[i].memory = memory;
    }
    qsort(members, count, sizeof *members, by_id);
    meter->has_lost_members |= kept < meter->member_count;
    free(meter->members);
    meter->members = members;
    meter->member_count = count;
}

/* Adding up */

static void add_member(const struct member *member, struct subject *subject)
{
    struct reading *reading = &subject->account->next;
    const enum rank_state state = member->relative.runnable ? RANK_RUNS : RANK_SLEEPS;
    reading->state = MAX(reading->state, state);
    reading->cpu_seconds += member->relative.cpu_seconds;
    reading->bytes += less(member->memory.resident, member->owed);
    reading->top_bytes += less(member->top, member->owed);
    if (member->memory.high_water >= subject->high_water) {
        subject->high_water = member->memory.high_water;
        subject->owed = member->owed;
    }
}

/* Each account once, however many processes it has. The caller frees the array, which NULL ends. */
static struct account **list_accounts(const struct subjects *subjects)
{
    struct account **accounts = xcalloc(subjects->count + 1, sizeof(struct account *));
    size_t count = 0;
    for (size_t i = 0; i < subjects->count; i++) {
        if (!subjects->items[i].account->is_marked)
            accounts[count++] = subjects->items[i].account;
        subjects->items[i].account->is_marked = true;
    }
    for (size_t i = 0; i < count; i++)
        accounts[i]->is_marked = false;
    return accounts;
}

void meter_complete(struct meter *meter, struct node_usage *step)
{
    AUTO_FREE struct account **accounts = list_accounts(&meter->subjects);
    struct reading slot = {0};
    uint64_t top_of_step = 0;
    for (struct account *const *account = accounts; *account; account++) {
        slot.bytes += (*account)->usage->bytes;
        slot.top_bytes += (*account)->top_bytes;
        top_of_step += (*account)->step == step ? (*account)->top_bytes : 0;
    }
    memory_alarm_note(&meter->alarm, slot.bytes, slot.top_bytes);
    step->peak_bytes = MAX(step->peak_bytes, top_of_step);
    step->slot_bytes = meter->alarm.bytes;
    step->slot_peak_bytes = meter->alarm.peak_bytes;
}

static void update_accounts(struct meter *meter)
{
    const struct subjects *subjects = &meter->subjects;
    AUTO_FREE struct account **accounts = list_accounts(subjects);
    for (size_t i = 0; i < subjects->count; i++)
        subjects->items[i].account->next.cpu_seconds += subjects->items[i].process->cpu_seconds;
    for (size_t i = 0; i < meter->member_count; i++) {
        struct subject *subject = subjects_find(subjects, meter->members[i].relative.root);
        if (subject)
            add_member(&meter->members[i], subject);
    }
    for (struct account *const *account = accounts; *account; account++) {
        if ((*account)->next.state || (*account)->usage->state)
            account_add(*account, clock_now(), (*account)->next);
        else
            (*account)->top_bytes = 0;
        (*account)->next = (struct reading){0};
    }
    for (size_t i = 0; accounts[i]; i++)
        if (i == 0 || accounts[i]->step != accounts[i - 1]->step)
            meter_complete(meter, accounts[i]->step);
}

/* The course of a sample */

static void schedule(struct meter *meter)
{
    const double now = clock_now();
    const double pause =
        fmin(fmax((now - meter->last_start) / 4, SHORTEST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS);
    const double delay = meter->is_hurried ? 0 : fmax(pause, meter->samples_paid_at - now);
    if ((meter->subjects.count > 0 || meter->is_hurried) && !meter->walker.running &&
        (!meter->timer.running || meter->timer.deadline > now + delay))
        timer_start(&meter->timer, delay);
}

static void finish_sample(struct meter *meter)
{
    update_accounts(meter);
    schedule(meter);
    if (!meter->is_hurried)
        meter->sampled(meter->data);
}

static int walk(void *data, struct wire *answer, struct error *error)
{
    const struct meter *meter = data;
    (void)error;
    for (size_t i = 0; i < meter->member_count; i++) {
        const struct member *member = &meter->members[i];
        uint64_t owed = 0;
        if (!memory_owed_by_others(member->relative.proc_id, &owed))
            owed = member->is_walked ? member->owed : member->memory.mapped;
        wire_u64(answer, &owed);
    }
    return 0;
}

static void on_walked(void *data, struct wire *answer, const struct error *error)
{
    struct meter *meter = data;
    for (size_t i = 0; i < meter->member_count && !error->status; i++) {
        struct member *member = &meter->members[i];
        wire_u64(answer, &member->owed);
        member->walked_mapped = member->memory.mapped;
        member->is_walked = true;
    }
    meter->has_lost_members = false;
    charge(&meter->walks_paid_at, meter->walker.process.cpu_seconds);
    finish_sample(meter);
}

/* A process that is owed more than it has mapped has forked, and the two part page by page. */
static bool may_share_otherwise(const struct member *member)
{
    const uint64_t slack = MAX(SLACK_BYTES, member->memory.resident / 32);
    return !member->is_walked || member->owed > member->walked_mapped + slack ||
           member->memory.mapped > member->walked_mapped + slack ||
           member->walked_mapped > member->memory.mapped + slack;
}

/* Whatever it costs, a figure that would raise the peak by a tenth is checked. */
static bool needs_walk(const struct meter *meter)
{
    bool may_differ = meter->has_lost_members;
    uint64_t top_bytes = 0;
    for (size_t i = 0; i < meter->member_count; i++) {
        may_differ |= may_share_otherwise(&meter->members[i]);
        top_bytes += less(meter->members[i].top, meter->members[i].owed);
    }
    return may_differ && meter->member_count > 0 &&
           (clock_now() >= meter->walks_paid_at ||
            top_bytes > meter->alarm.peak_bytes + meter->alarm.peak_bytes / 10);
}

static void sample(void *data)
{
    struct meter *meter = data;
    const double before = proc_own_cpu_seconds();
    list_members(meter);
    if (!meter->is_hurried)
        charge(&meter->samples_paid_at, proc_own_cpu_seconds() - before);
    meter->is_hurried = false;
    if (needs_walk(meter))
        worker_start(&meter->walker);
    else
        finish_sample(meter);
}

void meter_hurry(struct meter *meter)
{
    meter->is_hurried = true;
    schedule(meter);
}

/* The alarm */

/* There may be no time for a walk, so the last one has to do. */
static char *describe_largest(const struct meter *meter)
{
    const struct subjects *subjects = &meter->subjects;
    size_t count = 0;
    AUTO_FREE struct relative *relatives = subjects_list_members(subjects, &count);
    AUTO_FREE uint64_t *sizes = xcalloc(subjects->count, sizeof *sizes);
    size_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        const struct member *known = find_member(meter, relatives[i]);
        const size_t at = (size_t)(subjects_find(subjects, relatives[i].root) - subjects->items);
        sizes[at] +=
            less(memory_of_process(relatives[i].proc_id).resident, known ? known->owed : 0);
        largest = sizes[at] > sizes[largest] ? at : largest;
    }
    if (count == 0)
        return xstrdup("");
    const int rank = subjects->items[largest].rank;
    AUTO_FREE char *who = rank >= 0
                              ? xformat("rank %d", rank)
                              : xstrdup(rank == THE_SCRIPT ? "the script" : "a spawned process");
    return xformat(", %d MB by %s", to_megabytes(sizes[largest]), who);
}

static void warn(void *data)
{
    const struct meter *meter = data;
    const struct local *local = meter->local;
    AUTO_FREE char *largest = describe_largest(meter);
    AUTO_FREE char *text =
        xformat("node %d (%s): %d of its %d MB are in use%s; raise request_memory",
                local->identity.number, local->identity.host_name, to_megabytes(meter->alarm.bytes),
                to_megabytes(meter->alarm.limit), largest);
    if (local->position.parallel)
        local_log(local, text);
    else
        local_say(local, text);
}

/* Processes */

void meter_add(struct meter *meter, struct process *process, struct account *account)
{
    subjects_add(&meter->subjects, (struct subject){process, account->usage->rank, account});
    account->usage->state = RANK_RUNS;
    meter->last_start = clock_now();
    meter->samples_paid_at -= SECONDS_PER_START / CPU_SHARE;
    schedule(meter);
}

void meter_note_end(struct meter *meter, const struct process *process)
{
    const struct subject *subject = subjects_find(&meter->subjects, process);
    struct account *account = subject->account;
    const uint64_t unseen =
        process->peak_bytes > subject->high_water ? less(process->peak_bytes, subject->owed) : 0;
    for (size_t i = 0; i < meter->member_count && meter->walker.running; i++)
        if (meter->members[i].relative.root == process) /* or its time would count twice */
            meter->members[i].relative.cpu_seconds = 0;
    account_add(account, clock_now(),
                (struct reading){.cpu_seconds = process->cpu_seconds,
                                 .top_bytes = MAX(unseen, account->usage->bytes)});
    meter_complete(meter, account->step);
}

void meter_remove(struct meter *meter, const struct process *process)
{
    struct account *account = subjects_find(&meter->subjects, process)->account;
    account->banked += process->cpu_seconds;
    const uint64_t banked_ms = (uint64_t)llround(account->banked * 1000);
    account->usage->cpu_ms = MAX(account->usage->cpu_ms, banked_ms);
    subjects_remove(&meter->subjects, process);
}

struct meter *meter_create(struct local *local, void (*sampled)(void *data), void *data)
{
    struct meter *meter = xcalloc(1, sizeof *meter);
    *meter = (struct meter){
        local,
        .members = xcalloc(1, sizeof(struct member)),
        .alarm = {local->loop, (uint64_t)local->slot.memory_mb << 20, local->slot.cpus, warn,
                  meter},
        .timer = {local->loop, sample, meter},
        .walker = {local->loop, walk, on_walked, meter},
        .samples_paid_at = -NEVER,
        .walks_paid_at = -NEVER,
        .sampled = sampled,
        .data = data,
    };
    memory_alarm_start(&meter->alarm, "");
    return meter;
}

void meter_destroy(struct meter *meter)
{
    worker_cancel(&meter->walker);
    timer_stop(&meter->timer);
    memory_alarm_stop(&meter->alarm);
    free(meter->subjects.items);
    free(meter->members);
    free(meter);
}
