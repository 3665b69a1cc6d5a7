/* The head hears of the end of every process that it has placed here, even one that never began. */
#include "launch/direct/children.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/family.h"
#include "base/proc.h"
#include "base/text.h"
#include "launch/foreign_sockets.h"
#include "launch/mpi_node.h"

struct child_process {
    struct children *all;
    struct strvec argv;
    struct command command;
    struct rank_context context;
    struct process process;
    enum mpi_protocol protocol;
    bool uses_mpi; /* so its parent waits for its MPI_Init, and only for the first */
    bool has_joined;
    bool is_in_mpi;
    int pmix_port;
    struct strbuf
        pmix_client;   /* tells the program that has joined there; empty if none was found */
    bool is_blameless; /* it was well when it was told to stop, or its failure is reported */
    LIST_ENTRY(child_process) link;
};

static void pass_signal(void *data, struct signal_notice notice)
{
    const struct children *children = data;
    for (struct child_process *child = LIST_FIRST(&children->list); child;
         child = LIST_NEXT(child, link)) {
        child->is_blameless |= notice.stops && ranks_process_is_well(&child->process);
        if (child->process.pid)
            family_signal(FAMILY_OF(&child->process), notice.signal, NULL);
    }
}

void children_init(struct children *children)
{
    ranks_on_signal(children->ranks, pass_signal, children);
}

/* Kills what is left of it. */
static void destroy(struct child_process *child)
{
    if (child->process.pid)
        family_kill(FAMILY_OF(&child->process));
    features_release(&child->context, &child->process);
    if (child->context.plan)
        places_leave(&child->all->places, child->context.index);
    strvec_release(&child->argv);
    strbuf_release(&child->pmix_client);
    free(child->command.path);
    free(child->command.directory);
    LIST_REMOVE(child, link);
    child->all->count--;
    free(child);
}

static void finish(struct child_process *child)
{
    const struct children *children = child->all;
    AUTO_WIRE struct wire body = {0};
    wire_int(&body, &child->context.world);
    wire_int(&body, &(int){children->part->node});
    if (child->protocol == MPI_PROTOCOL_PMI)
        pmi_server_dismiss(children->pmi, &child->context);
    link_send(children->step->head, MSG_SPAWNED_END, children->step->id, &body);
    destroy(child);
}

/* What comes before "rank N" in a message. */
static char *name_world(const struct child_process *child)
{
    return xformat("spawned world %d's", child->context.world);
}

static void fail(struct child_process *child, enum cause cause, struct error *about_rank)
{
    AUTO_FREE char *world = name_world(child);
    error_set_status(about_rank, about_rank->status, "%s %s", world, about_rank->text);
    if (!child->is_blameless)
        ranks_fail(child->all->ranks, cause, about_rank);
    child->is_blameless = true;
}

/* Its parent would wait for ever for one that has ended before MPI_Init. */
static void judge(struct child_process *child)
{
    struct ranks *ranks = child->all->ranks;
    const int wait_status = child->process.wait_status;
    const int number = child->context.number;
    AUTO_FREE char *world = name_world(child);
    AUTO_FREE char *name = xformat("%s rank %d", world, number);
    const bool goes_on = (wait_status == 0 && !child->is_in_mpi) ||
                         ranks_fail_other(ranks, name, &child->command, wait_status);
    struct error error;
    error_set_status(
        &error, 1, "rank %d exited without MPI_Init, while its parent waits for it; see its output",
        number);
    if (!goes_on || ranks_state(ranks)->stopping)
        return;
    if (child->uses_mpi && !child->has_joined)
        fail(child, CAUSE_RANK_EXIT, &error);
    else if (child->is_in_mpi && child->protocol == MPI_PROTOCOL_PMI)
        pmi_server_stand_in(child->all->pmi, child->context.world, number);
}

static void on_end(void *data)
{
    struct child_process *child = data;
    features_note_end(&child->context, &child->process);
    if (child->protocol == MPI_PROTOCOL_PMI)
        pmi_server_drain(child->all->pmi, child->context.world, child->context.number);
    if (!child->is_blameless)
        judge(child);
    forwarder_drain(ranks_forwarder(child->all->ranks));
    finish(child);
}

/* A worker of mpi4py.futures is sent the full path of its manager's script, and runs that. Where
 * this node has the directory at another path, the worker has to put that in its place. */
static void redirect_workers(struct strvec *argv, const char *origin, const char *own)
{
    if (argv->count < 3 || text_equal(origin, own) ||
        !text_equal(argv->items[argv->count - 2], "-m") ||
        !text_equal(argv->items[argv->count - 1], "mpi4py.futures.server"))
        return;
    strvec_remove(argv, argv->count - 1);
    strvec_remove(argv, argv->count - 1);
    strvec_pushl(
        argv, "-c",
        "import runpy, sys\n"
        "own, origin, run = sys.argv.pop(), sys.argv.pop(), runpy.run_path\n"
        "def move(path):\n"
        "    return own + path[len(origin):] if (path + '/').startswith(origin) else path\n"
        "def run_own(path, *more, **named):\n"
        "    sys.path[:] = map(move, sys.path)\n"
        "    return run(move(path), *more, **named)\n"
        "runpy.run_path = run_own\n"
        "runpy.run_module('mpi4py.futures.server', run_name='__main__', alter_sys=True)",
        NULL);
    strvec_pushf(argv, "%s/", origin);
    strvec_pushf(argv, "%s/", own);
}

