/* The twins of a file are a sparse file without a name, since a map may be larger than memory. */
#include "files/live/twins.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void twins_count_writer(struct known *known, int change)
{
    pthread_mutex_lock(&lock);
    if ((known->writers += change) == 0)
        fd_close(&known->twin);
    pthread_mutex_unlock(&lock);
}

static int store(const struct known *known, const void *bytes, size_t length, uint64_t offset)
{
    return lseek(known->twin, (off_t)offset, SEEK_SET) < 0
               ? -1
               : fd_write_all(known->twin, bytes, length);
}

int twins_note_read(struct known *known, const void *bytes, size_t length, size_t room,
                    uint64_t offset)
{
    pthread_mutex_lock(&lock);
    if (known->writers > 0 && known->twin < 0 &&
        (known->twin = open(".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)) < 0)
        known->twin = memfd_create("twins", MFD_CLOEXEC);
    int result = known->writers > 0 ? store(known, bytes, length, offset) : 0;
    if (result == 0 && known->writers > 0 && length < room)
        result = ftruncate(known->twin, (off_t)(offset + length));
    pthread_mutex_unlock(&lock);
    return result;
}

bool twins_exchange(struct known *known, char *bytes, size_t length, uint64_t offset)
{
    pthread_mutex_lock(&lock);
    const bool has_twin = known->twin >= 0 && pread(known->twin, memset(bytes + length, 0, length),
                                                    length, (off_t)offset) >= 0;
    if (has_twin && store(known, bytes, length, offset) < 0)
        fd_close(&known->twin);
    pthread_mutex_unlock(&lock);
    return has_twin;
}

void twins_truncate(struct known *known, uint64_t size)
{
    pthread_mutex_lock(&lock);
    if (known->twin >= 0 && ftruncate(known->twin, (off_t)size) < 0)
        fd_close(&known->twin);
    pthread_mutex_unlock(&lock);
}

/* The cache drops the range's whole pages, so only the two ends matter. */
void twins_zero(struct known *known, uint64_t offset, uint64_t length)
{
    const size_t end_bytes = MIN(length, (size_t)getpagesize());
    AUTO_FREE char *zeros = xcalloc(1, end_bytes);
    pthread_mutex_lock(&lock);
    if (known->twin >= 0 && (store(known, zeros, end_bytes, offset) < 0 ||
                             store(known, zeros, end_bytes, offset + length - end_bytes) < 0))
        fd_close(&known->twin);
    pthread_mutex_unlock(&lock);
}
