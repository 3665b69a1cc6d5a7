/* Where glibc's dynamic loader would find a library that a program needs, itself or through other
 * libraries. Nothing is run or loaded. What a program opens with dlopen() is not seen. */
#ifndef BASE_LOADER_H
#define BASE_LOADER_H

#include <stdbool.h>

/* Everything is borrowed, and may be NULL. */
struct loader_search {
    const char *library_path; /* LD_LIBRARY_PATH */
    const char *directory;    /* the working directory, for relative entries */
    const char *root;         /* goes before /etc/ld.so.cache and the system's folders; for tests */
};

/* In the order in which the loader looks. */
enum library_source {
    LIBRARY_IN_RPATH, /* or named by its path; LD_LIBRARY_PATH cannot override either */
    LIBRARY_IN_LIBRARY_PATH,
    LIBRARY_IN_RUNPATH,
    LIBRARY_IN_SYSTEM, /* /etc/ld.so.cache, or a default folder */
    LIBRARY_MISSING,
};

/* Start it as {0}. */
struct library {
    char *name; /* as it is asked for: "libmpi.so.40" */
    char *path; /* with its links unresolved; NULL if it is missing */
    enum library_source source;
};

/* Looks at the libraries that the program or library `object` needs, in the order of loading, for
 * the first whose name matches `patterns`, as in text_matches(). Returns false if none does. */
bool loader_find(struct library *library, const char *object, const char *patterns,
                 const struct loader_search *search);

/* Whether every library that `object` needs would be found. */
bool loader_finds_all(const char *object, const struct loader_search *search);

void library_release(struct library *library);

#endif
