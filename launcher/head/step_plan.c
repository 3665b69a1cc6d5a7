/* From the nodes' offers to a plan for the whole job. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "head/step.h"

static struct offer *offer_of(const struct step *step, const struct member *member)
{
    return &step_part(step, member)->offer;
}

static void imagine_offers(struct step *step)
{
    const struct head *head = step->head;
    AUTO_WIRE struct wire model = {0};
    offer_wire(&model, &step->parts[0].offer);
    for (size_t i = 0; i < head->member_count; i++) {
        if (!head->members[i].imagined)
            continue;
        struct wire copy = wire_reader(model.written.data, model.written.length);
        offer_wire(&copy, &step->parts[i].offer);
        step->parts[i].offer.grant.number = (int)i;
    }
}

static int check_one_mpi(struct step *step)
{
    struct head *head = step->head;
    const struct mpi_install *ours = &step->parts[0].offer.install;
    for (size_t i = 1; i < head->member_count; i++) {
        const struct mpi_install *theirs = &step->parts[i].offer.install;
        if (theirs->kind == ours->kind && theirs->major == ours->major)
            continue;
        struct error error;
        error_set(&error,
                  "it has %s, but node 0 has %s; choose one that all nodes have with "
                  "--mpi-prefix or --setup",
                  theirs->description ? theirs->description : "no MPI",
                  ours->description ? ours->description : "no MPI");
        verdict_blame(head, &head->members[i], CAUSE_CERTAIN, &error);
        return -1;
    }
    step->runtime = mpi_runtime_of(ours->kind);
    step->layout.mpi = ours->description;
    return 0;
}

/* The layout's nodes are shallow copies of the offers' grants. */
static void lay_out(struct step *step, const struct request_node *counts)
{
    const struct head *head = step->head;
    struct layout *layout = &step->layout;
    layout->hosts = xcalloc(head->host_count, sizeof *layout->hosts);
    layout->host_count = head->host_count;
    for (size_t h = 0; h < head->host_count; h++) {
        const struct host *host = &head->hosts[h];
        layout->hosts[h] = (struct layout_host){
            .name = head->order[host->first]->identity.host_name,
            .nodes = xcalloc(host->count, sizeof(struct plan_node)),
            .node_count = host->count,
            .first_rank = layout->rank_count,
        };
        for (size_t i = 0; i < host->count; i++) {
            struct part *part = step_part(step, head->order[host->first + i]);
            part->host = h;
            part->first_rank = layout->rank_count;
            part->offer.grant.ranks = counts[host->first + i].ranks;
            part->offer.grant.threads = counts[host->first + i].threads;
            layout->hosts[h].nodes[i] = part->offer.grant;
            layout->rank_count += part->offer.grant.ranks;
        }
    }
}

int step_count_ranks(struct step *step, struct error *error)
{
    const struct head *head = step->head;
    imagine_offers(step);
    if (check_one_mpi(step) < 0)
        return -1;
    AUTO_FREE struct request_node *counts = xcalloc(head->member_count, sizeof *counts);
    for (size_t h = 0; h < head->host_count; h++) {
        for (size_t i = head->hosts[h].first; i < head->hosts[h].first + head->hosts[h].count;
             i++) {
            const struct offer *offer = offer_of(step, head->order[i]);
            counts[i] = (struct request_node){.number = head->order[i]->identity.number,
                                              .host = (int)h,
                                              .cpus = offer->grant.cpus,
                                              .gpus = (int)offer->grant.gpus.count,
                                              .request = offer->request};
        }
    }
    if (request_count(counts, head->member_count, error) < 0)
        return -1;
    lay_out(step, counts);
    return 0;
}

static void plan_imagined_host(struct step *step, const struct member *leader)
{
    struct layout_host *host = &step->layout.hosts[step_part(step, leader)->host];
    struct error error = {0};
    const struct topology *topology = node_topology(step->head->self, &error);
    if (!topology ||
        plan_host(topology, host->nodes, host->node_count, NULL, &host->plan, &error) < 0)
        verdict_blame(step->head, leader, CAUSE_CERTAIN, &error);
    else if (step->options.svg)
        host->topology = topology_export(topology);
}

