/* Under htmpirun's own options a host is a machine, with all of the job's nodes on it. In mpirun's
 * dialect each node is a host, so that a line does the same wherever HTCondor has put the slots.
 * Only a list that names a machine joins its nodes. */
#include "head/selection.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/text.h"
#include "cli/host_list.h"
#include "proto/node_names.h"
#include "topo/cpuset.h"

enum { UNLISTED = -1 };

struct row {
    const struct identity *identity;
    int order; /* of its machine */
    int entry; /* the first of the list that names it; equal for the nodes of one host */
    int host;
    int slots;
    int max_slots;
};

struct table {
    const struct nodes *nodes;
    enum manner manner;
    struct row *rows;
    size_t count;
    struct host_list list;
    int *node_of_entry; /* one that it names; or -1 */
};

static void table_release(struct table *table)
{
    free(table->rows);
    free(table->node_of_entry);
    host_list_release(&table->list);
}

static int by_host(const void *a, const void *b)
{
    const struct row *first = a;
    const struct row *second = b;
    int order = first->order - second->order;
    order = order ? order : strcmp(first->identity->host_id, second->identity->host_id);
    order = order ? order : first->entry - second->entry;
    return order ? order : first->identity->number - second->identity->number;
}

static bool starts_machine(const struct row *rows, size_t index)
{
    return index == 0 ||
           !text_equal(rows[index].identity->host_id, rows[index - 1].identity->host_id);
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
    if (!more || (row->entry != UNLISTED && !so_far))
        return 0;
    return (int)MIN((long)so_far + more, MAX_HOST_RANKS - 1);
}

static void list_row(struct table *table, struct row *row, size_t entry)
{
    const struct listed_host *host = &table->list.items[entry];
    row->slots = add_slots(row, row->slots, host->slots);
    row->max_slots = add_slots(row, row->max_slots, host->max_slots);
    row->entry = row->entry == UNLISTED ? (int)entry : row->entry;
    table->node_of_entry[entry] = row->identity->number;
}

/* A node of the machine that a name stands for; or NULL. Every machine has a loopback, and many
 * have a bridge of one address, so the lowest node wins. */
static const struct identity *find_machine(const struct nodes *nodes, const char *name)
{
    const struct join *join = nodes_join(nodes);
    const int started = join->method->find_host ? join->method->find_host(join, name) : -1;
    for (size_t i = 0; i < nodes_count(nodes); i++)
        if (started >= 0 ? i == (size_t)started
                         : node_host_is_called(&nodes_get(nodes, i)->identity, name))
            return &nodes_get(nodes, i)->identity;
    return NULL;
}

/* Containers on one machine count as hosts, and have its name. Hosts that htmpirun has started
 * itself may have one name too, but each has an entry. */
static bool is_on(const struct table *table, const struct row *row, const struct identity *machine)
{
    return text_equal(row->identity->host_id, machine->host_id) ||
           (!nodes_join(table->nodes)->method->find_host &&
            text_equal(row->identity->host_name, machine->host_name));
}

/* A node that the list has by its own name does not count for its machine's. --nodes may leave out
 * hosts of the list that has made the job's nodes, but of no other. */
static int apply_host_list(struct table *table, const char *text, struct error *error)
{
    struct row *const end = table->rows + table->count;
    host_list_parse(&table->list, text);
    table->node_of_entry = xcalloc(table->list.count, sizeof(int));
    AUTO_CPUSET hwloc_bitmap_t named_alone = cpuset_create();
    for (struct row *row = table->rows; row < end; row++)
        row->entry = UNLISTED;
    for (size_t i = 0; i < table->list.count; i++) {
        const char *name = table->list.items[i].name;
        const int number = node_number_in_name(name);
        table->node_of_entry[i] = -1;
        for (struct row *row = table->rows; number >= 0 && row < end; row++) {
            if (row->identity->number == number && node_has_own_name(row->identity, name)) {
                list_row(table, row, i);
                cpuset_add(named_alone, number);
            }
        }
    }
    for (size_t i = 0; i < table->list.count; i++) {
        const char *name = table->list.items[i].name;
        const struct identity *machine =
            table->node_of_entry[i] < 0 ? find_machine(table->nodes, name) : NULL;
        for (struct row *row = table->rows; machine && row < end; row++)
            if (is_on(table, row, machine) && !cpuset_has(named_alone, row->identity->number))
                list_row(table, row, i);
        if (table->node_of_entry[i] < 0 && !text_equal(text, nodes_join(table->nodes)->host_list))
            return refuse_host(table->rows, table->count, name, error);
    }
    return 0;
}

