/* Finding what has changed in a folder, and what has been read. */
#ifndef FILES_COPY_SCAN_H
#define FILES_COPY_SCAN_H

#include "files/copy/folder.h"

/* Brings the manifest up to date. Returns false if nothing at all has happened. */
bool scan_folder(struct folder *folder);

/* Takes in paths that the folder did not keep before: all, or with `names` only those at the top.
 * Those that are older than `before` are at version 0, and the others are changes. */
void scan_widen(struct folder *folder, const struct strvec *names, uint64_t before);

#endif
