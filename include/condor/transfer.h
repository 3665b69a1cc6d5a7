/* How node 0 learns that the other nodes' output has arrived, which its own exit would abort.
 *
 * What is saved at a checkpoint or an eviction goes to one folder beside the job's spool, and each
 * transfer that ends moves all that is there into the spool. So one that ends while another is
 * under way breaks that, and nodes have to take turns. A mark in that folder shows when a turn is
 * over. */
#ifndef CONDOR_TRANSFER_H
#define CONDOR_TRANSFER_H

#include <stdbool.h>

#include "condor/chirp.h"

/* The attribute in which the shadow adds up the finished transfers of all nodes and all runs. */
#define TRANSFER_STATISTICS "TransferOutputStats"

/* The number of files and folders in its value. */
int transfer_read_count(const char *statistics);

/* Each proc of a job has a spool of its own, and its nodes resume from that alone. This gives the
 * one of `proc` from that of another. The caller frees it. */
char *transfer_spool_of(const char *spool, int proc);

/* Both block. */
enum chirp_result transfer_set_mark(struct chirp *chirp, const char *spool, struct error *error);
void transfer_remove_mark(struct chirp *chirp, const char *spool);

struct transfer_wait {
    int count;
    const char *spool; /* or NULL */
    double idle_seconds;
    bool (*is_given_up)(void *data); /* asked at each poll; or NULL */
    void *data;
};

/* Blocks until that number has reached `count`, or the mark for `spool` has gone, and no transfer
 * is under way. Returns false if instead nothing has happened for `idle_seconds`, the wait is given
 * up, or the shadow has gone. */
bool transfer_await(struct chirp *chirp, const struct transfer_wait *wait);

#endif
