#include "proto/messages.h"

#include <signal.h>
#include <stdlib.h>

#include "base/limits.h"

void signal_notice_wire(struct wire *wire, struct signal_notice *notice)
{
    wire_range(wire, &notice->signal, 1, NSIG - 1);
    wire_bool(wire, &notice->stops);
    wire_bool(wire, &notice->typed);
}

void identity_wire(struct wire *wire, struct identity *identity)
{
    wire_range(wire, &identity->number, 0, MAX_NODES - 1);
    wire_string(wire, &identity->host_id);
    wire_string(wire, &identity->host_name);
    wire_string(wire, &identity->user);
    wire_string(wire, &identity->directory);
    wire_string(wire, &identity->socket);
    wire_optional_string(wire, &identity->address);
    wire_int(wire, &identity->uid);
    wire_string(wire, &identity->pid_namespace);
    wire_string(wire, &identity->dev_shm);
    wire_strvec(wire, &identity->stream_files);
    wire_strvec(wire, &identity->shared_folders);
}

void identity_release(struct identity *identity)
{
    free(identity->host_id);
    free(identity->host_name);
    free(identity->user);
    free(identity->directory);
    free(identity->socket);
    free(identity->address);
    free(identity->pid_namespace);
    free(identity->dev_shm);
    strvec_release(&identity->stream_files);
    strvec_release(&identity->shared_folders);
    *identity = (struct identity){0};
}

void step_order_wire(struct wire *wire, struct step_order *order)
{
    wire_bool(wire, &order->from_script);
    wire_strvec(wire, &order->options);
    wire_strvec(wire, &order->program);
    wire_strvec(wire, &order->env_changes);
    wire_optional_string(wire, &order->directory);
    rlimits_wire(wire, &order->script_limits);
    rlimits_wire(wire, &order->limits);
}

void step_order_release(struct step_order *order)
{
    strvec_release(&order->options);
    strvec_release(&order->program);
    strvec_release(&order->env_changes);
    free(order->directory);
}

static void request_wire(struct wire *wire, struct request *request)
{
    wire_range(wire, &request->ranks, 0, MAX_RANKS);
    wire_range(wire, &request->ranks_per_node, 0, MAX_HOST_RANKS);
    wire_range(wire, &request->ranks_per_host, 0, MAX_HOST_RANKS);
    wire_range(wire, &request->ranks_per_gpu, 0, MAX_HOST_RANKS);
    wire_range(wire, &request->threads_per_rank, 0, MAX_CPUS);
    WIRE_ENUM(wire, &request->bind, BIND_NONE);
    WIRE_ENUM(wire, &request->membind, MEMBIND_NONE);
}

void offer_wire(struct wire *wire, struct offer *offer)
{
    request_wire(wire, &offer->request);
    plan_node_wire(wire, &offer->grant);
    mpi_install_wire(wire, &offer->install);
    fabric_wire(wire, &offer->fabric);
    wire_strvec(wire, &offer->options);
    output_style_wire(wire, &offer->output);
    wire_bool(wire, &offer->in_container);
    wire_int(wire, &offer->reachable_folders);
    wire_strvec(wire, &offer->notes);
}

void offer_release(struct offer *offer)
{
    plan_node_release(&offer->grant);
    mpi_install_release(&offer->install);
    fabric_release(&offer->fabric);
    strvec_release(&offer->options);
    output_style_release(&offer->output);
    strvec_release(&offer->notes);
    *offer = (struct offer){0};
}

void host_order_wire(struct wire *wire, struct host_order *order)
{
    order->nodes = wire_array(wire, order->nodes, &order->node_count, sizeof *order->nodes);
    for (size_t i = 0; i < order->node_count && !wire->failed; i++)
        plan_node_wire(wire, &order->nodes[i]);
    wire_bool(wire, &order->wants_topology);
}

void host_order_release(struct host_order *order)
{
    for (size_t i = 0; i < order->node_count; i++)
        plan_node_release(&order->nodes[i]);
    free(order->nodes);
}

void host_plan_wire(struct wire *wire, struct host_plan *plan)
{
    plan_wire(wire, &plan->plan);
    wire_optional_string(wire, &plan->topology);
    wire_bool(wire, &plan->hides_cpus);
}

void host_plan_release(struct host_plan *plan)
{
    plan_release(&plan->plan);
    free(plan->topology);
}

struct route *routes_wire(struct wire *wire, struct route *routes, size_t *count)
{
    routes = wire_array(wire, routes, count, sizeof *routes);
    for (size_t i = 0; i < *count && !wire->failed; i++) {
        wire_range(wire, &routes[i].first_rank, 0, MAX_RANKS);
        wire_range(wire, &routes[i].rank_count, 0, MAX_HOST_RANKS);
        wire_string(wire, &routes[i].socket);
    }
    return routes;
}

void routes_free(struct route *routes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(routes[i].socket);
    free(routes);
}

void assignment_wire(struct wire *wire, struct assignment *assignment)
{
    wire_range(wire, &assignment->job_size, 1, MAX_RANKS);
    wire_range(wire, &assignment->first_rank, 0, MAX_RANKS);
    wire_range(wire, &assignment->node_rank, 0, MAX_NODES);
    wire_range(wire, &assignment->node_count, 0, MAX_NODES);
    wire_range(wire, &assignment->threads, 0, MAX_CPUS);
    wire_bool(wire, &assignment->keeps_going);
    plan_wire(wire, &assignment->plan);
    wire_strvec(wire, &assignment->transport);
    wire_strvec(wire, &assignment->exports);
    wire_optional_string(wire, &assignment->shared_folder);
    wire_bool(wire, &assignment->by_descriptor);
    wire_bool(wire, &assignment->has_containers);
    wire_bool(wire, &assignment->mixed_users);
    wire_strvec(wire, &assignment->addresses);
    wire_string(wire, &assignment->master_address);
    wire_int(wire, &assignment->master_port);
    assignment->routes = routes_wire(wire, assignment->routes, &assignment->route_count);
}

void assignment_release(struct assignment *assignment)
{
    plan_release(&assignment->plan);
    strvec_release(&assignment->transport);
    strvec_release(&assignment->exports);
    free(assignment->shared_folder);
    strvec_release(&assignment->addresses);
    free(assignment->master_address);
    routes_free(assignment->routes, assignment->route_count);
}
