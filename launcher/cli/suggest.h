/* What a user who wrote something unknown probably meant. */
#ifndef CLI_SUGGEST_H
#define CLI_SUGGEST_H

#include "cli/typed_option.h"

/* If it is an option of srun, complains with what to write instead, and returns true. */
bool suggest_for_srun(struct typed_option *option);

/* Complains of an unknown option. Returns whether it could tell which values the option had. */
bool suggest_option(struct typed_option *option);

/* Pushes a warning for each HTMPI_ variable that is nearly an option's. It is no error, since the
 * name may be a module file's, or meant for another release on the same pool. */
void suggest_variables(const struct strvec *env, struct strvec *warnings);

#endif
