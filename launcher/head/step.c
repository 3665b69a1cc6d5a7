/* STAGES, near the end, has the order of events. Each stage asks something of the nodes, and is
 * over when they have answered. An event only changes the step's state and wakes it; advance() does
 * the rest. */
#include "head/step.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/worker.h"
#include "cli/say.h"
#include "head/input.h"
#include "head/step_plan.h"
#include "head/step_report.h"
#include "mpi/runtime.h"

static const double HURRIED_SECONDS = 5; /* for a node to answer, once the step is interrupted */
static const double FINISH_SECONDS = 30; /* for the launch method, once the ranks have ended */
static const double LEAST_EXCUSE_SECONDS = 0.1;

enum { ANNOUNCED_FAILURES = 20 }; /* of those that --keep-going tolerates */

enum stage { NEW, SURVEY, PLACE, ASSIGN, REPORT, START, RUN, STOP, KILL, FINISH, END, FLUSH };

/* What the step may be waiting for from a node. */
enum due { DUE_NOTHING, DUE_REPLY, DUE_STARTED, DUE_DONE, DUE_KINDS };

struct step_node {
    struct step *step;
    const struct peer *peer; /* NULL if it is not one of the step's */
    size_t index;            /* in the plan */
    bool owes[DUE_KINDS];
};

struct step {
    struct step_request request;
    struct options options;
    struct step_node *nodes;         /* by number */
    const struct peer *const *peers; /* by index; then the model, if it is none of them */
    size_t peer_count;
    size_t owing[DUE_KINDS];
    struct step_plan *plan;
    struct output *output;
    struct input_relay *relay; /* or NULL */
    struct worker saver;
    struct step_watch *watch; /* NULL if it is refused at once */
    struct launch_step launch;
    const struct launch_on_head *method; /* NULL until the ranks are placed */
    void *method_state;

    enum stage stage;
    struct timer wake;
    struct timer deadline;
    struct timer
        checkpoint; /* for the other ranks, once one has exited with checkpoint_exit_code */
    double waited;  /* for the reader, when the deadline was set */
    bool is_overdue;
    bool has_launched;
    bool is_stopping;
    bool is_interrupted;
    struct failures failures;
    int tolerated_count;
};

static void wake(void *data)
{
    timer_start(&((struct step *)data)->wake, 0);
}

static void set_deadline(struct step *step, double seconds)
{
    step->waited = writer_waited_seconds(step->request.writer);
    timer_start(&step->deadline, seconds);
}

static struct step_node *node_at(const struct step *step, size_t index)
{
    return &step->nodes[step->peers[index]->identity.number];
}

static void set_due(struct step_node *node, enum due due, bool owes)
{
    node->step->owing[due] += (size_t)owes - (size_t)node->owes[due];
    node->owes[due] = owes;
    wake(node->step);
}

static void send_to(void *data, const struct launch_node *node, int type, const struct wire *body)
{
    const struct step *step = data;
    const size_t first = node ? (size_t)(node - step->launch.nodes) : 0;
    for (size_t i = first; i < (node ? first + 1 : step->peer_count); i++)
        link_send(step->peers[i]->link, type, step->request.id, body);
}

static void grow(void *data)
{
    const struct step *step = data;
    step->request.grow(step->request.data);
    step_plan_count_room(step->plan, true);
}

static void say(const struct step *step, const char *text)
{
    AUTO_STRBUF struct strbuf line = {0};
    say_into(&line, text);
    output_write_aside(step->output, STDERR_FILENO, &line);
}

/* Failures and signals */

void step_signal(struct step *step, struct signal_notice notice)
{
    AUTO_WIRE struct wire body = {0};
    signal_notice_wire(&body, &notice);
    send_to(step, NULL, MSG_SIGNAL, &body);
}

static void stop_ranks(struct step *step, struct signal_notice notice)
{
    if (!step->is_stopping)
        step_signal(step, notice);
    if (!step->is_stopping && step->watch)
        step_watch_note_stop(step->watch, notice);
    step->is_stopping = true;
    wake(step);
}

static void record(void *data, const struct failure *failure)
{
    struct step *step = data;
    failures_add(&step->failures, failure);
    if (!failure->tolerated)
        stop_ranks(step, SIGNAL_TERMINATE);
}

