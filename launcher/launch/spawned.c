/* They are started much as ranks/ranks.c starts ranks. */
#include "launch/spawned.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/family.h"
#include "base/file.h"
#include "base/limits.h"
#include "launch/mpi_node.h"
#include "ranks/program.h"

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

static void pass_signal(void *data, struct signal_notice notice)
{
    const struct spawned *all = data;
    for (struct spawned_process *next = LIST_FIRST(&all->list); next;
         next = LIST_NEXT(next, link)) {
        next->is_blameless |= notice.stops && ranks_process_is_well(&next->process);
        if (next->process.pid)
            family_signal(FAMILY_OF(&next->process), notice.signal, NULL);
    }
}

void spawned_init(struct spawned *all)
{
    ranks_on_signal(all->ranks, pass_signal, all);
}

void spawned_add(struct spawned *all, struct spawned_process *process)
{
    process->all = all;
    process->process = (struct process){all->step->local->loop, all->ended, .data = process};
    LIST_INSERT_HEAD(&all->list, process, link);
    all->count++;
}

static int find_command(struct spawned_process *process, const struct strvec *env,
                        struct error *error)
{
    const struct spawn_order *order = &process->order;
    const char *origin = process->all->step->local->identity.directory;
    struct command *command = &process->command;
    command->argv = &order->argv;
    if (!*order->directory)
        return error_set(error,
                         "cannot enter the directory of spawned process %d; a spawn's wdir must "
                         "exist on every node",
                         order->rank);
    command->directory = order->directory[0] == '/' ? xstrdup(order->directory)
                                                    : xformat("%s%s", origin, order->directory + 1);
    if (!file_exists("%s/.", command->directory))
        return error_set(error, "cannot enter %s: %s; a spawn's wdir must exist on every node",
                         command->directory, strerror(errno));
    command->path = program_find(order->argv.items[0],
                                 &(struct program_search){command->directory, origin, env}, error);
    return command->path ? 0 : -1;
}

static int before_exec(const void *context, struct error *error)
{
    return features_before_exec(context, error);
}

static int start_placed(struct spawned_process *process, struct error *error)
{
    const struct spawned *all = process->all;
    const struct step_context *step = all->step;
    AUTO_STRVEC struct strvec env = {0};
    step_context_compose_env(step, &process->order.env_changes, &env);
    if (find_command(process, &env, error) < 0 ||
        ranks_reserve_descriptors(all->count + step->assignment.plan.count, 6, error) < 0)
        return -1;
    features_set_env(&process->context, &env);
    const struct child child = {
        .path = process->command.path,
        .argv = process->command.argv,
        .env = &env,
        .directory = process->command.directory,
        .streams = {-1, -1, -1},
        .inherited_fd = all->shared_folder,
        .inherited_as = SHARED_FOLDER_FD,
        .limits = &step->limits,
        .prepare = before_exec,
        .data = &process->context,
    };
    if (forwarder_start(ranks_forwarder(all->ranks), OUTPUT_OF_SPAWNED, &process->process, &child,
                        error) < 0)
        return -1;
    features_note_start(&process->context, &process->process);
    return 1;
}

int spawned_start(struct spawned_process *process, struct error *error)
{
    struct spawned *all = process->all;
    const struct spawn_order *order = &process->order;
    size_t index = 0;
    if (all->places.plan.count == 0 && places_plan(&all->places, all->step, error) < 0)
        return -1;
    if (!places_take(&all->places, order->may_share, &index))
        return 0;
    process->context = (struct rank_context){all->step,
                                             &all->places.plan.ranks[index],
                                             index,
                                             order->rank,
                                             order->size,
                                             all->places.plan.count,
                                             &process->command,
                                             .is_spawned = true};
    return start_placed(process, error);
}

bool spawned_judge(struct spawned_process *process, struct rank_end end)
{
    struct ranks *ranks = process->all->ranks;
    const int wait_status = process->process.wait_status;
    features_note_end(&process->context, &process->process);
    AUTO_FREE char *name = xformat("spawned process %d", process->order.rank);
    const bool is_harmless =
        (wait_status == 0 && !end.is_unfinalized) || process->is_blameless ||
        ranks_fail_other(ranks, name, &process->command, wait_status, end.has_lost_runtime);
    forwarder_drain(ranks_forwarder(ranks));
    return is_harmless && !ranks_state(ranks)->stopping;
}

void spawned_remove(struct spawned_process *process)
{
    if (process->process.pid)
        family_kill(FAMILY_OF(&process->process));
    features_release(&process->context, &process->process);
    if (process->context.plan)
        places_leave(&process->all->places, process->context.index);
    spawn_order_release(&process->order);
    free(process->command.path);
    free(process->command.directory);
    LIST_REMOVE(process, link);
    process->all->count--;
    free(process);
}

void spawned_release(struct spawned *all)
{
    for (struct spawned_process *next = LIST_FIRST(&all->list), *last; (last = next);) {
        next = LIST_NEXT(last, link);
        spawned_remove(last);
    }
    if (all->ranks)
        ranks_on_signal(all->ranks, NULL, NULL);
    places_release(&all->places);
}
