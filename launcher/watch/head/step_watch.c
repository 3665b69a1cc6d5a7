/* Three rounds of questions may be under way at once: on usage, on stacks and on waits. */
#include "watch/head/step_watch.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/say.h"
#include "watch/head/round.h"
#include "watch/head/stack_text.h"
#include "watch/head/usage_files.h"
#include "watch/head/words.h"

static const double USAGE_SECONDS = 10;
static const double STACKS_SECONDS = 25; /* a little more than a node takes at most */

/* Each look at ranks that are at work stops them for a moment. */
static const double LOOKS_PER_TIMEOUT = 4;
static const double SHORTEST_LOOK_PAUSE = 0.5;
static const double LONGEST_LOOK_PAUSE = 300;

static const double GLANCE_PAUSE = 10;
static const double FAILED_OPEN_PAUSE = 1; /* between looks, once one has been seen */
static const double FAILED_OPEN_SECONDS = 5;

struct step_watch {
    struct step_watch_request request;
    struct options own; /* those that the step was given itself */
    struct step_usage usage;
    double start;
    bool is_over;
    struct usage_files files;

    void (*answered)(void *data);
    void *answered_data;
    struct round usage_round;
    struct round stacks_round;
    struct stacks stacks;
    bool *has_given_stacks; /* by index */
    struct stacks last_stacks;
    enum last_stacks last_wanted;

    struct timer look;
    double next_full_look; /* for --hang-timeout, by clock_now(); or NEVER */
    bool watches_opens;
    hwloc_bitmap_t failed_opens; /* the nodes that have seen one in this round */
    bool is_glance;
    struct round wait_round;
    uint64_t least_wait_ms;
    size_t wait_count; /* of the answers */
    bool has_warned;
};

/* Peers are in the order of their ranks, and mostly that of their numbers. */
static size_t index_of(const struct step_watch *watch, int node)
{
    const struct step_watch_request *request = &watch->request;
    size_t index = (size_t)node < request->peer_count ? (size_t)node : 0;
    while (request->peers[index]->identity.number != node)
        index = (index + 1) % request->peer_count;
    return index;
}

static void start_round(struct step_watch *watch, struct round *round, struct question question)
{
    question.step = watch->request.id;
    round_start(round, watch->request.peers, watch->request.peer_count, question);
}

static void on_answers(void *data)
{
    const struct step_watch *watch = data;
    if (watch->answered)
        watch->answered(watch->answered_data);
}

void step_watch_on_answers(struct step_watch *watch, void (*answered)(void *data), void *data)
{
    watch->answered = answered;
    watch->answered_data = data;
}

bool step_watch_is_asking(const struct step_watch *watch)
{
    return watch->usage_round.running || watch->stacks_round.running;
}

/* Usage */

static bool take_usage(void *data, const struct message *message)
{
    struct step_watch *watch = data;
    struct usage_on_node *on = &watch->usage.nodes[index_of(watch, message->sender)];
    node_usage_release(&on->usage);
    node_usage_wire(message->body, &on->usage);
    on->is_silent = false;
    return wire_done(message->body);
}

void step_watch_ask_usage(struct step_watch *watch, bool from_new_sample)
{
    AUTO_WIRE struct wire body = {0};
    if (!watch->usage.program || watch->is_over || watch->usage_round.running)
        return;
    for (size_t i = 0; i < watch->usage.node_count; i++)
        watch->usage.nodes[i].is_silent = true;
    wire_bool(&body, &from_new_sample);
    start_round(watch, &watch->usage_round,
                (struct question){MSG_ASK_USAGE, .body = &body, .seconds = USAGE_SECONDS});
}

struct step_usage *step_watch_usage(struct step_watch *watch)
{
    if (watch->usage.program && !watch->is_over)
        watch->usage.seconds = clock_now() - watch->start;
    return &watch->usage;
}

/* Stacks */

static bool read_stacks(struct stacks *all, const struct message *message)
{
    AUTO(stacks_release) struct stacks own = {0};
    stacks_wire(message->body, &own);
    for (size_t i = 0; i < own.count && wire_done(message->body); i++) {
        own.items[i].node = message->sender;
        *stacks_add(all, 0) = own.items[i];
        own.items[i] = (struct rank_stack){0};
    }
    return wire_done(message->body);
}

static bool take_stacks(void *data, const struct message *message)
{
    struct step_watch *watch = data;
    watch->has_given_stacks[index_of(watch, message->sender)] = true;
    return read_stacks(&watch->stacks, message);
}

static bool take_last_stacks(void *data, const struct message *message)
{
    return read_stacks(&((struct step_watch *)data)->last_stacks, message);
}