/* `changes` are the parent's variables and the server's. The launcher's come on top, since some of
 * the parent's describe its node. */
static int launch(struct child_process *child, const struct world *world, struct strvec *changes,
                  struct error *error)
{
    struct children *children = child->all;
    const struct step_context *step = children->step;
    const struct direct_part *part = children->part;
    struct places *places = &children->places;
    if ((places->plan.count == 0 &&
         places_plan(places, step, &world->rooms[part->node], error) < 0) ||
        step_context_find_program(step, &child->command, "a spawn's wdir", error) < 0 ||
        ranks_reserve_descriptors(children->count + step->assignment.plan.count, 6, error) < 0)
        return -1;
    child->context.index = places_take(places);
    child->context.plan = &places->plan.ranks[child->context.index];
    child->context.local_count = places->plan.count;
    const struct rank_range shm_nodes = step->assignment.sharing.one_dev_shm
                                            ? part->host_nodes
                                            : (struct rank_range){part->node, 1};
    direct_part_export(
        part, (int)child->protocol, &child->context, &world->programs,
        (struct rank_range[]){world_ranks(world, part->host_nodes), world_ranks(world, shm_nodes)},
        changes);
    AUTO_CLOSE int pmi_fd = child->protocol == MPI_PROTOCOL_PMI
                                ? pmi_server_admit(children->pmi, world->number,
                                                   child->context.number, &child->process, changes)
                                : -1;
    return ranks_start_other(children->ranks, &child->context, &child->process,
                             mpi_node_launch(changes, pmi_fd, children->shared_folder), error);
}

static void start(struct children *children, const struct world *world, int rank,
                  struct wire *variables)
{
    const struct step_context *step = children->step;
    const struct program *program = &world->programs.items[programs_find(&world->programs, rank)];
    struct child_process *child = xcalloc(1, sizeof *child);
    *child = (struct child_process){
        children,
        .command = {&child->argv, .directory = program_directory(program, step->directory)},
        {step, .number = rank, world_size(world), .command = &child->command,
         &children->places.grant, world->number},
        {step->local->loop, on_end, .data = child},
        world->protocol,
        world->uses_mpi,
    };
    LIST_INSERT_HEAD(&children->list, child, link);
    children->count++;
    strvec_extend(&child->argv, &program->argv);
    redirect_workers(&child->argv, world->origin, step->local->identity.directory);

    AUTO_STRVEC struct strvec changes = {0};
    AUTO_STRVEC struct strvec of_server = {0};
    if (variables)
        wire_strvec(variables, &of_server);
    child->pmix_port = foreign_sockets_find_port(&of_server);
    strvec_extend(&changes, &program->exports);
    strvec_extend(&changes, &of_server);
    struct error error = {0};
    if (!ranks_state(children->ranks)->stopping && launch(child, world, &changes, &error) == 0)
        return;
    if (error.status)
        ranks_fail(children->ranks, CAUSE_CERTAIN, &error);
    finish(child);
}

void children_start(struct children *children, struct world *world, struct wire *variables)
{
    const struct rank_range own = world_ranks(world, (struct rank_range){children->part->node, 1});
    programs_move(&world->programs, world->origin, children->step->local->identity.directory);
    for (int rank = own.first; rank < own.first + own.count; rank++)
        start(children, world, rank, variables);
}

/* Under PMIx, one program joins again for each MPI session that follows its last. An exec keeps the
 * process id, but not the random addresses in the auxiliary vector. */
static bool has_other_pmix_client(struct child_process *child)
{
    AUTO_STRBUF struct strbuf last = child->pmix_client;
    struct strbuf *client = &child->pmix_client;
    const pid_t pid = foreign_sockets_hurry(&child->process, child->pmix_port);
    *client = (struct strbuf){0};
    if (!pid)
        return false;
    strbuf_add(client, &pid, sizeof pid);
    proc_read(pid, "auxv", client);
    return last.length > 0 &&
           (last.length != client->length || memcmp(last.data, client->data, last.length) != 0);
}

static void take_init(struct child_process *child)
{
    const bool is_second =
        child->protocol == MPI_PROTOCOL_PMIX ? has_other_pmix_client(child) : child->has_joined;
    struct error error;
    error_set_status(&error, 1,
                     "rank %d began a second MPI program, but its parent waits for only one; see "
                     "whether the first has failed, or else start the second without the variables "
                     "that begin with PMI and OMPI",
                     child->context.number);
    if (child->is_in_mpi || (is_second && child->uses_mpi))
        fail(child, CAUSE_RANK_EXIT, &error);
    child->has_joined = child->is_in_mpi = true;
}

void children_take_news(const struct children *children, const struct rank_news *news)
{
    struct child_process *child = LIST_FIRST(&children->list);
    while (child && (child->context.world != news->world || child->context.number != news->rank))
        child = LIST_NEXT(child, link);
    struct error error;
    if (child && news->event == RANK_INITIALIZES)
        take_init(child);
    else if (child && news->event == RANK_FINALIZES)
        child->is_in_mpi = false;
    else if (child && news->event == RANK_ABORTS)
        fail(child, mpi_node_describe_abort(child->protocol, news->rank, news->code, &error),
             &error);
}

void children_release(struct children *children)
{
    for (struct child_process *child = LIST_FIRST(&children->list), *next; child; child = next) {
        next = LIST_NEXT(child, link);
        destroy(child);
    }
    if (children->ranks)
        ranks_on_signal(children->ranks, NULL, NULL);
    places_release(&children->places);
}
