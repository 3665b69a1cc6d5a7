/* Finding an MPI and learning what it is, from its files rather than by running it. */
#ifndef MPI_INSTALL_H
#define MPI_INSTALL_H

#include "base/strvec.h"
#include "base/wire.h"

/* Each kind between AUTO and NONE has a descriptor in lib/mpi. UNKNOWN is whichever the program
 * brings, to a node that has no mpirun for it. */
enum mpi_kind {
    MPI_KIND_AUTO,
    MPI_KIND_OPENMPI,
    MPI_KIND_MPICH,
    MPI_KIND_NONE,
    MPI_KIND_UNKNOWN,
};

struct mpi_linkage;

/* Where to look, in order. Any of the pointers but `env` may be NULL. */
struct mpi_search {
    enum mpi_kind kind;
    const char *prefix;            /* --mpi-prefix; it is an error if it holds no MPI */
    const struct strvec *env;      /* for OPENMPI_INSTALL_PATH and, after the knob, PATH */
    const char *path_before_setup; /* what PATH has gained since then comes next */

    /* The program's own. The install in which its run path or LD_LIBRARY_PATH finds the library
     * comes next, and in the later places its kind is preferred. */
    const struct mpi_linkage *linkage;

    /* HTCondor's OPENMPI_INSTALL_PATH. Its built-in value is nobody's choice, and comes after PATH
     * unless it is trusted. */
    const char *knob;
    bool trusts_default_knob;
};

/* What has led to an install. */
enum mpi_source { MPI_FROM_USER, MPI_FROM_PROGRAM, MPI_FROM_HOST };

/* How a search went. */
struct mpi_finding {
    struct strvec *notes; /* borrowed; gets one if an mpirun of no use was passed over */
    enum mpi_source source;
    bool is_absent; /* it has failed, but nobody had named a prefix */
};

/* Start it as {0}. For MPI_KIND_NONE and MPI_KIND_UNKNOWN only `kind` is set. */
struct mpi_install {
    enum mpi_kind kind;
    int major;         /* for Open MPI: 4 runs on ORTE, later ones on PRRTE */
    char *description; /* "Open MPI 4.1.6 (/usr/bin/mpirun)" */
    char *mpirun;      /* absolute paths, all */
    char *daemon;      /* such as orted, prted or hydra_pmi_proxy */
    char *mpicc;       /* NULL if there is none */
    char *bindir;
    char *libdir; /* NULL where the dynamic linker looks anyway */
    char *prefix;
    struct strvec env; /* what its programs need on this node: OPAL_PREFIX for a moved copy */
};

/* "Open MPI"; "MPI" for a kind without a descriptor. */
const char *mpi_kind_name(enum mpi_kind kind);

/* `finding` may be NULL. */
int mpi_install_find(struct mpi_install *install, const struct mpi_search *search,
                     struct mpi_finding *finding, struct error *error);
void mpi_install_wire(struct wire *wire, struct mpi_install *install);
void mpi_install_release(struct mpi_install *install);

#endif
