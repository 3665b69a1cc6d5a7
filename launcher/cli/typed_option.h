/* An option as a user has typed it, while it is being read. */
#ifndef CLI_TYPED_OPTION_H
#define CLI_TYPED_OPTION_H

#include "base/strvec.h"

/* Everything is borrowed. */
struct typed_option {
    const char *label;    /* "--map-by" */
    const char *name;     /* the same without dashes */
    const char *attached; /* what follows its equals sign; or NULL */
    char *const *next;    /* the first argument that it has not taken */

    struct strvec *words; /* gets what it stands for, as "name=value" */
    struct strvec *complaints;
    bool maps; /* it counts or places ranks as mpirun does */
};

/* Takes the option's values, and returns them with an equals sign between two. If they are missing
 * it complains, with `form`, and returns NULL. The caller frees the result. */
char *typed_take(struct typed_option *option, int count, const char *form);

#endif
