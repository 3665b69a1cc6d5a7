/* All that a node needs which the head has started itself: a remote shell brings along neither the
 * job's environment nor its arguments. */
#ifndef JOIN_RSH_BOOTSTRAP_H
#define JOIN_RSH_BOOTSTRAP_H

#include "condor/contact.h"
#include "node/node.h"

/* Returns a descriptor from which the ticket can be read. */
int ticket_issue(const struct node *head, const struct invitation *invitation,
                 const struct contact *contact, struct error *error);

/* The role of such a node: reads a ticket from standard input, and serves. Returns the status. */
int ticket_redeem(const struct strvec *own_env);

#endif
