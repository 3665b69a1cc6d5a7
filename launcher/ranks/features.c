/* The table of features. */
#include "ranks/features.h"

/* The last copies the variables that the others have set. */
static const struct feature *const FEATURES[] = {
    &feature_watch,     &feature_placement, &feature_custom_resources,
    &feature_host_name, &feature_container, NULL};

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

void features_note_start(const struct rank_context *rank, struct process *process)
{
    for (const struct feature *const *feature = FEATURES; *feature; feature++)
        if ((*feature)->started)
            (*feature)->started(rank, process);
}

void features_note_end(const struct rank_context *rank, const struct process *process)
{
    for (const struct feature *const *feature = FEATURES; *feature; feature++)
        if ((*feature)->ended)
            (*feature)->ended(rank, process);
}

void features_release(const struct rank_context *rank, struct process *process)
{
    for (const struct feature *const *feature = FEATURES; *feature; feature++)
        if ((*feature)->released && process->pid > 0)
            (*feature)->released(rank, process);
    process_release(process);
}
