/* Settings for one node that yield to what is already set. Each MPI's settings() calls these. */
#include "suggest.h"

#include "base/alloc.h"
#include "base/env.h"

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

void mpi_suggest_ucx(const struct mpi_node_context *node, bool in_use, struct strvec *changes)
{
    /* UCX has one list for all devices, so naming an interface would hide any RDMA port. */
    if (in_use && node->interface && node->fabric->rdma_ports.count == 0)
        mpi_suggest(node, changes, "UCX_NET_DEVICES", node->interface);
    /* UCX's posix and cma transports reach into the peer's process, which a user namespace
     * forbids. */
    if (node->in_containers)
        mpi_suggest(node, changes, "UCX_TLS", "^posix,cma");
    AUTO_FREE char *range = xformat("%d-%d", node->ports.first, node->ports.last);
    if (node->ports.first > 0)
        mpi_suggest(node, changes, "UCX_TCP_PORT_RANGE", range);
}
