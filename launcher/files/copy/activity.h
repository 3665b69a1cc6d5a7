/* Who has read and written what in a folder, and when. The files themselves cannot tell that.
 *
 * It rests on inotify, which sees only this host, and has limits. Where it has missed something,
 * `is_complete` says so, and a scan then assumes the worst. */
#ifndef FILES_COPY_ACTIVITY_H
#define FILES_COPY_ACTIVITY_H

#include <stdbool.h>

#include "base/table.h"

/* What has happened to one file since the last scan. */
struct use {
    char *path;
    uint32_t events;      /* inotify's */
    uint64_t changed_at;  /* first */
    uint64_t read_old_at; /* last, before that */
    uint64_t read_at;     /* last, after it */
    uint64_t last_at;     /* of any event */
    struct use *next;
};

/* Start it as {.fd = -1}. */
struct activity {
    int fd;
    struct table folders;
    void *index; /* of the uses, by path */
    struct use *uses;
    bool is_complete;
    bool has_changes;
    char *written_file; /* the first of activity_watch_file()'s that was written; or NULL */
};

/* Before a folder is read, or when it is made. The top is "". */
void activity_watch(struct activity *activity, const char *path);

/* Follows a file through all the names that it may get, and notes only that it is written. */
void activity_watch_file(struct activity *activity, const char *path);

/* Takes in what has happened. `own_path`, unless NULL, is one that the keeper itself has used since
 * the last call, so no use of it is noted. If a process has changed it too, a scan finds that. */
void activity_read(struct activity *activity, const char *own_path);

/* NULL if nothing has happened to it. */
const struct use *activity_find(const struct activity *activity, const char *path);

void activity_forget_uses(struct activity *activity);

#endif
