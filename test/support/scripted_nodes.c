/* A node reacts at once to what the head says, but what it says in return is only posted, and a
 * timer sends it. The fault of a moment takes effect there. */
#include "test/support/scripted_nodes.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "files/messages.h"
#include "launch/mpirun/mpirun.h"
#include "launch/mpirun/roster.h"
#include "test/support/dice.h"

enum { MSG_START_RANKS = MSG_OF_LAUNCH_METHOD }; /* of the plain method */
enum { MSG_UNKNOWN = 9999 };

/* Messages in one lane keep their order. One in LANE_LAST follows all that were posted before it.
 */
enum lane { LANE_MAIN, LANE_LAST, LANE_PING, LANE_MPIRUN, LANE_STALE, LANE_OF_RANKS };
enum { LANE_COUNT = LANE_OF_RANKS + MOST_NODE_RANKS };

struct posted {
    struct message header;
    enum moment moment;
    int lane;
    int rank; /* whose line it is, at AT_OUTPUT */
    struct wire body;
    struct node *node;
    struct timer timer;
};

/* A node's part in the current step. */
struct part {
    int id; /* 0 between steps */
    struct assignment assignment;
    bool has_started;
    bool is_stopping;
    bool had_grace; /* the head has sent a signal that stops, other than SIGKILL */
    bool is_done;
};

struct node {
    struct scripted_nodes *all;
    int number;
    struct node_record *record;
    struct channel *channel; /* until it is proven */
    struct link *link;
    bool is_silent;
    int longest_delay_ms;
    int deadly_signal; /* the weakest that ends its ranks; or 0 if they are stuck */
    double lane_times[LANE_COUNT];
    struct posted **posted; /* all that it ever has */
    size_t posted_count;
    struct part part;
};

struct scripted_nodes {
    struct loop *loop;
    struct scenario scenario;
    struct scripted_record *record;
    int trace_fd;
    struct node nodes[MOST_NODES];
    bool mpirun_runs;
    int succeeded_ranks;
};

static int choose(const struct node *node, int count)
{
    return roll(&node->all->scenario.dice, count);
}

static void trace(const struct node *node, const char *verb, const struct message *message)
{
    dprintf(node->all->trace_fd, "%8.3f node %d %s type %d, step %d\n", clock_now(), node->number,
            verb, message->type, message->step);
}

static bool has_fault(const struct node *node, enum fault fault)
{
    const struct scenario *scenario = &node->all->scenario;
    return scenario->fault == fault && scenario->step == node->part.id;
}

/* Posting */

static void send_posted(void *data);

/* Returns the body, for the caller to write. */
static struct wire *post(struct node *node, struct posted message)
{
    struct posted *posted = xcalloc(1, sizeof *posted);
    *posted = message;
    posted->node = node;
    posted->timer = (struct timer){node->all->loop, send_posted, posted};
    node->posted = xreallocarray(node->posted, node->posted_count + 1, sizeof(struct posted *));
    node->posted[node->posted_count++] = posted;

    double time = clock_now() + choose(node, node->longest_delay_ms + 1) / 1000.0;
    for (int lane = 0; lane < LANE_COUNT; lane++)
        if ((lane == message.lane || message.lane == LANE_LAST) && time <= node->lane_times[lane])
            time = node->lane_times[lane] + 1e-6;
    node->lane_times[message.lane] = time;
    timer_start(&posted->timer, time - clock_now());
    return &posted->body;
}

static struct wire *post_in_step(struct node *node, int type, enum moment moment, int lane)
{
    return post(node, (struct posted){{type, node->part.id}, moment, lane});
}

static struct wire *post_reply(struct node *node, const struct message *request, enum moment moment,
                               int lane)
{
    return post(node, (struct posted){{MSG_REPLY, request->step, request->request}, moment, lane});
}

