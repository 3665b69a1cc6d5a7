/* htmpirun: decides which role this process has, and puts together the parts that the role needs.
 *
 * Node 0's process is the head and a node, and every other launcher is a node. The other roles are
 * the launcher's own descendants, which call back to it. */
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
#include "cli/visitor.h"
#include "client/mpirun.h"
#include "client/remote_shell.h"
#include "client/step.h"
#include "condor/gang.h"
#include "files/files.h"
#include "head/job.h"
#include "join/rsh_bootstrap.h"
#include "launch/mpirun/callers.h"
#include "launch/pmix/helper.h"
#include "local/setup_script.h"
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
    int status = job_run(job, node ? node_meter(node) : NULL);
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
    if (position.number == 0 && !misuse->status &&
        step_complete_options(options, env, misuse) < 0 && !position.parallel)
        return say_error(misuse);
    if (!(local = local_create(options, env, position, misuse, &error)))
        return say_error(&error);
    AUTO(invitation_release) struct invitation invitation = {0};
    return position.number == 0 ? run_head(local)
                                : run_node(local, join_choose(local), &invitation);
}

static int visit(struct options *options, const struct strvec *env)
{
    struct error error = {0};
    AUTO_FREE char *key = visitor_find_key(env, &error);
    if (key && options_ask_about_job(options))
        return visitor_ask(options, key);
    if (!key || step_complete_options(options, env, &error) < 0)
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

static int run_step(struct options *options, const struct strvec *env)
{
    AUTO(script_client_release) struct script_client client = {0};
    struct error *error = &client.call.result;
    if (step_complete_options(options, env, error) < 0 || script_client_open(&client, env) < 0 ||
        script_client_resolve_hosts(&client, options, error) < 0)
        return say_error(error);
    return script_client_run(&client, options);
}

static int run_command(char *const *arguments, struct strvec *env)
{
    const bool is_step = env_get(env, STEP_VARIABLE);
    const bool is_visitor = !is_step && is_session_of_launcher(env);
    const bool was_moved =
        !is_step && !is_visitor && !env_get(env, "HTMPI_RANK") && slot_was_moved(env);
    AUTO(options_release) struct options options;
    struct error misuse = {0};
    options_init(&options);
    if (is_visitor)
        visitor_forget_job_variables(env);
    command_line_read(&options, was_moved ? DIALECT_MOVED : DIALECT_OWN, arguments, env, &misuse);
    if (options.help || options.version)
        return help_print(&options);
    const bool is_about_job = options.job || options_ask_about_job(&options);
    if (!is_step && !is_visitor && !is_about_job)
        return run_launcher(&options, env, &misuse);
    if (misuse.status)
        return say_error(&misuse);
    if (options.job)
        return remote_job_exec(&options, env);
    return is_visitor || is_about_job ? visit(&options, env) : run_step(&options, env);
}

/* Opens /dev/null on any closed standard stream, so that no socket takes its number. */
static void fill_standard_streams(void)
{
    int fd = 0;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    fd_close(&fd);
}

/* Roles go by arguments and variables, since HTCondor may rename the executable. Only the links
 * on a script's PATH go by their names. */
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
    const char *name = argc > 0 ? basename(argv[0]) : "";
    if (text_matches(name, REMOTE_SHELL_NAMES))
        return remote_shell_main(argc, argv, &env);
    if (env_get(&env, STEP_VARIABLE) && text_matches(name, MPIRUN_NAMES))
        return client_mpirun_main(arguments, &env);
    return run_command(arguments, &env);
}
