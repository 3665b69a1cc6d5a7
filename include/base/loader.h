/* The libraries that a program gets when it starts. glibc's dynamic loader is asked, as by ldd, and
 * runs none of the program's code for that. What a program opens with dlopen() is not listed. */
#ifndef BASE_LOADER_H
#define BASE_LOADER_H

#include "base/elf.h"

/* Having a library from one of these is nobody's choice. */
#define SYSTEM_LIBDIRS                                                                             \
    "/lib|/lib64|/usr/lib|/usr/lib64|/lib/*-linux-gnu|/usr/lib/*-linux-gnu|/usr/local/lib|"        \
    "/usr/local/lib64"

/* Everything is borrowed, and may be NULL. */
struct loader_search {
    const char *library_path; /* LD_LIBRARY_PATH */
    const char *directory;    /* the working directory, for relative entries */
};

/* Pushes "NAME=PATH" for each library of a program or of another library, in the order of loading.
 * The path of a missing one is empty. There are none for a file that needs only the compilers' own
 * libraries, or that has another loader than glibc's. */
void loader_list(struct strvec *libraries, const char *object, const struct loader_search *search);

/* Whether a file needs a library besides the compilers' own and those that match `patterns`. */
bool loader_needs_others(const struct elf_needs *needs, const char *patterns);

/* The first entry whose name matches `patterns`, as in text_matches(); or NULL. */
const char *loader_find(const struct strvec *libraries, const char *patterns);

/* The path in such an entry; NULL if the library is missing, or the entry NULL. */
const char *loader_path(const char *entry);

/* That entry of an installed file, whose list is remembered for as long as the file is unchanged.
 * The result lasts until the next call. */
const char *loader_find_installed(const char *object, const char *patterns,
                                  const char *library_path);

/* Whether the path is that of a file in one of the SYSTEM_LIBDIRS. */
bool loader_is_systems(const char *path);

#endif