static void write_failure(struct wire *body, enum cause cause, int rank, int status, bool tolerated)
{
    struct failure failure = {cause, .rank = rank, .tolerated = tolerated};
    error_set_status(&failure.error, status, "a failure of cause %d", cause);
    failure_wire(body, &failure);
}

static void write_output(struct wire *body, int rank, int stream, const char *text)
{
    AUTO_STRBUF struct strbuf bytes = {0};
    strbuf_adds(&bytes, text);
    wire_int(body, &(int){0}); /* the world */
    wire_int(body, &rank);
    wire_int(body, &stream);
    wire_strbuf(body, &bytes);
}

static void write_agent(struct wire *body, size_t group)
{
    AUTO_STRVEC struct strvec words = {0};
    strvec_push_owned(&words, mpi_share_name(group));
    strvec_push(&words, "orted");
    wire_strvec(body, &words);
}

/* Repeats a message of an earlier step, or makes up a failure in it. Only the next step shows a
 * node that the head has finished one. */
static void post_stale(struct node *node)
{
    const struct posted *old = node->posted[choose(node, (int)node->posted_count)];
    if (old->header.step == WHOLE_JOB || old->header.step >= node->part.id)
        return;
    const bool fails = choose(node, 4) == 0;
    const struct message header =
        fails ? (struct message){MSG_FAILED, old->header.step} : old->header;
    struct wire *body = post(node, (struct posted){header, .lane = LANE_STALE});
    if (fails)
        write_failure(body, CAUSE_CERTAIN, -1, 99, false);
    else
        strbuf_add(&body->written, old->body.written.data, old->body.written.length);
}

/* Ranks and mpirun */

static void end_mpirun(struct scripted_nodes *all, int wait_status)
{
    if (all->mpirun_runs)
        wire_int(post_in_step(all->nodes, MSG_MPIRUN_ENDED, AT_NO_MOMENT, LANE_MPIRUN),
                 &wait_status);
    all->mpirun_runs = false;
}

static void end_ranks(struct node *node)
{
    if (!node->part.is_done)
        post_in_step(node, MSG_DONE, AT_DONE, LANE_LAST);
    node->part.is_done = true;
}

static void fail_ranks(struct node *node, enum cause cause, int status)
{
    const bool is_of_rank = cause != CAUSE_RUNTIME && cause != CAUSE_DAEMON_EXIT;
    write_failure(post_in_step(node, MSG_FAILED, AT_NO_MOMENT, LANE_MAIN), cause,
                  is_of_rank ? node->part.assignment.first_position : -1, status, false);
    node->part.is_stopping = true;
    end_ranks(node);
}

/* Some of the other nodes fail in turn, and may well be heard before the culprit. */
static void spread_failure(struct node *culprit, enum cause cause)
{
    struct scripted_nodes *all = culprit->all;
    for (struct node *node = all->nodes; node < all->nodes + all->scenario.node_count; node++) {
        if (node == culprit || !node->part.has_started || node->part.is_done ||
            choose(node, 3) == 0)
            continue;
        const enum cause vaguer = all->scenario.mpi == MPI_KIND_NONE
                                      ? CAUSE_RANK_EXIT
                                      : (enum cause)(1 + choose(node, (int)cause - 1));
        const bool is_of_mpi = vaguer == CAUSE_RUNTIME || vaguer == CAUSE_DAEMON_EXIT;
        if (vaguer < cause)
            fail_ranks(node, vaguer, is_of_mpi ? STATUS_LAUNCHER : 1);
        if (vaguer == CAUSE_RUNTIME)
            end_mpirun(all, W_EXITCODE(1, 0));
    }
}

