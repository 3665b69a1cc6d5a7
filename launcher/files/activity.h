/* Whether anything at all has happened in a working directory, so that a scan can be saved.
 *
 * The launcher holds an inotify instance, and its workers use it. inotify does not see other hosts,
 * so it is trusted only on local file systems. Nor does it see writes through a mapping that is
 * still open, or through a hard link from outside, so the job's last scan is never saved. */
#ifndef FILES_ACTIVITY_H
#define FILES_ACTIVITY_H

#include "base/worker.h"
#include "files/folder.h"

/* Starts a worker, and lets it inherit the instance. */
void activity_start_worker(struct folder *folder, struct worker *worker);

/* Before a folder is read. The directory itself, "", comes first. */
void activity_watch(struct folder *folder, const char *path);

/* Whether every folder is watched, and nothing has happened since the last call. */
bool activity_is_none(const struct folder *folder);

#endif
