/* A step takes whole nodes, or else what place/allocation.h or place/mapping.h gives it. */
#include "head/ledger.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "head/selection.h"
#include "topo/cpuset.h"

struct account {
    struct ledger *ledger;
    struct capacity capacity;
    int steps;
    int whole_steps; /* of those, the ones that hold all of the node */
    int used_cpus;
    int *gpu_uses;
};

struct ledger {
    struct nodes *nodes;
    struct account *accounts; /* by node */
    bool has_asked;
    size_t awaited;
    struct error failure; /* of a node that could not tell */
    void (*ready)(void *data);
    void *data;
};

static bool on_capacity(void *data, const struct message *reply)
{
    struct account *account = data;
    struct ledger *ledger = account->ledger;
    struct error error = {0};
    wire_error(reply->body, &error);
    if (error.status) {
        error_name_node(&error, &nodes_get(ledger->nodes, (size_t)reply->sender)->identity);
        ledger->failure = error;
    } else {
        capacity_wire(reply->body, &account->capacity);
    }
    if (!wire_done(reply->body))
        return false;
    if (--ledger->awaited == 0)
        ledger->ready(ledger->data);
    return true;
}

bool ledger_knows_capacities(struct ledger *ledger)
{
    for (size_t i = 0; !ledger->has_asked && i < nodes_count(ledger->nodes); i++) {
        struct link *link = nodes_get(ledger->nodes, i)->link;
        link_ask(link, MSG_CAPACITY, WHOLE_JOB, NULL, on_capacity, &ledger->accounts[i]);
        ledger->awaited += link != NULL;
    }
    ledger->has_asked = true;
    return ledger->awaited == 0;
}

int ledger_check_capacities(const struct ledger *ledger, struct error *error)
{
    if (!ledger->failure.status)
        return 0;
    *error = ledger->failure;
    return -1;
}

const struct capacity *ledger_capacity(const struct ledger *ledger, size_t node)
{
    return &ledger->accounts[node].capacity;
}

static struct account *open_account(const struct ledger *ledger, int node)
{
    struct account *account = &ledger->accounts[node];
    if (nodes_get(ledger->nodes, (size_t)node)->is_simulated)
        account->capacity = ledger->accounts[0].capacity;
    if (!account->gpu_uses)
        account->gpu_uses = xcalloc((size_t)account->capacity.gpus, sizeof(int));
    return account;
}

static bool is_idle(const struct ledger *ledger, const struct wish *wish, int node)
{
    return wish->overlaps ||
           (ledger->accounts[node].steps == 0 && !(wish->is_awaited && wish->is_awaited[node]));
}

static struct candidate describe(const struct ledger *ledger, const struct wish *wish,
                                 const struct selected_node *node, bool needs_all)
{
    const struct account *account = open_account(ledger, node->number);
    struct candidate candidate = {node->host, node->host_slots, account->capacity};
    if (is_idle(ledger, wish, node->number)) {
        candidate.free_cpus = account->capacity.cpus;
        candidate.free_gpus = account->capacity.gpus;
    } else if (!needs_all && account->whole_steps == 0 &&
               !(wish->is_awaited && wish->is_awaited[node->number])) {
        candidate.free_cpus = MAX(account->capacity.cpus - account->used_cpus, 0);
        for (int i = 0; i < account->capacity.gpus; i++)
            candidate.free_gpus += account->gpu_uses[i] == 0;
    }
    return candidate;
}

static hwloc_bitmap_t choose_gpus(const struct account *account, int count)
{
    hwloc_bitmap_t chosen = cpuset_create();
    for (int uses = 0; count > 0; uses++) {
        for (int i = 0; i < account->capacity.gpus && count > 0; i++) {
            if (account->gpu_uses[i] == uses) {
                cpuset_add(chosen, i);
                count--;
            }
        }
    }
    return chosen;
}

/* `sign` is 1 or -1. */
static void book(struct ledger *ledger, const struct reservation *reservation, int sign)
{
    for (size_t i = 0; i < reservation->count && !reservation->is_unbooked; i++) {
        const struct share *share = &reservation->shares[i];
        struct account *account = &ledger->accounts[reservation->peers[i]->identity.number];
        if (share->most_cpus > 0 && share->ranks == 0)
            continue;
        account->steps += sign;
        account->whole_steps += share->cpus == 0 ? sign : 0;
        account->used_cpus += sign * share->cpus;
        for (int gpu = 0; gpu < account->capacity.gpus; gpu++)
            if (cpuset_has(share->gpus, gpu))
                account->gpu_uses[gpu] += sign;
    }
}

static void add_share(const struct ledger *ledger, struct reservation *reservation, int node,
                      struct share share)
{
    reservation->peers[reservation->count] = nodes_get(ledger->nodes, (size_t)node);
    reservation->shares[reservation->count++] = share;
}

