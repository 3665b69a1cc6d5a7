/* Follows pipes by their inodes, from one process's standard output to another's input. */
#include "head/pipeline.h"

#include "base/alloc.h"

void filters_list(struct filters *filters, struct family script)
{
    size_t count = 0;
    AUTO_FREE struct relative *relatives = family_list(script, &count);
    filters->items = xcalloc(count, sizeof *filters->items);
    for (size_t i = 0; i < count; i++) {
        const struct step_pipes pipes = step_pipes_of(relatives[i].proc_id);
        if (pipes.input && pipes.output)
            filters->items[filters->count++] = pipes;
    }
}

static bool flows(const struct filters *filters, uint64_t from, uint64_t to)
{
    AUTO_FREE uint64_t *reached = xcalloc(filters->count + 1, sizeof *reached);
    AUTO_FREE bool *is_passed = xcalloc(filters->count, sizeof *is_passed);
    size_t count = 0;
    reached[count++] = from;
    for (size_t next = 0; from && to && next < count; next++) {
        if (reached[next] == to)
            return true;
        for (size_t i = 0; i < filters->count; i++) {
            if (!is_passed[i] && filters->items[i].input == reached[next]) {
                is_passed[i] = true;
                reached[count++] = filters->items[i].output;
            }
        }
    }
    return false;
}

bool pipeline_joins(const struct filters *filters, struct step_pipes a, struct step_pipes b)
{
    return flows(filters, a.output, b.input) || flows(filters, b.output, a.input);
}
