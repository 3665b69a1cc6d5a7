/* Putting a process where its plan says. */
#ifndef BIND_BINDING_H
#define BIND_BINDING_H

#include "place/plan.h"

/* Sets the caller's CPU mask and reads it back, then sets its memory policy. A mask that does not
 * hold is a failure; a policy that the kernel refuses is not. */
int binding_apply(const struct rank_plan *rank, struct error *error);

/* Pushes a note if binding_apply() will have to go without this rank's memory policy. */
void binding_check_memory(const struct rank_plan *rank, struct strvec *notes);

/* Sets the thread counts in `env` to agree with the rank's mask, and with `bind` also OMP_PLACES
 * and OMP_PROC_BIND. Leaves alone the variables that are in `user_env`. */
void binding_export_threads(const struct rank_plan *rank, bool bind, const struct strvec *user_env,
                            struct strvec *env);

/* Whether `user_env` says where threads run, so that nothing is left to guess. */
bool binding_is_users(const struct strvec *user_env);

/* A shell that sets a variable to the value that it had leaves no trace, so a count that the user
 * sets could not be told from an equal one of the starter's. This changes, in the `env` with which
 * the shell starts, those of the starter's counts that its `script` seems to set. */
void binding_mark_presets(struct strvec *env, const struct strvec *user_env, const char *script);

/* The note for a count of the starter's that the ranks' own replaces, or NULL. The caller frees it.
 */
char *binding_note_preset(const struct plan_node *node, const struct strvec *user_env,
                          const struct strvec *env);

/* The warning for a thread count in `user_env` that oversubscribes the node, or NULL. The caller
 * frees it. */
char *binding_warn_threads(const struct plan_node *node, const struct strvec *user_env);

#endif
