/* An entry goes through the states below, in their order. An event only changes its state and wakes
 * the queue; advance() does the rest. Files move for all entries that need it at once. */
#include "head/step_queue.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "cli/say.h"

static const double ECHO_SECONDS = 5; /* in which one signal on several nodes is one event */
static const double TURN_SECONDS = 2; /* for a client to take its turn, if others are waiting */

static const double QUIET_SECONDS = 10;  /* after which a waiting step says for whom */
static const double REPEAT_SECONDS = 60; /* in which one such line speaks for a whole ensemble */
static const double UNREAD_SECONDS = 1; /* after which a step's reader may be waiting for another */
static const double LOOK_SECONDS = 0.25; /* between looks for either */

enum { FROM_CLIENT = -1, NAMED_HOLDERS = 3 };

enum state {
    STALLED, /* its client has not answered in its turn, and seems to be stopped */
    WAITING,
    ASKING, /* for its client's streams; from here to RUNNING it holds its reservation */
    TO_SPREAD,
    SPREADING,
    RUNNING,
    TO_COLLECT,
    COLLECTING,
};

struct entry {
    struct step_queue *queue;
    enum state state;
    struct step_order order;
    struct options options; /* the job's, and its own on top */
    struct reservation reservation;
    bool *has_node;    /* by number; from its turn on, if it moves files */
    struct step *step; /* while it is RUNNING */
    int id;
    int number;
    bool overlaps;         /* it is in the second ledger */
    bool is_queued;        /* it has had to wait for others */
    struct error *outcome; /* only for the job's own step */
    struct {
        int signal;
        int source;
        double time;
    } last_notice;

    /* Only for a client's. */
    struct link *client;
    bool is_visitor;
    struct message request;
    double notice_time; /* when it is to say that it waits */
    struct timer turn;
    int input;
    struct writer *writer;
    struct time_limit limit;
    struct error *result; /* from its step's end on */
    TAILQ_ENTRY(entry) link;
};

struct step_queue {
    struct local *local;
    struct nodes *nodes;
    struct files_head *files;
    const struct time_limit *job_limit;
    struct job_watch *watch;
    struct ledger *ledger;
    struct ledger *second_ledger; /* of the steps that overlap, only to keep them off each other */
    bool refuses_visitors;
    TAILQ_HEAD(, entry) entries; /* in the order of their arrival */
    long count;
    long visitor_count;
    int last_id;
    int next_number;
    struct rank_files rank_files;
    struct timer wake;
    struct timer look; /* while steps wait */
    struct {
        uint64_t stream; /* as in struct step_order */
        double time;     /* or 0 */
    } last_wait;
    struct error closed; /* why */
};

/* The body may remove `entry`. */
#define FOR_EACH_ENTRY(entry_, queue)                                                              \
    for (struct entry * (entry_) = TAILQ_FIRST(&(queue)->entries), *next_ = NULL;                  \
         (entry_) && (next_ = TAILQ_NEXT(entry_, link), true); (entry_) = next_)

static void wake(void *data)
{
    timer_start(&((struct step_queue *)data)->wake, 0);
}

static struct ledger *ledger_of(const struct entry *entry)
{
    return entry->overlaps ? entry->queue->second_ledger : entry->queue->ledger;
}

static void grow(void *data)
{
    struct entry *entry = data;
    ledger_grow(ledger_of(entry), &entry->reservation);
}

static void set_state(struct entry *entry, enum state state)
{
    entry->state = state;
    if (state < ASKING || state > RUNNING)
        ledger_release(ledger_of(entry), &entry->reservation);
    wake(entry->queue);
}

static bool has_entry(const struct step_queue *queue, enum state state)
{
    FOR_EACH_ENTRY (entry, queue)
        if (entry->state == state)
            return true;
    return false;
}

static void remove_entry(struct entry *entry, const struct error *outcome)
{
    struct step_queue *queue = entry->queue;
    if (entry->outcome)
        *entry->outcome = *outcome;
    link_reply_error(entry->client, &entry->request, outcome);
    link_destroy(entry->client);
    writer_destroy(entry->writer);
    fd_close(&entry->input);
    timer_stop(&entry->turn);
    time_limit_stop(&entry->limit);
    ledger_release(ledger_of(entry), &entry->reservation);
    options_release(&entry->options);
    step_order_release(&entry->order);
    TAILQ_REMOVE(&queue->entries, entry, link);
    queue->count--;
    queue->visitor_count -= entry->is_visitor;
    free(entry->has_node);
    free(entry->result);
    free(entry);
    wake(queue);
}

/* Running */

