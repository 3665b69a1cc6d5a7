/* A rough reading of a shell script, enough to see which commands it runs. Nothing is expanded. */
#ifndef NODE_SHELL_TEXT_H
#define NODE_SHELL_TEXT_H

#include "base/strvec.h"

/* Pushes the words of the next simple command, without quotes, and returns the rest of the text; or
 * NULL at its end. Comments, redirections, here-documents and the patterns of `case` yield no
 * words. `depth` counts open parentheses, and starts as 0. */
const char *shell_text_next_command(const char *text, int *depth, struct strvec *words);

#endif
