/* Sets the calling process's CPU mask and memory policy from a rank's plan. The launcher calls this
 * between a rank's fork and its exec. */
#include "bind/binding.h"

#include <errno.h>
#include <limits.h>
#include <numaif.h>
#include <sched.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "topo/cpuset.h"
#include "topo/machine.h"

/* MPOL_PREFERRED_MANY of Linux 5.15, which older headers lack. */
enum { POLICY_PREFERRED_MANY = 5 };

enum { WORD_BITS = sizeof(unsigned long) * CHAR_BIT };

struct policy {
    int mode;
    unsigned long nodes[MAX_NUMA_NODES / WORD_BITS];
};

static int set_cpus(hwloc_const_bitmap_t cpus)
{
    const size_t size = CPU_ALLOC_SIZE(MAX_CPUS);
    AUTO_FREE cpu_set_t *mask = xcalloc(1, size);
    CPUSET_FOR_EACH (cpu, cpus)
        CPU_SET_S((size_t)cpu, size, mask);
    return sched_setaffinity(0, size, mask);
}

/* Sets the mask and reads it back, since the kernel silently drops CPUs that are offline or outside
 * the cpuset. */
static int pin(hwloc_const_bitmap_t cpus, struct error *error)
{
    AUTO_FREE char *wanted = cpuset_format(cpus);
    if (set_cpus(cpus) < 0)
        return error_set(error, "cannot pin a rank to CPUs %s: %s; use --bind none", wanted,
                         strerror(errno));
    AUTO_CPUSET hwloc_bitmap_t mask = cpuset_of_self();
    if (hwloc_bitmap_isequal(mask, cpus))
        return 0;
    AUTO_FREE char *given = cpuset_format(mask);
    return error_set(
        error,
        "a rank was pinned to CPUs %s but the kernel gave it %s; check that the slot's "
        "cpuset does not change, or use --bind none",
        wanted, given);
}

/* The size is one more than the mask's, since the kernel reads one bit fewer than it is told. */
static int set_policy(const struct policy *policy)
{
    return set_mempolicy(policy->mode, policy->nodes, MAX_NUMA_NODES + 1) < 0 ? -1 : 0;
}

static int set_memory(const struct rank_plan *rank)
{
    struct policy policy = {.mode = MPOL_BIND};
    hwloc_bitmap_to_ulongs(rank->memory, LENGTH(policy.nodes), policy.nodes);
    if (rank->membind == MEMBIND_STRICT)
        return set_policy(&policy);
    if (hwloc_bitmap_weight(rank->memory) > 1) {
        policy.mode = POLICY_PREFERRED_MANY;
        /* Linux before 5.15 can prefer only one node. Its default, the node of the thread that
         * touches a page, is then better, except under --membind fast. */
        if (set_policy(&policy) == 0 || (errno == EINVAL && rank->membind == MEMBIND_PREFERRED))
            return 0;
    }
    policy.mode = MPOL_PREFERRED;
    return set_policy(&policy);
}

int binding_apply(const struct rank_plan *rank, struct error *error)
{
    if (rank->pinned && pin(rank->cpus, error) < 0)
        return -1;
    if (rank->membind != MEMBIND_NONE)
        (void)set_memory(rank);
    return 0;
}

static bool has_one_memory_node(void)
{
    AUTO_FREE char *list = file_read_line("/sys/devices/system/node/has_memory");
    return !list || !strpbrk(list, ",-");
}

/* Sets the rank's policy and takes it back. Returns 0 or an errno. */
static int try_memory(const struct rank_plan *rank)
{
    struct policy saved = {0};
    if (get_mempolicy(&saved.mode, saved.nodes, MAX_NUMA_NODES + 1, NULL, 0) < 0)
        saved = (struct policy){.mode = MPOL_DEFAULT};
    if (set_memory(rank) < 0)
        return errno;
    (void)set_policy(&saved);
    return 0;
}

void binding_check_memory(const struct rank_plan *rank, struct strvec *notes)
{
    const int refusal = rank->membind == MEMBIND_NONE ? 0 : try_memory(rank);
    if (!refusal || has_one_memory_node())
        return;
    strvec_push_unique(
        notes, refusal == EINVAL
                   ? "ranks run without a memory policy, since the slot may not use the "
                     "memory beside their CPUs; widen its cpuset.mems, or use --membind none"
                   : "ranks run without a memory policy, which the kernel or a container "
                     "forbids; allow set_mempolicy (CAP_SYS_NICE in Docker), or use "
                     "--membind none");
}
