/* Handing each node its part of the plan, and setting mpirun going. */
#include <stdlib.h>

#include "base/alloc.h"
#include "head/step.h"
#include "topo/cpuset.h"

static const char LOOPBACK[] = "127.0.0.1";

enum {
    PORT_TRIES = 64,
    MAX_LISTED_RANKS = 100000, /* so that their CPU lists fit in a message */
};

static int rank_count_of(const struct step *step, const struct member *member)
{
    return step_part(step, member)->offer.grant.ranks;
}

static struct rank_plan *ranks_of(const struct step *step, const struct member *member)
{
    const struct part *part = step_part(step, member);
    const struct layout_host *host = &step->layout.hosts[part->host];
    return host->plan.ranks ? host->plan.ranks + (part->first_rank - host->first_rank) : NULL;
}

/* Those at which the meeting found the host. The head's own host called nobody, but was called. */
static void list_addresses(const struct head *head, size_t host, struct strvec *addresses)
{
    const char *own = head->order[head->hosts[host].first]->identity.address;
    if (own)
        strvec_push(addresses, own);
    else if (head->host_count == 1)
        strvec_push(addresses, LOOPBACK);
    for (size_t i = 0; !own && i < head->member_count; i++)
        if (head->members[i].arrival)
            strvec_push_unique(addresses, head->members[i].arrival);
}

/* The port stays free until rank 0 takes it, so a name keeps other jobs from choosing it too. */
static int choose_master_port(struct step *step, struct error *error)
{
    int held[PORT_TRIES];
    size_t count = 0;
    while (step->port_claim < 0 && count < PORT_TRIES &&
           (held[count] = socket_listen_tcp(step->options.ports, &step->master_port, error)) >= 0) {
        AUTO_FREE char *name = xformat("@htmpirun/port-%d", step->master_port);
        step->port_claim = socket_listen_local(name, error);
        count++;
    }
    while (count > 0)
        fd_close(&held[--count]);
    return step->port_claim < 0 ? -1 : 0;
}

/* How many members, from order[first] on, one daemon serves. */
static size_t daemon_span(const struct step *step, size_t first)
{
    const size_t host = step_part(step, step->head->order[first])->host;
    const bool apart = step->runtime->needs_one_dev_shm && !step->commons[host].one_dev_shm;
    return apart ? 1 : step->head->hosts[host].count;
}

/* Makes order[first] run the daemon for `span` members, if they have ranks. */
static void add_share(struct step *step, size_t first, size_t span, struct assignment *assignment)
{
    struct member *const *members = &step->head->order[first];
    int size = 0;
    assignment->routes = xcalloc(span, sizeof *assignment->routes);
    assignment->route_count = span;
    for (size_t i = 0; i < span; i++) {
        assignment->routes[i] =
            (struct route){step_part(step, members[i])->first_rank, rank_count_of(step, members[i]),
                           members[i]->identity.socket};
        size += rank_count_of(step, members[i]);
    }
    if (size > 0) {
        step->map.share_sizes[step->map.share_count] = size;
        step->daemon_nodes[step->map.share_count++] = members[0];
    }
}

static struct assignment assignment_of(const struct step *step, const struct member *member)
{
    const struct part *part = step_part(step, member);
    const struct commons *commons = &step->commons[part->host];
    return (struct assignment){
        .job_size = step->layout.rank_count,
        .first_rank = part->first_rank,
        .threads = part->offer.grant.threads,
        .keeps_going = step->options.keep_going,
        .plan = {.ranks = ranks_of(step, member),
                 .count = (size_t)part->offer.grant.ranks,
                 .shares_cpus = step->layout.hosts[part->host].plan.shares_cpus},
        .transport = step->transport.env,
        .exports = step->exports,
        .shared_folder = commons->folder,
        /* A path through another process's /proc is shut to a container's user namespace. A
         * descriptor gets in, but is not the rule because some wrappers close it. */
        .by_descriptor = commons->folder && !commons->one_dev_shm && commons->has_containers,
        .has_containers = commons->has_containers,
        .mixed_users = !commons->one_user,
        .master_address = step->master_address,
        .master_port = step->master_port,
    };
}

