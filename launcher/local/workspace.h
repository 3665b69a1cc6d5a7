/* A node's private files, which are removed however the launcher ends. */
#ifndef LOCAL_WORKSPACE_H
#define LOCAL_WORKSPACE_H

#include <stdbool.h>

#include "base/janitor.h"

/* Start it as {0}. */
struct workspace {
    char *folder;
    char *alias; /* the same by a path with no blank or dash, for mpirun's option parser */
    int alias_fd;
    char *self;      /* a path without blanks that runs this program, even if its file is gone */
    char *self_file; /* the file that it was started from */

    /* Paths to a folder for shared memory, the fastest first. The first always works for this
     * node; which work for another slot of the host, only that slot can tell. */
    struct strvec shared_folders;

    bool is_locked; /* its folder in /dev/shm, by `lock_fd` */
    int lock_fd;
    struct janitor *janitor;
};

int workspace_create(struct workspace *workspace, const struct strvec *env, struct error *error);

/* Whether another node's shared folder is within reach by this path, and not just one of its name.
 */
bool workspace_reaches(const char *shared_folder);

/* Makes a folder in `parent` that holds only links to this program, for PATH. Their `names` are
 * separated by "|". The caller frees the folder's path. */
char *workspace_make_bin(const struct workspace *workspace, const char *parent, const char *names,
                         struct error *error);

/* A step has a folder of its own in the private folder, and in whichever shared one it uses. The
 * first makes it if need be, and the caller frees the path. The second removes this node's. */
char *workspace_step_folder(const char *parent, int step);
void workspace_remove_step(const struct workspace *workspace, int step);

void workspace_release(struct workspace *workspace);

/* For where a batch system kills the janitor too, and leaves /dev/shm as it is. Removes the folders
 * there of this user's dead launchers that had called it, and lets a later one remove this one's.
 */
void workspace_sweep_memory(struct workspace *workspace);

#endif
