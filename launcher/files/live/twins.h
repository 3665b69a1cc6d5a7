/* Shared maps that ranks write, as numpy's memmap.
 *
 * A map has to use the page cache, which is written back in whole pages. Two hosts that wrote
 * different parts of one page would undo each other's work. So while a file is open for writing,
 * the relay keeps a twin of each page that it has given to the cache, and sends that along with the
 * page. The server then stores only the bytes that differ. */
#ifndef FILES_LIVE_TWINS_H
#define FILES_LIVE_TWINS_H

#include "files/live/known.h"

/* At each open and release of a handle that can both read and write. */
void twins_count_writer(struct known *known, int change);

/* The cache has been given `length` bytes, followed by zeros up to `room`. Returns -1 with errno
 * set. */
int twins_note_read(struct known *known, const void *bytes, size_t length, size_t room,
                    uint64_t offset);

/* Appends the twin of the `length` bytes that the cache writes back, which become the new twin.
 * Returns false if there is none. */
bool twins_exchange(struct known *known, char *bytes, size_t length, uint64_t offset);

/* The kernel has cut the cache off at `size`, or has put zeros in a range of it. */
void twins_truncate(struct known *known, uint64_t size);
void twins_zero(struct known *known, uint64_t offset, uint64_t length);

#endif
