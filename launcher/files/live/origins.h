/* Where node 0's folders were when --setup had ended. What that made in one is each node's own only
 * while the folder is there, and its times cannot tell a move from a new file in it. */
#ifndef FILES_LIVE_ORIGINS_H
#define FILES_LIVE_ORIGINS_H

#include "files/live/held.h"

/* Walks the current directory, before any thread asks. */
void origins_note(void);

bool origins_have(const struct held *folder, const struct held *parent, const char *name);

#endif
