/* They are looked at now and then, to add up their CPU time and to forget those that have gone. */
#include "node/daemons.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"

static const double LOOK_SECONDS = 5;

static void answer(struct daemons *daemons)
{
    AUTO_WIRE struct wire body = {0};
    wire_strvec(&body, &daemons->names);
    wire_u64(&body, &(uint64_t){(uint64_t)(daemons->cpu_seconds * 1000)});
    link_reply(daemons->head, &daemons->request, &body);
    daemons->request = (struct message){0};
}

static void look(void *data)
{
    struct daemons *daemons = data;
    const bool is_sweeping = daemons->request.type == MSG_SWEEP;
    for (size_t i = daemons->count; i-- > 0;) {
        const struct leftovers *left = ranks_look_at_daemons(node_step_ranks(daemons->steps[i]));
        if (left->count > 0 && !(is_sweeping && clock_now() >= daemons->deadline))
            continue;
        daemons->cpu_seconds += left->cpu_seconds;
        node_step_destroy(daemons->steps[i]);
        daemons->steps[i] = daemons->steps[--daemons->count];
    }
    if (daemons->count > 0)
        timer_start(&daemons->look, is_sweeping ? LEFTOVERS_TICK_SECONDS : LOOK_SECONDS);
    else if (is_sweeping)
        answer(daemons);
}

void daemons_init(struct daemons *daemons, const struct local *local, struct link *head)
{
    *daemons = (struct daemons){local, head, .look = {local->loop, look, daemons}};
}

void daemons_keep(struct daemons *daemons, struct node_step *step)
{
    daemons->steps = xreallocarray(daemons->steps, daemons->count + 1, sizeof(struct node_step *));
    daemons->steps[daemons->count++] = step;
    if (!daemons->look.running)
        timer_start(&daemons->look, LOOK_SECONDS);
}

void daemons_sweep(struct daemons *daemons, const struct message *request)
{
    daemons->request = *request;
    daemons->deadline = clock_now() + daemons->local->options->grace;
    for (size_t i = 0; i < daemons->count; i++) {
        ranks_look_at_daemons(node_step_ranks(daemons->steps[i]));
        ranks_stop_daemons(node_step_ranks(daemons->steps[i]), &daemons->names);
    }
    timer_start(&daemons->look, 0);
}

void daemons_release(struct daemons *daemons)
{
    timer_stop(&daemons->look);
    while (daemons->count > 0)
        node_step_destroy(daemons->steps[--daemons->count]);
    free(daemons->steps);
    strvec_release(&daemons->names);
}
