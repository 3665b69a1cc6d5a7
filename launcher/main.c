/* htmpirun: decides which role this process has, and by which way the job's nodes come in. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "cli/input_file.h"
#include "head/job.h"
#include "join/rsh_bootstrap.h"
#include "local/log.h"
#include "proto/call.h"

/* Where this process stands in a parallel job. */
struct position {
    bool parallel;
    int number;
    int node_count;
};

static int read_position(struct position *position, const struct strvec *env, struct error *error)
{
    const char *number = env_get_nonempty(env, "_CONDOR_PROCNO");
    const char *count = env_get_nonempty(env, "_CONDOR_NPROCS");
    *position = (struct position){.parallel = number != NULL, .node_count = 1};
    if (!number)
        return 0;
    if (!count || !text_to_int(count, 1, MAX_NODES, &position->node_count) ||
        !text_to_int(number, 0, position->node_count - 1, &position->number))
        return error_set(error,
                         "cannot be node %s of %s; a job has from 1 to %d nodes, as "
                         "_CONDOR_PROCNO and _CONDOR_NPROCS say",
                         number, count ? count : "an unknown number", MAX_NODES);
    if (env_get(env, "HTMPI_RANK"))
        return error_set_status(error, STATUS_USAGE,
                                "a rank cannot start the job's nodes again; "
                                "use --script to run several steps");
    return 0;
}

static const char *find_contact_file(const struct options *options, const struct strvec *env)
{
    const char *inherited = env_get_nonempty(env, "CONDOR_CONTACT_FILE");
    if (options->contact_file)
        return options->contact_file;
    return inherited && file_exists("%s", inherited) ? inherited : NULL;
}

/* Until the head catches them, so that it removes its own files however early it is stopped. */
static void hold_stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

/* `misuse` is what was wrong with the options, which the rest of a parallel job must be told. */
static int run_job(const struct options *options, struct strvec *env, const struct error *misuse)
{
    struct error error = {0};
    struct position position;
    const char *contact_file = find_contact_file(options, env);
    const bool runs_alone = !contact_file && !options->dry_run && !env_get(env, "HTMPI_RANK");
    if (read_position(&position, env, &error) < 0 ||
        (runs_alone && !position.parallel && slot_recover_env(env, &error) < 0))
        return say_error(&error);
    if (misuse->status && (!position.parallel || contact_file))
        return say_error(misuse);
    if (contact_file && position.number > 0) {
        say("with a contact file htmpirun starts the other nodes itself; run it on node 0 only");
        return STATUS_USAGE;
    }

    if (position.number == 0)
        hold_stop_signals();
    AUTO(node_release) struct node node = {.unfit = *misuse};
    if (node_init(&node, position.number, options, env, &error) < 0)
        return say_error(&error);
    struct meeting *meeting = position.parallel ? meeting_create(&node) : NULL;
    int status = 0;
    if (contact_file)
        status = head_run_contacts(&node, meeting, contact_file);
    else if (position.number == 0)
        status = head_run_meeting(&node, meeting, position.node_count);
    else
        status = meeting_attend(meeting, position.node_count);
    meeting_destroy(meeting);
    return status;
}

static int print_help_or_version(const struct options *options)
{
    AUTO_STRBUF struct strbuf text = {0};
    if (options->help)
        options_describe(&text);
    else
        strbuf_adds(&text, "htmpirun " HTMPIRUN_VERSION "\n");
    if (fd_write_all(STDOUT_FILENO, text.data, text.length) == 0)
        return 0;
    say("cannot write to standard output: %s", strerror(errno));
    return STATUS_LAUNCHER;
}

static int run_command(char *const *arguments, struct strvec *env)
{
    AUTO(options_release) struct options options;
    struct error misuse = {0};
    options_init(&options);
    options_parse(&options, arguments, env, &misuse);
    if (options.help || options.version)
        return print_help_or_version(&options);
    if (env_get(env, STEP_VARIABLE))
        return misuse.status ? say_error(&misuse) : step_client_main(&options, env);
    if (!misuse.status)
        input_files_capture(&options, &misuse);
    return run_job(&options, env, &misuse);
}

/* Or a socket would get the number of a stream that was closed, and with it the ranks' output. */
static void fill_standard_streams(void)
{
    int fd = 0;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    fd_close(&fd);
}

/* Roles go by arguments and variables, never by argv[0]: HTCondor may rename the executable. */
int main(int argc, char **argv)
{
    fill_standard_streams();
    AUTO_STRVEC struct strvec env = {0};
    strvec_push_array(&env, environ);
    char *const *arguments = argc > 0 ? argv + 1 : argv;
    if (text_equal(*arguments, ROLE_PROXY))
        return proxy_main(&env);
    if (text_equal(*arguments, ROLE_NODE))
        return ticket_redeem(&env);
    if (text_equal(*arguments, ROLE_ENVIRONMENT))
        return setup_report(&env);
    if (env_get(&env, ROSTER_VARIABLE))
        return agent_main(arguments, &env);
    return run_command(arguments, &env);
}
