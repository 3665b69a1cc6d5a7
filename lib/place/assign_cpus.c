/* Divides a group's candidate CPUs among its requests: near their GPUs, each within one domain and
 * one cache where it fits, and otherwise spread over the machine.
 *
 * Every choice scores the alternatives by a list of terms, of which each outweighs all that follow,
 * and takes the lowest. */
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "candidates.h"
#include "topo/cpuset.h"

enum { TERMS = 8 };

struct choice {
    int index; /* -1 while there is none */
    int terms[TERMS];
};

/* The best domain of each package for requests of one kind. Placing a request changes one package,
 * so only that one is scored again. */
struct shortlist {
    const struct cpu_request *kind;
    int spare; /* the optional candidates that such a request could take */
    struct choice *best;
    bool *known;
};

struct placer {
    const struct machine *machine;
    struct group *group;
    struct candidates candidates;
    struct shortlist shortlist;
    int *waiting; /* the numbers of the requests not yet placed, the largest first */
    int waiting_count;
    int *wanted;        /* for each domain, how many of those have their GPU there */
    int *wanted_caches; /* the same for each cache */
};

/* What a cache is to the next CPUs of a request, the best first. */
enum fit {
    FIT_ALL_BESIDE_GPU,
    FIT_WHOLE_REQUEST,
    FIT_SOME_BESIDE_GPU,
    FIT_SOME,
    FIT_SOME_BESIDE_WAITING_GPU,
    FIT_NONE,
};

static void consider(struct choice *best, struct choice choice)
{
    int i = 0;
    while (i < TERMS - 1 && choice.terms[i] == best->terms[i])
        i++;
    if (choice.index >= 0 && (best->index < 0 || choice.terms[i] < best->terms[i]))
        *best = choice;
}

static bool are_alike(const struct cpu_request *a, const struct cpu_request *b)
{
    return a->ncpus == b->ncpus && a->gpu_distance == b->gpu_distance;
}

static int first_domain(const struct placer *placer)
{
    return placer->group->start_offsets.domain % placer->machine->domain_count;
}

static int room_in_domain(const struct placer *placer, int domain)
{
    return candidates_room(&placer->candidates, &placer->candidates.domains[domain]);
}

static const struct zone *package_of(const struct placer *placer, int domain)
{
    return &placer->candidates.packages[placer->machine->domains[domain].package];
}

/* Counts a request among those that wait for the CPUs beside their GPUs, or with -1 no longer. */
static void change_wanted(struct placer *placer, const struct cpu_request *request, int change)
{
    placer->wanted[request->gpu_distance->home] += change;
    CPUSET_FOR_EACH (cache, request->gpu_distance->caches)
        placer->wanted_caches[cache] += change;
}

static enum fit fit_of(const struct placer *placer, const struct cpu_request *request, int cache,
                       int need)
{
    const int room = candidates_room(&placer->candidates, &placer->candidates.caches[cache]);
    if (room == 0)
        return FIT_NONE;
    if (cpu_request_is_attached(request, cache))
        return room >= need ? FIT_ALL_BESIDE_GPU : FIT_SOME_BESIDE_GPU;
    if (need == request->ncpus && room >= need)
        return FIT_WHOLE_REQUEST;
    return placer->wanted_caches[cache] > 0 ? FIT_SOME_BESIDE_WAITING_GPU : FIT_SOME;
}

/* Chooses the cache for the next `need` CPUs. The tail of a request that is split goes where it
 * fits most tightly, to leave whole caches to others. */
static int choose_cache(const struct placer *placer, const struct cpu_request *request, int domain,
                        int need)
{
    const bool is_tail = need < request->ncpus;
    const struct candidates *candidates = &placer->candidates;
    const struct machine_domain *place = &placer->machine->domains[domain];
    const int start = placer->group->start_offsets.cache;
    struct choice best = {.index = -1};
    for (int i = 0; i < place->cache_count; i++) {
        const int cache = place->first_cache + (start + i) % place->cache_count;
        const struct zone *zone = &candidates->caches[cache];
        const int room = candidates_room(candidates, zone);
        consider(&best, (struct choice){cache,
                                        {(int)fit_of(placer, request, cache, need),
                                         -MIN(room, need), -MIN(zone->required, need),
                                         -candidates_speed(candidates, cache, need),
                                         candidates_contention(candidates, cache, need),
                                         is_tail ? room : zone->busy}});
    }
    return best.index;
}

static void take_from_domain(struct placer *placer, int request, int domain, int need)
{
    placer->shortlist.known[placer->machine->domains[domain].package] = false;
    while (need > 0) {
        const int cache = choose_cache(placer, &placer->group->requests[request], domain, need);
        const int count =
            MIN(need, candidates_room(&placer->candidates, &placer->candidates.caches[cache]));
        candidates_reserve(&placer->candidates, cache, request, count);
        need -= count;
    }
}

/* The first term is the distance from the request's GPUs. Of two places in one domain, the cache
 * that a GPU is attached to is nearer by the smallest step. */
