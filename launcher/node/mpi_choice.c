/* A program that runs under the mpirun of another MPI than its own does not fail: each of its ranks
 * takes itself for a job of one. So the program's library guides the search for an MPI, and a
 * choice that does not suit it is reported. */
#include "node/mpi_choice.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/elf.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "mpi/linkage.h"

/* The first of a command's programs that needs an MPI. */
struct own_mpi {
    const struct command_program *program; /* or NULL */
    struct mpi_linkage linkage;
};

static void own_mpi_release(struct own_mpi *own)
{
    mpi_linkage_release(&own->linkage);
    own->program = NULL;
}

static struct loader_search loader_search_of(const struct step_context *step,
                                             const struct command_program *program)
{
    return (struct loader_search){program->library_path, step->directory};
}

static bool is_in_system_folder(const char *path)
{
    AUTO_FREE char *folder = xstrndup(path, (size_t)(basename(path) - path - 1));
    return text_matches(folder, SYSTEM_LIBDIRS);
}

/* Finds none where the files here may not be what the ranks load: in a container, behind a library
 * that translates between MPIs, or in a script that has programs for several. */
static void find_own_mpi(struct own_mpi *own, const struct step_context *step,
                         const struct command_traits *command)
{
    const char *preloaded = env_get(&step->env, "LD_PRELOAD");
    if (step->options.mpi == MPI_KIND_NONE || step->resources.in_container ||
        (preloaded && strstr(preloaded, "mpi")))
        return;
    for (size_t i = 0; i < command->program_count; i++) {
        const struct loader_search search = loader_search_of(step, &command->programs[i]);
        struct own_mpi next = {&command->programs[i]};
        if (!mpi_linkage_read(&next.linkage, next.program->path, &search))
            continue;
        struct library *library = &next.linkage.library;
        if (library->source == LIBRARY_IN_LIBRARY_PATH && is_in_system_folder(library->path))
            library->source = LIBRARY_IN_SYSTEM;
        if (!own->program) {
            *own = next;
            continue;
        }
        const bool agrees = next.linkage.kind == own->linkage.kind;
        own_mpi_release(&next);
        if (!agrees) {
            own_mpi_release(own);
            return;
        }
    }
}

static char *describe_need(const struct own_mpi *own)
{
    const struct library *library = &own->linkage.library;
    return xformat("%s needs %s's %s", basename(own->program->path),
                   mpi_kind_name(own->linkage.kind), library->path ? library->path : library->name);
}

/* Whether the launcher's LD_LIBRARY_PATH can no longer replace the library. */
static bool is_pinned(const struct library *library)
{
    return library->source <= LIBRARY_IN_LIBRARY_PATH;
}

static void judge(struct step_context *step, const struct command_traits *command,
                  const struct own_mpi *own, bool is_named, struct mpi_mismatch *mismatch)
{
    const struct mpi_install *install = &step->resources.install;
    const struct library *library = &own->linkage.library;
    AUTO_FREE char *need = describe_need(own);
    if (!is_pinned(library) && install->libdir &&
        file_exists("%s/%s", install->libdir, library->name))
        return;
    if (install->kind != own->linkage.kind) {
        /* A script may never reach the program, and --mpi is how a user insists. */
        mismatch->is_fatal = !command->is_script && step->options.mpi == MPI_KIND_AUTO;
        mismatch->text =
            xformat("%s, so under %s each rank would run alone; name the program's own MPI with "
                    "--mpi-prefix, or build it with this one's mpicc",
                    need, install->description);
    } else if (library->path && !mpi_linkage_is_within(&own->linkage, install) &&
               library->source < LIBRARY_IN_SYSTEM) {
        AUTO_FREE char *text = xformat("%s, which is not part of %s; if it fails to start, name "
                                       "its own MPI with --mpi-prefix",
                                       need, install->description);
        if (is_named)
            mismatch->text = xstrdup(text);
        else
            strvec_pushf(&step->resources.notes, "%s.", text);
    }
}

/* The second search is made only where someone will read the note. */
static void note_guess(struct step_context *step, const struct own_mpi *own,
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
    AUTO_FREE char *need = describe_need(own);
    strvec_pushf(&step->resources.notes,
                 "%s, so that MPI is used%s%s; --mpi-prefix overrides that.", need,
                 usual.daemon ? ", and not " : "", usual.daemon ? usual.description : "");
}

static bool loads_unaided(const struct step_context *step, const struct command_traits *command,
                          const struct own_mpi *own)
{
    const struct mpi_install *install = &step->resources.install;
    const bool is_moved = install->env.count > 0;
    if (!step->mpi_is_guessed || is_moved || command->interpreter || command->unknown ||
        !mpi_linkage_is_within(&own->linkage, install))
        return false;
    for (size_t i = 0; i < command->program_count; i++) {
        const struct loader_search search = loader_search_of(step, &command->programs[i]);
        if (!loader_finds_all(command->programs[i].path, &search))
            return false;
    }
    return true;
}

/* LD_LIBRARY_PATH outranks a DT_RUNPATH. So where the MPI's folder has a library of the same name
 * as one that the program finds by its run path, the program's folder has to go before it. */
