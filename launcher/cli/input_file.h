/* Files that a user names in an option. */
#ifndef CLI_INPUT_FILE_H
#define CLI_INPUT_FILE_H

#include "cli/options.h"

/* A pipe, such as bash's <(...), can be read only once, and /dev/stdin means another file to every
 * child. So this reads each such input to its end, and makes its option name a copy in memory. */
int input_files_capture(struct options *options, struct error *error);

/* Sets the hosts from --hostfile, if that was given. After an error, `*is_foreign` tells whether
 * mpirun might understand what htmpirun does not. */
int input_file_read_hosts(struct options *options, bool *is_foreign, struct error *error);

/* Whether `path`, which may be NULL, names such a copy, which only this host can read. */
bool input_file_is_captured(const char *path);

/* Reads the start of a script or a set-up file, which is all but for a very large one. Refuses
 * Windows' encodings, and for a shell also its line ends, which would go into names and values.
 * Pushes the words of the #! line, if there is one. `option` is for messages. */
int input_file_read_script(const char *option, const char *path, struct strbuf *text,
                           struct strvec *interpreter, struct error *error);

/* Pushes the interpreter that a #! line at the start of `text` names, and its argument. */
void input_file_parse_interpreter(const char *text, struct strvec *interpreter);

/* The names of shells, as for text_matches(). */
#define SHELL_NAMES "sh|bash|dash|ash|ksh|mksh|zsh|csh|tcsh"

#endif
