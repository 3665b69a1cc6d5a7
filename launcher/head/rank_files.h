/* The files that a job's ranks write their output to, all on the head, so that they are in one
 * place and come home with node 0's. A file is emptied when the job first writes to it. After that
 * it is appended to, so neither ranks nor steps that share a file lose anything. */
#ifndef HEAD_RANK_FILES_H
#define HEAD_RANK_FILES_H

#include <stdbool.h>
#include <sys/types.h>

#include "proto/messages.h"

/* Start it as {0}. */
struct rank_files {
    void *tree;
    void *names;
};

/* Whose line a file or a stream ends in the middle of. */
struct open_line {
    bool exists;
    struct speaker speaker;
    int stream;
};

/* Creates the file and its folders if need be. *line lasts as long as `files`. */
int rank_files_open(struct rank_files *files, const char *path, mode_t umask,
                    struct open_line **line, struct error *error);

/* Writes to what the above has returned, and closes it. */
int rank_files_append(int fd, const char *path, const struct strbuf *bytes, struct error *error);

void rank_files_release(struct rank_files *files);

#endif
