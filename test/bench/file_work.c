/* What programs do in a working directory. Each prints one figure.
 *
 *   file_work write|read FILE MEGABYTES   MB/s, in pieces of 1 MB; "-" is the socket on standard
 * input file_work epoch FOLDER                milliseconds to list it, and read its files in random
 * order file_work churn COUNT                 microseconds to make and remove a small file */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

enum { MEGABYTE = 1000000, SMALL_BYTES = 1000 };

static char block[1 << 20];

static double stream(const char *path, bool writes, int megabytes)
{
    const double began = clock_now();
    const int fd = text_equal(path, "-")
                       ? STDIN_FILENO
                       : open(path, writes ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY, 0600);
    for (long left = (long)megabytes * MEGABYTE, count; left > 0; left -= count)
        if ((count = writes ? write(fd, block, sizeof block) : read(fd, block, sizeof block)) <= 0)
            err(1, "%s", path);
    if (close(fd) < 0)
        err(1, "%s", path);
    return megabytes / (clock_now() - began);
}

static double epoch(const char *folder)
{
    enum { STRIDE = 7919 }; /* a prime */
    AUTO_STRVEC struct strvec paths = {0};
    const double began = clock_now();
    file_glob(&paths, "%s/*", folder);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i * STRIDE % paths.count];
        AUTO_CLOSE int fd = open(path, O_RDONLY);
        struct stat status;
        if (fstat(fd, &status) < 0 || read(fd, block, sizeof block) != status.st_size)
            err(1, "%s", path);
    }
    if (paths.count == 0)
        errx(1, "%s is empty", folder);
    return 1e3 * (clock_now() - began);
}

static double churn(int count)
{
    const double began = clock_now();
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = xformat("small.%d", i);
        const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
        if (write(fd, block, SMALL_BYTES) != SMALL_BYTES || close(fd) < 0 || unlink(path) < 0)
            err(1, "%s", path);
    }
    return 1e6 * (clock_now() - began) / count;
}

int main(int argc, char **argv)
{
    int count = 0;
    const bool has_count = argc > 2 && text_to_int(argv[argc - 1], 1, INT_MAX, &count);
    memset(block, 'x', sizeof block);
    if (argc == 4 && has_count && text_matches(argv[1], "write|read"))
        printf("%.0f\n", stream(argv[2], text_equal(argv[1], "write"), count));
    else if (argc == 3 && text_equal(argv[1], "epoch"))
        printf("%.0f\n", epoch(argv[2]));
    else if (argc == 3 && has_count && text_equal(argv[1], "churn"))
        printf("%.0f\n", churn(count));
    else
        errx(2, "see the head of file_work.c");
    return 0;
}
