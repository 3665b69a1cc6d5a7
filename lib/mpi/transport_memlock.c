/* Judges each node's limit on locked memory. An RDMA adapter needs its queues and buffers locked,
 * and a job inherits the limit of HTCondor's service, to which systemd gives 64 KiB or 8 MiB. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/env.h"
#include "transport_steps.h"

enum { ENOUGH_MIB = 128 }; /* the least that UCX's manual recommends */

static bool is_low(const struct transport_node *node)
{
    return node_has(node, FABRIC_ANY_PORT) && node->fabric->lockable_bytes >> 20 < ENOUGH_MIB;
}

static char *describe_limit(const struct transport_node *node)
{
    const uint64_t kib = node->fabric->lockable_bytes >> 10;
    const bool whole_mib = kib > 0 && kib % 1024 == 0;
    return xformat("locked memory (ulimit -l) is limited to %" PRIu64 " %s, and RDMA needs %d MiB "
                   "or more (set LimitMEMLOCK=infinity for condor.service)",
                   whole_mib ? kib / 1024 : kib, whole_mib ? "MiB" : "KiB", ENOUGH_MIB);
}

/* UCX and libfabric open the adapters even for a job on one host. Between hosts, NCCL does too. */
static bool may_open_adapters(const struct decision *decision)
{
    const enum carrier carrier = decision->forecast.between_hosts;
    return carrier == CARRIER_RDMA || decision->forecast.opens_adapters ||
           (decision->spans_hosts &&
            (decision->has_gpus || (decision->mpi && carrier == CARRIER_UNKNOWN)));
}

char *transport_find_low_memlock(const struct decision *decision, const struct transport_node *node)
{
    return is_low(node) && may_open_adapters(decision) ? describe_limit(node) : NULL;
}

void transport_judge_memlock(struct decision *decision)
{
    struct transport *transport = decision->transport;
    const bool matters = may_open_adapters(decision);
    if (matters && (decision->somewhere & FABRIC_ANY_PORT))
        env_setf(&transport->claims, "HTMPI_CLAIM_LOCKED_MIB", "%d", ENOUGH_MIB);

    const struct transport_node *first = NULL;
    size_t count = 0;
    for (size_t i = decision->request->node_count; i-- > 0;) {
        if (is_low(&decision->request->nodes[i])) {
            first = &decision->request->nodes[i];
            count++;
        }
    }
    if (!first)
        return;
    AUTO_FREE char *limit = describe_limit(first);
    AUTO_FREE char *others = count > 1 ? xformat(" and %zu more", count - 1) : xstrdup("");
    strvec_pushf(matters ? &transport->warnings : &transport->notes, "on node %d (%s)%s, %s",
                 first->number, first->host_name, others, limit);
}
