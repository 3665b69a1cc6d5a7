/* Telling the kernel to drop what it keeps. It may need the relay's answers to do that. */
#ifndef FILES_LIVE_NOTIFY_H
#define FILES_LIVE_NOTIFY_H

#include "files/live/lane.h"

/* Returns when the file's pages are written back and gone. So it is not for a thread that reads
 * requests. */
void notify_drop_pages(uint64_t id);

/* A lookup in `parent` has found this folder, which another host may have moved there. The kernel
 * then moves its old entry, which it cannot do in the middle of a rename. That fails with ESTALE,
 * and is tried once more. By then the old entry must be gone, so each lookup calls the second
 * first. */
void notify_found_folder(const struct lane *lane, uint64_t id, uint64_t parent);
void notify_await_entries(void);

#endif
