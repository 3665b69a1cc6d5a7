/* A launcher's working directory, as one of the copies of the job's.
 *
 * The first launcher to make the job's *staging folder* in a directory owns it, and the others that
 * share it do nothing. Files arrive there, and are then renamed into place, so none is ever seen in
 * part. */
#ifndef FILES_FOLDER_H
#define FILES_FOLDER_H

#include "files/manifest.h"
#include "local/local.h"

/* Start it as {0}. Paths are relative to the current directory. */
struct folder {
    const struct local *local;
    char *staging; /* NULL unless it is owned */
    int author;
    struct strvec private_paths; /* which never travel */
    struct manifest manifest;
    int inotify; /* if it is owned; may be -1 */
    bool is_watched;
    uint64_t root_ctime;       /* at the last scan */
    struct manifest set_aside; /* on the head: the other versions of contested files, in no order */

    /* On a node, in the job's last spread, unless NULL: it takes only what lies under these paths
     * and, with `updates_copies`, what it has a copy of. */
    const struct strvec *only_under;
    bool updates_copies;

    bool has_changed; /* either manifest */
};

/* Returns whether this launcher owns the directory now. */
bool folder_claim(struct folder *folder, const struct local *local, const char *staging,
                  int author);

/* Whether a path is well formed, stays inside the directory, and is not private. */
bool folder_admits(const struct folder *folder, const char *path);

/* Opens the folder that holds `path`, and sets *name. No link is followed. Returns -1 with errno
 * set. */
int folder_open_parent(const char *path, bool create, const char **name);

/* The path of the staging folder's file for an entry of a list. The caller frees it. */
char *folder_staged_path(const struct folder *folder, size_t index);

/* A worker's changes to the manifests, for its launcher. */
void folder_write_state(struct folder *folder, struct wire *answer);
void folder_read_state(struct folder *folder, struct wire *answer);

void folder_release(struct folder *folder);

#endif