static void fail_culprit(struct scripted_nodes *all)
{
    static const enum cause causes[] = {[FAULT_RANK_EXITS] = CAUSE_RANK_EXIT,
                                        [FAULT_RANK_ABORTS] = CAUSE_RANK_EXIT,
                                        [FAULT_RANK_CRASHES] = CAUSE_CERTAIN,
                                        [FAULT_DAEMON_EXITS] = CAUSE_DAEMON_EXIT,
                                        [FAULT_MPIRUN_KILLED] = CAUSE_CERTAIN};
    const struct scenario *scenario = &all->scenario;
    struct node *culprit = &all->nodes[scenario->culprit];
    all->record->had_fault = true;
    if (scenario->fault == FAULT_MPIRUN_KILLED)
        end_mpirun(all, W_EXITCODE(0, SIGKILL));
    else
        fail_ranks(culprit, causes[scenario->fault], scenario->status);
    if (scenario->fault == FAULT_RANK_ABORTS)
        end_mpirun(all, W_EXITCODE(scenario->status, 0));
    spread_failure(culprit, causes[scenario->fault]);
}

static void succeed(struct node *node)
{
    struct scripted_nodes *all = node->all;
    struct assignment *assignment = &node->part.assignment;
    const bool tolerates =
        has_fault(node, FAULT_TOLERATED_EXIT) && node->number == all->scenario.culprit;
    if (tolerates)
        write_failure(post_in_step(node, MSG_FAILED, AT_NO_MOMENT, LANE_MAIN), CAUSE_RANK_EXIT,
                      assignment->first_position, all->scenario.status, true);
    else if (all->scenario.mpi != MPI_KIND_NONE)
        wire_int(post_in_step(node, MSG_FIRST_SUCCESS, AT_NO_MOMENT, LANE_MAIN),
                 &assignment->first_position);
    end_ranks(node);
    all->record->had_fault |= tolerates || has_fault(node, FAULT_MPIRUN_HANGS);
    all->succeeded_ranks += (int)assignment->plan.count;
    if (all->succeeded_ranks == assignment->job_size && !assignment->keeps_going &&
        !has_fault(node, FAULT_MPIRUN_HANGS))
        end_mpirun(all, 0);
}

static bool have_all_started(const struct scripted_nodes *all)
{
    for (int i = 0; i < all->scenario.node_count; i++)
        if (!all->nodes[i].part.has_started)
            return false;
    return true;
}

static void start_ranks(struct node *node)
{
    const struct scenario *scenario = &node->all->scenario;
    struct part *part = &node->part;
    if (!part->id || part->has_started || part->is_stopping)
        return;
    part->has_started = true;
    post_in_step(node, MSG_STARTED, AT_STARTED, LANE_MAIN);
    for (int i = 0; i < (int)part->assignment.plan.count && i < MOST_NODE_RANKS; i++) {
        const int rank = part->assignment.first_position + i;
        for (int line = 0; line < RANK_LINES; line++) {
            AUTO_FREE char *text = xformat(RANK_LINE_FORMAT, part->id, rank, line);
            const struct posted output = {
                {MSG_OUTPUT, part->id}, AT_OUTPUT, LANE_OF_RANKS + i, rank};
            write_output(post(node, output), rank, STDOUT_FILENO, text);
        }
    }
    const bool is_faulty_step = scenario->step == part->id;
    const bool will_fail = is_faulty_step && scenario->fault >= FAULT_RANK_EXITS &&
                           scenario->fault <= FAULT_MPIRUN_KILLED;
    const bool runs_on =
        is_faulty_step && scenario->ranks_run_on && node->number != scenario->culprit;
    if (part->assignment.plan.count == 0)
        end_ranks(node);
    else if (!will_fail && !runs_on)
        succeed(node);
    if (will_fail && have_all_started(node->all))
        fail_culprit(node->all);
}

static void stop_ranks(struct node *node, int signal)
{
    const bool is_deadly =
        node->deadly_signal == SIGTERM || node->deadly_signal == signal || !node->part.has_started;
    node->part.is_stopping = true;
    if (node->part.id && is_deadly)
        end_ranks(node);
}

/* Sending, and the faults that come with it */

