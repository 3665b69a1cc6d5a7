/* Keeps htmpirun jobs on one host off each other's CPUs.
 *
 * A claim is an abstract Unix socket whose name spells out a set of CPUs. Every slot can list such
 * names, however private its /tmp is, and the kernel drops one when its owner dies. Nobody ever
 * connects to a claim or waits for one, so another process can delay a job only by a few short
 * retries. */
#ifndef PLACE_CLAIMS_H
#define PLACE_CLAIMS_H

#include "place/plan.h"

/* The last look at what other programs run on the host. Among thousands of processes that takes
 * longer than all else in a step's start, so steps that follow closely share one. The owner starts
 * it as {0}, and frees the weights. */
struct recent_contention {
    int *weights;
    double good_until;
};

/* Start it as {0}. Claims last until they are released or their owner dies. */
struct claims {
    int *fds; /* one for each 384 CPUs of the host, and for each claimed GPU */
    size_t count;

    /* A step that overlaps keeps other jobs off its CPUs, but not the steps of its own. */
    int job; /* random, and the same for all of a job's steps; or 0 */
    bool overlaps;

    struct recent_contention *recent; /* or NULL */
};

/* plan_host() around the CPUs that other jobs hold and that other programs use, then claims the
 * plan's own. With `claims` NULL it only looks, and for another machine's topology it does neither.
 * A claim that cannot be had is never a failure. */
int claims_plan_host(struct claims *claims, const struct topology *topology,
                     const struct plan_node *nodes, size_t node_count, struct plan *plan,
                     struct error *error);

void claims_release(struct claims *claims);

/* Adds to `cpus` what the claims in `listing`, the text of /proc/net/unix, hold. Leaves out those
 * of the owners that match `except`, as in text_matches(). */
void claims_parse(const char *listing, const char *except, hwloc_bitmap_t cpus);

#endif
