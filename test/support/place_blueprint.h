/* Made-up machines, written out as hwloc's XML. */
#ifndef TEST_PLACE_BLUEPRINT_H
#define TEST_PLACE_BLUEPRINT_H

#include "place/plan.h"

/* A count of 0 means 1. CPUs are numbered as on x86: first one thread of every core, then the next.
 * NUMA nodes are numbered in order, and those without CPUs come after them. */
struct blueprint {
    int packages;
    int domains; /* in each package */
    int caches;  /* in each domain */
    int cores;   /* under each cache */
    int threads; /* of each core */

    int slow_cores;      /* the first so many under each cache are of a slower kind */
    int gpus;            /* in each domain */
    bool gpus_on_caches; /* GPU n of a domain is attached to its cache n, modulo their number */
    const char *extra_memory; /* gives each domain a node without CPUs, of this hwloc subtype */
    bool first_lacks_memory;  /* NUMA node 0 has CPUs only */
    bool ring;                /* packages are farther apart the more hops lie between them */
    unsigned offline; /* core n is missing if bit n % 32 is set, unless first in its domain */
};

/* The caller frees the text, or destroys the topology. */
char *blueprint_xml(struct blueprint blueprint);
struct topology *blueprint_load(struct blueprint blueprint);

/* Adds GPU number `index` of NUMA node `domain`, with an id such as "GPU-1.0". */
void blueprint_add_gpu(struct gpu_list *gpus, int domain, int index);

#endif
