/* The launcher's own lines on standard error. */
#ifndef LOCAL_LOG_H
#define LOCAL_LOG_H

#include "base/strbuf.h"

/* Appends "htmpirun: ", the text with its control characters escaped, and a newline. */
void say_into(struct strbuf *line, const char *text);

/* Writes such a line, in one piece. */
void say(const char *format, ...) PRINTF_LIKE(1);

/* Says the error's text, if it has any, and returns its status. */
int say_error(const struct error *error);

#endif
