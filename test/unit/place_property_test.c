/* Seeded slots on made-up and on captured machines, each plan judged by all six rules.
 *
 * PLACE_SEEDS=N tries N machines, and a fifth as many jobs on each capture. TOPOLOGIES names the
 * folder of captures. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "place/contention.h"
#include "test/support/dice.h"
#include "test/support/place_blueprint.h"
#include "test/support/place_judge.h"
#include "topo/cpuset.h"
#include "topo/machine.h"

enum { MOST_NODES = 5, JOBS_A_MACHINE = 8 };

struct host {
    const char *name;
    struct topology *topology;
    struct judge *judge;
    hwloc_bitmap_t allowed;
    struct gpu_list gpus;
};

struct job {
    struct plan_node nodes[MOST_NODES];
    size_t count;
    hwloc_bitmap_t taken;
    int *contention;
};

static int seed_count(void)
{
    int count = 1000;
    text_to_int(getenv("PLACE_SEEDS"), 1, INT32_MAX / JOBS_A_MACHINE, &count);
    return count;
}

static struct blueprint roll_machine(uint64_t *dice)
{
    struct blueprint machine = {0};
    machine.packages = 1 + roll(dice, 4);
    machine.domains = 1 + roll(dice, 3);
    machine.caches = 1 + roll(dice, 2);
    machine.cores = 1 + roll(dice, 5);
    machine.threads = 1 << roll(dice, 3);
    machine.slow_cores = roll(dice, 4) ? 0 : roll(dice, machine.cores);
    machine.gpus = roll(dice, 3);
    machine.extra_memory = roll(dice, 4) ? NULL : "MCDRAM";
    machine.ring = roll(dice, 2);
    machine.offline = roll(dice, 4) ? 0 : (unsigned)roll(dice, INT32_MAX) & 0x2a4a5292U;
    machine.gpus_on_caches = roll(dice, 2);
    machine.caches += machine.gpus_on_caches && machine.packages < 3 ? roll(dice, 3) : 0;
    return machine;
}

/* Scattered CPUs, cores or NUMA nodes, or a run of numbers, as ASSIGN_CPU_AFFINITY gives. */
static hwloc_bitmap_t roll_cpus(uint64_t *dice, const struct host *host)
{
    const int shape = roll(dice, 4);
    const int percent = 10 + roll(dice, 80);
    const int start = roll(dice, hwloc_bitmap_last(host->allowed) + 1);
    hwloc_bitmap_t cpus = cpuset_create();
    CPUSET_FOR_EACH (cpu, host->allowed) {
        hwloc_const_bitmap_t unit =
            shape == 2 ? judge_core_of(host->judge, cpu) : judge_numa_of(host->judge, cpu);
        if (shape >= 2 && cpu == hwloc_bitmap_first(unit) && roll(dice, 100) < percent)
            hwloc_bitmap_or(cpus, cpus, unit);
        else if (shape == 1 ? roll(dice, 100) < percent
                            : shape == 0 && cpu >= start && cpu <= start + percent / 2)
            cpuset_add(cpus, cpu);
    }
    hwloc_bitmap_and(cpus, cpus, host->allowed);
    if (hwloc_bitmap_iszero(cpus))
        cpuset_add(cpus, hwloc_bitmap_last(host->allowed));
    return cpus;
}

static void roll_counts(uint64_t *dice, struct plan_node *node, int node_count)
{
    const int fair = MAX(hwloc_bitmap_weight(node->mask) / node_count, 1);
    const int part = roll(dice, 8);
    node->cpus = 1 + roll(dice, part ? howmany(fair, 1 + part % 3) : 2 * fair);
    struct request_node asked = {.cpus = node->cpus, .gpus = (int)node->gpus.count};
    const int option = roll(dice, 8);
    if (option < 2)
        asked.request.ranks = 1 + roll(dice, MIN(node->cpus, 8));
    else if (option < 4)
        asked.request.threads_per_rank = 1 + roll(dice, MIN(node->cpus, 8));
    else if (option < 6 && asked.gpus > 0)
        asked.request.ranks_per_gpu = 1 + roll(dice, 2);
    else if (option == 6 && roll(dice, 4) == 0)
        asked.request.ranks = node->cpus + 1 + roll(dice, node->cpus);
    struct error error;
    assert_int_equal(request_count(&asked, 1, &error), 0);
    node->ranks = asked.ranks;
    node->threads = asked.threads;
}

/* Every other host has programs that are pinned to some of its CPUs, or keep them busy. */
static int *roll_contention(uint64_t *dice, const struct host *host)
{
    const int count = topology_machine(host->topology)->os_index_count;
    const int percent = roll(dice, 2) * roll(dice, 60);
    int *weights = xcalloc((size_t)count, sizeof *weights);
    for (int cpu = 0; cpu < count; cpu++)
        if (roll(dice, 100) < percent)
            weights[cpu] = 1 + roll(dice, CONTENTION_PINNED + CONTENTION_BUSY);
    return weights;
}

