/* Follows Open MPI's selection of a pml, which in 4.1 and 5.0 goes by these priorities:
 *
 *     51  ucx       if UCX can use an adapter whose driver is mlx*
 *     40  cm, psm2  if PSM2 finds an adapter
 *     25  cm, ofi   if libfabric has a provider other than those for sockets and shared memory
 *     20  ob1       always; it alone sends through btls
 *     19  ucx       on other adapters */
#include "openmpi_forecast.h"

#include <string.h>

#include "base/alloc.h"
#include "base/env.h"

static bool allows_pml(const struct decision *decision, const char *name)
{
    return setting_allows(decision, "OMPI_MCA_pml", name);
}

static bool allows_btl(const struct decision *decision, const char *name)
{
    return setting_allows(decision, "OMPI_MCA_btl", name);
}

static bool is_only_ucx_allowed(const struct decision *decision)
{
    return allows_pml(decision, "ucx") && !allows_pml(decision, "cm") &&
           !allows_pml(decision, "ob1");
}

static bool is_ucx_widened(const struct decision *decision)
{
    return env_get(&decision->transport->env, "OMPI_MCA_opal_common_ucx_devices") != NULL;
}

static bool is_ucx_selection_tuned(const struct decision *decision)
{
    return setting_is_mentioned(decision, "OMPI_MCA_*_ucx_devices") ||
           setting_is_mentioned(decision, "OMPI_MCA_*_ucx_tls") ||
           setting_is_mentioned(decision, "OMPI_MCA_pml_*_priority");
}

bool openmpi_may_select_ucx(const struct decision *decision)
{
    return (decision->somewhere & FABRIC_UCX) &&
           (allows_pml(decision, "ucx") || !setting_is_uniform(decision, "OMPI_MCA_pml")) &&
           (is_only_ucx_allowed(decision) || (decision->somewhere & FABRIC_MELLANOX_PORT) ||
            is_ucx_widened(decision) || is_ucx_selection_tuned(decision));
}

static bool will_select_ucx(const struct decision *decision)
{
    if (is_only_ucx_allowed(decision))
        return true;
    if (!(decision->everywhere & FABRIC_UCX) || is_ucx_selection_tuned(decision))
        return false;
    return is_ucx_widened(decision) ||
           ((decision->everywhere & FABRIC_MELLANOX_PORT) &&
            !setting_of_user(decision, "UCX_TLS") && !setting_of_user(decision, "UCX_NET_DEVICES"));
}

static bool has_chosen_provider(const struct decision *decision)
{
    return setting_is_mentioned(decision, "FI_PROVIDER") ||
           setting_is_mentioned(decision, "OMPI_MCA_*_ofi_provider_*");
}

static bool may_use_mtl(const struct decision *decision, const char *name, int feature)
{
    return allows_pml(decision, "cm") && (decision->somewhere & feature) &&
           setting_allows(decision, "OMPI_MCA_mtl", name);
}

static enum pml forecast_without_ucx(const struct decision *decision)
{
    const bool has_fallback = allows_pml(decision, "ob1");
    if (!setting_is_uniform(decision, "OMPI_MCA_mtl") ||
        setting_is_mentioned(decision, "OMPI_MCA_?[mt]l_*_priority"))
        return allows_pml(decision, "cm") || !has_fallback ? PML_UNKNOWN : PML_OB1;
    if (may_use_mtl(decision, "psm2", FABRIC_MPI_PSM2) && (decision->somewhere & FABRIC_OMNI_PATH))
        return decision->everywhere & FABRIC_OMNI_PATH ? PML_PSM2 : PML_UNKNOWN;
    if (may_use_mtl(decision, "psm", FABRIC_PSM) && (decision->somewhere & FABRIC_OTHER_PORT))
        return PML_UNKNOWN; /* True Scale */
    if (may_use_mtl(decision, "ofi", FABRIC_MPI_OFI))
        return !has_fallback ||
                       ((decision->network & FABRIC_OFI_PORT) && !has_chosen_provider(decision))
                   ? PML_OFI
                   : PML_UNKNOWN;
    return has_fallback ? PML_OB1 : PML_UNKNOWN;
}

enum pml openmpi_forecast_pml(const struct decision *decision)
{
    if (!setting_is_uniform(decision, "OMPI_MCA_pml"))
        return PML_UNKNOWN;
    /* In a list of several, the order counts as well as the priorities. */
    const char *list = setting_in_force(decision, "OMPI_MCA_pml");
    if (list && *list != '^' && strstr(list, ",ucx"))
        return PML_UNKNOWN;
    if (is_only_ucx_allowed(decision) || openmpi_may_select_ucx(decision))
        return will_select_ucx(decision) ? PML_UCX : PML_UNKNOWN;
    return forecast_without_ucx(decision);
}

/* Whether a btl could send over an RDMA port. btl/ofi sends only if its mode is changed, and
 * btl/openib is gone in 5. */
static bool may_use_rdma_btl(const struct decision *decision)
{
    const int features = decision->somewhere;
    return (features & FABRIC_ANY_PORT) &&
           (((features & FABRIC_MELLANOX_PORT) && (features & FABRIC_UCX) &&
             allows_btl(decision, "uct")) ||
            (decision->install->major == 4 && (features & FABRIC_RDMA) &&
             allows_btl(decision, "openib")) ||
            setting_is_mentioned(decision, "OMPI_MCA_btl_ofi_mode"));
}