static bool are_all_idle(const struct ledger *ledger, const struct wish *wish,
                         const struct selection *selection)
{
    for (size_t i = 0; i < selection->count; i++)
        if (!is_idle(ledger, wish, selection->items[i].number))
            return false;
    return true;
}

/* A step with --spawn yes holds every node for its new processes, unless it was told --exact. */
static bool takes_all(const struct options *options)
{
    return options->spawn == SPAWN_YES && !options->exact;
}

/* Custom resources are dealt from all that a slot has, so a step that uses them holds the slot. */
static bool takes_whole_nodes(const struct options *options)
{
    return takes_all(options) || options->resources.count > 0;
}

static enum allocation choose_free_parts(const struct ledger *ledger, const struct wish *wish,
                                         const struct selection *selection, struct candidate *nodes,
                                         struct reservation *reservation, struct error *error)
{
    const struct options *options = wish->options;
    const bool finds_idle = are_all_idle(ledger, wish, selection);
    const bool may_grow =
        options->may_spawn && !takes_whole_nodes(options) && !wish->overlaps && finds_idle;
    struct demand demand = options->demand;
    demand.wanted_threads = wish->wanted_threads;
    demand.is_guess = wish->is_guess;
    demand.chooses_gpus = wish->chooses_gpus;
    demand.starts_at_first = takes_all(options) || may_grow || (demand.manner && finds_idle);
    const enum allocation result =
        allocation_choose(&options->request, &demand, nodes, selection->count, error);
    if (result == ALLOCATION_GRANTED && takes_all(options) && !finds_idle)
        return ALLOCATION_WAITS;
    for (size_t i = 0; result == ALLOCATION_GRANTED && i < selection->count; i++) {
        const struct candidate *node = &nodes[i];
        const int number = selection->items[i].number;
        struct share share = {.is_counted = true, node->ranks, node->threads};
        if (node->ranks > 0 && !takes_whole_nodes(options) && node->cpus < node->capacity.cpus) {
            share.cpus = node->cpus;
            share.gpus =
                wish->chooses_gpus ? NULL : choose_gpus(&ledger->accounts[number], node->gpus);
        }
        if (may_grow && (share.cpus > 0 || node->ranks == 0))
            share.most_cpus = node->capacity.cpus;
        if (node->ranks > 0 || takes_all(options) || may_grow)
            add_share(ledger, reservation, number, share);
    }
    return result;
}

/* A node without ranks takes part if processes might be spawned there. */
static enum allocation choose_fixed_parts(const struct ledger *ledger, const struct wish *wish,
                                          const struct selection *selection,
                                          const struct mapping_input *input,
                                          struct reservation *reservation, struct error *error)
{
    int count = 0;
    AUTO_FREE int *hosts = mapping_deal(input, &count, error);
    if (!hosts)
        return ALLOCATION_REFUSED;
    if (!reservation->is_unbooked && !are_all_idle(ledger, wish, selection))
        return ALLOCATION_WAITS;
    AUTO_FREE int *machines = xcalloc(selection->count, sizeof *machines);
    for (size_t i = 0; i < selection->count; i++)
        machines[selection->items[i].host] = selection->items[i].machine;
    for (int rank = 0; rank < count; rank++)
        hosts[rank] = machines[hosts[rank]];
    rank_order_from_hosts(&reservation->order, hosts, count);
    for (size_t i = 0; i < selection->count; i++) {
        const struct candidate *node = &input->nodes[i];
        const struct share share = {.is_counted = true,
                                    node->ranks,
                                    node->threads,
                                    .is_interleaved = reservation->order.count > 0,
                                    .is_divided = reservation->is_unbooked};
        if (node->ranks > 0 || wish->options->may_spawn || takes_all(wish->options))
            add_share(ledger, reservation, selection->items[i].number, share);
    }
    return ALLOCATION_GRANTED;
}

static enum allocation choose_parts(struct ledger *ledger, const struct wish *wish,
                                    const struct selection *selection,
                                    struct reservation *reservation, struct error *error)
{
    if (!ledger_knows_capacities(ledger))
        return ALLOCATION_WAITS;
    if (ledger_check_capacities(ledger, error) < 0)
        return ALLOCATION_REFUSED;
    const struct options *options = wish->options;
    AUTO_FREE struct candidate *nodes = xcalloc(selection->count, sizeof *nodes);
    for (size_t i = 0; i < selection->count; i++)
        nodes[i] = describe(ledger, wish, &selection->items[i], takes_whole_nodes(options));
    const struct mapping_input input = {
        &options->request, &options->demand, selection->list, selection->list_count, nodes,
        selection->count};
    const enum shape shape = options->exact && options->demand.numbering != NUMBERING_IN_TURN
                                 ? SHAPE_FREE
                                 : mapping_find_shape(&input);
    reservation->is_unbooked = shape == SHAPE_DIVIDED;
    const enum allocation result =
        shape == SHAPE_FREE
            ? choose_free_parts(ledger, wish, selection, nodes, reservation, error)
            : choose_fixed_parts(ledger, wish, selection, &input, reservation, error);
    if (result == ALLOCATION_GRANTED &&
        selection_check_ranks(selection, ledger->nodes, nodes, error) < 0)
        return ALLOCATION_REFUSED;
    return result;
}

