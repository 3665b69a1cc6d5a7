/* Puts the forecast into words for the report, and into variables for --check, so that the two
 * cannot disagree. launcher/check/program/claims.c reads the variables. */
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "transport_steps.h"

static const char *const CARRIER_NAMES[] = {
    [CARRIER_MEMORY] = "shared memory", [CARRIER_TCP] = "TCP", [CARRIER_RDMA] = "RDMA"};

/* The interfaces by which the hosts have joined, or NULL if they are not known. */
static char *list_interfaces(const struct transport_request *request)
{
    AUTO_STRVEC struct strvec names = {0};
    for (size_t i = 0; i < request->node_count; i++) {
        const struct transport_node *node = &request->nodes[i];
        for (size_t j = 0; j < node->addresses->count; j++) {
            const char *name = env_get(&node->fabric->addresses, node->addresses->items[j]);
            if (name)
                strvec_push_unique(&names, name);
        }
    }
    return names.count > 0 ? strvec_join(&names, ",") : NULL;
}

static char *describe_network(const struct decision *decision, const char *interfaces)
{
    const struct forecast *forecast = &decision->forecast;
    if (!decision->spans_hosts)
        return decision->mpi ? xstrdup("none, since the job is on one host") : NULL;
    if (forecast->between_hosts == CARRIER_RDMA)
        return xstrdup(port_kind_name(decision->network));
    if (!interfaces && !decision->mpi)
        return NULL;

    struct strbuf text = {0};
    if (forecast->has_chosen_interface)
        strbuf_adds(&text, "the interfaces that the user or the site has set");
    else
        strbuf_adds(&text, interfaces ? interfaces : "the interface by which the hosts join");
    if (decision->network && forecast->between_hosts == CARRIER_TCP)
        strbuf_addf(&text, "; MPI leaves the %s ports unused", port_kind_name(decision->network));
    else if (decision->network)
        strbuf_addf(&text, ", or the %s ports", port_kind_name(decision->network));
    else if ((decision->somewhere & FABRIC_ANY_PORT) && forecast->between_hosts != CARRIER_TCP)
        strbuf_adds(&text, ", or the RDMA ports that some hosts have");
    return strbuf_detach(&text);
}

static char *describe_host_buffers(const struct decision *decision)
{
    const struct forecast *forecast = &decision->forecast;
    AUTO_STRVEC struct strvec parts = {0};
    if (forecast->within_slot)
        strvec_pushf(&parts, "%s within a %s", CARRIER_NAMES[forecast->within_slot],
                     forecast->between_slots ? "host" : "slot");
    if (decision->spans_hosts && forecast->between_hosts)
        strvec_pushf(&parts, "%s between hosts", CARRIER_NAMES[forecast->between_hosts]);
    else if (decision->spans_hosts && parts.count > 0)
        strvec_push(&parts, "its own choice between hosts");
    AUTO_FREE char *list = strvec_join(&parts, ", ");
    return xformat("through %s%s%s%s", forecast->layer ? forecast->layer : "the MPI's own choice",
                   *list ? " (" : "", list, *list ? ")" : "");
}

static void claim(const struct decision *decision, const char *subject, const char *value)
{
    if (value)
        strvec_pushf(&decision->transport->claims, "HTMPI_CLAIM_%s=%s", subject, value);
}

static void write_claims(const struct decision *decision, const char *interfaces)
{
    const struct forecast *forecast = &decision->forecast;
    claim(decision, "PML", forecast->pml);
    claim(decision, "MTL", forecast->mtl);
    claim(decision, "BTL", forecast->btl);
    claim(decision, "WITHIN_SLOT", CARRIER_NAMES[forecast->within_slot]);
    claim(decision, "BETWEEN_SLOTS", CARRIER_NAMES[forecast->between_slots]);
    claim(decision, "BETWEEN_HOSTS", CARRIER_NAMES[forecast->between_hosts]);
    claim(decision, "INTERFACES", forecast->has_chosen_interface ? NULL : interfaces);
    if (decision->gpu_path)
        claim(decision, "GPU_BUFFERS", decision->gpu_path == NO_GPU_PATH ? "no" : "yes");
}

void transport_write_account(const struct decision *decision)
{
    struct transport_account *account = &decision->transport->account;
    AUTO_FREE char *interfaces = list_interfaces(decision->request);
    account->network = describe_network(decision, interfaces);
    if (!decision->mpi)
        return;
    account->host_buffers = describe_host_buffers(decision);
    account->gpu_buffers = decision->gpu_path ? xstrdup(decision->gpu_path) : NULL;
    account->reason = strvec_join(&decision->reasons, "; ");
    decision->transport->summary = xformat("host buffers %s%s%s", account->host_buffers,
                                           decision->gpu_path ? "; GPU buffers " : "",
                                           decision->gpu_path ? decision->gpu_path : "");
    write_claims(decision, interfaces);
}
