/* Where an MPI keeps its files. Distributions scatter them; this is the one list of the places. */
#ifndef MPI_INSTALL_FILES_H
#define MPI_INSTALL_FILES_H

#include "mpi/install.h"

enum install_part { INSTALL_HEADER, INSTALL_LIBRARY, INSTALL_COMPONENT, INSTALL_CONFIG };

/* The first file that matches the shell pattern `name`, or NULL. The caller frees it. */
char *install_file(const struct mpi_install *install, enum install_part part, const char *name);

/* The text of one of its headers, empty if there is none; and the value of a macro in such a text,
 * without quotes, or NULL. The caller frees both. */
char *install_header(const struct mpi_install *install, const char *name);
char *install_macro(const char *header, const char *macro);

/* Whether a file, which may be NULL, holds these bytes. */
bool install_file_holds(const char *path, const char *bytes, size_t length);
bool install_file_mentions(const char *path, const char *text);

#endif
