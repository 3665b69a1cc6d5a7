/* Each message is one write. */
#include "files/live/device.h"

#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/alloc.h"

/* What the kernel's headers may be too old to have. */
enum {
    PROTOCOL_MINOR = 31,
    INIT_MAX_PAGES = 1 << 22,
    INIT_EXTENDED = 1 << 30,
    INIT2_MAPS_UNCACHED = 1 << 4,
};

struct init_out {
    uint32_t major, minor, max_readahead, flags;
    uint16_t max_background, congestion_threshold;
    uint32_t max_write, time_gran;
    uint16_t max_pages, map_alignment;
    uint32_t flags2, unused[7];
};

static int device = -1;
static bool maps_uncached;

static ssize_t tell(uint64_t unique, int32_t code, const void *body, size_t length)
{
    struct fuse_out_header header = {(uint32_t)(sizeof header + length), code, unique};
    const struct iovec parts[] = {{&header, sizeof header}, {(void *)body, length}};
    return writev(device, parts, LENGTH(parts));
}

void device_answer(uint64_t unique, int error)
{
    (void)tell(unique, -error, NULL, 0);
}

void device_answer_with(uint64_t unique, int error, const void *body, size_t length)
{
    if (error)
        device_answer(unique, error);
    else if (tell(unique, 0, body, length) < 0 && errno == EINVAL)
        device_answer(unique, EIO);
}

void device_notify(enum fuse_notify_code code, const void *body, size_t length)
{
    (void)tell(0, (int32_t)code, body, length);
}

int device_begin(int fd, struct error *error)
{
    AUTO_FREE struct fuse_in_header *header = xcalloc(1, MESSAGE_BYTES);
    if (TEMP_FAILURE_RETRY(read(device = fd, header, MESSAGE_BYTES)) < 0)
        return error_set(error, "cannot read /dev/fuse: %s", strerror(errno));
    const struct fuse_init_in *in = (const void *)(header + 1);
    const uint32_t flags2 = in->flags & INIT_EXTENDED ? ((const uint32_t *)(header + 1))[4] : 0;
    const uint32_t wanted = FUSE_ASYNC_READ | FUSE_POSIX_LOCKS | FUSE_FLOCK_LOCKS |
                            FUSE_ATOMIC_O_TRUNC | FUSE_BIG_WRITES | FUSE_AUTO_INVAL_DATA |
                            FUSE_PARALLEL_DIROPS | INIT_MAX_PAGES | INIT_EXTENDED;
    const struct init_out out = {.major = FUSE_KERNEL_VERSION,
                                 .minor = MIN(in->minor, PROTOCOL_MINOR),
                                 .max_readahead = in->max_readahead,
                                 .flags = in->flags & wanted,
                                 .max_background = 64,
                                 .congestion_threshold = 48,
                                 .max_write = MOST_IO_BYTES,
                                 .time_gran = 1,
                                 .max_pages = (uint16_t)(MOST_IO_BYTES / getpagesize()),
                                 .flags2 = flags2 & INIT2_MAPS_UNCACHED};
    maps_uncached = out.flags2;
    device_answer_with(header->unique, 0, &out, sizeof out);
    return 0;
}

bool device_maps_uncached(void)
{
    return maps_uncached;
}
