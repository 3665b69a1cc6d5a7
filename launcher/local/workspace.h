/* A node's private files, which are removed however the launcher ends.
 *
 * They are kept out of the working directory, which a script may list, empty or make read-only.
 * Under HTCondor's default mounts /tmp and /var/tmp are inside it too, so the private folder is in
 * /dev/shm. That counts as memory and may forbid programs, so whatever is large or must run goes to
 * a second folder on disk. In a job that one is in the sandbox, and exists only while it is needed.
 */
#ifndef LOCAL_WORKSPACE_H
#define LOCAL_WORKSPACE_H

#include <stdbool.h>

#include "base/janitor.h"

/* Start it as {0}. */
struct workspace {
    char *folder; /* for small files: keys, links and the folders of steps */
    char *alias;  /* the same by a path with no blank or dash, for mpirun's option parser */
    int alias_fd;
    char *self;      /* a path without blanks that runs this program, even if its file is gone */
    char *self_file; /* the file that it was started from */

    char *disk;          /* the folder on disk; outside a job, the same as `folder` */
    char *scratch;       /* in `disk`, for the ranks' own files */
    const char *own_tmp; /* /var/tmp or /tmp, if HTCondor has given the job its own; or NULL */

    /* Paths to a folder for shared memory, the fastest first. The first always works for this
     * node; which work for another slot of the host, only that slot can tell. */
    struct strvec shared_folders;

    bool is_locked; /* its folder in /dev/shm, by `lock_fd` */
    int lock_fd;
    struct janitor *janitor;
};

int workspace_create(struct workspace *workspace, const struct strvec *env, struct error *error);

/* Makes `scratch` if it is missing, and returns whether it can be used. */
bool workspace_make_scratch(const struct workspace *workspace);

/* A folder to serve as HOME where that is not set. It is on disk, unless none is left there. */
const char *workspace_home(const struct workspace *workspace);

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

/* Makes a folder of the step's from which a program can be run. The caller frees the path. */
char *workspace_build_folder(const struct workspace *workspace, int step);

void workspace_release(struct workspace *workspace);

/* For where a batch system kills the janitor too, and leaves /dev/shm as it is. Removes the folders
 * there of this user's dead launchers that had called it, and lets a later one remove this one's.
 */
void workspace_sweep_memory(struct workspace *workspace);

#endif
