/* Finding the program that a user named. */
#ifndef RANKS_PROGRAM_H
#define RANKS_PROGRAM_H

#include "base/strvec.h"

/* Everything is borrowed. */
struct program_search {
    const char *directory; /* where it will run */
    const char *origin;    /* the node's own working directory */
    const struct strvec *env;
};

/* Returns an absolute path for the caller to free, or NULL with status 126 or 127. A file in the
 * sandbox is given its x bit. */
char *program_find(const char *name, const struct program_search *search, struct error *error);

/* Only looks, and unless `executable` also takes a file without an x bit. */
char *program_locate(const char *name, const struct program_search *search, bool executable);

#endif
