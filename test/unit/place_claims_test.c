/* Claims between processes, on a made-up machine. The tests have a network namespace of their own,
 * so that they neither see nor disturb real jobs. */
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "place/claims.h"
#include "topo/cpuset.h"

enum { CORES = 512, JOBS = 16 };

static struct topology *topology; /* core n has CPUs 2n and 2n + 1; NULL without a namespace */

static int enter_namespace(void **state)
{
    (void)state;
    struct error error;
    if (unshare(CLONE_NEWNET) < 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) < 0)
        return 0;
    setenv("HWLOC_SYNTHETIC", "numa:4 core:128 pu:2", 1);
    topology = topology_load(NULL, &error);
    return topology ? 0 : -1;
}

static int unload(void **state)
{
    (void)state;
    topology_destroy(topology);
    return 0;
}

static void need_namespace(void)
{
    if (!topology)
        skip();
}

static int plan_job(struct claims *claims, int ranks, struct plan *plan)
{
    AUTO_CPUSET hwloc_bitmap_t mask = topology_allowed_cpus(topology);
    const struct plan_node node = {.cpus = ranks, .ranks = ranks, .threads = 1, .mask = mask};
    struct error error;
    return claims_plan_host(claims, topology, &node, 1, plan, &error);
}

/* Where a job of one rank would go now. */
static int next_cpu(void)
{
    struct plan plan = {0};
    assert_int_equal(plan_job(NULL, 1, &plan), 0);
    const int cpu = hwloc_bitmap_first(plan.ranks->cpus);
    plan_release(&plan);
    return cpu;
}

/* A process that plans once `gate` is closed, writes each rank's CPU to `results`, and stops. */
static pid_t start_job(int ranks, const int gate[2], int results)
{
    const pid_t pid = fork();
    if (pid != 0)
        return pid;
    struct claims claims = {0};
    struct plan plan = {0};
    char byte = 0;
    alarm(60);
    close(gate[1]);
    if (read(gate[0], &byte, 1) != 0 || plan_job(&claims, ranks, &plan) < 0)
        _exit(1);
    for (size_t i = 0; i < plan.count; i++) {
        const int cpu = hwloc_bitmap_first(plan.ranks[i].cpus);
        if (write(results, &cpu, sizeof cpu) < 0)
            _exit(1);
    }
    close(results);
    pause();
    _exit(0);
}

/* Starts the jobs at one instant, and returns how many cores they got together. */
static int race(pid_t *jobs, int count, int ranks)
{
    int gate[2];
    int results[2];
    assert_return_code(pipe(gate) | pipe(results), 0);
    for (int i = 0; i < count; i++)
        assert_return_code(jobs[i] = start_job(ranks, gate, results[1]), 0);
    close(results[1]);
    close(gate[0]);
    close(gate[1]);
    AUTO_CPUSET hwloc_bitmap_t cpus = cpuset_create();
    for (int cpu = 0; read(results[0], &cpu, sizeof cpu) == sizeof cpu;)
        cpuset_add(cpus, cpu);
    close(results[0]);
    return topology_count_cores(topology, cpus);
}

static void kill_jobs(const pid_t *jobs, int count)
{
    for (int i = 0; i < count; i++) {
        kill(jobs[i], SIGKILL);
        waitpid(jobs[i], NULL, 0);
    }
}

static void jobs_that_start_at_one_instant_fill_the_cores_without_sharing_any(void **state)
{
    (void)state;
    need_namespace();
    for (int round = 0; round < 10; round++) {
        pid_t jobs[JOBS];
        const int cores = race(jobs, JOBS, CORES / JOBS);
        kill_jobs(jobs, JOBS);
        assert_int_equal(cores, CORES);
    }
}

static void a_stopped_job_holds_nobody_up_and_a_killed_one_leaves_no_claim(void **state)
{
    (void)state;
    need_namespace();
    pid_t job = 0;
    assert_int_equal(race(&job, 1, 4), 4);
    kill(job, SIGSTOP);
    const int beside = next_cpu();
    kill_jobs(&job, 1);
    assert_int_equal(beside, 2);
    assert_int_equal(next_cpu(), 0);
}

static void a_job_starts_although_every_cpu_is_claimed(void **state)
{
    (void)state;
    need_namespace();
    struct claims first = {0};
    struct claims second = {0};
    struct plan plan = {0};
    assert_int_equal(plan_job(&first, 2 * CORES, &plan), 0);
    assert_int_equal(first.count, 3);
    assert_false(plan.shares_cpus);
    plan_release(&plan);

    assert_int_equal(plan_job(&second, 1, &plan), 0);
    assert_true(plan.shares_cpus);
    plan_release(&plan);

    claims_release(&first);
    assert_int_not_equal(next_cpu(), 0);
    claims_release(&second);
    assert_int_equal(next_cpu(), 0);
}

static void a_job_without_a_descriptor_to_spare_starts_with_a_note(void **state)
{
    (void)state;
    need_namespace();
    struct rlimit limit;
    struct claims claims = {0};
    struct plan plan = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});
    const int result = plan_job(&claims, 2, &plan);
    setrlimit(RLIMIT_NOFILE, &limit);
    assert_int_equal(result, 0);
    assert_int_equal(plan.notes.count, 1);
    assert_non_null(strstr(plan.notes.items[0], "Too many open files"));
    plan_release(&plan);
}

static void the_names_of_claims_keep_their_meaning(void **state)
{
    (void)state;
    AUTO_CPUSET hwloc_bitmap_t cpus = cpuset_create();
    claims_parse("0: 02 0 0 0001 01 71 @htmpirun/cpus/aa/4/5W\n"
                 "0: 02 0 0 0001 01 72 @htmpirun/cpus/own/100/-\n"
                 "0: 02 0 0 0001 01 73 @htmpirun/cpus/owner/16380/-\n"
                 "0: 02 0 0 0001 01 74 @htmpirun/cpus/bb/-6/-\n"
                 "0: 02 0 0 0001 01 75 @htmpirun/cpus/cc/99999999999999999999/1\n"
                 "0: 02 0 0 0001 01 76 /run/htmpirun/cpus/dd/200/1\n"
                 "0: 02 0 0 0001 01 77 @htmpirun/cpus/ee",
                 "own", cpus);
    AUTO_FREE char *list = cpuset_format(cpus);
    assert_string_equal(list, "4,6,15,16380-16383");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_that_start_at_one_instant_fill_the_cores_without_sharing_any),
        cmocka_unit_test(a_stopped_job_holds_nobody_up_and_a_killed_one_leaves_no_claim),
        cmocka_unit_test(a_job_starts_although_every_cpu_is_claimed),
        cmocka_unit_test(a_job_without_a_descriptor_to_spare_starts_with_a_note),
        cmocka_unit_test(the_names_of_claims_keep_their_meaning),
    };
    return cmocka_run_group_tests(tests, enter_namespace, unload);
}
