/* Claims on GPUs, as names of abstract sockets:
 *
 *     htmpirun/gpus/OWNER/POSITION/DEVICE
 *
 * DEVICE is the UUID, or else the PCI address, or else the id. POSITION only keeps an owner's names
 * apart. Other versions of htmpirun read these names. Races are settled as for CPUs. */
#include "place/gpu_claims.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "claim_names.h"
#include "topo/cpuset.h"

#define PREFIX "htmpirun/gpus/"

enum { DEVICE_BYTES = 64 };

/* One node's. */
struct choice {
    const struct plan_node *node;
    const char *owner;
    bool is_local;         /* the GPUs are this machine's, so that claims count */
    int *holders;          /* by position: how many others */
    hwloc_bitmap_t chosen; /* positions */
    struct error trouble;
};

static const char *name_device(const struct gpu *gpu)
{
    return gpu->uuid ? gpu->uuid : gpu->pci ? gpu->pci : gpu->id;
}

static int count_holders(const char *listing, const char *except, const struct gpu *gpu)
{
    static const char mark[] = " @" PREFIX;
    AUTO_FREE char *ending = xformat("/%.*s\n", DEVICE_BYTES, name_device(gpu));
    int count = 0;
    while ((listing = strstr(listing, mark))) {
        listing += strlen(mark);
        count += !text_after(listing, except) &&
                 memmem(listing, strcspn(listing, "\n") + 1, ending, strlen(ending));
    }
    return count;
}

/* Counts the holders anew. Returns whether a chosen GPU has more than before. */
static bool look(struct choice *choice)
{
    AUTO_STRBUF struct strbuf listing = {0};
    bool has_newcomers = false;
    if (choice->is_local)
        claim_names_list(&listing, &choice->trouble);
    for (size_t i = 0; i < choice->node->gpus.count; i++) {
        const int count =
            count_holders(strbuf_text(&listing), choice->owner, &choice->node->gpus.items[i]);
        has_newcomers |= cpuset_has(choice->chosen, (int)i) && count > choice->holders[i];
        choice->holders[i] = count;
    }
    return has_newcomers;
}

static void choose_least_held(struct choice *choice)
{
    const struct plan_node *node = choice->node;
    int wanted = MIN(MIN(node->ranks, node->gpu_limit), (int)node->gpus.count);
    hwloc_bitmap_zero(choice->chosen);
    for (int holders = 0; wanted > 0; holders++) {
        for (size_t i = 0; i < node->gpus.count && wanted > 0; i++) {
            if (choice->holders[i] == holders) {
                cpuset_add(choice->chosen, (int)i);
                wanted--;
            }
        }
    }
}

static void publish(struct choice *choice, struct claims *claims)
{
    CPUSET_FOR_EACH (position, choice->chosen) {
        AUTO_FREE char *name = xformat(PREFIX "%s/%d/%.*s", choice->owner, position, DEVICE_BYTES,
                                       name_device(&choice->node->gpus.items[position]));
        claim_names_publish(claims, name, &choice->trouble);
    }
}

static void move_claims(struct claims *to, struct claims *from)
{
    for (size_t i = 0; i < from->count; i++) {
        to->fds = xreallocarray(to->fds, to->count + 1, sizeof *to->fds);
        to->fds[to->count++] = from->fds[i];
    }
    free(from->fds);
    *from = (struct claims){0};
}

static void choose_and_claim(struct choice *choice, struct claims *claims)
{
    for (int attempt = 1;; attempt++) {
        const double start = clock_now();
        struct claims own = {0};
        look(choice);
        choose_least_held(choice);
        if (!claims || !choice->is_local)
            return;
        publish(choice, &own);
        if (!look(choice) || attempt == CLAIM_ATTEMPTS) {
            move_claims(claims, &own);
            return;
        }
        claims_release(&own);
        claim_names_back_off(attempt, clock_now() - start);
    }
}

