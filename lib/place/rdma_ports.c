/* Adds to a finished plan the RDMA port that is nearest to each rank's GPU, or else to its CPUs. */
#include "place/plan.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "topo/cpuset.h"
#include "topo/machine.h"

enum { BUSES = 256 };

struct port {
    char *name;
    const char *pci;
    hwloc_bitmap_t cpus;
};

static int distance_between(const struct machine *machine, int domain, hwloc_const_bitmap_t cpus)
{
    int nearest = INT_MAX;
    for (int to = 0; to < machine->domain_count; to++)
        if (hwloc_bitmap_intersects(machine->domains[to].cpus, cpus))
            nearest = MIN(nearest, machine_distance(machine, domain, to));
    return nearest;
}

/* The PCI segment and bus as one number. */
static long bus_of(const char *pci)
{
    char *end = NULL;
    const long segment = strtol(pci, &end, 16) & INT_MAX;
    return segment * BUSES + (*end == ':' ? strtol(end + 1, NULL, 16) % BUSES : 0);
}

/* Chooses the port at the least NUMA distance, and of those the one whose bus number is nearest to
 * the GPU's. Buses are numbered depth first, so that is the one behind the GPU's own switch.
 * `start` rotates ranks without a GPU over equal ports. */
static const struct port *choose(const struct machine *machine, const struct port *ports,
                                 size_t count, size_t start, int domain, const char *gpu_pci)
{
    const struct port *best = NULL;
    int best_distance = 0;
    long best_gap = 0;
    for (size_t i = 0; i < count; i++) {
        const struct port *port = &ports[(start + i) % count];
        const int distance = distance_between(machine, domain, port->cpus);
        const long gap = gpu_pci ? labs(bus_of(gpu_pci) - bus_of(port->pci)) : 0;
        if (!best || distance < best_distance || (distance == best_distance && gap < best_gap)) {
            best = port;
            best_distance = distance;
            best_gap = gap;
        }
    }
    return best;
}

static int domain_of(const struct machine *machine, const struct rank_plan *rank)
{
    const int numa = rank->gpu_count > 0 && rank->gpu_numa[0] >= 0 ? rank->gpu_numa[0]
                                                                   : hwloc_bitmap_first(rank->numa);
    int domain = machine->domain_count - 1;
    while (domain > 0 && machine->domains[domain].os_index != numa)
        domain--;
    return domain;
}

void plan_choose_ports(struct plan *plan, const struct topology *topology,
                       const struct plan_node *nodes, size_t node_count, const struct strvec *ports)
{
    const struct machine *machine = topology_machine(topology);
    AUTO_FREE struct port *known = xcalloc(ports->count, sizeof *known);
    for (size_t i = 0; i < ports->count; i++) {
        const char *text = ports->items[i];
        const size_t length = strcspn(text, "=");
        known[i].name = xstrndup(text, length);
        known[i].pci = text + length + (text[length] == '=');
        known[i].cpus = topology_cpus_near(topology, known[i].pci);
    }
    size_t next = 0;
    for (const struct plan_node *node = nodes; node < nodes + node_count; node++) {
        for (int i = 0; i < node->ranks && next < plan->count; i++, next++) {
            struct rank_plan *rank = &plan->ranks[next];
            const char *gpu_pci = rank->gpu_count > 0 ? node->gpus.items[rank->gpus[0]].pci : NULL;
            const struct port *port =
                choose(machine, known, ports->count, next, domain_of(machine, rank), gpu_pci);
            free(rank->rdma_port);
            rank->rdma_port = port ? xstrdup(port->name) : NULL;
        }
    }
    for (size_t i = 0; i < ports->count; i++) {
        free(known[i].name);
        hwloc_bitmap_free(known[i].cpus);
    }
}
