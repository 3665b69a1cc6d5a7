/* How a script comes to run this program when it calls htmpirun, mpirun or mpiexec. */
#ifndef HEAD_SCRIPT_PATH_H
#define HEAD_SCRIPT_PATH_H

#include "local/local.h"

/* Makes the links, and changes the `env` with which `argv` is to run the script `text`. */
int script_path_prepare(const struct local *local, const struct strvec *argv, const char *text,
                        struct strvec *env, struct error *error);

#endif
