/* How long planning takes once the topology is loaded, and how long loading this machine's does.
 *
 *     plan [TOPOLOGY.xml]
 *
 * The made-up machines have two threads a core and a GPU to each NUMA node of 16 cores. A file is
 * planned for as well, with a rank on every CPU. */
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "place/claims.h"
#include "test/support/place_blueprint.h"
#include "topo/cpuset.h"

enum { RUNS = 51, DOMAINS = 4 };

static int compare_times(const void *left, const void *right)
{
    const double a = *(const double *)left;
    const double b = *(const double *)right;
    return (a > b) - (a < b);
}

static void print_times(const char *what, double *seconds)
{
    qsort(seconds, RUNS, sizeof *seconds, compare_times);
    printf("%-44s median %7.3f ms   least %7.3f   most %7.3f\n", what, seconds[RUNS / 2] * 1e3,
           seconds[0] * 1e3, seconds[RUNS - 1] * 1e3);
}

static void check(bool succeeded, const struct error *error)
{
    if (succeeded)
        return;
    fprintf(stderr, "plan: %s\n", error->text);
    exit(1);
}

/* On this machine, that includes the claims. */
static void time_nodes(const char *what, const struct topology *topology,
                       const struct plan_node *nodes, size_t count)
{
    double seconds[RUNS];
    for (int i = 0; i < RUNS; i++) {
        struct claims claims = {0};
        struct plan plan = {0};
        struct error error;
        const double start = clock_now();
        check(claims_plan_host(&claims, topology, nodes, count, &plan, &error) == 0, &error);
        seconds[i] = clock_now() - start;
        claims_release(&claims);
        plan_release(&plan);
    }
    print_times(what, seconds);
}

static void time_masked_slots(const struct topology *topology)
{
    AUTO_CPUSET hwloc_bitmap_t cpus = topology_allowed_cpus(topology);
    const int count = hwloc_bitmap_weight(cpus);
    AUTO_FREE struct plan_node *nodes = xcalloc((size_t)count, sizeof *nodes);
    for (int i = 0; i < count; i++) {
        nodes[i] = (struct plan_node){
            .number = i, .cpus = 1, .ranks = 1, .threads = 1, .mask = cpuset_create()};
        cpuset_add(nodes[i].mask, i);
    }
    AUTO_FREE char *what = xformat("made up: %d slots, each with its own mask", count);
    time_nodes(what, topology, nodes, (size_t)count);
    for (int i = 0; i < count; i++)
        plan_node_release(&nodes[i]);
}

static void time_plan(const char *name, const struct topology *topology, int threads, int gpus)
{
    struct plan_node node = {.threads = threads, .mask = topology_allowed_cpus(topology)};
    node.cpus = hwloc_bitmap_weight(node.mask);
    node.ranks = node.cpus / threads;
    for (int i = 0; i < gpus; i++)
        blueprint_add_gpu(&node.gpus, i, 0);
    AUTO_FREE char *what = xformat("%s: %d ranks x %d, %d GPUs", name, node.ranks, threads, gpus);
    time_nodes(what, topology, &node, 1);
    plan_node_release(&node);
}

static void time_made_up(int packages)
{
    struct topology *topology = blueprint_load((struct blueprint){.packages = packages,
                                                                  .domains = DOMAINS,
                                                                  .caches = 2,
                                                                  .cores = 8,
                                                                  .threads = 2,
                                                                  .gpus = 1});
    time_plan("made up", topology, 1, 0);
    time_plan("made up", topology, 1, packages * DOMAINS);
    time_plan("made up", topology, 4, 0);
    if (packages == 2)
        time_masked_slots(topology);
    topology_destroy(topology);
}

static void time_machine(const char *name, const char *xml_path)
{
    struct topology *topology = NULL;
    double seconds[RUNS];
    for (int i = 0; i < RUNS; i++) {
        struct error error;
        topology_destroy(topology);
        const double start = clock_now();
        topology = topology_load(xml_path, &error);
        seconds[i] = clock_now() - start;
        check(topology != NULL, &error);
    }
    AUTO_FREE char *what = xformat("%s: loading", name);
    print_times(what, seconds);
    time_plan(name, topology, 1, 0);
    topology_destroy(topology);
}

int main(int argc, char **argv)
{
    time_machine("this machine", NULL);
    if (argc > 1)
        time_machine("the file", argv[1]);
    time_made_up(2);
    time_made_up(10);
    time_made_up(20);
    return 0;
}
