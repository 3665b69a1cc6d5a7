/* job_run(), at the end, has the order of events. The job's first failure ends it. A step that
 * fails does not, unless it is the job's only one. */
#include "head/job.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "cli/suggest.h"
#include "condor/contact.h"
#include "head/script_end.h"
#include "head/script_env.h"
#include "head/visitors.h"
#include "net/listener.h"
#include "net/network.h"

static const double QUIET_SECONDS = 10;    /* until a wait is put in the event log */
static const double FAREWELL_SECONDS = 5;  /* for the nodes to exit, once they have been told to */
static const double EVICTION_SECONDS = 60; /* for them to leave in turn */

enum { FROM_TIME_LIMIT = -2 }; /* in place of a node */

/* Besides one for each node: for the head, and for starting a few ranks of its own. */
enum { SPARE_DESCRIPTORS = 20, LAUNCH_DESCRIPTORS = 40 };

struct job {
    struct local *local;
    struct join join;
    struct invitation invitation;
    struct listener *local_listener;
    struct listener *network_listener;
    struct nodes *nodes;
    struct files_head *files;
    struct step_queue *steps;
    struct script *script; /* or NULL */
    struct time_limit limit;
    struct job_watch *watch;
    struct visitors *visitors; /* NULL until the nodes are invited */
    bool takes_steps;

    struct error outcome;
    size_t dismissed_count; /* of the nodes, from 0 on */
    bool has_gathered;
    bool has_worked;
    bool is_ending;
    bool was_interrupted;
    int suspending_signal;
};

/* `node` is -1 for none. */
static void end(struct job *job, int node, const struct error *error, struct stop stop)
{
    stop.error = *error;
    if (node >= 0 && nodes_get(job->nodes, (size_t)node)->identity.host_name)
        error_name_node(&stop.error, &nodes_get(job->nodes, (size_t)node)->identity);
    if (!job->is_ending) {
        job->outcome = stop.error;
        script_stop(job->script, stop.notice);
    }
    job->is_ending = true;
    local_note_ending(job->local, ENDING_FINAL);
    files_stop(job->files, FILES_FINISH);
    step_queue_close(job->steps, &stop);
}

static void fail(struct job *job, int node, const struct error *error)
{
    end(job, node, error, (struct stop){SIGNAL_TERMINATE});
}

void job_fail(struct job *job, const struct error *error)
{
    fail(job, 0, error);
}

static bool may_come_back(const struct job *job, int node)
{
    return job->join.takes_nodes_back && node > 0 && !job->has_gathered && !job->is_ending;
}

static void on_node_lost(void *data, int node, const struct error *error)
{
    const struct job *job = data;
    if (may_come_back(job, node)) {
        nodes_forget(job->nodes, node, error->status);
        return;
    }
    local_note_ending(job->local, ENDING_INCOMPLETE);
    fail(data, node, error);
    step_queue_lose_node(job->steps, node);
    files_lose_node(job->files, node);
}

/* Lost results are worth a line of their own, also after another failure. */
static void on_files_failed(void *data, const struct error *error)
{
    struct job *job = data;
    if (job->is_ending && strcmp(job->outcome.text, error->text) != 0)
        local_announce(job->local, error->text);
    fail(job, -1, error);
}

static void on_files_moved(void *data)
{
    step_queue_resume(((const struct job *)data)->steps);
}

static void on_node_moved(void *data, int node, const char *directory)
{
    nodes_set_directory(((const struct job *)data)->nodes, node, directory);
}

static void on_join_failed(void *data, int node, const struct error *error)
{
    const struct job *job = data;
    if (node < 0 ? !nodes_have_joined(job->nodes)
                 : !nodes_get(job->nodes, (size_t)node)->has_joined)
        fail(data, node, error);
}

static void take_signal(struct job *job, int node, struct signal_notice notice)
{
    if (!notice.stops) {
        step_queue_pass_signal(job->steps, node, notice);
        return;
    }
    const struct stop stop = stop_for_signal(notice);
    if (may_come_back(job, node)) {
        nodes_forget(job->nodes, node, stop.error.status);
        return;
    }
    local_note_ending(job->local, ENDING_INTERRUPTED);
    local_interrupt(job->local, notice.signal);
    job_watch_note_interruption(job->watch);
    end(job, node, &stop.error, stop);
    if (notice.signal == SIGINT && node == 0 &&
        job->was_interrupted) { /* a second Ctrl-C gives no grace */
        nodes_signal(job->nodes, SIGNAL_KILL, NULL, NULL);
        script_stop(job->script, SIGNAL_KILL);
        files_stop(job->files, FILES_ABANDON);
    }
    job->was_interrupted = true;
}

