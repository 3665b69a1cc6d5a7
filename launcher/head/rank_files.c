/* A file is opened for each write, since a job may have more ranks than the head has descriptors.
 */
#include "head/rank_files.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

/* So that a FIFO without a reader fails instead of blocking. */
enum { OPEN_FLAGS = O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK };

struct rank_file {
    char *path;
    struct open_line line;
};

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct rank_file *)a)->path, ((const struct rank_file *)b)->path);
}

static void free_file(void *data)
{
    struct rank_file *file = data;
    free(file->path);
    free(file);
}

static int explain(const char *path, struct error *error)
{
    return error_set(error, "cannot write the ranks' output to %s: %s; name another place for it",
                     path, strerror(errno));
}

struct open_line *rank_files_prepare(struct rank_files *files, const char *path, mode_t umask,
                                     struct error *error)
{
    struct rank_file *file = xcalloc(1, sizeof *file);
    file->path = xstrdup(path);
    struct rank_file *known = *(struct rank_file **)xcheck(tsearch(file, &files->tree, by_path));
    const bool is_new = known == file;
    if (!is_new)
        free_file(file);
    if (!is_new && file_exists("%s", path))
        return &known->line;

    file_make_parents(path, ACCESSPERMS & ~umask);
    AUTO_CLOSE int fd = open(path, OPEN_FLAGS | O_TRUNC, DEFFILEMODE & ~umask);
    known->line.exists = false;
    return fd >= 0 || explain(path, error) == 0 ? &known->line : NULL;
}

int rank_files_append(const char *path, const struct strbuf *bytes, struct error *error)
{
    int fd = open(path, OPEN_FLAGS | O_APPEND, DEFFILEMODE);
    if (fd < 0 || fd_write_all(fd, bytes->data, bytes->length) < 0)
        fd_close(&fd);
    else if (close(fd) == 0)
        return 0;
    return explain(path, error);
}

void rank_files_release(struct rank_files *files)
{
    tdestroy(files->tree, free_file);
    files->tree = NULL;
}
