/* On the C library's balanced tree. */
#include "base/table.h"

#include <search.h>

#include "base/alloc.h"

static int by_key(const void *a, const void *b)
{
    const uint64_t first = *(const uint64_t *)a;
    const uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

void *table_find(const struct table *table, uint64_t key)
{
    void *const *found = tfind(&key, &table->tree, by_key);
    return found ? *found : NULL;
}

void table_add(struct table *table, void *item)
{
    xcheck(tsearch(item, &table->tree, by_key));
}

void table_remove(struct table *table, const void *item)
{
    tdelete(item, &table->tree, by_key);
}

void table_release(struct table *table, void (*release)(void *item))
{
    tdestroy(table->tree, release);
    table->tree = NULL;
}
