/* Flattens hwloc's tree into the arrays of machine.h, once when a topology is loaded, so that the
 * planner works with indices and never walks the tree. */
#include "topo/machine.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"
#include "numa.h"
#include "topo/cpuset.h"

/* A core as hwloc has it. Where the kernel names no cores, each CPU counts as one. */
struct found_core {
    hwloc_obj_t object;
    hwloc_obj_t home; /* NULL once it has been added */
    int rankfile_index;
};

static int find_cores(hwloc_topology_t hwloc, struct found_core *found)
{
    int count = 0;
    int allowed = 0;
    hwloc_obj_t cpu = NULL;
    while ((cpu = hwloc_get_next_obj_by_type(hwloc, HWLOC_OBJ_PU, cpu))) {
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(hwloc, HWLOC_OBJ_CORE, cpu);
        core = core ? core : cpu;
        if (count > 0 && found[count - 1].object == core)
            continue;
        found[count++] = (struct found_core){core, numa_home_of(hwloc, core->cpuset), allowed};
        allowed += hwloc_bitmap_intersects(core->cpuset, hwloc_topology_get_allowed_cpuset(hwloc));
    }
    return count;
}

/* The last level of cache above a core; for want of one its package, or NULL. */
static hwloc_obj_t last_cache_of(hwloc_obj_t core)
{
    hwloc_obj_t cache = NULL;
    for (hwloc_obj_t above = core->parent; above; above = above->parent)
        if (hwloc_obj_type_is_dcache(above->type) || (!cache && above->type == HWLOC_OBJ_PACKAGE))
            cache = above;
    return cache;
}

static void add_core(struct machine *machine, const struct found_core *found)
{
    struct machine_core *core = &machine->cores[machine->core_count++];
    core->first_cpu = machine->cpu_count;
    core->rankfile_index = found->rankfile_index;
    machine->caches[machine->cache_count - 1].core_count++;
    CPUSET_FOR_EACH (os_index, found->object->cpuset) {
        if (os_index >= machine->os_index_count)
            break;
        if (machine->cpu_by_os_index[os_index] >= 0)
            continue;
        machine->cpu_by_os_index[os_index] = machine->cpu_count;
        machine->cpus[machine->cpu_count++] = (struct machine_cpu){
            os_index, machine->core_count - 1, machine->cache_count - 1, machine->domain_count - 1};
        cpuset_add(machine->domains[machine->domain_count - 1].cpus, os_index);
        core->cpu_count++;
    }
}

/* Counts the next domain to the package of `core`, and returns that package's index. Packages come
 * in order, and a core without one counts to the last. */
static int add_to_package(struct machine *machine, hwloc_topology_t hwloc, hwloc_obj_t core)
{
    hwloc_obj_t object = hwloc_get_ancestor_obj_by_type(hwloc, HWLOC_OBJ_PACKAGE, core);
    machine->package_count =
        MAX(machine->package_count, object ? (int)object->logical_index + 1 : 1);
    struct machine_package *package = &machine->packages[machine->package_count - 1];
    if (package->domain_count++ == 0)
        package->first_domain = machine->domain_count;
    return machine->package_count - 1;
}

/* Adds the domain of the first of these cores, with all of them that belong to it. */
static void add_domain(struct machine *machine, hwloc_topology_t hwloc, struct found_core *found,
                       int count)
{
    hwloc_obj_t home = found->home;
    const int package = add_to_package(machine, hwloc, found->object);
    struct machine_domain *domain = &machine->domains[machine->domain_count++];
    *domain = (struct machine_domain){.os_index = (int)home->os_index,
                                      .package = package,
                                      .first_cache = machine->cache_count,
                                      .cpus = cpuset_create()};
    hwloc_obj_t cache = NULL;
    for (int i = 0; i < count; i++) {
        if (found[i].home != home)
            continue;
        if (i == 0 || last_cache_of(found[i].object) != cache) {
            cache = last_cache_of(found[i].object);
            machine->caches[machine->cache_count++].first_core = machine->core_count;
            domain->cache_count++;
        }
        add_core(machine, &found[i]);
        found[i].home = NULL;
    }
}

#if HWLOC_API_VERSION >= 0x00020400
struct core_kind {
    const char *type;
    int strength; /* its capacity or its clock rate; 0 if neither is known */
};

