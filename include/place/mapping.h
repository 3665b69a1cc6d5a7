/* Where mpirun would put a command line's ranks.
 *
 * Some lines only say how many ranks they want. Those go wherever CPUs are free, which is the work
 * of place/allocation.h. Others say how many each host gets: by a count for each host or socket,
 * by --map-by node, or by a list of hosts. Their shape is fixed, however busy the job is, and is
 * worked out here. Each node's CPUs are then divided among its ranks. */
#ifndef PLACE_MAPPING_H
#define PLACE_MAPPING_H

#include "place/allocation.h"

/* An entry of a host list. Open MPI adds up the entries of a host, so it has one for each. Hydra
 * goes through them as they stand. */
struct host_slots {
    int host;  /* as in struct candidate */
    int slots; /* 0 for one for each CPU */
};

/* Everything is borrowed. The nodes come host by host. */
struct mapping_input {
    const struct request *request;
    const struct demand *demand;
    const struct host_slots *list;
    size_t list_count;
    struct candidate *nodes;
    size_t node_count;
};

enum shape {
    SHAPE_FREE,    /* place/allocation.h decides */
    SHAPE_CROWDED, /* it has only a total, but more ranks than there are CPUs */
    SHAPE_DIVIDED, /* it says what each host gets, and reserves nothing */
};

enum shape mapping_find_shape(const struct mapping_input *input);

/* For a shape that is not free. Sets the nodes' ranks and threads, and returns the host of each
 * rank, which the caller frees. Returns NULL after an error of STATUS_USAGE. */
int *mapping_deal(const struct mapping_input *input, int *rank_count, struct error *error);

#endif
