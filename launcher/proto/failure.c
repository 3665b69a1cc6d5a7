/* A step's list of failures, and the choice among them. */
#include "proto/failure.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"

void failure_wire(struct wire *wire, struct failure *failure)
{
    WIRE_ENUM(wire, &failure->cause, CAUSE_CERTAIN);
    wire_range(wire, &failure->rank, -1, MAX_RANKS);
    wire_bool(wire, &failure->tolerated);
    wire_error(wire, &failure->error);
}

void failures_add(struct failures *failures, const struct failure *failure)
{
    size_t alike = 0;
    for (size_t i = 0; i < failures->count; i++)
        alike += failures->items[i].cause == failure->cause &&
                 failures->items[i].error.status == failure->error.status;
    if (alike >= 2)
        return;
    failures->items = xreallocarray(failures->items, failures->count + 1, sizeof *failure);
    failures->items[failures->count++] = *failure;
}

void failures_release(struct failures *failures)
{
    free(failures->items);
    *failures = (struct failures){0};
}

const struct failure *failures_find(const struct failures *failures, enum cause cause, int unwanted)
{
    for (size_t i = 0; i < failures->count; i++)
        if (failures->items[i].cause == cause && failures->items[i].error.status != unwanted)
            return &failures->items[i];
    return NULL;
}

struct failure failures_choose(const struct failures *failures)
{
    struct failure surest = {.cause = CAUSE_NONE};
    for (size_t i = 0; i < failures->count; i++)
        if (failures->items[i].cause > surest.cause)
            surest = failures->items[i];
    return surest;
}