static void keep_run_path_ahead(struct step_context *step, const struct own_mpi *own)
{
    const struct loader_search search = loader_search_of(step, own->program);
    AUTO(elf_needs_release) struct elf_needs needs = {0};
    elf_read_needs(own->program->path, &needs);
    for (size_t i = 0; needs.run_path && i < needs.libraries.count; i++) {
        const char *name = needs.libraries.items[i];
        AUTO(library_release) struct library library = {0};
        if (!file_exists("%s/%s", step->resources.install.libdir, name) ||
            !loader_find(&library, own->program->path, name, &search) ||
            library.source != LIBRARY_IN_RUNPATH)
            continue;
        *strrchr(library.path, '/') = '\0';
        if (!file_exists("%s/%s", library.path, own->linkage.library.name))
            strvec_push_unique(&step->library_folders, library.path);
    }
}

/* An MPI's folder may hold much else, such as conda's libstdc++, so that of a guessed one is left
 * out where the program does without it. */
static void choose_library_folders(struct step_context *step, const struct command_traits *command,
                                   const struct own_mpi *own)
{
    if (!step->resources.install.libdir || loads_unaided(step, command, own))
        return;
    if (own->program)
        keep_run_path_ahead(step, own);
    strvec_push(&step->library_folders, step->resources.install.libdir);
}

/* Whether the ranks can do without any MPI of this node's, as in a container. */
static bool brings_its_own(const struct step_context *step, const struct own_mpi *own)
{
    const struct options *options = &step->options;
    return options->launch != LAUNCH_MPIRUN && options->mpirun_arguments.count == 0 &&
           !options->check && (!own->program || own->linkage.library.path);
}

static void judge_protocol(const struct step_context *step, const struct command_traits *command,
                           const struct own_mpi *own, struct mpi_mismatch *mismatch)
{
    if (step->resources.protocols & mpi_direct_protocols(own->linkage.kind))
        return;
    AUTO_FREE char *need = describe_need(own);
    mismatch->is_fatal = !command->is_script;
    mismatch->text = xformat("%s, so served as %s each rank would run alone; leave out --mpi", need,
                             mpi_kind_name(step->options.mpi));
}

/* A program in a container may have any MPI, whichever the node has. */
static int choose_protocols(const struct step_context *step, const struct own_mpi *own)
{
    const enum mpi_kind found = step->resources.install.kind;
    if (step->options.mpi != MPI_KIND_AUTO || step->resources.in_container)
        return mpi_direct_protocols(step->options.mpi);
    return mpi_direct_protocols(found == MPI_KIND_UNKNOWN ? own->linkage.kind : found);
}

static enum mpi_use find_use(const struct command_traits *command, const struct own_mpi *own)
{
    if (!own->program)
        return MPI_USE_UNKNOWN;
    return command->is_wrapped || command->interpreter ? MPI_USE_WRAPPED : MPI_USE_LINKED;
}

int mpi_choice_make(struct step_context *step, const struct command_traits *command,
                    struct mpi_mismatch *mismatch, struct error *error)
{
    AUTO(own_mpi_release) struct own_mpi own = {0};
    find_own_mpi(&own, step, command);
    const struct mpi_search search = {
        .kind = step->options.mpi,
        .prefix = step->options.mpi_prefix,
        .env = &step->env,
        .path_before_setup = step->local->path_before_setup,
        /* Beside an interpreter, whose modules cannot be seen, the program may be only a helper. */
        .linkage = own.program && !command->interpreter ? &own.linkage : NULL,
        .knob = env_get_nonempty(&step->local->knobs.values, "OPENMPI_INSTALL_PATH"),
        .trusts_default_knob = step->local->slot.moved_from != NULL,
    };
    struct mpi_finding finding = {.notes = &step->resources.notes};
    struct mpi_install *install = &step->resources.install;
    const bool is_found = mpi_install_find(install, &search, &finding, error) == 0;
    const bool is_foreign = is_found && search.linkage && finding.source == MPI_FROM_HOST &&
                            step->options.mpi == MPI_KIND_AUTO && install->kind != own.linkage.kind;
    const bool does_without = (finding.is_absent || is_foreign) && brings_its_own(step, &own);
    if (!is_found && !does_without)
        return -1;
    if (does_without && !is_found && !step->resources.in_container)
        strvec_push(&step->resources.notes, error->text);
    if (does_without) {
        *error = (struct error){0};
        mpi_install_release(install);
        install->kind = MPI_KIND_UNKNOWN;
    }
    step->resources.protocols = choose_protocols(step, &own);
    step->mpi_use = find_use(command, &own);
    step->inherits_pmi = step->mpi_use == MPI_USE_LINKED || command->needs_pmi_descriptor;
    step->may_lose_variables =
        command->uses_engine || (command->clears_env && (own.program || command->interpreter));
    if (does_without && own.program)
        judge_protocol(step, command, &own, mismatch);
    if (does_without)
        return 0;
    step->mpi_is_guessed = finding.source == MPI_FROM_PROGRAM;
    if (own.program)
        judge(step, command, &own, finding.source == MPI_FROM_USER, mismatch);
    if (search.linkage && finding.source != MPI_FROM_USER)
        note_guess(step, &own, search);
    choose_library_folders(step, command, &own);
    return 0;
}
