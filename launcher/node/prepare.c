/* These fill in a step's context, and send nothing. */
#include "node/prepare.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "bind/binding.h"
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
    step->has_other_directories = order->has_other_directories;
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
    step->limits = local->limits;
    rlimits_merge(&step->limits, &order->script_limits, &order->limits);
    return 0;
}

/* A script may set variables on the way to the tool, which the launcher's would then outrank. */
static enum container_env choose_container_env(const struct options *options,
                                               const struct guesses *guesses)
{
    const char *tool = guesses->command.container_tool;
    if (!guesses->in_container || (tool && !text_matches(tool, "apptainer|singularity")))
        return CONTAINER_ENV_NONE;
    for (size_t i = 0; i < options->programs.count && !guesses->command.is_script; i++)
        for (char *const *word = options->programs.items[i].argv.items; *word; word++)
            if (text_matches(*word, "-e|-C|--cleanenv|--containall|--compat"))
                return CONTAINER_ENV_ALL;
    return CONTAINER_ENV_IDENTITY;
}

static void inspect_command(struct step_context *step, const struct step_order *order,
                            struct guesses *guesses)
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
    guesses_make(guesses, &step->options,
                 &(struct program_search){step->directory, origin, &step->env});
    step->resources.in_container = guesses->in_container;
    step->container_env = choose_container_env(&step->options, guesses);
    step->binds_threads = guesses->binds_threads;
}

/* A dry run can do without an MPI, unless an option needs one. */
int prepare_find_mpi(struct step_context *step, const struct step_order *order,
                     struct guesses *guesses, struct error *error)
{
    const struct options *options = &step->options;
    struct mpi_install *install = &step->resources.install;
    inspect_command(step, order, guesses);
    if (mpi_choice_make(step, &guesses->command, &guesses->mismatch, error) == 0)
        return 0;
    if (!options->dry_run || options->mpi_prefix || options->gpudirect == GPUDIRECT_REQUIRE)
        return -1;
    strvec_push(&step->resources.notes, error->text);
    mpi_install_release(install);
    *install = (struct mpi_install){.kind = MPI_KIND_NONE};
    return 0;
}

void prepare_settle_guesses(struct step_context *step, const struct step_order *order,
                            struct guesses *guesses)
{
    if (step->resources.options.count > 0)
        inspect_command(step, order, guesses);
    if (guesses->container_note)
        strvec_push(&step->resources.notes, guesses->container_note);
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

static int find_command(struct step_context *step, size_t index, struct error *error)
{
    const struct programs *counted = &step->assignment.programs;
    struct command *command = &step->commands[index];
    command->argv = &step->options.programs.items[index].argv;
    command->exports = counted->count > 0 ? &counted->items[index].exports : NULL;
    command->directory = program_directory(&step->options.programs.items[index], step->directory);
    if (!file_exists("%s/.", command->directory))
        return error_set(error,
                         "cannot enter %s: %s; the working directory must exist on every node",
                         command->directory, strerror(errno));
    AUTO_STRVEC struct strvec env = {0};
    step_context_compose_env(step, command->exports, &env);
    const struct program_search search = {command->directory, step->local->identity.directory,
                                          &env};
    command->path = program_find(command->argv->items[0], &search, error);
    return command->path ? 0 : -1;
}

/* The workers of mpi4py.futures load the manager's script by its absolute path, which on another
 * host does not exist. This path means the same in every sandbox. */
static void name_script_for_workers(struct step_context *step, const char *script)
{
    struct command *command = &step->commands[0];
    struct strvec *argv = &step->options.programs.items[0].argv;
    if (!script || script[0] == '/' || !step->has_other_directories ||
        !step->assignment.spawn_slots || !command->path ||
        !file_exists("%s/%s", command->directory, script))
        return;
    for (size_t i = 0; i < argv->count; i++) {
        char **word = i == 0 ? &command->path : &argv->items[i];
        if (text_equal(argv->items[i], script)) {
            free(*word);
            *word = xformat("/proc/self/cwd/%s", script);
            return;
        }
    }
}

/* Only the programs of this node's ranks need be here. */
int prepare_find_programs(struct step_context *step, const struct guesses *guesses,
                          struct error *error)
{
    const struct assignment *assignment = &step->assignment;
    const size_t count = step->options.programs.count;
    if (guesses->mismatch.is_fatal && assignment->job_size > 1)
        return error_set(error, "%s", guesses->mismatch.text);
    if (count == 0)
        return error_set_status(error, STATUS_USAGE, "no program was given; name one");
    if (count != (assignment->programs.count > 0 ? assignment->programs.count : 1))
        return error_set_status(error, STATUS_USAGE,
                                "its command line has another number of programs than node 0's; "
                                "give all nodes the same");
    step->commands = xcalloc(count, sizeof *step->commands);
    const int last_rank = assignment->first_rank + (int)assignment->plan.count - 1;
    for (size_t i = programs_find(&assignment->programs, assignment->first_rank);
         i <= programs_find(&assignment->programs, last_rank); i++)
        if (find_command(step, i, error) < 0)
            return -1;
    name_script_for_workers(step, guesses->command.pool_script);
    return 0;
}

static void remark_on_threads(const struct step_context *step, const struct guesses *guesses,
                              struct strvec *notes, struct strvec *warnings)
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
    if (guesses->thread_note && plan->ranks[0].pinned &&
        hwloc_bitmap_weight(plan->ranks[0].cpus) > 1 && !binding_is_users(&step->user_env))
        strvec_push(notes, guesses->thread_note);
    char *replaced = step->from_script || step->options.setup
                         ? binding_note_preset(&grant, &step->user_env, &step->env)
                         : NULL;
    if (replaced)
        strvec_push_owned(notes, replaced);
}

void prepare_remarks(const struct step_context *step, const struct guesses *guesses,
                     struct strvec *notes, struct strvec *warnings)
{
    const struct plan *plan = &step->assignment.plan;
    const bool asked = step->options.request.membind != MEMBIND_PREFERRED;
    for (size_t i = 0; i < plan->count && !step->options.topology; i++)
        binding_check_memory(&plan->ranks[i], asked ? warnings : notes);
    remark_on_threads(step, guesses, notes, warnings);
    if (guesses->mismatch.text && step->assignment.job_size > 1)
        strvec_push(warnings, guesses->mismatch.text);
    if (guesses->command.clears_env && step->may_lose_variables &&
        step->assignment.method == METHOD_MPIRUN && step->assignment.job_size > 1)
        strvec_push(warnings,
                    "the command has `env -i`, behind which each rank of an MPI program "
                    "runs as a job of one; keep the variables that begin with PMI and OMPI");
    const char unreachable = rlimits_find_unreachable(&step->limits);
    if (unreachable)
        strvec_pushf(warnings,
                     "node %d's ranks get less than the step's ulimit -%c, as its hard "
                     "limit is lower; have it raised there",
                     step->local->identity.number, unreachable);
}
