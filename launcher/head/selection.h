/* The nodes that a step may use: all, or those of --nodes, --host and --hostfile. */
#ifndef HEAD_SELECTION_H
#define HEAD_SELECTION_H

#include "head/nodes.h"
#include "place/mapping.h"

struct selected_node {
    int number;
    int host;       /* as mpirun counts them, from 0 and in the selection's order */
    int machine;    /* the same for real hosts */
    int host_slots; /* as in struct candidate */
    int max_slots;  /* the most ranks on its host; or 0 */
};

/* Host by host, in the order of the host list, or else of each host's lowest node. */
struct selection {
    struct selected_node *items;
    size_t count;
    struct host_slots *list;
    size_t list_count;
};

void selection_release(struct selection *selection);

/* Errors give STATUS_USAGE. */
int selection_make(struct selection *selection, const struct nodes *nodes,
                   const struct options *options, struct error *error);

/* Fails if the ranks that were `counted` for each of its nodes are more than a host allows. */
int selection_check_ranks(const struct selection *selection, const struct nodes *nodes,
                          const struct candidate *counted, struct error *error);

#endif
