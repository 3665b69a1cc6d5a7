/* ssh's options about the connection and the login have nothing to act on, and are passed over. */
#include "client/remote_shell.h"

#include <fcntl.h>
#include <libgen.h>
#include <pwd.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/input_file.h"
#include "cli/say.h"
#include "client/step.h"
#include "mpi/span.h"

enum { STATUS_OF_SSH = 255 };

static const char SSH_OPTIONS[] =
    "+1246ab:c:e:fgi:kl:m:no:p:qstvxAB:CD:E:F:GI:J:KL:MNO:P:Q:R:S:TVw:W:XYy";
static const char NO_COMMAND_OPTIONS[] = "?sDGLNOQRVwW"; /* tunnels, subsystems and questions */

struct ssh_line {
    const char *host;
    char *const *words;
    bool has_no_input;
    bool detaches;
    bool wants_terminal;
};

/* As with ssh, options may also follow the host. */
static int read_line(struct ssh_line *line, int argc, char **argv, struct error *error)
{
    opterr = 0;
    for (;;) {
        const int letter = getopt(argc, argv, SSH_OPTIONS);
        if (letter < 0 && (line->host || optind >= argc))
            break;
        if (letter < 0) {
            const char *at = strrchr(argv[optind], '@');
            line->host = at ? at + 1 : argv[optind];
            optind++;
        } else if (strchr(NO_COMMAND_OPTIONS, letter)) {
            return error_set(error, "the job's remote shell only runs commands; leave out -%c",
                             letter == '?' ? optopt : letter);
        }
        line->has_no_input |= letter == 'n' || letter == 'f';
        line->detaches |= letter == 'f';
        line->wants_terminal |= letter == 't';
    }
    line->words = argv + optind;
    return line->host ? 0 : error_set(error, "name a host of $HTMPI_JOB_HOSTS, and a command");
}

/* The user's login shell, as under sshd. Open MPI writes its command for that one. */
static const char *find_shell(const struct strvec *env)
{
    const struct passwd *user = getpwuid(getuid());
    const char *const shells[] = {user ? user->pw_shell : NULL, env_get(env, "SHELL"), "/bin/bash"};
    for (size_t i = 0; i < LENGTH(shells); i++)
        if (shells[i] && strrchr(shells[i], '/') &&
            text_matches(strrchr(shells[i], '/') + 1, SHELL_NAMES) && access(shells[i], X_OK) == 0)
            return shells[i];
    return "/bin/sh";
}

/* mpirun sends node 0's directory to its daemons by itself, and exits without waiting for them. So
 * their ranks must be able to work in that very directory. */
static int check_daemon(const struct script_client *client, const struct node_table *table,
                        const struct identity *node, struct error *error)
{
    if (!client->facts.has_copies && text_equal(node->directory, table->items[0].directory))
        return 0;
    return error_set(error,
                     "the MPI's own mpirun cannot use node %d (%s), since the job has no live "
                     "directory; give mpirun only options that htmpirun carries out, and load the "
                     "MPI in --setup so that mpirun is a step",
                     node->number, node->host_name);
}

static int describe_step(struct options *options, const struct ssh_line *line,
                         const struct identity *node, const char *shell, struct error *error)
{
    AUTO_STRVEC struct strvec words = {0};
    AUTO_STRVEC struct strvec command = {0};
    strvec_pushl(&words, "remote-shell=1", "mpi=none", "n=1", "bind=none", "overlap=1",
                 line->wants_terminal ? NULL : "no-pty=1", NULL);
    strvec_pushf(&words, "nodes=%d", node->number);
    if (node_has_own_name(node, line->host) && mpi_daemon_needs_own_name(line->words))
        strvec_pushf(&words, "host-name=%s", line->host);
    struct strvec *argv = &programs_add(&options->programs)->argv;
    strvec_push(argv, shell);
    strvec_push_array(&command, line->words);
    if (mpi_is_daemon_command(line->words))
        mpi_span_adapt_daemon(&command);
    if (command.count > 0) {
        strvec_push(argv, "-c");
        strvec_push_owned(argv, strvec_join(&command, " "));
    }
    return options_add_words(options, &words, error);
}

static int run(struct script_client *client, const struct ssh_line *line,
               const struct node_table *table, const struct identity *node)
{
    struct error *error = &client->call.result;
    const bool is_daemon = mpi_is_daemon_command(line->words);
    AUTO_FREE char *shell = xstrdup(find_shell(client->env));
    AUTO(options_release) struct options options;
    options_init(&options);
    if ((is_daemon && check_daemon(client, table, node, error) < 0) ||
        describe_step(&options, line, node, shell, error) < 0)
        return -1;

    /* As under ssh, the node keeps its own variables, and SHELL is set. */
    for (size_t i = client->env_changes.count; i-- > 0;)
        if (!strchr(client->env_changes.items[i], '='))
            strvec_remove(&client->env_changes, i);
    env_set(&client->env_changes, "SHELL", shell);
    if (!is_daemon)
        env_remove_matching(&client->env_changes, GPU_CHOICE_VARIABLES);
    if (line->has_no_input || is_daemon) {
        AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
        dup2(nothing, STDIN_FILENO);
    }
    if (line->detaches && daemon(true, true) < 0)
        return error_set(error, "cannot go into the background; see ulimit -u");
    return script_client_run(client, &options);
}

static void become_real_ssh(const struct script_client *client, char **argv)
{
    const char *path = env_get(&client->own_env, "PATH");
    AUTO_FREE char *ssh = file_find_program("ssh", path ? path : "/usr/bin:/bin");
    if (ssh && !file_is_same(ssh, "/proc/self/exe"))
        execve(ssh, argv, client->env->items);
}

/* A tool may have dropped the script's variables, but the key lies beside the folder of links. */
static void find_key(struct strvec *env)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes the path so
    AUTO_FREE char *link = xstrdup((const char *)getauxval(AT_EXECFN));
    if (!env_get(env, STEP_VARIABLE) && link)
        env_setf(env, STEP_VARIABLE, "%s/" SCRIPT_KEY, dirname(dirname(link)));
}

int remote_shell_main(int argc, char **argv, struct strvec *env)
{
    AUTO(script_client_release) struct script_client client = {0};
    AUTO(node_table_release) struct node_table table = {0};
    struct error *error = &client.call.result;
    struct ssh_line line = {0};
    const struct identity *node = NULL;
    find_key(env);
    if (script_client_open(&client, env) == 0 && script_read_nodes(&table, env, error) == 0 &&
        read_line(&line, argc, argv, error) == 0 &&
        !(node = node_table_find(&table, line.host, &(bool){false})))
        error_set(error, "%s is not one of the job's nodes; name one of $HTMPI_JOB_HOSTS",
                  line.host);
    const int status = node ? run(&client, &line, &table, node) : -1;
    if (status >= 0)
        return status;
    if (!node && text_matches(argv[0], "ssh|*/ssh") &&
        !(line.words && mpi_is_daemon_command(line.words)))
        become_real_ssh(&client, argv);
    say_error(error);
    return STATUS_OF_SSH;
}
