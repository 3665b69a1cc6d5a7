/* A set of structs that each begin with a uint64_t, their key. Start it as {0}. */
#ifndef BASE_TABLE_H
#define BASE_TABLE_H

#include <stdint.h>

struct table {
    void *tree;
};

/* NULL if there is none. */
void *table_find(const struct table *table, uint64_t key);

/* The table only borrows an item, whose key must be new to it. */
void table_add(struct table *table, void *item);
void table_remove(struct table *table, const void *item);

/* Empties it, and calls `release` for each item. */
void table_release(struct table *table, void (*release)(void *item));

#endif
