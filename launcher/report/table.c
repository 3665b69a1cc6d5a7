/* The plan as a table that fits a screen: a row for each rank, or in a large job for each run of
 * ranks that have enough in common. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"
#include "report/common.h"
#include "report/report.h"
#include "topo/cpuset.h"

enum { MOST_ROWS = 64, MOST_FOLDED_WIDTH = 32 };
enum column { RANK, HOST, NODE, SLOT, CPUS, NUMA, THREADS, GPU, RDMA, COLUMNS };

/* What one row stands for. */
enum fold { ONE_RANK, ONE_NUMA_NODE, ONE_HOST, LIKE_HOSTS };

static const char *const headings[COLUMNS] = {"RANK", "HOST",    "NODE", "SLOT", "CPUS",
                                              "NUMA", "THREADS", "GPU",  "RDMA"};

static const char *const fold_names[] = {
    [ONE_NUMA_NODE] = "the ranks of one NUMA node",
    [ONE_HOST] = "the ranks of one host",
    [LIKE_HOSTS] = "a run of hosts with as many ranks each",
};

/* Names, as few as are shown and a count of the rest. */
struct names {
    struct strvec first;
    struct strvec on_host;
    size_t count;
};

/* A row while ranks are being added to it. */
struct row {
    int rank_count;
    bool pinned;
    hwloc_bitmap_t sets[COLUMNS];
    struct names names[COLUMNS];
};

static void add_name(struct names *names, const char *name, size_t length)
{
    AUTO_FREE char *text = xstrndup(name, length);
    if (strvec_contains(&names->on_host, text))
        return;
    strvec_push(&names->on_host, text);
    if (names->count++ < MOST_ROWS)
        strvec_push(&names->first, text);
}

static void add_whole_name(struct names *names, const char *name)
{
    if (name)
        add_name(names, name, strlen(name));
}

static void add_rank(struct row *row, const struct layout_host *host, size_t index)
{
    const struct rank_plan *rank = &host->plan.ranks[index];
    const struct plan_node *node = report_node_of(host, rank);
    for (int column = 0; column < COLUMNS; column++) {
        if (row->rank_count == 0)
            row->sets[column] = cpuset_create();
        if (index == 0) /* equal names on two hosts are two things */
            strvec_release(&row->names[column].on_host);
    }
    row->rank_count++;
    cpuset_add(row->sets[RANK], layout_rank(host, index));
    row->pinned |= rank->pinned;
    cpuset_add(row->sets[NODE], rank->node);
    cpuset_add(row->sets[THREADS], rank->threads);
    hwloc_bitmap_or(row->sets[CPUS], row->sets[CPUS], rank->cpus);
    hwloc_bitmap_or(row->sets[NUMA], row->sets[NUMA], rank->numa);
    add_whole_name(&row->names[HOST], host->name);
    add_whole_name(&row->names[RDMA], rank->rdma_port);
    if (node->slot_name)
        add_name(&row->names[SLOT], node->slot_name, strcspn(node->slot_name, "@"));
    for (size_t i = 0; i < rank->gpu_count; i++)
        add_whole_name(&row->names[GPU], report_gpu_of(node, rank, i)->id);
}

static char *format_names(const struct names *names, bool folded)
{
    AUTO_FREE char *list = strvec_join(&names->first, ",");
    if (names->count > names->first.count ||
        (folded && names->count > 1 && strlen(list) > MOST_FOLDED_WIDTH))
        return xformat("%s +%zu", names->first.items[0], names->count - 1);
    return xstrdup(list);
}

static char *format_set(hwloc_const_bitmap_t set, bool folded, const char *suffix)
{
    AUTO_FREE char *list = cpuset_format(set);
    if (folded && strlen(list) > MOST_FOLDED_WIDTH && strchr(list, ','))
        return xformat("%d of %d-%d%s", hwloc_bitmap_weight(set), hwloc_bitmap_first(set),
                       hwloc_bitmap_last(set), suffix);
    return xformat("%s%s", list, suffix);
}

static char *format_cell(const struct row *row, enum column column)
{
    const bool folded = row->rank_count > 1;
    if (hwloc_bitmap_iszero(row->sets[column]))
        return format_names(&row->names[column], folded);
    return format_set(row->sets[column], folded,
                      column == CPUS && !row->pinned ? " (unbound)" : "");
}