static void fail(struct step *step, int node, const struct error *error)
{
    record(step, &(struct failure){CAUSE_CERTAIN, node, -1, .error = *error});
}

struct stop stop_for_signal(struct signal_notice notice)
{
    struct stop stop = {notice, .is_interruption = true};
    error_set_status(&stop.error, STATUS_SIGNAL + notice.signal, "stopped by signal %d (%s)",
                     notice.signal, strsignal(notice.signal));
    return stop;
}

void step_stop(struct step *step, const struct stop *stop)
{
    stop_ranks(step, stop->notice);
    if (!stop->is_interruption || step->failures.count == 0)
        fail(step, -1, &stop->error);
    if (!stop->is_interruption || step->is_interrupted)
        return;
    step->is_interrupted = true;
    writer_hurry(step->request.writer);
    if (step->stage == KILL || step->stage == END)
        set_deadline(step, HURRIED_SECONDS);
}

void step_time_out(struct step *step, const struct error *error)
{
    if (step->stage > RUN || step->is_stopping)
        return;
    stop_ranks(step, (struct signal_notice){SIGTERM, .stops = true, .stacks = STACKS_AT_LEISURE});
    fail(step, -1, error);
}

bool step_is_stopping(const struct step *step)
{
    return step->is_stopping;
}

void step_lose_node(struct step *step, int node)
{
    for (int due = DUE_REPLY; due < DUE_KINDS && step->nodes[node].peer; due++)
        set_due(&step->nodes[node], (enum due)due, false);
}

/* A closed pipe ends the step as it would end any program: without a word. */
static void on_write_failed(void *data, int stream, int cause)
{
    struct step *step = data;
    struct error error = {.status = STATUS_SIGNAL + SIGPIPE};
    if (cause == EPIPE && step->failures.count == 0)
        fail(step, -1, &error);
    error_set(&error, "cannot write to standard %s: %s; make room for it",
              stream == STDOUT_FILENO ? "output" : "error", strerror(cause));
    if (cause == EPIPE)
        stop_ranks(step, SIGNAL_TERMINATE);
    else
        fail(step, 0, &error);
}

static bool is_checkpoint(const struct step *step, const struct failure *failure)
{
    return failure->cause &&
           failure->error.status == step->request.local->slot.outputs.checkpoint_code;
}

static void on_checkpoint_overdue(void *data)
{
    struct step *step = data;
    if (step->stage > RUN || step->is_stopping)
        return;
    static const char warning[] =
        "stopping the ranks that have not followed another's checkpoint exit; if they were "
        "still saving, the checkpoint is incomplete, so raise --grace";
    say(step, warning);
    local_log(step->request.local, warning);
    stop_ranks(step, SIGNAL_TERMINATE);
}

/* A checkpoint is no failure, and has no message. But it does not count if another rank has failed.
 */
static struct failure review_checkpoint(const struct step *step, struct failure failure)
{
    const struct mpi_runtime *runtime =
        step->has_launched ? mpi_runtime_of(step->launch.mpi) : NULL;
    const struct failure *other =
        failures_find(&step->failures, CAUSE_RANK_EXIT, failure.error.status);
    if (other && !(runtime && runtime->means_lost_peer(other->error.status)))
        return *other;
    return (struct failure){.error.status = failure.error.status};
}

static struct error conclude(const struct step *step)
{
    struct failure failure = step->has_launched && step->method->conclude
                                 ? step->method->conclude(step->method_state)
                                 : failures_choose(&step->failures);
    if (is_checkpoint(step, &failure))
        failure = review_checkpoint(step, failure);
    for (size_t i = 0; failure.cause && failure.node < 0 && i < step->launch.node_count; i++) {
        const struct launch_node *node = &step->launch.nodes[i];
        const int index = position_of(&step->launch.order, failure.rank) - node->first_position;
        if (index >= 0 && index < node->rank_count)
            failure.node = node->identity->number;
    }
    if (step->options.is_remote_shell && failure.rank >= 0) /* as ssh says nothing */
        return (struct error){.status = failure.error.status};
    if (failure.cause && failure.node >= 0)
        error_name_node(&failure.error,
                        &nodes_get(step->request.nodes, (size_t)failure.node)->identity);
    return failure.error;
}

/* The watch */

