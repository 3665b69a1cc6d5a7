/* Sums and lists. */
#include "watch/head/usage.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"

void step_usage_release(struct step_usage *step)
{
    for (size_t i = 0; i < step->node_count; i++)
        node_usage_release(&step->nodes[i].usage);
    free(step->nodes);
    free(step->program);
    *step = (struct step_usage){0};
}

static void raise_peak(struct totals *totals, uint64_t bytes, const struct identity *node)
{
    if (bytes > totals->peak_bytes) {
        totals->peak_bytes = bytes;
        totals->fullest = node;
    }
}

struct totals totals_of_step(const struct step_usage *step)
{
    struct totals totals = {step->seconds, .ranks = step->rank_count};
    for (size_t i = 0; i < step->node_count; i++) {
        const struct node_usage *usage = &step->nodes[i].usage;
        for (size_t j = 0; j < usage->rank_count; j++)
            totals.cpu_seconds += (double)usage->ranks[j].cpu_ms / 1000;
        totals.cpus += usage->cpus;
        raise_peak(&totals, usage->peak_bytes, step->nodes[i].node);
    }
    totals.offered_seconds = totals.cpus * step->seconds;
    return totals;
}

void totals_add_step(struct totals *job, const struct step_usage *step)
{
    const struct totals own = totals_of_step(step);
    job->cpu_seconds += own.cpu_seconds;
    job->offered_seconds += own.offered_seconds;
    job->cpus = MAX(job->cpus, own.cpus);
    job->ranks = MAX(job->ranks, step->number < 0 ? 0 : own.ranks);
    for (size_t i = 0; i < step->node_count; i++)
        raise_peak(job, step->nodes[i].usage.slot_peak_bytes, step->nodes[i].node);
}

void totals_add_other(struct totals *job, double cpu_seconds, const struct usage_on_node *on_node)
{
    job->cpu_seconds += cpu_seconds;
    job->offered_seconds += cpu_seconds;
    raise_peak(job, on_node->usage.slot_peak_bytes, on_node->node);
}

double totals_efficiency(const struct totals *totals)
{
    return totals->offered_seconds > 0 ? fmin(totals->cpu_seconds / totals->offered_seconds, 1) : 0;
}

/* As an unsigned number SPAWNED_RANKS is the highest. */
static int by_rank(const void *a, const void *b)
{
    const struct rank_row *first = a;
    const struct rank_row *second = b;
    if (first->usage->rank == second->usage->rank)
        return first->node->number - second->node->number;
    return (unsigned)first->usage->rank < (unsigned)second->usage->rank ? -1 : 1;
}

struct rank_row *step_usage_list_ranks(const struct step_usage *step, bool with_spawned,
                                       size_t *count)
{
    size_t total = 0;
    for (size_t i = 0; i < step->node_count; i++)
        total += step->nodes[i].usage.rank_count;
    struct rank_row *rows = xcalloc(total, sizeof *rows);
    *count = 0;
    for (const struct usage_on_node *on = step->nodes; on < step->nodes + step->node_count; on++)
        for (size_t i = 0; i < on->usage.rank_count; i++)
            if (with_spawned || on->usage.ranks[i].rank != SPAWNED_RANKS)
                rows[(*count)++] = (struct rank_row){&on->usage.ranks[i], on->node};
    qsort(rows, *count, sizeof *rows, by_rank);
    return rows;
}

static int by_length(const void *a, const void *b)
{
    const double first = (*(const struct step_usage *const *)a)->seconds;
    const double second = (*(const struct step_usage *const *)b)->seconds;
    return (first < second) - (first > second);
}

static int by_start(const void *a, const void *b)
{
    const double first = (*(const struct step_usage *const *)a)->start;
    const double second = (*(const struct step_usage *const *)b)->start;
    return (first > second) - (first < second);
}

const struct step_usage **usage_report_longest(const struct usage_report *report, size_t most,
                                               size_t *count)
{
    const size_t size = sizeof(struct step_usage *);
    const struct step_usage **steps = xcalloc(report->step_count, size);
    for (size_t i = 0; i < report->step_count; i++)
        steps[i] = report->steps[i];
    qsort(steps, report->step_count, size, by_length);
    *count = MIN(report->step_count, most);
    qsort(steps, *count, size, by_start);
    return steps;
}

bool directory_usage_is_empty(const struct directory_usage *directory)
{
    return !directory->calls && !directory->read_bytes && !directory->written_bytes &&
           !directory->removed_bytes;
}
