/* htmpirun: decides which role this process has, and puts together the parts that the role needs.
 *
 * Node 0's process is the head and a node, and every other launcher is a node. The other roles are
 * the launcher's own descendants, which call back to it. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/load_trial.h"
#include "base/text.h"
#include "cli/command_line.h"
#include "cli/help.h"
#include "cli/input_file.h"
#include "cli/remote_job.h"
#include "cli/say.h"
#include "cli/step_client.h"
#include "cli/visitor.h"
#include "condor/gang.h"
#include "files/files.h"
#include "head/job.h"
#include "join/rsh_bootstrap.h"
#include "launch/mpirun/callers.h"
#include "launch/pmix/helper.h"
#include "local/setup_script.h"
#include "node/command.h"
#include "node/node.h"
#include "proto/callback_file.h"

static int run_head(struct local *local)
{
    const struct join_method *way = join_choose(local);
    struct job *job = job_create(local, way);
    struct node *node = NULL;
    struct error error = {0};
    const struct invitation *invitation = job_invite(job);
    if (invitation && !(node = node_join(local, invitation, 0, &error)))
        job_fail(job, &error);
    int status = job_run(job);
    AUTO_CLOSE int connection = node_destroy(node);
    job_destroy(job);
    if (way->leave)
        status = way->leave(local, status);
    local_destroy(local);
    return status;
}

/* `way` may be NULL if there is an invitation already. */
static int run_node(struct local *local, const struct join_method *way,
                    struct invitation *invitation)
{
    struct error error = {0};
    struct node *node = NULL;
    if (!way || way->await_invitation(local, invitation, &error) == 0)
        node = node_join(local, invitation, way ? way->connect_seconds : 0, &error);
    if (node) {
        node_serve(node, &error);
    } else if (local->interrupted) {
        error = (struct error){.status = STATUS_SIGNAL + local->stop_signal};
        local_note_ending(local, ENDING_INTERRUPTED);
    }

    if (error.text[0]) {
        error_name_node(&error, &local->identity);
        if (way && !node)
            error.status = way->give_up(local, invitation, &error);
        else if (local->position.number == 1) /* one node speaks for all in the event log */
            local_announce(local, error.text);
        else
            local_say(local, error.text);
    }
    if (!node)
        files_node_leave(local, NULL, error.status);
    /* The head takes the end of the connection for the sign that this node is gone. */
    AUTO_CLOSE int connection = node_destroy(node);
    if (way && way->leave)
        error.status = way->leave(local, error.status);
    local_destroy(local);
    return error.status;
}

static int run_started_node(const struct strvec *own_env)
{
    AUTO(bootstrap_release) struct bootstrap bootstrap = {0};
    struct error error = {0};
    struct local *local = NULL;
    if (bootstrap_read(&bootstrap, own_env, &error) == 0)
        local = local_create(&bootstrap.options, &bootstrap.env,
                             (struct job_position){.number = bootstrap.number}, &bootstrap.misuse,
                             &error);
    if (local && bootstrap.batch_slots)
        local_take_batch_slots(local, bootstrap.batch_slots);
    return local ? run_node(local, NULL, &bootstrap.invitation) : say_error(&error);
}

/* `misuse` is what was wrong with the options, which the rest of a parallel job must be told. */
static int find_position(struct job_position *position, const struct options *options,
                         struct strvec *env, const struct error *misuse, struct error *error)
{
    const bool has_contact_file = join_find_contact_file(options, env);
    const bool is_rank = env_get(env, "HTMPI_RANK");
    if (options->gang && has_contact_file)
        return error_set_status(error, STATUS_USAGE, "give either --gang or a contact file");
    if (options->gang && !is_rank && gang_adopt_env(env, error) < 0)
        return -1;
    if (job_env_read_position(env, position, error) < 0)
        return -1;
    const bool seems_alone = !position->parallel && !has_contact_file && !is_rank;
    if (seems_alone && !options->dry_run &&
        (slot_recover_env(env, error) < 0 || job_env_read_position(env, position, error) < 0))
        return -1;
    if (position->parallel && is_rank)
        return error_set_status(error, STATUS_USAGE,
                                "a rank cannot start the job's nodes again; use --script to run "
                                "several steps");
    if (misuse->status && (!position->parallel || has_contact_file))
        return error_set_status(error, misuse->status, "%s", misuse->text);
    if (has_contact_file && position->number > 0)
        return error_set_status(
            error, STATUS_USAGE,
            "with a contact file htmpirun starts the other nodes itself; run it "
            "on node 0 only");
    return 0;
}

/* What must be settled where the command was typed, before the step waits for its turn. */
static int complete_options(struct options *options, const struct strvec *env, struct error *error)
{
    if (input_file_read_hosts(options, error) < 0)
        return -1;
    AUTO(command_facts_release) struct command_facts command = {0};
    if (!options_are_exact(options) || options->exact || options->script)
        return 0;
    command_inspect_here(&command, options, env); /* for the size of the step's share */
    const bool may_spawn = !options->dry_run && options->spawn == SPAWN_AUTO &&
                           (!command.mpi.kind || command.is_dynamic);
    if (may_spawn && options_set(options, "may-spawn=1", "", error) < 0)
        return -1;
    return command.has_openmp ? options_set(options, "has-openmp=1", "", error) : 0;
}

