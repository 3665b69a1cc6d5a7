/* The shape of a direct launch: its hosts as a tree, and each node's part. It is a pure function of
 * the step.
 *
 * The first host, and up to TREE_WIDTH others, are children of the head. Each vertex is a host's
 * leader, and has consecutive hosts below it, so that a branch is one range of positions. */
#ifndef LAUNCH_DIRECT_TREE_H
#define LAUNCH_DIRECT_TREE_H

#include "launch/direct/messages.h"
#include "launch/method.h"

enum { TREE_WIDTH = 16 };

struct host_tree;

/* Borrows the step. */
struct host_tree *host_tree_create(const struct launch_step *step);
void host_tree_destroy(struct host_tree *tree);

/* The other hosts right below a leader, or below AT_HEAD. The caller frees the array. */
struct branch *host_tree_children(const struct host_tree *tree, int node, size_t *count);

/* AT_HEAD also for a node that has no part in the tree. */
int host_tree_parent(const struct host_tree *tree, int node);

/* PMI_process_mapping for a world with so many processes on each node, or without `counts` for the
 * step's ranks. NULL if it is too long. The caller frees it. */
char *host_tree_format_mapping(const struct launch_step *step, const int *counts);

/* These write a struct direct_part, and a struct host_map. */
void host_tree_write_part(const struct host_tree *tree, int node, struct wire *wire);
void host_tree_write_map(const struct host_tree *tree, struct wire *wire);

#endif