/* Machines go by their first entries, but Open MPI begins with its own. Drops unlisted nodes. */
static void sort_rows(struct table *table)
{
    const char *own = nodes_get(table->nodes, 0)->identity.host_id;
    struct row *rows = table->rows;
    size_t kept = 0;
    for (size_t i = 0; i < table->count; i++)
        if (rows[i].entry != UNLISTED)
            rows[kept++] = rows[i];
    table->count = kept;
    qsort(rows, kept, sizeof *rows, by_host);
    for (size_t i = 0; i < kept; i++) {
        const bool leads =
            table->manner == MANNER_OPEN_MPI && text_equal(rows[i].identity->host_id, own);
        rows[i].order = !starts_machine(rows, i) ? rows[i - 1].order : leads ? -1 : rows[i].entry;
    }
    qsort(rows, kept, sizeof *rows, by_host);
}

static void select_rows(struct selection *selection, const struct table *table)
{
    const bool joins_all = table->manner == MANNER_OWN && table->list.count == 0;
    struct row *rows = table->rows;
    int host = -1;
    int machine = -1;
    selection->items = xcalloc(table->count, sizeof *selection->items);
    selection->list = xcalloc(table->count + table->list.count, sizeof *selection->list);
    for (size_t i = 0; i < table->count; i++) {
        machine += starts_machine(rows, i);
        if (starts_machine(rows, i) || (!joins_all && rows[i].entry != rows[i - 1].entry))
            selection->list[selection->list_count++] = (struct host_slots){++host, rows[i].slots};
        selection->items[selection->count++] =
            (struct selected_node){rows[i].identity->number, rows[i].host = host, machine,
                                   rows[i].slots, rows[i].max_slots};
    }
}

/* Hydra joins only entries that follow each other, and a bare name has one slot. */
static void list_as_hydra(struct selection *selection, const struct table *table)
{
    AUTO_FREE int *host_of_node = xcalloc(nodes_count(table->nodes), sizeof(int));
    for (size_t i = 0; i < table->count; i++)
        host_of_node[table->rows[i].identity->number] = table->rows[i].host;
    selection->list_count = 0;
    for (size_t i = 0; i < table->list.count; i++) {
        if (table->node_of_entry[i] < 0)
            continue;
        const int host = host_of_node[table->node_of_entry[i]];
        if (selection->list_count == 0 || selection->list[selection->list_count - 1].host != host)
            selection->list[selection->list_count++] = (struct host_slots){host};
        int *slots = &selection->list[selection->list_count - 1].slots;
        *slots = MIN(*slots + MAX(table->list.items[i].slots, 1), MAX_HOST_RANKS - 1);
    }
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
    AUTO(table_release)
    struct table table = {nodes, options->demand.manner, xcalloc(total, sizeof(struct row))};
    for (size_t i = first; i < total; i++)
        if (!numbers || cpuset_has(numbers, (int)i))
            table.rows[table.count++] =
                (struct row){&nodes_get(nodes, i)->identity, .entry = (int)i};
    if (options->hosts && apply_host_list(&table, options->hosts, error) < 0)
        return -1;
    sort_rows(&table);
    select_rows(selection, &table);
    if (options->demand.lists_hosts && table.manner == MANNER_HYDRA)
        list_as_hydra(selection, &table);
    return 0;
}

void selection_release(struct selection *selection)
{
    free(selection->items);
    free(selection->list);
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
