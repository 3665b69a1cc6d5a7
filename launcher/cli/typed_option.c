/* An option's values follow it, or its equals sign. */
#include "cli/typed_option.h"

#include <string.h>

#include "base/alloc.h"

char *typed_take(struct typed_option *option, int count, const char *form)
{
    AUTO_STRVEC struct strvec values = {0};
    if (option->attached && count == 0) {
        strvec_pushf(option->complaints, "%s has no value; leave out =%s", option->label,
                     option->attached);
        return NULL;
    }
    if (option->attached && (count == 1 || strchr(option->attached, '=')))
        return xstrdup(option->attached);
    while (!option->attached && (int)values.count < count && *option->next)
        strvec_push(&values, *option->next++);
    if ((int)values.count == count)
        return strvec_join(&values, "=");
    strvec_pushf(option->complaints, "%s needs more; give %s %s", option->label, option->label,
                 form);
    return NULL;
}
