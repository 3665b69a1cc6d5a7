/* The text of --help. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "base/strbuf.h"

void help_write(struct strbuf *help);

#endif
