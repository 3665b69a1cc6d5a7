/* Each host's leader places that host's ranks. The head counts them, and puts the hosts' plans
 * together. */
#include "head/step_plan.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "cli/suggest.h"
#include "mpi/runtime.h"
#include "net/network.h"

static const char LOOPBACK[] = "127.0.0.1";

struct plan_host {
    size_t first; /* the index of its leader */
    struct host_sharing sharing;
    struct strvec addresses;
};

struct plan_part {
    size_t host;
    struct resources resources;
    struct strvec notes;
};

struct step_plan {
    struct local *local;
    struct step_order order;
    const struct peer *const *peers;
    const struct share *shares;
    bool is_simulated;        /* so the first part has all of node 0's resources, for every node */
    struct programs programs; /* if there are several */
    struct launch_step *step;
    struct launch_node *nodes; /* by index, like the parts */
    struct plan_part *parts;
    struct plan_host *hosts; /* like the layout's */
    struct layout layout;
    struct strvec exports;
    struct transport transport;
    struct strvec warnings;
    bool warned_by_node; /* one is enough, as the others would say much the same */
};

static void group_by_host(struct step_plan *plan, size_t count)
{
    struct layout *layout = &plan->layout;
    for (size_t i = 0; i < count; i++) {
        const struct identity *identity = &plan->peers[i]->identity;
        if (i == 0 || strcmp(identity->host_id, plan->peers[i - 1]->identity.host_id) != 0) {
            plan->hosts[layout->host_count].first = i;
            layout->hosts[layout->host_count++].name = identity->host_name;
        }
        const size_t host = plan->parts[i].host = layout->host_count - 1;
        layout->hosts[host].node_count++;
        plan->nodes[i] =
            (struct launch_node){identity, &plan->hosts[host].sharing, .share = &plan->shares[i]};
    }
}

struct step_plan *step_plan_create(struct local *local, const struct step_order *order,
                                   const struct reservation *reservation, struct launch_step *step)
{
    const size_t count = reservation->count;
    const struct programs *programs =
        order->from_script ? &order->programs : &local->options->programs;
    struct step_plan *plan = xcalloc(1, sizeof *plan);
    *plan = (struct step_plan){local,
                               *order,
                               reservation->peers,
                               reservation->shares,
                               reservation->is_simulated,
                               .step = step,
                               xcalloc(count, sizeof *plan->nodes),
                               xcalloc(count, sizeof *plan->parts),
                               xcalloc(count, sizeof *plan->hosts),
                               {xcalloc(count, sizeof(struct layout_host))}};
    group_by_host(plan, count);
    plan->layout.files = local->files.way;
    plan->layout.files_reason = local->files.way ? local->files.reason : NULL;
    if (programs->count > 1)
        programs_copy(&plan->programs, programs);
    step->programs = &plan->programs;
    suggest_variables(&order->env_changes, &plan->warnings);
    step->layout = &plan->layout;
    step->nodes = plan->nodes;
    step->node_count = count;
    step->order = reservation->order;
    return plan;
}

void step_plan_write_order(const struct step_plan *plan, size_t index, struct wire *body)
{
    const size_t host = plan->is_simulated ? 0 : plan->parts[index].host;
    struct step_order order = plan->order;
    struct share share = plan->is_simulated ? (struct share){0} : plan->shares[index];
    struct strvec folders = plan->nodes[plan->hosts[host].first].identity->shared_folders;
    order.origin = plan->local->identity.directory;
    step_order_wire(body, &order);
    wire_strvec(body, &folders);
    share_wire(body, &share);
}

bool step_plan_read_resources(struct step_plan *plan, size_t index, struct wire *body)
{
    resources_wire(body, &plan->parts[plan->is_simulated ? 0 : index].resources);
    return wire_done(body);
}

const struct resources *step_plan_resources(const struct step_plan *plan, size_t index)
{
    return &plan->parts[plan->is_simulated ? 0 : index].resources;
}

/* A node without ranks may lack the program, and so have chosen another MPI. That matters only if
 * it leads a host, whose daemon it runs. */
static bool uses_mpi(const struct step_plan *plan, const struct request_node *counts, size_t index)
{
    const size_t host = plan->parts[index].host;
    const size_t served =
        index == plan->hosts[host].first ? plan->layout.hosts[host].node_count : 1;
    for (size_t i = index; i < index + served; i++)
        if (counts[i].ranks > 0)
            return true;
    return false;
}

