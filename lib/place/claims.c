/* Claims on CPUs, as names of abstract sockets:
 *
 *     htmpirun/cpus/OWNER/FIRST/BITS
 *
 * OWNER ends in random digits, so no name can be held against a job. It begins with the job's
 * number and an "o" or "r", for a step that overlaps or reserves. BITS is a string of base-64
 * digits, each for six CPUs from number FIRST on, the lowest in bit 0. Other versions of htmpirun
 * read these names.
 *
 * There is no lock. A job looks, plans, publishes its claim and looks again. Of two that race, at
 * least one then sees the other, withdraws, and tries again after a random pause. */
#include "place/claims.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/limits.h"
#include "base/proc.h"
#include "base/text.h"
#include "claim_names.h"
#include "place/contention.h"
#include "topo/cpuset.h"

#define PREFIX "htmpirun/cpus/"

enum { DIGIT_BITS = 6, NAME_DIGITS = 64, NAME_CPUS = DIGIT_BITS * NAME_DIGITS };

static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz+-";

/* `name` is what follows the prefix. */
static void parse_claim(const char *name, const char *except, hwloc_bitmap_t cpus)
{
    const char *slash = name + strcspn(name, "/\n");
    AUTO_FREE char *owner = xstrndup(name, (size_t)(slash - name));
    if (*slash != '/' || text_matches(owner, except))
        return;
    char *end = NULL;
    const long first = strtol(slash + 1, &end, 10);
    if (*end != '/' || first < 0 || first >= MAX_CPUS)
        return;
    const char *bits = end + 1;
    const int count = (int)MIN(strspn(bits, digits), NAME_DIGITS) * DIGIT_BITS;
    for (int i = 0; i < count && first + i < MAX_CPUS; i++)
        if ((strchr(digits, bits[i / DIGIT_BITS]) - digits) >> (i % DIGIT_BITS) & 1)
            cpuset_add(cpus, (int)first + i);
}

void claims_parse(const char *listing, const char *except, hwloc_bitmap_t cpus)
{
    static const char mark[] = " @" PREFIX;
    while ((listing = strstr(listing, mark))) {
        listing += strlen(mark);
        parse_claim(listing, except, cpus);
    }
}

/* Sets `taken` to the CPUs of other jobs. */
static int look(const char *except, hwloc_bitmap_t taken, struct error *error)
{
    AUTO_STRBUF struct strbuf listing = {0};
    const int result = claim_names_list(&listing, error);
    hwloc_bitmap_zero(taken);
    claims_parse(strbuf_text(&listing), except, taken);
    return result;
}

/* Claims those of the `cpus` that one name can hold, from `first` on. */
static int publish_name(struct claims *claims, const char *owner, hwloc_const_bitmap_t cpus,
                        int first, struct error *error)
{
    AUTO_STRBUF struct strbuf name = {0};
    strbuf_addf(&name, PREFIX "%s/%d/", owner, first);
    const int end = MIN(first + NAME_CPUS, hwloc_bitmap_last(cpus) + 1);
    for (int cpu = first; cpu < end; cpu += DIGIT_BITS) {
        int digit = 0;
        for (int bit = 0; bit < DIGIT_BITS; bit++)
            digit |= cpuset_has(cpus, cpu + bit) << bit;
        strbuf_addc(&name, digits[digit]);
    }
    return claim_names_publish(claims, name.data, error);
}

static int publish(struct claims *claims, const char *owner, hwloc_const_bitmap_t cpus,
                   struct error *error)
{
    for (int first = hwloc_bitmap_first(cpus); first >= 0;
         first = hwloc_bitmap_next(cpus, first + NAME_CPUS - 1))
        if (publish_name(claims, owner, cpus, first, error) < 0)
            return -1;
    return 0;
}

static hwloc_bitmap_t pinned_cpus(const struct plan *plan)
{
    hwloc_bitmap_t cpus = cpuset_create();
    for (size_t i = 0; i < plan->count; i++)
        if (plan->ranks[i].pinned)
            hwloc_bitmap_or(cpus, cpus, plan->ranks[i].cpus);
    return cpus;
}

static bool share_a_core(const struct topology *topology, hwloc_const_bitmap_t a,
                         hwloc_const_bitmap_t b)
{
    AUTO_CPUSET hwloc_bitmap_t both = cpuset_copy(a);
    hwloc_bitmap_or(both, both, b);
    return topology_count_cores(topology, both) <
           topology_count_cores(topology, a) + topology_count_cores(topology, b);
}

/* Claims the CPUs of a plan that was made around `taken`. Returns false if another job has come to
 * their cores meanwhile. Trouble is left in `trouble`. */
static bool claim(struct claims *claims, const char *owner, const char *except,
                  const struct topology *topology, const struct plan *plan,
                  hwloc_const_bitmap_t taken, struct error *trouble)
{
    AUTO_CPUSET hwloc_bitmap_t cpus = pinned_cpus(plan);
    AUTO_CPUSET hwloc_bitmap_t newcomers = cpuset_create();
    if (publish(claims, owner, cpus, trouble) < 0 || look(except, newcomers, trouble) < 0)
        return true;
    hwloc_bitmap_andnot(newcomers, newcomers, taken);
    return !share_a_core(topology, cpus, newcomers);
}

static const int *survey_contention(struct recent_contention *recent,
                                    const struct topology *topology, const struct plan_node *nodes,
                                    size_t node_count)
{
    enum { LIFE_PER_COST = 100 };
    const double start = clock_now();
    if (start >= recent->good_until) {
        const double before = proc_own_cpu_seconds();
        free(recent->weights);
        recent->weights = contention_survey(topology, nodes, node_count);
        recent->good_until =
            recent->weights ? start + LIFE_PER_COST * (proc_own_cpu_seconds() - before) : 0;
    }
    return recent->weights;
}

int claims_plan_host(struct claims *claims, const struct topology *topology,
                     const struct plan_node *nodes, size_t node_count, struct plan *plan,
                     struct error *error)
{
    if (!topology_is_local(topology))
        return plan_host(topology, nodes, node_count, NULL, plan, error);

    const struct claims own = claims ? *claims : (struct claims){0};
    AUTO_FREE char *random = claim_names_new_owner();
    AUTO_FREE char *owner = xformat("%08x%c%.7s", own.job, own.overlaps ? 'o' : 'r', random);
    AUTO_FREE char *except =
        own.job ? xformat("%s|%08x%s*", owner, own.job, own.overlaps ? "" : "o") : xstrdup(owner);
    AUTO_CPUSET hwloc_bitmap_t taken = cpuset_create();
    struct recent_contention once = {0};
    const struct plan_others others = {
        taken, survey_contention(own.recent ? own.recent : &once, topology, nodes, node_count)};
    AUTO_FREE int *weights_to_free = once.weights;
    struct error trouble = {0};
    for (int attempt = 1;; attempt++) {
        const double start = clock_now();
        look(except, taken, &trouble);
        if (plan_host(topology, nodes, node_count, &others, plan, error) < 0)
            return -1;
        if (!claims || claim(claims, owner, except, topology, plan, taken, &trouble) ||
            attempt == CLAIM_ATTEMPTS)
            break;
        claims_release(claims);
        plan_release(plan);
        claim_names_back_off(attempt, clock_now() - start);
    }
    if (trouble.status)
        strvec_pushf(&plan->notes,
                     "other htmpirun jobs may pin to the same cores (%s); give each slot CPUs of "
                     "its own with ASSIGN_CPU_AFFINITY",
                     trouble.text);
    return 0;
}
