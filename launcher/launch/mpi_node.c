/* Describes a node to lib/mpi, and chooses how its ranks reach the host's shared folder. */
#include "launch/mpi_node.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "net/network.h"

/* A path through another process's /proc is shut to a container's user namespace, and one in
 * /dev/shm is missing under Apptainer's --contain. A descriptor gets in, but is not the rule
 * because some wrappers close it. Only Open MPI uses the folder. Returns its name in a container,
 * which the caller frees. */
static char *choose_folder(struct mpi_node *node, const struct step_context *step, int protocols)
{
    const struct host_sharing *sharing = &step->assignment.sharing;
    const char *own = step->local->workspace.shared_folders.items[0];
    node->folder = workspace_step_folder(sharing->folder ? sharing->folder : own, step->id);
    if (!(protocols & MPI_PROTOCOL_PMIX) || !sharing->folder ||
        !(sharing->has_containers || step->may_enter_container) ||
        (sharing->one_dev_shm && !step->is_container_tool))
        return xstrdup(node->folder);
    node->folder_fd = open(node->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return xformat("/proc/self/fd/%d", SHARED_FOLDER_FD);
}

static void find_container_settings(struct mpi_node_context context, const char *folder,
                                    int protocols, struct strvec *settings)
{
    AUTO_STRVEC struct strvec outside = {0};
    AUTO_STRVEC struct strvec inside = {0};
    mpi_direct_settings(protocols, &context, &outside);
    context.folder = folder;
    context.in_containers = true;
    mpi_direct_settings(protocols, &context, &inside);
    for (size_t i = 0; i < inside.count; i++)
        if (strchr(inside.items[i], '=') && !strvec_contains(&outside, inside.items[i]))
            strvec_push_unique(settings, inside.items[i]);
}

void mpi_node_init(struct mpi_node *node, struct step_context *step, int protocols)
{
    const struct assignment *assignment = &step->assignment;
    *node = (struct mpi_node){.interface = network_interfaces_of(&assignment->addresses),
                              .folder_fd = -1};
    AUTO_FREE char *inner_folder = choose_folder(node, step, protocols);
    if (assignment->sharing.has_containers) {
        free(node->folder);
        node->folder = xstrdup(inner_folder);
    }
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
        .has_several_programs = assignment->programs.count > 1,
        .may_be_any_version =
            step->resources.may_load_any_mpi && assignment->method == METHOD_DIRECT,
        .keeps_going = assignment->keeps_going,
    };
    if (step->may_enter_container)
        find_container_settings(node->context, inner_folder, protocols, &step->container_settings);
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

struct rank_launch mpi_node_launch(const struct strvec *changes, int pmi_fd, int folder_fd)
{
    return pmi_fd >= 0 ? (struct rank_launch){changes, pmi_fd, INHERITED_PMI_FD}
                       : (struct rank_launch){changes, folder_fd, SHARED_FOLDER_FD};
}

enum cause mpi_node_describe_abort(enum mpi_protocol protocol, int rank, int code,
                                   struct error *error)
{
    return mpi_direct_describe_abort(protocol, rank, code, error) ? CAUSE_LOST_PEER
                                                                  : CAUSE_RANK_EXIT;
}