static void print_for_watch(void *data, const struct strbuf *lines)
{
    output_write_aside(((const struct step *)data)->output, STDERR_FILENO, lines);
}

static void on_hung(void *data, const struct error *error)
{
    step_time_out(data, error);
}

/* A lost report hides no other failure. */
static void on_usage_reported(void *data, const struct error *error)
{
    struct step *step = data;
    if (error->status && conclude(step).status)
        say(step, error->text);
    else if (error->status)
        fail(step, -1, error);
    wake(step);
}

static int create_watch(struct step *step, struct error *error)
{
    static const struct step_watch_handler handler = {print_for_watch, on_hung, on_usage_reported};
    const struct step_request *request = &step->request;
    step->watch = step_watch_create(
        &(struct step_watch_request){request->local, request->id, request->number, &step->options,
                                     request->order, step->peers, step->peer_count,
                                     &step->launch.mpi, &handler, step},
        error);
    return step->watch ? 0 : -1;
}

/* Messages */

static bool handle_progress(void *data, const struct message *message)
{
    set_due(data, message->type == MSG_STARTED ? DUE_STARTED : DUE_DONE, false);
    return wire_done(message->body);
}

static bool handle_failed(void *data, const struct message *message)
{
    const struct step_node *node = data;
    struct step *step = node->step;
    struct failure failure = {.node = message->sender};
    failure_wire(message->body, &failure);
    if (!wire_done(message->body) || !failure.cause || !failure.error.status)
        return false;
    if (step->stage >= END) /* the MPI's processes are being killed, and blame each other */
        return true;
    if (is_checkpoint(step, &failure)) {
        if (!step->checkpoint.running && !step->options.keep_going)
            timer_start(&step->checkpoint, step->options.grace);
    } else if (failure.tolerated && step->tolerated_count++ < ANNOUNCED_FAILURES) {
        AUTO_FREE char *text = xformat("going on, although on node %d (%s) %s", failure.node,
                                       node->peer->identity.host_name, failure.error.text);
        say(step, text);
    }
    record(step, &failure);
    return true;
}

static void give_credit(void *data, size_t bytes)
{
    const struct step_node *node = data;
    link_send_int(node->peer->link, MSG_CREDIT, node->step->request.id, (int)bytes);
}

static bool handle_output(void *data, const struct message *message)
{
    const struct step_node *node = data;
    struct step *step = node->step;
    struct speaker speaker = {0};
    int stream = 0;
    AUTO_STRBUF struct strbuf bytes = {0};
    wire_range(message->body, &speaker.world, 0, UINT16_MAX);
    wire_range(message->body, &speaker.rank, OUTPUT_OF_LAUNCHER,
               !step->has_launched ? -1
               : speaker.world     ? MAX_RANKS
                                   : step->launch.layout->rank_count - 1);
    wire_range(message->body, &stream, STDOUT_FILENO, STDERR_FILENO);
    wire_strbuf(message->body, &bytes);
    if (!wire_done(message->body))
        return false;
    const struct receipt receipt = {give_credit, data, bytes.length};
    const bool is_runtime_error = speaker.rank == OUTPUT_OF_RUNTIME && stream == STDERR_FILENO;
    if (is_runtime_error && step->stage >= END)
        return true;
    if (is_runtime_error && step->has_launched && step->method->filter_errors)
        step->method->filter_errors(step->method_state, &bytes);
    struct error error = {0};
    if (output_write(step->output, &node->peer->identity, speaker, stream, &bytes, &receipt,
                     &error) < 0)
        fail(step, 0, &error);
    return true;
}

bool step_deliver(struct step *step, const struct message *message)
{
    static const struct message_handler own[] = {{MSG_STARTED, handle_progress},
                                                 {MSG_DONE, handle_progress},
                                                 {MSG_FAILED, handle_failed},
                                                 {MSG_OUTPUT, handle_output},
                                                 {0}};
    struct step_node *node = &step->nodes[message->sender];
    message_fn *handle = message_find(own, message->type);
    if (handle || !node->peer)
        return node->peer && handle(node, message);
    if ((handle = message_find(STEP_WATCH_MESSAGES, message->type)))
        return step->has_launched && handle(step->watch, message);
    handle = step->has_launched ? message_find(step->method->messages, message->type) : NULL;
    wake(step);
    return handle && (step->stage >= END || handle(step->method_state, message));
}

