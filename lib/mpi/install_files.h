/* Finding and reading the files of an MPI install. Distributions scatter them, so each MPI has a
 * table of the places where they may be. */
#ifndef MPI_INSTALL_FILES_H
#define MPI_INSTALL_FILES_H

#include "mpi/install.h"

enum install_part { INSTALL_HEADER, INSTALL_LIBRARY, INSTALL_COMPONENT, INSTALL_CONFIG };

/* A folder that may hold one part, as a shell pattern below the prefix. A table of them ends with a
 * NULL directory. Debian's come first, since its /usr/lib also has links to another MPI. */
struct install_place {
    enum install_part part;
    const char *directory;
};

/* The first file that matches the shell pattern `name`, or NULL. The caller frees it. */
char *install_file(const struct mpi_install *install, const struct install_place *places,
                   enum install_part part, const char *name);

/* Whether the library `name`, or for want of it `other_name`, holds a text. The names are exact,
 * since a pattern would have all of /usr/lib listed. */
bool install_library_mentions(const struct mpi_install *install, const struct install_place *places,
                              const char *name, const char *other_name, const char *text);

/* The same, but returns the library's path, which the caller frees, or NULL. */
char *install_find_library_with(const struct mpi_install *install,
                                const struct install_place *places, const char *name,
                                const char *other_name, const char *text);

/* The text of one of its headers, empty if there is none; and the value of a macro in such a text,
 * without quotes, or NULL. The caller frees both. */
char *install_header(const struct mpi_install *install, const struct install_place *places,
                     const char *name);
char *install_macro(const char *header, const char *macro);

/* Whether a file, which may be NULL, holds these bytes. */
bool install_file_holds(const char *path, const char *bytes, size_t length);
bool install_file_mentions(const char *path, const char *text);

#endif