static void roll_job(uint64_t *dice, const struct host *host, struct job *job)
{
    *job = (struct job){.count = roll(dice, 2) ? 1 : 1 + (size_t)roll(dice, MOST_NODES)};
    job->taken = roll(dice, 3) ? cpuset_create() : roll_cpus(dice, host);
    const bool own_masks = roll(dice, 4) == 0;
    const enum bind bind = roll(dice, 6) ? BIND_AUTO : BIND_CORES;
    AUTO_CPUSET hwloc_bitmap_t mask =
        roll(dice, 2) ? cpuset_copy(host->allowed) : roll_cpus(dice, host);
    const int gpu_percent = 50 * roll(dice, 3);
    for (size_t i = 0; i < host->gpus.count; i++)
        if (roll(dice, 100) < gpu_percent)
            gpu_list_add(&job->nodes[roll(dice, (int)job->count)].gpus, host->gpus.items[i].id,
                         host->gpus.items[i].pci, NULL);
    for (size_t i = 0; i < job->count; i++) {
        struct plan_node *node = &job->nodes[i];
        node->number = (int)i;
        node->slot_name = roll(dice, 2) ? xformat("slot1_%d@host", roll(dice, 99)) : NULL;
        node->bind = bind;
        node->membind = (enum membind)roll(dice, MEMBIND_NONE + 1);
        node->gpus_by_local_rank = roll(dice, 4) == 0;
        node->mask = own_masks ? roll_cpus(dice, host) : cpuset_copy(mask);
        roll_counts(dice, node, (int)job->count);
    }
    job->contention = roll_contention(dice, host);
}

static void release_job(struct job *job)
{
    for (size_t i = 0; i < job->count; i++)
        plan_node_release(&job->nodes[i]);
    hwloc_bitmap_free(job->taken);
    free(job->contention);
}

static void print_job(const struct job *job, const struct plan *plan)
{
    AUTO_FREE char *taken = cpuset_format(job->taken);
    print_message("# taken: %s\n", taken);
    for (const struct plan_node *node = job->nodes; node < job->nodes + job->count; node++) {
        AUTO_FREE char *mask = cpuset_format(node->mask);
        print_message("# node %d: %d x %d on %d of %s, bind %d\n", node->number, node->ranks,
                      node->threads, node->cpus, mask, (int)node->bind);
    }
    for (const struct rank_plan *rank = plan->ranks; rank < plan->ranks + plan->count; rank++) {
        AUTO_FREE char *cpus = cpuset_format(rank->cpus);
        print_message("# %d.%d: CPUs %s, %zu GPUs from NUMA node %d\n", rank->node,
                      rank->local_rank, cpus, rank->gpu_count,
                      rank->gpu_count ? rank->gpu_numa[0] : -1);
    }
}

/* Whether some of the nodes together want more than they were granted or their masks hold, which
 * by Hall's theorem is the only reason why --bind cores cannot be met. */
static bool lacks_cores(const struct host *host, const struct job *job)
{
    for (unsigned subset = 1; subset < 1U << job->count; subset++) {
        AUTO_CPUSET hwloc_bitmap_t cpus = cpuset_create();
        int threads = 0;
        for (size_t i = 0; i < job->count; i++) {
            if (job->nodes[i].ranks > job->nodes[i].cpus)
                return true;
            if (subset >> i & 1) {
                hwloc_bitmap_or(cpus, cpus, job->nodes[i].mask);
                threads += job->nodes[i].ranks * job->nodes[i].threads;
            }
        }
        if (threads > topology_count_cores(host->topology, cpus))
            return true;
    }
    return false;
}

/* Returns the number of faults: 0 or 1. */
static int try_job(const struct host *host, int seed)
{
    uint64_t dice = (uint64_t)seed;
    struct job job;
    roll_job(&dice, host, &job);
    struct plan plan = {0};
    struct error error = {0};
    const char *fault = error.text;
    const struct plan_others others = {job.taken, job.contention};
    if (plan_host(host->topology, job.nodes, job.count, &others, &plan, &error) == 0)
        fault = judge_plan(host->judge, job.nodes, job.count, &others, &plan);
    else if (job.nodes->bind == BIND_CORES && error.status == STATUS_USAGE &&
             lacks_cores(host, &job))
        fault = NULL;
    if (fault) {
        print_message("# %s, job %d: %s\n", host->name, seed, fault);
        print_job(&job, &plan);
    }
    plan_release(&plan);
    release_job(&job);
    return fault != NULL;
}

