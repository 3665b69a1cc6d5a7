/* How a launcher lets its own descendants call back: a file that only its user can read, whose path
 * they find in a variable. The secret itself is never in an environment or a command line. */
#ifndef PROTO_CALLBACK_FILE_H
#define PROTO_CALLBACK_FILE_H

#include "base/rlimits.h"
#include "mpi/install.h"
#include "net/seal.h"

/* That variable, in a script. */
#define STEP_VARIABLE "HTMPI_INTERNAL_STEP"

/* In the head's private folder: the file for visitors, a link to the program that can read it, and
 * a link to the folder by which they tell this launcher from others (see visitor_find_origin()). */
#define VISITORS_KEY "visit.key"
#define VISITORS_PROGRAM "visit"
#define VISITORS_ORIGIN "origin"

struct callback_file {
    struct secret secret;
    char *socket;
    int step;

    /* With which the descendants started, so that they can tell what has changed. */
    char *directory;
    struct strvec env;
    struct rlimits limits;

    struct strbuf launch; /* what a launch method adds */
};

/* Borrows everything. */
int callback_file_write(struct callback_file *file, const char *path, struct error *error);

int callback_file_read(struct callback_file *file, const char *path, struct error *error);
void callback_file_release(struct callback_file *file);

#endif