/* Without a script there is only the job's own step, and a visitor finds the nodes as they are. */
static bool moves_files(const struct entry *entry)
{
    return entry->queue->local->options->script && !entry->outcome;
}

/* What has ended the whole job is for the head to say, and not for a client. */
static void on_step_end(void *data, const struct error *outcome)
{
    struct entry *entry = data;
    struct step_queue *queue = entry->queue;
    struct error result = *outcome;
    step_destroy(entry->step);
    entry->step = NULL;
    time_limit_stop(&entry->limit);
    if (!moves_files(entry)) {
        remove_entry(entry, &result);
        return;
    }
    if (!entry->is_visitor && queue->closed.status && strcmp(result.text, queue->closed.text) == 0)
        result.text[0] = '\0';
    if (!entry->is_visitor && result.text[0])
        local_log(queue->local, result.text);
    entry->result = memcpy(xcalloc(1, sizeof result), &result, sizeof result);
    set_state(entry, TO_COLLECT);
}

static void on_time_signal(void *data, struct signal_notice notice)
{
    step_signal(((const struct entry *)data)->step, notice);
}

static void on_time_out(void *data, const struct error *error)
{
    step_time_out(((const struct entry *)data)->step, error);
}

static void start(struct entry *entry)
{
    static const struct time_limit_handler handler = {on_time_signal, on_time_out};
    struct step_queue *queue = entry->queue;
    AUTO(options_release) struct options own = {0};
    struct error error = {0};
    entry->limit = (struct time_limit){queue->local->loop, &handler, entry};
    if (options_add_words(&own, &entry->order.options, &error) < 0 ||
        time_limit_start_step(&entry->limit, queue->job_limit, &own, &entry->options, &error) < 0) {
        remove_entry(entry, &error);
        return;
    }
    entry->state = RUNNING;
    entry->id = ++queue->last_id;
    entry->number = entry->is_visitor ? -1 : queue->next_number++;
    entry->step = step_start(&(struct step_request){
        entry->id, entry->number, queue->local, queue->nodes, &entry->reservation, &entry->order,
        entry->input, entry->outcome ? queue->local->writer : entry->writer, &queue->rank_files,
        queue->watch, on_step_end, entry, grow});
}

/* Files */

static void finish_move(struct step_queue *queue)
{
    FOR_EACH_ENTRY (entry, queue) {
        if (entry->state == COLLECTING)
            remove_entry(entry, entry->result);
        else if (entry->state == SPREADING)
            start(entry);
    }
}

/* Collecting comes first, so that a step finds the files of all that have ended before it. */
static void move_files(struct step_queue *queue)
{
    if (files_are_moving(queue->files))
        return;
    finish_move(queue);
    const bool collects = has_entry(queue, TO_COLLECT);
    const enum state due = collects ? TO_COLLECT : TO_SPREAD;
    if (!has_entry(queue, due))
        return;
    const size_t count = nodes_count(queue->nodes);
    AUTO_FREE struct files_use *uses = xcalloc(count, sizeof *uses);
    FOR_EACH_ENTRY (entry, queue) {
        for (size_t i = 0; entry->has_node && i < count; i++) {
            uses[i].takes_part |= entry->has_node[i] && entry->state == due;
            uses[i].is_busy |= entry->has_node[i] && entry->state == RUNNING;
        }
        if (entry->state == due)
            entry->state = collects ? COLLECTING : SPREADING;
    }
    if (!(collects ? files_collect : files_spread)(queue->files, uses))
        wake(queue);
}

/* Waiting */

static void get_ready(struct entry *entry)
{
    const struct reservation *reservation = &entry->reservation;
    if (!moves_files(entry)) {
        start(entry);
        return;
    }
    entry->has_node = xcalloc(nodes_count(entry->queue->nodes), sizeof *entry->has_node);
    for (size_t i = 0; i < reservation->count; i++)
        entry->has_node[reservation->peers[i]->identity.number] = true;
    set_state(entry, TO_SPREAD);
}

static bool on_streams(void *data, const struct message *reply)
{
    struct entry *entry = data;
    struct channel *channel = link_channel(entry->client);
    entry->input = channel_take_fd(channel);
    AUTO_CLOSE int out = channel_take_fd(channel);
    AUTO_CLOSE int err = channel_take_fd(channel);
    struct error error;
    error_set(&error, "the head could not take this step; see ulimit -n");
    (void)reply;
    if (err < 0) {
        remove_entry(entry, &error);
        return true;
    }
    timer_stop(&entry->turn);
    entry->writer = writer_create(entry->queue->local->loop, (const int[]){-1, out, err});
    if (entry->state == STALLED)
        set_state(entry, WAITING);
    else
        get_ready(entry);
    return true;
}

