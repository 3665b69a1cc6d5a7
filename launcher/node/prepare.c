/* These fill in a step's context, and send nothing. */
#include "node/prepare.h"

#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "bind/binding.h"
#include "node/mpi_choice.h"
#include "place/gpu_claims.h"

/* Scripts and build tools name files by absolute paths, which lead into node 0's directory. On a
 * node that has the job's directory at another path, that one is meant. */
static void localize_paths(struct step_context *step, const struct strvec *env_changes,
                           const char *origin)
{
    const char *own = step->local->identity.directory;
    if (step->options.files >= FILES_END || text_equal(origin, own) || text_equal(origin, "/"))
        return;
    bool has_changed = file_move_mentions(&step->options.wdir, origin, own);
    has_changed |= file_move_all_mentions(&step->options.exports, origin, own);
    has_changed |= file_move_all_mentions(env_changes, origin, own);
    has_changed |= programs_move(&step->options.programs, origin, own);
    if (has_changed)
        strvec_push(&step->resources.notes,
                    "node 0's directory has another path on some nodes, which replaces it in the "
                    "command and its variables; --files end overrides that.");
}

int prepare_adopt_order(struct step_context *step, const struct step_order *order,
                        struct error *error)
{
    const struct local *local = step->local;
    step->from_script = order->from_script;
    if (options_add_words(&step->options, &local->options->words, error) < 0 ||
        options_add_words(&step->options, &order->options, error) < 0)
        return -1;
    programs_copy(&step->options.programs,
                  order->from_script ? &order->programs : &local->options->programs);
    if (order->origin && step->options.programs.count > 0)
        localize_paths(step, &order->env_changes, order->origin);
    strvec_extend(&step->env, &local->env);
    env_apply(&step->env, &local->moved_variables);
    strvec_extend(&step->user_env, &local->user_env);
    env_apply(&step->env, &order->env_changes);
    env_apply(&step->user_env, &order->env_changes);
    mpi_forget_outer_launcher(&step->env);
    step_context_adopt_exports(step);
    const char *choice = gpu_choice_find(&step->options.exports);
    step->gpu_choice = xstrdup(choice ? choice : gpu_choice_find(&order->env_changes));
    step->limits = local->limits;
    rlimits_merge(&step->limits, &order->script_limits, &order->limits);
    return 0;
}

static void inspect_command(struct step_context *step, const struct step_order *order,
                            struct command_facts *command)
{
    const char *origin = step->local->identity.directory;
    const char *const moves[] = {order->directory, step->options.wdir};
    free(step->directory);
    step->directory = xstrdup(origin);
    for (size_t i = 0; i < LENGTH(moves); i++) {
        if (!moves[i])
            continue;
        AUTO_FREE char *from = step->directory;
        step->directory = moves[i][0] == '/' ? xstrdup(moves[i]) : xformat("%s/%s", from, moves[i]);
    }
    AUTO_STRVEC struct strvec env = {0};
    step_context_compose_env(step, NULL, &env);
    command_inspect(command, &step->options,
                    &(struct program_search){step->directory, origin, &env});
    step->resources.in_container =
        step->options.container == CONTAINER_YES ||
        (step->options.container == CONTAINER_AUTO && command->container_tool);
}

/* A dry run can do without an MPI, unless an option needs one. */
int prepare_find_mpi(struct step_context *step, const struct step_order *order,
                     struct command_facts *command, struct error *error)
{
    const struct options *options = &step->options;
    struct mpi_install *install = &step->resources.install;
    inspect_command(step, order, command);
    if (mpi_choice_make(step, command, error) == 0)
        return 0;
    if (!options->dry_run || options->mpi_prefix || options->gpudirect == GPUDIRECT_REQUIRE)
        return -1;
    strvec_push(&step->resources.notes, error->text);
    mpi_install_release(install);
    *install = (struct mpi_install){.kind = MPI_KIND_NONE};
    return 0;
}

static void note_container(struct step_context *step, const struct command_facts *command)
{
    static const char effect[] = "so they do not use single-copy shared memory";
    if (step->options.container == CONTAINER_YES)
        strvec_pushf(&step->resources.notes,
                     "the ranks enter a container, as --container yes says, %s.", effect);
    else if (step->resources.in_container)
        strvec_pushf(&step->resources.notes,
                     "the ranks enter a container, through %s, %s; --container no overrides that.",
                     command->container_tool, effect);
}

void prepare_settle_command(struct step_context *step, const struct step_order *order,
                            struct command_facts *command)
{
    if (step->resources.options.count > 0 ||
        (step->library_folders.count > 0 && command->libraries.count > 0 &&
         !mpi_linkage_is_within(&command->mpi, &step->resources.install)))
        inspect_command(step, order, command);
    note_container(step, command);
    step->places = step->options.bind_level == LEVEL_CPU ? command->places : PLACES_NONE;
    step->may_enter_container = step->options.container != CONTAINER_NO && !command->mpi.kind;
    step->is_container_tool = command->container_tool && !command->is_wrapped;
    step->pmix_library = xstrdup(loader_path(loader_find(&command->libraries, "libpmix.so*")));
    /* A wrapper may close the descriptor, but unshare keeps it, and may leave the network. */
    step->inherits_pmi = step->options.pmi_fd ||
                         (command->mpi.kind && (!command->is_wrapped || command->container_tool));
}

