/* Small questions about strings. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdbool.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Either may be NULL, which equals only NULL. */
bool text_equal(const char *a, const char *b);

/* What follows `prefix` in `text`, or NULL if `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);

/* Cuts white space off both ends, in place, and returns the new start. */
char *text_trim(char *text);

/* True if all of `text` is a decimal number from `min` to `max`; only then is *value set. */
bool text_to_int(const char *text, int min, int max, int *value);

/* The same for seconds above 0, written as 90, 90s, 30m, 2h, 1d, 1:30, 1:30:00 or 2-00:00:00. */
bool text_to_seconds(const char *text, int *seconds);

/* The same for a signal's number, or its name with or without "SIG". */
bool text_to_signal(const char *text, int *signal);

/* Whether `text` matches one of the shell `patterns`, which are separated by "|". */
bool text_matches(const char *text, const char *patterns);

/* `text` with its control characters written as in C. The caller frees it. */
char *text_escape(const char *text);

void text_replace_byte(char *text, char old, char new);

/* "s" unless `count` is 1. */
const char *plural(long count);

#endif
