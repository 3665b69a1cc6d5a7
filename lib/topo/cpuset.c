/* Sets of CPUs: hwloc's bitmaps, with a strict parser and bounds. Masks, plans and claims are all
 * made of these. */
#include "topo/cpuset.h"

#include <ctype.h>
#include <sched.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"

hwloc_bitmap_t cpuset_create(void)
{
    return xcheck(hwloc_bitmap_alloc());
}

hwloc_bitmap_t cpuset_copy(hwloc_const_bitmap_t set)
{
    return xcheck(hwloc_bitmap_dup(set));
}

void cpuset_release(hwloc_bitmap_t *set)
{
    hwloc_bitmap_free(*set);
    *set = NULL;
}

void cpuset_add(hwloc_bitmap_t set, int number)
{
    if (hwloc_bitmap_set(set, (unsigned)number) < 0)
        abort();
}

bool cpuset_has(hwloc_const_bitmap_t set, int number)
{
    return set && hwloc_bitmap_isset(set, (unsigned)number);
}

/* Reads a CPU's number and steps past it, or returns -1. */
static int take_number(const char **text)
{
    if (!isdigit((unsigned char)**text))
        return -1;
    char *end = NULL;
    const long number = strtol(*text, &end, 10);
    *text = end;
    return number < MAX_CPUS ? (int)number : -1;
}

/* Parses a list such as "0-3,8". hwloc's own parser is not used, since it takes octal, endless
 * ranges and numbers that need gigabytes. */
static bool parse_into(hwloc_bitmap_t set, const char *list)
{
    for (;; list++) {
        const int first = take_number(&list);
        int last = first;
        if (*list == '-') {
            list++;
            last = take_number(&list);
        }
        if (first < 0 || last < first || hwloc_bitmap_set_range(set, (unsigned)first, last) < 0)
            return false;
        if (*list != ',')
            return *list == '\0';
    }
}

hwloc_bitmap_t cpuset_parse(const char *list)
{
    hwloc_bitmap_t set = cpuset_create();
    if (!list || !parse_into(set, list))
        cpuset_release(&set);
    return set;
}

char *cpuset_format(hwloc_const_bitmap_t set)
{
    char *list = NULL;
    return xcheck(hwloc_bitmap_list_asprintf(&list, set) < 0 ? NULL : list);
}

hwloc_bitmap_t cpuset_of_self(void)
{
    return cpuset_of_thread(0);
}

hwloc_bitmap_t cpuset_of_thread(int tid)
{
    hwloc_bitmap_t set = cpuset_create();
    const size_t size = CPU_ALLOC_SIZE(MAX_CPUS);
    AUTO_FREE cpu_set_t *mask = xcalloc(1, size);
    if (sched_getaffinity(tid, size, mask) < 0)
        return set;
    for (int cpu = 0, left = CPU_COUNT_S(size, mask); left > 0; cpu++) {
        if (CPU_ISSET_S((size_t)cpu, size, mask)) {
            cpuset_add(set, cpu);
            left--;
        }
    }
    return set;
}

void cpuset_wire(struct wire *wire, hwloc_bitmap_t *set)
{
    AUTO_FREE char *list = !wire->reading && *set ? cpuset_format(*set) : NULL;
    wire_string(wire, &list);
    if (!wire->reading)
        return;
    *set = cpuset_create();
    wire->failed |= *list && !parse_into(*set, list);
}