static void transmit(struct node *node, const struct message *header, const struct wire *body)
{
    trace(node, "sends", header);
    if (header->type == MSG_REPLY)
        link_reply(node->link, header, body);
    else
        link_send(node->link, header->type, header->step, body);
}

static void hang_up(struct node *node)
{
    link_destroy(node->link);
    node->link = NULL;
}

static void send_nonsense(struct node *node, const struct posted *instead_of)
{
    const bool is_in_step = instead_of->header.step != WHOLE_JOB;
    const bool is_read =
        instead_of->header.type != MSG_REPLY || instead_of->body.written.length > 0;
    struct message header = {MSG_UNKNOWN, instead_of->header.step};
    AUTO_WIRE struct wire body = {0};
    switch (choose(node, is_in_step ? 8 : 4)) {
    case 0: /* too long, or too short */
        header = is_read ? instead_of->header : header;
        strbuf_add(&body.written, instead_of->body.written.data, instead_of->body.written.length);
        if (body.written.length > 0 && choose(node, 2))
            body.written.length = (size_t)choose(node, (int)body.written.length);
        else
            strbuf_addc(&body.written, 'x');
        break;
    case 1:
        header = (struct message){choose(node, 2) ? MSG_JOIN : MSG_BYE, WHOLE_JOB};
        break;
    case 2:
        header = (struct message){MSG_FATAL, WHOLE_JOB};
        wire_error(&body, &(struct error){.status = 0});
        break;
    case 3:
        header = (struct message){MSG_SIGNALLED, WHOLE_JOB};
        signal_notice_wire(&body, &(struct signal_notice){NSIG});
        break;
    case 4:
        header.type = MSG_OUTPUT;
        write_output(&body, node->all->record->rank_count + MOST_RANKS * choose(node, 2),
                     choose(node, 2) ? STDOUT_FILENO : STDIN_FILENO, "nonsense\n");
        break;
    case 5:
        header.type = MSG_FAILED;
        write_failure(&body, CAUSE_RANK_EXIT, 0, 0, false);
        break;
    case 6: /* while a step ends, the head does not read the launch method's messages */
        header.type = instead_of->moment == AT_END_REPLY ? MSG_UNKNOWN : MSG_AGENT;
        write_agent(&body, MOST_NODES);
        break;
    default:
        break;
    }
    transmit(node, &header, &body);
}

/* Only low bits, so that a count of ranks stays small. */
static void flip_bit(const struct node *node, struct strbuf *bytes)
{
    const int bit = 1 << choose(node, 4);
    if (bytes->length > 0)
        ((unsigned char *)bytes->data)[choose(node, (int)bytes->length)] ^= (unsigned char)bit;
}

static void send_out_of_turn(struct node *node, int step)
{
    static const int types[] = {MSG_SETUP_DONE, MSG_STARTED,       MSG_DONE,         MSG_OUTPUT,
                                MSG_FAILED,     MSG_FIRST_SUCCESS, MSG_MPIRUN_ENDED, MSG_AGENT};
    const struct message header = {types[choose(node, LENGTH(types))], step};
    AUTO_WIRE struct wire body = {0};
    if (header.type == MSG_OUTPUT)
        write_output(&body, choose(node, 3) - 2, STDERR_FILENO, "out of turn\n");
    else if (header.type == MSG_FAILED)
        write_failure(&body, (enum cause)(1 + choose(node, CAUSE_CERTAIN)),
                      choose(node, MOST_RANKS), 1 + choose(node, 20), choose(node, 2));
    else if (header.type == MSG_AGENT)
        write_agent(&body, 0);
    else if (header.type >= MSG_OF_LAUNCH_METHOD)
        wire_int(&body, &(int){choose(node, 2)});
    transmit(node, &header, &body);
}

