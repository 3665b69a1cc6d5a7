/* The kernel grants a read lease only on a file that nobody has open or mapped for writing. */
#include "node/segments.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/strvec.h"
#include "base/text.h"

#define SEGMENTS "/dev/shm/mpich_shm_*|/dev/shm/mpich_shar_tmp*|/dev/shm/ucx_shm_*"

/* A writer that opens a leased file has us sent a signal, by default a fatal one. SIGURG is not. */
static void remove_if_abandoned(const char *path, time_t start)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
        status.st_ctime >= start && fcntl(fd, F_SETSIG, SIGURG) == 0 &&
        fcntl(fd, F_SETLEASE, F_RDLCK) == 0)
        unlink(path);
}

void segments_remove_abandoned(time_t start)
{
    AUTO_STRVEC struct strvec paths = {0};
    file_glob(&paths, "/dev/shm/*");
    for (size_t i = 0; i < paths.count; i++)
        if (text_matches(paths.items[i], SEGMENTS))
            remove_if_abandoned(paths.items[i], start);
}
