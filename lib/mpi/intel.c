/* Intel MPI's version and settings, as of 2021.17. */
#include "intel.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "install_files.h"
#include "suggest.h"

bool intel_is(const struct mpi_install *install)
{
    return install->daemon && text_equal(basename(install->daemon), INTEL_DAEMON);
}

char *intel_describe(struct mpi_install *install)
{
    static const struct install_place places[] = {{INSTALL_HEADER, "include"}, {0}};

    /* Its mpirun is a script that adapts to batch systems, and runs the mpiexec.hydra on PATH. */
    char *hydra = file_find_program("mpiexec.hydra", install->bindir);
    if (hydra) {
        free(install->mpirun);
        install->mpirun = hydra;
    }
    install->major = 2019; /* the first with this Hydra; it keeps MPICH's nodes out of the job */
    AUTO_FREE char *header = install_header(install, places, "mpi.h");
    AUTO_FREE char *version = install_macro(header, "I_MPI_VERSION");
    return xformat("Intel MPI%s%s (%s)", version ? " " : "", version ? version : "",
                   install->mpirun);
}

void intel_settings(const struct mpi_node_context *node, struct strvec *changes)
{
    /* Has mpiexec start every daemon itself. From 17 hosts on, daemons would start each other. */
    strvec_push(changes, "I_MPI_HYDRA_BRANCH_COUNT=0");
    /* Switches off Hydra's own pinning, which would reach only the proxies. */
    mpi_suggest(node, changes, "I_MPI_PIN", "off");
    AUTO_FREE char *range = xformat("%d:%d", node->ports.first, node->ports.last);
    if (node->ports.first > 0)
        mpi_suggest(node, changes, "I_MPI_PORT_RANGE", range);
}
