/* Where Open MPI is installed, and what its files say of its version and of how it was built. This
 * is the struct mpi_layout of its descriptor. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "openmpi.h"
#include "prrte_install.h"

static const struct install_place places[] = {
    {INSTALL_HEADER, "lib/*-linux-*/openmpi/include"},
    {INSTALL_HEADER, "include"},
    {INSTALL_HEADER, "../../include/openmpi-*"}, /* Enterprise Linux */
    {INSTALL_LIBRARY, "lib/*-linux-*"},
    {INSTALL_LIBRARY, "lib"},
    {INSTALL_LIBRARY, "lib64"},
    {INSTALL_COMPONENT, "lib/*-linux-*/openmpi/lib/openmpi*"},
    {INSTALL_COMPONENT, "lib*/openmpi"},
    {INSTALL_CONFIG, "etc"},
    {INSTALL_CONFIG, "etc/openmpi"},
    {INSTALL_CONFIG, "../etc/openmpi"},
    {INSTALL_CONFIG, "../../../etc/openmpi-*"}, /* Enterprise Linux */
    {0},
};

static const struct mpirun_variant variants[] = {
    {4, "orterun", "orte_submit_init", "orted", NULL},
    {5, "prte", "OMPI_PRTERUN", "prted", prrte_find_daemon},
    {6, "ompi-prte", "OMPI_PRTERUN", "ompi-prted", prrte_find_daemon},
    {0},
};

static const char *const mpirun_names[] = {"mpirun.openmpi", NULL};

static const char *const usual_bindirs[] = {"/usr/lib64/openmpi/bin", "/usr/lib/openmpi/bin",
                                            "/usr/lib64/mpi/gcc/openmpi*/bin", NULL};

static char *describe(struct mpi_install *install)
{
    AUTO_FREE char *header = install_header(install, places, "mpi.h");
    AUTO_FREE char *major = install_macro(header, "OMPI_MAJOR_VERSION");
    AUTO_FREE char *minor = install_macro(header, "OMPI_MINOR_VERSION");
    AUTO_FREE char *release = install_macro(header, "OMPI_RELEASE_VERSION");
    /* The mpirun of 6.0 looks like that of 5.0. */
    if (install->major == 5 && text_equal(basename(install->daemon), "ompi-prted"))
        install->major = 6;
    if (major && install->major >= 5)
        text_to_int(major, 5, 99, &install->major);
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
        {"libompi-prrte.so*", "PRTE_PREFIX"},
        {"libpmix.so*", "PMIX_PREFIX"},
    };
    for (size_t i = 0; i < LENGTH(parts); i++) {
        AUTO_FREE char *library = install_file(install, places, INSTALL_LIBRARY, parts[i].library);
        if (library && !install_file_holds(library, install->prefix, strlen(install->prefix) + 1))
            env_set(&install->env, parts[i].variable, install->prefix);
    }
}

static bool has_component_file(const struct mpi_install *install, const char *name)
{
    AUTO_FREE char *path = install_file(install, places, INSTALL_COMPONENT, name);
    return path != NULL;
}

static bool is_gpu_aware(const struct mpi_install *install, bool amd)
{
    AUTO_FREE char *header = install_header(
        install, places, amd ? "openmpi/mpiext/mpiext_rocm_c.h" : "openmpi/mpiext/mpiext_cuda_c.h");
    AUTO_FREE char *declared =
        install_macro(header, amd ? "MPIX_ROCM_AWARE_SUPPORT" : "MPIX_CUDA_AWARE_SUPPORT");
    if (declared)
        return text_equal(declared, "1");
    /* An install without headers is judged by its GPU components, which by default are files of
     * their own, even in Open MPI 5. From 6.0 on, smcuda is built for any vendor's GPUs. */
    const char *cuda = install->major >= 6 ? "mca_accelerator_cuda.so" : "mca_btl_smcuda.so";
    return has_component_file(install, amd ? "mca_accelerator_rocm.so" : cuda);
}

const struct mpi_layout openmpi_layout = {
    .variants = variants,
    .mpirun_names = mpirun_names,
    .usual_bindirs = usual_bindirs,
    .places = places,
    .mpicc = "mpicc.openmpi",
    .prefix_variable = "OPENMPI_INSTALL_PATH",
    .library_names = "libmpi.so.[2-9]0|libmpi_mpifh*|libmpi_usempi*|libmpi_cxx.so*|liboshmem.so*",
    .core_libraries = "libopen-pal*|libopen_mpi.so*",
    .describe = describe,
    .relocate = relocate,
    .is_gpu_aware = is_gpu_aware,
};
