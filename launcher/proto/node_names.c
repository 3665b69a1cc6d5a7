/* Names are compared as DNS does, without regard to letter case. */
#include "proto/node_names.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/text.h"

static const char NODE_MARK[] = "-node";

bool node_host_is_called(const struct identity *node, const char *name)
{
    const size_t length = strcspn(node->host_name, ".");
    const bool has_domains = strchr(name, '.') && node->host_name[length];
    return text_matches(name, "localhost|127.[0-9]*.[0-9]*.[0-9]*|::1") ||
           strvec_contains(&node->addresses, name) || strcasecmp(name, node->host_name) == 0 ||
           (!has_domains && strcspn(name, ".") == length &&
            strncasecmp(name, node->host_name, length) == 0);
}

char *node_own_name(const struct identity *node)
{
    return xformat("%.*s%s%d", (int)strcspn(node->host_name, "."), node->host_name, NODE_MARK,
                   node->number);
}

bool node_has_own_name(const struct identity *node, const char *name)
{
    AUTO_FREE char *own = node_own_name(node);
    return strcasecmp(own, name) == 0;
}

int node_number_in_name(const char *name)
{
    const char *dash = strrchr(name, '-');
    const char *digits = dash ? text_after(dash, NODE_MARK) : NULL;
    int number = -1;
    return digits && text_to_int(digits, 0, MAX_NODES - 1, &number) ? number : -1;
}

void node_table_wire(struct wire *wire, struct node_table *table)
{
    table->items = wire_array(wire, table->items, &table->count, sizeof *table->items);
    for (size_t i = 0; i < table->count; i++)
        identity_wire(wire, &table->items[i]);
}

void node_table_release(struct node_table *table)
{
    for (size_t i = 0; i < table->count; i++)
        identity_release(&table->items[i]);
    free(table->items);
}

static const struct identity *find_literally(const struct node_table *table, const char *name)
{
    const size_t number = (size_t)node_number_in_name(name);
    if (number < table->count && node_has_own_name(&table->items[number], name))
        return &table->items[number];
    for (size_t i = 0; i < table->count; i++)
        if (node_host_is_called(&table->items[i], name))
            return &table->items[i];
    return NULL;
}

const struct identity *node_table_find(const struct node_table *table, const char *name,
                                       bool *is_alias)
{
    const struct identity *node = find_literally(table, name);
    struct addrinfo *found = NULL;
    *is_alias = !node;
    if (node ||
        getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return node;
    for (const struct addrinfo *next = found; next && !node; next = next->ai_next) {
        char address[NI_MAXHOST];
        if (getnameinfo(next->ai_addr, next->ai_addrlen, address, sizeof address, NULL, 0,
                        NI_NUMERICHOST) == 0)
            node = find_literally(table, address);
    }
    freeaddrinfo(found);
    return node;
}
