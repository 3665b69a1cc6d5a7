/* A made-up tree for the live directory's server, with links that lead out of the served folder:
 *
 *   secret  outside/secret            are watched, as are their folders
 *   served/file  served/folder/file
 *   served/to-file  served/to-folder  served/to-nothing  served/folder/up
 *
 * A test program has one such tree, and any failure aborts it. */
#ifndef TEST_SERVED_TREE_H
#define TEST_SERVED_TREE_H

#include "files/live/server.h"

/* The process gets this limit, so that the server soon has to forget inodes. */
enum { SERVED_MOST_DESCRIPTORS = 256 };

/* Makes the tree, and calls server_init() in the served folder. The tree is removed at exit. */
const struct server *served_create(void);

/* Puts the served folder back as it was. */
void served_reset(void);

/* Whether anything outside that folder has been opened, read or changed since the last call. */
bool served_has_touched_outside(void);

bool served_is_outside(uint64_t inode_number);

#endif
