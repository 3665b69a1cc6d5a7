/* Searches for an mpirun, and works out from the descriptors which MPI it belongs to. Nothing is
 * run: Open MPI's ompi_info alone would take longer than all the rest of a launch. */
#include "mpi/install.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "descriptor.h"

/* What an mpirun belongs to. Both are NULL if that is not known. */
struct identity {
    const struct mpi_descriptor *mpi;
    const struct mpirun_variant *variant;
};

/* The ways to recognise an mpirun, the surest first. */
enum evidence { BY_PROGRAM_NAME, BY_MARKER, BY_DAEMON, EVIDENCE_KINDS };

struct finder {
    const struct mpi_search *search;
    struct mpi_install *install;
    struct strvec tried;
    char *obstacle; /* why the first mpirun that was seen is of no use */
};

static char *parent_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash == path ? xstrdup("/") : xstrndup(path, (size_t)(slash - path));
}

static char *program_in(const char *directory, const char *name)
{
    AUTO_FREE char *path = xformat("%s/%s", directory, name);
    return file_is_program(path) ? xstrdup(path) : NULL;
}

static bool matches(const struct mpirun_variant *variant, enum evidence evidence,
                    const char *real_mpirun, const char *bindir)
{
    if (evidence == BY_PROGRAM_NAME)
        return text_equal(strrchr(real_mpirun, '/') + 1, variant->program);
    if (evidence == BY_MARKER)
        return install_file_mentions(real_mpirun, variant->marker);
    /* An mpirun that is a script, as Intel's is, is recognised by the daemon in its folder. */
    return file_exists("%s/%s", bindir, variant->daemon);
}

static struct identity identify(const char *real_mpirun, const char *bindir)
{
    for (enum evidence evidence = BY_PROGRAM_NAME; evidence < EVIDENCE_KINDS; evidence++) {
        for (size_t i = 0; mpi_descriptors[i]; i++) {
            const struct mpirun_variant *variant = mpi_descriptors[i]->layout->variants;
            for (; variant->program; variant++)
                if (matches(variant, evidence, real_mpirun, bindir))
                    return (struct identity){mpi_descriptors[i], variant};
        }
    }
    return (struct identity){0};
}

static char *find_daemon(const struct mpirun_variant *variant, const char *bindir,
                         const struct strvec *env)
{
    char *daemon = program_in(bindir, variant->daemon);
    return daemon || !variant->find_daemon ? daemon : variant->find_daemon(bindir, env);
}

static bool is_wanted(const struct mpi_search *search, const struct mpi_descriptor *mpi)
{
    return search->kind == MPI_KIND_AUTO || search->kind == mpi->kind;
}

static void fill_in(struct mpi_install *install, struct identity identity)
{
    const struct mpi_layout *layout = identity.mpi->layout;
    install->kind = identity.mpi->kind;
    install->major = identity.variant->major;
    install->prefix = parent_of(install->bindir);
    install->description = layout->describe(install);
    install->mpicc = program_in(install->bindir, layout->mpicc);
    if (!install->mpicc)
        install->mpicc = program_in(install->bindir, "mpicc");
    if (text_equal(install->prefix, "/usr"))
        return;
    AUTO_FREE char *library = install_file(install, layout->places, INSTALL_LIBRARY, "libmpi*.so*");
    install->libdir = library ? parent_of(library) : NULL;
    if (layout->relocate)
        layout->relocate(install);
}

static char *describe_obstacle(const char *mpirun, struct identity identity, bool suits)
{
    if (suits)
        return xformat("%s has no %s beside it", mpirun, identity.variant->daemon);
    if (identity.mpi)
        return xformat("%s is %s's", mpirun, identity.mpi->name);
    struct strbuf text = {0};
    strbuf_addf(&text, "%s is", mpirun);
    for (size_t i = 0; mpi_descriptors[i]; i++)
        strbuf_addf(&text, " %s %s", i == 0 ? "neither" : "nor", mpi_descriptors[i]->mpirun_title);
    return strbuf_detach(&text);
}

static bool try_program(struct finder *finder, const char *directory, const char *name)
{
    AUTO_FREE char *path = program_in(directory, name);
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
    if (!real)
        return false;
    AUTO_FREE char *bindir = parent_of(real);
    const struct identity identity = identify(real, bindir);
    const bool suits = identity.mpi && is_wanted(finder->search, identity.mpi);
    char *daemon = suits ? find_daemon(identity.variant, bindir, finder->search->env) : NULL;
    if (!daemon && !finder->obstacle)
        finder->obstacle = describe_obstacle(path, identity, suits);
    if (!daemon)
        return false;

    /* Calls mpirun in its real folder, but by the name under which it was found if it has that name
     * there too. Open MPI takes its prefix from the folder, and its behaviour from the name. */
    char *mpirun = program_in(bindir, name);
    AUTO_FREE char *target = mpirun ? realpath(mpirun, NULL) : NULL;
    finder->install->mpirun = xstrdup(text_equal(target, real) ? mpirun : real);
    finder->install->daemon = daemon;
    finder->install->bindir = xstrdup(bindir);
    fill_in(finder->install, identity);
    free(mpirun);
    return true;
}

static bool try_directory(struct finder *finder, const char *directory)
{
    if (strvec_contains(&finder->tried, directory))
        return false;
    strvec_push(&finder->tried, directory);
    if (try_program(finder, directory, "mpirun") || try_program(finder, directory, "mpiexec"))
        return true;
    for (size_t i = 0; mpi_descriptors[i]; i++)
        for (const char *const *name = mpi_descriptors[i]->layout->mpirun_names; *name; name++)
            if (try_program(finder, directory, *name))
                return true;
    return false;
}

