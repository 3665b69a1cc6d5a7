/* Lets the job's user in from outside the job's own processes, as from condor_ssh_to_job, and
 * answers --status, --stacks and --follow. cli/visitor.h is the other side. */
#ifndef HEAD_VISITORS_H
#define HEAD_VISITORS_H

#include "watch/head/job_watch.h"

struct visitors;

/* Leaves the key and its two links in the private folder. Everything is borrowed. */
struct visitors *visitors_create(const struct local *local, const struct invitation *invitation,
                                 struct job_watch *watch);

/* Takes a MSG_VISIT, as a listener's greeting does; or a MSG_VISIT_STEP that is too early. */
bool visitors_greet(struct visitors *visitors, struct channel *channel,
                    const struct message *message);

/* Accepts NULL. */
void visitors_destroy(struct visitors *visitors);

#endif