static bool may_be_same(const struct mpi_install *a, const struct mpi_install *b)
{
    return (a->kind == b->kind && a->major == b->major) || a->kind == MPI_KIND_UNKNOWN ||
           b->kind == MPI_KIND_UNKNOWN;
}

static int check_one_mpi(const struct step_plan *plan, const struct request_node *counts,
                         struct error *error)
{
    const struct mpi_install *ours = &plan->parts[0].resources.install;
    for (size_t i = 1; i < plan->step->node_count; i++) {
        const struct mpi_install *theirs = &step_plan_resources(plan, i)->install;
        if (may_be_same(theirs, ours) || !uses_mpi(plan, counts, i))
            continue;
        error_set(error,
                  "it has %s, but node %d has %s; choose one that all nodes have with --mpi-prefix "
                  "or --setup",
                  theirs->description ? theirs->description : "no MPI",
                  plan->nodes[0].identity->number,
                  ours->description ? ours->description : "no MPI");
        return error_name_node(error, plan->nodes[i].identity);
    }
    return 0;
}

static void choose_method(struct step_plan *plan, const struct request_node *counts)
{
    struct launch_step *step = plan->step;
    const struct resources *first = step_plan_resources(plan, 0);
    const struct resources *neediest = first;
    for (size_t i = 0; i < step->node_count; i++) {
        const struct resources *own = step_plan_resources(plan, i);
        if (i > 0 && !uses_mpi(plan, counts, i))
            continue;
        neediest = own->need > neediest->need ? own : neediest;
        step->protocols |= own->protocols;
    }
    const bool is_direct = neediest->need == SUITS_DIRECT || neediest->need == NEEDS_DIRECT;
    step->mpi = first->install.kind;
    step->method = step->mpi == MPI_KIND_NONE ? METHOD_PLAIN
                   : is_direct                ? METHOD_DIRECT
                                              : METHOD_MPIRUN;
    plan->layout.launch = launch_method_name(step->method);
    plan->layout.launch_reason =
        step->method == METHOD_PLAIN ? NULL : xstrdup(neediest->need_reason);
    plan->layout.mpi = first->install.description;
}

/* A node that has another MPI than the first gets no spawned processes. */
void step_plan_count_room(struct step_plan *plan, bool has_grown)
{
    const struct launch_step *step = plan->step;
    if (step->method != METHOD_DIRECT || step->options->spawn == SPAWN_NO)
        return;
    for (size_t i = 0; i < step->node_count; i++) {
        const struct resources *own = step_plan_resources(plan, i);
        const struct share *share = &plan->shares[i];
        const int cpus = share->most_cpus && !has_grown    ? share->most_cpus
                         : share->most_cpus || share->cpus ? share->cpus
                                                           : own->grant.cpus;
        const bool suits = may_be_same(&own->install, &plan->parts[0].resources.install);
        plan->nodes[i].spawn_slots = MAX(plan->nodes[i].rank_count,
                                         suits ? cpus / MAX(own->request.threads_per_rank, 1) : 0);
    }
}

/* A single rank that spawns gets one CPU, so that its children can have the rest. */
static bool is_lone_manager(const struct resources *first)
{
    return first->spawning == SPAWNING_LIKELY && first->request.ranks == 1 &&
           !first->request.threads_per_rank;
}

/* The layout's nodes are shallow copies of the grants. */
int step_plan_count_ranks(struct step_plan *plan, struct error *error)
{
    const size_t count = plan->step->node_count;
    struct layout *layout = &plan->layout;
    AUTO_FREE struct request_node *counts = xcalloc(count, sizeof *counts);
    for (size_t i = 0; i < count; i++) {
        const struct resources *resources = step_plan_resources(plan, i);
        counts[i] = (struct request_node){.number = plan->nodes[i].identity->number,
                                          .host = (int)plan->parts[i].host,
                                          .cpus = resources->grant.cpus,
                                          .gpus = resources->grant.gpu_limit
                                                      ? resources->grant.gpu_limit
                                                      : (int)resources->grant.gpus.count,
                                          .request = resources->request,
                                          plan->shares[i].ranks,
                                          plan->shares[i].threads};
        if (is_lone_manager(step_plan_resources(plan, 0)))
            counts[i].request.threads_per_rank = 1;
    }
    if ((!plan->shares[0].is_counted && request_count(counts, count, error) < 0) ||
        check_one_mpi(plan, counts, error) < 0)
        return -1;
    choose_method(plan, counts);
    for (size_t i = 0; i < count; i++) {
        struct layout_host *host = &layout->hosts[plan->parts[i].host];
        if (!host->nodes) {
            host->nodes = xcalloc(host->node_count, sizeof *host->nodes);
            host->first_position = layout->rank_count;
            host->order = &plan->step->order;
        }
        struct plan_node *grant = &host->nodes[i - plan->hosts[plan->parts[i].host].first];
        *grant = step_plan_resources(plan, i)->grant;
        grant->number = counts[i].number;
        if (plan->is_simulated && plan->shares[i].cpus) {
            grant->cpus = plan->shares[i].cpus;
            grant->gpus.count = (size_t)hwloc_bitmap_weight(plan->shares[i].gpus);
        }
        grant->threads = counts[i].threads;
        grant->ranks = plan->nodes[i].rank_count = counts[i].ranks;
        plan->nodes[i].first_position = layout->rank_count;
        layout->rank_count += grant->ranks;
    }
    step_plan_count_room(plan, false);
    return programs_count(&plan->programs, layout->rank_count, error);
}

