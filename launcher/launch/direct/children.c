/* The head hears of the end of every process that it has placed here, even one that never began. */
#include "launch/direct/children.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "launch/direct/world.h"

struct child_process {
    struct spawned_process spawned;
    int node;
    int world;
    bool is_awaited; /* by its parent, until its MPI_Init */
    bool is_in_mpi;
};

static void finish(struct child_process *child)
{
    const struct step_context *step = child->spawned.all->step;
    AUTO_WIRE struct wire body = {0};
    wire_int(&body, &child->world);
    wire_int(&body, &child->node);
    link_send(step->head, MSG_SPAWNED_END, step->id, &body);
    spawned_remove(&child->spawned);
}

static void on_end(void *data)
{
    struct child_process *child = data;
    struct error error;
    error_set_status(&error, 1,
                     "spawned process %d exited without MPI_Init, while its parent waits for it; "
                     "see its output",
                     child->spawned.order.rank);
    if (spawned_judge(&child->spawned, (struct rank_end){child->is_in_mpi}) && child->is_awaited)
        ranks_fail(child->spawned.all->ranks, CAUSE_RANK_EXIT, &error);
    finish(child);
}

void children_init(struct children *children, const struct step_context *step, struct ranks *ranks,
                   const struct direct_part *part, int shared_folder)
{
    *children = (struct children){{step, ranks, shared_folder, on_end}, part};
    spawned_init(&children->all);
}

/* The parent's variables come first, since some of them describe the parent's node. */
static void list_changes(const struct children *children, const struct world *world,
                         const struct program *program, struct spawn_order *order)
{
    const struct direct_part *part = children->part;
    strvec_extend(&order->env_changes, &program->exports);
    mpi_direct_export(MPI_PROTOCOL_PMIX,
                      &(struct mpi_rank){.number = order->rank,
                                         .job_size = order->size,
                                         .universe_size = part->universe_size,
                                         .host_count = part->host_count,
                                         .host = world_ranks(world, part->host_nodes),
                                         .key = part->key,
                                         .directory = order->directory,
                                         .argv = &order->argv},
                      &order->env_changes);
}

static void start(struct children *children, const struct world *world, int rank,
                  const struct strvec *of_server)
{
    const struct program *program = &world->programs.items[programs_find(&world->programs, rank)];
    struct ranks *ranks = children->all.ranks;
    struct child_process *child = xcalloc(1, sizeof *child);
    struct spawn_order *order = &child->spawned.order;
    *child = (struct child_process){
        {.order = {.directory = program_directory(program, children->all.step->directory),
                   rank,
                   world_size(world),
                   .may_share = true}},
        children->part->node,
        world->number,
        world->uses_mpi};
    strvec_extend(&order->argv, &program->argv);
    list_changes(children, world, program, order);
    strvec_extend(&order->env_changes, of_server);
    spawned_add(&children->all, &child->spawned);
    struct error error = {0};
    if (!ranks_state(ranks)->stopping && spawned_start(&child->spawned, &error) > 0)
        return;
    if (error.status)
        ranks_fail(ranks, CAUSE_CERTAIN, &error);
    finish(child);
}

bool children_start(struct children *children, struct wire *body)
{
    AUTO(world_release) struct world world = {0};
    world_wire(body, &world);
    if (body->failed || !world.origin || world.programs.count == 0)
        return false;
    programs_move(&world.programs, world.origin, children->all.step->local->identity.directory);
    const struct rank_range own = world_ranks(&world, (struct rank_range){children->part->node, 1});
    for (int rank = own.first; rank < own.first + own.count && !body->failed; rank++) {
        AUTO_STRVEC struct strvec variables = {0};
        wire_strvec(body, &variables);
        start(children, &world, rank, &variables);
    }
    return wire_done(body);
}

static void fail_for_abort(struct child_process *child, int code)
{
    struct error error;
    const bool may_follow_peer =
        mpi_direct_describe_abort(MPI_PROTOCOL_PMIX, child->spawned.order.rank, code, &error);
    error_set_status(&error, error.status, "spawned %s", error.text);
    if (child->spawned.is_blameless)
        return;
    child->spawned.is_blameless = true;
    ranks_fail(child->spawned.all->ranks, may_follow_peer ? CAUSE_LOST_PEER : CAUSE_RANK_EXIT,
               &error);
}

void children_take_news(const struct children *children, const struct rank_news *news)
{
    for (struct spawned_process *next = LIST_FIRST(&children->all.list); next;
         next = LIST_NEXT(next, link)) {
        struct child_process *child = (struct child_process *)next;
        if (child->world != news->world || next->order.rank != news->rank)
            continue;
        child->is_awaited = false;
        child->is_in_mpi = news->event == RANK_INITIALIZES;
        if (news->event == RANK_ABORTS)
            fail_for_abort(child, news->code);
    }
}
