/* Finds an MPI and learns what it is. Nothing is run: ompi_info alone would take longer than all
 * the rest of a launch. */
#include "mpi/install.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "install_files.h"

/* The run-time systems that an mpirun can belong to. */
static const struct runtime {
    enum mpi_kind kind;
    int major;
    const char *program; /* what mpirun is a link to */
    const char *marker;  /* what is in it, for a copy that has lost its links */
    const char *daemon;
    const char *mpicc; /* Debian's name; its plain mpicc may be another MPI's */
} runtimes[] = {
    {MPI_KIND_OPENMPI, 4, "orterun", "orte_submit_init", "orted", "mpicc.openmpi"},
    {MPI_KIND_OPENMPI, 5, "prte", "OMPI_PRTERUN", "prted", "mpicc.openmpi"},
    {MPI_KIND_MPICH, 0, "mpiexec.hydra", "hydra_pmi_proxy", "hydra_pmi_proxy", "mpicc.mpich"},
};

static const char *const mpirun_names[] = {"mpirun", "mpiexec", "mpirun.openmpi", "mpiexec.mpich",
                                           "mpiexec.hydra"};

static const char *const usual_places[] = {
    "/usr/bin",
    "/usr/local/bin",
    "/usr/lib64/openmpi/bin",
    "/usr/lib/openmpi/bin",
    "/usr/lib64/mpi/gcc/openmpi*/bin",
    "/usr/lib64/mpich/bin",
};

static const char *const kind_names[] = {
    [MPI_KIND_AUTO] = "MPI", [MPI_KIND_OPENMPI] = "Open MPI", [MPI_KIND_MPICH] = "MPICH"};