/* The name of the head's socket ends in random hexadecimal digits. */
static int job_number(const struct local *local)
{
    const char *name = local->identity.socket;
    return (int)strtol(name + strlen(name) - 7, NULL, 16) | 1;
}

bool step_plan_write_host_order(const struct step_plan *plan, size_t index, struct wire *body)
{
    const struct layout_host *host = &plan->layout.hosts[plan->parts[index].host];
    if (index != plan->hosts[plan->parts[index].host].first)
        return false;
    host_order_wire(body, &(struct host_order){host->nodes, host->node_count,
                                               plan->step->options->svg != NULL,
                                               job_number(plan->local)});
    return true;
}

bool step_plan_read_host_plan(struct step_plan *plan, size_t index, struct wire *body)
{
    struct layout_host *host = &plan->layout.hosts[plan->parts[index].host];
    struct host_plan result = {0};
    host_plan_wire(body, &result);
    host->plan = result.plan;
    host->topology = result.topology;
    plan->layout.hides_cpus |= result.hides_cpus;

    size_t expected = 0;
    for (size_t i = 0; i < host->node_count; i++)
        expected += (size_t)host->nodes[i].ranks;
    return wire_done(body) && host->plan.count == expected;
}

static int place_simulated_host(const struct step_plan *plan, size_t h, struct error *error)
{
    struct layout_host *host = &plan->layout.hosts[h];
    const struct topology *topology = local_topology(plan->local, error);
    if (!topology ||
        plan_host(topology, host->nodes, host->node_count, NULL, &host->plan, error) < 0)
        return error_name_node(error, plan->nodes[plan->hosts[h].first].identity);
    plan_widen(&host->plan, topology, host->nodes, host->node_count,
               plan->step->options->bind_level);
    host->topology = plan->step->options->svg ? topology_export(topology) : NULL;
    return 0;
}

static struct host_sharing find_sharing(const struct step_plan *plan, size_t first, size_t count)
{
    const struct identity *leader = plan->nodes[first].identity;
    struct host_sharing sharing = {
        .one_dev_shm = true, .one_user = true, .one_pid_namespace = true};
    int reachable = ~0;
    for (size_t i = first; i < first + count; i++) {
        const struct identity *other = plan->nodes[i].identity;
        reachable &= step_plan_resources(plan, i)->reachable_folders;
        sharing.has_containers |= step_plan_resources(plan, i)->in_container;
        sharing.one_dev_shm &= strcmp(other->dev_shm, leader->dev_shm) == 0;
        sharing.one_user &= other->uid == leader->uid;
        sharing.one_pid_namespace &= strcmp(other->pid_namespace, leader->pid_namespace) == 0;
    }
    const size_t best = (size_t)ffs(reachable);
    if (best > 0 && best <= leader->shared_folders.count)
        sharing.folder = leader->shared_folders.items[best - 1];
    return sharing;
}

/* For hosts that are containers on the head's machine. Open MPI does not use the loopback between
 * hosts. */
static void add_machine_address(const struct step_plan *plan, struct strvec *addresses)
{
    AUTO_STRVEC struct strvec offered = {0};
    network_offer(&offered, plan->step->options->network);
    strvec_push(addresses, offered.count > 0 ? strrchr(offered.items[0], '=') + 1 : LOOPBACK);
}

