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
#include "base/file.h"
#include "lib/mpi/openmpi.h"
#include "mpi/linkage.h"
#include "test/support/assert_text.h"
#include "test/support/made_up_tree.h"

#define AUTO_INSTALL __attribute__((cleanup(mpi_install_release)))

static struct error error;
static struct strvec notes;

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
    strvec_release(&notes);
    const int result = mpi_install_find(&install, &search, &(struct mpi_finding){&notes}, &error);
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

static void an_unusable_mpirun_from_setup_is_not_replaced(void **state)
{
    (void)state;
    put_openmpi4("system");
    tree_put("sdk/bin/mpirun", "#!/bin/sh\n");
    const char *path = "PATH=@/sdk/bin:@/system/bin";
    assert_refused((struct mpi_search){.path_before_setup = "@/system/bin"}, path,
                   "--setup has put on PATH, as @/sdk/bin/mpirun is neither");
    assert_finds((struct mpi_search){0}, path, "Open MPI 4 (@/system/bin/mpirun)");
    assert_int_equal(notes.count, 1);
    assert_contains(notes.items[0], expand("@/sdk/bin/mpirun is neither"));
}

static void put_mpich(const char *prefix)
{
    put_in(prefix, "bin/mpiexec.hydra", "");
    put_in(prefix, "bin/hydra_pmi_proxy", "");
    put_in(prefix, "bin/mpiexec", "->mpiexec.hydra");
}

/* `library` is below the tree's root. */
static void assert_program_gets(struct mpi_search search, enum mpi_kind kind, const char *library,
                                bool is_systems, const char *description)
{
    AUTO_FREE char *path = xformat("%s/%s", tree_root(), library);
    tree_put(library, "");
    search.linkage = &(struct mpi_linkage){kind, basename(path), path, is_systems};
    assert_finds(search, "PATH=@/path/bin:@/hydra/bin:@/sdk/bin", description);
}

static void the_programs_library_outranks_all_but_the_users_choice(void **state)
{
    (void)state;
    static const char *const prefixes[] = {"option", "own", "knob", "path"};
    for (size_t i = 0; i < LENGTH(prefixes); i++)
        put_openmpi4(prefixes[i]);
    put_mpich("hydra");
    put_mpich("deep");
    const struct mpi_search site = {.knob = "@/knob"};
    const char *own = "own/lib/libmpi.so.40";
    assert_program_gets(site, MPI_KIND_OPENMPI, own, false, "Open MPI 4 (@/own/bin/mpirun)");
    assert_program_gets(site, MPI_KIND_OPENMPI, own, true, "Open MPI 4 (@/knob/bin/mpirun)");
    assert_program_gets(site, MPI_KIND_MPICH, "deep/lib/release/libmpi.so.12", false,
                        "MPICH (@/deep/bin/mpiexec)");
    assert_program_gets(site, MPI_KIND_MPICH, "alone/lib/libmpi.so.12", false,
                        "MPICH (@/hydra/bin/mpiexec)");
    assert_program_gets((struct mpi_search){.prefix = "@/option"}, MPI_KIND_OPENMPI, own, false,
                        "Open MPI 4 (@/option/bin/mpirun)");
    struct mpi_search setup = {.path_before_setup = "@/hydra/bin"};
    assert_program_gets(setup, MPI_KIND_OPENMPI, own, false, "Open MPI 4 (@/path/bin/mpirun)");

    tree_put("sdk/bin/mpirun", "#!/bin/sh\n");
    setup.path_before_setup = "@/path/bin:@/hydra/bin";
    assert_program_gets(setup, MPI_KIND_OPENMPI, own, false, "Open MPI 4 (@/own/bin/mpirun)");
}

static void assert_daemon(const char *prefix, const char *variables, const char *daemon)
{
    AUTO_INSTALL struct mpi_install install =
        find((struct mpi_search){.prefix = prefix}, variables);
    assert_string_equal(error.text, "");
    assert_string_equal(install.daemon, expand(daemon));
}

/* The strings that the launcher looks for in an mpirun that was built for an external PRRTE. */
static void put_external_mpirun(const char *prefix, const char *compiled_path)
{
    static const char strings[] = "\0OMPI_PRTERUN\0%s%sbin%sprterun";
    AUTO_STRBUF struct strbuf program = {0};
    AUTO_FREE char *path = xformat("%s/%s/bin/mpirun", tree_root(), prefix);
    strbuf_add(&program, strings, sizeof strings);
    strbuf_add(&program, compiled_path, strlen(compiled_path) + 1);
    put_in(prefix, "bin/mpirun", "");
    assert_int_equal(file_write(path, 0700, &program, &error), 0);
}

