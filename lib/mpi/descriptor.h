/* All that differs between MPIs, as one struct for each.
 *
 * The shared files of lib/mpi (install.c, linkage.c, fabric.c, transport*.c, dialect.c, runtime.c,
 * direct.c)
 * name no MPI: they ask its descriptor. An MPI's own files define the descriptor, and may call only
 * the helpers below them (install_files.h, transport_settings.h, rules.h, suggest.h and
 * map.h), none of which looks a descriptor up.
 *
 * A member is required unless its comment says that it may be NULL. */
#ifndef MPI_DESCRIPTOR_H
#define MPI_DESCRIPTOR_H

#include "install_files.h"
#include "mpi/direct.h"

struct decision;
struct isolation;
struct reading;
struct rule;

/* One of the run-time systems to which an MPI's mpirun can belong. */
struct mpirun_variant {
    int major;           /* becomes that of struct mpi_install */
    const char *program; /* what mpirun is a link to */
    const char *marker;  /* a string in that program, for a copy that has lost its links */
    const char *daemon;

    /* Finds a daemon that need not be that one beside mpirun, whose path has no links. The caller
     * frees the result. May be NULL. */
    char *(*find_daemon)(const char *mpirun, const char *bindir, const struct strvec *env);
};

/* How an MPI is found (install.c), and how its files show what it can do (fabric.c). */
struct mpi_layout {
    const struct mpirun_variant *variants; /* ends with a NULL program */
    const char *const *mpirun_names;       /* besides mpirun and mpiexec; ends with NULL */
    const char *const *usual_bindirs;      /* shell patterns, tried after PATH; ends with NULL */
    const struct install_place *places;
    const char *mpicc;           /* Debian's name for it, since plain mpicc may be another MPI's */
    const char *prefix_variable; /* by which a user names the prefix; may be NULL */

    /* Patterns of libraries: those that a program is linked with; those that only this MPI's need
     * in turn; and those with which another MPI's mpirun can start it. The last two may be NULL. */
    const char *library_names;
    const char *core_libraries;
    const char *foreign_clients;

    /* Returns the text for install->description, and may correct its major and mpirun. */
    char *(*describe)(struct mpi_install *install);

    /* Sets install->env for a copy that was moved from where it was built. May be NULL. */
    void (*relocate)(struct mpi_install *install);

    /* Whether it was built for ROCm if `amd`, and otherwise for CUDA. */
    bool (*is_gpu_aware)(const struct mpi_install *install, bool amd);
};

/* An MPI's part in fabric_survey() and transport_decide(), in the order of the calls. Any may be
 * NULL. */
struct mpi_transport_hooks {
    /* The file of the MPI that calls UCX, or NULL if it was built without. The caller frees it. */
    char *(*find_ucx_client)(const struct mpi_install *install);

    /* Adds the features that depend on how it was built. `amd` is as for is_gpu_aware(). */
    void (*survey)(struct fabric *fabric, const struct mpi_install *install, bool amd);

    /* Switches off what cannot work between slots that are isolated from each other. */
    void (*isolate)(struct decision *decision, const struct isolation *isolation);

    /* Makes the settings that follow from the hosts' adapters. */
    void (*choose_network)(struct decision *decision);

    /* Makes the settings for GPU buffers, in a job with GPUs, and fills in the decision's fields
     * about them. Under --gpudirect off, UCX and NCCL have been told already. */
    void (*choose_gpu_path)(struct decision *decision);

    /* Makes the settings that only shorten start-up. */
    void (*shorten_start)(struct decision *decision);

    /* Completes decision->forecast, and sees that decision->reasons has at least one. */
    void (*forecast)(struct decision *decision);
};

/* An MPI's part of mpi/direct.h. */
struct mpi_direct {
    enum mpi_protocol protocol;
    bool is_default;
    const char *mpirun_settings; /* patterns of the "NAME=value" that only its mpirun carries out */
    void (*settings)(const struct mpi_node_context *node, struct strvec *changes);
    void (*export_rank)(const struct mpi_rank *rank, struct strvec *changes);
    bool (*describe_abort)(int rank, int code, struct error *error);
};

struct mpi_descriptor {
    enum mpi_kind kind;
    const char *name;         /* "Open MPI" */
    const char *mpirun_title; /* its part of the message "mpirun is neither ... nor ..." */

    const struct mpi_layout *layout;
    const struct mpi_transport_hooks *transport;
    const struct mpi_runtime *runtime;
    const struct mpi_direct *direct;

    /* Patterns, as for text_matches(). */
    const char *daemon_names;      /* the programs that mpirun may ask its agent to start */
    const char *rank_variables;    /* what its mpirun sets in a rank, besides PMI's and PMIx's */
    const char *setting_variables; /* those by which a user tunes it */

    /* The option with which a daemon would leave its parent. May be NULL. */
    const char *detach_option;

    /* Whether GPU support is one switch for all ranks, so that nodes without GPUs need it too. */
    bool gpu_support_is_job_wide;

    /* Adds the settings in its configuration files to `fabric`. May be NULL. */
    void (*survey_settings)(struct fabric *fabric, const struct mpi_install *install,
                            const struct strvec *env);

    /* Its part of mpirun_request_read(); see rules.h. */
    int (*read_request)(struct reading *reading, struct error *error);

    /* Its part of mpi_drop_local_parameters(). It is given the arguments of any MPI's daemon, and
     * must touch only options that are its own. May be NULL. */
    void (*drop_local_parameters)(struct strvec *arguments, const struct strvec *settings);
};

extern const struct mpi_descriptor openmpi_descriptor, mpich_descriptor;

/* Every MPI, in the order in which they are looked for. It ends with NULL. */
extern const struct mpi_descriptor *const mpi_descriptors[];

/* NULL for MPI_KIND_AUTO, MPI_KIND_NONE and MPI_KIND_UNKNOWN. */
const struct mpi_descriptor *mpi_descriptor_of(enum mpi_kind kind);

#endif
