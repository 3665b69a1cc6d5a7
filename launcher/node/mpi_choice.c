/* A program that runs under the mpirun of another MPI than its own does not fail: each of its ranks
 * takes itself for a job of one. So the program's library guides the search for an MPI. */
#include "node/mpi_choice.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"

static char *describe_need(const struct command_facts *command)
{
    const struct mpi_linkage *own = &command->mpi;
    return xformat("%s needs %s's %s", basename(command->program), mpi_kind_name(own->kind),
                   own->path ? own->path : own->name);
}

char *mpi_choice_find_mismatch(const struct step_context *step, const struct command_facts *command,
                               bool *is_fatal)
{
    const struct mpi_install *install = &step->resources.install;
    const struct mpi_linkage *own = &command->mpi;
    const bool has_install = install->kind != MPI_KIND_UNKNOWN;
    const enum mpi_kind served = has_install ? install->kind : step->options.mpi;
    if (!own->kind || !served || served == MPI_KIND_NONE)
        return NULL;
    AUTO_FREE char *need = describe_need(command);
    *is_fatal = served != own->kind;
    if (*is_fatal && step->options.mpi != MPI_KIND_AUTO)
        return xformat("%s, so served as %s each rank would run alone; leave out --mpi", need,
                       mpi_kind_name(served));
    if (*is_fatal)
        return xformat("%s, so under %s each rank would run alone; name the program's own MPI with "
                       "--mpi-prefix, or build it with this one's mpicc",
                       need, install->description);
    if (step->mpi_source != MPI_FROM_USER || !has_install || own->is_systems ||
        mpi_linkage_is_within(own, install))
        return NULL;
    return xformat("%s, which is not part of %s; if it fails to start, name its own MPI with "
                   "--mpi-prefix",
                   need, install->description);
}

/* The second search is made only where someone will read the note. */
static void note_choice(struct step_context *step, const struct command_facts *command,
                        struct mpi_search search)
{
    const struct options *options = &step->options;
    const struct mpi_install *install = &step->resources.install;
    if (!options->report && !options->json && !options->dry_run && !options->svg)
        return;
    AUTO(mpi_install_release) struct mpi_install usual = {0};
    search.linkage = NULL;
    mpi_install_find(&usual, &search, NULL, &(struct error){0});
    if (usual.daemon && strcmp(usual.daemon, install->daemon) == 0)
        return;
    AUTO_FREE char *need = describe_need(command);
    strvec_pushf(&step->resources.notes,
                 "%s, so that MPI is used%s%s; --mpi-prefix overrides that.", need,
                 usual.daemon ? ", and not " : "", usual.daemon ? usual.description : "");
}

static bool loads_unaided(const struct step_context *step, const struct command_facts *command)
{
    const struct mpi_install *install = &step->resources.install;
    const bool is_moved = install->env.count > 0;
    bool lacks_any = false;
    for (size_t i = 0; i < command->libraries.count; i++)
        lacks_any |= !loader_path(command->libraries.items[i]);
    return step->mpi_source == MPI_FROM_PROGRAM && !is_moved && !lacks_any &&
           mpi_linkage_is_within(&command->mpi, install);
}

/* LD_LIBRARY_PATH outranks a DT_RUNPATH. So where the MPI's folder has a library of the same name
 * as one of the program's own, the program's folder has to go before it. */
static void keep_own_folders_ahead(struct step_context *step, const struct command_facts *command)
{
    for (size_t i = 0; command->mpi.kind && i < command->libraries.count; i++) {
        const char *path = loader_path(command->libraries.items[i]);
        if (!path || loader_is_systems(path) ||
            !file_exists("%s/%s", step->resources.install.libdir, basename(path)))
            continue;
        AUTO_FREE char *folder = xstrndup(path, (size_t)(strrchr(path, '/') - path));
        AUTO_FREE char *real = realpath(folder, NULL);
        if (real && !file_exists("%s/%s", real, command->mpi.name))
            strvec_push_unique(&step->library_folders, real);
    }
}

/* An MPI's folder may hold much else, such as conda's libstdc++, so it is left out where the
 * program has led to it, and does without it. */
static void choose_library_folders(struct step_context *step, const struct command_facts *command)
{
    if (!step->resources.install.libdir || loads_unaided(step, command))
        return;
    keep_own_folders_ahead(step, command);
    strvec_push(&step->library_folders, step->resources.install.libdir);
}

/* Whether the ranks can do without any MPI of this node's, as in a container. */
static bool brings_its_own(const struct options *options, const struct mpi_linkage *own)
{
    return options->launch != LAUNCH_MPIRUN && !options->check && (!own->kind || own->path);
}

int mpi_choice_make(struct step_context *step, const struct command_facts *command,
                    struct error *error)
{
    const struct mpi_linkage *own = &command->mpi;
    const struct mpi_search search = {
        .kind = step->options.mpi,
        .prefix = step->options.mpi_prefix,
        .env = &step->env,
        .path_before_setup = step->local->path_before_setup,
        .linkage = own->kind ? own : NULL,
        .knob = env_get_nonempty(&step->local->knobs.values, "OPENMPI_INSTALL_PATH"),
        .trusts_default_knob = step->local->slot.moved_from != NULL,
    };
    struct mpi_finding finding = {.notes = &step->resources.notes};
    struct mpi_install *install = &step->resources.install;
    const bool is_found = mpi_install_find(install, &search, &finding, error) == 0;
    const bool is_foreign = is_found && own->kind && finding.source == MPI_FROM_HOST &&
                            step->options.mpi == MPI_KIND_AUTO && install->kind != own->kind;
    step->mpi_source = finding.source;
    if ((finding.is_absent || is_foreign) && brings_its_own(&step->options, own)) {
        if (!is_found && !step->resources.in_container)
            strvec_push(&step->resources.notes, error->text);
        *error = (struct error){0};
        mpi_install_release(install);
        install->kind = MPI_KIND_UNKNOWN;
        return 0;
    }
    if (!is_found)
        return -1;
    if (own->kind && finding.source != MPI_FROM_USER)
        note_choice(step, command, search);
    choose_library_folders(step, command);
    return 0;
}
