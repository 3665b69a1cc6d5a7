/* A rank's thread variables and CPU mask. Memory policies need the guest's NUMA nodes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/limits.h"
#include "bind/binding.h"
#include "topo/cpuset.h"

#define STARTERS_VARIABLES                                                                         \
    "CUBACORES GOMAXPROCS JULIA_NUM_THREADS MKL_NUM_THREADS NUMEXPR_NUM_THREADS OMP_NUM_THREADS "  \
    "OMP_THREAD_LIMIT OPENBLAS_NUM_THREADS PYTHON_CPU_COUNT ROOT_MAX_THREADS "                     \
    "TF_LOOP_PARALLEL_ITERATIONS TF_NUM_THREADS"

/* The environment of a rank on CPUs 2, 3 and 7, in a slot of 12. */
static struct strvec export_for(const char *users_settings, bool pinned, enum thread_places places)
{
    AUTO_CPUSET hwloc_bitmap_t cpus = cpuset_parse("2-3,7");
    AUTO_STRVEC struct strvec names = {0};
    AUTO_STRVEC struct strvec user_env = {0};
    struct strvec env = {0};
    strvec_split(&names, STARTERS_VARIABLES, " ");
    for (size_t i = 0; i < names.count; i++)
        env_set(&env, names.items[i], "12");
    strvec_split(&user_env, users_settings, " ");
    env_apply(&env, &user_env);
    binding_export_threads(&(struct rank_plan){.threads = 3, .pinned = pinned, .cpus = cpus},
                           places, &user_env, &env);
    return env;
}

static void every_count_that_the_starter_presets_becomes_the_ranks_but_its_limit_stays(void **state)
{
    (void)state;
    AUTO_STRVEC struct strvec env = export_for("OMP_NUM_THREADS=", true, PLACES_EACH);
    AUTO_STRVEC struct strvec names = {0};
    strvec_split(&names, STARTERS_VARIABLES, " ");
    for (size_t i = 0; i < names.count; i++)
        assert_string_equal(env_get(&env, names.items[i]),
                            strcmp(names.items[i], "OMP_THREAD_LIMIT") == 0 ? "12" : "3");
    assert_string_equal(env_get(&env, "OMP_PLACES"), "{2},{3},{7}");
    assert_string_equal(env_get(&env, "OMP_PROC_BIND"), "spread");
}

static void a_users_count_is_kept_and_no_limit_undoes_it(void **state)
{
    (void)state;
    AUTO_STRVEC struct strvec env =
        export_for("OMP_NUM_THREADS=4,4 GOMAXPROCS=1", true, PLACES_EACH);
    assert_string_equal(env_get(&env, "OMP_NUM_THREADS"), "4,4");
    assert_string_equal(env_get(&env, "GOMAXPROCS"), "1");
    assert_string_equal(env_get(&env, "OMP_THREAD_LIMIT"), "16");
    assert_string_equal(env_get(&env, "MKL_NUM_THREADS"), "3");
}

static void libraries_that_follow_openmp_follow_a_lower_count(void **state)
{
    (void)state;
    AUTO_STRVEC struct strvec env = export_for("OMP_NUM_THREADS=1", true, PLACES_EACH);
    assert_string_equal(env_get(&env, "OPENBLAS_NUM_THREADS"), "1");
    assert_string_equal(env_get(&env, "JULIA_NUM_THREADS"), "3");
}

static void a_users_own_affinity_and_an_unpinned_rank_get_no_places(void **state)
{
    (void)state;
    AUTO_STRVEC struct strvec own =
        export_for("OMP_PLACES=cores OMP_PROC_BIND=false", true, PLACES_EACH);
    AUTO_STRVEC struct strvec intel = export_for("KMP_AFFINITY=compact", true, PLACES_EACH);
    AUTO_STRVEC struct strvec unpinned = export_for("", false, PLACES_EACH);
    assert_string_equal(env_get(&own, "OMP_PLACES"), "cores");
    assert_string_equal(env_get(&own, "OMP_PROC_BIND"), "false");
    assert_null(env_get(&intel, "OMP_PLACES"));
    assert_null(env_get(&unpinned, "OMP_PROC_BIND"));
}

static char *warn(const char *setting)
{
    AUTO_STRVEC struct strvec user_env = {0};
    strvec_push(&user_env, setting);
    return binding_warn_threads(&(struct plan_node){.cpus = 8, .ranks = 4, .threads = 1},
                                &user_env);
}

static void only_a_count_that_oversubscribes_the_node_is_warned_of(void **state)
{
    (void)state;
    AUTO_FREE char *warning = warn("MKL_NUM_THREADS=3");
    assert_string_equal(warning, "MKL_NUM_THREADS=3 makes 4 ranks run 12 threads on 8 CPUs; use "
                                 "--threads-per-rank 3 to give each thread a CPU");
    assert_null(warn("OMP_NUM_THREADS=2"));
    assert_null(warn("JULIA_NUM_THREADS=auto"));
}

static void a_mask_is_set_and_one_that_the_kernel_trims_is_a_failure(void **state)
{
    (void)state;
    AUTO_CPUSET hwloc_bitmap_t cpus = cpuset_of_self();
    const struct rank_plan rank = {.pinned = true, .cpus = cpus, .membind = MEMBIND_NONE};
    struct error error;
    hwloc_bitmap_only(cpus, (unsigned)hwloc_bitmap_last(cpus));
    assert_int_equal(binding_apply(&rank, &error), 0);
    AUTO_CPUSET hwloc_bitmap_t mask = cpuset_of_self();
    assert_true(hwloc_bitmap_isequal(mask, cpus));

    cpuset_add(cpus, MAX_CPUS - 1);
    assert_int_equal(binding_apply(&rank, &error), -1);
    assert_non_null(strstr(error.text, "but the kernel gave it"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            every_count_that_the_starter_presets_becomes_the_ranks_but_its_limit_stays),
        cmocka_unit_test(a_users_count_is_kept_and_no_limit_undoes_it),
        cmocka_unit_test(libraries_that_follow_openmp_follow_a_lower_count),
        cmocka_unit_test(a_users_own_affinity_and_an_unpinned_rank_get_no_places),
        cmocka_unit_test(only_a_count_that_oversubscribes_the_node_is_warned_of),
        cmocka_unit_test(a_mask_is_set_and_one_that_the_kernel_trims_is_a_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
