/* Leaving a sandbox so that HTCondor sends each result once, from node 0. None of this does
 * anything unless the launcher works in the sandbox of a parallel job's node. */
#ifndef FILES_HANDOVER_H
#define FILES_HANDOVER_H

#include "local/local.h"

struct departure {
    const struct outputs *head; /* NULL if the node has not heard from it */
    bool has_run;               /* ranks may have */
    bool has_no_copies;         /* its keeper has removed them */
    bool is_checkpoint;
    struct strvec *kept; /* the results that the head has not taken, and this node sends instead */
};

/* At a checkpoint, on a node other than 0, before its keeper removes its copies. The job goes on in
 * this sandbox, where --setup needs the inputs again, but only node 0 may save them. */
void handover_hide_inputs(const struct local *local, const struct outputs *head);

/* On a node other than 0, after which it is in its sandbox: keeps HTCondor from sending what the
 * head has too, and counts what it will send. Fails if an output of its own is missing. */
int handover_leave(const struct local *local, const struct departure *departure, int *count,
                   struct error *error);

/* On the head: withholds what the nodes have `kept`, and the named outputs that are missing, so
 * that the job is not run again. Fails if there were any. */
int handover_finish(const struct local *local, const struct strvec *kept, bool has_moved_files,
                    struct error *error);

/* On the head, and it blocks: sends the versions of files in conflict to the submit folder, unless
 * HTCondor is going to. Node 0's own get the name NAME.node0. */
void handover_send_versions(const struct local *local, const struct strvec *own,
                            const struct strvec *others, struct error *error);

#endif