static bool try_directories(struct finder *finder, const struct strvec *directories)
{
    for (size_t i = 0; i < directories->count; i++)
        if (try_directory(finder, directories->items[i]))
            return true;
    return false;
}

/* Tries PREFIX/bin or, if there is none, PREFIX itself, since people often name the bin folder. */
static bool try_prefix(struct finder *finder, const char *prefix)
{
    AUTO_FREE char *bindir = xformat("%s/bin", prefix);
    return try_directory(finder, bindir) ||
           (!file_exists("%s", bindir) && file_exists("%s", prefix) &&
            try_directory(finder, prefix));
}

/* Leaves the entries of `path` that are new, or that were put in front a second time. */
static void keep_gained(struct strvec *path, const char *before)
{
    AUTO_STRVEC struct strvec old = {0};
    strvec_split(&old, before, ":");
    for (size_t i = 0; i < old.count; i++) {
        size_t last = path->count;
        while (last > 0 && !text_equal(path->items[last - 1], old.items[i]))
            last--;
        if (last > 0)
            strvec_remove(path, last - 1);
    }
}

static void add_usual_bindirs(struct strvec *directories)
{
    file_glob(directories, "/usr/bin");
    file_glob(directories, "/usr/local/bin");
    for (size_t i = 0; mpi_descriptors[i]; i++)
        for (const char *const *bindir = mpi_descriptors[i]->layout->usual_bindirs; *bindir;
             bindir++)
            file_glob(directories, "%s", *bindir);
}

static bool try_everywhere(struct finder *finder)
{
    const struct mpi_search *search = finder->search;
    const char *path = env_get(search->env, "PATH");
    AUTO_STRVEC struct strvec gained = {0};
    AUTO_STRVEC struct strvec rest = {0};
    strvec_split(&rest, path ? path : "", ":");
    if (search->path_before_setup) {
        strvec_extend(&gained, &rest);
        keep_gained(&gained, search->path_before_setup);
    }
    if (try_directories(finder, &gained) ||
        (search->knob && *search->knob && try_prefix(finder, search->knob)) ||
        try_directories(finder, &rest))
        return true;
    add_usual_bindirs(&rest);
    return try_directories(finder, &rest);
}

static int report_failure(const struct finder *finder, const char *named_by, struct error *error)
{
    const struct mpi_descriptor *wanted = mpi_descriptor_of(finder->search->kind);
    const char *name = wanted ? wanted->name : "MPI";
    AUTO_FREE char *tried = strvec_join(&finder->tried, ", ");
    AUTO_FREE char *obstacle = finder->obstacle ? xformat(" (%s)", finder->obstacle) : xstrdup("");
    if (named_by)
        return error_set(error, "no %s in %s%s; %s must name the folder that holds bin/mpirun",
                         name, tried, obstacle, named_by);
    return error_set(error,
                     "no %s in %.1400s%s; install one, name it with --mpi-prefix or "
                     "OPENMPI_INSTALL_PATH, or load it with --setup",
                     name, tried, obstacle);
}

/* Returns the prefix that the user has named, or NULL. Sets `named_by` to the option or variable.
 */
static const char *find_named_prefix(const struct mpi_search *search, const char **named_by)
{
    if (search->prefix) {
        *named_by = "--mpi-prefix";
        return search->prefix;
    }
    for (size_t i = 0; mpi_descriptors[i]; i++) {
        const char *variable = mpi_descriptors[i]->layout->prefix_variable;
        const char *prefix = variable ? env_get_nonempty(search->env, variable) : NULL;
        if (prefix && is_wanted(search, mpi_descriptors[i])) {
            *named_by = variable;
            return prefix;
        }
    }
    return NULL;
}

int mpi_install_find(struct mpi_install *install, const struct mpi_search *search,
                     struct error *error)
{
    if (search->kind == MPI_KIND_NONE) {
        install->kind = MPI_KIND_NONE;
        return 0;
    }
    const char *named_by = NULL;
    const char *prefix = find_named_prefix(search, &named_by);

    struct finder finder = {.search = search, .install = install};
    const bool found = prefix ? try_prefix(&finder, prefix) : try_everywhere(&finder);
    const int result = found ? 0 : report_failure(&finder, named_by, error);
    strvec_release(&finder.tried);
    free(finder.obstacle);
    return result;
}

void mpi_install_wire(struct wire *wire, struct mpi_install *install)
{
    WIRE_ENUM(wire, &install->kind, MPI_KIND_NONE);
    wire_int(wire, &install->major);
    wire_optional_string(wire, &install->description);
    wire_optional_string(wire, &install->mpirun);
    wire_optional_string(wire, &install->daemon);
    wire_optional_string(wire, &install->mpicc);
    wire_optional_string(wire, &install->bindir);
    wire_optional_string(wire, &install->libdir);
    wire_optional_string(wire, &install->prefix);
    wire_strvec(wire, &install->env);
}

void mpi_install_release(struct mpi_install *install)
{
    free(install->description);
    free(install->mpirun);
    free(install->daemon);
    free(install->mpicc);
    free(install->bindir);
    free(install->libdir);
    free(install->prefix);
    strvec_release(&install->env);
    *install = (struct mpi_install){0};
}