/* The btl for shared memory is vader in 4. In 5 it is sm, and vader is another name for it. */
static enum carrier forecast_btl_within_host(const struct decision *decision, enum carrier network)
{
    const bool has_sm = allows_btl(decision, "sm");
    const bool has_vader = allows_btl(decision, "vader");
    const bool lists_wanted = !allows_btl(decision, "");
    if (decision->install->major == 4 ? has_vader
        : lists_wanted                ? has_sm || has_vader
                                      : has_sm && has_vader)
        return CARRIER_MEMORY;
    return allows_btl(decision, "smcuda") && (decision->somewhere & FABRIC_MPI_GPU)
               ? CARRIER_UNKNOWN
               : network;
}

static void forecast_ob1(struct decision *decision)
{
    struct forecast *forecast = &decision->forecast;
    if (!setting_is_uniform(decision, "OMPI_MCA_btl"))
        return;
    if (allows_btl(decision, "tcp") && !may_use_rdma_btl(decision))
        forecast->between_hosts = CARRIER_TCP;
    forecast->within_slot = forecast->between_slots =
        forecast_btl_within_host(decision, forecast->between_hosts);
}

/* Why a job with a usable network of this kind runs on ob1 all the same. */
static char *explain_unused_network(const struct decision *decision)
{
    const bool by_ucx = decision->network & FABRIC_MELLANOX_PORT;
    if (decision->network == FABRIC_OTHER_PORT)
        return xstrdup("Open MPI takes UCX only on Mellanox adapters, unless told --mca pml ucx");
    if (!(decision->everywhere & (by_ucx ? FABRIC_UCX : FABRIC_MPI_OFI)))
        return xformat("this MPI has no %s, which %s needs", by_ucx ? "UCX" : "libfabric",
                       port_kind_name(decision->network));
    return xformat("the MPI's settings leave out %s; try --mca %s", by_ucx ? "UCX" : "libfabric",
                   by_ucx ? "pml ucx" : "pml cm --mca mtl ofi");
}

static char *explain(const struct decision *decision, enum pml pml)
{
    if (pml == PML_UNKNOWN)
        return xstrdup(
            "the choice depends on what Open MPI finds when it starts; --check shows it");
    if (pml == PML_OB1 && decision->network)
        return explain_unused_network(decision);
    if (pml == PML_OB1)
        return xstrdup(!decision->spans_hosts ? "one host needs no network"
                       : decision->somewhere & FABRIC_ANY_PORT
                           ? "the hosts have no kind of RDMA port in common"
                           : "no host has an active RDMA port");
    if (decision->network & (pml == PML_UCX ? FABRIC_MELLANOX_PORT : FABRIC_OFI_PORT))
        return xformat("Open MPI prefers %s on %s, provided that it can open the adapter",
                       decision->forecast.layer, port_kind_name(decision->network));
    return xstrdup(is_ucx_widened(decision) ? "MPI windows between these slots need UCX"
                                            : "the MPI's parameter file selects it");
}

static void give_reasons(struct decision *decision, enum pml pml)
{
    static const char *const frameworks[] = {"pml", "mtl", "btl"};
    static const char *const users[] = {NULL, "cm", "ob1"};
    size_t unused = 0;
    for (size_t i = 0; i < LENGTH(frameworks); i++) {
        AUTO_FREE char *name = xformat("OMPI_MCA_%s", frameworks[i]);
        const char *value = setting_of_user(decision, name);
        const bool is_unused = value && users[i] && pml == PML_UCX;
        if (is_unused)
            strvec_pushf(&decision->reasons, "the user has set %s = %s, which only %s uses",
                         frameworks[i], value, users[i]);
        else if (value)
            strvec_pushf(&decision->reasons, "%s = %s, as set by the user", frameworks[i], value);
        unused += is_unused;
    }
    if (decision->reasons.count == unused || pml == PML_UNKNOWN)
        strvec_push_owned(&decision->reasons, explain(decision, pml));
}

void openmpi_forecast(struct decision *decision)
{
    static const char *const names[][3] = {
        [PML_OB1] = {"Open MPI's ob1", "ob1"},
        [PML_UCX] = {"UCX", "ucx"},
        [PML_OFI] = {"libfabric", "cm", "ofi"},
        [PML_PSM2] = {"PSM2", "cm", "psm2"},
    };
    struct forecast *forecast = &decision->forecast;
    const enum pml pml = openmpi_forecast_pml(decision);
    forecast->layer = names[pml][0];
    forecast->pml = names[pml][1];
    forecast->mtl = names[pml][2];
    forecast->has_chosen_interface =
        setting_is_mentioned(decision, "OMPI_MCA_btl_tcp_if_*") ||
        (pml != PML_OB1 && setting_is_mentioned(decision, "FI_*_IFACE"));
    if (pml == PML_OB1) {
        forecast_ob1(decision);
    } else if (pml == PML_UCX) {
        forecast_ucx_between_hosts(decision);
        if (ucx_shares_memory(decision))
            forecast->within_slot = forecast->between_slots = CARRIER_MEMORY;
    } else if (pml == PML_PSM2 || (pml == PML_OFI && (decision->network & FABRIC_OFI_PORT) &&
                                   !has_chosen_provider(decision))) {
        forecast->between_hosts = CARRIER_RDMA;
    }
    forecast->opens_adapters =
        pml != PML_UNKNOWN && pml != PML_OB1 && forecast->between_hosts != CARRIER_TCP;
    give_reasons(decision, pml);
}