static enum allocation choose_whole_nodes(const struct ledger *ledger, const struct wish *wish,
                                          const struct selection *selection,
                                          struct reservation *reservation)
{
    if (!are_all_idle(ledger, wish, selection))
        return ALLOCATION_WAITS;
    for (size_t i = 0; i < selection->count; i++)
        add_share(ledger, reservation, selection->items[i].number, (struct share){0});
    return ALLOCATION_GRANTED;
}

static void add_model(const struct ledger *ledger, struct reservation *reservation)
{
    reservation->is_simulated = reservation->has_extra_model =
        nodes_get(ledger->nodes, nodes_count(ledger->nodes) - 1)->is_simulated;
    for (size_t i = 0; i < reservation->count; i++)
        reservation->has_extra_model &= reservation->peers[i]->is_simulated;
    reservation->peers[reservation->count] = nodes_get(ledger->nodes, 0);
}

enum allocation ledger_reserve(struct ledger *ledger, const struct wish *wish,
                               struct reservation *reservation, struct error *error)
{
    AUTO(selection_release) struct selection selection = {0};
    if (selection_make(&selection, ledger->nodes, wish->options, error) < 0)
        return ALLOCATION_REFUSED;
    *reservation = (struct reservation){xcalloc(selection.count + 1, sizeof(struct peer *)),
                                        xcalloc(selection.count, sizeof(struct share)),
                                        .chooses_gpus = wish->chooses_gpus};
    const enum allocation result = options_are_exact(wish->options)
                                       ? choose_parts(ledger, wish, &selection, reservation, error)
                                       : choose_whole_nodes(ledger, wish, &selection, reservation);
    for (size_t i = 0; result == ALLOCATION_WAITS && wish->is_awaited && i < selection.count; i++)
        wish->is_awaited[selection.items[i].number] = true;
    add_model(ledger, reservation);
    book(ledger, reservation, 1);
    if (result != ALLOCATION_GRANTED)
        ledger_release(ledger, reservation);
    return result;
}

void ledger_grow(struct ledger *ledger, struct reservation *reservation)
{
    book(ledger, reservation, -1);
    for (size_t i = 0; i < reservation->count; i++) {
        struct share *share = &reservation->shares[i];
        const struct account *account = &ledger->accounts[reservation->peers[i]->identity.number];
        const int free_cpus = account->whole_steps ? 0 : share->most_cpus - account->used_cpus;
        if (share->most_cpus == 0 || free_cpus <= share->cpus)
            continue;
        share->cpus = free_cpus;
        share->most_cpus = 0;
        if (reservation->chooses_gpus)
            continue;
        share->gpus = share->gpus ? share->gpus : cpuset_create();
        for (int gpu = 0; gpu < account->capacity.gpus; gpu++)
            if (account->gpu_uses[gpu] == 0)
                cpuset_add(share->gpus, gpu);
    }
    book(ledger, reservation, 1);
}

void ledger_release(struct ledger *ledger, struct reservation *reservation)
{
    book(ledger, reservation, -1);
    for (size_t i = 0; i < reservation->count; i++)
        share_release(&reservation->shares[i]);
    rank_order_release(&reservation->order);
    free(reservation->peers);
    free(reservation->shares);
    *reservation = (struct reservation){0};
}

struct ledger *ledger_create(struct nodes *nodes, void (*ready)(void *data), void *data)
{
    struct ledger *ledger = xcalloc(1, sizeof *ledger);
    *ledger = (struct ledger){nodes, xcalloc(nodes_count(nodes), sizeof(struct account)),
                              .ready = ready, .data = data};
    for (size_t i = 0; i < nodes_count(nodes); i++)
        ledger->accounts[i].ledger = ledger;
    return ledger;
}

void ledger_destroy(struct ledger *ledger)
{
    for (size_t i = 0; i < nodes_count(ledger->nodes); i++) {
        link_forget(nodes_get(ledger->nodes, i)->link, &ledger->accounts[i]);
        free(ledger->accounts[i].gpu_uses);
    }
    free(ledger->accounts);
    free(ledger);
}