static void write_notes(const struct choice *choice, struct strvec *notes)
{
    int shared = 0;
    CPUSET_FOR_EACH (position, choice->chosen)
        shared += choice->holders[position] > 0;
    if (shared > 0)
        strvec_pushf(notes,
                     "node %d shares %d GPU%s with another htmpirun job or step, as too few are "
                     "free; run fewer ranks on this host, or ask for all of it.",
                     choice->node->number, shared, plural(shared));
    if (choice->trouble.status)
        strvec_pushf(
            notes, "other htmpirun jobs may use the same GPUs (%s); give each its own with --gpus",
            choice->trouble.text);
}

/* Returns the positions of the GPUs that the node is to use. */
static hwloc_bitmap_t choose(const struct plan_node *node, const struct topology *topology,
                             struct claims *claims, struct strvec *notes)
{
    AUTO_FREE char *owner = claim_names_new_owner();
    AUTO_FREE int *holders = xcalloc(node->gpus.count, sizeof *holders);
    struct choice choice = {node, owner, topology_is_local(topology), holders, cpuset_create()};
    choose_and_claim(&choice, claims);
    write_notes(&choice, notes);
    return choice.chosen;
}

/* From indices among the `chosen` to positions in the whole list. */
static void count_in_whole(struct rank_plan *rank, hwloc_const_bitmap_t chosen)
{
    for (size_t i = 0; i < rank->gpu_count; i++) {
        int position = hwloc_bitmap_first(chosen);
        for (int skipped = 0; skipped < rank->gpus[i]; skipped++)
            position = hwloc_bitmap_next(chosen, position);
        rank->gpus[i] = position;
    }
}

/* GPUs come first, since CPUs are chosen to be near them. */
int gpu_claims_plan_host(struct claims *claims, const struct topology *topology,
                         const struct plan_node *nodes, size_t node_count, struct plan *plan,
                         struct error *error)
{
    AUTO_FREE struct plan_node *narrowed = xcalloc(node_count, sizeof *narrowed);
    AUTO_FREE hwloc_bitmap_t *chosen = xcalloc(node_count, sizeof(hwloc_bitmap_t));
    AUTO_STRVEC struct strvec notes = {0};
    struct claims on_gpus = {0};
    for (size_t i = 0; i < node_count; i++) {
        narrowed[i] = nodes[i];
        if (!nodes[i].gpu_limit)
            continue;
        chosen[i] = choose(&nodes[i], topology, claims ? &on_gpus : NULL, &notes);
        gpu_list_copy(&narrowed[i].gpus, &nodes[i].gpus);
        gpu_list_keep(&narrowed[i].gpus, chosen[i]);
    }
    const int result = claims_plan_host(claims, topology, narrowed, node_count, plan, error);
    for (size_t i = 0; i < node_count; i++) {
        if (!chosen[i])
            continue;
        for (size_t rank = 0; rank < plan->count; rank++)
            if (plan->ranks[rank].node == nodes[i].number)
                count_in_whole(&plan->ranks[rank], chosen[i]);
        gpu_list_release(&narrowed[i].gpus);
        cpuset_release(&chosen[i]);
    }
    if (claims)
        move_claims(claims, &on_gpus);
    if (result == 0)
        strvec_extend(&plan->notes, &notes);
    return result;
}

void gpu_claims_narrow_grant(struct plan_node *node, struct plan *plan)
{
    if (!node->gpu_limit || plan->count == 0)
        return;
    struct rank_plan *const end = plan->ranks + plan->count;
    AUTO_CPUSET hwloc_bitmap_t used = cpuset_create();
    for (const struct rank_plan *rank = plan->ranks; rank < end; rank++)
        for (size_t i = 0; i < rank->gpu_count; i++)
            cpuset_add(used, rank->gpus[i]);
    for (struct rank_plan *rank = plan->ranks; rank < end; rank++) {
        for (size_t i = 0; i < rank->gpu_count; i++) {
            int earlier = 0;
            CPUSET_FOR_EACH (position, used)
                earlier += position < rank->gpus[i];
            rank->gpus[i] = earlier;
        }
    }
    gpu_list_keep(&node->gpus, used);
    node->gpu_limit = 0;
}
