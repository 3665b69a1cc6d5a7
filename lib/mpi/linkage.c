/* Tells an MPI by its library. The name alone is not enough: libmpi.so.12 is both MPICH's and Open
 * MPI 1.10's, and libmpi.so.0 both MVAPICH 4.1's and that of an Open MPI built from git. */
#include "mpi/linkage.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/elf.h"
#include "base/text.h"
#include "descriptor.h"

static char *all_library_names(void)
{
    struct strbuf patterns = {0};
    strbuf_adds(&patterns, "libmpi.so.*");
    for (size_t i = 0; mpi_descriptors[i]; i++)
        strbuf_addf(&patterns, "|%s", mpi_descriptors[i]->layout->library_names);
    return strbuf_detach(&patterns);
}

static bool needs_any(const struct elf_needs *needs, const char *patterns)
{
    for (size_t i = 0; patterns && i < needs->libraries.count; i++)
        if (text_matches(needs->libraries.items[i], patterns))
            return true;
    return false;
}

static const struct mpi_descriptor *identify(const struct library *library)
{
    AUTO(elf_needs_release) struct elf_needs needs = {0};
    if (library->path)
        elf_read_needs(library->path, &needs);
    for (size_t i = 0; mpi_descriptors[i]; i++)
        if (needs_any(&needs, mpi_descriptors[i]->layout->core_libraries))
            return mpi_descriptors[i];
    for (size_t i = 0; mpi_descriptors[i]; i++)
        if (text_matches(basename(library->name), mpi_descriptors[i]->layout->library_names))
            return mpi_descriptors[i];
    return NULL;
}

/* The bindings for C++ and Fortran need the library for C, which alone shows how it was built. */
static bool takes_other_launchers(const struct mpi_layout *layout, const char *path,
                                  const struct loader_search *search)
{
    AUTO(elf_needs_release) struct elf_needs needs = {0};
    AUTO(library_release) struct library inner = {0};
    if (!layout->foreign_clients || !path || !elf_read_needs(path, &needs))
        return false;
    if (needs_any(&needs, layout->foreign_clients))
        return true;
    return needs_any(&needs, layout->library_names) &&
           loader_find(&inner, path, layout->foreign_clients, search);
}

bool mpi_linkage_read(struct mpi_linkage *linkage, const char *program,
                      const struct loader_search *search)
{
    AUTO_FREE char *patterns = all_library_names();
    const struct mpi_descriptor *mpi = loader_find(&linkage->library, program, patterns, search)
                                           ? identify(&linkage->library)
                                           : NULL;
    if (!mpi || takes_other_launchers(mpi->layout, linkage->library.path, search)) {
        mpi_linkage_release(linkage);
        return false;
    }
    linkage->kind = mpi->kind;
    return true;
}

bool mpi_linkage_is_within(const struct mpi_linkage *linkage, const struct mpi_install *install)
{
    AUTO_FREE char *real = linkage->library.path ? realpath(linkage->library.path, NULL) : NULL;
    const char *below = real && install->prefix ? text_after(real, install->prefix) : NULL;
    return linkage->kind == install->kind && below && text_after(below, "/lib");
}

void mpi_linkage_release(struct mpi_linkage *linkage)
{
    library_release(&linkage->library);
    *linkage = (struct mpi_linkage){0};
}
