/* Making another folder's change in this one, and in its manifest.
 *
 * Nothing is replaced or deleted that a process has open or mapped, or has used since the last
 * scan. A file is never seen in part. */
#ifndef FILES_COPY_COMMIT_H
#define FILES_COPY_COMMIT_H

#include "files/copy/transfer.h"

enum commit {
    COMMIT_DONE,
    COMMIT_IN_USE, /* or, for a folder that is to go, not empty */
    COMMIT_FAILED, /* which is the folder's trouble */
};

/* Deletes what is at the path. */
enum commit commit_deletion(struct folder *folder, const char *path);

/* Puts a folder, a link or the `part` of a file there. A part that is ARRIVAL_SAME only changes the
 * mode and the time. Unless NULL, *entry is then the manifest's, until the next call. */
enum commit commit_content(struct folder *folder, const struct entry *change,
                           const struct part *part, struct entry **entry);

/* Gives what is there the mode and the time of `change`. */
void commit_status(struct folder *folder, struct entry *own, const struct entry *change);

#endif
