/* A launcher's own directory, as its keeper sees it. Paths are relative to the current directory.
 */
#ifndef FILES_COPY_FOLDER_H
#define FILES_COPY_FOLDER_H

#include "files/copy/activity.h"
#include "files/copy/manifest.h"
#include "local/local.h"

/* Hard links arrive as separate files. So once a file with several names has come from another
 * folder, or has got a name there, it must stay as it is: its other names would not follow. */
struct split {
    uint64_t inode;
    uint64_t size;
    uint64_t mtime;
    int mode;
};

struct folder {
    const struct local *local;
    const struct secret *secret;
    bool is_checked; /* a conflict is a failure, and not only a warning */

    /* Unless it is whole, only these names at its top are kept. */
    bool is_whole;
    struct strvec roots;
    struct strvec private_paths; /* which never travel */

    struct manifest manifest;
    struct activity activity;
    struct table split;       /* of struct split */
    uint64_t scanned_at;      /* when the last scan began */
    struct manifest deferred; /* modes and times that folders get in folder_settle() */
    struct error trouble;     /* the first failure since it was last reported */
};

void folder_init(struct folder *folder, const struct local *local, const struct secret *secret);

/* For one that was only asked what it admits. A keeper's lasts as long as its process. */
void folder_release(struct folder *folder);

/* HTCondor mounts a sandbox's `tmp` as the node's /tmp. This moves that aside, so that the job can
 * use the name like any other. One that is an input or an output stays, and travels. */
void folder_free_tmp(struct folder *folder);

/* Whether a path is well formed, stays inside the directory, and is not private. The second also
 * asks whether it is kept. */
bool folder_admits(const struct folder *folder, const char *path);
bool folder_keeps(const struct folder *folder, const char *path);

/* Keeps the first. */
void folder_note_trouble(struct folder *folder, const char *format, ...) PRINTF_LIKE(2);

/* Gives the owner the `access` to a folder that has this `mode`, until folder_settle(). */
void folder_unlock(struct folder *folder, const char *path, int mode, int access);

/* Opens the folder that holds `path`, and sets *name. No link is followed. If it is `for_writing`,
 * missing folders are made. Returns -1 with errno set. */
int folder_open_parent(struct folder *folder, const char *path, bool for_writing,
                       const char **name);

/* Opens a regular file for reading, even one that its owner may not read. Returns -1 with errno
 * set. The second hides from the activity that it was ever open, and accepts -1. */
int folder_open_file(struct folder *folder, const char *path);
void folder_close_file(struct folder *folder, const char *path, int fd);

/* Whether some process has that file open or mapped for writing. */
bool folder_is_written(int fd);

/* Has a folder get the mode of `entry`, if `with_mode`, and its time, in folder_settle(). */
void folder_defer(struct folder *folder, const struct entry *entry, bool with_mode);

/* At the end of a scan or a move. */
void folder_settle(struct folder *folder);

/* Waits until `fd` is readable, and meanwhile reads the activity. */
void folder_await(struct folder *folder, int fd);

int folder_set_mtime(int parent, const char *name, uint64_t mtime);

#endif
