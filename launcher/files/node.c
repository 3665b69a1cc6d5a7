/* A node answers each request when its worker is done. A new request calls off the one before. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/worker.h"
#include "files/activity.h"
#include "files/files.h"
#include "files/handover.h"
#include "files/scan.h"
#include "files/session.h"

struct order {
    struct message message;
    struct strbuf body;
};

struct files_node {
    struct local *local;
    struct link *head;
    const struct secret *secret;
    struct folder folder;
    struct outputs head_outputs;
    struct strvec own_names; /* of the outputs that only this node sends */
    bool is_open;
    bool has_left;
    int move; /* of the last scan, or -1 */
    struct worker worker;
    struct order current;
    struct order next; /* its `message.request` is 0 if there is none */
};

static void reply(const struct files_node *files, const struct message *request, struct error error,
                  int value, struct strvec kept)
{
    AUTO_WIRE struct wire body = {0};
    wire_error(&body, &error);
    wire_int(&body, &value);
    wire_strvec(&body, &kept);
    link_reply(files->head, request, &body);
}

/* A node whose output goes to a folder of its own keeps to itself, and so does a file with a remap
 * of its own. */
static bool handle_claim(void *data, const struct message *message)
{
    struct files_node *files = data;
    const struct slot *slot = &files->local->slot;
    AUTO_FREE char *staging = NULL;
    if (files->is_open)
        return false;
    wire_optional_string(message->body, &staging);
    outputs_wire(message->body, &files->head_outputs);
    if (!wire_done(message->body) ||
        (staging && (!text_after(staging, ".htmpirun-") || strchr(staging, '/'))))
        return false;
    files->is_open = true;
    const bool owns =
        staging &&
        (!slot->transfers_files || outputs_are_alike(&slot->outputs, &files->head_outputs)) &&
        folder_claim(&files->folder, files->local, staging, files->local->identity.number);
    if (owns)
        outputs_list_remapped(&slot->outputs, &files->head_outputs, &files->folder.private_paths);
    for (size_t i = 0; i < slot->outputs.names.count; i++)
        if (!strvec_contains(&files->head_outputs.names, slot->outputs.names.items[i]))
            strvec_push(&files->own_names, slot->outputs.names.items[i]);
    const enum files_role role = files->own_names.count > 0 ? ROLE_OWNER_WITH_OUTPUTS : ROLE_OWNER;
    reply(files, message, (struct error){0}, owns ? (int)role : ROLE_SHARER, (struct strvec){0});
    return true;
}

/* It scans first, so that a change that the head has not collected is not removed as a mere copy.
 */
static void withhold(struct files_node *files, const struct outputs *head, struct strvec *kept)
{
    const struct scan_order order = {files->move + 1};
    files->folder.is_watched = false;
    if (files->move < 0 || scan_folder(&files->folder, &order, &(struct error){0}) < 0)
        manifest_release(&files->folder.manifest);
    handover_withhold(files->local, &files->folder, head, files->is_open, kept);
}

static int leave(struct files_node *files, struct wire *body, int *count, struct strvec *kept,
                 struct error *error)
{
    const struct local *local = files->local;
    AUTO(outputs_release) struct outputs head = {0};
    bool keeps_copies = false;
    wire_bool(body, &keeps_copies);
    outputs_wire(body, &head);
    int result = 0;
    if (!keeps_copies && handover_is_due(local)) {
        withhold(files, &head, kept);
        result = handover_check(local, error);
    } else if (handover_is_due(local)) {
        (void)handover_check(local, &(struct error){0});
    }
    if (!local->position.parallel || !local->slot.transfers_files ||
        chdir(job_env_sandbox(&local->env)) < 0)
        return result;
    if (outputs_are_alike(&local->slot.outputs, &head))
        outputs_withhold_streams(&local->slot.outputs, &head);
    *count = outputs_count(&local->slot.outputs, local->start_time);
    return result;
}

/* At the end a node needs only what its starter will send. Under a wrapper that is all of its
 * copies. */