/* The stages */

static bool on_reply(void *data, const struct message *reply);

static void ask(struct step *step, size_t index, int type, const struct wire *body)
{
    struct step_node *node = node_at(step, index);
    link_ask(node->peer->link, type, step->request.id, body, on_reply, node);
    set_due(node, DUE_REPLY, node->peer->link);
}

static int survey(struct step *step, struct error *error)
{
    for (size_t i = 0; i < step->peer_count; i++) {
        AUTO_WIRE struct wire body = {0};
        if (step->peers[i]->is_simulated)
            continue;
        step_plan_write_order(step->plan, i, &body);
        ask(step, i, MSG_STEP, &body);
        set_due(node_at(step, i), DUE_STARTED, step->peers[i]->link && !step->options.dry_run);
        set_due(node_at(step, i), DUE_DONE, step->peers[i]->link);
    }
    (void)error;
    return 0;
}

static int place(struct step *step, struct error *error)
{
    if (options_add_words(&step->options, &step_plan_resources(step->plan, 0)->options, error) <
            0 ||
        step_plan_count_ranks(step->plan, error) < 0)
        return -1;
    for (size_t i = 0; i < step->launch.node_count; i++) {
        AUTO_WIRE struct wire body = {0};
        if (step->peers[i]->link && step_plan_write_host_order(step->plan, i, &body))
            ask(step, i, MSG_PLACE, &body);
    }
    return 0;
}

/* Node 0 has the job's own input even where it is not the head's process. */
static enum input choose_input(const struct step *step)
{
    const struct identity *first = &step->peers[0]->identity;
    if (step->request.input < 0)
        return first->number == 0 ? INPUT_OWN : INPUT_RELAYED;
    return strcmp(first->socket, step->request.local->identity.socket) == 0 ? INPUT_PASSED
                                                                            : INPUT_RELAYED;
}

static int assign(struct step *step, struct error *error)
{
    const struct launch_on_head *method = launch_method_of(step->launch.method).head;
    if (step_plan_complete(step->plan, error) < 0 ||
        !(step->method_state = method->create(&step->launch, error)))
        return -1;
    step->method = method;
    if (choose_input(step) == INPUT_PASSED)
        channel_pass_fd(link_channel(step->peers[0]->link), step->request.input);
    for (size_t i = 0; i < step->launch.node_count; i++) {
        AUTO_WIRE struct wire launch = {0};
        AUTO_WIRE struct wire body = {0};
        if (step->peers[i]->is_simulated)
            continue;
        method->assign(step->method_state, i, &launch);
        step_plan_write_assignment(step->plan, i, i == 0 ? choose_input(step) : INPUT_NONE,
                                   &launch.written, &body);
        ask(step, i, MSG_ASSIGN, &body);
    }
    return 0;
}

static int save_reports(void *data, struct wire *answer, struct error *error)
{
    const struct step *step = data;
    (void)answer;
    return step_report_save(&step->launch, step->request.order, error);
}

static void on_reports_saved(void *data, struct wire *answer, const struct error *error)
{
    (void)answer;
    if (error->status)
        fail(data, -1, error);
    wake(data);
}

static int report(struct step *step, struct error *error)
{
    if (output_begin(step->output, &step_plan_resources(step->plan, 0)->output,
                     step_plan_warnings(step->plan), error) < 0)
        return -1;
    step_plan_gather_notes(step->plan);
    if (step->options.svg || step->options.rankfile_out)
        worker_start(&step->saver);
    return 0;
}

static void start(struct step *step)
{
    step_report_print(&step->launch, step_plan_warnings(step->plan), step->output);
    step->has_launched = !step->options.dry_run && !step->is_stopping;
    if (!step->has_launched)
        return;
    job_watch_add_step(step->request.watch, step->watch, step->launch.layout->rank_count);
    step->method->start(step->method_state);
    const int input = step->request.input < 0 ? STDIN_FILENO : step->request.input;
    struct error error = {0};
    if (choose_input(step) == INPUT_RELAYED &&
        !(step->relay = input_relay_start(step->request.local->loop, input, step->peers[0],
                                          step->request.id, &error)))
        fail(step, -1, &error);
}

static void run(struct step *step)
{
    if (step->has_launched && step->method->all_started)
        step->method->all_started(step->method_state);
}

