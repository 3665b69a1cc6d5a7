/* --status: a row for each rank, or in a large step for the largest and the least busy. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "report/common.h"
#include "watch/head/words.h"

enum { MOST_STEPS = 20, MOST_ROWS = 32, EXTREME_ROWS = 6 };

static int by_memory(const void *a, const void *b)
{
    const uint64_t first = ((const struct rank_row *)a)->usage->bytes;
    const uint64_t second = ((const struct rank_row *)b)->usage->bytes;
    return (first < second) - (first > second);
}

static int by_idleness(const void *a, const void *b)
{
    const struct rank_usage *first = ((const struct rank_row *)a)->usage;
    const struct rank_usage *second = ((const struct rank_row *)b)->usage;
    return first->cpu_percent != second->cpu_percent ? first->cpu_percent - second->cpu_percent
                                                     : first->rank - second->rank;
}

static void add_rows(struct strbuf *out, const struct rank_row *rows, size_t count)
{
    for (const struct rank_row *row = rows; row < rows + count; row++) {
        const struct rank_usage *usage = row->usage;
        AUTO_FREE char *rank =
            usage->rank == SPAWNED_RANKS ? xstrdup("spawned") : xformat("%d", usage->rank);
        AUTO_FREE char *time = words_for_seconds((double)usage->cpu_ms / 1000);
        AUTO_FREE char *host = report_printable(row->node->host_name);
        strbuf_addf(out, "%7s  %-7s %4d%% %9s %6d MB %6d MB %5d  %s\n", rank,
                    rank_state_name(usage->state), usage->state ? usage->cpu_percent : 0, time,
                    to_megabytes(usage->bytes), to_megabytes(usage->peak_bytes), row->node->number,
                    host);
    }
}

static void add_step(struct strbuf *out, const struct step_usage *step)
{
    AUTO_FREE char *name = words_for_step(step);
    AUTO_FREE char *time = words_for_seconds(step->seconds);
    size_t count = 0;
    AUTO_FREE struct rank_row *rows = step_usage_list_ranks(step, true, &count);
    strbuf_addf(out, "%s: %d rank%s, for %s\n", name, step->rank_count, plural(step->rank_count),
                time);
    strbuf_adds(out, "   RANK  STATE     CPU  CPU TIME    MEMORY      PEAK  NODE  HOST\n");
    if (count <= MOST_ROWS) {
        add_rows(out, rows, count);
        return;
    }
    qsort(rows, count, sizeof *rows, by_memory);
    qsort(rows + EXTREME_ROWS, count - EXTREME_ROWS, sizeof *rows, by_idleness);
    add_rows(out, rows, 2 * (size_t)EXTREME_ROWS);
    strbuf_addf(out, "Those are the %d largest and the %d least busy; --json has all.\n",
                EXTREME_ROWS, EXTREME_ROWS);
}

static double fullness(const struct usage_on_node *on)
{
    return (double)on->usage.slot_bytes / (on->node->memory_mb ? on->node->memory_mb : 1);
}

static void add_nodes(struct strbuf *out, const struct usage_report *report)
{
    const struct usage_on_node *fullest = NULL;
    AUTO_CPUSET hwloc_bitmap_t silent = cpuset_create();
    for (size_t i = 0; i < report->step_count; i++) {
        const struct step_usage *step = report->steps[i];
        for (const struct usage_on_node *on = step->nodes; on < step->nodes + step->node_count;
             on++) {
            fullest = !fullest || fullness(on) > fullness(fullest) ? on : fullest;
            if (on->is_silent)
                cpuset_add(silent, on->node->number);
        }
    }
    if (!fullest)
        return;
    AUTO_FREE char *memory = words_for_memory(fullest->usage.slot_bytes, fullest->node);
    AUTO_FREE char *host = report_printable(fullest->node->host_name);
    AUTO_FREE char *nodes = words_for_numbers("node", silent);
    strbuf_addf(out, "The fullest node is %d (%s), with %s.\n", fullest->node->number, host,
                memory);
    if (!hwloc_bitmap_iszero(silent))
        strbuf_addf(out, "There was no answer from %s, whose figures are old or missing.\n", nodes);
}

void usage_write_status(const struct usage_report *report, struct strbuf *out)
{
    size_t count = 0;
    AUTO_FREE const struct step_usage **steps = usage_report_longest(report, MOST_STEPS, &count);
    for (size_t i = 0; i < count; i++)
        add_step(out, steps[i]);
    if (count == 0)
        strbuf_adds(out, "No step is running.\n");
    if (count < report->step_count)
        strbuf_addf(out, "Those are the oldest of %zu steps; --json has all.\n",
                    report->step_count);
    add_nodes(out, report);
}
