/* The launcher's own lines on standard error. */
#ifndef CLI_SAY_H
#define CLI_SAY_H

#include "base/strbuf.h"

/* Appends "htmpirun: ", the text with its control characters escaped, and a newline. */
void say_into(struct strbuf *line, const char *text);

/* For a process that has no loop, or no longer: writes the error's text, if it has any, as such a
 * line, and returns its status. */
int say_error(const struct error *error);

#endif
