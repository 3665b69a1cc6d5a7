/* As with a rank, the stand-in is released only after a success. A failure goes to the head,
 * which then has it released. */
#include "launch/mpirun/spawned.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/family.h"
#include "base/limits.h"
#include "launch/mpi_node.h"
#include "launch/mpirun/mpirun.h"
#include "launch/mpirun/places.h"
#include "ranks/program.h"

struct offspring {
    struct spawned *all;
    struct spawn_order order;
    struct link *link;
    struct message request;
    struct command command;
    struct rank_context context;
    struct process process;
    bool is_blameless; /* it was well when it was told to stop */
    LIST_ENTRY(offspring) siblings;
};

struct spawned {
    const struct step_context *step;
    struct ranks *ranks;
    int shared_folder;
    struct places places;
    LIST_HEAD(, offspring) list;
    size_t count;
};

void spawn_order_wire(struct wire *wire, struct spawn_order *order)
{
    wire_strvec(wire, &order->argv);
    wire_strvec(wire, &order->env_changes);
    wire_string(wire, &order->directory);
    wire_range(wire, &order->rank, 0, MAX_RANKS);
    wire_range(wire, &order->size, 0, MAX_RANKS);
    wire_bool(wire, &order->may_share);
}

void spawn_order_release(struct spawn_order *order)
{
    strvec_release(&order->argv);
    strvec_release(&order->env_changes);
    free(order->directory);
}

static void remove_offspring(struct offspring *offspring)
{
    if (offspring->process.pid)
        family_kill(FAMILY_OF(&offspring->process));
    features_release(&offspring->context, &offspring->process);
    if (offspring->context.plan)
        places_leave(&offspring->all->places, offspring->context.index);
    link_destroy(offspring->link);
    spawn_order_release(&offspring->order);
    free(offspring->command.path);
    free(offspring->command.directory);
    LIST_REMOVE(offspring, siblings);
    offspring->all->count--;
    free(offspring);
}

static void release(struct offspring *offspring, int status)
{
    link_reply_error(offspring->link, &offspring->request, &(struct error){status});
    remove_offspring(offspring);
}

static void tell_head(const struct spawned *all, int change)
{
    link_send_int(all->step->head, MSG_SPAWNED_RUN, all->step->id, change);
}

static void on_end(void *data)
{
    struct offspring *offspring = data;
    struct spawned *all = offspring->all;
    const int wait_status = offspring->process.wait_status;
    features_note_end(&offspring->context, &offspring->process);
    AUTO_FREE char *name = xformat("spawned process %d", offspring->order.rank);
    const bool is_harmless =
        wait_status == 0 || offspring->is_blameless ||
        ranks_fail_other(all->ranks, name, &offspring->command, wait_status, !offspring->link);
    const bool goes_on = is_harmless && !ranks_state(all->ranks)->stopping;
    forwarder_drain(ranks_forwarder(all->ranks));
    tell_head(all, -1);
    if (goes_on)
        release(offspring, 0);
}

void spawned_release(struct spawned *spawned, int status)
{
    for (struct offspring *next = LIST_FIRST(&spawned->list), *last; (last = next);) {
        next = LIST_NEXT(last, siblings);
        if (last->process.pid && !process_is_running(&last->process))
            release(last, status);
    }
}

/* mpirun is ending the job, which the ranks' own proxies report. */
static void on_stand_in_gone(void *data, const char *why)
{
    struct offspring *offspring = data;
    (void)why;
    link_destroy(offspring->link);
    offspring->link = NULL;
}

static int before_exec(const void *context, struct error *error)
{
    return features_before_exec(context, error);
}

