/* What a user who wrote something unknown probably meant. Errors give STATUS_USAGE. */
#ifndef CLI_SUGGEST_H
#define CLI_SUGGEST_H

#include "base/strvec.h"

/* Always fails. */
int suggest_option(const char *unknown, struct error *error);

/* Pushes a warning for each HTMPI_ variable that is nearly an option's. It is no error, since the
 * name may be a module file's, or meant for another release on the same pool. */
void suggest_variables(const struct strvec *env, struct strvec *warnings);

#endif
