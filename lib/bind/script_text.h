/* What the text of a script says about one of its variables. */
#ifndef BIND_SCRIPT_TEXT_H
#define BIND_SCRIPT_TEXT_H

#include <stdbool.h>

/* Whether the script assigns the variable, and never reads the value that it started with. */
bool script_text_replaces(const char *script, const char *name);

#endif
