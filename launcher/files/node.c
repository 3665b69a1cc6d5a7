/* A node's side: it starts its two services when the head asks, and answers when they report. */
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/proc.h"
#include "base/text.h"
#include "files/copy/keepers.h"
#include "files/files.h"
#include "files/handover.h"
#include "files/live/device.h"
#include "files/live/mount.h"
#include "files/live/relay.h"
#include "files/survey.h"

/* For a relay's requests, besides the one for its locks: a slot's ranks seldom all wait at once. */
enum { LEAST_LANES = 2, MOST_LANES = 8, CPUS_PER_LANE = 4 };

struct files_node {
    struct local *local;
    struct link *head;
    void (*failed)(void *data, const struct error *error);
    void *data;
    struct head_address address;

    bool is_open;
    struct survey_order order;
    struct survey survey;
    struct strvec made;

    /* A request's `request` is 0 unless it is being worked on. */
    struct service keeper;
    struct message keep_request;
    bool has_kept; /* its keeper has removed its copies */
    struct strvec kept;

    struct service relay;
    struct message mount_request;
    struct mount_order mount_order;
    struct mount_result mount;
    size_t tried_ways;
    struct timer cut_off;

    struct worker leaver;
    struct message leave_request;
    bool is_leaving;
    bool is_checkpoint;
};

static void reply(const struct files_node *files, struct message *request, struct error error,
                  const struct wire *rest)
{
    AUTO_WIRE struct wire body = {0};
    wire_error(&body, &error);
    if (rest)
        strbuf_add(&body.written, rest->written.data, rest->written.length);
    link_reply(files->head, request, &body);
    request->request = 0;
}

static void remove_mark(struct files_node *files)
{
    if (files->order.mark && files->survey.owner == files->local->identity.number)
        (void)unlink(files->order.mark);
    free(files->order.mark);
    files->order.mark = NULL;
}

static bool handle_survey(void *data, const struct message *message)
{
    struct files_node *files = data;
    if (files->is_open)
        return false;
    survey_order_wire(message->body, &files->order);
    const char *mark = files->order.mark;
    files->survey.owner = THE_HEAD;
    if (!wire_done(message->body) ||
        (mark && (!text_after(mark, ".htmpirun-") || strchr(mark, '/'))))
        return false;
    files->is_open = true;
    survey_make(&files->survey, files->local, &files->order, &files->made);
    AUTO_WIRE struct wire body = {0};
    survey_wire(&body, &files->survey);
    reply(files, &(struct message[]){*message}[0], (struct error){0}, &body);
    return true;
}

static void read_call_order(struct files_node *files, struct wire *body)
{
    struct call_order order = {0};
    call_order_wire(body, &order);
    free(files->address.address);
    files->address.address = order.address;
    files->address.port = order.port;
    remove_mark(files);
}

static void lose(const struct files_node *files, const char *what, struct error error)
{
    if (error.status != STATUS_TIME_LIMIT)
        error_set(&error,
                  "%s: %s; see whether the network passes large packets, and whether node 0 is up",
                  what, error.text);
    if (!files->is_leaving)
        files->failed(files->data, &error);
}

/* The keeper */

static int keep(void *data, struct wire *answer, struct error *error)
{
    const struct files_node *files = data;
    AUTO_FREE char *mount = mount_path(files->local, MOUNT_BY_FUSERMOUNT, NULL);
    const struct spoke_home home = {files->local,           &files->keeper, &files->address,
                                    &files->order.outputs,  &files->made,   &files->survey.filled,
                                    &files->survey.islands, mount};
    AUTO_STRVEC struct strvec kept = {0};
    service_shield();
    const int result = spoke_run(&home, MSG_FILES_KEEPER_CALLS, &kept, error);
    wire_bool(answer, &(bool){result > 0});
    wire_strvec(answer, &kept);
    return MIN(result, 0);
}

static void on_keeper_report(void *data, const struct service_report *report)
{
    struct files_node *files = data;
    if (files->keep_request.request)
        reply(files, &files->keep_request, report->error, NULL);
    else
        lose(files, "cannot move the job's files", report->error);
}

static void on_keeper_end(void *data, struct wire *answer, const struct error *error)
{
    struct files_node *files = data;
    wire_bool(answer, &files->has_kept);
    wire_strvec(answer, &files->kept);
    if (files->leave_request.request)
        worker_start(&files->leaver);
    else if (error->status)
        on_keeper_report(files, &(struct service_report){*error});
}

