/* Reading, writing, finding and removing whole files. */
#include "base/file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"

__attribute__((format(printf, 1, 0))) static char *format_path(const char *format,
                                                               va_list arguments)
{
    char *path = NULL;
    return xcheck(vasprintf(&path, format, arguments) < 0 ? NULL : path);
}

int file_read(const char *path, size_t limit, struct strbuf *contents, struct error *error)
{
    /* Opened without blocking, so that a FIFO with no writer reads as empty instead of hanging. */
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fcntl(fd, F_SETFL, 0) < 0)
        return error_set(error, "cannot read %s: %s", path, strerror(errno));
    for (size_t total = 0; total <= limit;) {
        char block[8192];
        const ssize_t count = TEMP_FAILURE_RETRY(read(fd, block, sizeof block));
        if (count < 0)
            return error_set(error, "cannot read %s: %s", path, strerror(errno));
        strbuf_add(contents, block, (size_t)count);
        if (count == 0)
            return 0;
        total += (size_t)count;
    }
    return error_set(error, "%s is longer than the limit of %zu bytes", path, limit);
}

void file_read_start(const char *path, size_t length, struct strbuf *contents)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_FREE char *block = xreallocarray(NULL, length, 1);
    const ssize_t count = fd < 0 ? -1 : read(fd, block, length);
    if (count > 0)
        strbuf_add(contents, block, (size_t)count);
}

void file_read_end(const char *path, size_t length, struct strbuf *contents)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_FREE char *bytes = xcalloc(length, 1);
    const off_t start = status.st_size > (off_t)length ? status.st_size - (off_t)length : 0;
    const ssize_t count = pread(fd, bytes, length, start);
    const char *newline = start > 0 && count > 0 ? memchr(bytes, '\n', (size_t)count - 1) : NULL;
    const char *first = newline ? newline + 1 : bytes;
    if (count > 0)
        strbuf_add(contents, first, (size_t)(bytes + count - first));
}

char *file_read_line(const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    AUTO_FREE char *path = format_path(path_format, arguments);
    va_end(arguments);

    AUTO_STRBUF struct strbuf contents = {0};
    struct error ignored;
    if (file_read(path, 65536, &contents, &ignored) < 0 && contents.length == 0)
        return NULL;
    const char *text = strbuf_text(&contents);
    AUTO_FREE char *line = xstrndup(text, strcspn(text, "\n"));
    return xstrdup(text_trim(line));
}

int fd_write_all(int fd, const void *data, size_t length)
{
    for (const char *next = data; length > 0;) {
        const ssize_t count = write(fd, next, length);
        if (count >= 0) {
            next += count;
            length -= (size_t)count;
        } else if (errno == EAGAIN) {
            (void)poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return -1;
        }
    }
    return 0;
}

int file_write(const char *path, mode_t mode, const struct strbuf *contents, struct error *error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    if (fd < 0 || fd_write_all(fd, contents->data, contents->length) < 0)
        fd_close(&fd);
    else if (close(fd) == 0)
        return 0;
    return error_set(error, "cannot write %s: %s", path, strerror(errno));
}

long fd_limit_raise(long count)
{
    const rlim_t wanted = (rlim_t)(4 * count + 768);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur < wanted) {
        limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    return limit.rlim_cur > LONG_MAX ? LONG_MAX : (long)limit.rlim_cur;
}

bool file_exists(const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    AUTO_FREE char *path = format_path(path_format, arguments);
    va_end(arguments);
    return access(path, F_OK) == 0;
}

bool file_is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

void file_glob(struct strvec *paths, const char *pattern_format, ...)
{
    va_list arguments;
    va_start(arguments, pattern_format);
    AUTO_FREE char *pattern = format_path(pattern_format, arguments);
    va_end(arguments);

    glob_t found = {0};
    if (glob(pattern, 0, NULL, &found) == 0)
        strvec_push_array(paths, found.gl_pathv);
    globfree(&found);
}

char *file_find_program(const char *name, const char *path_list)
{
    AUTO_STRVEC struct strvec directories = {0};
    strvec_split(&directories, path_list ? path_list : "", ":");
    for (size_t i = 0; i < directories.count; i++) {
        char *path = xformat("%s/%s", directories.items[i], name);
        if (file_is_program(path))
            return path;
        free(path);
    }
    return NULL;
}

void file_make_parents(const char *path, mode_t mode)
{
    for (const char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        AUTO_FREE char *folder = xstrndup(path, (size_t)(slash - path));
        (void)mkdir(folder, mode);
    }
}

/* nftw() would pass over a file on another device than its folder, as overlayfs has them. */
void file_remove_tree(const char *path)
{
    FTS *tree =
        fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    for (const FTSENT *entry; tree && (entry = fts_read(tree));)
        if (entry->fts_info != FTS_D)
            (void)remove(entry->fts_path);
    if (tree)
        fts_close(tree);
}

static bool is_path_byte(char byte)
{
    return isalnum((unsigned char)byte) || (byte && strchr("._-", byte)) ||
           (unsigned char)byte > SCHAR_MAX;
}

const char *file_find_mention(const char *text, const char *from, const char *folder)
{
    for (const char *at = from; (at = strstr(at, folder)); at += strlen(folder)) {
        const bool follows_option =
            at >= text + 2 && at[-2] == '-' && (at == text + 2 || at[-3] == ' ');
        if ((at == text || !is_path_byte(at[-1]) || follows_option) &&
            !is_path_byte(at[strlen(folder)]))
            return at;
    }
    return NULL;
}

bool file_is_same(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool file_is_within(const char *path, const char *folder)
{
    const size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 &&
           (length == 0 || !path[length] || path[length] == '/');
}

bool file_holds_any(const char *folder, const struct strvec *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        if (file_is_within(paths->items[i], folder))
            return true;
    return false;
}

bool file_is_within_any(const char *path, const struct strvec *folders)
{
    for (size_t i = 0; i < folders->count; i++)
        if (file_is_within(path, folders->items[i]))
            return true;
    return false;
}

bool file_move_mentions(char **text, const char *from, const char *to)
{
    AUTO_STRBUF struct strbuf result = {0};
    const char *rest = *text;
    for (const char *at; rest && (at = file_find_mention(*text, rest, from));
         rest = at + strlen(from))
        strbuf_addf(&result, "%.*s%s", (int)(at - rest), rest, to);
    if (rest == *text)
        return false;
    strbuf_adds(&result, rest);
    free(*text);
    *text = strbuf_detach(&result);
    return true;
}

bool file_move_all_mentions(const struct strvec *texts, const char *from, const char *to)
{
    bool has_changed = false;
    for (size_t i = 0; i < texts->count; i++)
        has_changed |= file_move_mentions(&texts->items[i], from, to);
    return has_changed;
}

char *file_identity(const char *path)
{
    struct stat status = {0};
    stat(path, &status);
    return xformat("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
}

uint64_t file_time(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

uint64_t file_time_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return file_time(now);
}

void file_await_time(uint64_t time)
{
    enum { MOST_TRIES = 60, PAUSE_MICROSECONDS = 200 };
    struct timespec now;
    for (int i = 0; i < MOST_TRIES && clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 &&
                    file_time(now) <= time;
         i++)
        usleep(PAUSE_MICROSECONDS);
}

ino_t fd_inode(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_ino : 0;
}