void step_watch_ask_stacks(struct step_watch *watch)
{
    if (!watch->usage.program || watch->is_over || watch->stacks_round.running)
        return;
    stacks_release(&watch->stacks);
    memset(watch->has_given_stacks, 0, watch->request.peer_count * sizeof(bool));
    start_round(watch, &watch->stacks_round,
                (struct question){MSG_ASK_STACKS, .seconds = STACKS_SECONDS});
}

void step_watch_write_stacks(struct step_watch *watch, bool of_signal, struct strbuf *out)
{
    if (of_signal ? watch->last_stacks.count == 0 : !watch->usage.program || watch->is_over)
        return;
    stacks_write(of_signal ? &watch->last_stacks : &watch->stacks, &watch->usage, out);
    AUTO_CPUSET hwloc_bitmap_t silent = cpuset_create();
    for (size_t i = 0; i < watch->request.peer_count && !of_signal; i++)
        if (!watch->has_given_stacks[i])
            cpuset_add(silent, watch->request.peers[i]->identity.number);
    AUTO_FREE char *nodes = words_for_numbers("node", silent);
    if (!hwloc_bitmap_iszero(silent))
        strbuf_addf(out, "  There was no answer from %s.\n", nodes);
}

const struct message_handler STEP_WATCH_MESSAGES[] = {
    {MSG_LAST_USAGE, take_usage}, {MSG_LAST_STACKS, take_last_stacks}, {0}};

/* Hangs */

static double look_pause(const struct step_watch *watch)
{
    return fmin(fmax(watch->request.options->hang_timeout / LOOKS_PER_TIMEOUT, SHORTEST_LOOK_PAUSE),
                LONGEST_LOOK_PAUSE);
}

static bool may_hang_in_open(const struct step_watch_request *request)
{
    if (!request->local->files.is_apart || *request->mpi != MPI_KIND_OPENMPI)
        return false;
    for (size_t i = 1; i < request->peer_count; i++) {
        const struct identity *first = &request->peers[0]->identity;
        const struct identity *other = &request->peers[i]->identity;
        if (!text_equal(first->host_id, other->host_id) ||
            !text_equal(first->directory, other->directory))
            return true;
    }
    return false;
}

static void plan_look(struct step_watch *watch)
{
    double pause = fmax(watch->next_full_look - clock_now(), 0);
    if (watch->watches_opens)
        pause = fmin(pause,
                     hwloc_bitmap_iszero(watch->failed_opens) ? GLANCE_PAUSE : FAILED_OPEN_PAUSE);
    if (pause < NEVER)
        timer_start(&watch->look, pause);
}

static void look(void *data)
{
    struct step_watch *watch = data;
    AUTO_WIRE struct wire body = {0};
    watch->is_glance = watch->watches_opens && hwloc_bitmap_iszero(watch->failed_opens) &&
                       clock_now() < watch->next_full_look;
    wire_bool(&body, &watch->is_glance);
    hwloc_bitmap_zero(watch->failed_opens);
    watch->least_wait_ms = WAITED_FOR_EVER;
    watch->wait_count = 0;
    start_round(watch, &watch->wait_round,
                (struct question){MSG_ASK_WAIT, .body = &body, .seconds = STACKS_SECONDS});
}

static void warn_of_blindness(struct step_watch *watch, int node, struct error *error)
{
    AUTO_STRBUF struct strbuf line = {0};
    error_set(error, "%s, since %s; use --time",
              watch->request.options->hang_timeout ? "--hang-timeout will not end this step"
                                                   : "MPI_File_open has failed in a rank, and if "
                                                     "the step hangs there it will not be ended",
              error->text);
    error_name_node(error, &watch->request.peers[index_of(watch, node)]->identity);
    say_into(&line, error->text);
    watch->request.handler->print(watch->request.data, &line);
    local_log(watch->request.local, error->text);
    watch->has_warned = true;
}

static bool take_wait(void *data, const struct message *reply)
{
    struct step_watch *watch = data;
    uint64_t ms = 0;
    bool has_failed_open = false;
    struct error error = {0};
    wire_u64(reply->body, &ms);
    wire_bool(reply->body, &has_failed_open);
    wire_error(reply->body, &error);
    if (has_failed_open && watch->watches_opens)
        cpuset_add(watch->failed_opens, reply->sender);
    watch->least_wait_ms = MIN(watch->least_wait_ms, ms);
    watch->wait_count++;
    if (error.status && !watch->has_warned)
        warn_of_blindness(watch, reply->sender, &error);
    return wire_done(reply->body);
}

static void end_for_failed_open(const struct step_watch *watch)
{
    AUTO_FREE char *nodes = words_for_numbers("node", watch->failed_opens);
    struct error error;
    error_set(&error,
              "MPI_File_open has failed on %s, and all ranks hang; the nodes work in "
              "separate copies of the directory, since %s; MPI-IO needs --files live or a shared "
              "file system",
              nodes, watch->request.local->files.reason);
    watch->request.handler->hung(watch->request.data, &error);
}

