/* As with a rank, the stand-in is released only after a success. A failure goes to the head,
 * which then has it released. */
#include "launch/mpirun/stand_ins.h"

#include "base/alloc.h"
#include "launch/mpirun/mpirun.h"

struct stand_in {
    struct spawned_process spawned;
    struct link *link;
    struct message request;
};

static void dismiss(struct stand_in *stand_in, int status)
{
    link_reply_error(stand_in->link, &stand_in->request, &(struct error){status});
    link_destroy(stand_in->link);
    spawned_remove(&stand_in->spawned);
}

static void tell_head(const struct spawned *all, int change)
{
    link_send_int(all->step->head, MSG_SPAWNED_RUN, all->step->id, change);
}

static void on_end(void *data)
{
    struct stand_in *stand_in = data;
    const bool goes_on =
        spawned_judge(&stand_in->spawned, (struct rank_end){.has_lost_runtime = !stand_in->link});
    tell_head(stand_in->spawned.all, -1);
    if (goes_on)
        dismiss(stand_in, 0);
}

void stand_ins_init(struct spawned *all, const struct step_context *step, struct ranks *ranks,
                    int shared_folder)
{
    *all = (struct spawned){step, ranks, shared_folder, on_end};
    spawned_init(all);
}

void stand_ins_dismiss(const struct spawned *all, int status)
{
    for (struct spawned_process *next = LIST_FIRST(&all->list), *last; (last = next);) {
        next = LIST_NEXT(last, link);
        if (last->process.pid && !process_is_running(&last->process))
            dismiss((struct stand_in *)last, status);
    }
}

/* mpirun is ending the job, which the ranks' own proxies report. */
static void on_stand_in_gone(void *data, const char *why)
{
    struct stand_in *stand_in = data;
    (void)why;
    link_destroy(stand_in->link);
    stand_in->link = NULL;
}

bool stand_ins_accept(struct spawned *all, struct channel *channel, const struct message *message)
{
    static const struct link_handler handler = {.closed = on_stand_in_gone};
    struct stand_in *stand_in = xcalloc(1, sizeof *stand_in);
    struct spawn_order *order = &stand_in->spawned.order;
    stand_in->request = *message;
    spawned_add(all, &stand_in->spawned);
    spawn_order_wire(message->body, order);
    if (!wire_done(message->body) || order->argv.count == 0) {
        spawned_remove(&stand_in->spawned);
        return false;
    }
    stand_in->link = link_create(channel, 0, &handler, stand_in);
    if (ranks_state(all->ranks)->stopping)
        return true;
    struct error error = {0};
    const int result = spawned_start(&stand_in->spawned, &error);
    if (result < 0)
        ranks_fail(all->ranks, CAUSE_CERTAIN, &error);
    else if (result == 0)
        dismiss(stand_in, SPAWN_DECLINED);
    else
        tell_head(all, 1);
    return true;
}

void stand_ins_release(struct spawned *all)
{
    for (struct spawned_process *next = LIST_FIRST(&all->list); next; next = LIST_NEXT(next, link))
        link_destroy(((struct stand_in *)next)->link);
    spawned_release(all);
}
