/* Environments as values: a strvec of "NAME=value". The process's own is not used, but to
 * steer hwloc and the GPU libraries for the length of a call.
 *
 * A list of changes has the same form, but there a bare "NAME" means that NAME is removed. */
#ifndef BASE_ENV_H
#define BASE_ENV_H

#include "base/strbuf.h"
#include "base/strvec.h"

/* NULL if `name` is not set. The result is valid until `name` is changed. */
const char *env_get(const struct strvec *env, const char *name);

/* The same, but an empty value counts as not set. */
const char *env_get_nonempty(const struct strvec *env, const char *name);

/* The name in an entry or a change. The caller frees it. */
char *env_name_of(const char *entry);

void env_set(struct strvec *env, const char *name, const char *value);
void env_setf(struct strvec *env, const char *name, const char *format, ...) PRINTF_LIKE(3);
void env_set_default(struct strvec *env, const char *name, const char *value);
void env_unset(struct strvec *env, const char *name);

/* Puts `directory` first in the colon-separated list `name`. */
void env_prepend_path(struct strvec *env, const char *name, const char *directory);

/* Pushes the entries of a block in which each ends with a NUL, as in /proc/self/environ. */
void env_parse_block(struct strvec *env, const struct strbuf *block);

void env_apply(struct strvec *env, const struct strvec *changes);

/* Pushes the changes that turn `before` into `after`. */
void env_diff(struct strvec *changes, const struct strvec *before, const struct strvec *after);

/* Removes every entry whose name matches the `patterns`, as in text_matches(). */
void env_remove_matching(struct strvec *env, const char *patterns);

/* The variables that a shell changes by itself. */
#define SHELL_VARIABLES "_|PWD|OLDPWD|SHLVL"

#endif