static bool handle_keep(void *data, const struct message *message)
{
    struct files_node *files = data;
    read_call_order(files, message->body);
    if (!wire_done(message->body) || !files->is_open || files->keeper.worker.running)
        return false;
    files->keep_request = *message;
    service_start(&files->keeper, NULL, 0);
    return true;
}

/* The relay */

static int relay(void *data, struct wire *answer, struct error *error)
{
    const struct files_node *files = data;
    const struct local *local = files->local;
    const struct mount_order *order = &files->mount_order;
    struct mount mount = {local, order->path, order->user_namespace, &files->survey.islands,
                          (enum mount_way)files->mount.way};
    const int cpus = local->options->cpus ? local->options->cpus : local->slot.cpus;
    const size_t count =
        1 + (size_t)(cpus ? MIN(LEAST_LANES + cpus / CPUS_PER_LANE, MOST_LANES) : MOST_LANES / 2);
    struct stream *streams[1 + MOST_LANES];
    (void)answer;
    service_shield();
    if (mount_make(&mount, error) < 0 ||
        service_call(&files->address, MSG_FILES_RELAY_CALLS, streams, count, error) < 0)
        return -1;
    const bool has_its_path = mount.way == MOUNT_IN_NAMESPACE &&
                              text_equal(local->identity.directory, job_env_sandbox(&local->env));
    const struct relay_plan plan = {mount.device,
                                    mount.file_system,
                                    (double)local->options->peer_timeout / RELAY_SILENT_TICKS,
                                    streams,
                                    count,
                                    {files->address.secret, local, order->have_one_source,
                                     order->is_resumed,
                                     has_its_path ? NULL : job_env_sandbox(&local->env),
                                     mount.way == MOUNT_BY_FUSERMOUNT && files->survey.has_made},
                                    &mount.own_folders,
                                    &mount.own_files};
    if (relay_start(&plan, error) < 0 || mount_cover_own(&mount, error) < 0)
        return -1;
    service_report(
        &files->relay,
        &(struct service_report){.relay = proc_self(), .can_write_maps = device_maps_uncached()});
    return relay_watch(error);
}

static void reply_with_mount(struct files_node *files)
{
    AUTO_WIRE struct wire body = {0};
    mount_result_wire(&body, &files->mount);
    reply(files, &files->mount_request, (struct error){0}, &body);
}

static void stop_relay(void *data)
{
    struct files_node *files = data;
    service_stop(&files->relay);
    mount_remove(files->local, (enum mount_way)files->mount.way);
    files->mount.way = MOUNT_NONE;
}

static void try_next_way(struct files_node *files)
{
    const struct mount_order *order = &files->mount_order;
    stop_relay(files);
    if (files->tried_ways < LENGTH(order->ways))
        files->mount.way = order->ways[files->tried_ways++];
    if (files->mount.way == MOUNT_NONE)
        reply_with_mount(files);
    else
        service_start(&files->relay, NULL, 0);
}

static void on_mounted(void *data, const struct service_report *report)
{
    struct files_node *files = data;
    files->mount.relay = report->relay;
    files->mount.can_write_maps = report->can_write_maps;
    reply_with_mount(files);
}

static void on_relay_end(void *data, struct wire *answer, const struct error *error)
{
    struct files_node *files = data;
    (void)answer;
    if (!files->mount_request.request) {
        lose(files, "lost node 0's directory", *error);
        return;
    }
    AUTO_FREE char *earlier = files->mount.reason;
    files->mount.reason = !earlier || strcmp(earlier, error->text) == 0
                              ? xstrdup(error->text)
                              : xformat("%s; %s", earlier, error->text);
    try_next_way(files);
}

static bool handle_mount(void *data, const struct message *message)
{
    struct files_node *files = data;
    if (!files->is_open || files->mount_order.path)
        return false;
    read_call_order(files, message->body);
    mount_order_wire(message->body, &files->mount_order);
    if (!wire_done(message->body))
        return false;
    files->mount_request = *message;
    mount_note_path(files->local, files->mount_order.path);
    try_next_way(files);
    return true;
}

