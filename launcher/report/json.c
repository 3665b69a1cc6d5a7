/* The plan as JSON, one rank a line. Programs store and read this: within "format": 1, fields may
 * be added but never changed or removed. */
#include <jansson.h>

#include "base/alloc.h"
#include "report/common.h"
#include "report/report.h"
#include "topo/cpuset.h"

static const char *const membind_names[] = {
    [MEMBIND_PREFERRED] = "preferred",
    [MEMBIND_STRICT] = "strict",
    [MEMBIND_FAST] = "fast",
    [MEMBIND_NONE] = "none",
};

json_t *report_json_text(const char *text)
{
    AUTO_FREE char *utf8 = report_utf8(text);
    return text ? json_string(utf8) : json_null();
}

static json_t *set_json(hwloc_const_bitmap_t set)
{
    json_t *numbers = json_array();
    CPUSET_FOR_EACH (number, set)
        json_array_append_new(numbers, json_integer(number));
    return numbers;
}

static json_t *gpus_json(const struct plan_node *node, const struct rank_plan *rank)
{
    json_t *gpus = json_array();
    for (size_t i = 0; i < rank->gpu_count; i++) {
        const struct gpu *gpu = report_gpu_of(node, rank, i);
        json_t *numa = rank->gpu_numa[i] < 0 ? json_null() : json_integer(rank->gpu_numa[i]);
        json_array_append_new(gpus, json_pack("{so so so}", "id", report_json_text(gpu->id), "pci",
                                              report_json_text(gpu->pci), "numa", numa));
    }
    return gpus;
}

static json_t *rank_json(const struct layout_host *host, size_t index)
{
    const struct rank_plan *rank = &host->plan.ranks[index];
    const struct plan_node *node = report_node_of(host, rank);
    json_t *object = json_object();
    json_object_set_new(object, "rank", json_integer(layout_rank(host, index)));
    json_object_set_new(object, "node", json_integer(rank->node));
    json_object_set_new(object, "host", report_json_text(host->name));
    json_object_set_new(object, "slot", report_json_text(node->slot_name));
    json_object_set_new(object, "local_rank", json_integer(rank->local_rank));
    json_object_set_new(object, "threads", json_integer(rank->threads));
    json_object_set_new(object, "pinned", json_boolean(rank->pinned));
    json_object_set_new(object, "cpus", set_json(rank->cpus));
    json_object_set_new(object, "numa", set_json(rank->numa));
    json_object_set_new(object, "membind", json_string(membind_names[rank->membind]));
    json_object_set_new(object, "memory", set_json(rank->memory));
    json_object_set_new(object, "gpus", gpus_json(node, rank));
    json_object_set_new(object, "rdma_port", report_json_text(rank->rdma_port));
    return object;
}

void report_json_add(struct strbuf *out, const char *before, json_t *value)
{
    AUTO_FREE char *text =
        xcheck(json_dumps(xcheck(value), JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)));
    strbuf_addf(out, "%s%s", before, text);
    json_decref(value);
}

/* In the order of their numbers. */
static void add_ranks(const struct layout *layout, struct strbuf *out)
{
    AUTO_FREE const struct layout_host **hosts =
        xcalloc((size_t)layout->rank_count, sizeof(struct layout_host *));
    for (size_t i = 0; i < layout->host_count; i++)
        for (size_t j = 0; j < layout->hosts[i].plan.count; j++)
            hosts[layout_rank(&layout->hosts[i], j)] = &layout->hosts[i];
    for (int rank = 0; rank < layout->rank_count; rank++) {
        const struct layout_host *host = hosts[rank];
        const int index = position_of(host->order, rank) - host->first_position;
        report_json_add(out, rank ? ",\n  " : "\n  ", rank_json(host, (size_t)index));
    }
}

void report_json(const struct layout *layout, struct strbuf *out)
{
    report_json_add(out, "{\"format\": 1,\n \"mpi\": ", report_json_text(layout->mpi));
    report_json_add(out, ",\n \"launch\": ", report_json_text(layout->launch));
    report_json_add(out, ",\n \"launch_reason\": ", report_json_text(layout->launch_reason));
    report_json_add(out, ",\n \"files\": ", report_json_text(layout->files));
    report_json_add(out, ",\n \"files_reason\": ", report_json_text(layout->files_reason));
    report_json_add(out, ",\n \"transport\": ", report_json_text(layout->transport));
    report_json_add(out, ",\n \"network\": ", report_json_text(layout->account.network));
    report_json_add(out, ",\n \"host_buffers\": ", report_json_text(layout->account.host_buffers));
    report_json_add(out, ",\n \"gpu_buffers\": ", report_json_text(layout->account.gpu_buffers));
    report_json_add(out, ",\n \"transport_reason\": ", report_json_text(layout->account.reason));

    strbuf_adds(out, ",\n \"ranks\": [");
    add_ranks(layout, out);

    strbuf_adds(out, "],\n \"notes\": [");
    AUTO_STRVEC struct strvec notes = {0};
    report_notes(layout, &notes);
    for (size_t i = 0; i < notes.count; i++)
        report_json_add(out, i ? ",\n  " : "\n  ", report_json_text(notes.items[i]));
    strbuf_adds(out, "]}\n");
}
