#include "head/script.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/env.h"
#include "bind/binding.h"
#include "cli/input_file.h"
#include "head/step.h"
#include "local/leftovers.h"
#include "local/log.h"
#include "proto/callback_file.h"

/* For how long a process that the script has left must sleep to be taken for a server. */
static const double STRAGGLER_SECONDS = 0.25;

static const double SUSPICION_SECONDS = 30;
static const char PIPELINE_WARNING[] =
    "a step waits for its turn; if it is in one pipeline with the running step, use a file instead";

/* An htmpirun in the script that waits for its step. */
struct client {
    struct script *script;
    struct channel *channel; /* NULL once it has gone */
    struct step_order order;
    int streams[3];
    TAILQ_ENTRY(client) link;
};

struct script {
    struct head *head;
    struct process process;
    struct timer grace;
    struct timer suspicion;       /* that two steps wait for each other */
    TAILQ_HEAD(, client) clients; /* in the order of their turns */
    struct client *current;       /* the first of them, while its step runs */
};

static void client_finish(struct script *script, struct client *client, const struct error *result)
{
    AUTO_WIRE struct wire body = {0};
    struct error copy = *result;
    wire_error(&body, &copy);
    channel_send(client->channel, MSG_RESULT, &body);
    channel_destroy(client->channel);
    TAILQ_REMOVE(&script->clients, client, link);
    step_order_release(&client->order);
    for (size_t i = 0; i < LENGTH(client->streams); i++)
        fd_close(&client->streams[i]);
    free(client);
}

static void client_signal(struct client *client, struct signal_notice notice)
{
    struct script *script = client->script;
    if (client == script->current)
        verdict_signal(script->head, NULL, notice);
    else if (notice.stops)
        client_finish(script, client, &(struct error){.status = STATUS_SIGNAL + notice.signal});
}

static bool client_spoke(void *data, int type, struct wire *body)
{
    struct signal_notice notice = {0};
    signal_notice_wire(body, &notice);
    if (type != MSG_SIGNALLED || !wire_done(body))
        return false;
    client_signal(data, notice);
    return true;
}

static void client_left(void *data, const char *why)
{
    (void)why;
    client_signal(data, (struct signal_notice){SIGTERM, .stops = true});
}

