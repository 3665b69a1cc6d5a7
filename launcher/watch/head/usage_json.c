/* --usage-json. Programs store and read this: within "format": 1, fields may be added but never
 * changed or removed. */
#include <math.h>

#include "base/alloc.h"
#include "report/common.h"
#include "watch/head/usage.h"

static json_t *rounded(double value)
{
    return json_real(round(value * 1000) / 1000);
}

static json_t *from_ms(uint64_t ms)
{
    return rounded((double)ms / 1000);
}

static json_t *megabytes(uint64_t bytes)
{
    return rounded((double)bytes / (1 << 20));
}

static json_t *or_null(int number, bool is_known)
{
    return is_known ? json_integer(number) : json_null();
}

static json_t *totals_json(const struct totals *totals)
{
    const struct identity *node = totals->fullest;
    return json_pack("{so si so so so so}", "seconds", rounded(totals->seconds), "cpus",
                     totals->cpus, "cpu_seconds", rounded(totals->cpu_seconds), "cpu_efficiency",
                     rounded(totals_efficiency(totals)), "peak_memory_mb",
                     megabytes(totals->peak_bytes), "fullest_node",
                     or_null(node ? node->number : 0, node));
}

static json_t *rank_json(const struct rank_row *row)
{
    const struct rank_usage *rank = row->usage;
    json_t *samples = json_array();
    for (const struct usage_point *at = rank->history; at && at < rank->history + rank->point_count;
         at++)
        json_array_append_new(samples,
                              json_pack("{so so so}", "seconds", from_ms(at->ms), "cpu_seconds",
                                        from_ms(at->cpu_ms), "memory_mb", megabytes(at->bytes)));
    return json_pack("{so si so si ss so so so so}", "rank",
                     or_null(rank->rank, rank->rank != SPAWNED_RANKS), "node", row->node->number,
                     "host", report_json_text(row->node->host_name), "threads", rank->threads,
                     "state", rank_state_name(rank->state), "cpu_seconds", from_ms(rank->cpu_ms),
                     "memory_mb", megabytes(rank->bytes), "peak_memory_mb",
                     megabytes(rank->peak_bytes), "samples", samples);
}

static json_t *gpu_json(const struct gpu_usage *gpu)
{
    const struct gpu_load *load = &gpu->load;
    json_t *busy = load->readings
                       ? rounded((double)load->percent_sum / 100 / (double)load->readings)
                       : json_null();
    return json_pack("{so so so so}", "id", report_json_text(gpu->id), "utilization", busy,
                     "peak_memory_mb", megabytes(load->peak_bytes), "total_memory_mb",
                     megabytes(load->total_bytes));
}

static json_t *node_json(const struct usage_on_node *on)
{
    json_t *gpus = json_array();
    for (size_t i = 0; i < on->usage.gpu_count; i++)
        json_array_append_new(gpus, gpu_json(&on->usage.gpus[i]));
    return json_pack("{si so si so so so so}", "node", on->node->number, "host",
                     report_json_text(on->node->host_name), "cpus", on->usage.cpus,
                     "peak_memory_mb", megabytes(on->usage.peak_bytes), "slot_peak_memory_mb",
                     megabytes(on->usage.slot_peak_bytes), "request_memory_mb",
                     or_null(on->node->memory_mb, on->node->memory_mb), "gpus", gpus);
}

static json_t *step_json(const struct step_usage *step)
{
    const struct totals totals = totals_of_step(step);
    json_t *object =
        json_pack("{so so so so}", "step", or_null(step->number, step->number >= 0), "program",
                  report_json_text(step->program), "status", or_null(step->status, step->has_ended),
                  "start", rounded(step->start));
    json_t *figures = totals_json(&totals);
    json_t *nodes = json_array();
    json_t *ranks = json_array();
    size_t count = 0;
    AUTO_FREE struct rank_row *rows = step_usage_list_ranks(step, true, &count);
    for (size_t i = 0; i < step->node_count; i++)
        json_array_append_new(nodes, node_json(&step->nodes[i]));
    for (size_t i = 0; i < count; i++)
        json_array_append_new(ranks, rank_json(&rows[i]));
    json_object_update(object, figures);
    json_decref(figures);
    json_object_set_new(object, "nodes", nodes);
    json_object_set_new(object, "ranks", ranks);
    return object;
}

static json_t *directory_json(const struct directory_usage *directory)
{
    if (directory_usage_is_empty(directory))
        return json_null();
    return json_pack("{sI so so so}", "calls", (json_int_t)directory->calls, "read_mb",
                     megabytes(directory->read_bytes), "written_mb",
                     megabytes(directory->written_bytes), "deleted_mb",
                     megabytes(directory->removed_bytes));
}

/* One step a line. */
void usage_write_json(const struct usage_report *report, struct strbuf *out)
{
    AUTO_STRVEC struct strvec advice = {0};
    usage_advise(report, &advice);
    report_json_add(
        out, "{\"format\": 1,\n \"job\": ", report->job ? totals_json(report->job) : json_null());
    report_json_add(out, ",\n \"directory\": ", directory_json(&report->directory));
    strbuf_adds(out, ",\n \"steps\": [");
    for (size_t i = 0; i < report->step_count; i++)
        report_json_add(out, i ? ",\n  " : "\n  ", step_json(report->steps[i]));
    strbuf_adds(out, "],\n \"advice\": [");
    for (size_t i = 0; i < advice.count; i++)
        report_json_add(out, i ? ",\n  " : "\n  ", report_json_text(advice.items[i]));
    strbuf_adds(out, "]}\n");
}
