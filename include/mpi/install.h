/* Finding an MPI and learning what it is, from its files rather than by running it. */
#ifndef MPI_INSTALL_H
#define MPI_INSTALL_H

#include "base/strvec.h"
#include "base/wire.h"

/* Each kind between AUTO and NONE has a descriptor in lib/mpi. */
enum mpi_kind { MPI_KIND_AUTO, MPI_KIND_OPENMPI, MPI_KIND_MPICH, MPI_KIND_NONE };

/* Where to look, in order. Any of the strings may be NULL. */
struct mpi_search {
    enum mpi_kind kind;
    const char *prefix;            /* --mpi-prefix; it is an error if it holds no MPI */
    const struct strvec *env;      /* for OPENMPI_INSTALL_PATH and, after the knob, PATH */
    const char *path_before_setup; /* what PATH has gained since then comes before the knob */
    const char *knob;              /* HTCondor's OPENMPI_INSTALL_PATH */
};

/* Start it as {0}. For MPI_KIND_NONE only `kind` is set. */
struct mpi_install {
    enum mpi_kind kind;
    int major;         /* for Open MPI: 4 runs on ORTE, 5 on PRRTE */
    char *description; /* "Open MPI 4.1.6 (/usr/bin/mpirun)" */
    char *mpirun;      /* absolute paths, all */
    char *daemon;      /* orted, prted or hydra_pmi_proxy */
    char *mpicc;       /* NULL if there is none */
    char *bindir;
    char *libdir; /* NULL where the dynamic linker looks anyway */
    char *prefix;
    struct strvec env; /* what its programs need on this node: OPAL_PREFIX for a moved copy */
};

int mpi_install_find(struct mpi_install *install, const struct mpi_search *search,
                     struct error *error);
void mpi_install_wire(struct wire *wire, struct mpi_install *install);
void mpi_install_release(struct mpi_install *install);

#endif