/* Pushes the row's cells and empties it. */
static void finish_row(struct row *row, struct strvec *cells)
{
    if (row->rank_count == 0)
        return;
    for (int column = 0; column < COLUMNS; column++) {
        AUTO_FREE char *cell = format_cell(row, (enum column)column);
        strvec_push_owned(cells, report_printable(cell));
        hwloc_bitmap_free(row->sets[column]);
        strvec_release(&row->names[column].first);
        strvec_release(&row->names[column].on_host);
    }
    *row = (struct row){0};
}

static bool starts_row(const struct layout *layout, size_t host_index, size_t index, enum fold fold)
{
    const struct plan *plan = &layout->hosts[host_index].plan;
    if (index == 0)
        return fold != LIKE_HOSTS || host_index == 0 ||
               plan->count != layout->hosts[host_index - 1].plan.count;
    return fold == ONE_RANK ||
           (fold == ONE_NUMA_NODE &&
            !hwloc_bitmap_isequal(plan->ranks[index].numa, plan->ranks[index - 1].numa));
}

static size_t count_rows(const struct layout *layout, enum fold fold)
{
    size_t count = 0;
    for (size_t i = 0; i < layout->host_count; i++)
        for (size_t j = 0; j < layout->hosts[i].plan.count; j++)
            count += starts_row(layout, i, j, fold);
    return count;
}

/* Pushes the headings and then the cells, row by row. */
static void make_cells(const struct layout *layout, enum fold fold, struct strvec *cells)
{
    struct row row = {0};
    for (int column = 0; column < COLUMNS; column++)
        strvec_push(cells, headings[column]);
    for (size_t i = 0; i < layout->host_count; i++) {
        for (size_t j = 0; j < layout->hosts[i].plan.count; j++) {
            if (starts_row(layout, i, j, fold))
                finish_row(&row, cells);
            add_rank(&row, &layout->hosts[i], j);
        }
    }
    finish_row(&row, cells);
}

/* Leaves out the columns that are empty. */
static void add_cells(const struct strvec *cells, struct strbuf *out)
{
    int widths[COLUMNS] = {0};
    int last = 0;
    for (size_t i = COLUMNS; i < cells->count; i++) {
        const int column = (int)(i % COLUMNS);
        const int width = (int)strlen(cells->items[i]);
        if (width > 0) {
            widths[column] = MAX(widths[column], MAX(width, (int)strlen(headings[column])));
            last = MAX(last, column);
        }
    }
    for (size_t i = 0; i < cells->count; i++) {
        const int column = (int)(i % COLUMNS);
        const char *cell = *cells->items[i] ? cells->items[i] : "-";
        if (column == last)
            strbuf_addf(out, "%s\n", cell);
        else if (widths[column] > 0)
            strbuf_addf(out, "%-*s  ", widths[column], cell);
    }
}

static void add_line(struct strbuf *out, const char *label, const char *text)
{
    AUTO_FREE char *printable = report_printable(text);
    if (text)
        strbuf_addf(out, "%s: %s\n", label, printable);
}

static void add_summary(const struct layout *layout, struct strbuf *out)
{
    long nodes = 0;
    for (size_t i = 0; i < layout->host_count; i++)
        nodes += (long)layout->hosts[i].node_count;
    strbuf_addf(out, "%d rank%s in %ld node%s on %zu host%s\n", layout->rank_count,
                plural(layout->rank_count), nodes, plural(nodes), layout->host_count,
                plural((long)layout->host_count));
    add_line(out, "MPI", layout->mpi);
    if (layout->launch_reason)
        strbuf_addf(out, "launch: %s, since %s\n", layout->launch, layout->launch_reason);
    if (layout->files) {
        AUTO_FREE char *reason = report_printable(layout->files_reason);
        strbuf_addf(out, "files: %s%s%s\n", layout->files, *reason ? ", since " : "", reason);
    }
    add_line(out, "network", layout->account.network);
    add_line(out, "transport", layout->transport);
    add_line(out, "reason", layout->account.reason);
}

void report_table(const struct layout *layout, struct strbuf *out)
{
    enum fold fold = ONE_RANK;
    while (fold < LIKE_HOSTS && count_rows(layout, fold) > MOST_ROWS)
        fold++;
    AUTO_STRVEC struct strvec cells = {0};
    make_cells(layout, fold, &cells);

    add_summary(layout, out);
    add_cells(&cells, out);
    if (fold != ONE_RANK)
        strbuf_addf(out, "A row is %s; --json lists every rank.\n", fold_names[fold]);
    AUTO_STRVEC struct strvec notes = {0};
    report_notes(layout, &notes);
    for (size_t i = 0; i < notes.count; i++)
        add_line(out, "note", notes.items[i]);
}