static double patience(const struct step *step)
{
    return step->is_interrupted ? HURRIED_SECONDS : step->request.local->options->peer_timeout;
}

static void stop(struct step *step)
{
    worker_cancel(&step->saver);
    for (size_t i = 0; i < step->peer_count; i++) {
        link_forget(step->peers[i]->link, node_at(step, i));
        set_due(node_at(step, i), DUE_REPLY, false);
        if (!step->is_stopping) /* a dry run */
            set_due(node_at(step, i), DUE_DONE, false);
    }
    set_deadline(step, step->options.grace);
}

static void kill_ranks(struct step *step)
{
    if (step->owing[DUE_DONE] > 0)
        step_signal(step, SIGNAL_KILL);
    set_deadline(step, patience(step));
}

static void finish(struct step *step)
{
    if (step->has_launched && step->method->finish)
        step->method->finish(step->method_state);
    set_deadline(step, FINISH_SECONDS);
}

static void end(struct step *step)
{
    AUTO_STRBUF struct strbuf text = {0};
    if (step->has_launched && step->method->last_words)
        step->method->last_words(step->method_state, &text);
    if (text.length > 0)
        output_write_aside(step->output, STDERR_FILENO, &text);
    if (step->has_launched)
        step_watch_end(step->watch);
    for (size_t i = 0; i < step->peer_count; i++)
        ask(step, i, MSG_END, NULL);
    set_deadline(step, patience(step));
}

static void flush(struct step *step)
{
    for (size_t i = 0; i < step->peer_count; i++)
        if (node_at(step, i)->owes[DUE_REPLY])
            nodes_drop(step->request.nodes, step->peers[i]->identity.number, "it does not answer");
    const struct error outcome = conclude(step);
    if (step->has_launched)
        step_watch_report(step->watch, outcome.status);
    if (outcome.text[0] || step->options.usage) /* that gets a line of its own */
        output_write_aside(step->output, STDERR_FILENO, &(struct strbuf){0});
}

/* A stage begins with `prepare`, which can fail, or with `enter`. */
static const struct {
    int (*prepare)(struct step *step, struct error *error);
    void (*enter)(struct step *step);
    enum due awaits;
    const char *task; /* "node 3 did not ...", if the stage is limited by --start-timeout */
    bool (*read_reply)(struct step_plan *plan, size_t index, struct wire *body);
} STAGES[] = {
    [SURVEY] = {survey, NULL, DUE_REPLY, "report its CPUs and GPUs", step_plan_read_resources},
    [PLACE] = {place, NULL, DUE_REPLY, "plan its host", step_plan_read_host_plan},
    [ASSIGN] = {assign, NULL, DUE_REPLY, "get ready", step_plan_read_remarks},
    [REPORT] = {report, NULL, DUE_NOTHING, "get written"},
    [START] = {NULL, start, DUE_STARTED, "start its ranks"},
    [RUN] = {NULL, run, DUE_DONE},
    [STOP] = {NULL, stop, DUE_DONE},
    [KILL] = {NULL, kill_ranks, DUE_DONE},
    [FINISH] = {NULL, finish},
    [END] = {NULL, end, DUE_REPLY},
    [FLUSH] = {NULL, flush},
};

static bool on_reply(void *data, const struct message *reply)
{
    struct step_node *node = data;
    const enum stage stage = node->step->stage;
    set_due(node, DUE_REPLY, false);
    return !STAGES[stage].read_reply ||
           STAGES[stage].read_reply(node->step->plan, node->index, reply->body);
}

static bool is_late(const struct peer *peer, const void *data)
{
    const struct step *step = data;
    return step->nodes[peer->identity.number].owes[STAGES[step->stage].awaits];
}

/* Time in which the reader of the output was behind does not count, since the nodes were waiting
 * for it. */
static void on_deadline(void *data)
{
    struct step *step = data;
    const double excused = writer_waited_seconds(step->request.writer) - step->waited;
    if (!step->is_interrupted &&
        (excused >= LEAST_EXCUSE_SECONDS || !writer_is_empty(step->request.writer))) {
        set_deadline(step, fmax(excused, LEAST_EXCUSE_SECONDS));
        return;
    }
    step->is_overdue = true;
    wake(step);
    if (!STAGES[step->stage].task || step->is_stopping)
        return;
    AUTO_FREE char *names = nodes_name(step->request.nodes, is_late, step);
    struct error error;
    error_set(&error, "%s did not %s within %d s; see any messages above, or raise --start-timeout",
              step->stage == REPORT ? "the file of --svg or --rankfile-out" : names,
              STAGES[step->stage].task, step->options.start_timeout);
    fail(step, -1, &error);
}

