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

/* "by CUDA IPC within a slot, through host memory between hosts", for the pairs that the job has.
 * Routes through host memory are left out unless `names_all`. */
static char *list_gpu_routes(const struct decision *decision, bool names_all)
{
    static const char *const ways[] = {[ROUTE_UNKNOWN] = "its own choice",
                                       [ROUTE_HOST] = "through host memory",
                                       [ROUTE_IPC] = "by CUDA IPC",
                                       [ROUTE_IPC_FOR_PEERS] = "by CUDA IPC for peers"};
    static const char *const places[] = {"within a slot", "between slots", "between hosts"};
    const enum gpu_route *routes = decision->forecast.gpu_routes;
    const bool is_host_uniform = decision->reach[WITHIN_SLOT].pairs > 0 &&
                                 decision->reach[BETWEEN_SLOTS].pairs > 0 &&
                                 routes[WITHIN_SLOT] == routes[BETWEEN_SLOTS];
    AUTO_STRVEC struct strvec parts = {0};
    for (enum pair_kind kind = is_host_uniform ? BETWEEN_SLOTS : 0; kind < PAIR_KINDS; kind++)
        if (decision->reach[kind].pairs > 0 && (names_all || routes[kind] != ROUTE_HOST))
            strvec_pushf(&parts, "%s %s", ways[routes[kind]],
                         is_host_uniform && kind == BETWEEN_SLOTS ? "within a host" : places[kind]);
    return strvec_join(&parts, ", ");
}

static char *describe_gpu_buffers(const struct decision *decision)
{
    AUTO_FREE char *all = list_gpu_routes(decision, true);
    AUTO_FREE char *direct = list_gpu_routes(decision, false);
    const bool is_off = decision->request->gpudirect == GPUDIRECT_OFF;
    if (!*direct && decision->ipc == IPC_OFF && !decision->may_use_gpu_rdma)
        return xstrdup(is_off ? "through host memory (--gpudirect off)" : "through host memory");
    if (!*all || decision->ipc == IPC_UNKNOWN)
        return xstrdup(decision->gpu_path);
    if (!*direct)
        return xstrdup("through host memory");
    if (decision->ipc == IPC_IF_EARLY)
        return xformat("through host memory, or %s if the program opens its GPU before MPI_Init",
                       direct);
    return xformat("%s (%s)", decision->gpu_path, all);
}

/* --check opens its GPU after MPI_Init. And what --gpudirect require lets run must be direct, even
 * where the report could not be sure. */
static const char *name_gpu_claim(const struct decision *decision, enum pair_kind kind)
{
    static const char *const names[] = {
        [ROUTE_HOST] = "host", [ROUTE_IPC] = "direct", [ROUTE_IPC_FOR_PEERS] = "peers"};
    if (decision->request->gpudirect == GPUDIRECT_REQUIRE)
        return "direct";
    return names[decision->ipc == IPC_IF_EARLY ? ROUTE_HOST : decision->forecast.gpu_routes[kind]];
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
    claim(decision, "WITHIN_SLOT", CARRIER_NAMES[forecast->within_slot]);
    claim(decision, "BETWEEN_SLOTS", CARRIER_NAMES[forecast->between_slots]);
    claim(decision, "BETWEEN_HOSTS", CARRIER_NAMES[forecast->between_hosts]);
    claim(decision, "INTERFACES", forecast->has_chosen_interface ? NULL : interfaces);
    if (!decision->gpu_path)
        return;
    claim(decision, "GPU_BUFFERS", decision->gpu_path == NO_GPU_PATH ? "no" : "yes");
    claim(decision, "GPU_WITHIN_SLOT", name_gpu_claim(decision, WITHIN_SLOT));
    claim(decision, "GPU_BETWEEN_SLOTS", name_gpu_claim(decision, BETWEEN_SLOTS));
    claim(decision, "GPU_BETWEEN_HOSTS", name_gpu_claim(decision, BETWEEN_HOSTS));
}

void transport_write_account(const struct decision *decision)
{
    struct transport_account *account = &decision->transport->account;
    AUTO_FREE char *interfaces = list_interfaces(decision->request);
    account->network = describe_network(decision, interfaces);
    if (!decision->mpi)
        return;
    account->host_buffers = describe_host_buffers(decision);
    account->gpu_buffers = decision->gpu_path ? describe_gpu_buffers(decision) : NULL;
    account->reason = strvec_join(&decision->reasons, "; ");
    decision->transport->summary = xformat("host buffers %s%s%s", account->host_buffers,
                                           decision->gpu_path ? "; GPU buffers " : "",
                                           decision->gpu_path ? account->gpu_buffers : "");
    write_claims(decision, interfaces);
}