static void skip_turn(void *data)
{
    set_state(data, STALLED);
}

/* A count with mpirun's meaning takes a CPU for each thread that the user has asked of OpenMP.
 * A script may have asked for just what HTCondor had set, so for an OpenMP program that counts too.
 */
static int find_wanted_threads(const struct entry *entry, bool *is_guess)
{
    static const char name[] = "OMP_NUM_THREADS";
    const struct local *local = entry->queue->local;
    const struct strvec *const sources[] = {
        &entry->options.exports, &entry->order.env_changes,
        entry->options.has_openmp && entry->order.from_script ? &local->env : &local->user_env};
    int threads = 0;
    for (size_t i = 0; i < LENGTH(sources) && entry->options.demand.mapping; i++) {
        *is_guess = sources[i] == &local->env;
        if (env_get(sources[i], name))
            return text_to_int(env_get(sources[i], name), 1, MAX_CPUS, &threads) ? threads : 0;
    }
    return 0;
}

static bool chooses_gpus(const struct entry *entry)
{
    const struct programs *programs =
        entry->outcome ? &entry->queue->local->options->programs : &entry->order.programs;
    bool chooses =
        gpu_choice_find(&entry->order.env_changes) || gpu_choice_find(&entry->options.exports);
    for (size_t i = 0; i < programs->count; i++)
        chooses |= gpu_choice_find(&programs->items[i].exports) != NULL;
    return chooses;
}

/* Returns whether it still waits. */
static bool offer_turn(struct entry *entry, struct wish wish)
{
    struct error error = {0};
    wish.options = &entry->options;
    wish.wanted_threads = find_wanted_threads(entry, &wish.is_guess);
    wish.chooses_gpus = chooses_gpus(entry);
    const enum allocation result =
        ledger_reserve(ledger_of(entry), &wish, &entry->reservation, &error);
    if (result == ALLOCATION_REFUSED) {
        remove_entry(entry, &error);
    } else if (result == ALLOCATION_GRANTED && (entry->outcome || entry->writer)) {
        get_ready(entry);
    } else if (result == ALLOCATION_GRANTED) {
        set_state(entry, ASKING);
        link_ask(entry->client, MSG_STREAMS, WHOLE_JOB, NULL, on_streams, entry);
        timer_start(&entry->turn, TURN_SECONDS);
    }
    return result == ALLOCATION_WAITS;
}

/* Once earlier steps wait for every node, only a newcomer can have a turn, as it may reserve
 * nothing. */
static void offer_turns(struct step_queue *queue)
{
    const size_t node_count = nodes_count(queue->nodes);
    AUTO_FREE bool *is_awaited = xcalloc(node_count, sizeof *is_awaited);
    bool is_full = false;
    FOR_EACH_ENTRY (entry, queue) {
        if (entry->state != WAITING || (is_full && entry->is_queued && !entry->overlaps))
            continue;
        if (entry->overlaps) {
            if (offer_turn(entry, (struct wish){0}))
                offer_turn(entry, (struct wish){.overlaps = true});
        } else if (offer_turn(entry, (struct wish){.is_awaited = is_awaited})) {
            entry->is_queued = true;
            is_full = !memchr(is_awaited, false, node_count);
        }
    }
}

static bool holds_nodes(const struct entry *entry)
{
    return entry->reservation.count > 0 && !entry->overlaps && !entry->reservation.is_unbooked;
}

/* The caller frees it. */
static char *name_entry(const struct entry *entry)
{
    const struct programs *programs = &entry->order.programs;
    const char *program = programs->count > 0 ? programs->items[0].argv.items[0] : "--check";
    if (entry->options.is_remote_shell)
        return xformat("a remote shell on node %s", entry->options.nodes);
    return entry->step ? xformat("step %d (%s)", entry->number, program)
                       : xformat("a step that had not begun (%s)", program);
}

