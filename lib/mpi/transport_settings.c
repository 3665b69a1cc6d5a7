/* Makes the transport's settings, so that they merge with the site's and yield to the user's. The
 * shared steps and every MPI's hooks make theirs through this file. */
#include "transport_settings.h"

#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"

#define AUTO_SELECTION __attribute__((cleanup(selection_release)))

/* A list of components, parsed. A variable that is not set counts as excluding nothing. */
struct selection {
    bool excludes;
    struct strvec names;
};

const char NO_GPU_PATH[] = "cannot be passed to this MPI";

const struct transport_node *gpu_node_lacking(const struct decision *decision, int feature)
{
    for (size_t i = 0; i < decision->request->node_count; i++) {
        const struct transport_node *node = &decision->request->nodes[i];
        if (node->gpus->count > 0 && !node_has(node, feature))
            return node;
    }
    return NULL;
}

const char *decision_keep(struct decision *decision, char *text)
{
    strvec_push_owned(&decision->texts, text);
    return text;
}

const char *setting_of_user(const struct decision *decision, const char *name)
{
    const struct transport_request *request = decision->request;
    const char *value = env_get(request->user_env, name);
    for (size_t i = 0; i < request->node_count && !value; i++)
        value = env_get(&request->nodes[i].fabric->user_mca, name);
    return value;
}

static bool mentions(const struct strvec *env, const char *pattern)
{
    for (size_t i = 0; i < env->count; i++) {
        AUTO_FREE char *name = xstrndup(env->items[i], strcspn(env->items[i], "="));
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    }
    return false;
}

bool setting_is_mentioned(const struct decision *decision, const char *pattern)
{
    const struct transport_request *request = decision->request;
    for (size_t i = 0; i < request->node_count; i++)
        if (mentions(&request->nodes[i].fabric->user_mca, pattern) ||
            mentions(&request->nodes[i].fabric->site_mca, pattern))
            return true;
    return mentions(request->user_env, pattern);
}

void setting_make(struct decision *decision, const char *name, const char *value)
{
    if (!setting_of_user(decision, name))
        env_set(&decision->transport->env, name, value);
}

static const char *site_value(const struct decision *decision, size_t node, const char *name)
{
    return env_get_nonempty(&decision->request->nodes[node].fabric->site_mca, name);
}

const char *setting_chosen_by_user(const struct decision *decision, const char *name)
{
    const char *value = setting_of_user(decision, name);
    return value && *value && *value != '^' ? value : NULL;
}

bool setting_is_uniform(const struct decision *decision, const char *name)
{
    for (size_t i = 1; i < decision->request->node_count; i++)
        if (!text_equal(site_value(decision, 0, name), site_value(decision, i, name)))
            return setting_of_user(decision, name) != NULL;
    return true;
}

bool setting_is_open(const struct decision *decision, const char *name)
{
    const char *value = site_value(decision, 0, name);
    return (!value || *value == '^') && !setting_of_user(decision, name) &&
           setting_is_uniform(decision, name);
}

const char *setting_in_force(const struct decision *decision, const char *name)
{
    const char *value = setting_of_user(decision, name);
    value = value ? value : env_get(&decision->transport->env, name);
    return value ? value : site_value(decision, 0, name);
}

static struct selection selection_in_force(const struct decision *decision, const char *name)
{
    const char *value = setting_in_force(decision, name);
    struct selection selection = {.excludes = !value || !*value || *value == '^'};
    strvec_split(&selection.names, value ? value : "", "^, ");
    return selection;
}

static void selection_release(struct selection *selection)
{
    strvec_release(&selection->names);
}

static bool selection_allows(const struct selection *selection, const char *component)
{
    return strvec_contains(&selection->names, component) != selection->excludes;
}

/* Allows a component that is not allowed, and the other way round. */
static void toggle(struct decision *decision, const char *name, const char *component)
{
    AUTO_SELECTION struct selection selection = selection_in_force(decision, name);
    const size_t count = selection.names.count;
    for (size_t i = count; i-- > 0;)
        if (text_equal(selection.names.items[i], component))
            strvec_remove(&selection.names, i);
    if (selection.names.count == count)
        strvec_push(&selection.names, component);

    /* An empty list would allow everything, so a site's only choice stands. */
    if (selection.names.count == 0 && !selection.excludes)
        return;
    AUTO_FREE char *names = strvec_join(&selection.names, ",");
    AUTO_FREE char *value = xformat("%s%s", selection.excludes && *names ? "^" : "", names);
    setting_make(decision, name, value);
}

bool setting_allows(const struct decision *decision, const char *name, const char *component)
{
    AUTO_SELECTION struct selection selection = selection_in_force(decision, name);
    return selection_allows(&selection, component);
}

void setting_exclude(struct decision *decision, const char *name, const char *components)
{
    AUTO_STRVEC struct strvec names = {0};
    strvec_split(&names, components, ",");
    for (size_t i = 0; i < names.count; i++)
        if (setting_allows(decision, name, names.items[i]))
            toggle(decision, name, names.items[i]);
}

void setting_admit(struct decision *decision, const char *name, const char *component)
{
    if (!setting_allows(decision, name, component))
        toggle(decision, name, component);
}

/* Also silences the warning that older releases of UCX give for an excluded transport that they do
 * not have. */
void setting_exclude_from_ucx(struct decision *decision, const char *transports)
{
    setting_exclude(decision, "UCX_TLS", transports);
    if (env_get(&decision->transport->env, "UCX_TLS"))
        setting_make(decision, "UCX_WARN_INVALID_CONFIG", "n");
}

const char *port_kind_name(int feature)
{
    switch (feature) {
    case FABRIC_INFINIBAND:
        return "InfiniBand";
    case FABRIC_ROCE:
        return "RoCE";
    case FABRIC_EFA:
        return "EFA";
    case FABRIC_OMNI_PATH:
        return "Omni-Path";
    case FABRIC_SLINGSHOT:
        return "Slingshot";
    default:
        return "RDMA";
    }
}

void forecast_ucx_between_hosts(struct decision *decision)
{
    struct forecast *forecast = &decision->forecast;
    const bool has_own_transports = setting_of_user(decision, "UCX_TLS") != NULL;
    forecast->has_chosen_interface = setting_of_user(decision, "UCX_NET_DEVICES") != NULL;
    if (!(decision->somewhere & FABRIC_ANY_PORT) ||
        (!has_own_transports && !setting_allows(decision, "UCX_TLS", "ib")))
        forecast->between_hosts = CARRIER_TCP;
    else if ((decision->network & FABRIC_MELLANOX_PORT) && !has_own_transports &&
             !forecast->has_chosen_interface)
        forecast->between_hosts = CARRIER_RDMA;
}

bool ucx_shares_memory(const struct decision *decision)
{
    return !setting_of_user(decision, "UCX_TLS") && setting_allows(decision, "UCX_TLS", "sysv");
}
