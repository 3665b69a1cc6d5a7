/* Settings for one node that yield to what is already set. Each MPI's settings() calls these. */
#include "suggest.h"

#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"

bool mpi_is_set(const struct mpi_node_context *node, const char *name)
{
    return env_get(node->env, name) || env_get(&node->fabric->user_mca, name) ||
           env_get(node->transport, name);
}

void mpi_suggest(const struct mpi_node_context *node, struct strvec *changes, const char *name,
                 const char *value)
{
    if (!mpi_is_set(node, name))
        strvec_pushf(changes, "%s%s%s", name, value ? "=" : "", value ? value : "");
}

static bool list_has_any(const char *list, const struct strvec *names)
{
    AUTO_STRVEC struct strvec items = {0};
    strvec_split(&items, list ? list : "", "^,");
    for (size_t i = 0; i < items.count; i++)
        if (strvec_contains(names, items.items[i]))
            return true;
    return false;
}

static void suggest_ucx_devices(const struct mpi_node_context *node, struct strvec *changes)
{
    /* UCX has one list for all devices, so naming an interface hides every RDMA port. */
    AUTO_STRVEC struct strvec verbs = {0};
    strvec_push(&verbs, "ib");
    const bool is_tcp_only = !(node->fabric->features & FABRIC_ANY_PORT & ~FABRIC_SLINGSHOT) ||
                             list_has_any(env_get(node->transport, "UCX_TLS"), &verbs);
    mpi_suggest(node, changes, "UCX_NET_DEVICES", is_tcp_only ? node->interface : NULL);

    /* From 1.16 on, UCX skips a bridge even when it is named. Older releases would warn of the
     * variable. */
    const char *chosen = env_get(node->env, "UCX_NET_DEVICES");
    const bool needs_bridge =
        (node->fabric->features & FABRIC_UCX_BRIDGE) &&
        list_has_any(chosen && !text_equal(chosen, "all") ? chosen : node->interface,
                     &node->fabric->bridges);
    mpi_suggest(node, changes, "UCX_TCP_BRIDGE_ENABLE", needs_bridge ? "y" : NULL);
}

/* Excludes UCX's posix and cma transports, which reach into the peer's process; a container's user
 * namespace forbids that. The transport's own UCX_TLS is always an exclusion, and is added to. */
static void exclude_ucx_process_access(const struct mpi_node_context *node, struct strvec *changes)
{
    const char *excluded = env_get(node->transport, "UCX_TLS");
    if (!excluded)
        mpi_suggest(node, changes, "UCX_TLS", "^posix,cma");
    else if (!strstr(excluded, "posix"))
        strvec_pushf(changes, "UCX_TLS=%s,posix,cma", excluded);
}

static void suggest_ports(const struct mpi_node_context *node, struct strvec *changes)
{
    AUTO_FREE char *first = xformat("%d", node->ports.first);
    AUTO_FREE char *last = xformat("%d", node->ports.last);
    AUTO_FREE char *range = xformat("%s-%s", first, last);
    mpi_suggest(node, changes, "UCX_TCP_PORT_RANGE", range);
    mpi_suggest(node, changes, "FI_TCP_PORT_LOW_RANGE", first);
    mpi_suggest(node, changes, "FI_TCP_PORT_HIGH_RANGE", last);
}

/* libfabric takes one interface. NCCL takes a list of prefixes, or after "=" of whole names. */
static void suggest_interface(const struct mpi_node_context *node, struct strvec *changes)
{
    AUTO_FREE char *first = xstrndup(node->interface, strcspn(node->interface, ","));
    AUTO_FREE char *exact = xformat("=%s", node->interface);
    mpi_suggest(node, changes, "FI_TCP_IFACE", first);
    mpi_suggest(node, changes, "FI_SOCKETS_IFACE", first);
    if (!text_equal(node->interface, "lo"))
        mpi_suggest(node, changes, "NCCL_SOCKET_IFNAME", exact);
}

void mpi_suggest_libraries(const struct mpi_node_context *node, bool uses_ucx,
                           struct strvec *changes)
{
    if (uses_ucx)
        suggest_ucx_devices(node, changes);
    if (node->in_containers)
        exclude_ucx_process_access(node, changes);
    if (node->interface)
        suggest_interface(node, changes);
    if (node->ports.first > 0)
        suggest_ports(node, changes);
}
