/* choose_need() has the rule. mpirun suits every version of its own MPI, but no other MPI, and it
 * cannot place spawned processes. So it is taken only where facts show that it will do. */
#include "node/launch_needs.h"

#include "base/alloc.h"
#include "launch/method.h"

int launch_needs_read_request(struct step_context *step, const struct command_facts *command,
                              struct error *error)
{
    struct mpirun_request *request = &step->mpirun_request;
    const struct mpi_install *install = &step->resources.install;

    /* Where the ranks bring their own MPI, the settings are read as one of its kind would. */
    char description[] = "an MPI of MPICH's family"; /* Open MPI's rules never name it */
    const bool is_mpich =
        command->mpi.kind == MPI_KIND_MPICH || step->options.mpi == MPI_KIND_MPICH;
    const struct mpi_install brought = {is_mpich ? MPI_KIND_MPICH : MPI_KIND_OPENMPI,
                                        .description = description};
    const struct mpirun_input input = {install->kind == MPI_KIND_UNKNOWN ? &brought : install,
                                       &step->options.mpirun_arguments,
                                       &step->options.mca,
                                       &step->env,
                                       step->local->workspace.self,
                                       step->local->identity.number == 0};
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

static void set_need(struct step_context *step, enum launch_need need, char *reason)
{
    step->resources.need = need;
    step->resources.need_reason = reason;
}

/* Why the MPI's own mpirun is not sure to do; or NULL. */
static char *explain_direct(const struct step_context *step, const struct command_facts *command)
{
    const struct mpi_install *install = &step->resources.install;
    if (step->options.spawn == SPAWN_YES)
        return xstrdup("--spawn says that the program spawns processes");
    if (step->resources.in_container)
        return xstrdup("the ranks enter a container");
    if (step->resources.may_load_any_mpi)
        return xstrdup("the command is no compiled MPI program");
    if (mpi_direct_is_default(install->kind))
        return xformat("that is the default for %s", mpi_kind_name(install->kind));
    if (step->share.is_interleaved)
        return xstrdup("the ranks are not numbered host by host");
    if (command->is_dynamic)
        return xstrdup("the program can spawn processes or connect to others");
    if (command->mpi.path && !mpi_linkage_is_within(&command->mpi, install))
        return xformat("the program's library is not that of %s", install->mpirun);
    return NULL;
}

/* `obstacle` is a setting that only mpirun can carry out, or NULL. */
static void choose_need(struct step_context *step, const struct command_facts *command,
                        const char *obstacle)
{
    const struct resources *resources = &step->resources;
    const enum mpi_kind mpi = resources->install.kind;
    const enum launch option = step->options.launch;
    AUTO_FREE char *direct = explain_direct(step, command);
    if (option != LAUNCH_AUTO)
        set_need(step, option == LAUNCH_MPIRUN ? NEEDS_MPIRUN : NEEDS_DIRECT,
                 xstrdup("--launch says so"));
    else if (mpi == MPI_KIND_UNKNOWN)
        set_need(step, NEEDS_DIRECT,
                 xformat("node %d has no mpirun for the program", step->local->identity.number));
    else if (obstacle)
        set_need(step, NEEDS_MPIRUN, xformat("only it can honour %s", obstacle));
    else if (!direct)
        set_need(step, SUITS_MPIRUN, xformat("that is the default for %s", mpi_kind_name(mpi)));
    else if (mpi_direct_protocols(mpi) == MPI_PROTOCOL_PMIX && !launch_can_serve_pmix(step))
        set_need(step, LACKS_PMIX, xstrdup("there is no PMIx 4.2 to 6.x for a direct launch"));
    else
        set_need(step, SUITS_DIRECT, xstrdup(direct));
}

static int check_obstacle(const struct step_context *step, const char *obstacle,
                          struct error *error)
{
    if (obstacle && step->resources.install.kind == MPI_KIND_UNKNOWN)
        return error_set_status(error, STATUS_USAGE,
                                "%s cannot be honoured, as this node has no mpirun for the "
                                "program; leave it out, or name one with --mpi-prefix",
                                obstacle);
    if (obstacle && step->options.launch == LAUNCH_DIRECT)
        return error_set_status(error, STATUS_USAGE,
                                "%s cannot be honoured without mpirun; leave it out, or use "
                                "--launch mpirun",
                                obstacle);
    return 0;
}

static int check_without_mpi(const struct options *options, struct error *error)
{
    if (options->mpi != MPI_KIND_NONE ||
        (options->launch != LAUNCH_MPIRUN && options->spawn != SPAWN_YES))
        return 0;
    return error_set_status(error, STATUS_USAGE, "%s needs an MPI; leave out it or --mpi none",
                            options->launch == LAUNCH_MPIRUN ? "--launch mpirun" : "--spawn yes");
}

/* Without a program, the step is --check's or a dry run's, and stands for one of the node's MPI. */
int launch_needs_decide(struct step_context *step, const struct command_facts *command,
                        struct error *error)
{
    const struct options *options = &step->options;
    struct resources *resources = &step->resources;
    if (resources->install.kind == MPI_KIND_NONE)
        return check_without_mpi(options, error);
    const enum mpi_kind known =
        options->programs.count > 0 ? command->mpi.kind : resources->install.kind;
    resources->may_load_any_mpi = known == MPI_KIND_AUTO;
    resources->protocols = mpi_direct_protocols(options->mpi ? options->mpi : known);
    if (options->spawn == SPAWN_YES || (options->spawn == SPAWN_AUTO && command->spawns))
        resources->spawning = SPAWNING_LIKELY;
    else if (options->spawn == SPAWN_AUTO && (resources->may_load_any_mpi || command->is_dynamic))
        resources->spawning = SPAWNING_POSSIBLE;

    AUTO_FREE char *obstacle =
        mpi_direct_find_obstacle(resources->install.kind, &step->env, &step->mpirun_request);
    if (check_obstacle(step, obstacle, error) < 0)
        return -1;
    choose_need(step, command, obstacle);
    return 0;
}