static bool is_stage_over(const struct step *step)
{
    if (step->is_overdue || (step->is_stopping && step->stage < STOP) ||
        (step->stage == RUN && !step->has_launched))
        return true;
    if (step->stage == FINISH && step->has_launched && step->method->is_finishing)
        return step->is_interrupted || !step->method->is_finishing(step->method_state);
    if ((step->stage == RUN || step->stage == STOP) && step->has_launched &&
        step->method->has_others && step->method->has_others(step->method_state))
        return false;
    if (step->stage == FLUSH)
        return writer_is_empty(step->request.writer) &&
               (!step->watch || !step_watch_is_reporting(step->watch));
    return step->owing[STAGES[step->stage].awaits] == 0 && !step->saver.running;
}

static void enter(struct step *step, enum stage stage)
{
    struct error error = {0};
    step->stage = stage;
    step->is_overdue = false;
    timer_stop(&step->deadline);
    if (STAGES[stage].task)
        set_deadline(step, step->options.start_timeout);
    if (STAGES[stage].enter)
        STAGES[stage].enter(step);
    else if (STAGES[stage].prepare(step, &error) < 0)
        fail(step, -1, &error);
}

static void advance(void *data)
{
    struct step *step = data;
    while (step->stage < FLUSH && is_stage_over(step)) {
        const enum stage skip_to = step->stage == NEW ? FLUSH : STOP;
        enter(step, step->is_stopping && step->stage < STOP ? skip_to : step->stage + 1);
    }
    if (step->stage == FLUSH && is_stage_over(step)) {
        const struct error outcome = conclude(step);
        timer_stop(&step->wake);
        step->request.ended(step->request.data, &outcome);
    }
}

struct step *step_start(const struct step_request *request)
{
    static const struct writer_handler handler = {on_write_failed, wake};
    struct local *local = request->local;
    const size_t count = request->reservation->count + request->reservation->has_extra_model;
    struct step *step = xcalloc(1, sizeof *step);
    *step = (struct step){
        *request,
        .nodes = xcalloc(nodes_count(request->nodes), sizeof(struct step_node)),
        .peers = request->reservation->peers,
        .peer_count = count,
        .saver = {local->loop, save_reports, on_reports_saved, step},
        .launch = {&step->options, .failures = &step->failures, .loop = local->loop,
                   .send = send_to, .fail = record, .grow = grow, .data = step},
        .wake = {local->loop, advance, step},
        .checkpoint = {local->loop, on_checkpoint_overdue, step},
        .deadline = {local->loop, on_deadline, step},
    };
    step->plan = step_plan_create(local, request->order, request->reservation, &step->launch);
    for (size_t i = 0; i < count; i++)
        *node_at(step, i) = (struct step_node){step, step->peers[i], i};
    step->output = output_create(&(struct output_request){request->number, &step->launch,
                                                          request->order, local->identity.host_name,
                                                          request->writer, request->files});
    writer_set_handler(request->writer, &handler, step);

    struct error error = {0};
    options_init(&step->options);
    if (options_add_words(&step->options, &local->options->words, &error) < 0 ||
        options_add_words(&step->options, &request->order->options, &error) < 0 ||
        create_watch(step, &error) < 0)
        fail(step, -1, &error);
    step->launch.ports = local_ports(local, &step->options);
    wake(step);
    return step;
}

void step_destroy(struct step *step)
{
    timer_stop(&step->checkpoint);
    writer_set_handler(step->request.writer, NULL, NULL);
    if (step->has_launched)
        job_watch_remove_step(step->request.watch, step->watch);
    if (step->watch)
        step_watch_destroy(step->watch);
    if (step->method)
        step->method->destroy(step->method_state);
    input_relay_destroy(step->relay);
    output_destroy(step->output);
    step_plan_destroy(step->plan);
    failures_release(&step->failures);
    options_release(&step->options);
    free(step->nodes);
    free(step);
}