static int start(struct offspring *offspring, struct error *error)
{
    const struct spawned *all = offspring->all;
    const struct step_context *step = all->step;
    const struct spawn_order *order = &offspring->order;
    const char *origin = step->local->identity.directory;
    struct command *command = &offspring->command;
    AUTO_STRVEC struct strvec env = {0};
    step_context_compose_env(step, &order->env_changes, &env);
    command->argv = &order->argv;
    command->directory = order->directory[0] == '/' ? xstrdup(order->directory)
                                                    : xformat("%s%s", origin, order->directory + 1);
    command->path = program_find(order->argv.items[0],
                                 &(struct program_search){command->directory, origin, &env}, error);
    if (!command->path ||
        ranks_reserve_descriptors(all->count + step->assignment.plan.count, 6, error) < 0)
        return -1;
    features_set_env(&offspring->context, &env);
    const struct child child = {
        .path = command->path,
        .argv = command->argv,
        .env = &env,
        .directory = command->directory,
        .streams = {-1, -1, -1},
        .inherited_fd = all->shared_folder,
        .inherited_as = SHARED_FOLDER_FD,
        .limits = &step->limits,
        .prepare = before_exec,
        .data = &offspring->context,
    };
    if (forwarder_start(ranks_forwarder(all->ranks), OUTPUT_OF_SPAWNED, &offspring->process, &child,
                        error) < 0)
        return -1;
    features_note_start(&offspring->context, &offspring->process);
    tell_head(all, 1);
    return 0;
}

static int place_and_start(struct offspring *offspring, struct error *error)
{
    struct spawned *all = offspring->all;
    const struct spawn_order *order = &offspring->order;
    size_t index = 0;
    if (all->places.plan.count == 0 && places_plan(&all->places, all->step, error) < 0)
        return -1;
    if (!places_take(&all->places, order->may_share, &index)) {
        release(offspring, SPAWN_DECLINED);
        return 0;
    }
    offspring->context = (struct rank_context){all->step,
                                               &all->places.plan.ranks[index],
                                               index,
                                               order->rank,
                                               order->size,
                                               all->places.plan.count,
                                               &offspring->command,
                                               .is_spawned = true};
    return start(offspring, error);
}

bool spawned_accept(struct spawned *spawned, struct channel *channel, const struct message *message)
{
    static const struct link_handler handler = {.closed = on_stand_in_gone};
    struct offspring *offspring = xcalloc(1, sizeof *offspring);
    *offspring =
        (struct offspring){spawned, .request = *message,
                           .process = {spawned->step->local->loop, on_end, .data = offspring}};
    LIST_INSERT_HEAD(&spawned->list, offspring, siblings);
    spawned->count++;
    spawn_order_wire(message->body, &offspring->order);
    if (!wire_done(message->body) || offspring->order.argv.count == 0 ||
        !*offspring->order.directory) {
        remove_offspring(offspring);
        return false;
    }
    offspring->link = link_create(channel, 0, &handler, offspring);
    struct error error = {0};
    if (!ranks_state(spawned->ranks)->stopping && place_and_start(offspring, &error) < 0)
        ranks_fail(spawned->ranks, CAUSE_CERTAIN, &error);
    return true;
}

static void pass_signal(void *data, struct signal_notice notice)
{
    const struct spawned *spawned = data;
    for (struct offspring *next = LIST_FIRST(&spawned->list); next;
         next = LIST_NEXT(next, siblings)) {
        next->is_blameless |= notice.stops && ranks_process_is_well(&next->process);
        if (next->process.pid)
            family_signal(FAMILY_OF(&next->process), notice.signal, NULL);
    }
}

struct spawned *spawned_create(const struct step_context *step, struct ranks *ranks,
                               int shared_folder)
{
    struct spawned *spawned = xcalloc(1, sizeof *spawned);
    *spawned = (struct spawned){step, ranks, shared_folder};
    ranks_on_signal(ranks, pass_signal, spawned);
    return spawned;
}

void spawned_destroy(struct spawned *spawned)
{
    if (!spawned)
        return;
    for (struct offspring *next = LIST_FIRST(&spawned->list), *last; (last = next);) {
        next = LIST_NEXT(last, siblings);
        remove_offspring(last);
    }
    ranks_on_signal(spawned->ranks, NULL, NULL);
    places_release(&spawned->places);
    free(spawned);
}
