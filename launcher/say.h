/* The launcher's own lines on standard error. */
#ifndef LAUNCHER_SAY_H
#define LAUNCHER_SAY_H

#include "base/error.h"

/* Writes "htmpirun: ", the text and a newline, in one piece. */
void say(const char *format, ...) PRINTF_LIKE(1);

/* Says the error's text, if it has any, and returns its status. */
int say_error(const struct error *error);

#endif
