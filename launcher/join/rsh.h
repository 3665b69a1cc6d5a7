/* The way in through a contact file: the head starts the other nodes itself, and hands each a
 * ticket on its standard input. */
#ifndef JOIN_RSH_H
#define JOIN_RSH_H

#include "head/job.h"

/* Reads the file and creates the head's members. */
struct remotes *remotes_create(struct head *head, const char *contact_file, struct error *error);
void remotes_destroy(struct remotes *remotes);

/* Whether this process is node 0 itself, and whether there are other nodes to start. */
bool remotes_leave_node_0(const struct remotes *remotes);
bool remotes_are_imagined(const struct remotes *remotes);

int remotes_start(struct remotes *remotes, struct error *error);

/* Once node 0 has joined: gives imagined members their identities. */
void remotes_imagine(const struct remotes *remotes);

#endif
