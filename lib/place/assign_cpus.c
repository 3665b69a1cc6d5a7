/* Sharing a group's seats out among its parties: near their GPUs, each within one domain and one
 * cache where it fits, and otherwise spread over the machine.
 *
 * Every choice scores the candidates by a list of terms, of which each outweighs all that follow,
 * and takes the lowest. */
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "candidates.h"

enum { TERMS = 7 };

struct choice {
    int index; /* -1 while there is none */
    int terms[TERMS];
};

/* The best domain of each package for parties of one kind. Seating a party changes one package, so
 * only that one is scored again. */
struct shortlist {
    const struct party *kind;
    int spare; /* the optional seats that such a party could take */
    struct choice *best;
    bool *known;
};

struct seating {
    const struct machine *machine;
    struct group *group;
    struct seats seats;
    struct shortlist shortlist;
    int *waiting; /* the numbers of the parties without seats, the widest first */
    int waiting_count;
    int *wanted; /* for each domain, how many of those have their GPU there */
};

static void consider(struct choice *best, struct choice candidate)
{
    int i = 0;
    while (i < TERMS - 1 && candidate.terms[i] == best->terms[i])
        i++;
    if (candidate.index >= 0 && (best->index < 0 || candidate.terms[i] < best->terms[i]))
        *best = candidate;
}

static bool are_alike(const struct party *a, const struct party *b)
{
    return a->width == b->width && a->pull == b->pull;
}

static int first_domain(const struct seating *seating)
{
    return seating->group->turns.domain % seating->machine->domain_count;
}

static int room_in_domain(const struct seating *seating, int domain)
{
    return seats_room(&seating->seats, &seating->seats.domains[domain]);
}

static const struct zone *package_of(const struct seating *seating, int domain)
{
    return &seating->seats.packages[seating->machine->domains[domain].package];
}

/* The cache for the next `need` seats. The tail of a party that is split goes where it fits most
 * tightly, to leave whole caches to others. */
static int choose_cache(const struct seating *seating, int domain, int need, bool is_tail)
{
    const struct seats *seats = &seating->seats;
    const struct machine_domain *place = &seating->machine->domains[domain];
    const int start = seating->group->turns.cache;
    struct choice best = {.index = -1};
    for (int i = 0; i < place->cache_count; i++) {
        const int cache = place->first_cache + (start + i) % place->cache_count;
        const struct zone *zone = &seats->caches[cache];
        const int room = seats_room(seats, zone);
        consider(&best,
                 (struct choice){cache,
                                 {-MIN(room, need), -MIN(zone->required, need),
                                  -seats_speed(seats, cache, need), is_tail ? room : zone->busy}});
    }
    return best.index;
}

static void take_from_domain(struct seating *seating, int party, int domain, int need)
{
    seating->shortlist.known[seating->machine->domains[domain].package] = false;
    while (need > 0) {
        const int cache =
            choose_cache(seating, domain, need, need < seating->group->parties[party].width);
        const int count = MIN(need, seats_room(&seating->seats, &seating->seats.caches[cache]));
        seats_take(&seating->seats, cache, party, count);
        need -= count;
    }
}

static struct choice score_domain(const struct seating *seating, const struct party *party,
                                  int domain)
{
    const struct seats *seats = &seating->seats;
    const int count = seating->machine->domain_count;
    if (room_in_domain(seating, domain) < party->width)
        return (struct choice){.index = -1};
    const int cache = choose_cache(seating, domain, party->width, false);
    return (struct choice){domain,
                           {party->pull ? party->pull->distance[domain] : 0,
                            -MIN(seats->domains[domain].required, party->width),
                            seats_room(seats, &seats->caches[cache]) < party->width,
                            -seats_speed(seats, cache, party->width), seats->domains[domain].busy,
                            package_of(seating, domain)->busy,
                            (domain + count - first_domain(seating)) % count}};
}