/* Those by which the host has joined. The head's own host called nobody, but was called. */
static void list_addresses(const struct step_plan *plan, struct plan_host *host)
{
    const struct peer *leader = plan->peers[host->first];
    const char *own = leader->identity.address;
    if (own || plan->layout.host_count == 1)
        strvec_push(&host->addresses, own ? own : LOOPBACK);
    for (size_t i = 0; !own && !leader->is_simulated && i < plan->step->node_count; i++)
        if (plan->peers[i]->arrival)
            strvec_push_unique(&host->addresses, plan->peers[i]->arrival);
    if (host->addresses.count == 0 && !leader->is_simulated &&
        !plan->peers[plan->step->node_count - 1]->is_simulated)
        add_machine_address(plan, &host->addresses);
}

/* Pushes `exports` with node 0's values where they have none. */
static void complete_exports(struct step_plan *plan, const struct strvec *exports,
                             const struct strvec *env, struct strvec *changes)
{
    for (size_t i = 0; i < exports->count; i++) {
        const char *export = exports->items[i];
        if (strchr(export, '='))
            strvec_push(changes, export);
        else if (env_get(env, export))
            strvec_pushf(changes, "%s=%s", export, env_get(env, export));
        else
            strvec_pushf(&plan->warnings, "-x %s passes nothing, as it is not set on node 0",
                         export);
    }
}

/* Pushes the head's variables, with the step's changes and what its options set, also for
 * single programs. */
static void gather_exports(struct step_plan *plan, struct strvec *env)
{
    const struct options *options = plan->step->options;
    strvec_extend(env, &plan->local->env);
    env_apply(env, &plan->order.env_changes);
    mpi_parameters_to_env(&options->mca, &plan->exports);
    complete_exports(plan, &options->exports, env, &plan->exports);
    env_apply(env, &plan->exports);
    for (size_t i = 0; i < plan->programs.count; i++) {
        AUTO_STRVEC struct strvec given = plan->programs.items[i].exports;
        plan->programs.items[i].exports = (struct strvec){0};
        complete_exports(plan, &given, env, &plan->programs.items[i].exports);
    }
    for (size_t i = 0; i < plan->programs.count; i++)
        env_apply(env, &plan->programs.items[i].exports);
}

static int choose_transport(struct step_plan *plan, struct error *error)
{
    AUTO_STRVEC struct strvec env = {0};
    gather_exports(plan, &env);
    AUTO_FREE struct transport_node *nodes = xcalloc(plan->step->node_count, sizeof *nodes);
    const struct resources *first = step_plan_resources(plan, 0);
    struct transport_request request = {plan->step->options->gpudirect, nodes, .user_env = &env,
                                        .spawns = first->spawning == SPAWNING_LIKELY,
                                        first->may_load_any_mpi};
    /* A step is not refused for the sake of processes that it may never have. */
    const bool counts_room = request.spawns || (first->spawning == SPAWNING_POSSIBLE &&
                                                request.gpudirect != GPUDIRECT_REQUIRE);
    for (size_t i = 0; i < plan->step->node_count; i++) {
        const struct launch_node *node = &plan->nodes[i];
        const struct resources *resources = step_plan_resources(plan, i);
        if (node->rank_count > 0 || (counts_room && node->spawn_slots > 0))
            nodes[request.node_count++] = (struct transport_node){
                .number = node->identity->number,
                .host = (int)plan->parts[i].host,
                .rank_count = node->rank_count + (request.spawns ? node->spawn_slots : 0),
                .host_name = node->identity->host_name,
                .install = &resources->install,
                .fabric = &resources->fabric,
                .gpus = &resources->grant.gpus,
                .addresses = &plan->hosts[plan->parts[i].host].addresses,
                .shares_memory = node->sharing->folder != NULL,
                .shares_dev_shm = node->sharing->one_dev_shm,
                .shares_pids = node->sharing->one_user && node->sharing->one_pid_namespace,
            };
    }
    const int result = transport_decide(&plan->transport, &request, error);
    plan->layout.transport = plan->transport.summary;
    plan->layout.account = plan->transport.account;
    strvec_extend(&plan->warnings, &plan->transport.warnings);
    if (plan->step->options->check)
        env_apply(&plan->transport.env, &plan->transport.claims);
    return result;
}

int step_plan_complete(struct step_plan *plan, struct error *error)
{
    if (plan->step->options->has_kept_colon)
        strvec_push(&plan->warnings,
                    "the colon goes to the program as an argument; to begin another program put "
                    "its -n right after the colon, or else put -- before the first");
    for (size_t h = 0; h < plan->layout.host_count; h++) {
        struct plan_host *host = &plan->hosts[h];
        if (plan->peers[host->first]->is_simulated && place_simulated_host(plan, h, error) < 0)
            return -1;
        host->sharing = find_sharing(plan, host->first, plan->layout.hosts[h].node_count);
        list_addresses(plan, host);
    }
    return choose_transport(plan, error);
}