static void report_signal(struct node *culprit, struct signal_notice notice)
{
    struct scripted_nodes *all = culprit->all;
    const struct message header = {MSG_SIGNALLED, WHOLE_JOB};
    AUTO_WIRE struct wire body = {0};
    signal_notice_wire(&body, &notice);
    transmit(culprit, &header, &body);
    if (notice.stops)
        stop_ranks(culprit, notice.signal);
    for (struct node *node = all->nodes; node < all->nodes + all->scenario.node_count; node++)
        if (!notice.stops && node != culprit && choose(node, 2))
            signal_notice_wire(post(node, (struct posted){header}), &notice);
}

/* Returns whether the message is still to be sent. */
static bool commit_fault(struct node *node, struct posted *posted)
{
    const struct scenario *scenario = &node->all->scenario;
    AUTO_WIRE struct wire body = {0};
    switch (scenario->fault) {
    case FAULT_REFUSAL:
        fail_ranks(node, CAUSE_CERTAIN, scenario->status);
        return false;
    case FAULT_SILENCE:
        node->is_silent = true;
        spread_failure(node, CAUSE_CERTAIN);
        return false;
    case FAULT_HANG_UP:
        hang_up(node);
        node->record->has_left = true;
        spread_failure(node, CAUSE_CERTAIN);
        return false;
    case FAULT_NONSENSE:
        send_nonsense(node, posted);
        node->is_silent = true;
        return false;
    case FAULT_GARBLE:
        flip_bit(node, &posted->body.written);
        return true;
    case FAULT_OUT_OF_TURN:
        send_out_of_turn(node, posted->header.step);
        return true;
    case FAULT_FATAL:
        wire_error(&body, &(struct error){scenario->status, "it cannot go on"});
        transmit(node, &(struct message){MSG_FATAL, WHOLE_JOB}, &body);
        return posted->moment != AT_SETUP_DONE;
    case FAULT_STOP_SIGNAL:
        report_signal(node,
                      (struct signal_notice){scenario->status - STATUS_SIGNAL, .stops = true});
        return true;
    case FAULT_USER_SIGNAL:
        report_signal(node, (struct signal_notice){SIGUSR1});
        return true;
    default:
        node->is_silent = node->record->has_left = posted->moment == AT_JOIN;
        return false;
    }
}

static void send_posted(void *data)
{
    struct posted *posted = data;
    struct node *node = posted->node;
    const struct scenario *scenario = &node->all->scenario;
    struct scripted_record *record = node->all->record;
    const int step = posted->header.step;
    if (node->is_silent || !node->link)
        return;
    if (!record->had_fault && node->number == scenario->culprit && scenario->moment &&
        posted->moment == scenario->moment && (step == WHOLE_JOB || step == scenario->step)) {
        record->had_fault = true;
        trace(node, "has its fault at", &posted->header);
        if (!commit_fault(node, posted))
            return;
    }
    transmit(node, &posted->header, &posted->body);
    if (posted->moment == AT_OUTPUT && posted->rank < MOST_RANKS) {
        const int line = record->lines_sent[step][posted->rank]++;
        node->record->uncredited_bytes +=
            snprintf(NULL, 0, RANK_LINE_FORMAT, step, posted->rank, line);
    }
}

/* What the head says */

static bool handle_step(void *data, const struct message *message)
{
    struct node *node = data;
    const struct scenario *scenario = &node->all->scenario;
    AUTO(step_order_release) struct step_order order = {0};
    AUTO_STRVEC struct strvec folders = {0};
    step_order_wire(message->body, &order);
    wire_strvec(message->body, &folders);
    AUTO(share_release) struct share share = {0};
    share_wire(message->body, &share);
    node->part.id = message->step;
    struct resources resources = {
        .request = scenario->has_one_rank
                       ? (struct request){.ranks = 1}
                       : (struct request){.ranks_per_node = 1 + node->number % MOST_NODE_RANKS},
        .grant = {node->number, .cpus = MOST_NODE_RANKS},
        .install = {scenario->mpi, 4},
        .need = NEEDS_MPIRUN,
        .need_reason = (char[]){"the nodes' script is mpirun's"},
    };
    resources_wire(post_reply(node, message, AT_SURVEY_REPLY, LANE_MAIN), &resources);
    return true;
}

