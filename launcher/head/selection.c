/* A host is named as mpirun would take it: in full, without its domain, or by its address. */
#include "head/selection.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/text.h"
#include "cli/host_list.h"
#include "topo/cpuset.h"

struct row {
    const struct identity *identity;
    int order; /* of its host */
    int slots;
    int max_slots;
};

static int by_host(const void *a, const void *b)
{
    const struct row *first = a;
    const struct row *second = b;
    const int order = first->order != second->order
                          ? first->order - second->order
                          : strcmp(first->identity->host_id, second->identity->host_id);
    return order ? order : first->identity->number - second->identity->number;
}

static bool starts_host(const struct row *rows, size_t index)
{
    return index == 0 ||
           !text_equal(rows[index].identity->host_id, rows[index - 1].identity->host_id);
}

static bool is_called(const struct nodes *nodes, const struct identity *node, const char *name)
{
    const size_t length = strcspn(node->host_name, ".");
    const bool has_domains = strchr(name, '.') && node->host_name[length];
    if (text_matches(name, "localhost|127.0.0.1"))
        return text_equal(node->host_id, nodes_get(nodes, 0)->identity.host_id);
    return text_equal(name, node->address) || strcasecmp(name, node->host_name) == 0 ||
           (!has_domains && strcspn(name, ".") == length &&
            strncasecmp(name, node->host_name, length) == 0);
}

static int refuse_host(const struct row *rows, size_t count, const char *name, struct error *error)
{
    enum { NAMED_HOSTS = 8 };
    AUTO_STRVEC struct strvec names = {0};
    for (size_t i = 0; i < count && names.count <= NAMED_HOSTS; i++)
        strvec_push_unique(&names, names.count < NAMED_HOSTS ? rows[i].identity->host_name : "...");
    AUTO_FREE char *list = strvec_join(&names, ", ");
    return error_set_status(error, STATUS_USAGE,
                            "%s is not among the hosts that the step can use; name some of %s",
                            name, list);
}

/* Slots add up, and no limit wins over any. */
static int add_slots(const struct row *row, int so_far, int more)
{
    if (!more || (row->order >= 0 && !so_far))
        return 0;
    return (int)MIN((long)so_far + more, MAX_HOST_RANKS - 1);
}

/* Leaves the order of a host that is not listed at -1. --nodes may leave out hosts of the list that
 * has made the job's nodes, but of no other. */
static int apply_host_list(struct row *rows, size_t count, const struct nodes *nodes,
                           const char *text, struct error *error)
{
    const struct join *join = nodes_join(nodes);
    AUTO(host_list_release) struct host_list list = {0};
    host_list_parse(&list, text);
    for (size_t i = 0; i < count; i++)
        rows[i].order = -1;
    for (size_t h = 0; h < list.count; h++) {
        const struct listed_host *host = &list.items[h];
        const int started =
            join->method->find_host ? join->method->find_host(join, host->name) : -1;
        const char *id = started < 0 ? NULL : nodes_get(nodes, (size_t)started)->identity.host_id;
        bool is_found = text_equal(text, join->host_list);
        for (struct row *row = rows; row < rows + count; row++) {
            if (id ? !text_equal(row->identity->host_id, id)
                   : !is_called(nodes, row->identity, host->name))
                continue;
            row->slots = add_slots(row, row->slots, host->slots);
            row->max_slots = add_slots(row, row->max_slots, host->max_slots);
            row->order = row->order < 0 ? (int)h : row->order;
            is_found = true;
        }
        if (!is_found)
            return refuse_host(rows, count, host->name, error);
    }
    return 0;
}

int selection_make(struct selection *selection, const struct nodes *nodes,
                   const struct options *options, struct error *error)
{
    const size_t total = nodes_count(nodes);
    AUTO_CPUSET hwloc_bitmap_t numbers = options->nodes ? cpuset_parse(options->nodes) : NULL;
    if (numbers && (size_t)hwloc_bitmap_last(numbers) >= total)
        return error_set_status(error, STATUS_USAGE,
                                "--nodes names node %d, but the job has %zu; give nodes' numbers "
                                "from 0 to %zu, and not a count",
                                hwloc_bitmap_last(numbers), total, total - 1);
    const size_t first = nodes_join(nodes)->only_leads;
    if (numbers && first > 0 && cpuset_has(numbers, 0))
        return error_set_status(error, STATUS_USAGE,
                                "--nodes names node 0, this machine, which is not in the list of "
                                "hosts; give numbers from 1 to %zu",
                                total - 1);
    AUTO_FREE struct row *rows = xcalloc(total, sizeof *rows);
    size_t count = 0;
    for (size_t i = first; i < total; i++)
        if (!numbers || cpuset_has(numbers, (int)i))
            rows[count++].identity = &nodes_get(nodes, i)->identity;
    qsort(rows, count, sizeof *rows, by_host);
    for (size_t i = 0; i < count; i++)
        rows[i].order = starts_host(rows, i) ? rows[i].identity->number : rows[i - 1].order;
    if (options->hosts && apply_host_list(rows, count, nodes, options->hosts, error) < 0)
        return -1;
    qsort(rows, count, sizeof *rows, by_host);

    *selection = (struct selection){xcalloc(count, sizeof *selection->items)};
    int host = -1;
    for (size_t i = 0; i < count; i++) {
        if (rows[i].order < 0)
            continue;
        host += starts_host(rows, i);
        selection->items[selection->count++] = (struct selected_node){
            rows[i].identity->number, host, rows[i].slots, rows[i].max_slots};
    }
    return 0;
}

int selection_check_ranks(const struct selection *selection, const struct nodes *nodes,
                          const struct candidate *counted, struct error *error)
{
    int ranks = 0;
    for (size_t i = 0; i < selection->count; i++) {
        const struct selected_node *node = &selection->items[i];
        ranks = counted[i].ranks + (i > 0 && node->host == node[-1].host ? ranks : 0);
        if (node->max_slots && ranks > node->max_slots)
            return error_set_status(error, STATUS_USAGE,
                                    "%s would run more ranks than its max-slots=%d; ask for fewer, "
                                    "or give other hosts more slots",
                                    nodes_get(nodes, (size_t)node->number)->identity.host_name,
                                    node->max_slots);
    }
    return 0;
}
