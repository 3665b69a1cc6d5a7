/* Finding an MPI, among made-up installs in the layouts that packagers use. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/env.h"
#include "mpi/install.h"
#include "test/support/assert_text.h"
#include "test/support/made_up_tree.h"

#define AUTO_INSTALL __attribute__((cleanup(mpi_install_release)))

static struct error error;

static const char *expand(const char *text)
{
    return text ? tree_expand(text) : NULL;
}

/* An "@" in any of the strings is the tree's root. Gives an empty install if there is none. */
static struct mpi_install find(struct mpi_search search, const char *variables)
{
    struct mpi_install install = {0};
    AUTO_STRVEC struct strvec env = {0};
    strvec_split(&env, tree_expand(variables), " ");
    search.env = &env;
    search.prefix = expand(search.prefix);
    search.knob = expand(search.knob);
    search.path_before_setup = expand(search.path_before_setup);
    error = (struct error){0};
    const int result = mpi_install_find(&install, &search, &error);
    assert_int_equal(result < 0, error.status != 0);
    return install;
}

static void assert_finds(struct mpi_search search, const char *variables, const char *description)
{
    AUTO_INSTALL struct mpi_install install = find(search, variables);
    assert_string_equal(error.text, "");
    assert_string_equal(install.description, tree_expand(description));
}

static void put_in(const char *prefix, const char *path, const char *contents)
{
    AUTO_FREE char *whole = xformat("%s/%s", prefix, path);
    tree_put(whole, contents);
}

static void put_openmpi4(const char *prefix)
{
    put_in(prefix, "bin/orterun", "");
    put_in(prefix, "bin/orted", "");
    put_in(prefix, "bin/mpirun", "->orterun");
}

static void each_place_outranks_the_next(void **state)
{
    (void)state;
    static const char *const prefixes[] = {"option", "variable", "module", "knob", "path"};
    for (size_t i = 0; i < LENGTH(prefixes); i++)
        put_openmpi4(prefixes[i]);
    struct mpi_search search = {
        .prefix = "@/option", .knob = "@/knob", .path_before_setup = "@/path/bin"};
    const char *all = "OPENMPI_INSTALL_PATH=@/variable PATH=@/path/bin:@/module/bin";
    assert_finds(search, all, "Open MPI 4 (@/option/bin/mpirun)");
    search.prefix = NULL;
    assert_finds(search, all, "Open MPI 4 (@/variable/bin/mpirun)");
    assert_finds(search, "PATH=@/path/bin:@/module/bin", "Open MPI 4 (@/module/bin/mpirun)");
    assert_finds(search, "PATH=@/path/bin:@/path/bin", "Open MPI 4 (@/path/bin/mpirun)");
    assert_finds(search, "PATH=@/path/bin", "Open MPI 4 (@/knob/bin/mpirun)");
    search.knob = "@/absent";
    assert_finds(search, "PATH=@/path/bin", "Open MPI 4 (@/path/bin/mpirun)");
}

