/* Reads the interfaces with getifaddrs(), and ranks them by what sysfs says of their speed. */
#include "net/network.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

/* An address and how many of its bits name its subnet. */
struct subnet {
    int family;
    unsigned char bytes[sizeof(struct in6_addr)];
    int bits;
};

struct interface {
    char name[IF_NAMESIZE];
    char address[INET6_ADDRSTRLEN];
    struct subnet subnet;
    bool loopback;
    long score;
};

static size_t address_bytes(int family)
{
    return family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static bool subnet_parse(struct subnet *subnet, const char *text)
{
    const char *slash = strchr(text, '/');
    AUTO_FREE char *address = xstrndup(text, strcspn(text, "/"));
    *subnet = (struct subnet){.family = strchr(text, ':') ? AF_INET6 : AF_INET};
    subnet->bits = CHAR_BIT * (int)address_bytes(subnet->family);
    return inet_pton(subnet->family, address, subnet->bytes) == 1 &&
           (!slash || text_to_int(slash + 1, 0, subnet->bits, &subnet->bits));
}

static bool subnet_contains(const struct subnet *subnet, const struct subnet *address)
{
    for (int bit = 0; bit < subnet->bits; bit++)
        if ((subnet->bytes[bit / CHAR_BIT] ^ address->bytes[bit / CHAR_BIT]) &
            (0x80 >> bit % CHAR_BIT))
            return false;
    return subnet->family == address->family;
}

static const unsigned char *bytes_of(const struct sockaddr *address, int family)
{
    const size_t offset = family == AF_INET ? offsetof(struct sockaddr_in, sin_addr)
                                            : offsetof(struct sockaddr_in6, sin6_addr);
    return (const unsigned char *)address + offset;
}

static bool interface_read(struct interface *interface, const struct ifaddrs *entry)
{
    const int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || !(entry->ifa_flags & IFF_UP) ||
        !entry->ifa_netmask)
        return false;
    *interface =
        (struct interface){.subnet.family = family, .loopback = entry->ifa_flags & IFF_LOOPBACK};
    memcpy(interface->name, entry->ifa_name, strnlen(entry->ifa_name, IF_NAMESIZE - 1));
    memcpy(interface->subnet.bytes, bytes_of(entry->ifa_addr, family), address_bytes(family));
    for (size_t i = 0; i < address_bytes(family); i++)
        interface->subnet.bits += __builtin_popcount(bytes_of(entry->ifa_netmask, family)[i]);
    inet_ntop(family, interface->subnet.bytes, interface->address, sizeof interface->address);
    return !text_after(interface->address, "fe80:"); /* link-local, which no MPI uses */
}

/* One for each address. The caller frees them. */
static struct interface *interfaces_read(size_t *count)
{
    struct ifaddrs *entries = NULL;
    struct interface *interfaces = xcalloc(1, sizeof *interfaces);
    *count = 0;
    if (getifaddrs(&entries) < 0)
        return interfaces;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        if (interface_read(&interfaces[*count], entry))
            interfaces = xreallocarray(interfaces, ++*count + 1, sizeof *interfaces);
    freeifaddrs(entries);
    return interfaces;
}

static bool is_in(const char *networks, const char *name, const struct subnet *address)
{
    AUTO_STRVEC struct strvec list = {0};
    strvec_split(&list, networks, ", \t");
    for (size_t i = 0; i < list.count; i++) {
        struct subnet subnet;
        if (subnet_parse(&subnet, list.items[i]) ? subnet_contains(&subnet, address)
                                                 : fnmatch(list.items[i], name, 0) == 0)
            return true;
    }
    return false;
}

bool network_list_is_valid(const char *networks)
{
    AUTO_STRVEC struct strvec list = {0};
    strvec_split(&list, networks, ", \t");
    for (size_t i = 0; i < list.count; i++) {
        const char *item = list.items[i];
        const bool is_numeric = item[strspn(item, "0123456789.")] == '\0' && strchr(item, '.');
        struct subnet subnet;
        if ((strchr(item, '/') || strstr(item, "::") || is_numeric) && !subnet_parse(&subnet, item))
            return false;
    }
    return list.count > 0;
}

/* Bridges, which mostly serve containers, come last; then faster links first, and IPv4 first. */
static long interface_score(const struct interface *interface)
{
    int megabits = 0;
    AUTO_FREE char *speed = file_read_line("/sys/class/net/%s/speed", interface->name);
    if (speed && !file_exists("/sys/class/net/%s/bridge", interface->name))
        text_to_int(speed, 0, INT_MAX / 2, &megabits);
    return 2L * megabits + (interface->subnet.family == AF_INET);
}

static int compare_score(const void *a, const void *b)
{
    const struct interface *first = a;
    const struct interface *second = b;
    if (first->score != second->score)
        return first->score > second->score ? -1 : 1;
    return strcmp(first->name, second->name);
}

void network_offer(struct strvec *offered, const char *wanted)
{
    size_t count = 0;
    AUTO_FREE struct interface *interfaces = interfaces_read(&count);
    for (size_t i = 0; i < count; i++)
        interfaces[i].score = interface_score(&interfaces[i]);
    qsort(interfaces, count, sizeof *interfaces, compare_score);
    for (const struct interface *own = interfaces; own < interfaces + count; own++)
        if (wanted ? is_in(wanted, own->name, &own->subnet) : !own->loopback)
            strvec_pushf(offered, "%s=%s", own->name, own->address);
}

void network_choose(struct strvec *addresses, const struct strvec *offered, const char *excluded)
{
    size_t count = 0;
    AUTO_FREE struct interface *interfaces = interfaces_read(&count);
    AUTO_STRVEC struct strvec routed = {0};
    for (size_t i = 0; i < offered->count; i++) {
        const char *equals = strrchr(offered->items[i], '=');
        struct subnet address;
        if (!equals || !subnet_parse(&address, equals + 1))
            continue;
        AUTO_FREE char *name = xstrndup(offered->items[i], (size_t)(equals - offered->items[i]));
        bool useless = excluded && is_in(excluded, name, &address);
        bool neighbour = false;
        for (size_t j = 0; j < count; j++) {
            useless |= text_equal(interfaces[j].address, equals + 1);
            neighbour |= subnet_contains(&interfaces[j].subnet, &address);
        }
        if (!useless)
            strvec_push(neighbour ? addresses : &routed, equals + 1);
    }
    strvec_extend(addresses, &routed);
}

void network_list_addresses(struct strvec *addresses)
{
    size_t count = 0;
    AUTO_FREE struct interface *interfaces = interfaces_read(&count);
    for (size_t i = 0; i < count; i++)
        strvec_pushf(addresses, "%s=%s", interfaces[i].address, interfaces[i].name);
}

char *network_interfaces_of(const struct strvec *addresses)
{
    size_t count = 0;
    AUTO_FREE struct interface *interfaces = interfaces_read(&count);
    AUTO_STRVEC struct strvec names = {0};
    for (size_t i = 0; i < count; i++)
        if (strvec_contains(addresses, interfaces[i].address))
            strvec_push_unique(&names, interfaces[i].name);
    return names.count > 0 ? strvec_join(&names, ",") : NULL;
}
