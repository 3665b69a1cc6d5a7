/* The table of features. */
#include "ranks/features.h"

/* The last copies the variables that the others have set. */
static const struct feature *const FEATURES[] = {&feature_placement, &feature_custom_resources,
                                                 &feature_container, NULL};

int features_check(const struct step_context *step, struct error *error)
{
    for (const struct feature *const *feature = FEATURES; *feature; feature++)
        if ((*feature)->check && (*feature)->check(step, error) < 0)
            return -1;
    return 0;
}

void features_set_env(const struct rank_context *rank, struct strvec *env)
{
    for (const struct feature *const *feature = FEATURES; *feature; feature++)
        if ((*feature)->set_env)
            (*feature)->set_env(rank, env);
}

int features_before_exec(const struct rank_context *rank, struct error *error)
{
    for (const struct feature *const *feature = FEATURES; *feature; feature++)
        if ((*feature)->before_exec && (*feature)->before_exec(rank, error) < 0)
            return -1;
    return 0;
}
