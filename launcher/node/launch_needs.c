/* A setting for mpirun is certain to need it. That a program spawns is a guess, from the names in
 * its files, so --launch direct overrides only that. */
#include "node/launch_needs.h"

#include "base/alloc.h"
#include "launch/method.h"
#include "mpi/runtime.h"
#include "node/spawn_guess.h"

/* Where the ranks bring their own MPI, the user's settings are read as one of its kind would. */
static int read_request(struct step_context *step, struct mpirun_input input, struct error *error)
{
    struct mpirun_request *request = &step->mpirun_request;
    char description[] = "an MPI of MPICH's family"; /* Open MPI's rules never name it */
    const struct mpi_install brought = {
        .kind = step->resources.protocols & MPI_PROTOCOL_PMIX ? MPI_KIND_OPENMPI : MPI_KIND_MPICH,
        .description = description};
    if (input.install->kind == MPI_KIND_UNKNOWN)
        input.install = &brought;
    if (mpirun_request_read(request, &input, error) < 0 ||
        options_add_words(&step->options, &request->options, error) < 0)
        return -1;
    step_context_adopt_exports(step);
    strvec_extend(&step->resources.options, &request->options);
    strvec_extend(&step->resources.notes, &request->notes);
    step->resources.output = request->output;
    request->output = (struct output_style){0};
    return 0;
}

static bool is_opaque(const struct step_context *step, const struct command_traits *command)
{
    return command->interpreter || command->unknown || step->resources.in_container;
}

/* `spawner` is NULL if none was found. Python can spawn from any module, which is not read. */
static void expect_spawning(struct step_context *step, const struct command_traits *command,
                            const char *spawner)
{
    struct resources *resources = &step->resources;
    const struct mpi_runtime *runtime = mpi_runtime_of(resources->install.kind);
    if (!runtime || !runtime->wrap_spawns || step->options.spawn == SPAWN_NO)
        return;
    if (spawner || options_say_spawn(&step->options))
        resources->spawning = SPAWNING_LIKELY;
    else if (command->interpreter)
        resources->spawning = SPAWNING_POSSIBLE;
    if (spawner)
        strvec_pushf(&resources->notes,
                     "%s seems to spawn processes, so they get the step's other CPUs; --spawn no "
                     "overrides that.",
                     spawner);
}

/* Under mpirun, a spawn fails on a host that lacks the parent's directory.
 * So where the working directory has several paths, only a direct launch spawns. */
static int check_direct_spawning(struct step_context *step, const char *obstacle,
                                 struct error *error)
{
    struct resources *resources = &step->resources;
    if (step->options.launch == LAUNCH_MPIRUN)
        resources->mpirun_reason = xstrdup("--launch says so");
    else if (obstacle)
        resources->mpirun_reason = xformat("only it can honour %s", obstacle);
    else if (!launch_can_serve_pmix(step))
        resources->mpirun_reason = xstrdup("there is no PMIx 4.2 to 5.x for a direct launch");
    if (!resources->mpirun_reason || resources->spawning != SPAWNING_LIKELY)
        return 0;
    return error_set(error,
                     "mpirun is needed, since %s, but it cannot spawn processes where the working "
                     "directory has another path on some hosts; remove that cause, or give --spawn "
                     "no if the program spawns none",
                     resources->mpirun_reason);
}

/* mpirun would take longer than many a step of an ensemble. */
static bool seems_without_mpi(const struct step_context *step, const struct command_traits *command)
{
    return step->from_script && options_are_exact(&step->options) && !step->options.check &&
           step->mpi_use == MPI_USE_UNKNOWN && !is_opaque(step, command);
}

static int refuse_without_mpi(const struct options *options, struct error *error)
{
    if (options->mpi != MPI_KIND_NONE ||
        (options->launch != LAUNCH_MPIRUN && options->spawn != SPAWN_YES))
        return 0;
    return error_set_status(error, STATUS_USAGE, "%s needs an MPI; leave out it or --mpi none",
                            options->launch == LAUNCH_MPIRUN ? "--launch mpirun" : "--spawn yes");
}

int launch_needs_survey(struct step_context *step, const struct command_traits *command,
                        struct error *error)
{
    struct resources *resources = &step->resources;
    const enum launch launch = step->options.launch;
    if (resources->install.kind == MPI_KIND_NONE)
        return refuse_without_mpi(&step->options, error);
    const struct mpirun_input input = {&resources->install, &step->options.mpirun_arguments,
                                       &step->options.mca, &step->env, step->local->workspace.self};
    if (read_request(step, input, error) < 0)
        return -1;
    AUTO_FREE char *obstacle =
        step->options.spawn == SPAWN_YES && resources->install.kind != MPI_KIND_OPENMPI
            ? xstrdup("--spawn yes")
            : mpi_direct_find_obstacle(&input, &step->mpirun_request);
    if (obstacle && resources->install.kind == MPI_KIND_UNKNOWN)
        return error_set_status(error, STATUS_USAGE,
                                "%s cannot be honoured, as this node has no mpirun for the "
                                "program; leave it out, or name one with --mpi-prefix",
                                obstacle);
    if (obstacle && launch == LAUNCH_DIRECT)
        return error_set_status(error, STATUS_USAGE,
                                "%s cannot be honoured without mpirun; leave it out, or use "
                                "--launch mpirun",
                                obstacle);
    const bool guesses = step->options.spawn != SPAWN_YES && step->options.spawn != SPAWN_NO;
    const char *spawner = guesses ? spawn_find(command) : NULL;
    expect_spawning(step, command, spawner);
    if (resources->spawning && step->has_other_directories && launch != LAUNCH_DIRECT)
        return check_direct_spawning(step, obstacle, error);
    if (launch != LAUNCH_AUTO)
        return 0;
    resources->seems_without_mpi =
        !obstacle && !spawner && !resources->spawning && seems_without_mpi(step, command);
    if (!mpi_direct_is_default(resources->install.kind))
        return 0;
    if (obstacle)
        resources->mpirun_reason = xformat("only it can honour %s", obstacle);
    else if (spawner)
        resources->mpirun_reason =
            xformat("%s seems to spawn processes or publish names; --launch direct overrides that",
                    spawner);
    return 0;
}
