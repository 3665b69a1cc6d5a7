/* Everything gets SIGTERM at once, and one grace. */
#include "head/script_end.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

enum { MOST_NAMES = 8 };

struct sweep {
    struct strvec *names;
    bool *is_due; /* by node */
    double cpu_seconds;
};

static bool on_swept(void *data, const struct message *reply)
{
    struct sweep *sweep = data;
    AUTO_STRVEC struct strvec names = {0};
    uint64_t cpu_ms = 0;
    wire_strvec(reply->body, &names);
    wire_u64(reply->body, &cpu_ms);
    for (size_t i = 0; i < names.count; i++)
        strvec_push_unique(sweep->names, names.items[i]);
    sweep->cpu_seconds += (double)cpu_ms / 1000;
    sweep->is_due[reply->sender] = false;
    return wire_done(reply->body);
}

/* A node that falls silent is dropped in time, and then has no link. */
double script_end_services(struct script *script, struct step_queue *steps,
                           const struct nodes *nodes, struct strvec *names)
{
    struct loop *loop = nodes_join(nodes)->local->loop;
    const struct stop stop = stop_for_signal(SIGNAL_TERMINATE);
    AUTO_FREE bool *is_due = xcalloc(nodes_count(nodes), sizeof *is_due);
    struct sweep sweep = {names, is_due};
    step_queue_name_unfinished(steps, names);
    step_queue_dismiss_visitors(steps);
    step_queue_close(steps, &stop);
    for (size_t i = 0; i < nodes_count(nodes); i++) {
        is_due[i] = true;
        link_ask(nodes_get(nodes, i)->link, MSG_SWEEP, WHOLE_JOB, NULL, on_swept, &sweep);
    }
    script_end_leftovers(script, names);
    for (size_t i = 0; i < nodes_count(nodes); i++)
        while (is_due[i] && nodes_get(nodes, i)->link)
            loop_step(loop, NEVER);
    return sweep.cpu_seconds;
}

char *script_end_describe(const struct strvec *names)
{
    const struct strvec first = {names->items, MIN(names->count, MOST_NAMES)};
    AUTO_FREE char *list = strvec_join(&first, ", ");
    AUTO_FREE char *more = xformat(" and %zu more", names->count - first.count);
    return xformat("the script is over, so what it left running was ended: %s%s", list,
                   names->count > first.count ? more : "");
}