static bool handle_place(void *data, const struct message *message)
{
    AUTO(host_order_release) struct host_order order = {0};
    AUTO(host_plan_release) struct host_plan result = {0};
    struct plan *plan = &result.plan;
    host_order_wire(message->body, &order);
    for (const struct plan_node *node = order.nodes; node < order.nodes + order.node_count;
         node++) {
        for (int i = 0; i < node->ranks; i++) {
            plan->ranks = xreallocarray(plan->ranks, plan->count + 1, sizeof *plan->ranks);
            plan->ranks[plan->count++] =
                (struct rank_plan){node->number, i, node->threads, .logical_cores = xstrdup("")};
        }
    }
    host_plan_wire(post_reply(data, message, AT_PLACE_REPLY, LANE_MAIN), &result);
    return true;
}

static bool handle_assign(void *data, const struct message *message)
{
    struct node *node = data;
    struct assignment *assignment = &node->part.assignment;
    if (assignment->job_size)
        return false;
    assignment_wire(message->body, assignment);
    node->all->record->rank_count = assignment->job_size;
    if (assignment->plan.count == 0)
        start_ranks(node);
    struct wire *body = post_reply(node, message, AT_ASSIGN_REPLY, LANE_MAIN);
    wire_strvec(body, &(struct strvec){0});
    wire_strvec(body, &(struct strvec){0});
    return true;
}

static bool handle_credit(void *data, const struct message *message)
{
    int bytes = 0;
    wire_int(message->body, &bytes);
    ((struct node *)data)->record->uncredited_bytes -= bytes;
    return true;
}

static bool handle_signal(void *data, const struct message *message)
{
    struct node *node = data;
    struct signal_notice notice = {0};
    signal_notice_wire(message->body, &notice);
    node->record->user_signals += notice.signal == SIGUSR1;
    node->part.had_grace |= notice.stops && notice.signal != SIGKILL;
    if (notice.stops)
        stop_ranks(node, notice.signal);
    return notice.signal != SIGKILL || node->part.had_grace;
}

/* The head must not end a step whose ranks it could still stop. */
static bool handle_end(void *data, const struct message *message)
{
    struct node *node = data;
    const bool is_timely = node->part.is_done || !node->deadly_signal;
    post_reply(node, message, AT_END_REPLY, LANE_LAST);
    node->record->ended_steps++;
    node->all->mpirun_runs &= node->number > 0;
    assignment_release(&node->part.assignment);
    node->part = (struct part){0};
    return is_timely;
}

static bool handle_ping(void *data, const struct message *message)
{
    post_reply(data, message, AT_NO_MOMENT, LANE_PING);
    return true;
}

/* They all share the head's directory. */
static bool handle_capacity(void *data, const struct message *message)
{
    struct wire *body = post_reply(data, message, AT_NO_MOMENT, LANE_PING);
    wire_error(body, &(struct error){0});
    capacity_wire(body, &(struct capacity){.cpus = 1});
    return true;
}

static bool handle_sweep(void *data, const struct message *message)
{
    struct wire *body = post_reply(data, message, AT_NO_MOMENT, LANE_PING);
    wire_strvec(body, &(struct strvec){0});
    wire_u64(body, &(uint64_t){0});
    return true;
}

static bool handle_files_survey(void *data, const struct message *message)
{
    AUTO(survey_order_release) struct survey_order order = {0};
    survey_order_wire(message->body, &order);
    struct wire *body = post_reply(data, message, AT_NO_MOMENT, LANE_PING);
    wire_error(body, &(struct error){0});
    survey_wire(body, &(struct survey){THE_HEAD});
    return true;
}

