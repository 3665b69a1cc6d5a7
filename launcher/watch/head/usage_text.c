/* --usage: a line for each step, a few more on the longest ones, and the advice. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"
#include "watch/head/words.h"

enum { MOST_STEPS = 20, MOST_DETAILED_STEPS = 4 };

/* One figure of a rank. A rank is an outlier at twice or half the median, if that is `notable`. */
struct measure {
    const char *name;
    uint64_t (*of)(const struct rank_usage *rank);
    char *(*format)(uint64_t value);
    uint64_t notable;
};

static uint64_t cpu_of(const struct rank_usage *rank)
{
    return rank->cpu_ms;
}

static uint64_t peak_of(const struct rank_usage *rank)
{
    return rank->peak_bytes;
}

static char *format_ms(uint64_t ms)
{
    return words_for_seconds((double)ms / 1000);
}

static char *format_bytes(uint64_t bytes)
{
    return words_for_memory(bytes, NULL);
}

static const struct measure MEASURES[] = {{"CPU time", cpu_of, format_ms, 500},
                                          {"Peak memory", peak_of, format_bytes, 32 << 20}};

static int by_value(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void add_outliers(struct strbuf *out, const char *side, hwloc_const_bitmap_t ranks)
{
    AUTO_FREE char *names = words_for_numbers("rank", ranks);
    if (!hwloc_bitmap_iszero(ranks))
        strbuf_addf(out, "; far %s for %s", side, names);
}

static void add_spread(struct strbuf *out, const struct measure *measure,
                       const struct rank_row *rows, size_t count)
{
    AUTO_FREE uint64_t *values = xcalloc(count, sizeof *values);
    AUTO_CPUSET hwloc_bitmap_t above = cpuset_create();
    AUTO_CPUSET hwloc_bitmap_t below = cpuset_create();
    for (size_t i = 0; i < count; i++)
        values[i] = measure->of(rows[i].usage);
    qsort(values, count, sizeof *values, by_value);
    const uint64_t median = values[(count - 1) / 2];
    for (size_t i = 0; i < count; i++) {
        const uint64_t value = measure->of(rows[i].usage);
        if (value > median + MAX(median, measure->notable))
            cpuset_add(above, rows[i].usage->rank);
        if (median > value + MAX(value, measure->notable))
            cpuset_add(below, rows[i].usage->rank);
    }
    AUTO_FREE char *least = measure->format(values[0]);
    AUTO_FREE char *middle = measure->format(median);
    AUTO_FREE char *most = measure->format(values[count - 1]);
    strbuf_addf(out, "  %s of a rank: %s to %s, median %s", measure->name, least, most, middle);
    add_outliers(out, "more", above);
    add_outliers(out, "less", below);
    strbuf_addc(out, '\n');
}

static void add_gpus(struct strbuf *out, const struct step_usage *step)
{
    struct gpu_load fullest = {0};
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
    long count = 0;
    for (const struct usage_on_node *on = step->nodes; on < step->nodes + step->node_count; on++) {
        for (size_t i = 0; i < on->usage.gpu_count; i++, count++) {
            const struct gpu_load load = on->usage.gpus[i].load;
            fullest = load.peak_bytes >= fullest.peak_bytes ? load : fullest;
            least = load.readings ? MIN(least, load.percent_sum / load.readings) : least;
            most = load.readings ? MAX(most, load.percent_sum / load.readings) : most;
        }
    }
    if (count == 0)
        return;
    strbuf_addf(out, "  %ld GPU%s: ", count, plural(count));
    if (least < most)
        strbuf_addf(out, "busy %d%% to %d%% of the time, ", (int)least, (int)most);
    else if (least == most)
        strbuf_addf(out, "busy %d%% of the time, ", (int)most);
    strbuf_addf(out, "peak memory %d of %d MB\n", to_megabytes(fullest.peak_bytes),
                to_megabytes(fullest.total_bytes));
}

static void add_totals(struct strbuf *out, const struct totals *totals)
{
    AUTO_FREE char *time = words_for_seconds(totals->seconds);
    AUTO_FREE char *cpu_time = words_for_seconds(totals->cpu_seconds);
    AUTO_FREE char *memory = words_for_memory(totals->peak_bytes, totals->fullest);
    strbuf_addf(out, "%s on %d CPU%s, CPU time %s, efficiency %.0f%%, peak memory %s", time,
                totals->cpus, plural(totals->cpus), cpu_time, 100 * totals_efficiency(totals),
                memory);
    if (totals->fullest)
        strbuf_addf(out, " on node %d", totals->fullest->number);
    strbuf_addc(out, '\n');
}

static void add_step(struct strbuf *out, const struct step_usage *step, bool is_detailed)
{
    const struct totals totals = totals_of_step(step);
    AUTO_FREE char *name = words_for_step(step);
    size_t count = 0;
    AUTO_FREE struct rank_row *rows = step_usage_list_ranks(step, false, &count);
    strbuf_addf(out, "%s: %d rank%s, ", name, step->rank_count, plural(step->rank_count));
    add_totals(out, &totals);
    if (count < (size_t)step->rank_count)
        strbuf_addf(out, "  That is without %zu of the ranks, whose nodes gave no figures.\n",
                    (size_t)step->rank_count - count);
    for (size_t i = 0; i < LENGTH(MEASURES) && is_detailed && count > 1; i++)
        add_spread(out, &MEASURES[i], rows, count);
    add_gpus(out, step);
}

/* Copies move bytes without any calls. */
static void add_directory(struct strbuf *out, const struct directory_usage *directory)
{
    if (directory_usage_is_empty(directory))
        return;
    strbuf_addf(out, "  Working directory: other nodes read %d MB, wrote %d MB and deleted %d MB",
                to_megabytes(directory->read_bytes), to_megabytes(directory->written_bytes),
                to_megabytes(directory->removed_bytes));
    if (directory->calls > 0)
        strbuf_addf(out, ", in %" PRIu64 " call%s", directory->calls,
                    plural((long)directory->calls));
    strbuf_addc(out, '\n');
}

void usage_write_text(const struct usage_report *report, struct strbuf *out)
{
    size_t count = 0;
    size_t detailed_count = 0;
    size_t next_detailed = 0;
    AUTO_FREE const struct step_usage **steps = usage_report_longest(report, MOST_STEPS, &count);
    AUTO_FREE const struct step_usage **detailed =
        usage_report_longest(report, MOST_DETAILED_STEPS, &detailed_count);
    for (size_t i = 0; i < count; i++) {
        const bool is_detailed =
            next_detailed < detailed_count && detailed[next_detailed] == steps[i];
        next_detailed += is_detailed;
        add_step(out, steps[i], is_detailed);
    }
    if (count < report->step_count)
        strbuf_addf(out, "Those are the longest of %zu steps; --usage-json has all.\n",
                    report->step_count);
    if (report->job) {
        strbuf_adds(out, "Job: ");
        add_totals(out, report->job);
        add_directory(out, &report->directory);
    }
    AUTO_STRVEC struct strvec advice = {0};
    usage_advise(report, &advice);
    for (size_t i = 0; i < advice.count; i++)
        strbuf_addf(out, "Advice: %s\n", advice.items[i]);
}