static struct choice score_domain(const struct placer *placer, const struct cpu_request *request,
                                  int domain)
{
    const struct candidates *candidates = &placer->candidates;
    const int count = placer->machine->domain_count;
    if (room_in_domain(placer, domain) < request->ncpus)
        return (struct choice){.index = -1};
    const int cache = choose_cache(placer, request, domain, request->ncpus);
    const bool spills = candidates_room(candidates, &candidates->caches[cache]) < request->ncpus;
    const int contention = spills ? candidates->domains[domain].contention
                                  : candidates_contention(candidates, cache, request->ncpus);
    const bool attached = fit_of(placer, request, cache, request->ncpus) == FIT_ALL_BESIDE_GPU;
    return (struct choice){
        domain,
        {request->gpu_distance ? 2 * request->gpu_distance->to[domain] + !attached : 0,
         -MIN(candidates->domains[domain].required, request->ncpus), spills,
         -candidates_speed(candidates, cache, request->ncpus), contention,
         candidates->domains[domain].busy, package_of(placer, domain)->busy,
         (domain + count - first_domain(placer)) % count}};
}

static void update_shortlist(struct placer *placer, const struct cpu_request *request)
{
    const struct machine *machine = placer->machine;
    struct shortlist *list = &placer->shortlist;
    const int spare = MIN(placer->candidates.spare, request->ncpus);
    const bool same = list->kind && are_alike(list->kind, request) && list->spare == spare;
    list->kind = request;
    list->spare = spare;
    for (int i = 0; i < machine->package_count; i++) {
        if (same && list->known[i])
            continue;
        list->known[i] = true;
        list->best[i].index = -1;
        for (int j = 0; j < machine->packages[i].domain_count; j++)
            consider(&list->best[i],
                     score_domain(placer, request, machine->packages[i].first_domain + j));
    }
}

/* The best of the domains that have room for the whole request. */
static struct choice choose_whole_domain(struct placer *placer, const struct cpu_request *request)
{
    struct choice best = {.index = -1};
    update_shortlist(placer, request);
    for (int i = 0; i < placer->machine->package_count; i++)
        consider(&best, placer->shortlist.best[i]);
    return best;
}

/* The domain in which a request without GPUs starts if it fits no domain. */
static int choose_anchor(const struct placer *placer, int ncpus)
{
    const int count = placer->machine->domain_count;
    struct choice best = {.index = -1};
    for (int i = 0; i < count; i++) {
        const int domain = (first_domain(placer) + i) % count;
        const struct zone *package = package_of(placer, domain);
        consider(&best,
                 (struct choice){domain,
                                 {candidates_room(&placer->candidates, package) < ncpus,
                                  -room_in_domain(placer, domain), package->contention,
                                  placer->candidates.domains[domain].contention, package->busy}});
    }
    return best.index;
}

/* The next domain for a request that spreads out from `anchor`. While its package has other room,
 * it avoids the domains of waiting requests' GPUs. */
static int choose_next_domain(const struct placer *placer, const struct cpu_request *request,
                              int anchor, int need)
{
    const struct machine *machine = placer->machine;
    struct choice best = {.index = -1};
    for (int domain = 0; domain < machine->domain_count; domain++) {
        const int room = room_in_domain(placer, domain);
        if (room > 0)
            consider(&best,
                     (struct choice){
                         domain,
                         {domain != anchor,
                          machine->domains[domain].package != machine->domains[anchor].package,
                          placer->wanted[domain] > 0,
                          request->gpu_distance ? request->gpu_distance->to[domain]
                                                : machine_distance(machine, anchor, domain),
                          -MIN(room, need), placer->candidates.domains[domain].contention, room}});
    }
    return best.index;
}

static void place_split(struct placer *placer, int number, int anchor)
{
    const struct cpu_request *request = &placer->group->requests[number];
    for (int need = request->ncpus; need > 0;) {
        const int domain = choose_next_domain(placer, request, anchor, need);
        const int count = MIN(need, room_in_domain(placer, domain));
        take_from_domain(placer, number, domain, count);
        need -= count;
    }
}

/* Whether `domain` is as near to the GPUs as some part of their own package. */
static bool is_close(const struct machine *machine, const struct gpu_distance *gpu_distance,
                     int domain)
{
    const struct machine_package *package =
        &machine->packages[machine->domains[gpu_distance->home].package];
    for (int i = 0; i < package->domain_count; i++)
        if (gpu_distance->to[package->first_domain + i] >= gpu_distance->to[domain])
            return true;
    return false;
}

/* Makes one pass over the waiting requests with GPUs, and places those that fit a domain within the
 * distance `reach`. Returns the least reach that would place another, or INT_MAX. */
