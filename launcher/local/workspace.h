/* A node's private files, which are removed however the launcher ends. */
#ifndef LOCAL_WORKSPACE_H
#define LOCAL_WORKSPACE_H

#include <stdbool.h>

#include "base/janitor.h"

#define PROXY_NAME "htmpirun-rank"

/* Start it as {0}. */
struct workspace {
    char *folder;
    char *alias; /* the same by a path with no blank or dash, for mpirun's option parser */
    int alias_fd;
    char *self;      /* a path without blanks that runs this program, even if its file is gone */
    char *proxy_bin; /* a folder with just PROXY_NAME, for a daemon's PATH */
    char *step_bin;  /* one with just htmpirun, for a script's */

    /* Paths to a folder for shared memory, the fastest first. The first always works for this
     * node; which work for another slot of the host, only that slot can tell. */
    struct strvec shared_folders;

    struct janitor *janitor;
};

int workspace_create(struct workspace *workspace, const struct strvec *env, struct error *error);

/* Whether another node's shared folder is within reach by this path, and not just one of its name.
 */
bool workspace_reaches(const char *shared_folder);

/* Empties the shared folders. */
void workspace_sweep(const struct workspace *workspace);

void workspace_release(struct workspace *workspace);

#endif
