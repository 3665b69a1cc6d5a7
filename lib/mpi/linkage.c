/* Tells an MPI by its libraries. The name alone is not enough: libmpi.so.12 is both MPICH's and
 * Open MPI 1.10's, and libmpi_abi.so.1 is that of any MPI with the standard ABI. */
#include "mpi/linkage.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/elf.h"
#include "base/env.h"
#include "base/text.h"
#include "descriptor.h"

/* Fortran's names are these with a suffix. */
static const char *const SPAWNING_CALLS[] = {"MPI_Comm_spawn", NULL};
static const char *const DYNAMIC_CALLS[] = {
    "MPI_Comm_spawn",   "MPI_Comm_connect", "MPI_Comm_accept",  "MPI_Comm_join",
    "MPI_Publish_name", "MPI_Lookup_name",  "PMPI_Comm_spawn",  "PMPI_Comm_connect",
    "PMPI_Comm_accept", "PMPI_Comm_join",   "PMPI_Lookup_name", NULL};

static char *all_library_names(void)
{
    struct strbuf patterns = {0};
    strbuf_adds(&patterns, "libmpi.so.*");
    for (size_t i = 0; mpi_descriptors[i]; i++)
        strbuf_addf(&patterns, "|%s", mpi_descriptors[i]->layout->library_names);
    return strbuf_detach(&patterns);
}

static const struct mpi_descriptor *identify(const char *name, const struct strvec *libraries)
{
    for (size_t i = 0; mpi_descriptors[i]; i++) {
        const char *core = mpi_descriptors[i]->layout->core_libraries;
        if (core && loader_find(libraries, core))
            return mpi_descriptors[i];
    }
    for (size_t i = 0; mpi_descriptors[i]; i++)
        if (text_matches(name, mpi_descriptors[i]->layout->library_names))
            return mpi_descriptors[i];
    return NULL;
}

bool mpi_linkage_read(struct mpi_linkage *linkage, const struct strvec *libraries)
{
    AUTO_FREE char *patterns = all_library_names();
    const char *entry = loader_find(libraries, patterns);
    AUTO_FREE char *name = entry ? env_name_of(entry) : NULL;
    const struct mpi_descriptor *mpi = name ? identify(name, libraries) : NULL;
    const char *foreign = mpi ? mpi->layout->foreign_clients : NULL;
    if (!mpi || (foreign && loader_find(libraries, foreign)))
        return false;
    const char *path = loader_path(entry);
    *linkage = (struct mpi_linkage){mpi->kind, xstrdup(name), xstrdup(path),
                                    !path || loader_is_systems(path)};
    return true;
}

bool mpi_linkage_is_within(const struct mpi_linkage *linkage, const struct mpi_install *install)
{
    AUTO_FREE char *real = linkage->path ? realpath(linkage->path, NULL) : NULL;
    const char *below = real && install->prefix ? text_after(real, install->prefix) : NULL;
    return linkage->kind == install->kind && below && text_after(below, "/lib");
}

void mpi_linkage_release(struct mpi_linkage *linkage)
{
    free(linkage->name);
    free(linkage->path);
    *linkage = (struct mpi_linkage){0};
}

bool mpi_program_spawns(const char *program)
{
    return elf_imports(program, SPAWNING_CALLS);
}

/* An MPI's own bindings import every call, whether the program uses it or not. A program that needs
 * only those has no other libraries than the MPI's. */
bool mpi_program_is_dynamic(const char *program, const struct strvec *libraries)
{
    AUTO_FREE char *mpis_own = all_library_names();
    bool is_dynamic = elf_imports(program, DYNAMIC_CALLS);
    AUTO(elf_needs_release) struct elf_needs needs = {0};
    const bool has_own = elf_read_needs(program, &needs) && loader_needs_others(&needs, mpis_own);
    for (size_t i = 0; has_own && i < libraries->count && !is_dynamic; i++) {
        AUTO_FREE char *name = env_name_of(libraries->items[i]);
        const char *path = loader_path(libraries->items[i]);
        is_dynamic = path && !text_matches(name, mpis_own) && elf_imports(path, DYNAMIC_CALLS);
    }
    return is_dynamic;
}
