/* Sends the head all that a child would inherit from this process, and the signals that it gets. */
#include "client/step.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/host_list.h"
#include "cli/input_file.h"
#include "cli/say.h"
#include "condor/job_env.h"

/* In which the writer of a pipe may show that it has finished, as echo has. */
enum { WRITER_MILLISECONDS = 100 };

static void pass_signal(void *data, int signal, bool typed)
{
    const struct call *call = data;
    struct signal_notice notice = {signal, signal != SIGUSR1 && signal != SIGUSR2, typed};
    AUTO_WIRE struct wire body = {0};
    signal_notice_wire(&body, &notice);
    link_send(call->link, MSG_SIGNALLED, WHOLE_JOB, &body);
}

/* The head asks only at the step's turn, so that a waiting step costs it one descriptor. */
static bool on_message(void *data, const struct message *message)
{
    const struct call *call = data;
    AUTO_STRBUF struct strbuf line = {0};
    if (message->type == MSG_PRINT) {
        wire_strbuf(message->body, &line);
        (void)fd_write_all(STDERR_FILENO, line.data, line.length);
        return wire_done(message->body);
    }
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        channel_pass_fd(link_channel(call->link), fd);
    link_reply(call->link, message, NULL);
    return message->type == MSG_STREAMS;
}

/* A folder in the head's sandbox stands for the same folder in every node's. */
static char *step_directory(const char *origin)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    const char *rest = here ? text_after(here, origin) : "";
    if (rest && !*rest)
        return NULL;
    return xstrdup(rest && *rest == '/' ? rest + 1 : here);
}

static int run_step(struct call *call, int type, const struct options *options,
                    struct step_order *order)
{
    static const int signals[] = {SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, 0};
    if (call_connect(call, call->file.socket) < 0)
        return say_error(&call->result);
    loop_catch(call->loop, signals, pass_signal, call);
    order->from_script = true;
    call->on_message = on_message;
    order->directory = options->is_remote_shell ? NULL : step_directory(call->file.directory);
    strvec_extend(&order->options, &options->words);
    programs_copy(&order->programs, &options->programs);
    AUTO_WIRE struct wire body = {0};
    step_order_wire(&body, order);
    call_ask(call, type, &body);
    loop_unblock_signals(call->loop);
    return say_error(&call->result);
}

int script_client_open(struct script_client *client, const struct strvec *env)
{
    AUTO_STRVEC struct strvec before = {0};
    client->env = env;
    if (env_get(env, STEP_VARIABLE))
        script_copy_without_links(&client->own_env, env, env_get(env, STEP_VARIABLE));
    if (call_open(&client->call, env, STEP_VARIABLE) < 0)
        return -1;
    script_facts_read(&client->facts, &client->call.file);
    script_copy_without_links(&before, &client->call.file.env, env_get(env, STEP_VARIABLE));
    env_diff(&client->env_changes, &before, &client->own_env);
    env_remove_matching(&client->env_changes, SHELL_VARIABLES "|" FAMILY_VARIABLE);
    return 0;
}

void script_client_release(struct script_client *client)
{
    call_release(&client->call);
    script_facts_release(&client->facts);
    strvec_release(&client->own_env);
    strvec_release(&client->env_changes);
}

int script_client_resolve_hosts(const struct script_client *client, struct options *options,
                                struct error *error)
{
    AUTO(node_table_release) struct node_table table = {0};
    AUTO_STRVEC struct strvec entries = {0};
    AUTO_STRBUF struct strbuf word = {0};
    if (!options->hosts)
        return 0;
    if (script_read_nodes(&table, client->env, error) < 0)
        return -1;
    strvec_split(&entries, options->hosts, ", ");
    for (size_t i = 0; i < entries.count; i++) {
        AUTO(host_list_release) struct host_list one = {0};
        bool is_alias = false;
        host_list_parse(&one, entries.items[i]);
        const struct identity *node = node_table_find(&table, one.items->name, &is_alias);
        const char *slots = entries.items[i] + strcspn(entries.items[i], ":");
        strbuf_addf(&word, "%s%s%s",
                    i ? "," : "host-list=", node && is_alias ? node->host_name : one.items->name,
                    slots);
    }
    return options_set(options, word.data, "--host", error);
}

/* Whatever writes to a pipe of the script's may itself be waiting for a step. So a step that reads
 * one must not hold up others, unless the writer has finished. */
static bool awaits_script(const struct script_client *client)
{
    struct stat input;
    return fstat(STDIN_FILENO, &input) == 0 && input.st_ino != client->facts.input &&
           (S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode)) &&
           poll(&(struct pollfd){STDIN_FILENO, POLLRDHUP}, 1, WRITER_MILLISECONDS) == 0;
}

int script_client_run(struct script_client *client, const struct options *options)
{
    struct call *call = &client->call;
    if (options_check_for_step(options, &call->result) < 0)
        return say_error(&call->result);
    AUTO(step_order_release)
    struct step_order order = {.script_limits = call->file.limits, .limits = rlimits_of_self()};
    order.output = fd_inode(STDOUT_FILENO);
    order.errors = fd_inode(STDERR_FILENO);
    strvec_extend(&order.env_changes, &client->env_changes);
    if (!options->overlap && awaits_script(client))
        strvec_push(&order.options, "overlap=1");
    return run_step(call, MSG_RUN_STEP, options, &order);
}

/* A session lacks what a wrapper or --setup has set, so only what it adds or changes counts. */
int step_client_visit(const struct options *options, const struct strvec *env, const char *key)
{
    AUTO_CALL struct call call = {0};
    if (options_check_for_step(options, &call.result) < 0 ||
        callback_file_read(&call.file, key, &call.result) < 0)
        return say_error(&call.result);
    AUTO(step_order_release)
    struct step_order order = {.script_limits = call.file.limits, .limits = call.file.limits};
    for (size_t i = 0; i < env->count; i++)
        if (!strvec_contains(&call.file.env, env->items[i]))
            strvec_push(&order.env_changes, env->items[i]);
    env_remove_matching(&order.env_changes, SHELL_VARIABLES "|" FAMILY_VARIABLE);
    env_remove_matching(&order.env_changes, JOB_ENV_OF_SSH_SESSION);
    strvec_push(&order.options, "visitor=1");
    return run_step(&call, MSG_VISIT_STEP, options, &order);
}

int step_note_command(struct options *options, const struct command_facts *command,
                      struct error *error)
{
    if (!options_are_exact(options) || options->exact)
        return 0;
    const bool may_spawn = !options->dry_run && options->spawn == SPAWN_AUTO &&
                           (!command->mpi.kind || command->is_dynamic);
    if (may_spawn && options_set(options, "may-spawn=1", "", error) < 0)
        return -1;
    return command->has_openmp ? options_set(options, "has-openmp=1", "", error) : 0;
}

int step_complete_options(struct options *options, const struct strvec *env, struct error *error)
{
    if (input_file_read_hosts(options, &(bool){false}, error) < 0)
        return -1;
    if (!options_are_exact(options) || options->exact || options->script)
        return 0;
    AUTO(command_facts_release) struct command_facts command = {0};
    command_inspect_here(&command, options, env);
    return step_note_command(options, &command, error);
}
