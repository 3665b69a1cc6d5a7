/* The static archives of elfutils 0.192, as in Debian 13, call these wrappers of tsearch(3) and do
 * not hold them. `make portable` offers them in an archive, so that other versions keep their own.
 *
 * elfutils' tree is a root followed by a lock. Only the root is used here, since the launcher calls
 * libdw from one thread. */
#include <search.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)

typedef int compare_fn(const void *, const void *);

void eu_search_tree_init(void **root)
{
    *root = NULL;
}

void eu_tdestroy(void **root, void (*free_node)(void *))
{
    tdestroy(*root, free_node);
    eu_search_tree_init(root);
}

void eu_search_tree_fini(void **root, void (*free_node)(void *))
{
    eu_tdestroy(root, free_node);
}

void *eu_tsearch(const void *key, void **root, compare_fn *compare)
{
    return tsearch(key, root, compare);
}

void *eu_tfind(const void *key, void **root, compare_fn *compare)
{
    return tfind(key, root, compare);
}

void *eu_tdelete(const void *key, void **root, compare_fn *compare)
{
    return tdelete(key, root, compare);
}
