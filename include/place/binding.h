/* Putting a process where its plan says. */
#ifndef PLACE_BINDING_H
#define PLACE_BINDING_H

#include "place/plan.h"

/* Sets the caller's CPU mask and reads it back, then sets its memory policy. A mask that does not
 * hold is a failure; a policy that the kernel refuses is not. */
int binding_apply(const struct rank_plan *rank, struct error *error);

/* Pushes a note if binding_apply() will have to go without this rank's memory policy. */
void binding_check_memory(const struct rank_plan *rank, struct strvec *notes);

/* Sets the thread counts, OMP_PLACES and OMP_PROC_BIND in `env` to agree with the rank's mask,
 * but leaves alone the variables that are in `user_env`. */
void binding_export_threads(const struct rank_plan *rank, const struct strvec *user_env,
                            struct strvec *env);

/* The warning for a thread count in `user_env` that oversubscribes the node, or NULL. The caller
 * frees it. */
char *binding_warn_threads(const struct plan_node *node, const struct strvec *user_env);

#endif
