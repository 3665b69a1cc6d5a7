/* A file on the access point by which a job's nodes meet. These calls block. */
#ifndef JOIN_NOTICE_H
#define JOIN_NOTICE_H

#include "condor/chirp.h"
#include "proto/messages.h"

/* What it holds: an error, or else an invitation. */
struct notice {
    struct error error;
    struct invitation invitation;
};

/* The `tag` tells this notice from earlier ones, which may remain. */
enum chirp_result notice_post(struct chirp *chirp, const char *path, const char *tag,
                              struct notice *notice, struct error *error);

/* If `*tag` is not NULL, a file with another counts as missing. Otherwise it is set, and the caller
 * frees it. One of another version of htmpirun fails. */
enum chirp_result notice_fetch(struct chirp *chirp, const char *path, char **tag,
                               struct notice *notice, struct error *error);

#endif
