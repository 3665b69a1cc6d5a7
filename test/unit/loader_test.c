/* The search for a library, on files that the compiler has linked. Each answer is also compared
 * with that of the real loader. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/env.h"
#include "base/loader.h"
#include "mpi/linkage.h"
#include "test/support/assert_text.h"
#include "test/support/made_up_tree.h"

#define RPATH " -Wl,--disable-new-dtags,-rpath,"
#define RUNPATH " -Wl,--enable-new-dtags,-rpath,"

/* An "@" in the command is the tree's root. The caller frees the output. */
static char *run(const char *command, const char *library_path)
{
    AUTO_STRVEC struct strvec argv = {0};
    AUTO_STRVEC struct strvec env = {0};
    struct strbuf output = {0};
    strvec_pushl(&argv, "/usr/bin/env", NULL);
    strvec_split(&argv, tree_expand(command), " ");
    env_set(&env, "PATH", getenv("PATH"));
    env_set(&env, "LD_LIBRARY_PATH", library_path);
    assert_int_equal(child_run(&argv, &env, 60, &output, &(struct error){0}), 0);
    return strbuf_detach(&output);
}

static void link_library(const char *path, const char *options)
{
    AUTO_FREE char *command = xformat(
        "cc -shared -nostdlib -o @/%s -Wl,--no-as-needed,-soname,%s -xc /dev/null -xnone %s", path,
        basename(path), options);
    tree_put(path, "");
    free(run(command, ""));
}

static void assert_found(const char *object, const char *name, const char *library_path,
                         enum library_source source)
{
    AUTO(library_release) struct library library = {0};
    const struct loader_search search = {tree_expand(library_path)};
    assert_true(loader_find(&library, tree_expand(object), name, &search));
    assert_int_equal(library.source, source);
    AUTO_FREE char *command = xformat("ldd %s", object);
    AUTO_FREE char *listing = run(command, search.library_path);
    AUTO_FREE char *line = xformat("%s => %s", name, library.path ? library.path : "not found");
    assert_contains(listing, line);
    assert_int_equal(loader_finds_all(tree_expand(object), &search), !strstr(listing, "not found"));
}

static void library_path_comes_between_the_two_kinds_of_run_path(void **state)
{
    (void)state;
    link_library("own/libx.so.1", "");
    link_library("other/libx.so.1", "");
    tree_put("text/libx.so.2", "");
    link_library("bin/old", "@/own/libx.so.1" RPATH "@/text:@/own");
    link_library("bin/new", "@/own/libx.so.1" RUNPATH "$ORIGIN/../own");
    link_library("bin/bare", "@/own/libx.so.1 -lm");
    assert_found("@/bin/old", "libx.so.1", "@/other", LIBRARY_IN_RPATH);
    assert_found("@/bin/new", "libx.so.1", "@/text:@/other", LIBRARY_IN_LIBRARY_PATH);
    assert_found("@/bin/new", "libx.so.1", "", LIBRARY_IN_RUNPATH);
    assert_found("@/bin/bare", "libx.so.1", "", LIBRARY_MISSING);
    assert_found("@/bin/bare", "libm.so.6", "", LIBRARY_IN_SYSTEM);
}

static void only_the_old_kind_of_run_path_serves_a_librarys_needs(void **state)
{
    (void)state;
    link_library("lib/libx.so.1", "");
    link_library("lib/libmiddle.so", "@/lib/libx.so.1");
    link_library("old", "@/lib/libmiddle.so" RPATH "@/lib");
    link_library("new", "@/lib/libmiddle.so" RUNPATH "@/lib");
    assert_found("@/old", "libx.so.1", "", LIBRARY_IN_RPATH);
    assert_found("@/new", "libx.so.1", "", LIBRARY_MISSING);
}

static void libraries_that_need_each_other_end_the_search(void **state)
{
    (void)state;
    link_library("liba.so", "");
    link_library("libb.so", "@/liba.so" RUNPATH "@");
    link_library("liba.so", "@/libb.so" RUNPATH "@");
    struct library library = {0};
    assert_false(
        loader_find(&library, tree_expand("@/liba.so"), "libx*", &(struct loader_search){0}));
}

/* MPI_KIND_AUTO stands for no opinion. */
static enum mpi_kind kind_of(const char *library, const char *its_needs)
{
    AUTO(mpi_linkage_release) struct mpi_linkage linkage = {0};
    AUTO_FREE char *options = xformat("@/%s" RPATH "@", library);
    link_library(library, its_needs);
    link_library("program", options);
    mpi_linkage_read(&linkage, tree_expand("@/program"), &(struct loader_search){0});
    return linkage.kind;
}

static void an_mpi_is_told_by_what_its_library_needs_and_then_by_its_name(void **state)
{
    (void)state;
    link_library("libopen-pal.so.13", "");
    link_library("libpmix.so.2", "");
    assert_int_equal(kind_of("libmpi.so.12", ""), MPI_KIND_MPICH);
    assert_int_equal(kind_of("libmpi.so.12", "@/libopen-pal.so.13"), MPI_KIND_OPENMPI);
    assert_int_equal(kind_of("libmpi_mpifh.so.40", ""), MPI_KIND_OPENMPI);
    assert_int_equal(kind_of("libmpich.so.12", "@/libpmix.so.2"), MPI_KIND_AUTO);
    assert_int_equal(kind_of("libmpichfort.so.12", "@/libmpich.so.12" RPATH "@"), MPI_KIND_AUTO);
    assert_int_equal(kind_of("libmpiseq.so", ""), MPI_KIND_AUTO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TREE_TEST(library_path_comes_between_the_two_kinds_of_run_path),
        TREE_TEST(only_the_old_kind_of_run_path_serves_a_librarys_needs),
        TREE_TEST(libraries_that_need_each_other_end_the_search),
        TREE_TEST(an_mpi_is_told_by_what_its_library_needs_and_then_by_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