static void on_time_signal(void *data, struct signal_notice notice)
{
    step_queue_pass_signal(((const struct job *)data)->steps, FROM_TIME_LIMIT, notice);
}

/* Once the job's work is done, the limit only bounds the wait for its results. */
static void on_time_out(void *data, const struct error *error)
{
    const struct job *job = data;
    files_stop(job->files, FILES_UNLESS_STALLED);
    if (!job->has_worked)
        fail(data, -1, error);
}

static bool suspend_self(void *data, const struct message *reply)
{
    const struct job *job = data;
    (void)reply;
    script_signal(job->script, (struct signal_notice){SIGSTOP});
    loop_suspend(job->suspending_signal);
    nodes_signal(job->nodes, (struct signal_notice){SIGCONT}, NULL, NULL);
    script_signal(job->script, (struct signal_notice){SIGCONT});
    return true;
}

/* At Ctrl-Z the ranks get SIGSTOP, since the kernel discards SIGTSTP for a group that leads its
 * session. */
static void on_signal(void *data, struct signal_notice notice)
{
    struct job *job = data;
    if (local_is_suspension(notice)) {
        job->suspending_signal = notice.signal;
        nodes_signal(job->nodes, (struct signal_notice){SIGSTOP}, suspend_self, job);
    } else {
        take_signal(job, 0, notice);
    }
}

static bool handle_fatal(void *data, const struct message *message)
{
    struct error error = {0};
    wire_error(message->body, &error);
    if (!wire_done(message->body) || !error.status)
        return false;
    fail(data, message->sender, &error);
    return true;
}

static bool handle_signalled(void *data, const struct message *message)
{
    struct signal_notice notice = {0};
    signal_notice_wire(message->body, &notice);
    if (wire_done(message->body))
        take_signal(data, message->sender, notice);
    return wire_done(message->body);
}

static bool on_message(void *data, const struct message *message)
{
    static const struct message_handler of_job[] = {
        {MSG_FATAL, handle_fatal}, {MSG_SIGNALLED, handle_signalled}, {0}};
    const struct job *job = data;
    if (message->step != WHOLE_JOB)
        return step_queue_deliver(job->steps, message);
    message_fn *handle = message_find(of_job, message->type);
    return handle && handle(data, message);
}

static bool greet(void *data, struct channel *channel, int type, struct wire *body)
{
    const struct job *job = data;
    struct message message;
    if (!message_open(&message, type, body))
        return false;
    if (type == MSG_JOIN)
        return nodes_admit(job->nodes, channel, &message);
    if (type >= MSG_OF_FILES)
        return files_greet(job->files, channel, &message);
    if (type == MSG_VISIT || (type == MSG_VISIT_STEP && !job->takes_steps))
        return visitors_greet(job->visitors, channel, &message);
    return (type == MSG_VISIT_STEP || (type == MSG_RUN_STEP && job->script)) &&
           step_queue_greet(job->steps, channel, &message);
}

struct job *job_create(struct local *local, const struct join_method *way_in)
{
    static const struct nodes_handler handler = {on_message, on_node_lost};
    static const struct files_handler files_handler = {on_files_failed, on_files_moved,
                                                       on_node_moved};
    static const struct time_limit_handler limit_handler = {on_time_signal, on_time_out};
    struct job *job = xcalloc(1, sizeof *job);
    struct error error = {0};
    *job = (struct job){
        local, {way_in, local, 1, .includes_self = true, .failed = on_join_failed, .data = job}};
    const bool is_open = !way_in->open || way_in->open(&job->join, &error) == 0;
    job->nodes = nodes_create(&job->join, &handler, job);
    job->files = files_head_create(local, &job->invitation, nodes_list(job->nodes),
                                   job->join.node_count, &files_handler, job);
    job->limit = (struct time_limit){local->loop, &limit_handler, job};
    job->watch =
        job_watch_create(local, nodes_list(job->nodes), job->join.node_count, on_files_failed, job);
    job->steps = step_queue_create(local, job->nodes, job->files, &job->limit, job->watch);
    local_on_signal(local, on_signal, job);
    local_catch_suspension(local);
    if (!is_open ||
        (!local->setup_error.status && time_limit_start_job(&job->limit, local, &error) < 0))
        fail(job, -1, &error);
    return job;
}

