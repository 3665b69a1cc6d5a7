/* Made-up trees of files: stand-ins for /sys, /proc and /dev, for MPI installs and for ads. A test
 * program has one tree at a time, and any failure aborts it. */
#ifndef TEST_MADE_UP_TREE_H
#define TEST_MADE_UP_TREE_H

#include <stdbool.h>

/* As cmocka's set-up and teardown. */
int tree_create(void **state);
int tree_destroy(void **state);
#define TREE_TEST(test) cmocka_unit_test_setup_teardown(test, tree_create, tree_destroy)

const char *tree_root(void);

/* `text` with the root in place of each "@". Valid until the tree is destroyed. */
const char *tree_expand(const char *text);

/* Writes an executable file, and the folders above it. Contents of "->TARGET" make a link. */
void tree_put(const char *path, const char *contents);

/* The files of NVIDIA's driver for one device. A hidden one has no node in /dev. */
void tree_put_nvidia(const char *pci, const char *uuid, int minor, const char *model, bool hidden);

#endif