static bool handle_bye(void *data, const struct message *message)
{
    struct node *node = data;
    struct farewell farewell = {0};
    farewell_wire(message->body, &farewell);
    node->record->bye_status = farewell.status;
    hang_up(node);
    return true;
}

static bool handle_start_ranks(void *data, const struct message *message)
{
    struct node *node = data;
    (void)message;
    start_ranks(node);
    return node->part.assignment.job_size > 0;
}

static bool handle_start_mpirun(void *data, const struct message *message)
{
    struct node *node = data;
    AUTO(mpi_map_release) struct mpi_map map = {0};
    mpi_map_wire(message->body, &map);
    if (node->number > 0 || node->all->mpirun_runs)
        return false;
    node->all->succeeded_ranks = 0;
    node->all->mpirun_runs = !node->part.is_stopping;
    for (size_t group = 0; node->all->mpirun_runs && group < map.share_count; group++)
        write_agent(post_in_step(node, MSG_AGENT, AT_NO_MOMENT, LANE_MAIN), group);
    return true;
}

/* A node's socket is its number. */
static bool handle_start_daemon(void *data, const struct message *message)
{
    struct node *node = data;
    AUTO_STRVEC struct strvec arguments = {0};
    AUTO(roster_release) struct roster roster = {0};
    wire_strvec(message->body, &arguments);
    roster_read(&roster, &node->part.assignment.launch);
    for (size_t i = 0; i < roster.count; i++)
        start_ranks(&node->all->nodes[roster.routes[i].socket[0] - '0']);
    return roster.count > 0;
}

static bool handle_all_started(void *data, const struct message *message)
{
    (void)data;
    return wire_done(message->body);
}

static bool handle_mpirun_gone(void *data, const struct message *message)
{
    struct node *node = data;
    (void)message;
    if (!node->part.has_started && !node->part.is_stopping)
        fail_ranks(node, CAUSE_RUNTIME, STATUS_LAUNCHER);
    return true;
}

/* mpirun exits with the status of the proxy. */
static bool handle_release(void *data, const struct message *message)
{
    struct node *node = data;
    const struct assignment *assignment = &node->part.assignment;
    int rank = 0;
    int status = 0;
    wire_int(message->body, &rank);
    wire_int(message->body, &status);
    const int index = rank - assignment->first_position;
    if ((rank < 0 || (index >= 0 && index < (int)assignment->plan.count)) &&
        !has_fault(node, FAULT_MPIRUN_HANGS))
        end_mpirun(node->all, W_EXITCODE(status, 0));
    return true;
}

static message_fn *find_handler(const struct node *node, const struct message *message)
{
    static const struct message_handler of_job[] = {{MSG_PING, handle_ping},
                                                    {MSG_SIGNAL, handle_signal},
                                                    {MSG_BYE, handle_bye},
                                                    {MSG_CAPACITY, handle_capacity},
                                                    {MSG_SWEEP, handle_sweep},
                                                    {MSG_FILES_SURVEY, handle_files_survey},
                                                    {0}};
    static const struct message_handler of_step[] = {
        {MSG_PLACE, handle_place},   {MSG_ASSIGN, handle_assign}, {MSG_CREDIT, handle_credit},
        {MSG_SIGNAL, handle_signal}, {MSG_END, handle_end},       {0}};
    static const struct message_handler of_plain[] = {{MSG_START_RANKS, handle_start_ranks}, {0}};
    static const struct message_handler of_mpirun[] = {
        {MSG_START_MPIRUN, handle_start_mpirun}, {MSG_START_DAEMON, handle_start_daemon},
        {MSG_ALL_STARTED, handle_all_started},   {MSG_MPIRUN_GONE, handle_mpirun_gone},
        {MSG_RELEASE, handle_release},           {0}};
    if (message->step == WHOLE_JOB)
        return message_find(of_job, message->type);
    if (message->type == MSG_STEP)
        return node->part.id ? NULL : handle_step;
    if (message->type < MSG_OF_LAUNCH_METHOD)
        return message_find(of_step, message->type);
    return message_find(node->all->scenario.mpi == MPI_KIND_NONE ? of_plain : of_mpirun,
                        message->type);
}

