/* Walks the lines of a text file, however an editor saved it. */
#ifndef CONDOR_LINES_H
#define CONDOR_LINES_H

#include <stddef.h>

#include "base/error.h"

#define AUTO_LINES __attribute__((cleanup(lines_release)))

/* Start it as {0}. */
struct lines {
    char *text;
    char *rest;
    int number; /* of the line that was returned last */
};

/* Copies `text`. Fails if it is not text, or if a line is over the limit. */
int lines_open(struct lines *lines, const char *file_name, const char *text, size_t length,
               struct error *error);

/* The next line that is neither blank nor a # comment, trimmed; or NULL. It may be changed. */
char *lines_next(struct lines *lines);

void lines_release(struct lines *lines);

#endif
