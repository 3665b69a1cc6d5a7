/* A file is opened for each write, since a job may have more ranks than the head has descriptors.
 * It is known by its inode, since it may be named in several ways, and by its name too, since an
 * editor such as sed -i gives it a new inode. */
#include "head/rank_files.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

enum { MEMORY_DEVICES = 1 }; /* the major number of /dev/null and its like, which never block */

struct rank_file {
    uint64_t inode[2];
    struct open_line line;
};

static int by_inode(const void *a, const void *b)
{
    return memcmp(a, b, sizeof((const struct rank_file *)a)->inode);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* Returns whether the name is new. */
static bool note_name(struct rank_files *files, const char *path)
{
    char *real = realpath(path, NULL);
    const bool is_new = real && *(char **)xcheck(tsearch(real, &files->names, by_name)) == real;
    if (!is_new)
        free(real);
    return is_new;
}

static int explain(const char *path, const char *why, struct error *error)
{
    return error_set(error, "cannot write the ranks' output to %s: %s; name another place for it",
                     path, why);
}

int rank_files_open(struct rank_files *files, const char *path, mode_t umask,
                    struct open_line **line, struct error *error)
{
    struct stat status;
    const bool exists = stat(path, &status) == 0;
    if (text_matches(path, "/dev/std*|/dev/fd/*|/proc/self/*") ||
        (exists && (S_ISFIFO(status.st_mode) ||
                    (S_ISCHR(status.st_mode) && major(status.st_rdev) != MEMORY_DEVICES))))
        return explain(path, "it is a stream, not a file", error);
    if (!exists)
        file_make_parents(path, ACCESSPERMS & ~umask);
    AUTO_CLOSE int fd =
        open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, DEFFILEMODE & ~umask);
    if (fd < 0 || fstat(fd, &status) < 0)
        return explain(path, strerror(errno), error);

    struct rank_file *file = xcalloc(1, sizeof *file);
    *file = (struct rank_file){{status.st_dev, status.st_ino}};
    struct rank_file *known = *(struct rank_file **)xcheck(tsearch(file, &files->tree, by_inode));
    if (known != file)
        free(file);
    else if (note_name(files, path) && status.st_size > 0 && ftruncate(fd, 0) < 0)
        return explain(path, strerror(errno), error);
    known->line.exists &= status.st_size > 0;
    *line = &known->line;
    const int result = fd;
    fd = -1;
    return result;
}

int rank_files_append(int fd, const char *path, const struct strbuf *bytes, struct error *error)
{
    if (fd_write_all(fd, bytes->data, bytes->length) < 0)
        fd_close(&fd);
    else if (close(fd) == 0)
        return 0;
    return explain(path, strerror(errno), error);
}

void rank_files_release(struct rank_files *files)
{
    tdestroy(files->tree, free);
    tdestroy(files->names, free);
    *files = (struct rank_files){0};
}
