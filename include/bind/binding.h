/* Applying a rank's plan to its process: the CPU mask, the memory policy, and the variables of
 * threading libraries. "The starter" is HTCondor's, which presets those variables to the CPUs of
 * the whole slot. */
#ifndef BIND_BINDING_H
#define BIND_BINDING_H

#include "place/plan.h"

/* Sets the caller's CPU mask and reads it back, then sets its memory policy. A mask that does not
 * hold is a failure; a policy that the kernel refuses is not. */
int binding_apply(const struct rank_plan *rank, struct error *error);

/* Pushes a note if binding_apply() will have to go without this rank's memory policy. */
void binding_check_memory(const struct rank_plan *rank, struct strvec *notes);

/* Where a rank's OpenMP threads may run. */
enum thread_places {
    PLACES_NONE,      /* on any of its CPUs */
    PLACES_BUT_FIRST, /* each on one, except the first, whose CPUs its children inherit */
    PLACES_EACH,
};

/* Sets the thread counts in `env` to the rank's threads. For a pinned rank it also sets OMP_PLACES
 * and OMP_PROC_BIND, if there are `places` or binding_is_users(). Leaves alone the variables that
 * are in `user_env`. */
void binding_export_threads(const struct rank_plan *rank, enum thread_places places,
                            const struct strvec *user_env, struct strvec *env);

/* Whether `user_env` says where threads run, so that nothing is left to guess. */
bool binding_is_users(const struct strvec *user_env);

/* The note that the starter's OMP_NUM_THREADS is replaced by the ranks' own count, or NULL. The
 * caller frees it. */
char *binding_note_preset(const struct plan_node *node, const struct strvec *user_env,
                          const struct strvec *env);

/* The warning for a thread count in `user_env` that oversubscribes the node, or NULL. The caller
 * frees it. */
char *binding_warn_threads(const struct plan_node *node, const struct strvec *user_env);

#endif
