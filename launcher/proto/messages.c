/* The format of each message. */
#include "proto/messages.h"

#include <signal.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "topo/cpuset.h"

void invitation_wire(struct wire *wire, struct invitation *invitation)
{
    wire_range(wire, &(int){PROTOCOL_VERSION}, PROTOCOL_VERSION, PROTOCOL_VERSION);
    wire_bytes(wire, &invitation->secret, sizeof invitation->secret);
    wire_string(wire, &invitation->socket);
    wire_strvec(wire, &invitation->addresses);
    wire_range(wire, &invitation->port, 0, UINT16_MAX);
}

void invitation_release(struct invitation *invitation)
{
    free(invitation->socket);
    strvec_release(&invitation->addresses);
    *invitation = (struct invitation){0};
}

void farewell_wire(struct wire *wire, struct farewell *farewell)
{
    wire_range(wire, &farewell->status, 0, UINT8_MAX);
    WIRE_ENUM(wire, &farewell->ending, ENDING_INCOMPLETE);
}

void signal_notice_wire(struct wire *wire, struct signal_notice *notice)
{
    wire_range(wire, &notice->signal, 1, NSIG - 1);
    wire_bool(wire, &notice->stops);
    wire_bool(wire, &notice->typed);
    WIRE_ENUM(wire, &notice->stacks, STACKS_AT_LEISURE);
}

void identity_wire(struct wire *wire, struct identity *identity)
{
    wire_range(wire, &identity->number, 0, MAX_NODES - 1);
    wire_string(wire, &identity->host_id);
    wire_string(wire, &identity->host_name);
    wire_string(wire, &identity->user);
    wire_string(wire, &identity->directory);
    wire_string(wire, &identity->directory_id);
    wire_string(wire, &identity->socket);
    wire_optional_string(wire, &identity->address);
    wire_strvec(wire, &identity->addresses);
    wire_int(wire, &identity->uid);
    wire_int(wire, &identity->proc);
    wire_range(wire, &identity->cpus, 0, MAX_CPUS);
    wire_range(wire, &identity->memory_mb, 0, INT_MAX);
    wire_string(wire, &identity->pid_namespace);
    wire_string(wire, &identity->dev_shm);
    wire_strvec(wire, &identity->shared_folders);
}

void identity_release(struct identity *identity)
{
    free(identity->host_id);
    free(identity->host_name);
    free(identity->user);
    free(identity->directory);
    free(identity->directory_id);
    free(identity->socket);
    free(identity->address);
    strvec_release(&identity->addresses);
    free(identity->pid_namespace);
    free(identity->dev_shm);
    strvec_release(&identity->shared_folders);
    *identity = (struct identity){0};
}

int error_name_node(struct error *error, const struct identity *node)
{
    return error_set_status(error, error->status, "node %d (%s): %s", node->number, node->host_name,
                            error->text);
}

char *step_order_path(const struct step_order *order, const char *name)
{
    return order->directory && name[0] != '/' ? xformat("%s/%s", order->directory, name)
                                              : xstrdup(name);
}

void step_order_wire(struct wire *wire, struct step_order *order)
{
    wire_bool(wire, &order->from_script);
    wire_strvec(wire, &order->options);
    programs_wire(wire, &order->programs);
    wire_strvec(wire, &order->env_changes);
    wire_optional_string(wire, &order->directory);
    wire_optional_string(wire, &order->origin);
    rlimits_wire(wire, &order->script_limits);
    rlimits_wire(wire, &order->limits);
    wire_u64(wire, &order->output);
    wire_u64(wire, &order->errors);
}

void step_order_release(struct step_order *order)
{
    strvec_release(&order->options);
    programs_release(&order->programs);
    strvec_release(&order->env_changes);
    free(order->directory);
    free(order->origin);
}

void share_wire(struct wire *wire, struct share *share)
{
    bool lists_gpus = share->gpus;
    wire_range(wire, &share->cpus, 0, MAX_CPUS);
    wire_bool(wire, &lists_gpus);
    if (lists_gpus)
        cpuset_wire(wire, &share->gpus);
    wire_bool(wire, &share->is_counted);
    wire_range(wire, &share->ranks, 0, MAX_HOST_RANKS);
    wire_range(wire, &share->threads, 0, MAX_CPUS);
    wire_range(wire, &share->most_cpus, 0, MAX_CPUS);
    wire_bool(wire, &share->is_interleaved);
    wire_bool(wire, &share->is_divided);
}