static struct listener *listen_on(struct job *job, int fd)
{
    return fd < 0 ? NULL
                  : listener_create(job->local->loop, fd, &job->invitation.secret, greet, job);
}

static int call_others(struct job *job, struct error *error)
{
    const struct options *options = job->local->options;
    const long count = (long)job->join.node_count;
    const long limit = fd_limit_raise(count);
    if (count + SPARE_DESCRIPTORS + (options->dry_run ? 0 : LAUNCH_DESCRIPTORS) > limit)
        return error_set(error,
                         "%ld nodes need more than the %ld open files that are allowed; "
                         "raise the hard limit of ulimit -n",
                         count, limit);
    network_offer(&job->invitation.addresses, options->network);
    if (options->network && job->invitation.addresses.count == 0)
        return error_set(error,
                         "no interface here is in --network %s; give an interface's name or "
                         "a subnet such as 10.1.0.0/16",
                         options->network);
    if (job->local->in_job && options->ports.first == 0)
        (void)local_await_knobs(job->local);
    if (job->is_ending)
        return 0;
    job->network_listener = listen_on(
        job, socket_listen_tcp(local_ports(job->local, options), &job->invitation.port, error));
    return job->network_listener ? job->join.method->invite(&job->join, &job->invitation, error)
                                 : -1;
}

const struct invitation *job_invite(struct job *job)
{
    const struct join *join = &job->join;
    const bool has_others = !join->is_simulated && join->node_count > join->includes_self;
    struct error error = job->local->setup_error;
    secret_generate(&job->invitation.secret);
    job->invitation.socket = random_name("@htmpirun/head-");
    if (job->is_ending)
        return NULL;
    job->visitors = visitors_create(job->local, &job->invitation, job->watch);
    if (error.status ||
        !(job->local_listener =
              listen_on(job, socket_listen_local(job->invitation.socket, &error))) ||
        (has_others && call_others(job, &error) < 0))
        fail(job, join->node_count > 1 ? 0 : -1, &error);
    if (job->is_ending || !join->includes_self)
        return NULL;
    (void)local_topology(job->local, &(struct error){0}); /* loaded while the others arrive */
    return &job->invitation;
}

static bool is_late(const struct peer *peer, const void *all_joined)
{
    return *(const bool *)all_joined ? !peer->is_set_up : !peer->has_joined;
}

static const char *first_hurdle(const struct job *job)
{
    return job->join.method->first_hurdle ? job->join.method->first_hurdle : "transfer files";
}

static void log_wait(void *data)
{
    const struct job *job = data;
    AUTO_FREE char *names = nodes_name(job->nodes, is_late, &(bool){true});
    AUTO_FREE char *line =
        xformat("waiting for %s to %s, connect or set up", names, first_hurdle(job));
    local_log(job->local, line);
}

static void explain_absence(struct job *job)
{
    const bool all_joined = nodes_have_joined(job->nodes);
    AUTO_FREE char *names = nodes_name(job->nodes, is_late, &all_joined);
    struct error error;
    local_note_ending(job->local, all_joined ? ENDING_FINAL : ENDING_INCOMPLETE);
    const int seconds = job->local->options->start_timeout;
    if (all_joined)
        error_set(&error,
                  "%s did not finish --setup within %d s; raise --start-timeout if it takes longer",
                  names, seconds);
    else
        error_set(&error,
                  "%s did not arrive within %d s; raise --start-timeout if it takes longer to "
                  "%s, or give --port-range if a firewall shuts port %d",
                  names, seconds, first_hurdle(job), job->invitation.port);
    fail(job, -1, &error);
}