static void judge_wait(void *data)
{
    struct step_watch *watch = data;
    const int timeout = watch->request.options->hang_timeout;
    const bool is_known =
        watch->wait_count == watch->request.peer_count && watch->least_wait_ms != WAITED_FOR_EVER;
    const double waited = is_known ? (double)watch->least_wait_ms / 1000 : 0;
    struct error error;
    if (!hwloc_bitmap_iszero(watch->failed_opens) && waited >= FAILED_OPEN_SECONDS) {
        end_for_failed_open(watch);
        return;
    }
    if (!timeout || waited < timeout) {
        if (timeout && !watch->is_glance)
            watch->next_full_look = clock_now() + fmin(timeout - waited, look_pause(watch));
        plan_look(watch);
        return;
    }
    error_set_status(
        &error, STATUS_TIME_LIMIT,
        "all ranks have waited inside MPI for %d s, and are stopped; their stacks show "
        "where, or raise --hang-timeout",
        timeout);
    watch->request.handler->hung(watch->request.data, &error);
}

static void stop_looking(struct step_watch *watch)
{
    timer_stop(&watch->look);
    round_cancel(&watch->wait_round);
}

/* Life */

void step_watch_start(struct step_watch *watch, int rank_count, double job_start)
{
    const struct step_watch_request *request = &watch->request;
    const struct programs *programs = request->order->from_script
                                          ? &request->order->programs
                                          : &request->local->options->programs;
    watch->start = clock_now();
    watch->usage.program =
        xstrdup(programs->count > 0 ? basename(programs->items[0].argv.items[0]) : "--check");
    watch->usage.rank_count = rank_count;
    watch->usage.start = watch->start - job_start;
    watch->watches_opens = may_hang_in_open(request);
    watch->next_full_look =
        request->options->hang_timeout ? watch->start + look_pause(watch) : NEVER;
    plan_look(watch);
}

void step_watch_note_stop(struct step_watch *watch, struct signal_notice notice)
{
    watch->last_wanted = notice.stacks;
    stop_looking(watch);
}

void step_watch_end(struct step_watch *watch)
{
    AUTO_STRBUF struct strbuf text = {0};
    step_watch_usage(watch);
    watch->is_over = true;
    stop_looking(watch);
    round_cancel(&watch->usage_round);
    round_cancel(&watch->stacks_round);
    on_answers(watch);
    if (watch->last_wanted == STACKS_AT_LEISURE)
        step_watch_write_stacks(watch, true, &text);
    if (text.length > 0)
        watch->request.handler->print(watch->request.data, &text);
}

void step_watch_report(struct step_watch *watch, int status)
{
    const struct usage_report report = {(const struct step_usage *[]){&watch->usage}, 1,
                                        .has_failed = status != 0};
    AUTO_STRBUF struct strbuf text = {0};
    watch->usage.has_ended = true;
    watch->usage.status = status;
    if (!watch->usage.program)
        return;
    if (watch->own.usage) {
        usage_write_text(&report, &text);
        watch->request.handler->print(watch->request.data, &text);
    }
    usage_files_write(&watch->files, &report);
}

bool step_watch_is_reporting(const struct step_watch *watch)
{
    return watch->files.worker.running;
}

struct step_watch *step_watch_create(const struct step_watch_request *request, struct error *error)
{
    struct loop *loop = request->local->loop;
    struct step_watch *watch = xcalloc(1, sizeof *watch);
    *watch = (struct step_watch){
        *request,
        .usage = {request->number,
                  .nodes = xcalloc(request->peer_count, sizeof(struct usage_on_node)),
                  .node_count = request->peer_count},
        .files = {loop, &watch->own, request->order, request->handler->reported, request->data},
        .usage_round = {loop, take_usage, on_answers, watch},
        .stacks_round = {loop, take_stacks, on_answers, watch},
        .has_given_stacks = xcalloc(request->peer_count, sizeof(bool)),
        .look = {loop, look, watch},
        .failed_opens = cpuset_create(),
        .wait_round = {loop, take_wait, judge_wait, watch},
    };
    for (size_t i = 0; i < request->peer_count; i++)
        watch->usage.nodes[i].node = &request->peers[i]->identity;
    if (options_add_words(&watch->own, &request->order->options, error) == 0 &&
        usage_files_check(&watch->files, error) == 0)
        return watch;
    step_watch_destroy(watch);
    return NULL;
}

void step_watch_destroy(struct step_watch *watch)
{
    stop_looking(watch);
    round_cancel(&watch->usage_round);
    round_cancel(&watch->stacks_round);
    usage_files_cancel(&watch->files);
    stacks_release(&watch->stacks);
    stacks_release(&watch->last_stacks);
    step_usage_release(&watch->usage);
    options_release(&watch->own);
    hwloc_bitmap_free(watch->failed_opens);
    free(watch->has_given_stacks);
    free(watch);
}
