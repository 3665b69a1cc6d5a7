/* Every step takes all nodes, so only the first in the queue runs. Its turn begins when the
 * script's files have been spread, and ends when its own have been collected. */
#include "head/step_queue.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"

static const double ECHO_SECONDS = 5;       /* in which one signal on several nodes is one event */
static const double SUSPICION_SECONDS = 30; /* until two steps seem to wait for each other */

static const double TURN_SECONDS = 2; /* for a client to take its turn, if others are waiting */

enum { FROM_CLIENT = -1 };

struct entry {
    struct step_queue *queue;
    struct step_order order;
    struct error *outcome; /* only for the job's own step */

    /* Only for a client's. */
    struct link *client;
    struct message request;
    struct step_pipes pipes;
    bool was_asked; /* for its streams */
    int input;
    struct writer *writer;
    bool has_spread;
    struct error *result; /* from its step's end on */
    TAILQ_ENTRY(entry) link;
};

struct step_queue {
    struct local *local;
    struct nodes *nodes;
    TAILQ_HEAD(, entry) entries;
    long count;
    struct step *step; /* the first entry's, once it runs */
    int step_id;
    struct rank_files rank_files;
    struct files_head *files;
    struct timer turn;
    struct timer suspicion;
    struct error closed; /* why */
    struct {
        int signal;
        int source;
        double time;
    } last_notice;
};

static void offer_turn(struct step_queue *queue);

static void remove_entry(struct entry *entry, const struct error *outcome)
{
    struct step_queue *queue = entry->queue;
    if (entry->outcome)
        *entry->outcome = *outcome;
    link_reply_error(entry->client, &entry->request, outcome);
    link_destroy(entry->client);
    writer_destroy(entry->writer);
    fd_close(&entry->input);
    step_order_release(&entry->order);
    TAILQ_REMOVE(&queue->entries, entry, link);
    queue->count--;
    free(entry->result);
    free(entry);
    offer_turn(queue);
}

/* What has ended the whole job is for the head to say, and not for a client. */
static void on_step_end(void *data, const struct error *outcome)
{
    struct entry *entry = data;
    struct step_queue *queue = entry->queue;
    struct error result = *outcome;
    step_destroy(queue->step);
    queue->step = NULL;
    if (!entry->outcome && queue->closed.status && strcmp(result.text, queue->closed.text) == 0)
        result.text[0] = '\0';
    if (!entry->outcome && result.text[0])
        local_log(queue->local, result.text);
    entry->result = memcpy(xcalloc(1, sizeof result), &result, sizeof result);
    if (entry->outcome || !files_collect(queue->files))
        remove_entry(entry, entry->result);
}

static void start(struct entry *entry, struct writer *writer)
{
    struct step_queue *queue = entry->queue;
    queue->step = step_start(
        &(struct step_request){++queue->step_id, queue->local, queue->nodes,
                               nodes_list(queue->nodes), nodes_count(queue->nodes), &entry->order,
                               entry->input, writer, &queue->rank_files, on_step_end, entry});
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
    entry->writer = writer_create(entry->queue->local->loop, (const int[]){-1, out, err});
    offer_turn(entry->queue);
    return true;
}

static void offer_turn(struct step_queue *queue)
{
    struct entry *first = TAILQ_FIRST(&queue->entries);
    timer_stop(&queue->turn);
    if (!first || queue->step || queue->closed.status || files_are_moving(queue->files))
        return;
    if (first->writer) {
        if (first->has_spread || !files_spread(queue->files))
            start(first, first->writer);
        first->has_spread = true;
        return;
    }
    if (!first->was_asked)
        link_ask(first->client, MSG_STREAMS, WHOLE_JOB, NULL, on_streams, first);
    first->was_asked = true;
    if (queue->count > 1)
        timer_start(&queue->turn, TURN_SECONDS);
}

/* A client that has been stopped goes to the back. */
static void skip_turn(void *data)
{
    struct step_queue *queue = data;
    struct entry *first = TAILQ_FIRST(&queue->entries);
    TAILQ_REMOVE(&queue->entries, first, link);
    TAILQ_INSERT_TAIL(&queue->entries, first, link);
    offer_turn(queue);
}

static struct entry *add_entry(struct step_queue *queue)
{
    struct entry *entry = xcalloc(1, sizeof *entry);
    *entry = (struct entry){queue, .input = -1};
    TAILQ_INSERT_TAIL(&queue->entries, entry, link);
    fd_limit_raise(++queue->count + (long)nodes_count(queue->nodes));
    return entry;
}

void step_queue_add_own(struct step_queue *queue, struct error *outcome)
{
    struct entry *entry = add_entry(queue);
    entry->order.script_limits = entry->order.limits = queue->local->limits;
    entry->outcome = outcome;
    start(entry, queue->local->writer);
}