static void say_for_whom(struct entry *waiting)
{
    struct step_queue *queue = waiting->queue;
    AUTO_STRVEC struct strvec names = {0};
    AUTO_STRBUF struct strbuf line = {0};
    AUTO_WIRE struct wire body = {0};
    int count = 0;
    waiting->notice_time = NEVER;
    if (waiting->order.errors == queue->last_wait.stream &&
        clock_now() < queue->last_wait.time + REPEAT_SECONDS)
        return;
    FOR_EACH_ENTRY (entry, queue)
        if (holds_nodes(entry) && entry->step && count++ < NAMED_HOLDERS)
            strvec_push_owned(&names, name_entry(entry));
    if (count > NAMED_HOLDERS)
        strvec_pushf(&names, "and %d more", count - NAMED_HOLDERS);
    AUTO_FREE char *holders = strvec_join(&names, ", ");
    AUTO_FREE char *text =
        xformat("this step has waited %.0f s for the CPUs or GPUs of %s, and goes on waiting; "
                "with --overlap it would run beside them",
                QUIET_SECONDS, count > 0 ? holders : "earlier steps");
    say_into(&line, text);
    wire_strbuf(&body, &line);
    link_send(waiting->client, MSG_PRINT, WHOLE_JOB, &body);
    if (queue->last_wait.time == 0)
        local_log(queue->local, text);
    queue->last_wait.stream = waiting->order.errors;
    queue->last_wait.time = clock_now();
}

/* A reader such as xargs or paste may be waiting for a step that is in the queue. While it does,
 * the steps that write to it stand still, and will never give their CPUs back. */
static bool are_all_holders_unread(const struct step_queue *queue)
{
    bool has_any = false;
    FOR_EACH_ENTRY (entry, queue) {
        if (!holds_nodes(entry))
            continue;
        if (!entry->writer || writer_stalled_seconds(entry->writer) < UNREAD_SECONDS)
            return false;
        has_any = true;
    }
    return has_any;
}

/* Such a step would only stand still too. */
static bool writes_beside_holder(const struct entry *waiting)
{
    FOR_EACH_ENTRY (entry, waiting->queue)
        if (holds_nodes(entry) && entry->order.output == waiting->order.output)
            return true;
    return false;
}

static void look(void *data)
{
    struct step_queue *queue = data;
    bool admits_one = are_all_holders_unread(queue);
    FOR_EACH_ENTRY (entry, queue) {
        if (entry->state != WAITING)
            continue;
        if (admits_one && !writes_beside_holder(entry))
            admits_one = offer_turn(entry, (struct wish){.overlaps = true});
        else if (clock_now() >= entry->notice_time)
            say_for_whom(entry);
    }
    if (has_entry(queue, WAITING))
        timer_start(&queue->look, LOOK_SECONDS);
}

static void advance(void *data)
{
    struct step_queue *queue = data;
    offer_turns(queue);
    move_files(queue);
    if (!queue->look.running && has_entry(queue, WAITING))
        timer_start(&queue->look, LOOK_SECONDS);
}

/* Events */

static struct entry *add_entry(struct step_queue *queue)
{
    struct entry *entry = xcalloc(1, sizeof *entry);
    *entry = (struct entry){queue, WAITING, .notice_time = NEVER,
                            .turn = {queue->local->loop, skip_turn, entry}, .input = -1};
    TAILQ_INSERT_TAIL(&queue->entries, entry, link);
    fd_limit_raise(++queue->count + (long)nodes_count(queue->nodes));
    wake(queue);
    return entry;
}

static void read_options(struct entry *entry)
{
    struct error error = {0};
    options_init(&entry->options);
    if (options_add_words(&entry->options, &entry->queue->local->options->words, &error) < 0 ||
        options_add_words(&entry->options, &entry->order.options, &error) < 0)
        remove_entry(entry, &error);
    else
        entry->overlaps = entry->is_visitor || entry->options.overlap;
}

void step_queue_add_own(struct step_queue *queue, struct error *outcome)
{
    struct entry *entry = add_entry(queue);
    entry->order.script_limits = entry->order.limits = queue->local->limits;
    entry->outcome = outcome;
    read_options(entry);
}

static void pass_signal(struct entry *entry, int source, struct signal_notice notice)
{
    const double now = clock_now();
    if (!entry->step ||
        (notice.signal == entry->last_notice.signal && source != entry->last_notice.source &&
         now < entry->last_notice.time + ECHO_SECONDS))
        return;
    entry->last_notice.signal = notice.signal;
    entry->last_notice.source = source;
    entry->last_notice.time = now;
    step_signal(entry->step, notice);
}

void step_queue_pass_signal(struct step_queue *queue, int node, struct signal_notice notice)
{
    FOR_EACH_ENTRY (entry, queue)
        pass_signal(entry, node, notice);
}

static void take_signal(struct entry *entry, struct signal_notice notice)
{
    const struct stop stop = stop_for_signal(notice);
    if (!notice.stops)
        pass_signal(entry, FROM_CLIENT, notice);
    else if (entry->step)
        step_stop(entry->step, &stop);
    else
        remove_entry(entry, entry->result && entry->result->status
                                ? entry->result
                                : &(struct error){.status = stop.error.status});
}