static struct host open_host(const char *name, const char *xml)
{
    struct error error;
    struct host host = {.name = name, .topology = topology_import(xml, &error)};
    assert_non_null(host.topology);
    host.judge = judge_create(xml);
    host.allowed = topology_allowed_cpus(host.topology);
    judge_list_gpus(host.judge, &host.gpus);
    return host;
}

static void close_host(struct host *host)
{
    gpu_list_release(&host->gpus);
    hwloc_bitmap_free(host->allowed);
    judge_destroy(host->judge);
    topology_destroy(host->topology);
}

static const char *captures(void)
{
    const char *folder = getenv("TOPOLOGIES");
    return folder ? folder : "test/topologies/captures";
}

static struct host open_capture(const char *path)
{
    struct error error;
    AUTO_STRBUF struct strbuf xml = {0};
    assert_int_equal(file_read(path, MAX_FILE_BYTES, &xml, &error), 0);
    return open_host(path, xml.data);
}

static void plans_for_generated_machines_keep_all_rules(void **state)
{
    (void)state;
    int faults = 0;
    for (int seed = 0; seed < seed_count(); seed++) {
        uint64_t dice = ~(uint64_t)seed;
        const struct blueprint machine = roll_machine(&dice);
        AUTO_FREE char *xml = blueprint_xml(machine);
        AUTO_FREE char *name =
            xformat("%d x %d x %d x %d x %d CPUs", machine.packages, machine.domains,
                    machine.caches, machine.cores, machine.threads);
        struct host host = open_host(name, xml);
        for (int i = 0; i < JOBS_A_MACHINE; i++)
            faults += try_job(&host, seed * JOBS_A_MACHINE + i);
        close_host(&host);
    }
    assert_int_equal(faults, 0);
}

/* The shape of an EPYC host with four MI250X, each of whose eight dies is wired to one cache. */
static void plans_for_a_machine_with_a_gpu_on_each_cache_keep_all_rules(void **state)
{
    (void)state;
    AUTO_FREE char *xml = blueprint_xml((struct blueprint){
        .domains = 4, .caches = 2, .cores = 8, .threads = 2, .gpus = 2, .gpus_on_caches = true});
    struct host host = open_host("a GPU on each cache", xml);
    int faults = 0;
    for (int seed = 0; seed < seed_count() / 2; seed++)
        faults += try_job(&host, seed);
    close_host(&host);
    assert_int_equal(faults, 0);
}

static void plans_for_captured_machines_keep_all_rules(void **state)
{
    (void)state;
    AUTO_STRVEC struct strvec paths = {0};
    file_glob(&paths, "%s/*.xml", captures());
    if (paths.count == 0)
        skip();
    int faults = 0;
    for (size_t i = 0; i < paths.count; i++) {
        struct host host = open_capture(paths.items[i]);
        for (int seed = 0; seed < seed_count() / 5; seed++)
            faults += try_job(&host, seed);
        close_host(&host);
    }
    assert_int_equal(faults, 0);
}

/* The plan for a seeded job as bytes, or none if it is refused. */
static void write_plan(const struct host *host, int seed, struct wire *wire)
{
    uint64_t dice = (uint64_t)seed;
    struct job job;
    roll_job(&dice, host, &job);
    struct plan plan = {0};
    struct error error;
    (void)plan_host(host->topology, job.nodes, job.count,
                    &(struct plan_others){job.taken, job.contention}, &plan, &error);
    plan_wire(wire, &plan);
    plan_release(&plan);
    release_job(&job);
}

static void a_machine_gives_the_same_plans_with_and_without_nvml(void **state)
{
    (void)state;
    if (!file_exists("%s/h200x4-epyc-nps4-ib.xml", captures()))
        skip();
    AUTO_FREE char *with_path = xformat("%s/h200x4-epyc-nps4-ib.xml", captures());
    AUTO_FREE char *without_path = xformat("%s/h200x4-epyc-nps4-ib-pcionly.xml", captures());
    struct host with = open_capture(with_path);
    struct host without = open_capture(without_path);
    assert_int_equal(without.gpus.count, 4);
    for (int seed = 0; seed < 200; seed++) {
        AUTO_WIRE struct wire one = {0};
        AUTO_WIRE struct wire other = {0};
        write_plan(&with, seed, &one);
        write_plan(&without, seed, &other);
        assert_int_equal(one.written.length, other.written.length);
        assert_memory_equal(one.written.data, other.written.data, one.written.length);
    }
    close_host(&with);
    close_host(&without);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plans_for_generated_machines_keep_all_rules),
        cmocka_unit_test(plans_for_a_machine_with_a_gpu_on_each_cache_keep_all_rules),
        cmocka_unit_test(plans_for_captured_machines_keep_all_rules),
        cmocka_unit_test(a_machine_gives_the_same_plans_with_and_without_nvml),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