void step_queue_pass_signal(struct step_queue *queue, int node, struct signal_notice notice)
{
    const double now = clock_now();
    if (notice.signal == queue->last_notice.signal && node != queue->last_notice.source &&
        now < queue->last_notice.time + ECHO_SECONDS)
        return;
    queue->last_notice.signal = notice.signal;
    queue->last_notice.source = node;
    queue->last_notice.time = now;
    if (queue->step)
        step_signal(queue->step, notice);
}

static void take_signal(struct entry *entry, struct signal_notice notice)
{
    struct step_queue *queue = entry->queue;
    const struct stop stop = stop_for_signal(notice);
    const bool runs = queue->step && entry == TAILQ_FIRST(&queue->entries);
    if (runs && notice.stops)
        step_stop(queue->step, &stop);
    else if (runs)
        step_queue_pass_signal(queue, FROM_CLIENT, notice);
    else if (notice.stops)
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

/* Two steps that are joined by a pipe could never finish, since they take turns. */
static bool pipes_to_another(const struct entry *entry)
{
    const struct step_pipes *own = &entry->pipes;
    for (const struct entry *other = TAILQ_FIRST(&entry->queue->entries); other != entry;
         other = TAILQ_NEXT(other, link))
        if ((own->output && own->output == other->pipes.input) ||
            (own->input && own->input == other->pipes.output))
            return true;
    return false;
}

/* Whether both are pipes that the script has made. */
static bool may_feed(const struct entry *from, const struct entry *to)
{
    const struct step_pipes job = step_pipes_of_self();
    return from->pipes.output && from->pipes.output != job.output && to->pipes.input &&
           to->pipes.input != job.input;
}

/* In `htmpirun a | sort | htmpirun b` the steps share no pipe, so this can only be suspected. */
static void warn_of_pipeline(void *data)
{
    const struct step_queue *queue = data;
    const struct entry *running = TAILQ_FIRST(&queue->entries);
    const struct entry *next = running ? TAILQ_NEXT(running, link) : NULL;
    if (next && (may_feed(running, next) || may_feed(next, running)))
        local_announce(queue->local, "a step waits for its turn; if it is in one pipeline with the "
                                     "running step, use a file instead");
}

bool step_queue_greet(struct step_queue *queue, struct channel *channel,
                      const struct message *message)
{
    static const struct link_handler handler = {on_client_message, on_client_gone};
    struct entry *entry = add_entry(queue);
    entry->client = link_create(channel, FROM_CLIENT, &handler, entry);
    entry->request = *message;
    step_order_wire(message->body, &entry->order);
    step_pipes_wire(message->body, &entry->pipes);

    struct error error = {.status = queue->closed.status};
    if (!wire_done(message->body))
        error_set(
            &error,
            "the head could not read this step; call the htmpirun that is on the script's PATH");
    else if (pipes_to_another(entry))
        error_set_status(&error, STATUS_USAGE,
                         "steps take turns, so one cannot be piped into another; use a file");
    if (error.status)
        remove_entry(entry, &error);
    else
        offer_turn(queue);
    if (queue->count > 1)
        timer_start(&queue->suspicion, SUSPICION_SECONDS);
    return true;
}

bool step_queue_deliver(struct step_queue *queue, const struct message *message)
{
    return !queue->step || message->step != queue->step_id || step_deliver(queue->step, message);
}

void step_queue_resume(struct step_queue *queue)
{
    struct entry *first = TAILQ_FIRST(&queue->entries);
    if (first && first->result)
        remove_entry(first, first->result);
    else
        offer_turn(queue);
}

void step_queue_lose_node(struct step_queue *queue, int node)
{
    if (queue->step)
        step_lose_node(queue->step, node);
}

void step_queue_close(struct step_queue *queue, const struct stop *stop)
{
    if (!queue->closed.status)
        queue->closed = stop->error;
    for (struct entry *entry = TAILQ_FIRST(&queue->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (queue->step && entry == TAILQ_FIRST(&queue->entries))
            step_stop(queue->step, stop);
        else
            remove_entry(entry, &(struct error){.status = queue->closed.status});
    }
}

bool step_queue_is_empty(const struct step_queue *queue)
{
    return queue->count == 0;
}

bool step_queue_has_live_step(const struct step_queue *queue)
{
    const struct entry *first = TAILQ_FIRST(&queue->entries);
    return queue->count > (queue->step ? step_is_stopping(queue->step)
                                       : first && first->result && first->result->status);
}

struct step_queue *step_queue_create(struct local *local, struct nodes *nodes,
                                     struct files_head *files)
{
    struct step_queue *queue = xcalloc(1, sizeof *queue);
    *queue =
        (struct step_queue){local, nodes, .files = files, .turn = {local->loop, skip_turn, queue},
                            .suspicion = {local->loop, warn_of_pipeline, queue}};
    TAILQ_INIT(&queue->entries);
    return queue;
}

void step_queue_destroy(struct step_queue *queue)
{
    timer_stop(&queue->suspicion);
    rank_files_release(&queue->rank_files);
    free(queue);
}