int step_assign(struct step *step, struct error *error)
{
    const struct head *head = step->head;
    if (!step->runtime && !step->options.dry_run && choose_master_port(step, error) < 0)
        return -1;
    step->map.share_sizes = xcalloc(head->member_count, sizeof(int));
    step->daemon_nodes = xcalloc(head->member_count, sizeof(struct member *));
    if (step->input >= 0)
        channel_pass_fd(head->members[0].channel, step->input);

    int node_count = 0;
    for (size_t i = 0; i < head->member_count; i++)
        node_count += rank_count_of(step, head->order[i]) > 0;

    AUTO_STRVEC struct strvec addresses = {0};
    int node_rank = 0;
    for (size_t i = 0, next_daemon = 0; i < head->member_count; i++) {
        const size_t host = step_part(step, head->order[i])->host;
        if (i == head->hosts[host].first) {
            strvec_release(&addresses);
            list_addresses(head, host, &addresses);
        }
        if (i == 0)
            step->master_address = xstrdup(addresses.count > 0 ? addresses.items[0] : LOOPBACK);
        struct assignment assignment = assignment_of(step, head->order[i]);
        assignment.addresses = addresses;
        assignment.node_count = node_count;
        assignment.node_rank = node_rank;
        node_rank += assignment.plan.count > 0;
        if (step->runtime && i == next_daemon) {
            next_daemon += daemon_span(step, i);
            add_share(step, i, next_daemon - i, &assignment);
        }
        AUTO_WIRE struct wire body = {0};
        assignment_wire(&body, &assignment);
        channel_send(head->order[i]->channel, MSG_ASSIGN, &body);
        free(assignment.routes);
    }
    return 0;
}

static void list_places(struct step *step)
{
    struct mpi_map *map = &step->map;
    for (size_t h = 0; h < step->layout.host_count; h++) {
        const struct plan *plan = &step->layout.hosts[h].plan;
        for (size_t i = 0; i < plan->count; i++) {
            const struct rank_plan *rank = &plan->ranks[i];
            if (!rank->pinned || map->rank_count > MAX_LISTED_RANKS) {
                strvec_release(&map->cores);
                strvec_release(&map->cpus);
                return;
            }
            strvec_push(&map->cores, rank->logical_cores ? rank->logical_cores : "");
            if (!step->hides_cpus)
                strvec_push_owned(&map->cpus, cpuset_format(rank->cpus));
        }
    }
}

void step_launch(struct step *step)
{
    if (!step->runtime) {
        members_send(step->head, MSG_START_RANKS, NULL);
        return;
    }
    step->map.rank_count = step->layout.rank_count;
    list_places(step);
    AUTO_WIRE struct wire body = {0};
    mpi_map_wire(&body, &step->map);
    channel_send(step->head->members[0].channel, MSG_START_MPIRUN, &body);
    step->mpirun.running = true;
}

bool step_hear_agent(struct step *step, struct wire *body)
{
    AUTO_STRVEC struct strvec words = {0};
    AUTO_STRVEC struct strvec arguments = {0};
    wire_strvec(body, &words);
    struct error error = {0};
    int share = 0;
    if (mpi_parse_daemon_command(&words, &share, &arguments, &error) < 0) {
        verdict_blame(step->head, step->head->members, CAUSE_CERTAIN, &error);
        return true;
    }
    if (!wire_done(body) || (size_t)share >= step->map.share_count)
        return false;
    AUTO_WIRE struct wire order = {0};
    wire_strvec(&order, &arguments);
    channel_send(step->daemon_nodes[share]->channel, MSG_START_DAEMON, &order);
    return true;
}