static int run_launcher(struct options *options, struct strvec *env, struct error *misuse)
{
    struct error error = {0};
    struct job_position position = {0};
    struct local *local = NULL;
    if (gang_is_asked_for(env))
        options_set(options, "gang=1", "", &error);
    if (!misuse->status)
        input_files_capture(options, misuse);
    if (find_position(&position, options, env, misuse, &error) < 0)
        return say_error(&error);
    if (position.number == 0 && !misuse->status && complete_options(options, env, misuse) < 0 &&
        !position.parallel)
        return say_error(misuse);
    if (!(local = local_create(options, env, position, misuse, &error)))
        return say_error(&error);
    AUTO(invitation_release) struct invitation invitation = {0};
    return position.number == 0 ? run_head(local)
                                : run_node(local, join_choose(local), &invitation);
}

static int print_help_or_version(const struct options *options)
{
    AUTO_STRBUF struct strbuf text = {0};
    if (options->help)
        help_write(&text);
    else
        strbuf_adds(&text, "htmpirun " HTMPIRUN_VERSION "\n");
    if (fd_write_all(STDOUT_FILENO, text.data, text.length) == 0)
        return 0;
    struct error error;
    error_set(&error, "cannot write to standard output: %s", strerror(errno));
    return say_error(&error);
}

static int visit(struct options *options, const struct strvec *env)
{
    struct error error = {0};
    AUTO_FREE char *key = visitor_find_key(env, &error);
    if (key && options_ask_about_job(options))
        return visitor_ask(options, key);
    if (!key || complete_options(options, env, &error) < 0)
        return say_error(&error);
    return step_client_visit(options, env, key);
}

/* When the user's end of the connection goes, sshd exits without a signal. */
static int run_remote_visitor(const char *request, const struct strvec *env)
{
    AUTO(options_release) struct options options;
    struct error error = {0};
    options_init(&options);
    (void)prctl(PR_SET_PDEATHSIG, SIGHUP);
    return remote_job_read(&options, request, &error) < 0 ? say_error(&error)
                                                          : visit(&options, env);
}

/* A session has the variables of the job's launcher. In a job that has none, and has no other nodes
 * to wait for, the command runs by itself. */
static bool is_session_of_launcher(const struct strvec *env)
{
    struct job_position position;
    struct error error = {0};
    if (!job_env_is_ssh_session(env))
        return false;
    AUTO_FREE char *key = visitor_find_key(env, &error);
    return key || gang_is_asked_for(env) || job_env_read_position(env, &position, &error) < 0 ||
           position.parallel;
}

static int run_command(const char *name, char *const *arguments, struct strvec *env)
{
    const bool is_step = env_get(env, STEP_VARIABLE);
    const bool is_visitor = !is_step && is_session_of_launcher(env);
    const bool is_mpirun = is_step && text_matches(basename(name), MPIRUN_NAMES);
    const bool was_moved =
        !is_step && !is_visitor && !env_get(env, "HTMPI_RANK") && slot_was_moved(env);
    AUTO(options_release) struct options options;
    struct error misuse = {0};
    options_init(&options);
    if (is_visitor)
        visitor_forget_job_variables(env);
    command_line_read(&options, is_mpirun || was_moved ? DIALECT_MPIRUN : DIALECT_OWN, arguments,
                      env, &misuse);
    if (options.version && is_mpirun)
        step_client_exec_version(env);
    if (options.help || options.version)
        return print_help_or_version(&options);
    const bool is_about_job = options.job || options_ask_about_job(&options);
    if (!is_step && !is_visitor && !is_about_job)
        return run_launcher(&options, env, &misuse);
    if (misuse.status)
        return say_error(&misuse);
    if (options.job)
        return remote_job_exec(&options, env);
    if (is_visitor || is_about_job)
        return visit(&options, env);
    return complete_options(&options, env, &misuse) < 0 ? say_error(&misuse)
                                                        : step_client_main(&options, env);
}

/* Opens /dev/null on any closed standard stream, so that no socket takes its number. */
static void fill_standard_streams(void)
{
    int fd = 0;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    fd_close(&fd);
}

/* Roles go by arguments and variables, since HTCondor may rename the executable. Only in a script
 * does its name count, for the dialect. */
int main(int argc, char **argv)
{
    fill_standard_streams();
    AUTO_STRVEC struct strvec env = {0};
    strvec_push_array(&env, environ);
    char *const *arguments = argc > 0 ? argv + 1 : argv;
    if (text_equal(*arguments, ROLE_PROXY))
        return proxy_main(&env);
    if (text_equal(*arguments, ROLE_PMIX))
        return pmix_helper_main(arguments + 1);
    if (text_equal(*arguments, ROLE_LOAD_TRIAL))
        load_trial_main(arguments + 1);
    if (text_equal(*arguments, ROLE_NODE))
        return run_started_node(&env);
    if (text_equal(*arguments, ROLE_VISITOR))
        return run_remote_visitor(arguments[1], &env);
    if (text_equal(*arguments, ROLE_ENVIRONMENT))
        return setup_report(&env);
    if (env_get(&env, ROSTER_VARIABLE))
        return agent_main(arguments, &env);
    return run_command(argc > 0 ? argv[0] : "", arguments, &env);
}