static bool on_client_message(void *data, const struct message *message)
{
    struct signal_notice notice = {0};
    signal_notice_wire(message->body, &notice);
    if (message->type != MSG_SIGNALLED || !wire_done(message->body))
        return false;
    take_signal(data, notice);
    return true;
}

static void on_client_gone(void *data, const char *why)
{
    (void)why;
    take_signal(data, SIGNAL_TERMINATE);
}

bool step_queue_greet(struct step_queue *queue, struct channel *channel,
                      const struct message *message)
{
    static const struct link_handler handler = {on_client_message, on_client_gone};
    struct entry *entry = add_entry(queue);
    entry->notice_time = clock_now() + QUIET_SECONDS;
    entry->is_visitor = message->type == MSG_VISIT_STEP;
    queue->visitor_count += entry->is_visitor;
    entry->client = link_create(channel, FROM_CLIENT, &handler, entry);
    entry->request = *message;
    step_order_wire(message->body, &entry->order);

    struct error error = {.status = queue->closed.status};
    if (!wire_done(message->body))
        error_set(
            &error,
            "the head could not read this step; call the htmpirun that is on the script's PATH");
    if (entry->is_visitor && (queue->refuses_visitors || queue->closed.status))
        error_set(&error, "the job is ending, and takes no more steps");
    if (error.status)
        remove_entry(entry, &error);
    else
        read_options(entry);
    return true;
}

bool step_queue_deliver(struct step_queue *queue, const struct message *message)
{
    FOR_EACH_ENTRY (entry, queue)
        if (entry->step && entry->id == message->step)
            return step_deliver(entry->step, message);
    return true;
}

void step_queue_resume(struct step_queue *queue)
{
    finish_move(queue);
    wake(queue);
}

void step_queue_lose_node(struct step_queue *queue, int node)
{
    FOR_EACH_ENTRY (entry, queue)
        if (entry->step)
            step_lose_node(entry->step, node);
}

void step_queue_close(struct step_queue *queue, const struct stop *stop)
{
    if (!queue->closed.status)
        queue->closed = stop->error;
    FOR_EACH_ENTRY (entry, queue) {
        if (!entry->step)
            remove_entry(entry, entry->outcome ? &queue->closed
                                               : &(struct error){.status = queue->closed.status});
        else if (stop->error.status == STATUS_TIME_LIMIT)
            step_time_out(entry->step, &stop->error);
        else
            step_stop(entry->step, stop);
    }
}

void step_queue_dismiss_visitors(struct step_queue *queue)
{
    struct stop stop = {SIGNAL_TERMINATE, .is_interruption = true};
    error_set_status(&stop.error, STATUS_SIGNAL + SIGTERM,
                     "the job has ended, and this step with it");
    queue->refuses_visitors = true;
    FOR_EACH_ENTRY (entry, queue) {
        if (entry->is_visitor && entry->step)
            step_stop(entry->step, &stop);
        else if (entry->is_visitor && !entry->result)
            remove_entry(entry, &stop.error);
    }
}

bool step_queue_has_only_visitors(const struct step_queue *queue)
{
    return queue->count == queue->visitor_count;
}

bool step_queue_is_empty(const struct step_queue *queue)
{
    return queue->count == 0;
}

void step_queue_name_unfinished(const struct step_queue *queue, struct strvec *names)
{
    FOR_EACH_ENTRY (entry, queue) {
        if (entry->is_visitor ||
            (entry->step ? step_is_stopping(entry->step) : entry->result != NULL))
            continue;
        AUTO_FREE char *name = name_entry(entry);
        strvec_push_unique(names, name);
    }
}

struct ledger *step_queue_ledger(const struct step_queue *queue)
{
    return queue->ledger;
}

struct step_queue *step_queue_create(struct local *local, struct nodes *nodes,
                                     struct files_head *files, const struct time_limit *job_limit,
                                     struct job_watch *watch)
{
    struct step_queue *queue = xcalloc(1, sizeof *queue);
    *queue = (struct step_queue){local,
                                 nodes,
                                 files,
                                 job_limit,
                                 .watch = watch,
                                 .ledger = ledger_create(nodes, wake, queue),
                                 .second_ledger = ledger_create(nodes, wake, queue),
                                 .wake = {local->loop, advance, queue},
                                 .look = {local->loop, look, queue}};
    TAILQ_INIT(&queue->entries);
    return queue;
}

void step_queue_destroy(struct step_queue *queue)
{
    timer_stop(&queue->wake);
    timer_stop(&queue->look);
    ledger_destroy(queue->ledger);
    ledger_destroy(queue->second_ledger);
    rank_files_release(&queue->rank_files);
    free(queue);
}