void step_request_plans(struct step *step)
{
    const struct head *head = step->head;
    for (size_t h = 0; h < head->host_count; h++) {
        const struct layout_host *host = &step->layout.hosts[h];
        struct member *const *members = &head->order[head->hosts[h].first];
        struct host_order order = {host->nodes, host->node_count, step->options.svg != NULL};
        AUTO_WIRE struct wire body = {0};
        host_order_wire(&body, &order);
        channel_send(members[0]->channel, MSG_PLACE, &body);
        if (members[0]->imagined)
            plan_imagined_host(step, members[0]);
        for (size_t i = 1; i < host->node_count; i++)
            members[i]->heard |= 1U << MSG_PLAN; /* their leader answers for them */
    }
}

bool step_hear_plan(struct step *step, const struct member *member, struct wire *body)
{
    if (!step->layout.hosts)
        return false;
    struct layout_host *host = &step->layout.hosts[step_part(step, member)->host];
    struct host_plan result = {0};
    host_plan_wire(body, &result);
    host->plan = result.plan;
    host->topology = result.topology;
    step->hides_cpus |= result.hides_cpus;

    size_t expected = 0;
    for (size_t i = 0; i < host->node_count; i++)
        expected += (size_t)host->nodes[i].ranks;
    return wire_done(body) && host->plan.count == expected;
}

static struct commons find_commons(const struct step *step, const struct host *host)
{
    struct member *const *members = &step->head->order[host->first];
    const struct identity *leader = &members[0]->identity;
    struct commons commons = {.one_dev_shm = true, .one_user = true, .one_pid_namespace = true};
    int reachable = ~0;
    for (size_t i = 0; i < host->count; i++) {
        const struct identity *other = &members[i]->identity;
        reachable &= offer_of(step, members[i])->reachable_folders;
        commons.has_containers |= offer_of(step, members[i])->in_container;
        commons.one_dev_shm &= strcmp(other->dev_shm, leader->dev_shm) == 0;
        commons.one_user &= other->uid == leader->uid;
        commons.one_pid_namespace &= strcmp(other->pid_namespace, leader->pid_namespace) == 0;
    }
    const size_t best = (size_t)ffs(reachable);
    if (best > 0 && best <= leader->shared_folders.count)
        commons.folder = leader->shared_folders.items[best - 1];
    return commons;
}

/* `env` is node 0's, with the step's changes; this adds what the options set. */
static void gather_exports(struct step *step, struct strvec *env)
{
    const struct options *options = &step->options;
    for (size_t i = 0; i < options->mca.count; i++)
        strvec_pushf(&step->exports, "OMPI_MCA_%s", options->mca.items[i]);
    for (size_t i = 0; i < options->exports.count; i++) {
        const char *export = options->exports.items[i];
        if (strchr(export, '='))
            strvec_push(&step->exports, export);
        else if (env_get(env, export))
            strvec_pushf(&step->exports, "%s=%s", export, env_get(env, export));
        else
            strvec_pushf(&step->warnings, "-x %s passes nothing, as it is not set on node 0",
                         export);
    }
    env_apply(env, &step->exports);
}

int step_choose_transport(struct step *step, struct error *error)
{
    const struct head *head = step->head;
    AUTO_STRVEC struct strvec env = {0};
    strvec_extend(&env, &head->self->env);
    env_apply(&env, &step->order->env_changes);
    gather_exports(step, &env);

    step->commons = xcalloc(head->host_count, sizeof *step->commons);
    for (size_t h = 0; h < head->host_count; h++)
        step->commons[h] = find_commons(step, &head->hosts[h]);

    AUTO_FREE struct transport_node *nodes = xcalloc(head->member_count, sizeof *nodes);
    struct transport_request request = {step->options.gpudirect, nodes, .user_env = &env};
    for (size_t i = 0; i < head->member_count; i++) {
        const struct part *part = step_part(step, head->order[i]);
        const struct commons *commons = &step->commons[part->host];
        if (part->offer.grant.ranks > 0)
            nodes[request.node_count++] = (struct transport_node){
                .number = head->order[i]->identity.number,
                .host = (int)part->host,
                .host_name = head->order[i]->identity.host_name,
                .install = &part->offer.install,
                .fabric = &part->offer.fabric,
                .gpus = &part->offer.grant.gpus,
                .shares_memory = commons->folder != NULL,
                .shares_dev_shm = commons->one_dev_shm,
                .shares_pids = commons->one_user && commons->one_pid_namespace,
            };
    }
    if (transport_decide(&step->transport, &request, error) < 0)
        return -1;
    step->layout.transport = step->transport.summary;
    return 0;
}
