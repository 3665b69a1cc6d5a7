/* --resource TAG=VARIABLE: the feature that deals a slot's custom resources to its ranks. */
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "ranks/features.h"

static void list_ids(const struct step_context *step, const char *option, struct strvec *ids)
{
    AUTO_FREE char *tag = xstrndup(option, strcspn(option, "="));
    const char *list = slot_assigned(&step->local->slot, tag);
    list = list ? list : job_env_assigned(&step->env, tag);
    strvec_split(ids, list ? list : "", ", ");
}

static int check_slot(const struct step_context *step, struct error *error)
{
    for (size_t i = 0; i < step->options.resources.count; i++) {
        const char *option = step->options.resources.items[i];
        const int length = (int)strcspn(option, "=");
        AUTO_STRVEC struct strvec ids = {0};
        list_ids(step, option, &ids);
        if (ids.count == 0)
            return error_set_status(error, STATUS_USAGE,
                                    "--resource %s: this slot has no Assigned%.*s; check the tag, "
                                    "and ask for some with request_%.*s",
                                    option, length, option, length, option);
    }
    return 0;
}

/* As GPUs are dealt: several to a rank where ranks are fewer, and shared where they are more. */
static void deal(const struct rank_context *rank, struct strvec *env)
{
    const struct strvec *options = &rank->step->options.resources;
    const size_t position = (size_t)rank->plan->local_rank;
    const size_t ranks = rank->local_count;
    for (size_t o = 0; o < options->count; o++) {
        AUTO_STRVEC struct strvec ids = {0};
        AUTO_STRVEC struct strvec own = {0};
        list_ids(rank->step, options->items[o], &ids);
        const size_t first = position * ids.count / ranks;
        for (size_t i = first; i == first || i < (position + 1) * ids.count / ranks; i++)
            strvec_push(&own, ids.items[i]);
        AUTO_FREE char *list = strvec_join(&own, ",");
        env_set(env, strchr(options->items[o], '=') + 1, list);
    }
}

const struct feature feature_custom_resources = {.check = check_slot, .set_env = deal};
