/* What the loader tells of files that the compiler has linked. */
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

/* An "@" in the command is the tree's root. */
static void run(const char *command)
{
    AUTO_STRVEC struct strvec argv = {0};
    AUTO_STRVEC struct strvec env = {0};
    AUTO_STRBUF struct strbuf output = {0};
    strvec_pushl(&argv, "/usr/bin/env", NULL);
    strvec_split(&argv, tree_expand(command), " ");
    env_set(&env, "PATH", getenv("PATH"));
    assert_int_equal(child_run(&argv, &env, 60, &output, &(struct error){0}), 0);
}

static void link_library(const char *path, const char *options)
{
    AUTO_FREE char *command = xformat(
        "cc -shared -nostdlib -o @/%s -Wl,--no-as-needed,-soname,%s -xc /dev/null -xnone %s", path,
        basename(path), options);
    tree_put(path, "");
    run(command);
}

/* `path` is NULL for a missing library. */
static void assert_found(const char *object, const char *library_path, const char *path)
{
    AUTO_STRVEC struct strvec libraries = {0};
    const struct loader_search search = {tree_expand(library_path), tree_root()};
    loader_list(&libraries, tree_expand(object), &search);
    const char *entry = loader_find(&libraries, "libx.so.*");
    assert_non_null(entry);
    if (path)
        assert_string_equal(loader_path(entry), tree_expand(path));
    else
        assert_null(loader_path(entry));
}

static void the_path_is_that_which_the_loader_would_take(void **state)
{
    (void)state;
    link_library("own/libx.so.1", "");
    link_library("other/libx.so.1", "");
    link_library("bin/old", "@/own/libx.so.1" RPATH "@/own");
    link_library("bin/new", "@/own/libx.so.1" RUNPATH "@/own");
    link_library("bin/bare", "@/own/libx.so.1");
    assert_found("@/bin/old", "@/other", "@/own/libx.so.1");
    assert_found("@/bin/new", "@/other", "@/other/libx.so.1");
    assert_found("@/bin/new", "", "@/own/libx.so.1");
    assert_found("@/bin/bare", "other", "@/other/libx.so.1");
    assert_found("@/bin/bare", "", NULL);
}

static void a_folder_may_have_the_signs_of_the_loaders_listing_in_its_name(void **state)
{
    (void)state;
    link_library("libx.so.1", "");
    link_library("program", "@/libx.so.1");
    tree_put("a (b) => c=d/libx.so.1", "->../libx.so.1");
    assert_found("@/program", "@/a (b) => c=d", "@/a (b) => c=d/libx.so.1");
}

static void a_script_has_no_libraries(void **state)
{
    AUTO_STRVEC struct strvec libraries = {0};
    (void)state;
    tree_put("script", "#!/bin/sh\necho '\tlibx.so.1 => /libx.so.1 (0x1)'\n");
    loader_list(&libraries, tree_expand("@/script"), &(struct loader_search){0});
    assert_int_equal(libraries.count, 0);
}

/* MPI_KIND_AUTO stands for no opinion. */
static enum mpi_kind kind_of(const char *library, const char *its_needs)
{
    AUTO(mpi_linkage_release) struct mpi_linkage linkage = {0};
    AUTO_FREE char *options = xformat("@/%s" RPATH "@", library);
    link_library(library, its_needs);
    link_library("program", options);
    AUTO_STRVEC struct strvec libraries = {0};
    loader_list(&libraries, tree_expand("@/program"), &(struct loader_search){0});
    mpi_linkage_read(&linkage, &libraries);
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
        TREE_TEST(the_path_is_that_which_the_loader_would_take),
        TREE_TEST(a_folder_may_have_the_signs_of_the_loaders_listing_in_its_name),
        TREE_TEST(a_script_has_no_libraries),
        TREE_TEST(an_mpi_is_told_by_what_its_library_needs_and_then_by_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
