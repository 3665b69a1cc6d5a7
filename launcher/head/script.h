/* --script: a batch script on the head, whose calls of htmpirun become steps, one at a time. */
#ifndef HEAD_SCRIPT_H
#define HEAD_SCRIPT_H

#include "head/job.h"

/* Leaves the script's status in head->verdict. */
void script_run(struct head *head);

/* Takes a MSG_RUN_STEP, as a listener's greeting does. */
bool script_greet(struct script *script, struct channel *channel, struct wire *body);

/* Both signal the script and all that it has started, and the second begins its grace. They accept
 * NULL. */
void script_signal(struct script *script, struct signal_notice notice);
void script_stop(struct script *script, struct signal_notice notice);

#endif
