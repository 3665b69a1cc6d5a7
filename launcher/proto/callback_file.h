/* How a launcher lets its own descendants call back: a file that only its user can read, whose path
 * they find in a variable. The secret itself is never in an environment or a command line. */
#ifndef PROTO_CALLBACK_FILE_H
#define PROTO_CALLBACK_FILE_H

#include "net/seal.h"
#include "proto/messages.h"

struct keyfile {
    struct secret secret;
    char *socket;
    char *directory;       /* in which the descendants started */
    struct strvec env;     /* with which they started, so that they can tell what has changed */
    struct rlimits limits; /* likewise */
    enum mpi_kind mpi;
    struct route *routes;
    size_t route_count;
};

/* Borrows everything. */
int keyfile_write(struct keyfile *keyfile, const char *path, struct error *error);

int keyfile_read(struct keyfile *keyfile, const char *path, struct error *error);
void keyfile_release(struct keyfile *keyfile);

#endif
