/* The job's MPI is looked for here as a node would, since the meaning of a line has to be known
 * before the step waits for its turn. */
#include "client/mpirun.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "cli/command_line.h"
#include "cli/help.h"
#include "cli/input_file.h"
#include "cli/say.h"
#include "client/step.h"
#include "mpi/direct.h"
#include "mpi/span.h"

struct line {
    struct script_client client;
    struct options options;
    struct command_facts command;
    struct mpi_install install; /* without an mpirun if none was found */
};

static void line_release(struct line *line)
{
    script_client_release(&line->client);
    options_release(&line->options);
    command_facts_release(&line->command);
    mpi_install_release(&line->install);
}

static void find_mpi(struct line *line)
{
    const struct script_facts *job = &line->client.facts;
    const struct options *options = &line->options;
    const struct strvec *env = &line->client.own_env;
    command_inspect_here(&line->command, options, env);
    const struct mpi_search search = {options->mpi ? options->mpi : job->mpi,
                                      options->mpi_prefix ? options->mpi_prefix : job->prefix,
                                      env,
                                      job->path_before_setup,
                                      line->command.mpi.kind ? &line->command.mpi : NULL,
                                      job->knob};
    if (mpi_install_find(&line->install, &search, NULL, &(struct error){0}) < 0) {
        mpi_install_release(&line->install);
        line->install = (struct mpi_install){0};
    }
}

/* Open MPI maps each of several programs anew, and Hydra gives one without a count all slots. */
static bool maps_programs_otherwise(const struct options *options, enum mpi_kind mpi)
{
    const struct demand *demand = &options->demand;
    if (options->programs.count < 2)
        return false;
    if (mpi == MPI_KIND_MPICH)
        return !options->request.ranks;
    return demand_counts_by_host(demand);
}

/* A setting of the script's that a step would keep from mpirun counts as one of the line. */
static bool has_settings_for_real(const struct line *line)
{
    const struct options *options = &line->options;
    const struct strvec *changes = &line->client.env_changes;
    AUTO_STRVEC struct strvec set = {0};
    env_apply(&set, changes);
    AUTO(mpirun_request_release) struct mpirun_request request = {0};
    const struct mpirun_input input = {&line->install, &options->mpirun_arguments, &options->mca,
                                       &set,           REMOTE_SHELL_NAME,          true};
    if (mpirun_request_read(&request, &input, &(struct error){0}) < 0 ||
        request.withholds_variables)
        return true;

    /* A step cannot make Hydra number ranks in any order but host by host. */
    AUTO_FREE char *obstacle = mpi_direct_find_obstacle(line->install.kind, &set, &request);
    return obstacle && line->install.kind == MPI_KIND_MPICH;
}

static int become_real(const struct line *line, char *const *arguments)
{
    const struct mpi_install *install = &line->install;
    AUTO_STRVEC struct strvec argv = {0};
    AUTO_STRVEC struct strvec env = {0};
    strvec_push(&argv, install->mpirun);
    strvec_push_array(&argv, arguments);
    strvec_extend(&env, line->client.env);
    env_apply(&env, &line->client.facts.exports);
    env_apply(&env, &install->env);
    if (install->libdir) {
        env_prepend_path(&env, "PATH", install->bindir);
        env_prepend_path(&env, "LD_LIBRARY_PATH", install->libdir);
    }
    mpi_span_prepare(arguments, &env);
    execve(install->mpirun, argv.items, env.items);
    struct error error;
    error_set(&error, "cannot run %s: %s", install->mpirun, strerror(errno));
    return say_error(&error);
}

static int run_step(struct line *line)
{
    struct options *options = &line->options;
    struct error *error = &line->client.call.result;
    const enum mpi_kind mpi = line->install.mpirun ? line->install.kind : line->command.mpi.kind;
    if ((mpi == MPI_KIND_MPICH && options_set(options, "manner=hydra", "", error) < 0) ||
        (options->hosts && options_set(options, "lists-hosts=1", "", error) < 0) ||
        script_client_resolve_hosts(&line->client, options, error) < 0 ||
        step_note_command(options, &line->command, error) < 0)
        return say_error(error);
    return script_client_run(&line->client, options);
}

/* A line with one of htmpirun's own options is never the real mpirun's. */
int client_mpirun_main(char *const *arguments, const struct strvec *env)
{
    AUTO(line_release) struct line line = {0};
    struct options *options = &line.options;
    struct error misuse = {0};
    bool is_foreign = true; /* what cannot be read here may be right for the real one */
    options_init(options);
    if (script_client_open(&line.client, env) < 0)
        return say_error(&line.client.call.result);
    if (command_line_read(options, DIALECT_MPIRUN, arguments, env, &misuse) == 0)
        (void)input_file_read_hosts(options, &is_foreign, &misuse);
    find_mpi(&line);
    const bool asks_only = options->help || options->version;
    if (line.install.mpirun && (asks_only || !options->has_own_options) &&
        (misuse.status ? is_foreign
                       : asks_only || options->is_approximate ||
                             maps_programs_otherwise(options, line.install.kind) ||
                             has_settings_for_real(&line)))
        return become_real(&line, arguments);
    if (asks_only)
        return help_print(options);
    return misuse.status ? say_error(&misuse) : run_step(&line);
}