static struct core_kind read_kind(const struct hwloc_info_s *infos, unsigned count)
{
    struct core_kind kind = {0};
    int megahertz = 0;
    for (unsigned i = 0; i < count; i++) {
        if (text_equal(infos[i].name, "CoreType"))
            kind.type = infos[i].value;
        else if (text_equal(infos[i].name, "LinuxCapacity"))
            text_to_int(infos[i].value, 1, 1 << 20, &kind.strength);
        else if (text_equal(infos[i].name, "FrequencyMaxMHz"))
            text_to_int(infos[i].value, 1, 1 << 20, &megahertz);
    }
    kind.strength = kind.strength ? kind.strength : megahertz;
    return kind;
}

/* Whether a kind of core is of another type than the slower one, or at least 10% stronger. hwloc
 * also tells apart like cores whose top clock rates differ by a few percent, which matters less
 * than having a cache to oneself. */
static bool is_much_faster(struct core_kind kind, struct core_kind slower)
{
    return !text_equal(kind.type, slower.type) || kind.strength * 10 >= slower.strength * 11;
}

/* Sets each core's speed. hwloc 2.4 and later list the kinds of core from the slowest up, if they
 * can rank them. */
static void rank_speeds(struct machine *machine, hwloc_topology_t hwloc)
{
    AUTO_CPUSET hwloc_bitmap_t cpus = cpuset_create();
    struct core_kind slower = {0};
    struct hwloc_info_s *infos = NULL;
    unsigned info_count = 0;
    int rank = 0;
    for (unsigned i = 0;
         hwloc_cpukinds_get_info(hwloc, i, cpus, &rank, &info_count, &infos, 0) == 0 && rank >= 0;
         i++) {
        const struct core_kind kind = read_kind(infos, info_count);
        machine->top_speed += i > 0 && is_much_faster(kind, slower);
        slower = kind;
        for (int cpu = 0; cpu < machine->cpu_count; cpu++)
            if (cpuset_has(cpus, machine->cpus[cpu].os_index))
                machine->cores[machine->cpus[cpu].core].speed = machine->top_speed;
    }
}
#else
static void rank_speeds(struct machine *machine, hwloc_topology_t hwloc)
{
    (void)machine, (void)hwloc;
}
#endif

void machine_build(struct machine *machine, hwloc_topology_t hwloc)
{
    const int os_index_count = hwloc_bitmap_last(hwloc_topology_get_topology_cpuset(hwloc)) + 1;
    const size_t most = (size_t)MAX(os_index_count, hwloc_get_nbobjs_by_type(hwloc, HWLOC_OBJ_PU));
    const size_t packages = (size_t)MAX(hwloc_get_nbobjs_by_type(hwloc, HWLOC_OBJ_PACKAGE), 1);
    *machine = (struct machine){.cpus = xcalloc(most, sizeof *machine->cpus),
                                .cores = xcalloc(most, sizeof *machine->cores),
                                .caches = xcalloc(most, sizeof *machine->caches),
                                .domains = xcalloc(most, sizeof *machine->domains),
                                .packages = xcalloc(packages, sizeof *machine->packages),
                                .cpu_by_os_index = xcalloc(most, sizeof(int)),
                                .os_index_count = os_index_count};
    for (int i = 0; i < os_index_count; i++)
        machine->cpu_by_os_index[i] = -1;

    AUTO_FREE struct found_core *found = xcalloc(most, sizeof *found);
    const int count = find_cores(hwloc, found);
    for (int i = 0; i < count; i++)
        if (found[i].home)
            add_domain(machine, hwloc, found + i, count - i);
    numa_describe_domains(machine, hwloc);
    rank_speeds(machine, hwloc);
}

void machine_release(struct machine *machine)
{
    for (int i = 0; i < machine->domain_count; i++) {
        hwloc_bitmap_free(machine->domains[i].cpus);
        hwloc_bitmap_free(machine->domains[i].fast_memory);
    }
    free(machine->cpus);
    free(machine->cores);
    free(machine->caches);
    free(machine->domains);
    free(machine->packages);
    free(machine->cpu_by_os_index);
    free(machine->distances);
    *machine = (struct machine){0};
}

const struct machine_cpu *machine_find_cpu(const struct machine *machine, int os_index)
{
    if (os_index < 0 || os_index >= machine->os_index_count ||
        machine->cpu_by_os_index[os_index] < 0)
        return NULL;
    return &machine->cpus[machine->cpu_by_os_index[os_index]];
}