int prepare_place(const struct step_context *step, const struct host_order *order,
                  struct claims *claims, struct host_plan *result, struct error *error)
{
    const struct topology *topology = local_topology(step->local, error);
    if (!topology ||
        gpu_claims_plan_host(step->options.dry_run ? NULL : claims, topology, order->nodes,
                             order->node_count, &result->plan, error) < 0)
        return -1;
    plan_widen(&result->plan, topology, order->nodes, order->node_count, step->options.bind_level);
    plan_choose_ports(&result->plan, topology, order->nodes, order->node_count,
                      &step->resources.fabric.rdma_ports);
    result->topology = order->wants_topology ? topology_export(topology) : NULL;
    result->hides_cpus = !topology_is_local(topology) || topology_is_confined(topology);
    return 0;
}

/* The survey has left a node without GPUs if it lacks one that the step has chosen. Outside a job,
 * it may just not have found any. */
static int check_gpu_choice(const struct step_context *step, const char *choice,
                            struct error *error)
{
    const bool is_of_step = choice == step->gpu_choice;
    const struct gpu_list *granted = &step->resources.grant.gpus;
    AUTO(gpu_list_release) struct gpu_list gpus = {0};
    gpu_list_copy(&gpus, granted);
    if (!choice || (!step->local->in_job && step->resources.gpu_count == 0) ||
        (is_of_step && granted->count > 0) || gpu_list_apply_choice(&gpus, choice))
        return 0;
    return error_set_status(error, STATUS_USAGE,
                            "%s names a GPU that this slot lacks; it has %d, which count from 0",
                            choice, step->resources.gpu_count);
}

static int find_command(struct step_context *step, size_t index, struct error *error)
{
    const struct programs *counted = &step->assignment.programs;
    struct command *command = &step->commands[index];
    *command = (struct command){
        &step->options.programs.items[index].argv,
        counted->count > 0 ? &counted->items[index].exports : NULL,
        .directory = program_directory(&step->options.programs.items[index], step->directory)};
    if (check_gpu_choice(step, step->gpu_choice, error) < 0 ||
        check_gpu_choice(step, gpu_choice_find(command->exports), error) < 0)
        return -1;
    return step_context_find_program(step, command, "the working directory", error);
}

/* Only the programs of this node's ranks need be here. */
int prepare_find_programs(struct step_context *step, const struct command_facts *command,
                          struct error *error)
{
    const struct assignment *assignment = &step->assignment;
    const size_t count = step->options.programs.count;
    bool is_fatal = false;
    AUTO_FREE char *mismatch = mpi_choice_find_mismatch(step, command, &is_fatal);
    if (is_fatal && assignment->job_size > 1)
        return error_set(error, "%s", mismatch);
    if (count == 0)
        return error_set_status(error, STATUS_USAGE, "no program was given; name one");
    if (count != (assignment->programs.count > 0 ? assignment->programs.count : 1))
        return error_set_status(error, STATUS_USAGE,
                                "its command line has another number of programs than node 0's; "
                                "give all nodes the same");
    step->commands = xcalloc(count, sizeof *step->commands);
    for (size_t i = 0; i < assignment->plan.count; i++) {
        const size_t program = programs_find(&assignment->programs, assignment_rank(assignment, i));
        if (!step->commands[program].argv && find_command(step, program, error) < 0)
            return -1;
    }
    return 0;
}

static void remark_on_threads(const struct step_context *step, struct strvec *notes,
                              struct strvec *warnings)
{
    const struct plan *plan = &step->assignment.plan;
    struct plan_node grant = step->resources.grant;
    grant.ranks = (int)plan->count;
    grant.threads = step->assignment.threads;
    char *crowded = binding_warn_threads(&grant, &step->user_env);
    if (crowded)
        strvec_push_owned(warnings, crowded);
    if (plan->count == 0)
        return;
    if (step->places == PLACES_NONE && step->options.bind_level == LEVEL_CPU &&
        plan->ranks[0].pinned && hwloc_bitmap_weight(plan->ranks[0].cpus) > 1 &&
        !binding_is_users(&step->user_env))
        strvec_push(
            notes, "threads may run on any CPU of their rank, since the command may load or "
                   "start other programs; -x OMP_PROC_BIND=spread gives each OpenMP thread a CPU.");
    char *replaced = step->from_script || step->options.setup
                         ? binding_note_preset(&grant, &step->user_env, &step->env)
                         : NULL;
    if (replaced)
        strvec_push_owned(notes, replaced);
}

void prepare_remarks(const struct step_context *step, const struct command_facts *command,
                     struct strvec *notes, struct strvec *warnings)
{
    const struct plan *plan = &step->assignment.plan;
    const bool asked = step->options.request.membind != MEMBIND_PREFERRED;
    for (size_t i = 0; i < plan->count && !step->options.topology; i++)
        binding_check_memory(&plan->ranks[i], asked ? warnings : notes);
    remark_on_threads(step, notes, warnings);
    AUTO_FREE char *mismatch = mpi_choice_find_mismatch(step, command, &(bool){false});
    if (mismatch && step->assignment.job_size > 1)
        strvec_push(warnings, mismatch);
    const char unreachable = rlimits_find_unreachable(&step->limits);
    if (unreachable)
        strvec_pushf(warnings,
                     "node %d's ranks get less than the step's ulimit -%c, as its hard "
                     "limit is lower; have it raised there",
                     step->local->identity.number, unreachable);
}
