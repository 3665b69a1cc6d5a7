/* A sorted array. */
#include "watch/node/subjects.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

void subjects_add(struct subjects *subjects, struct subject subject)
{
    subjects->items = xreallocarray(subjects->items, subjects->count + 1, sizeof subject);
    size_t at = subjects->count++;
    for (; at > 0 && subjects->items[at - 1].process > subject.process; at--)
        subjects->items[at] = subjects->items[at - 1];
    subjects->items[at] = subject;
}

static int by_process(const void *process, const void *subject)
{
    const void *other = ((const struct subject *)subject)->process;
    return (process > other) - (process < other);
}

struct subject *subjects_find(const struct subjects *subjects, const struct process *process)
{
    return subjects->count == 0 ? NULL
                                : bsearch(process, subjects->items, subjects->count,
                                          sizeof *subjects->items, by_process);
}

void subjects_remove(struct subjects *subjects, const struct process *process)
{
    struct subject *subject = subjects_find(subjects, process);
    const struct subject *last = subjects->items + --subjects->count;
    memmove(subject, subject + 1, (size_t)(last - subject) * sizeof *subject);
}

struct relative *subjects_list_members(const struct subjects *subjects, size_t *count)
{
    AUTO_FREE struct process **roots = xcalloc(subjects->count, sizeof(struct process *));
    for (size_t i = 0; i < subjects->count; i++)
        roots[i] = subjects->items[i].process;
    return family_list((struct family){roots, subjects->count, true}, count);
}
