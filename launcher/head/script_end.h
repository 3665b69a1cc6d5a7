/* The end of a script, which may have left services running: steps in the background, processes of
 * its own, and daemons that ranks or the remote shell have started. They all end with it, one line
 * names them, and the script's status stands. */
#ifndef HEAD_SCRIPT_END_H
#define HEAD_SCRIPT_END_H

#include "head/script.h"
#include "head/step_queue.h"

/* Runs the loop until all of that is gone, but for the steps, which are only told to stop.
 * Pushes a name for each thing that it has ended, and
 * returns the CPU seconds that the daemons have used since their steps. */
double script_end_services(struct script *script, struct step_queue *steps,
                           const struct nodes *nodes, struct strvec *names);

/* The line about them. The caller frees it. */
char *script_end_describe(const struct strvec *names);

#endif
