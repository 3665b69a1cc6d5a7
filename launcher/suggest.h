/* What a user who wrote something unknown probably meant. Errors give STATUS_USAGE. */
#ifndef LAUNCHER_SUGGEST_H
#define LAUNCHER_SUGGEST_H

#include "base/strvec.h"

/* Always fails. */
int suggest_option(const char *unknown, struct error *error);

/* Fails for an HTMPI_ variable that is nearly an option's. Others may be meant for another release
 * on the same pool, and pass. */
int suggest_variables(const struct strvec *env, struct error *error);

#endif
