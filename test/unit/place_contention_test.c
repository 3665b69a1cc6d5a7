/* The survey of other programs, on real processes. It runs in a PID namespace of its own, where the
 * machine's other work cannot be seen. */
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "place/contention.h"
#include "topo/cpuset.h"

static bool is_alone;
static struct topology *topology;
static int cpus[2];
static int ready[2];
static pid_t program;

/* The first may choose between two CPUs. The second runs no rank, and has only the first CPU. */
static struct plan_node nodes[2];

static int set_up(void **state)
{
    (void)state;
    struct error error;
    AUTO_CPUSET hwloc_bitmap_t mask = cpuset_of_self();
    cpus[0] = hwloc_bitmap_first(mask);
    cpus[1] = hwloc_bitmap_next(mask, cpus[0]);
    nodes[0] = (struct plan_node){.cpus = 1, .ranks = 1, .threads = 1, .mask = cpuset_copy(mask)};
    nodes[1] = (struct plan_node){.mask = cpuset_create()};
    cpuset_add(nodes[1].mask, cpus[0]);
    topology = topology_load(NULL, &error);
    return topology ? pipe(ready) : -1;
}

static int tear_down(void **state)
{
    (void)state;
    if (program > 0) {
        kill(program, SIGKILL);
        waitpid(program, NULL, 0);
    }
    program = 0;
    close(ready[0]);
    close(ready[1]);
    plan_node_release(&nodes[0]);
    plan_node_release(&nodes[1]);
    topology_destroy(topology);
    return 0;
}

static void pin(int cpu)
{
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET((size_t)cpu, &mask);
    if (sched_setaffinity(0, sizeof mask, &mask) < 0)
        _exit(1);
}

static void say_ready(void)
{
    if (write(ready[1], "", 1) != 1)
        _exit(1);
}

static int sleep_on_second_cpu(void *unused)
{
    (void)unused;
    pin(cpus[1]);
    say_ready();
    pause();
    return 0;
}

static int pin_a_later_thread(void *unused)
{
    (void)unused;
    static _Alignas(
        16) char stack[1 << 16]; /* pthreads need a library of their own before glibc 2.34 */
    if (clone(sleep_on_second_cpu, stack + sizeof stack, CLONE_THREAD | CLONE_SIGHAND | CLONE_VM,
              NULL) > 0)
        pause();
    return 0;
}

static int spin_on_first_cpu(void *unused)
{
    (void)unused;
    pin(cpus[0]);
    while (clock() < CLOCKS_PER_SEC / 3)
        continue;
    say_ready();
    while (clock() < 60 * CLOCKS_PER_SEC)
        continue;
    return 0;
}

static void start_program(int (*run)(void *))
{
    if (!is_alone || cpus[1] < 0 || cpus[1] >= CPU_SETSIZE)
        skip();
    program = fork();
    if (program == 0) {
        run(NULL);
        _exit(0);
    }
    char byte = 0;
    assert_return_code(program, 0);
    assert_int_equal(read(ready[0], &byte, 1), 1);
}

static void assert_weights(size_t node_count, int first, int second)
{
    AUTO_FREE int *weights = contention_survey(topology, nodes, node_count);
    assert_non_null(weights);
    assert_int_equal(weights[cpus[0]], first);
    assert_int_equal(weights[cpus[1]], second);
}

static void a_pinned_thread_counts_although_it_is_not_the_first(void **state)
{
    (void)state;
    start_program(pin_a_later_thread);
    assert_weights(1, 0, CONTENTION_PINNED);
}

static void a_sleeping_pinned_process_counts_until_it_is_dead(void **state)
{
    (void)state;
    siginfo_t ended;
    start_program(sleep_on_second_cpu);
    assert_weights(1, 0, CONTENTION_PINNED);
    kill(program, SIGKILL);
    assert_return_code(waitid(P_PID, (id_t)program, &ended, WEXITED | WNOWAIT), 0);
    assert_weights(1, 0, 0);
}

static void a_running_program_counts_as_busy_and_as_pinned_unless_its_mask_is_a_nodes(void **state)
{
    (void)state;
    start_program(spin_on_first_cpu);
    assert_weights(1, CONTENTION_PINNED + CONTENTION_BUSY, 0);
    assert_weights(2, CONTENTION_BUSY, 0);
}

static void nothing_is_read_where_the_plan_has_no_choice(void **state)
{
    (void)state;
    nodes[0].bind = BIND_NONE;
    assert_null(contention_survey(topology, nodes, 1));
    nodes[0].bind = BIND_AUTO;
    nodes[0].cpus = nodes[0].ranks = hwloc_bitmap_weight(nodes[0].mask);
    assert_null(contention_survey(topology, nodes, 1));
}

/* Goes on as the first process of a new PID namespace, with a /proc to match, if that is allowed.
 * The old process leaves by _exit(), since LeakSanitizer's helper could no longer be started. */
static bool enter_namespace(void)
{
    const int kinds = CLONE_NEWPID | CLONE_NEWNS;
    if (unshare(kinds) < 0 && unshare(CLONE_NEWUSER | kinds) < 0)
        return false;
    int status = 0;
    const pid_t pid = fork();
    if (pid != 0)
        _exit(pid < 0 || waitpid(pid, &status, 0) < 0 || status != 0);
    return mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("proc", "/proc", "proc", 0, NULL) == 0;
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_pinned_thread_counts_although_it_is_not_the_first),
        TEST(a_sleeping_pinned_process_counts_until_it_is_dead),
        TEST(a_running_program_counts_as_busy_and_as_pinned_unless_its_mask_is_a_nodes),
        TEST(nothing_is_read_where_the_plan_has_no_choice),
    };
    is_alone = enter_namespace();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
