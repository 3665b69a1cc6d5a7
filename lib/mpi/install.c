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
#include "mpi/linkage.h"

static const char DEFAULT_KNOB[] = "/usr/lib64/openmpi";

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
    enum mpi_kind kind; /* that is wanted */
    struct strvec tried;
    char *obstacle; /* why the first mpirun that was seen is of no use */
    char *unusable; /* the same, for the first that is not merely another MPI's */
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

static char *find_daemon(const struct mpirun_variant *variant, const char *mpirun,
                         const char *bindir, const struct strvec *env)
{
    return variant->find_daemon ? variant->find_daemon(mpirun, bindir, env)
                                : program_in(bindir, variant->daemon);
}

static bool is_wanted(enum mpi_kind kind, const struct mpi_descriptor *mpi)
{
    return kind == MPI_KIND_AUTO || kind == mpi->kind;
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
    if (!real || text_equal(basename(real), "htmpirun"))
        return false;
    AUTO_FREE char *bindir = parent_of(real);
    const struct identity identity = identify(real, bindir);
    const bool suits = identity.mpi && is_wanted(finder->kind, identity.mpi);
    char *daemon = suits ? find_daemon(identity.variant, real, bindir, finder->search->env) : NULL;
    if (!daemon && !finder->obstacle)
        finder->obstacle = describe_obstacle(path, identity, suits);
    if (!daemon && !finder->unusable && (suits || !identity.mpi))
        finder->unusable = describe_obstacle(path, identity, suits);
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

static bool try_setup(struct finder *finder)
{
    const char *path = env_get(finder->search->env, "PATH");
    AUTO_STRVEC struct strvec gained = {0};
    if (!path || !finder->search->path_before_setup)
        return false;
    strvec_split(&gained, path, ":");
    keep_gained(&gained, finder->search->path_before_setup);
    for (size_t i = 0; i < gained.count && !finder->unusable; i++)
        if (try_directory(finder, gained.items[i]))
            return true;

    /* An mpirun that another on PATH comes before was not meant. */
    AUTO_FREE char *first = finder->unusable ? file_find_program("mpirun", path) : NULL;
    AUTO_FREE char *first_folder = first ? parent_of(first) : NULL;
    if (first_folder && !strvec_contains(&gained, first_folder)) {
        free(finder->unusable);
        finder->unusable = NULL;
    }
    return false;
}

/* The library is in PREFIX/lib, or one folder further down, as in Debian and in Intel MPI. */
static bool try_around_library(struct finder *finder)
{
    const char *path = finder->search->linkage->path;
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
    if (!real)
        return false;
    AUTO_FREE char *libdir = parent_of(real);
    AUTO_FREE char *above = parent_of(libdir);
    AUTO_FREE char *prefix = text_matches(above, "*/lib|*/lib64") && !file_exists("%s/bin", above)
                                 ? parent_of(above)
                                 : xstrdup(above);
    AUTO_FREE char *bindir = xformat("%s/bin", prefix);
    return try_directory(finder, bindir);
}

static bool try_host(struct finder *finder)
{
    const struct mpi_search *search = finder->search;
    const char *path = env_get(search->env, "PATH");
    const bool has_knob = search->knob && *search->knob;
    const bool knob_leads = search->trusts_default_knob || !text_equal(search->knob, DEFAULT_KNOB);
    AUTO_STRVEC struct strvec directories = {0};
    strvec_split(&directories, path ? path : "", ":");
    if ((has_knob && knob_leads && try_prefix(finder, search->knob)) ||
        try_directories(finder, &directories) || (has_knob && try_prefix(finder, search->knob)) ||
        (search->linkage && try_around_library(finder)))
        return true;
    add_usual_bindirs(&directories);
    return try_directories(finder, &directories);
}

/* A library that the system provides is no choice of the program's, and says only which kind it
 * needs. If there is none of that kind, any is taken, since a single rank runs under any. */
static bool try_unnamed(struct finder *finder, struct mpi_finding *finding)
{
    const struct mpi_linkage *linkage = finder->search->linkage;
    const bool setup_failed = finder->unusable != NULL;
    const bool follows =
        linkage && (finder->kind == MPI_KIND_AUTO || finder->kind == linkage->kind);
    if (follows) {
        finder->kind = linkage->kind;
        finding->source = MPI_FROM_PROGRAM;
        if (!linkage->is_systems && try_around_library(finder))
            return true;
    }
    finding->source = MPI_FROM_HOST;
    if (setup_failed || try_host(finder))
        return !setup_failed;
    if (finder->kind == finder->search->kind)
        return false;
    finder->kind = finder->search->kind;
    strvec_release(&finder->tried);
    return try_host(finder);
}

static int report_failure(const struct finder *finder, const char *named_by, struct error *error)
{
    const char *name = mpi_kind_name(finder->search->kind);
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
        if (prefix && is_wanted(search->kind, mpi_descriptors[i])) {
            *named_by = variable;
            return prefix;
        }
    }
    return NULL;
}

static int find(struct finder *finder, struct mpi_finding *finding, struct error *error)
{
    const char *named_by = NULL;
    const char *prefix = find_named_prefix(finder->search, &named_by);
    finding->source = MPI_FROM_USER;
    if (prefix)
        return try_prefix(finder, prefix) ? 0 : report_failure(finder, named_by, error);
    if (try_setup(finder))
        return 0;
    const bool setup_failed = finder->unusable != NULL;
    const bool is_found = try_unnamed(finder, finding);
    finding->is_absent = !is_found;
    if (!is_found)
        return setup_failed ? error_set(error,
                                        "cannot use the MPI that --setup has put on PATH, as %s; "
                                        "name the folder that holds the real bin/mpirun with "
                                        "--mpi-prefix",
                                        finder->unusable)
                            : report_failure(finder, NULL, error);
    if (finder->unusable && finding->notes)
        strvec_pushf(finding->notes, "%s, so it was passed over.", finder->unusable);
    return 0;
}

int mpi_install_find(struct mpi_install *install, const struct mpi_search *search,
                     struct mpi_finding *finding, struct error *error)
{
    if (search->kind == MPI_KIND_NONE) {
        install->kind = MPI_KIND_NONE;
        return 0;
    }
    struct finder finder = {search, install, search->kind};
    struct mpi_finding unread = {0};
    const int result = find(&finder, finding ? finding : &unread, error);
    strvec_release(&finder.tried);
    free(finder.obstacle);
    free(finder.unusable);
    return result;
}

void mpi_install_wire(struct wire *wire, struct mpi_install *install)
{
    WIRE_ENUM(wire, &install->kind, MPI_KIND_UNKNOWN);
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
