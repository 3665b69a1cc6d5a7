/* Facts about one file that both ways of sharing a directory go by. */
#ifndef FILES_STATUS_H
#define FILES_STATUS_H

#include <sys/stat.h>

#include "local/local.h"
#include "net/seal.h"

/* No link is followed. An empty name is `parent` itself. Returns -1 with errno set. */
int status_read(int parent, const char *name, struct statx *status);

/* The same for as long as the file exists, and not that of a later one: inode numbers are reused.
 */
uint64_t status_identity(const struct statx *status);

uint64_t status_time(struct statx_timestamp time);

/* When the file was made or last written, even if its mtime was then set back, as tar does. A
 * change of mode does not count, where the file system keeps the time of birth. */
uint64_t status_made_time(const struct statx *status);

/* Whether --setup or a wrapper script has made what is at `path` in the working directory. */
bool status_is_early(const struct statx *status, const struct local *local, const char *path);

/* Whether an open file's bytes hold that path. */
bool status_holds_path(int fd, const char *path);

/* Tells whether two hosts have the same bytes. It is Poly1305 with a key that is derived from the
 * job's secret, and is only ever sent encrypted. */
struct digest {
    unsigned char bytes[crypto_onetimeauth_BYTES];
};

/* Of at most the first `limit` bytes. Returns -1 with errno set. */
int digest_compute(struct digest *digest, const struct secret *secret, int fd, uint64_t limit);

bool digest_equals(const struct digest *a, const struct digest *b);

#endif
