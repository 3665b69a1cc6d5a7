/* Showing a step's plan, as its options ask. */
#ifndef HEAD_STEP_REPORT_H
#define HEAD_STEP_REPORT_H

#include "head/output.h"

/* Writes the picture and the rankfile. It may block, since either may be a FIFO. */
int step_report_save(const struct launch_step *step, const struct step_order *order,
                     struct error *error);

/* Prints the plan, or else only the warnings. */
void step_report_print(const struct launch_step *step, const struct strvec *warnings,
                       struct output *output);

#endif
