/* Letter case does not count, and a bare name matches its qualified form. */
#include "join/host_names.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"
#include "net/network.h"

static bool are_same(const char *a, const char *b)
{
    const size_t label = strcspn(a, ".");
    const bool same_label = strcspn(b, ".") == label && strncasecmp(a, b, label) == 0;
    return strcasecmp(a, b) == 0 || (same_label && (!a[label] || !b[label]));
}

static bool is_own_address(const char *name)
{
    AUTO_STRVEC struct strvec address = {0};
    if (text_matches(name, "*[!0-9.]*") && !strchr(name, ':'))
        return false;
    strvec_push(&address, name);
    AUTO_FREE char *interface = network_interfaces_of(&address);
    return interface;
}

bool host_name_is_own(const struct local *local, const char *name)
{
    return strcasecmp(name, "localhost") == 0 || text_equal(name, "127.0.0.1") ||
           are_same(local->identity.host_name, name) || is_own_address(name);
}

int host_names_find(const struct join *join, const char *name)
{
    for (size_t i = 1; i < join->host_names.count; i++)
        if (are_same(join->host_names.items[i], name))
            return (int)i;
    return host_name_is_own(join->local, name) ? 0 : -1;
}

void host_names_begin(struct join *join)
{
    strvec_push(&join->host_names, join->local->identity.host_name);
}

size_t host_names_add(struct join *join, const char *name)
{
    const int known = host_names_find(join, name);
    if (known >= 0)
        return (size_t)known;
    strvec_push(&join->host_names, name);
    return join->node_count++;
}
