/* Describes a node to lib/mpi, and chooses how its ranks reach the host's shared folder. */
#include "launch/mpi_node.h"

#include <fcntl.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "net/network.h"

/* A path through another process's /proc is shut to a container's user namespace, and one in
 * /dev/shm is missing under Apptainer's --contain. A descriptor gets in, but is not the rule
 * because some wrappers close it. */
static void choose_folder(struct mpi_node *node, const struct step_context *step,
                          bool shares_folder)
{
    const struct host_sharing *sharing = &step->assignment.sharing;
    const char *own = step->local->workspace.shared_folders.items[0];
    node->folder = workspace_step_folder(sharing->folder ? sharing->folder : own, step->id);
    if (!shares_folder || !sharing->folder || !sharing->has_containers ||
        (sharing->one_dev_shm && step->container_env != CONTAINER_ENV_ALL))
        return;
    node->folder_fd = open(node->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(node->folder);
    node->folder = xformat("/proc/self/fd/%d", SHARED_FOLDER_FD);
}

void mpi_node_init(struct mpi_node *node, const struct step_context *step, bool shares_folder)
{
    const struct assignment *assignment = &step->assignment;
    *node = (struct mpi_node){.interface = network_interfaces_of(&assignment->addresses),
                              .folder_fd = -1};
    choose_folder(node, step, shares_folder);
    node->context = (struct mpi_node_context){
        .install = &step->resources.install,
        .fabric = &step->resources.fabric,
        .env = &step->env,
        .transport = &assignment->transport,
        .agent = step->local->workspace.self,
        .interface = node->interface,
        .folder = node->folder,
        .ports = local_ports(step->local, &step->options),
        .shares_cpus = assignment->plan.shares_cpus,
        .in_containers = assignment->sharing.has_containers,
        .mixed_users = !assignment->sharing.one_user,
        .may_have_several_programs =
            assignment->programs.count > 1 || step->resources.spawning == SPAWNING_LIKELY,
        .keeps_going = assignment->keeps_going,
        .may_spawn = assignment->spawn_slots > 0,
    };
}

void mpi_node_release(struct mpi_node *node)
{
    free(node->interface);
    free(node->folder);
    fd_close(&node->folder_fd);
}

char *mpi_node_export_topology(const struct step_context *step)
{
    const struct topology *topology =
        step->assignment.has_devices ? NULL : local_topology(step->local, &(struct error){0});
    return topology ? topology_export_for_ranks(topology) : NULL;
}

void mpi_node_abort(const struct step_context *step, struct ranks *ranks, size_t index,
                    enum mpi_protocol protocol, int code)
{
    struct error error;
    const bool may_follow_peer =
        mpi_direct_describe_abort(protocol, step->assignment.first_rank + (int)index, code, &error);
    ranks_abort(ranks, index, may_follow_peer ? CAUSE_LOST_PEER : CAUSE_RANK_EXIT, &error);
}