void share_release(struct share *share)
{
    cpuset_release(&share->gpus);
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

void resources_wire(struct wire *wire, struct resources *resources)
{
    request_wire(wire, &resources->request);
    plan_node_wire(wire, &resources->grant);
    gpu_list_wire(wire, &resources->all_gpus);
    wire_range(wire, &resources->gpu_count, 0, MAX_GPUS);
    mpi_install_wire(wire, &resources->install);
    fabric_wire(wire, &resources->fabric);
    wire_strvec(wire, &resources->options);
    output_style_wire(wire, &resources->output);
    wire_range(wire, &resources->protocols, 0, MPI_PROTOCOL_ALL);
    WIRE_ENUM(wire, &resources->need, NEEDS_DIRECT);
    wire_optional_string(wire, &resources->need_reason);
    wire_bool(wire, &resources->may_load_any_mpi);
    WIRE_ENUM(wire, &resources->spawning, SPAWNING_LIKELY);
    wire_bool(wire, &resources->in_container);
    wire_int(wire, &resources->reachable_folders);
    wire_strvec(wire, &resources->notes);
}

void resources_release(struct resources *resources)
{
    plan_node_release(&resources->grant);
    gpu_list_release(&resources->all_gpus);
    mpi_install_release(&resources->install);
    fabric_release(&resources->fabric);
    strvec_release(&resources->options);
    output_style_release(&resources->output);
    free(resources->need_reason);
    strvec_release(&resources->notes);
    *resources = (struct resources){0};
}

void host_order_wire(struct wire *wire, struct host_order *order)
{
    order->nodes = wire_array(wire, order->nodes, &order->node_count, sizeof *order->nodes);
    for (size_t i = 0; i < order->node_count && !wire->failed; i++)
        plan_node_wire(wire, &order->nodes[i]);
    wire_bool(wire, &order->wants_topology);
    wire_int(wire, &order->job);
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

int assignment_rank(const struct assignment *assignment, size_t index)
{
    return rank_at(&assignment->order, assignment->first_position + (int)index);
}

size_t assignment_index(const struct assignment *assignment, int rank)
{
    return (size_t)(position_of(&assignment->order, rank) - assignment->first_position);
}

void assignment_wire(struct wire *wire, struct assignment *assignment)
{
    wire_range(wire, &assignment->job_size, 1, MAX_RANKS);
    wire_range(wire, &assignment->first_position, 0, MAX_RANKS);
    rank_order_wire(wire, &assignment->order);
    wire_range(wire, &assignment->threads, 0, MAX_CPUS);
    WIRE_ENUM(wire, &assignment->input, INPUT_RELAYED);
    programs_wire(wire, &assignment->programs);
    wire_bool(wire, &assignment->keeps_going);
    wire_bool(wire, &assignment->has_devices);
    WIRE_ENUM(wire, &assignment->method, METHOD_DIRECT);
    plan_wire(wire, &assignment->plan);
    wire_strvec(wire, &assignment->transport);
    wire_strvec(wire, &assignment->exports);
    wire_optional_string(wire, &assignment->sharing.folder);
    wire_bool(wire, &assignment->sharing.has_containers);
    wire_bool(wire, &assignment->sharing.one_dev_shm);
    wire_bool(wire, &assignment->sharing.one_user);
    wire_bool(wire, &assignment->sharing.one_pid_namespace);
    wire_strvec(wire, &assignment->addresses);
    wire_string(wire, &assignment->master_address);
    wire_strbuf(wire, &assignment->launch);
}

void assignment_release(struct assignment *assignment)
{
    rank_order_release(&assignment->order);
    programs_release(&assignment->programs);
    plan_release(&assignment->plan);
    strvec_release(&assignment->transport);
    strvec_release(&assignment->exports);
    free(assignment->sharing.folder);
    strvec_release(&assignment->addresses);
    free(assignment->master_address);
    strbuf_release(&assignment->launch);
}