static int place_within_reach(struct placer *placer, int reach, bool only_close)
{
    int next_reach = INT_MAX;
    int left = 0;
    for (int i = 0; i < placer->waiting_count; i++) {
        const int number = placer->waiting[i];
        const struct cpu_request *request = &placer->group->requests[number];
        const struct choice best = request->gpu_distance ? choose_whole_domain(placer, request)
                                                         : (struct choice){.index = -1};
        const int domain = best.index;
        const int distance = best.terms[0];
        const bool fits = domain >= 0 &&
                          (!only_close || is_close(placer->machine, request->gpu_distance, domain));
        if (fits && distance <= reach) {
            take_from_domain(placer, number, domain, request->ncpus);
            change_wanted(placer, request, -1);
            continue;
        }
        if (fits)
            next_reach = MIN(next_reach, distance);
        placer->waiting[left++] = number;
    }
    placer->waiting_count = left;
    return next_reach;
}

/* Places the requests with GPUs, the nearest first, so that none loses a CPU to one that is farther
 * from it. Those that fit no domain are split. With `only_close`, no request leaves the package of
 * its GPUs. */
static void place_near_gpus(struct placer *placer, bool only_close)
{
    for (int reach = 0; reach < INT_MAX;)
        reach = place_within_reach(placer, reach, only_close);

    int left = 0;
    for (int i = 0; i < placer->waiting_count; i++) {
        const int number = placer->waiting[i];
        const struct cpu_request *request = &placer->group->requests[number];
        const int home = request->gpu_distance ? request->gpu_distance->home : -1;
        if (home < 0 ||
            (only_close &&
             candidates_room(&placer->candidates, package_of(placer, home)) < request->ncpus)) {
            placer->waiting[left++] = number;
            continue;
        }
        change_wanted(placer, request, -1);
        place_split(placer, number, home);
    }
    placer->waiting_count = left;
}

static void place_the_rest(struct placer *placer)
{
    for (int i = 0; i < placer->waiting_count; i++) {
        const int number = placer->waiting[i];
        const struct cpu_request *request = &placer->group->requests[number];
        const int domain = choose_whole_domain(placer, request).index;
        if (domain >= 0)
            take_from_domain(placer, number, domain, request->ncpus);
        else
            place_split(placer, number, choose_anchor(placer, request->ncpus));
    }
}

static int compare_sizes(const void *left, const void *right, void *requests)
{
    const struct cpu_request *a = (const struct cpu_request *)requests + *(const int *)left;
    const struct cpu_request *b = (const struct cpu_request *)requests + *(const int *)right;
    return a->ncpus != b->ncpus ? b->ncpus - a->ncpus : (int)(a - b);
}

static void queue_requests(struct placer *placer)
{
    struct group *group = placer->group;
    for (int number = 0; number < group->request_count; number++) {
        placer->waiting[placer->waiting_count++] = number;
        if (group->requests[number].gpu_distance)
            change_wanted(placer, &group->requests[number], 1);
    }
    qsort_r(placer->waiting, (size_t)group->request_count, sizeof(int), compare_sizes,
            group->requests);
}

static int compare_first_cpus(const void *left, const void *right)
{
    return **(int *const *)left - **(int *const *)right;
}

/* Exchanges the CPUs of like requests so that consecutive ranks are neighbours. Spreading has put
 * them in the domains round robin. */
static void make_neighbours(struct group *group)
{
    AUTO_FREE int **places = xcalloc((size_t)group->request_count, sizeof *places);
    for (int first = 0, end = 0; first < group->request_count; first = end) {
        for (; end < group->request_count &&
               are_alike(&group->requests[first], &group->requests[end]);
             end++)
            places[end] = group->requests[end].cpus;
        qsort(places + first, (size_t)(end - first), sizeof *places, compare_first_cpus);
        for (int i = first; i < end; i++)
            group->requests[i].cpus = places[i];
    }
}

void assign_cpus(struct group *group, struct load *load)
{
    AUTO_FREE int *waiting = xcalloc((size_t)group->request_count, sizeof *waiting);
    AUTO_FREE int *wanted = xcalloc((size_t)load->machine->domain_count, sizeof *wanted);
    AUTO_FREE int *wanted_caches = xcalloc((size_t)load->machine->cache_count, sizeof(int));
    AUTO_FREE struct choice *best = xcalloc((size_t)load->machine->package_count, sizeof *best);
    AUTO_FREE bool *known = xcalloc((size_t)load->machine->package_count, sizeof *known);
    struct placer placer = {.machine = load->machine,
                            .group = group,
                            .shortlist = {.best = best, .known = known},
                            .waiting = waiting,
                            .wanted = wanted,
                            .wanted_caches = wanted_caches};
    candidates_find(&placer.candidates, group, load);
    queue_requests(&placer);
    place_near_gpus(&placer, true);
    place_near_gpus(&placer, false);
    place_the_rest(&placer);
    candidates_assign(&placer.candidates, group);
    candidates_release(&placer.candidates);

    make_neighbours(group);
    for (int i = 0; i < group->request_count; i++)
        for (int j = 0; j < group->requests[i].ncpus; j++)
            load_add(load, group->requests[i].cpus[j], 1);
}
