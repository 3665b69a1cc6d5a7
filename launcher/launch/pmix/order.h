/* What a host's leader tells its PMIx helper of a step. It is in a callback file, whose path comes
 * on the helper's standard input, with a descriptor for its errors. */
#ifndef LAUNCH_PMIX_ORDER_H
#define LAUNCH_PMIX_ORDER_H

#include "launch/direct/messages.h"

struct pmix_order {
    struct direct_part part;
    int job_size;
    struct rank_order ranks;
    struct programs programs; /* as in struct assignment */
    bool shares_cpus;
    char *host_name;
    char *own_folder;
    char *shared_folder;      /* as the ranks name it */
    char *topology;           /* as XML; or NULL */
    struct strvec localities; /* of each of the host's ranks, like part.cpus */
    struct strvec libraries;  /* the names of libpmix to try, in order */
};

/* Writing borrows everything; only an order that was read needs releasing. */
void pmix_order_wire(struct wire *wire, struct pmix_order *order);
void pmix_order_release(struct pmix_order *order);

/* Where the helper inherits loopback_view(). */
enum { PMIX_HELPER_VIEW_FD = 3 };

#endif