/* Only credit and signals may still come for a step that the head has ended. */
static bool on_message(void *data, const struct message *message)
{
    struct node *node = data;
    const bool is_late =
        message->step != WHOLE_JOB && message->step != node->part.id && message->type != MSG_STEP;
    message_fn *handle = find_handler(node, message);
    trace(node, "gets", message);
    if (is_late && message->type == MSG_SIGNAL)
        return true;
    if (!handle || (is_late && message->type != MSG_CREDIT) || !handle(node, message) ||
        !wire_done(message->body))
        error_set(&node->all->record->violation, "node %d cannot take type %d in step %d",
                  node->number, message->type, message->step);
    post_stale(node);
    return true;
}

static void on_closed(void *data, const char *why)
{
    struct node *node = data;
    const enum fault fault = node->all->scenario.fault;
    (void)why;
    node->record->has_left |=
        node->number == node->all->scenario.culprit &&
        (fault == FAULT_NONSENSE || fault == FAULT_GARBLE || fault == FAULT_OUT_OF_TURN);
    hang_up(node);
}

static void join(void *data)
{
    static const struct link_handler handler = {on_message, on_closed};
    struct node *node = data;
    AUTO_FREE char *host = xstrdup(node->all->scenario.hosts[node->number]);
    AUTO_FREE char *number = xformat("%d", node->number);
    struct identity identity = {
        node->number,      .host_id = host,       .directory_id = (char *)"kernel 1:1",
        .host_name = host, .user = host,          .directory = host,
        .socket = number,  .pid_namespace = host, .dev_shm = choose(node, 2) ? host : number};
    node->link = link_create(node->channel, 0, &handler, node);
    node->channel = NULL;
    identity_wire(post_in_step(node, MSG_JOIN, AT_JOIN, LANE_MAIN), &identity);
    post_in_step(node, MSG_SETUP_DONE, AT_SETUP_DONE, LANE_MAIN);
}

struct scripted_nodes *scripted_nodes_create(struct loop *loop, const struct scenario *scenario,
                                             const struct invitation *invitation, int trace_fd,
                                             struct scripted_record *record)
{
    static const struct channel_handler handler = {.proven = join};
    static const int delays_ms[] = {0, 20, 200, 1000 * LONGEST_DELAY_SECONDS};
    static const int deadly_signals[] = {SIGTERM, SIGTERM, SIGTERM, SIGKILL, SIGKILL, 0};
    struct scripted_nodes *all = xcalloc(1, sizeof *all);
    *all = (struct scripted_nodes){loop, *scenario, record, trace_fd};
    for (int i = 0; i < scenario->node_count; i++) {
        struct node *node = &all->nodes[i];
        *node = (struct node){all, i, &record->nodes[i]};
        node->record->bye_status = -1;
        node->longest_delay_ms = delays_ms[choose(node, LENGTH(delays_ms))];
        node->deadly_signal = deadly_signals[choose(node, LENGTH(deadly_signals))];
        node->channel = channel_create(loop, socket_connect(invitation->socket, 0), SIDE_CALLER,
                                       &invitation->secret);
        channel_set_handler(node->channel, &handler, node);
    }
    return all;
}

void scripted_nodes_destroy(struct scripted_nodes *all)
{
    for (struct node *node = all->nodes; node < all->nodes + all->scenario.node_count; node++) {
        for (size_t i = 0; i < node->posted_count; i++) {
            timer_stop(&node->posted[i]->timer);
            wire_release(&node->posted[i]->body);
            free(node->posted[i]);
        }
        free(node->posted);
        assignment_release(&node->part.assignment);
        channel_destroy(node->channel);
        link_destroy(node->link);
    }
    free(all);
}
