/* Makes a sandbox's inputs lead to the job's directory, where no mount can cover the sandbox.
 *
 * --setup or a wrapper script may have stored the sandbox's path, as `pip install -e` does. A rank
 * that follows it would read an input as it arrived, and miss the job's changes. So while the job
 * runs, each input at the top changes places with a link to the job's own. */
#ifndef FILES_FORWARD_H
#define FILES_FORWARD_H

#include "local/local.h"

/* In the current directory. It holds the inputs, and afterwards the links. */
#define FORWARD_FOLDER ".htmpirun-inputs"

/* Pushes the names that now lead to `directory`. What was `made` on this node stays. */
int forward_begin(const struct local *local, const struct strvec *made, const char *directory,
                  struct strvec *names, struct error *error);

/* Puts those inputs back, and empties the list. */
void forward_end(struct strvec *names);

/* Whether the first name in `path` is one that is, or was, such a link. */
bool forward_covers(const char *path);

#endif