static void prted_is_the_one_beside_the_prterun_that_mpirun_runs(void **state)
{
    (void)state;
    static const char *const versions[] = {"prrte-3.0", "prrte-3.1", "prrte-4.0", "prrte-4.1",
                                           "bundled"};
    for (size_t i = 0; i < LENGTH(versions); i++) {
        put_in(versions[i], "bin/prte", "");
        put_in(versions[i], "bin/prted", "");
        put_in(versions[i], "bin/prterun", "->prte");
    }
    put_external_mpirun("searches", "prterun");
    put_external_mpirun("knows", expand("@/prrte-3.1/bin/prterun"));
    tree_put("bundled/bin/mpirun", "OMPI_PRTERUN");
    const char *path = "PATH=@/prrte-4.1/bin";
    const char *prefix = "PATH=@/prrte-4.1/bin PRTE_PREFIX=@/prrte-4.0";
    const char *named = "PRTE_PREFIX=@/prrte-4.0 OMPI_PRTERUN=@/prrte-3.0/bin/prterun";
    assert_daemon("@/searches", path, "@/prrte-4.1/bin/prted");
    assert_daemon("@/knows", path, "@/prrte-3.1/bin/prted");
    assert_daemon("@/knows", prefix, "@/prrte-4.0/bin/prted");
    assert_daemon("@/knows", named, "@/prrte-3.0/bin/prted");
    assert_daemon("@/bundled", prefix, "@/bundled/bin/prted");
    assert_daemon("@/bundled", named, "@/prrte-3.0/bin/prted");
}

static void open_mpi_6_is_known_by_its_own_names(void **state)
{
    (void)state;
    tree_put("six/bin/mpirun", "OMPI_PRTERUN");
    tree_put("six/bin/ompi-prte", "");
    tree_put("six/bin/prterun", "->ompi-prte");
    tree_put("six/bin/ompi-prted", "");
    tree_put("six/lib/libompi-prrte.so.0", "/where/it/was/built");
    tree_put("six/lib/openmpi/mca_btl_smcuda.so", "");
    AUTO_INSTALL struct mpi_install install = find((struct mpi_search){0}, "PATH=@/six/bin");
    assert_string_equal(install.description, expand("Open MPI 6 (@/six/bin/mpirun)"));
    assert_string_equal(install.daemon, expand("@/six/bin/ompi-prted"));
    assert_words(&install.env, expand("PRTE_PREFIX=@/six"));
    assert_false(openmpi_layout.is_gpu_aware(&install, false));
    tree_put("six/lib/openmpi/mca_accelerator_cuda.so", "");
    assert_true(openmpi_layout.is_gpu_aware(&install, false));
}

static void mpichs_relatives_have_their_own_names(void **state)
{
    (void)state;
    put_mpich("intel");
    tree_put("intel/bin/mpirun", "#!/bin/sh\n");
    tree_put("intel/bin/hydra_bstrap_proxy", "");
    tree_put("intel/include/mpi.h",
             "#define MPICH_VERSION \"3.4a2\"\n#define I_MPI_VERSION \"2021.17.0\"\n");
    assert_finds((struct mpi_search){0}, "PATH=@/intel/bin",
                 "Intel MPI 2021.17.0 (@/intel/bin/mpiexec.hydra)");
    assert_daemon("@/intel", "", "@/intel/bin/hydra_bstrap_proxy");
    put_mpich("osu");
    tree_put("osu/include/mpi.h", "#define MPICH_VERSION \"4.1\"\n");
    tree_put("osu/lib/pkgconfig/mvapich.pc", "");
    assert_finds((struct mpi_search){0}, "PATH=@/osu/bin", "MVAPICH 4.1 (@/osu/bin/mpiexec)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TREE_TEST(each_place_outranks_the_next),
        TREE_TEST(debians_alternatives_do_not_mix_two_mpis),
        TREE_TEST(a_link_on_path_leads_to_the_install),
        TREE_TEST(an_unpacked_copy_is_told_its_new_prefix),
        TREE_TEST(a_prefix_that_was_asked_for_must_hold_that_mpi),
        TREE_TEST(an_unusable_mpirun_from_setup_is_not_replaced),
        TREE_TEST(the_programs_library_outranks_all_but_the_users_choice),
        TREE_TEST(prted_is_the_one_beside_the_prterun_that_mpirun_runs),
        TREE_TEST(open_mpi_6_is_known_by_its_own_names),
        TREE_TEST(mpichs_relatives_have_their_own_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
