/* Hosts that have no ranks, and can get no spawned processes, are left out. */
#include "launch/direct/tree.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "topo/cpuset.h"

enum { NO_HOST = -1, MAPPING_BYTES = 900 /* of a value that every PMI-1 client can read */ };

struct tree_host {
    const struct layout_host *placed;
    int leader;
    int parent; /* a host, or NO_HOST for the head */
    int end;    /* of the hosts from itself on that make up its branch */
};

struct host_tree {
    const struct launch_step *step;
    struct tree_host *hosts;
    int host_count;
    int ranked_host_count;
    int universe_size;
    int *host_of_node;
    char *name;
    char *key;
    char *mapping;
};

static struct rank_range ranks_of(const struct host_tree *tree, int first_host, int end_host)
{
    const struct layout_host *last = tree->hosts[end_host - 1].placed;
    const int first = tree->hosts[first_host].placed->first_position;
    return (struct rank_range){first, last->first_position + (int)last->plan.count - first};
}

static struct rank_range nodes_of(const struct host_tree *tree, int first_host, int end_host)
{
    const struct tree_host *last = &tree->hosts[end_host - 1];
    const int first = tree->hosts[first_host].leader;
    return (struct rank_range){first, last->leader + (int)last->placed->node_count - first};
}

static struct rank_range addresses_of(const struct host_tree *tree, struct rank_range nodes)
{
    return (struct rank_range){tree->step->layout->rank_count + nodes.first, nodes.count};
}

static int room_of(const struct launch_node *node)
{
    return MAX(node->rank_count, node->spawn_slots);
}

/* Deals the hosts from `first` to `end` out in branches of even size. */
static void attach(struct host_tree *tree, int parent, int first, int end)
{
    for (int left = TREE_WIDTH; first < end; left--) {
        const int size = (end - first + left - 1) / left;
        tree->hosts[first].parent = parent;
        tree->hosts[first].end = first + size;
        attach(tree, first, first + 1, first + size);
        first += size;
    }
}

/* MPICH shares memory only through /dev/shm, so slots that each have their own pass for hosts. */
static struct rank_range find_dev_shm_ranks(const struct host_tree *tree, int node)
{
    const struct launch_node *own = &tree->step->nodes[node];
    const int host = tree->host_of_node[node];
    return own->sharing->one_dev_shm && host != NO_HOST
               ? ranks_of(tree, host, host + 1)
               : (struct rank_range){own->first_position, own->rank_count};
}

/* Lists for each rank the group with which it shares memory. Returns the number of ranks. */
static int list_groups(const struct launch_step *step, const int *counts, int **groups)
{
    const struct host_sharing *last = NULL;
    int size = 0;
    for (size_t i = 0; i < step->node_count; i++)
        size += counts ? counts[i] : step->nodes[i].rank_count;
    *groups = xcalloc((size_t)size, sizeof(int));
    for (int i = 0, position = 0, group = -1; i < (int)step->node_count; i++) {
        const struct launch_node *node = &step->nodes[i];
        const int end = position + (counts ? counts[i] : node->rank_count);
        if (end == position)
            continue;
        group += !last || node->sharing != last || !last->one_dev_shm;
        for (last = node->sharing; position < end; position++)
            (*groups)[rank_at(counts ? NULL : &step->order, position)] = group;
    }
    return size;
}

static int count_equal(const int *groups, int at, int end, int group)
{
    int count = 0;
    while (at + count < end && groups[at + count] == group)
        count++;
    return count;
}

/* "(vector,(0,3,8),(3,1,2))": from group 0 on, 3 groups have 8 ranks each, and then one has 2. The
 * list repeats for further ranks, so it ends as soon as that is right. */
char *host_tree_format_mapping(const struct launch_step *step, const int *counts)
{
    AUTO_FREE int *groups = NULL;
    const int size = list_groups(step, counts, &groups);
    AUTO_STRBUF struct strbuf text = {0};
    strbuf_adds(&text, "(vector");
    for (int rank = 0; text.length < MAPPING_BYTES;) {
        const int first = groups[rank];
        const int each = count_equal(groups, rank, size, first);
        int count = 0;
        for (; count_equal(groups, rank, size, first + count) == each; rank += each)
            count++;
        strbuf_addf(&text, ",(%d,%d,%d)", first, count, each);
        if (memcmp(groups, groups + rank, (size_t)(size - rank) * sizeof *groups) == 0)
            return xformat("%s)", text.data);
    }
    return NULL;
}

static char *make_secret(const char *prefix)
{
    AUTO_FREE char *half = random_name(prefix);
    return random_name(half);
}

