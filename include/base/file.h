/* Whole files and folders. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#include "base/strbuf.h"
#include "base/strvec.h"

/* Appends the file to `contents`; fails if it is longer than `limit` bytes. */
int file_read(const char *path, size_t limit, struct strbuf *contents, struct error *error);

/* Appends as much of a regular file's start as fits in `length` bytes; nothing for another file. */
void file_read_start(const char *path, size_t length, struct strbuf *contents);

/* The same for its end, from the start of a line where there is one. */
void file_read_end(const char *path, size_t length, struct strbuf *contents);

/* The first line of a file such as those in /sys, trimmed, or NULL. The caller frees it. */
char *file_read_line(const char *path_format, ...) PRINTF_LIKE(1);

/* Creates or replaces the file. */
int file_write(const char *path, mode_t mode, const struct strbuf *contents, struct error *error);

/* Writes everything, waiting where it must. Returns -1 with errno set. */
int fd_write_all(int fd, const void *data, size_t length);

/* Makes room, as far as the hard limit allows, for work on `count` things that each hold a few
 * descriptors. Returns the limit. */
long fd_limit_raise(long count);

bool file_exists(const char *path_format, ...) PRINTF_LIKE(1);
bool file_is_program(const char *path);
bool file_is_same(const char *a, const char *b);

/* Whether `path` is `folder` or lies below it, by their text alone. The empty folder holds all. */
bool file_is_within(const char *path, const char *folder);
bool file_is_within_any(const char *path, const struct strvec *folders);
bool file_holds_any(const char *folder, const struct strvec *paths);

/* The first place in `text`, from `from` on, where `folder` is a path or the start of one, as in
 * "-I/folder/include" or "/folder:/work"; or NULL. */
const char *file_find_mention(const char *text, const char *from, const char *folder);

/* Puts `to` for each mention of the folder `from` in a text from malloc(), which may be NULL. The
 * second does that in each of a list. They return whether there was any. */
bool file_move_mentions(char **text, const char *from, const char *to);
bool file_move_all_mentions(const struct strvec *texts, const char *from, const char *to);

/* Equal for two processes of one kernel that see the same thing at `path`. The caller frees it. */
char *file_identity(const char *path);

/* 0 if it is not open. */
ino_t fd_inode(int fd);

/* One of struct stat's times, in nanoseconds; and the present one. */
uint64_t file_time(struct timespec time);
uint64_t file_time_now(void);

/* Files get their times from a clock that lags. This sleeps, for a few milliseconds at most, until
 * a file that changes gets a later one than `time`. */
void file_await_time(uint64_t time);

/* Pushes the paths that match a shell pattern, sorted. */
void file_glob(struct strvec *paths, const char *pattern_format, ...) PRINTF_LIKE(2);

/* The first program called `name` in the colon-separated `path_list` (which may be NULL), or
 * NULL. The caller frees it. */
char *file_find_program(const char *name, const char *path_list);

/* Makes the missing folders on the way to the file `path`, as far as it can. */
void file_make_parents(const char *path, mode_t mode);

/* Removes a folder with all in it, as far as it can. Follows no link. */
void file_remove_tree(const char *path);

#endif