void step_plan_write_assignment(const struct step_plan *plan, size_t index, enum input input,
                                const struct strbuf *launch, struct wire *body)
{
    const struct launch_node *node = &plan->nodes[index];
    const struct plan_host *host = &plan->hosts[plan->parts[index].host];
    const struct layout_host *placed = &plan->layout.hosts[plan->parts[index].host];
    const struct strvec *masters = &plan->hosts[0].addresses;
    AUTO_FREE char *master = xstrdup(masters->count > 0 ? masters->items[0] : LOOPBACK);
    struct assignment assignment = {
        .method = plan->step->method,
        .job_size = plan->layout.rank_count,
        .first_position = node->first_position,
        .order = plan->step->order,
        .threads = placed->nodes[index - host->first].threads,
        .input = input,
        .programs = plan->programs,
        .keeps_going = plan->step->options->keep_going,
        .has_devices = plan->transport.has_devices,
        .plan = {.ranks = node->rank_count
                              ? placed->plan.ranks + (node->first_position - placed->first_position)
                              : NULL,
                 .count = (size_t)node->rank_count,
                 .shares_cpus = placed->plan.shares_cpus},
        .transport = plan->transport.env,
        .exports = plan->exports,
        .sharing = host->sharing,
        .addresses = host->addresses,
        .master_address = master,
        .launch = *launch,
    };
    assignment_wire(body, &assignment);
}

bool step_plan_read_remarks(struct step_plan *plan, size_t index, struct wire *body)
{
    AUTO_STRVEC struct strvec warnings = {0};
    wire_strvec(body, &plan->parts[index].notes);
    wire_strvec(body, &warnings);
    if (!plan->warned_by_node)
        strvec_extend(&plan->warnings, &warnings);
    plan->warned_by_node |= warnings.count > 0;
    return wire_done(body);
}

struct strvec *step_plan_warnings(struct step_plan *plan)
{
    return &plan->warnings;
}

static void note_programs(struct step_plan *plan)
{
    struct layout *layout = &plan->layout;
    for (size_t i = 0, first = 0; i < plan->programs.count; i++) {
        const struct program *program = &plan->programs.items[i];
        AUTO_FREE char *last = xformat("-%zu", first + (size_t)program->ranks - 1);
        strvec_pushf(&layout->notes, "%s is rank%s %zu%s.", program->argv.items[0],
                     program->ranks > 1 ? "s" : "", first, program->ranks > 1 ? last : "");
        first += (size_t)program->ranks;
    }
}

void step_plan_gather_notes(struct step_plan *plan)
{
    note_programs(plan);
    for (size_t i = 0; i < plan->step->node_count; i++) {
        const struct strvec *lists[] = {&step_plan_resources(plan, i)->notes,
                                        &plan->parts[i].notes};
        for (size_t list = 0; list < LENGTH(lists); list++)
            for (size_t j = 0; j < lists[list]->count; j++)
                strvec_push_unique(&plan->layout.hosts[plan->parts[i].host].plan.notes,
                                   lists[list]->items[j]);
    }
    const struct mpi_runtime *runtime = mpi_runtime_of(plan->step->mpi);
    for (size_t h = 0; plan->step->method != METHOD_PLAIN && h < plan->layout.host_count; h++)
        plan->layout.hosts[h].is_one_to_mpi =
            plan->hosts[h].sharing.one_dev_shm || !runtime || !runtime->needs_one_dev_shm;
    layout_note_local_ranks(&plan->layout, plan->step->options->mpi == MPI_KIND_NONE,
                            &plan->warnings);
    strvec_extend(&plan->layout.notes, &plan->transport.notes);
    strvec_extend(&plan->layout.notes, &plan->warnings);
}

void step_plan_destroy(struct step_plan *plan)
{
    for (size_t h = 0; h < plan->layout.host_count; h++)
        strvec_release(&plan->hosts[h].addresses);
    for (size_t i = 0; i < plan->step->node_count; i++) {
        resources_release(&plan->parts[i].resources);
        strvec_release(&plan->parts[i].notes);
    }
    programs_release(&plan->programs);
    layout_release(&plan->layout);
    strvec_release(&plan->exports);
    transport_release(&plan->transport);
    strvec_release(&plan->warnings);
    free(plan->nodes);
    free(plan->parts);
    free(plan->hosts);
    free(plan);
}
