/* How the nodes of a parallel job find the head: it leaves an invitation in the job's spool on the
 * access point, and they fetch it, all through Chirp. */
#ifndef JOIN_CHIRP_H
#define JOIN_CHIRP_H

#include "node/node.h"

struct meeting;

/* Talks to nobody yet. */
struct meeting *meeting_create(struct node *node);
void meeting_destroy(struct meeting *meeting);

/* For the head. The invitation is withdrawn once all have come, or else replaced by the reason why
 * the job is off. */
int meeting_invite(struct meeting *meeting, struct invitation *invitation, struct error *error);
void meeting_withdraw(struct meeting *meeting);
void meeting_cancel(struct meeting *meeting, const struct error *why);

/* Fails with what a node that could not reach the head has left, if one has. */
int meeting_check_trouble(struct meeting *meeting, struct error *error);

/* For the other nodes: joins the job and serves it. Returns its status. */
int meeting_attend(struct meeting *meeting, int node_count);

/* For the head, once the other nodes have exited: waits, as well as can be told, until HTCondor has
 * their output, or until *interrupted. */
void meeting_await_output(struct meeting *meeting, const bool *interrupted);

/* Writes to the job's event log, if it can. */
void meeting_log(struct meeting *meeting, const char *text);

#endif
