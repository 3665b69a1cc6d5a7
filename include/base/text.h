/* Small questions about strings. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdbool.h>

/* Either may be NULL, which equals only NULL. */
bool text_equal(const char *a, const char *b);

/* What follows `prefix` in `text`, or NULL if `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);

/* Cuts white space off both ends, in place, and returns the new start. */
char *text_trim(char *text);

/* True if all of `text` is a decimal number from `min` to `max`; only then is *value set. */
bool text_to_int(const char *text, int min, int max, int *value);

/* "s" unless `count` is 1. */
const char *plural(long count);

#endif
