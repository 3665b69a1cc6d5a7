/* What to change, judged by the whole job for its requests and by the longest step for the rest. A
 * run that was short or has failed says little of the next, so nothing is lowered after one. A
 * script may well succeed after its step has failed. */
#include <math.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"
#include "watch/head/words.h"

static const double TELLING_SECONDS = 1;
static const double POOR_EFFICIENCY = 0.5;
static const double LIONS_SHARE = 0.8;

enum { MEMORY_UNIT_MB = 128 }; /* to which HTCondor rounds a request up */

/* Traffic to node 0's directory is worth avoiding if it takes a second, and a twentieth of the
 * job's time. That is estimated for gigabit Ethernet, with one call at a time. */
static const double NOTABLE_SHARE = 0.05;
static const double BYTES_PER_SECOND = 100 << 20;
static const double CALLS_PER_SECOND = 5000;

static void advise_on_memory(const struct totals *job, bool may_lower, struct strvec *advice)
{
    const int requested = job->fullest ? job->fullest->memory_mb : 0;
    const int peak = to_megabytes(job->peak_bytes);
    const int enough = roundup(peak + peak / 4 + MEMORY_UNIT_MB / 2, MEMORY_UNIT_MB);
    if (requested > 0 && peak > requested - requested / 10)
        strvec_pushf(advice, "Raise request_memory from %d to %d.", requested, enough);
    else if (may_lower && enough <= requested - requested / 3)
        strvec_pushf(advice, "Lower request_memory from %d to %d.", requested, enough);
}

static void advise_on_gpus(const struct step_usage *step, struct strvec *advice)
{
    const struct gpu_usage *first = NULL;
    int node = 0;
    int count = 0;
    for (const struct usage_on_node *on = step->nodes; on < step->nodes + step->node_count; on++) {
        for (size_t i = 0; i < on->usage.gpu_count; i++) {
            const struct gpu_load *load = &on->usage.gpus[i].load;
            if (load->readings > 1 && load->percent_sum < load->readings && count++ == 0) {
                first = &on->usage.gpus[i];
                node = on->node->number;
            }
        }
    }
    if (count == 1)
        strvec_pushf(advice, "%s on node %d was idle; give it a rank, or lower request_gpus.",
                     first->id, node);
    else if (count > 1)
        strvec_pushf(advice,
                     "%d GPUs were idle, such as %s on node %d; give each a rank, or lower "
                     "request_gpus.",
                     count, first->id, node);
}

/* Returns whether that explains idle CPUs. */
static bool advise_on_ranks(const struct step_usage *step, struct strvec *advice)
{
    const struct totals totals = totals_of_step(step);
    size_t count = 0;
    AUTO_FREE struct rank_row *rows = step_usage_list_ranks(step, false, &count);
    const struct rank_usage *busiest = NULL;
    for (size_t i = 0; i < count; i++)
        busiest = !busiest || rows[i].usage->cpu_ms > busiest->cpu_ms ? rows[i].usage : busiest;
    const double seconds = busiest ? (double)busiest->cpu_ms / 1000 : 0;
    if (!busiest || seconds < fmin(step->seconds / 2, TELLING_SECONDS))
        return false;
    if (count > 1 && seconds >= LIONS_SHARE * totals.cpu_seconds) {
        strvec_pushf(advice, "Rank %d did %.0f%% of the work; spread it, or run fewer ranks.",
                     busiest->rank, 100 * seconds / totals.cpu_seconds);
        return true;
    }
    if (busiest->threads == 1 || seconds < step->seconds / 2 || seconds > 1.1 * step->seconds ||
        totals_efficiency(&totals) > 0.6)
        return false;
    strvec_pushf(advice,
                 "No rank kept more than one of its %d CPUs busy; lower --threads-per-rank, or "
                 "build the program with OpenMP.",
                 busiest->threads);
    return true;
}

static void advise_on_cpus(const struct totals *job, struct strvec *advice)
{
    if (job->cpus > 1 && job->fullest && job->fullest->cpus &&
        totals_efficiency(job) <= POOR_EFFICIENCY)
        strvec_pushf(advice,
                     "On average %.1f of the job's %d CPUs were busy; lower request_cpus or "
                     "machine_count, or find out what the ranks wait for.",
                     job->cpu_seconds / job->seconds, job->cpus);
}

static void advise_on_directory(const struct directory_usage *directory, double seconds,
                                struct strvec *advice)
{
    const double notable_seconds = fmax(NOTABLE_SHARE * seconds, TELLING_SECONDS);
    const uint64_t scratch = MIN(directory->removed_bytes, directory->written_bytes);
    if (scratch >= directory->written_bytes / 4 &&
        (double)scratch >= notable_seconds * BYTES_PER_SECOND)
        strvec_pushf(advice,
                     "Other nodes wrote %d MB to the working directory and deleted %d MB; keep "
                     "scratch files in $TMPDIR, which is each node's own.",
                     to_megabytes(directory->written_bytes),
                     to_megabytes(directory->removed_bytes));
    else if ((double)directory->calls >= notable_seconds * CALLS_PER_SECOND)
        strvec_pushf(advice,
                     "Other nodes made %.0f calls a second to the working directory, each a round "
                     "trip to node 0; keep scratch files in $TMPDIR, which is each node's own.",
                     (double)directory->calls / fmax(seconds, TELLING_SECONDS));
}

void usage_advise(const struct usage_report *report, struct strvec *advice)
{
    size_t count = 0;
    AUTO_FREE const struct step_usage **longest = usage_report_longest(report, 1, &count);
    const bool is_telling =
        count > 0 && !report->has_failed && longest[0]->status == 0 &&
        (report->job ? report->job->seconds : longest[0]->seconds) >= TELLING_SECONDS;
    const bool has_long_step = is_telling && longest[0]->seconds >= TELLING_SECONDS;
    const bool is_explained = has_long_step && advise_on_ranks(longest[0], advice);
    if (has_long_step)
        advise_on_gpus(longest[0], advice);
    if (is_telling && report->job && !is_explained)
        advise_on_cpus(report->job, advice);
    if (report->job)
        advise_on_memory(report->job, is_telling, advice);
    if (report->job)
        advise_on_directory(&report->directory, report->job->seconds, advice);
}
