/* On statx() and libsodium. */
#include "files/status.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

int status_read(int parent, const char *name, struct statx *status)
{
    return statx(parent, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT,
                 STATX_BASIC_STATS | STATX_BTIME, status);
}

uint64_t status_identity(const struct statx *status)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES];
    const uint64_t facts[] = {status->stx_dev_major, status->stx_dev_minor, status->stx_ino,
                              status->stx_mode & S_IFMT,
                              status->stx_mask & STATX_BTIME ? status_time(status->stx_btime) : 0};
    uint64_t id = 0;
    crypto_shorthash((void *)&id, (const void *)facts, sizeof facts, key);
    return id;
}

uint64_t status_time(struct statx_timestamp time)
{
    return file_time((struct timespec){time.tv_sec, time.tv_nsec});
}

uint64_t status_made_time(const struct statx *status)
{
    const uint64_t ctime = status_time(status->stx_ctime);
    const uint64_t mtime = status_time(status->stx_mtime);
    if (!(status->stx_mask & STATX_BTIME))
        return ctime;
    return MAX(status_time(status->stx_btime),
               mtime <= ctime && !S_ISDIR(status->stx_mode) ? mtime : 0);
}

/* The last input and a wrapper's first file can be of the same tick as the job's start. */
bool status_is_early(const struct statx *status, const struct local *local, const char *path)
{
    const struct outputs *outputs = &local->slot.outputs;
    if (status_made_time(status) != local->times.early)
        return status_made_time(status) > local->times.early;
    AUTO_FREE char *in_sandbox =
        xformat("%s%s", local->sandbox_prefix ? local->sandbox_prefix : "", path);
    AUTO_STRVEC struct strvec inputs = {0};
    outputs_list_inputs(outputs, &inputs);
    if (outputs->command)
        strvec_push(&inputs, basename(outputs->command));
    return !local->slot.has_run_before && !file_is_within_any(in_sandbox, &inputs);
}

bool status_holds_path(int fd, const char *path)
{
    char block[64 << 10];
    const size_t length = strlen(path);
    ssize_t count = sizeof block;
    for (off_t at = 0; count == sizeof block; at += (off_t)(sizeof block - length))
        if ((count = pread(fd, block, sizeof block, at)) > 0 &&
            memmem(block, (size_t)count, path, length))
            return true;
    return false;
}

int digest_compute(struct digest *digest, const struct secret *secret, int fd, uint64_t limit)
{
    unsigned char key[crypto_onetimeauth_KEYBYTES];
    unsigned char block[64 << 10];
    crypto_onetimeauth_state state;
    crypto_generichash(key, sizeof key, NULL, 0, secret->bytes, sizeof secret->bytes);
    crypto_onetimeauth_init(&state, key);
    ssize_t count = 0;
    for (uint64_t at = 0;
         at < limit && (count = pread(fd, block, MIN(sizeof block, limit - at), (off_t)at)) > 0;
         at += (uint64_t)count)
        crypto_onetimeauth_update(&state, block, (size_t)count);
    crypto_onetimeauth_final(&state, digest->bytes);
    return count < 0 ? -1 : 0;
}

bool digest_equals(const struct digest *a, const struct digest *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}