static int join_move(struct files_node *files, struct wire *body, struct error *error)
{
    AUTO(source_release) struct source head = {0};
    struct session session;
    bool is_last = false;
    source_wire(body, &head);
    wire_bool(body, &is_last);
    files->folder.updates_copies = !handover_is_due(files->local);
    if (is_last)
        files->folder.only_under =
            files->folder.updates_copies ? &files->local->slot.outputs.names : &files->own_names;
    return session_begin(&session, &files->folder, files->secret, error) < 0
               ? -1
               : session_follow(&session, &head, error);
}

static int work(void *data, struct wire *answer, struct error *error)
{
    struct files_node *files = data;
    struct wire body = wire_reader(files->current.body.data, files->current.body.length);
    struct scan_order order = {0};
    AUTO_STRVEC struct strvec kept = {0};
    int value = 0;
    int result = 0;
    if (files->current.message.type == MSG_FILES_SCAN) {
        scan_order_wire(&body, &order);
        result = scan_folder(&files->folder, &order, error);
        value = (int)manifest_count_pending(&files->folder.manifest);
        files->move = result == 0 ? order.move : files->move;
    } else if (files->current.message.type == MSG_FILES_MOVE) {
        result = join_move(files, &body, error);
    } else {
        result = leave(files, &body, &value, &kept, error);
    }
    folder_write_state(&files->folder, answer);
    wire_int(answer, &value);
    wire_int(answer, &files->move);
    wire_strvec(answer, &kept);
    return result;
}

static void start_next(struct files_node *files)
{
    strbuf_release(&files->current.body);
    files->current = files->next;
    files->next = (struct order){0};
    files->has_left |= files->current.message.type == MSG_FILES_LEAVE;
    if (files->current.message.request)
        activity_start_worker(&files->folder, &files->worker);
}

static void on_work_done(void *data, struct wire *answer, const struct error *error)
{
    struct files_node *files = data;
    AUTO_STRVEC struct strvec kept = {0};
    int value = 0;
    if (answer->left > 0) {
        folder_read_state(&files->folder, answer);
        wire_int(answer, &value);
        wire_int(answer, &files->move);
        wire_strvec(answer, &kept);
    }
    reply(files, &files->current.message, *error, value, kept);
    start_next(files);
}

static bool handle_work(void *data, const struct message *message)
{
    struct files_node *files = data;
    if (!files->folder.staging && message->type != MSG_FILES_LEAVE)
        return false;
    strbuf_release(&files->next.body);
    files->next.message = *message;
    strbuf_add(&files->next.body, message->body->next, message->body->left);
    if (files->worker.running)
        worker_interrupt(&files->worker);
    else
        start_next(files);
    return true;
}

const struct message_handler FILES_NODE_MESSAGES[] = {
    {MSG_FILES_CLAIM, handle_claim},
    {MSG_FILES_SCAN, handle_work},
    {MSG_FILES_MOVE, handle_work},
    {MSG_FILES_LEAVE, handle_work},
    {0},
};

struct files_node *files_node_create(struct local *local, struct link *head,
                                     const struct secret *secret)
{
    struct files_node *files = xcalloc(1, sizeof *files);
    *files = (struct files_node){local, head, secret, .move = -1,
                                 .worker = {local->loop, work, on_work_done, files}};
    return files;
}

void files_node_leave(const struct local *local, struct files_node *files, int status)
{
    const bool is_checkpoint = status && status == local->slot.outputs.checkpoint_code;
    if ((files && files->has_left) || is_checkpoint || !handover_is_due(local))
        return;
    const struct outputs *head = files && files->is_open ? &files->head_outputs : NULL;
    AUTO_STRVEC struct strvec kept = {0};
    if (head) {
        worker_cancel(&files->worker);
        withhold(files, head, &kept);
    } else {
        handover_withhold(local, &(struct folder){0}, NULL, false, &kept);
    }
    outputs_withhold_streams(&local->slot.outputs, head);
    (void)handover_check(local, &(struct error){0});
}

void files_node_destroy(struct files_node *files)
{
    worker_cancel(&files->worker);
    folder_release(&files->folder);
    outputs_release(&files->head_outputs);
    strvec_release(&files->own_names);
    strbuf_release(&files->current.body);
    strbuf_release(&files->next.body);
    free(files);
}
