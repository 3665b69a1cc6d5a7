/* Ranks that compute are never at one line, so the innermost call's is no part of the comparison.
 * The commonest stacks come first. */
#include "watch/head/stack_text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"
#include "report/common.h"
#include "watch/head/words.h"

/* Of more stacks, or more calls, the first and the last half are shown. */
enum { MOST_GROUPS = 12, MOST_IN_HEADLINE = 4, MOST_CALLS = 24 };

struct group {
    const struct rank_stack *first;
    size_t count;
};

static int compare_stacks(const struct rank_stack *a, const struct rank_stack *b)
{
    int order = (a->rank == SPAWNED_RANKS) - (b->rank == SPAWNED_RANKS);
    if (order == 0)
        order = strcmp(a->problem ? a->problem : "", b->problem ? b->problem : "");
    if (order == 0)
        order = (int)a->functions.count - (int)b->functions.count;
    for (size_t i = 0; order == 0 && i < a->functions.count; i++) {
        order = strcmp(a->functions.items[i], b->functions.items[i]);
        if (order == 0 && i > 0)
            order = strcmp(a->places.items[i], b->places.items[i]);
    }
    return order;
}

static int by_stack(const void *a, const void *b)
{
    const int order = compare_stacks(a, b);
    return order ? order
                 : ((const struct rank_stack *)a)->rank - ((const struct rank_stack *)b)->rank;
}

static int by_size(const void *a, const void *b)
{
    const struct group *first = a;
    const struct group *second = b;
    return first->count != second->count ? (int)second->count - (int)first->count
                                         : first->first->rank - second->first->rank;
}

static struct group *make_groups(struct stacks *stacks, size_t *count)
{
    struct group *groups = xcalloc(stacks->count, sizeof *groups);
    if (stacks->count > 0)
        qsort(stacks->items, stacks->count, sizeof *stacks->items, by_stack);
    for (size_t i = 0; i < stacks->count; i++) {
        if (i == 0 || compare_stacks(&stacks->items[i - 1], &stacks->items[i]) != 0)
            groups[(*count)++].first = &stacks->items[i];
        groups[*count - 1].count++;
    }
    qsort(groups, *count, sizeof *groups, by_size);
    return groups;
}

static char *name_ranks(const struct group *group)
{
    AUTO_CPUSET hwloc_bitmap_t ranks = cpuset_create();
    if (group->first->rank == SPAWNED_RANKS)
        return xformat("%zu spawned process%s", group->count, group->count == 1 ? "" : "es");
    for (size_t i = 0; i < group->count; i++)
        cpuset_add(ranks, group->first[i].rank);
    return words_for_numbers("rank", ranks);
}

static char *name_nodes(const struct group *group, const struct step_usage *step)
{
    AUTO_CPUSET hwloc_bitmap_t nodes = cpuset_create();
    for (size_t i = 0; i < group->count; i++)
        cpuset_add(nodes, group->first[i].node);
    for (size_t i = 0; i < step->node_count && hwloc_bitmap_weight(nodes) == 1; i++)
        if (step->nodes[i].node->number == group->first->node)
            return xformat("node %d (%s)", group->first->node, step->nodes[i].node->host_name);
    return words_for_numbers("node", nodes);
}

/* Returns whether that one is left out, and says so in place of the first such. */
static bool skips(struct strbuf *out, size_t index, size_t count, size_t most, const char *format)
{
    const bool is_hidden = count > most + 1 && index >= most / 2 && index < count - most / 2;
    if (is_hidden && index == most / 2)
        strbuf_addf(out, "%.*s%zu%s", (int)strcspn(format, "#"), format, count - most,
                    strchr(format, '#') + 1);
    return is_hidden;
}

static void add_printable(struct strbuf *out, const char *before, const char *text)
{
    AUTO_FREE char *printable = report_printable(text);
    strbuf_addf(out, "%s%s", before, printable);
}

static void add_headline(struct strbuf *out, const struct group *groups, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct rank_stack *stack = groups[i].first;
        AUTO_FREE char *ranks = name_ranks(&groups[i]);
        if (skips(out, i, count, MOST_IN_HEADLINE, "; # other stacks"))
            continue;
        strbuf_addf(out, "%s%s", i ? "; " : "", ranks);
        if (stack->problem)
            add_printable(out, " ", stack->problem);
        for (size_t call = 0; call < MIN(stack->functions.count, 2) && !stack->problem; call++)
            add_printable(out, call ? " from " : " in ", stack->functions.items[call]);
    }
    strbuf_adds(out, count ? "\n" : "no rank is running\n");
}

static void add_calls(struct strbuf *out, const struct group *group)
{
    const struct rank_stack *stack = group->first;
    for (size_t i = 0; i < stack->functions.count; i++) {
        const char *place = stack->places.items[i];
        for (size_t other = 1; i == 0 && other < group->count; other++)
            place = text_equal(place, stack[other].places.items[0]) ? place : "";
        if (skips(out, i, stack->functions.count, MOST_CALLS, "    (# more calls)\n"))
            continue;
        add_printable(out, "    ", stack->functions.items[i]);
        add_printable(out, *place && *place != '+' ? " at " : "", place);
        strbuf_addc(out, '\n');
    }
}

void stacks_write(struct stacks *stacks, const struct step_usage *step, struct strbuf *out)
{
    size_t count = 0;
    AUTO_FREE struct group *groups = make_groups(stacks, &count);
    AUTO_FREE char *name = words_for_step(step);
    strbuf_addf(out, "%s: ", name);
    add_headline(out, groups, count);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *ranks = name_ranks(&groups[i]);
        AUTO_FREE char *nodes = name_nodes(&groups[i], step);
        if (skips(out, i, count, MOST_GROUPS, "  (# more stacks)\n"))
            continue;
        strbuf_addf(out, "  %s", ranks);
        add_printable(out, ", on ", nodes);
        if (groups[i].first->problem)
            add_printable(out, "\n    ", groups[i].first->problem);
        strbuf_addc(out, '\n');
        add_calls(out, &groups[i]);
    }
}