static bool handle_enter(void *data, const struct message *message)
{
    struct files_node *files = data;
    struct local *local = files->local;
    AUTO_FREE char *directory = NULL;
    bool uses_mount = false;
    struct error error = {0};
    wire_bool(message->body, &uses_mount);
    wire_optional_string(message->body, &directory);
    if (!wire_done(message->body) || (uses_mount && (directory || !files->mount.relay)))
        return false;
    remove_mark(files);
    if (!uses_mount)
        stop_relay(files);
    else
        directory = mount_path(local, (enum mount_way)files->mount.way, files->mount_order.path);
    AUTO_FREE char *side =
        uses_mount ? mount_side_path(local, (enum mount_way)files->mount.way, directory) : NULL;
    if (directory)
        survey_move(local, &(struct move){directory, side, &files->made, &files->survey.islands});
    if (uses_mount)
        mount_enter((enum mount_way)files->mount.way, files->mount.relay, directory, &error);
    AUTO_WIRE struct wire body = {0};
    wire_string(&body, &local->identity.directory);
    reply(files, &(struct message[]){*message}[0], error, &body);
    return true;
}

void files_node_cut_off(struct files_node *files, double seconds)
{
    if (!files->cut_off.running || seconds == 0)
        timer_start(&files->cut_off, seconds);
}

/* Leaving */

static struct departure departure_of(struct files_node *files)
{
    return (struct departure){files->is_open ? &files->order.outputs : NULL, files->is_open,
                              files->has_kept, files->is_checkpoint, &files->kept};
}

static int leave(void *data, struct wire *answer, struct error *error)
{
    struct files_node *files = data;
    struct departure departure = departure_of(files);
    int count = 0;
    departure.head = &files->order.outputs;
    const int result = handover_leave(files->local, &departure, &count, error);
    wire_int(answer, &count);
    wire_strvec(answer, &files->kept);
    return result;
}

static void on_left(void *data, struct wire *answer, const struct error *error)
{
    struct files_node *files = data;
    AUTO_WIRE struct wire body = {0};
    strbuf_add(&body.written, answer->next, answer->left);
    reply(files, &files->leave_request, *error, &body);
}

static void begin_leaving(struct files_node *files)
{
    files->is_leaving = true;
    remove_mark(files);
    stop_relay(files);
    service_interrupt(&files->keeper);
}

static bool handle_leave(void *data, const struct message *message)
{
    struct files_node *files = data;
    outputs_release(&files->order.outputs);
    wire_bool(message->body, &files->is_checkpoint);
    outputs_wire(message->body, &files->order.outputs);
    if (!wire_done(message->body) || files->is_leaving)
        return false;
    files->leave_request = *message;
    if (files->is_checkpoint && files->keeper.worker.running)
        handover_hide_inputs(files->local, &files->order.outputs);
    begin_leaving(files);
    if (!files->keeper.worker.running)
        worker_start(&files->leaver);
    return true;
}

void files_node_leave(const struct local *local, struct files_node *files, int status)
{
    AUTO_STRVEC struct strvec kept = {0};
    struct departure departure = {.kept = &kept};
    if (files && files->is_leaving)
        return;
    if (files) {
        begin_leaving(files);
        while (files->keeper.worker.running)
            loop_step(local->loop, NEVER);
        departure = departure_of(files);
    }
    departure.is_checkpoint = status && status == local->slot.outputs.checkpoint_code;
    if (local->ends_job || departure.has_run)
        (void)handover_leave(local, &departure, &(int){0}, &(struct error){0});
}

const struct message_handler FILES_NODE_MESSAGES[] = {
    {MSG_FILES_SURVEY, handle_survey}, {MSG_FILES_KEEP, handle_keep},
    {MSG_FILES_MOUNT, handle_mount},   {MSG_FILES_ENTER, handle_enter},
    {MSG_FILES_LEAVE, handle_leave},   {0},
};

struct files_node *files_node_create(struct local *local, struct link *head,
                                     const struct secret *secret,
                                     void (*failed)(void *data, const struct error *error),
                                     void *data)
{
    struct files_node *files = xcalloc(1, sizeof *files);
    *files = (struct files_node){
        local,
        head,
        failed,
        data,
        {secret, .node = local->identity.number, .seconds = local->options->peer_timeout},
        .keeper = {{local->loop, keep, on_keeper_end, files}, on_keeper_report},
        .relay = {{local->loop, relay, on_relay_end, files}, on_mounted},
        .cut_off = {local->loop, stop_relay, files},
        .leaver = {local->loop, leave, on_left, files}};
    return files;
}

void files_node_destroy(struct files_node *files)
{
    remove_mark(files);
    timer_stop(&files->cut_off);
    stop_relay(files);
    service_stop(&files->keeper);
    worker_cancel(&files->leaver);
    survey_order_release(&files->order);
    survey_release(&files->survey);
    strvec_release(&files->made);
    strvec_release(&files->kept);
    free(files->address.address);
    free(files->mount_order.path);
    free(files->mount.reason);
    free(files);
}