struct hunt {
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

static const struct runtime *identify(const char *real_mpirun, const char *bindir)
{
    for (size_t i = 0; i < LENGTH(runtimes); i++)
        if (text_equal(strrchr(real_mpirun, '/') + 1, runtimes[i].program))
            return &runtimes[i];
    for (size_t i = 0; i < LENGTH(runtimes); i++)
        if (install_file_mentions(real_mpirun, runtimes[i].marker))
            return &runtimes[i];
    /* A script, as Intel's mpirun is, is known by the company it keeps. */
    for (size_t i = 0; i < LENGTH(runtimes); i++)
        if (file_exists("%s/%s", bindir, runtimes[i].daemon))
            return &runtimes[i];
    return NULL;
}

/* PRRTE may be a package of its own, off to one side or anywhere on PATH. */
static char *find_daemon(const struct runtime *runtime, const char *bindir,
                         const struct strvec *env)
{
    AUTO_STRVEC struct strvec paths = {0};
    char *daemon = program_in(bindir, runtime->daemon);
    if (daemon || runtime->major != 5)
        return daemon;
    file_glob(&paths, "%s/../lib/*/prrte*/bin/prted", bindir);
    file_glob(&paths, "%s/../../prrte*/bin/prted", bindir);
    return paths.count > 0 ? realpath(paths.items[0], NULL)
                           : file_find_program("prted", env_get(env, "PATH"));
}

static char *describe(const struct mpi_install *install)
{
    AUTO_FREE char *header = install_header(install, "mpi.h");
    if (install->kind == MPI_KIND_MPICH) {
        AUTO_FREE char *version = install_macro(header, "MPICH_VERSION");
        return xformat("MPICH%s%s (%s)", version ? " " : "", version ? version : "",
                       install->mpirun);
    }
    AUTO_FREE char *major = install_macro(header, "OMPI_MAJOR_VERSION");
    AUTO_FREE char *minor = install_macro(header, "OMPI_MINOR_VERSION");
    AUTO_FREE char *release = install_macro(header, "OMPI_RELEASE_VERSION");
    if (major && minor && release)
        return xformat("Open MPI %s.%s.%s (%s)", major, minor, release, install->mpirun);
    return xformat("Open MPI %d (%s)", install->major, install->mpirun);
}

/* Open MPI and the libraries that come with it have their prefix compiled in, and must be told
 * of a new one. */
static void relocate(struct mpi_install *install)
{
    static const struct {
        const char *library;
        const char *variable;
    } parts[] = {
        {"libopen-pal.so*", "OPAL_PREFIX"},
        {"libprrte.so*", "PRTE_PREFIX"},
        {"libpmix.so*", "PMIX_PREFIX"},
    };
    for (size_t i = 0; i < LENGTH(parts); i++) {
        AUTO_FREE char *library = install_file(install, INSTALL_LIBRARY, parts[i].library);
        if (library && !install_file_holds(library, install->prefix, strlen(install->prefix) + 1))
            env_set(&install->env, parts[i].variable, install->prefix);
    }
}

static void fill_in(struct mpi_install *install, const struct runtime *runtime)
{
    install->kind = runtime->kind;
    install->major = runtime->major;
    install->prefix = parent_of(install->bindir);
    install->description = describe(install);
    install->mpicc = program_in(install->bindir, runtime->mpicc);
    if (!install->mpicc)
        install->mpicc = program_in(install->bindir, "mpicc");
    if (text_equal(install->prefix, "/usr"))
        return;
    AUTO_FREE char *library = install_file(install, INSTALL_LIBRARY, "libmpi*.so*");
    install->libdir = library ? parent_of(library) : NULL;
    if (install->kind == MPI_KIND_OPENMPI)
        relocate(install);
}

static char *describe_obstacle(const char *mpirun, const struct runtime *runtime, bool suits)
{
    if (!runtime)
        return xformat("%s is neither Open MPI's nor Hydra", mpirun);
    if (!suits)
        return xformat("%s is %s's", mpirun, kind_names[runtime->kind]);
    return xformat("%s has no %s beside it", mpirun, runtime->daemon);
}

static bool try_program(struct hunt *hunt, const char *directory, const char *name)
{
    AUTO_FREE char *path = program_in(directory, name);
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
    if (!real)
        return false;
    AUTO_FREE char *bindir = parent_of(real);
    const struct runtime *runtime = identify(real, bindir);
    const enum mpi_kind wanted = hunt->search->kind;
    const bool suits = runtime && (wanted == MPI_KIND_AUTO || wanted == runtime->kind);
    char *daemon = suits ? find_daemon(runtime, bindir, hunt->search->env) : NULL;
    if (!daemon && !hunt->obstacle)
        hunt->obstacle = describe_obstacle(path, runtime, suits);
    if (!daemon)
        return false;

    /* Open MPI takes its prefix from the folder that mpirun is called in, and its manners from
     * the name that it is called by. */
    char *mpirun = program_in(bindir, name);
    AUTO_FREE char *target = mpirun ? realpath(mpirun, NULL) : NULL;
    hunt->install->mpirun = xstrdup(text_equal(target, real) ? mpirun : real);
    hunt->install->daemon = daemon;
    hunt->install->bindir = xstrdup(bindir);
    fill_in(hunt->install, runtime);
    free(mpirun);
    return true;
}

static bool try_directory(struct hunt *hunt, const char *directory)
{
    if (strvec_contains(&hunt->tried, directory))
        return false;
    strvec_push(&hunt->tried, directory);
    for (size_t i = 0; i < LENGTH(mpirun_names); i++)
        if (try_program(hunt, directory, mpirun_names[i]))
            return true;
    return false;
}

static bool try_directories(struct hunt *hunt, const struct strvec *directories)
{
    for (size_t i = 0; i < directories->count; i++)
        if (try_directory(hunt, directories->items[i]))
            return true;
    return false;
}

/* People give the bin folder as often as the prefix. */
static bool try_prefix(struct hunt *hunt, const char *prefix)
{
    AUTO_FREE char *bindir = xformat("%s/bin", prefix);
    return try_directory(hunt, bindir) ||
           (!file_exists("%s", bindir) && file_exists("%s", prefix) && try_directory(hunt, prefix));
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

static bool try_everywhere(struct hunt *hunt)
{
    const struct mpi_search *search = hunt->search;
    const char *path = env_get(search->env, "PATH");
    AUTO_STRVEC struct strvec gained = {0};
    AUTO_STRVEC struct strvec rest = {0};
    strvec_split(&rest, path ? path : "", ":");
    if (search->path_before_setup) {
        strvec_extend(&gained, &rest);
        keep_gained(&gained, search->path_before_setup);
    }
    if (try_directories(hunt, &gained) ||
        (search->knob && *search->knob && try_prefix(hunt, search->knob)) ||
        try_directories(hunt, &rest))
        return true;
    for (size_t i = 0; i < LENGTH(usual_places); i++)
        file_glob(&rest, "%s", usual_places[i]);
    return try_directories(hunt, &rest);
}

static int report_failure(const struct hunt *hunt, const char *named_by, struct error *error)
{
    AUTO_FREE char *tried = strvec_join(&hunt->tried, ", ");
    AUTO_FREE char *obstacle = hunt->obstacle ? xformat(" (%s)", hunt->obstacle) : xstrdup("");
    if (named_by)
        return error_set(error, "no %s in %s%s; %s must name the folder that holds bin/mpirun",
                         kind_names[hunt->search->kind], tried, obstacle, named_by);
    return error_set(error,
                     "no %s in %.1400s%s; install one, name it with --mpi-prefix or "
                     "OPENMPI_INSTALL_PATH, or load it with --setup",
                     kind_names[hunt->search->kind], tried, obstacle);
}

int mpi_install_find(struct mpi_install *install, const struct mpi_search *search,
                     struct error *error)
{
    if (search->kind == MPI_KIND_NONE) {
        install->kind = MPI_KIND_NONE;
        return 0;
    }
    const char *prefix = search->prefix;
    if (!prefix && search->kind != MPI_KIND_MPICH)
        prefix = env_get_nonempty(search->env, "OPENMPI_INSTALL_PATH");
    const char *named_by = search->prefix ? "--mpi-prefix" : "OPENMPI_INSTALL_PATH";

    struct hunt hunt = {.search = search, .install = install};
    const bool found = prefix ? try_prefix(&hunt, prefix) : try_everywhere(&hunt);
    const int result = found ? 0 : report_failure(&hunt, prefix ? named_by : NULL, error);
    strvec_release(&hunt.tried);
    free(hunt.obstacle);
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