struct host_tree *host_tree_create(const struct launch_step *step)
{
    const struct layout *layout = step->layout;
    struct host_tree *tree = xcalloc(1, sizeof *tree);
    *tree = (struct host_tree){step, xcalloc(layout->host_count, sizeof *tree->hosts),
                               .host_of_node = xcalloc(step->node_count, sizeof(int)),
                               make_secret("htmpirun-"), make_secret("")};
    int node = 0;
    for (const struct layout_host *host = layout->hosts; host < layout->hosts + layout->host_count;
         host++) {
        int room = 0;
        for (size_t i = 0; i < host->node_count; i++)
            room += room_of(&step->nodes[node + (int)i]);
        tree->universe_size += room;
        tree->ranked_host_count += host->plan.count > 0;
        const int index = room > 0 ? tree->host_count++ : NO_HOST;
        if (index != NO_HOST)
            tree->hosts[index] = (struct tree_host){host, node};
        for (size_t i = 0; i < host->node_count; i++)
            tree->host_of_node[node++] = index;
    }
    attach(tree, NO_HOST, 0, 1);
    attach(tree, NO_HOST, 1, tree->host_count);
    tree->mapping = host_tree_format_mapping(step, NULL);
    return tree;
}

void host_tree_destroy(struct host_tree *tree)
{
    free(tree->hosts);
    free(tree->host_of_node);
    free(tree->name);
    free(tree->key);
    free(tree->mapping);
    free(tree);
}

static bool is_leader(const struct host_tree *tree, int node)
{
    const int host = tree->host_of_node[node];
    return host != NO_HOST && tree->hosts[host].leader == node;
}

struct branch *host_tree_children(const struct host_tree *tree, int node, size_t *count)
{
    struct branch *children = xcalloc(TREE_WIDTH + 1, sizeof *children);
    *count = 0;
    if (node != AT_HEAD && !is_leader(tree, node))
        return children;
    const int host = node == AT_HEAD ? NO_HOST : tree->host_of_node[node];
    const int end = node == AT_HEAD ? tree->host_count : tree->hosts[host].end;
    for (int child = host + 1; child < end; child = tree->hosts[child].end)
        children[(*count)++] = (struct branch){
            tree->hosts[child].leader, ranks_of(tree, child, tree->hosts[child].end),
            .nodes = addresses_of(tree, nodes_of(tree, child, tree->hosts[child].end))};
    return children;
}

int host_tree_parent(const struct host_tree *tree, int node)
{
    const int host = tree->host_of_node[node];
    if (is_leader(tree, node))
        return tree->hosts[host].parent == NO_HOST ? AT_HEAD
                                                   : tree->hosts[tree->hosts[host].parent].leader;
    return room_of(&tree->step->nodes[node]) > 0 ? tree->hosts[host].leader : AT_HEAD;
}

/* The branches borrow their sockets. */
static void add_leaders_part(const struct host_tree *tree, int node, struct direct_part *part)
{
    const struct layout_host *placed = tree->hosts[tree->host_of_node[node]].placed;
    size_t child_count = 0;
    AUTO_FREE struct branch *children = host_tree_children(tree, node, &child_count);
    part->branches = xcalloc(placed->node_count + child_count, sizeof *part->branches);
    for (int i = node; i < node + (int)placed->node_count; i++) {
        const struct launch_node *slot = &tree->step->nodes[i];
        if (room_of(slot) > 0 || i == node)
            part->branches[part->branch_count++] =
                (struct branch){i,
                                {slot->first_position, slot->rank_count},
                                slot->identity->socket,
                                slot->identity->uid,
                                addresses_of(tree, (struct rank_range){i, 1})};
    }
    for (size_t i = 0; i < child_count; i++)
        part->branches[part->branch_count++] = children[i];
    for (size_t i = 0; i < placed->plan.count && (part->protocols & MPI_PROTOCOL_PMIX); i++) {
        const struct rank_plan *rank = &placed->plan.ranks[i];
        strvec_push_owned(&part->cpus, rank->pinned ? cpuset_format(rank->cpus) : xstrdup(""));
    }
}

void host_tree_write_part(const struct host_tree *tree, int node, struct wire *wire)
{
    const int host = tree->host_of_node[node];
    struct direct_part part = {
        .protocols = tree->step->protocols,
        .name = tree->name,
        .key = tree->key,
        .mapping = tree->step->protocols & MPI_PROTOCOL_PMI ? tree->mapping : NULL,
        .host_count = tree->ranked_host_count,
        .host = host == NO_HOST ? (struct rank_range){0} : ranks_of(tree, host, host + 1),
        .dev_shm = find_dev_shm_ranks(tree, node),
        .node = node,
        .parent = host_tree_parent(tree, node),
        .host_nodes = host == NO_HOST ? (struct rank_range){0} : nodes_of(tree, host, host + 1),
        .universe_size = tree->universe_size,
    };
    if (is_leader(tree, node))
        add_leaders_part(tree, node, &part);
    direct_part_wire(wire, &part);
    free(part.branches);
    strvec_release(&part.cpus);
}

void host_tree_write_map(const struct host_tree *tree, struct wire *wire)
{
    AUTO_FREE struct map_host *hosts = xcalloc((size_t)tree->host_count, sizeof *hosts);
    for (int i = 0; i < tree->host_count; i++)
        hosts[i] = (struct map_host){tree->step->nodes[tree->hosts[i].leader].identity->host_name,
                                     ranks_of(tree, i, i + 1), nodes_of(tree, i, i + 1)};
    host_map_wire(wire, &(struct host_map){hosts, (size_t)tree->host_count});
}