static void update_shortlist(struct seating *seating, const struct party *party)
{
    const struct machine *machine = seating->machine;
    struct shortlist *list = &seating->shortlist;
    const int spare = MIN(seating->seats.spare, party->width);
    const bool same = list->kind && are_alike(list->kind, party) && list->spare == spare;
    list->kind = party;
    list->spare = spare;
    for (int i = 0; i < machine->package_count; i++) {
        if (same && list->known[i])
            continue;
        list->known[i] = true;
        list->best[i].index = -1;
        for (int j = 0; j < machine->packages[i].domain_count; j++)
            consider(&list->best[i],
                     score_domain(seating, party, machine->packages[i].first_domain + j));
    }
}

/* The best of the domains that have room for the whole party, or -1. */
static int choose_whole_domain(struct seating *seating, const struct party *party)
{
    struct choice best = {.index = -1};
    update_shortlist(seating, party);
    for (int i = 0; i < seating->machine->package_count; i++)
        consider(&best, seating->shortlist.best[i]);
    return best.index;
}

/* Where a party without GPUs starts if it fits no domain. */
static int choose_anchor(const struct seating *seating, int width)
{
    const int count = seating->machine->domain_count;
    struct choice best = {.index = -1};
    for (int i = 0; i < count; i++) {
        const int domain = (first_domain(seating) + i) % count;
        const struct zone *package = package_of(seating, domain);
        consider(&best, (struct choice){domain,
                                        {seats_room(&seating->seats, package) < width,
                                         -room_in_domain(seating, domain), package->busy}});
    }
    return best.index;
}

/* The next domain of a party that spreads out from `anchor`. It keeps off the homes of waiting
 * parties while its package has other room. */
static int choose_next_domain(const struct seating *seating, const struct party *party, int anchor,
                              int need)
{
    const struct machine *machine = seating->machine;
    struct choice best = {.index = -1};
    for (int domain = 0; domain < machine->domain_count; domain++) {
        const int room = room_in_domain(seating, domain);
        if (room > 0)
            consider(&best,
                     (struct choice){
                         domain,
                         {domain != anchor,
                          machine->domains[domain].package != machine->domains[anchor].package,
                          seating->wanted[domain] > 0,
                          party->pull ? party->pull->distance[domain]
                                      : machine_distance(machine, anchor, domain),
                          -MIN(room, need), room}});
    }
    return best.index;
}

static void seat_split(struct seating *seating, int number, int anchor)
{
    const struct party *party = &seating->group->parties[number];
    for (int need = party->width; need > 0;) {
        const int domain = choose_next_domain(seating, party, anchor, need);
        const int count = MIN(need, room_in_domain(seating, domain));
        take_from_domain(seating, number, domain, count);
        need -= count;
    }
}

/* Whether `domain` is as near to the GPUs as some part of their own package. */
static bool is_close(const struct machine *machine, const struct pull *pull, int domain)
{
    const struct machine_package *package =
        &machine->packages[machine->domains[pull->home].package];
    for (int i = 0; i < package->domain_count; i++)
        if (pull->distance[package->first_domain + i] >= pull->distance[domain])
            return true;
    return false;
}

/* One pass over the waiting parties with GPUs, which seats those that fit a domain within `reach`.
 * Returns the least reach that would seat another, or INT_MAX. */
static int seat_within_reach(struct seating *seating, int reach, bool only_close)
{
    int next_reach = INT_MAX;
    int left = 0;
    for (int i = 0; i < seating->waiting_count; i++) {
        const int number = seating->waiting[i];
        const struct party *party = &seating->group->parties[number];
        const int domain = party->pull ? choose_whole_domain(seating, party) : -1;
        const bool fits =
            domain >= 0 && (!only_close || is_close(seating->machine, party->pull, domain));
        if (fits && party->pull->distance[domain] <= reach) {
            take_from_domain(seating, number, domain, party->width);
            seating->wanted[party->pull->home]--;
            continue;
        }
        if (fits)
            next_reach = MIN(next_reach, party->pull->distance[domain]);
        seating->waiting[left++] = number;
    }
    seating->waiting_count = left;
    return next_reach;
}