static bool is_one_pipe(int writer, int reader)
{
    struct stat first;
    struct stat second;
    return fstat(writer, &first) == 0 && fstat(reader, &second) == 0 && S_ISFIFO(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

/* Either would wait for the other's turn for ever. */
static bool pipes_to_another(const struct client *client)
{
    for (const struct client *other = TAILQ_FIRST(&client->script->clients); other != client;
         other = TAILQ_NEXT(other, link))
        if (is_one_pipe(client->streams[STDOUT_FILENO], other->streams[STDIN_FILENO]) ||
            is_one_pipe(other->streams[STDOUT_FILENO], client->streams[STDIN_FILENO]))
            return true;
    return false;
}

/* Whether it is a pipe that the script has made. */
static bool is_piped(const struct client *client, int stream)
{
    const int fd = client->streams[stream];
    return is_one_pipe(fd, fd) && !is_one_pipe(fd, stream);
}

/* With another command between the two, a pipeline cannot be told from two that are unrelated. */
static void warn_of_pipeline(void *data)
{
    const struct script *script = data;
    const struct client *running = script->current;
    const struct client *next = running ? TAILQ_NEXT(running, link) : NULL;
    if (next && ((is_piped(running, STDIN_FILENO) && is_piped(next, STDOUT_FILENO)) ||
                 (is_piped(running, STDOUT_FILENO) && is_piped(next, STDIN_FILENO)))) {
        say("%s", PIPELINE_WARNING);
        if (script->head->meeting)
            meeting_log(script->head->meeting, PIPELINE_WARNING);
    }
}

bool script_greet(struct script *script, struct channel *channel, struct wire *body)
{
    static const struct channel_handler handler = {NULL, client_spoke, client_left};
    struct client *client = xcalloc(1, sizeof *client);
    *client = (struct client){.script = script, .channel = channel};
    step_order_wire(body, &client->order);
    for (size_t i = 0; i < LENGTH(client->streams); i++)
        client->streams[i] = channel_take_fd(channel);
    channel_set_handler(channel, &handler, client);
    TAILQ_INSERT_TAIL(&script->clients, client, link);

    struct error error = {0};
    if (!wire_done(body) || client->streams[STDERR_FILENO] < 0)
        error_set(&error, "the head could not take this step; see ulimit -n");
    else if (pipes_to_another(client))
        error_set_status(&error, STATUS_USAGE,
                         "steps take turns, so one cannot be piped into another; use a file");
    else if (script->head->doomed)
        error.status = script->head->verdict.error.status;
    if (error.status)
        client_finish(script, client, &error);
    else
        timer_start(&script->suspicion, SUSPICION_SECONDS);
    return true;
}

static void kill_script(void *data)
{
    struct script *script = data;
    family_kill(FAMILY_OF(&script->process));
}

static bool has_heard_terminal(const struct relative *relative)
{
    return relative->group == getpgrp();
}

void script_signal(struct script *script, struct signal_notice notice)
{
    if (script)
        family_signal(FAMILY_OF(&script->process), notice.signal,
                      notice.typed ? has_heard_terminal : NULL);
}

void script_stop(struct script *script, struct signal_notice notice)
{
    script_signal(script, notice);
    if (script)
        timer_start(&script->grace, script->head->options->grace);
}

static void script_ended(void *data)
{
    const struct script *script = data;
    struct error error;
    error_set(&error, "the script ended while a step still ran; end it with 'wait'");
    if (!TAILQ_EMPTY(&script->clients) && !script->head->verdict.cause)
        verdict_doom(script->head, NULL, &error);
}

/* As with sbatch it needs no x bit, and without a #! line it is a shell script. */
static int start(struct script *script, struct error *error)
{
    const struct head *head = script->head;
    const struct node *self = head->self;
    const char *file = head->options->script;
    AUTO_STRBUF struct strbuf text = {0};
    AUTO_STRVEC struct strvec argv = {0};
    if (input_file_read_script("--script", file, &text, &argv, error) < 0)
        return -1;
    if (argv.count == 0)
        strvec_push_owned(&argv, setup_find_shell());
    strvec_pushf(&argv, "%s%s", strchr(file, '/') ? "" : "./", file);
    strvec_extend(&argv, &head->options->program);

    /* Steps get the job's options from the head, so variables would only override them. */
    AUTO_STRVEC struct strvec env = {0};
    AUTO_FREE char *path = xformat("%s/step.key", self->workspace.folder);
    strvec_extend(&env, &self->env);
    options_remove_variables(&env);
    binding_mark_presets(&env, &self->user_env, strbuf_text(&text));
    env_set_default(&env, "PATH", "/usr/bin:/bin");
    env_prepend_path(&env, "PATH", self->workspace.step_bin);
    env_set(&env, STEP_VARIABLE, path);
    struct keyfile keyfile = {.secret = head->invitation.secret,
                              .socket = head->invitation.socket,
                              .directory = self->identity.directory,
                              .env = env,
                              .limits = self->limits};
    const struct child child = {.argv = &argv,
                                .env = &env,
                                .streams = {0, 1, 2},
                                .inherited_fd = -1,
                                .limits = &self->limits};
    if (keyfile_write(&keyfile, path, error) < 0)
        return -1;
    return process_start(&script->process, &child, error);
}

static void run_turn(struct script *script, struct client *client)
{
    struct head *head = script->head;
    script->current = client;
    if (!head->doomed)
        step_run(head, &client->order, client->streams);
    script->current = NULL;
    if (head->doomed) { /* the head will say why */
        client_finish(script, client, &(struct error){.status = head->verdict.error.status});
        return;
    }
    const struct error result = head->verdict.error;
    verdict_clear(head);
    if (head->meeting && result.text[0])
        meeting_log(head->meeting, result.text);
    client_finish(script, client, &result);
}

static bool reader_is_behind(void)
{
    struct pollfd streams[] = {{STDOUT_FILENO, POLLOUT}, {STDERR_FILENO, POLLOUT}};
    return poll(streams, LENGTH(streams), 0) < (int)LENGTH(streams);
}

/* Waits for what the script has left running: a filter that still has its output to deliver, or a
 * step that was put in the background at the last moment and has yet to make itself known. */
static void await_leftovers(struct script *script)
{
    const struct head *head = script->head;
    struct leftovers leftovers = {0};
    while (!head->doomed && TAILQ_EMPTY(&script->clients)) {
        leftovers_look(&leftovers, FAMILY_OF(&script->process));
        const bool held_up = leftovers.count > 0 && reader_is_behind();
        if (!held_up && !leftovers.has_filter && !leftovers.has_runnable &&
            !leftovers.has_launcher &&
            (leftovers.count == 0 || leftovers.idle_seconds >= STRAGGLER_SECONDS))
            return;
        if (!held_up && leftovers_are_overdue(&leftovers, head->options->grace)) {
            head_announce(script->head,
                          "killed what the script had left running; end it with 'wait'");
            return;
        }
        loop_run_until(head->loop, clock_now() + LEFTOVERS_TICK_SECONDS);
    }
}

void script_run(struct head *head)
{
    struct script script = {.head = head};
    script.process = (struct process){.loop = head->loop, .on_end = script_ended, .data = &script};
    script.grace = (struct timer){.loop = head->loop, .expired = kill_script, .data = &script};
    script.suspicion =
        (struct timer){.loop = head->loop, .expired = warn_of_pipeline, .data = &script};
    TAILQ_INIT(&script.clients);
    struct error error = {0};
    if (start(&script, &error) < 0) {
        verdict_doom(head, head->members, &error);
        return;
    }

    head->script = &script;
    while (process_is_running(&script.process)) {
        if (TAILQ_EMPTY(&script.clients))
            loop_step(head->loop, NEVER);
        else
            run_turn(&script, TAILQ_FIRST(&script.clients));
    }
    await_leftovers(&script);
    script_ended(&script);
    while (!TAILQ_EMPTY(&script.clients))
        client_finish(&script, TAILQ_FIRST(&script.clients),
                      &(struct error){.status = STATUS_LAUNCHER});
    head->script = NULL;

    if (!head->doomed)
        head->verdict.error =
            (struct error){.status = child_exit_status(script.process.wait_status)};
    timer_stop(&script.grace);
    timer_stop(&script.suspicion);
    kill_script(&script);
    process_release(&script.process);
}