static void debians_alternatives_do_not_mix_two_mpis(void **state)
{
    (void)state;
    static const char *const files[][2] = {
        {"usr/bin/mpirun", "->@/etc/alternatives/mpirun"},
        {"etc/alternatives/mpirun", "->@/usr/bin/mpiexec.hydra"},
        {"usr/bin/mpiexec.hydra", ""},
        {"usr/bin/hydra_pmi_proxy", ""},
        {"usr/bin/mpicc", ""},
        {"usr/bin/mpicc.openmpi", ""},
        {"usr/bin/mpirun.openmpi", "...OMPI_PRTERUN..."},
        {"usr/bin/prted", ""},
        {"usr/include/x86_64-linux-gnu/mpich/mpi.h", "#define MPICH_VERSION \"4.2.1\"\n"},
        {"usr/lib/x86_64-linux-gnu/openmpi/include/mpi.h",
         "#define OMPI_MAJOR_VERSION 5\n#define OMPI_MINOR_VERSION 0\n"
         "#define OMPI_RELEASE_VERSION 7\n"},
    };
    for (size_t i = 0; i < LENGTH(files); i++)
        tree_put(files[i][0], files[i][1]);
    assert_finds((struct mpi_search){0}, "PATH=@/usr/bin", "MPICH 4.2.1 (@/usr/bin/mpirun)");

    AUTO_INSTALL struct mpi_install install =
        find((struct mpi_search){.kind = MPI_KIND_OPENMPI}, "PATH=@/usr/bin");
    assert_string_equal(install.description, expand("Open MPI 5.0.7 (@/usr/bin/mpirun.openmpi)"));
    assert_int_equal(install.major, 5);
    assert_string_equal(install.daemon, expand("@/usr/bin/prted"));
    assert_string_equal(install.mpicc, expand("@/usr/bin/mpicc.openmpi"));
}

static void a_link_on_path_leads_to_the_install(void **state)
{
    (void)state;
    put_openmpi4("opt/my mpi[4]");
    tree_put("opt/my mpi[4]/lib64/libmpi.so.40", "");
    tree_put("bin/mpirun", "->@/opt/my mpi[4]/bin/mpirun");
    AUTO_INSTALL struct mpi_install install = find((struct mpi_search){0}, "PATH=@/bin");
    assert_string_equal(install.mpirun, expand("@/opt/my mpi[4]/bin/mpirun"));
    assert_string_equal(install.libdir, expand("@/opt/my mpi[4]/lib64"));
    assert_null(install.mpicc);
}

static void an_unpacked_copy_is_told_its_new_prefix(void **state)
{
    (void)state;
    tree_put("copy/bin/mpirun", "...orte_submit_init...");
    tree_put("copy/bin/orted", "");
    tree_put("copy/lib/libopen-pal.so.40", "/where/it/was/built");
    AUTO_INSTALL struct mpi_install install = find((struct mpi_search){.prefix = "@/copy/bin"}, "");
    assert_int_equal(install.major, 4);
    assert_words(&install.env, expand("OPAL_PREFIX=@/copy"));
}

static void assert_refused(struct mpi_search search, const char *variables, const char *message)
{
    AUTO_INSTALL struct mpi_install install = find(search, variables);
    assert_int_equal(error.status, STATUS_LAUNCHER);
    assert_contains(error.text, tree_expand(message));
}

static void a_prefix_that_was_asked_for_must_hold_that_mpi(void **state)
{
    (void)state;
    put_openmpi4("good");
    tree_put("half/bin/mpirun", "...orte_submit_init...");
    tree_put("odd/bin/mpirun", "#!/bin/sh\n");
    assert_refused((struct mpi_search){.prefix = "@/absent"}, "PATH=@/good/bin",
                   "no MPI in @/absent/bin; --mpi-prefix must name");
    assert_refused((struct mpi_search){0}, "OPENMPI_INSTALL_PATH=@/absent PATH=@/good/bin",
                   "OPENMPI_INSTALL_PATH must name");
    assert_refused((struct mpi_search){.prefix = "@/half"}, "", "has no orted beside it");
    assert_refused((struct mpi_search){.prefix = "@/odd"}, "", "neither Open MPI's nor Hydra");
    assert_refused((struct mpi_search){.kind = MPI_KIND_MPICH, .prefix = "@/good"}, "",
                   "no MPICH in @/good/bin (@/good/bin/mpirun is Open MPI's)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TREE_TEST(each_place_outranks_the_next),
        TREE_TEST(debians_alternatives_do_not_mix_two_mpis),
        TREE_TEST(a_link_on_path_leads_to_the_install),
        TREE_TEST(an_unpacked_copy_is_told_its_new_prefix),
        TREE_TEST(a_prefix_that_was_asked_for_must_hold_that_mpi),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