/* The nearest are seated first, so that no party loses a seat to one that is farther from it. Those
 * that fit no domain are split. With `only_close`, no party leaves the package of its GPUs. */
static void seat_near_gpus(struct seating *seating, bool only_close)
{
    for (int reach = 0; reach < INT_MAX;)
        reach = seat_within_reach(seating, reach, only_close);

    int left = 0;
    for (int i = 0; i < seating->waiting_count; i++) {
        const int number = seating->waiting[i];
        const struct party *party = &seating->group->parties[number];
        const int home = party->pull ? party->pull->home : -1;
        if (home < 0 ||
            (only_close && seats_room(&seating->seats, package_of(seating, home)) < party->width)) {
            seating->waiting[left++] = number;
            continue;
        }
        seating->wanted[home]--;
        seat_split(seating, number, home);
    }
    seating->waiting_count = left;
}

static void seat_the_rest(struct seating *seating)
{
    for (int i = 0; i < seating->waiting_count; i++) {
        const int number = seating->waiting[i];
        const struct party *party = &seating->group->parties[number];
        const int domain = choose_whole_domain(seating, party);
        if (domain >= 0)
            take_from_domain(seating, number, domain, party->width);
        else
            seat_split(seating, number, choose_anchor(seating, party->width));
    }
}

static int compare_widths(const void *left, const void *right, void *parties)
{
    const struct party *a = (const struct party *)parties + *(const int *)left;
    const struct party *b = (const struct party *)parties + *(const int *)right;
    return a->width != b->width ? b->width - a->width : (int)(a - b);
}

static void line_up(struct seating *seating)
{
    struct group *group = seating->group;
    for (int number = 0; number < group->party_count; number++) {
        seating->waiting[seating->waiting_count++] = number;
        if (group->parties[number].pull)
            seating->wanted[group->parties[number].pull->home]++;
    }
    qsort_r(seating->waiting, (size_t)group->party_count, sizeof(int), compare_widths,
            group->parties);
}

static int compare_first_cpus(const void *left, const void *right)
{
    return **(int *const *)left - **(int *const *)right;
}

/* Spreading takes the domains in turn. This puts consecutive ranks next to each other again. */
static void make_neighbours(struct group *group)
{
    AUTO_FREE int **places = xcalloc((size_t)group->party_count, sizeof *places);
    for (int first = 0, end = 0; first < group->party_count; first = end) {
        for (; end < group->party_count && are_alike(&group->parties[first], &group->parties[end]);
             end++)
            places[end] = group->parties[end].cpus;
        qsort(places + first, (size_t)(end - first), sizeof *places, compare_first_cpus);
        for (int i = first; i < end; i++)
            group->parties[i].cpus = places[i];
    }
}

void group_seat(struct group *group, struct load *load)
{
    AUTO_FREE int *waiting = xcalloc((size_t)group->party_count, sizeof *waiting);
    AUTO_FREE int *wanted = xcalloc((size_t)load->machine->domain_count, sizeof *wanted);
    AUTO_FREE struct choice *best = xcalloc((size_t)load->machine->package_count, sizeof *best);
    AUTO_FREE bool *known = xcalloc((size_t)load->machine->package_count, sizeof *known);
    struct seating seating = {.machine = load->machine,
                              .group = group,
                              .shortlist = {.best = best, .known = known},
                              .waiting = waiting,
                              .wanted = wanted};
    seats_find(&seating.seats, group, load);
    line_up(&seating);
    seat_near_gpus(&seating, true);
    seat_near_gpus(&seating, false);
    seat_the_rest(&seating);
    seats_hand_out(&seating.seats, group);
    seats_release(&seating.seats);

    make_neighbours(group);
    for (int i = 0; i < group->party_count; i++)
        for (int j = 0; j < group->parties[i].width; j++)
            load_add(load, group->parties[i].cpus[j], 1);
}