static void gather_nodes(struct job *job)
{
    const double deadline = clock_now() + job->local->options->start_timeout;
    struct timer quiet = {job->local->loop, log_wait, job};
    timer_start(&quiet, QUIET_SECONDS);
    while (!job->is_ending && !nodes_are_set_up(job->nodes))
        if (!loop_step(job->local->loop, deadline))
            explain_absence(job);
    timer_stop(&quiet);
    job->has_gathered = true;
    if (job->join.method->close)
        job->join.method->close(&job->join, nodes_have_joined(job->nodes) ? NULL : &job->outcome);
}

static void warn_of_variables(const struct job *job)
{
    AUTO_STRVEC struct strvec warnings = {0};
    suggest_variables(&job->local->env, &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        local_announce(job->local, warnings.items[i]);
}

/* In sshd.sh's format, for programs that read it, although no sshd runs. */
static void write_contact_file(struct job *job)
{
    AUTO_STRBUF struct strbuf lines = {0};
    const long long stamp = time(NULL);
    for (size_t i = 0; i < job->join.node_count; i++) {
        const struct identity *node = &nodes_get(job->nodes, i)->identity;
        contact_format(&(struct contact){.node = node->number,
                                         .host = node->host_name,
                                         .user = node->user,
                                         .directory = node->directory,
                                         .stamp = stamp},
                       &lines);
    }
    AUTO_FREE char *path = xformat("%s/contact", job->local->workspace.folder);
    struct error error = {0};
    if (file_write(path, 0600, &lines, &error) < 0)
        job_fail(job, &error);
    job_env_set_contact_file(&job->local->env, path);
}

static void await_steps(struct job *job)
{
    while (!step_queue_has_only_visitors(job->steps) || files_are_moving(job->files))
        loop_step(job->local->loop, NEVER);
}

static void open_files(struct job *job)
{
    files_open(job->files, job->join.head_has_checkpoint);
    await_steps(job);
}

/* A failure here replaces a success or a checkpoint, but no other failure. */
static void bring_files_home(struct job *job)
{
    files_close(job->files, &job->outcome.status);
    await_steps(job);
}

static void start_script(struct job *job)
{
    struct ledger *ledger = step_queue_ledger(job->steps);
    AUTO_STRVEC struct strvec env = {0};
    struct error error = {0};
    while (!job->is_ending && !ledger_knows_capacities(ledger))
        loop_step(job->local->loop, NEVER);
    if (job->is_ending)
        return;
    if (script_env_make(job->nodes, ledger, &job->invitation, &env, &error) < 0)
        fail(job, -1, &error);
    else if (!(job->script = script_start(job->local, &env, &error)))
        job_fail(job, &error);
}

/* What has been stopped with the whole job needs no word. */
static void run_script(struct job *job, struct meter *meter)
{
    AUTO_STRVEC struct strvec ended = {0};
    start_script(job);
    if (!job->script)
        return;
    job_watch_add_script(job->watch, meter, script_process(job->script));
    while (script_is_running(job->script))
        loop_step(job->local->loop, NEVER);
    while (!job->is_ending && script_await_leftovers(job->script))
        continue;
    const double cpu_seconds = script_end_services(job->script, job->steps, job->nodes, &ended);
    await_steps(job);
    job_watch_remove_script(job->watch, cpu_seconds);
    if (!job->is_ending)
        job->outcome = (struct error){.status = script_status(job->script)};
    if (!job->is_ending && ended.count > 0) {
        AUTO_FREE char *line = script_end_describe(&ended);
        local_announce(job->local, line);
    }
    script_destroy(job->script);
    job->script = NULL;
}

static void run_program(struct job *job)
{
    step_queue_add_own(job->steps, &job->outcome);
    await_steps(job);
}

static void start_watch(struct job *job)
{
    struct error error = {0};
    job->takes_steps = job_watch_start(job->watch, &error) == 0;
    if (!job->takes_steps)
        fail(job, -1, &error);
}

/* The reports are files of the job's, and go home with the others. A failure to write them
 * replaces only a success. */
static void report_usage(struct job *job)
{
    step_queue_dismiss_visitors(job->steps);
    while (!step_queue_is_empty(job->steps) || files_are_moving(job->files))
        loop_step(job->local->loop, NEVER);
    job->is_ending |=
        job->outcome.status && job->outcome.status != job->local->slot.outputs.checkpoint_code;
    if (job->is_ending)
        local_note_ending(job->local, ENDING_FINAL);
    job_watch_report(job->watch, job->outcome.status);
    while (job_watch_is_reporting(job->watch))
        loop_step(job->local->loop, NEVER);
}

static void dismiss(void *data)
{
    const struct job *job = data;
    nodes_dismiss(job->nodes, job->dismissed_count, job->outcome.status);
    const double deadline = clock_now() + FAREWELL_SECONDS;
    while (!nodes_have_left(job->nodes) && loop_step(job->local->loop, deadline))
        continue;
}

static bool needs_turns(const struct job *job)
{
    const struct local *local = job->local;
    const struct outputs *outputs = &local->slot.outputs;
    const bool is_checkpoint =
        job->outcome.status && job->outcome.status == outputs->checkpoint_code;
    return job->join.method->take_turn && job->join.node_count > 1 && local->slot.transfers_files &&
           nodes_have_joined(job->nodes) &&
           (is_checkpoint || (local->ends_job && local->interrupted && outputs->saves_at_evict));
}

/* All that are left share the last turn, once one has shown no transfer or an eviction has gone on
 * for long. HTCondor kills an evicted job after a time, and node 0 has yet to save its files. */
static void dismiss_in_turns(struct job *job)
{
    const size_t count = job->join.node_count;
    const double deadline = job->local->interrupted ? clock_now() + EVICTION_SECONDS : NEVER;
    int total = 0;
    bool is_seen = true;
    for (size_t next = 1; next < count;) {
        const struct identity *first = &nodes_get(job->nodes, next)->identity;
        const int before = total;
        job->dismissed_count = is_seen && clock_now() < deadline ? next + 1 : count;
        while (next < job->dismissed_count)
            total += files_count_returning(job->files, next++);
        is_seen = job->join.method->take_turn(
            &job->join, &(struct turn){first, total > before ? total : 0, dismiss, job});
    }
}

/* The head goes last, since its exit ends the job. Once a job is removed or held, any node's exit
 * ends its shadow, and with that the way to the access point. */
static void dismiss_nodes(struct job *job)
{
    job->is_ending = true; /* a later signal does not change the outcome */
    local_note_ending(job->local, ENDING_FINAL);
    if (job->outcome.text[0])
        local_announce(job->local, job->outcome.text);
    while (job_watch_is_sending(job->watch) &&
           (needs_turns(job) || job_watch_is_interrupted(job->watch)))
        loop_step(job->local->loop, NEVER);
    int returning = 0;
    if (needs_turns(job)) {
        dismiss_in_turns(job);
    } else {
        while (job->dismissed_count < job->join.node_count)
            returning += files_count_returning(job->files, job->dismissed_count++);
        dismiss(job);
    }
    while (job_watch_is_sending(job->watch))
        loop_step(job->local->loop, NEVER);
    if (job->local->slot.outputs.waits_for_all && !files_have_common_results(job->files))
        returning = 0;
    if (job->join.method->linger)
        job->join.method->linger(&job->join, returning);
}

int job_run(struct job *job, struct meter *meter)
{
    const struct options *options = job->local->options;
    gather_nodes(job);
    if (!job->is_ending)
        warn_of_variables(job);
    if (!job->is_ending && !job->join.has_contact_file)
        write_contact_file(job);
    if (!job->is_ending)
        open_files(job);
    listener_destroy(job->network_listener);
    if (!job->is_ending)
        start_watch(job);
    if (!job->is_ending && options->script && !options->dry_run)
        run_script(job, meter);
    else if (!job->is_ending)
        run_program(job);
    job->has_worked = true;
    report_usage(job);
    bring_files_home(job);
    time_limit_stop(&job->limit);
    dismiss_nodes(job);
    return job->outcome.status;
}

void job_destroy(struct job *job)
{
    local_on_signal(job->local, NULL, NULL);
    listener_destroy(job->local_listener);
    visitors_destroy(job->visitors);
    step_queue_destroy(job->steps);
    job_watch_destroy(job->watch);
    files_head_destroy(job->files);
    nodes_destroy(job->nodes);
    if (job->join.method->release)
        job->join.method->release(&job->join);
    strvec_release(&job->join.host_names);
    invitation_release(&job->invitation);
    free(job);
}
