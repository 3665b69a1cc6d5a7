/* Each of the head's tasks is a list of phases, near the end. A phase starts the head's worker, or
 * asks some nodes, or both, and is over when all have answered. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "base/worker.h"
#include "files/activity.h"
#include "files/files.h"
#include "files/handover.h"
#include "files/lead.h"
#include "files/merge.h"
#include "files/scan.h"

/* Progress is shown after so long, and then at twice the interval each time. */
static const double FIRST_PROGRESS_SECONDS = 3;
static const double LAST_PROGRESS_SECONDS = 96;

struct files_peer {
    struct files_head *files;
    const struct peer *peer;
    enum files_role role;
    bool takes_part; /* in the next move */
    bool is_asked;
    int returning;
};

struct phase {
    void (*begin)(struct files_head *files);
    void (*take_reply)(struct files_peer *node, int value); /* may be NULL */
    bool is_needed;                                         /* even after a failure */
};

struct files_head {
    struct local *local;
    const struct invitation *invitation;
    struct files_peer *nodes;
    size_t count;
    const struct files_handler *handler;
    void *data;

    struct folder folder; /* it has no staging folder if nothing is to move */
    struct scan_order scan;
    bool keeps_copies; /* at the end, every node gets everything */
    bool is_checkpoint;
    bool head_has_checkpoint;
    int status;
    struct strvec kept; /* paths that other nodes will send home themselves */

    const struct phase *task; /* or NULL */
    const struct phase *phase;
    size_t awaited;
    struct worker worker;
    struct timer wake;
    struct error error;
    bool is_called_off;
    bool restarts; /* once its worker has stopped */

    bool collects; /* or else the move spreads */
    size_t participant_count;
    int listener;
    struct progress *progress;
    struct timer progress_timer;
    double progress_seconds;
};

/* A broken connection is only the effect of something else. */
static void note_failure(struct files_head *files, const struct error *error,
                         const struct identity *node)
{
    if (!error->status || files->is_called_off ||
        (files->error.status &&
         (files->error.status != STATUS_BROKEN || error->status == STATUS_BROKEN)))
        return;
    files->error = *error;
    if (error->status == STATUS_BROKEN)
        error_set_status(&files->error, STATUS_BROKEN, "cannot move the job's files: %s",
                         error->text);
    error_name_node(&files->error, node);
    if (node != &files->local->identity)
        worker_interrupt(&files->worker);
}

/* After a failure or a dry run, a missing output needs no message. */
static bool is_missing_expected(const struct files_head *files)
{
    return files->status || files->local->options->dry_run;
}

static void leave(struct files_head *files);

static bool on_reply(void *data, const struct message *reply)
{
    struct files_peer *node = data;
    struct files_head *files = node->files;
    struct error error = {0};
    int value = 0;
    wire_error(reply->body, &error);
    wire_int(reply->body, &value);
    wire_strvec(reply->body, &files->kept);
    if (files->phase->begin != leave || !is_missing_expected(files))
        note_failure(files, &error, &node->peer->identity);
    if (files->phase->take_reply)
        files->phase->take_reply(node, value);
    node->is_asked = false;
    files->awaited--;
    timer_start(&files->wake, 0);
    return wire_done(reply->body);
}

static void ask(struct files_peer *node, int type, const struct wire *body)
{
    node->is_asked = node->peer->link;
    node->files->awaited += node->is_asked;
    link_ask(node->peer->link, type, WHOLE_JOB, body, on_reply, node);
}

static void on_work_done(void *data, struct wire *answer, const struct error *error)
{
    struct files_head *files = data;
    AUTO_STRVEC struct strvec contested = {0};
    folder_read_state(&files->folder, answer);
    wire_strvec(answer, &contested);
    if (contested.count > 0) {
        AUTO_FREE char *more =
            xformat(" and %zu more file%s", contested.count - 1, plural((long)contested.count - 1));
        AUTO_FREE char *text = xformat("several nodes wrote different contents to %s%s: the lowest "
                                       "node's keeps the name, and the "
                                       "others are kept as NAME.nodeN. Each node has a sandbox of "
                                       "its own, so ranks cannot write one file together, "
                                       "as MPI-IO does; that takes a shared file system",
                                       contested.items[0], contested.count > 1 ? more : "");
        local_announce(files->local, text);
    }
    note_failure(files, error, &files->local->identity);
    timer_start(&files->wake, 0);
}

static void start_work(struct files_head *files, int (*work)(void *, struct wire *, struct error *))
{
    files->worker = (struct worker){files->local->loop, work, on_work_done, files};
    activity_start_worker(&files->folder, &files->worker);
}

/* The phases */

static void claim(struct files_head *files)
{
    const struct local *local = files->local;
    AUTO_FREE char *staging = random_name(".htmpirun-files-");
    if (local->options->files != FILES_OFF)
        folder_claim(&files->folder, local, staging, AUTHOR_HEAD);
    AUTO_WIRE struct wire body = {0};
    wire_optional_string(&body, &files->folder.staging);
    outputs_wire(&body, &files->local->slot.outputs);
    for (size_t i = 0; i < files->count; i++)
        ask(&files->nodes[i], MSG_FILES_CLAIM, &body);
}

static void take_claim(struct files_peer *node, int role)
{
    node->role = (enum files_role)role;
}

static int scan_in_worker(void *data, struct wire *answer, struct error *error)
{
    struct files_head *files = data;
    const int result = scan_folder(&files->folder, &files->scan, error);
    merge_forget_ended(&files->folder);
    folder_write_state(&files->folder, answer);
    return result;
}

static void scan_head(struct files_head *files)
{
    files->scan.move++;
    if (files->folder.staging)
        start_work(files, scan_in_worker);
}

static void scan_all(struct files_head *files)
{
    bool has_owners = false;
    for (size_t i = 0; i < files->count; i++)
        has_owners |= files->nodes[i].role != ROLE_SHARER;
    if (!has_owners && files->scan.move < 0)
        folder_release(&files->folder);
    scan_head(files);
    AUTO_WIRE struct wire body = {0};
    scan_order_wire(&body, &(struct scan_order){files->scan.move, .is_last = files->scan.is_last});
    for (size_t i = 0; files->folder.staging && i < files->count; i++)
        if (files->nodes[i].role != ROLE_SHARER)
            ask(&files->nodes[i], MSG_FILES_SCAN, &body);
}

static void take_scan(struct files_peer *node, int pending)
{
    node->takes_part = pending > 0;
}

static int by_node(const void *a, const void *b)
{
    return ((const struct caller *)a)->node - ((const struct caller *)b)->node;
}

static int lead_move(struct files_head *files, struct strvec *contested, struct error *error)
{
    struct session session;
    const size_t count = files->participant_count;
    AUTO_FREE struct caller *callers = xcalloc(count, sizeof *callers);
    AUTO_FREE struct participant *nodes = xcalloc(count, sizeof *nodes);
    if (session_begin(&session, &files->folder, &files->invitation->secret, error) < 0 ||
        session_accept(&session, files->listener, callers, count,
                       files->local->options->peer_timeout, error) < 0)
        return -1;
    qsort(callers, count, sizeof *callers, by_node);
    for (size_t i = 0; i < count; i++) {
        if ((size_t)callers[i].node >= files->count)
            return error_set(error, "a node that is not the job's has called");
        nodes[i] =
            (struct participant){&files->nodes[callers[i].node].peer->identity, callers[i].stream};
    }
    return files->collects
               ? lead_collect(&files->folder, nodes, count, files->progress, contested, error)
               : lead_spread(&files->folder, nodes, count, files->progress, error);
}

static int move_in_worker(void *data, struct wire *answer, struct error *error)
{
    struct files_head *files = data;
    AUTO_STRVEC struct strvec contested = {0};
    const int result = lead_move(files, &contested, error);
    folder_write_state(&files->folder, answer);
    wire_strvec(answer, &contested);
    return result;
}

static void show_progress(void *data)
{
    struct files_head *files = data;
    AUTO_FREE char *text =
        xformat("%s files: %zu of %zu node%s done, %.0f MB %s node 0",
                files->collects ? "collecting" : "spreading", files->progress->nodes,
                files->participant_count, plural((long)files->participant_count),
                (double)files->progress->bytes / 1e6, files->collects ? "to" : "from");
    local_log(files->local, text);
    if (isatty(STDERR_FILENO))
        local_say(files->local, text);
    timer_start(&files->progress_timer, files->progress_seconds);
    files->progress_seconds = fmin(2 * files->progress_seconds, LAST_PROGRESS_SECONDS);
}

/* A node calls the address at which it has joined. One on the head's host has none, and calls the
 * loopback. */
static void move(struct files_head *files, bool collects)
{
    files->collects = collects;
    files->participant_count = 0;
    for (struct files_peer *node = files->nodes; node < files->nodes + files->count; node++) {
        node->takes_part &= node->peer->link != NULL;
        files->participant_count += node->takes_part;
    }
    if (files->participant_count == 0)
        return;
    struct error error = {0};
    int port = 0;
    files->listener =
        socket_listen_tcp(local_ports(files->local, files->local->options), &port, &error);
    note_failure(files, &error, &files->local->identity);
    if (files->listener < 0)
        return;
    *files->progress = (struct progress){0};
    timer_start(&files->progress_timer, files->progress_seconds = FIRST_PROGRESS_SECONDS);
    (void)fcntl(files->listener, F_SETFD, 0);
    start_work(files, move_in_worker);
    fd_close(&files->listener);
    for (struct files_peer *node = files->nodes; node < files->nodes + files->count; node++) {
        AUTO(source_release) struct source source = {.port = port};
        AUTO_WIRE struct wire body = {0};
        strvec_pushl(&source.addresses, node->peer->arrival ? node->peer->arrival : "127.0.0.1",
                     node->peer->arrival ? NULL : "::1", NULL);
        source_wire(&body, &source);
        wire_bool(&body, &(bool){files->scan.is_last && !files->is_checkpoint});
        if (node->takes_part)
            ask(node, MSG_FILES_MOVE, &body);
        node->takes_part = false;
    }
}

static void collect(struct files_head *files)
{
    move(files, true);
}

static void spread_to(struct files_head *files, enum files_role least)
{
    const bool has_changes = manifest_count_pending(&files->folder.manifest) > 0;
    for (size_t i = 0; i < files->count; i++)
        files->nodes[i].takes_part = has_changes && files->nodes[i].role >= least;
    move(files, false);
}

static void spread(struct files_head *files)
{
    spread_to(files, ROLE_OWNER);
}

/* Nothing tells the files of a checkpoint from the job's input, so all of them go. */
static void spread_checkpoint(struct files_head *files)
{
    if (!files->head_has_checkpoint || !files->folder.staging)
        return;
    scan_offer_all(&files->folder, ++files->scan.move);
    spread(files);
}

static int conclude_in_worker(void *data, struct wire *answer, struct error *error)
{
    struct files_head *files = data;
    const int result =
        merge_conclude(&files->folder, files->scan.move, files->is_checkpoint, error);
    folder_write_state(&files->folder, answer);
    return result;
}

static void conclude(struct files_head *files)
{
    files->scan.move++;
    if (files->is_checkpoint && files->folder.set_aside.count > 0)
        local_announce(
            files->local,
            "after this checkpoint every node has the lowest node's version of a file that "
            "several wrote; if each needs its own, give them different names");
    if (files->folder.staging && (files->folder.set_aside.count > 0 || files->keeps_copies))
        start_work(files, conclude_in_worker);
}

static void spread_copies(struct files_head *files)
{
    spread_to(files, files->keeps_copies ? ROLE_OWNER : ROLE_OWNER_WITH_OUTPUTS);
}

/* At a checkpoint the job goes on in the same sandboxes. */
static void leave(struct files_head *files)
{
    AUTO_WIRE struct wire body = {0};
    wire_bool(&body, &files->keeps_copies);
    outputs_wire(&body, &files->local->slot.outputs);
    for (size_t i = 1; !files->is_checkpoint && files->local->position.parallel && i < files->count;
         i++)
        ask(&files->nodes[i], MSG_FILES_LEAVE, &body);
}

static void check_outputs(struct files_head *files)
{
    struct error error = {0};
    if (files->is_checkpoint || !handover_is_due(files->local))
        return;
    handover_yield(files->local, &files->folder, &files->kept);
    if (handover_check(files->local, &error) < 0 && !is_missing_expected(files) &&
        !files->error.status)
        files->error = error;
}

static void take_count(struct files_peer *node, int count)
{
    node->returning = count;
}

static const struct phase OPEN[] = {{claim, take_claim}, {scan_all}, {spread_checkpoint}, {0}};
static const struct phase SPREAD[] = {{scan_head}, {spread}, {0}};
static const struct phase COLLECT[] = {{scan_all, take_scan}, {collect}, {0}};
static const struct phase CLOSE[] = {
    {scan_all, take_scan},
    {collect},
    {conclude, .is_needed = true},
    {spread_copies},
    {leave, take_count, .is_needed = true},
    {check_outputs, .is_needed = true},
    {0},
};

static void advance(void *data)
{
    struct files_head *files = data;
    while (files->task && !files->worker.running && files->awaited == 0) {
        timer_stop(&files->progress_timer);
        if (files->restarts) {
            files->phase = NULL;
            files->error.status = 0;
            files->restarts = files->is_called_off = files->scan.by_script = false;
        }
        files->phase = files->phase ? files->phase + 1 : files->task;
        const bool has_failed = files->error.status || files->is_called_off;
        if (files->phase->begin) {
            if (!has_failed || files->phase->is_needed)
                files->phase->begin(files);
            continue;
        }
        if (has_failed && files->task == OPEN)
            folder_release(&files->folder);
        files->task = NULL;
        if (files->error.status) {
            files->error.status = STATUS_LAUNCHER;
            files->handler->failed(files->data, &files->error);
        }
        files->handler->done(files->data);
        return;
    }
}

static bool begin(struct files_head *files, const struct phase *task, bool by_script)
{
    files->task = task;
    files->phase = NULL;
    files->error.status = 0;
    files->is_called_off = false;
    files->scan.by_script = by_script;
    timer_start(&files->wake, 0);
    return true;
}

static bool follows_steps(const struct files_head *files)
{
    return files->folder.staging && files->local->options->files == FILES_AUTO;
}

bool files_are_moving(const struct files_head *files)
{
    return files->task;
}

void files_open(struct files_head *files, bool head_has_checkpoint)
{
    const struct local *local = files->local;
    files->head_has_checkpoint = head_has_checkpoint;
    if (!local->options->dry_run &&
        (files->count > 1 ||
         !text_equal(files->nodes[0].peer->identity.socket, local->identity.socket)))
        begin(files, OPEN, false);
}

bool files_spread(struct files_head *files, bool beside_steps)
{
    return follows_steps(files) && begin(files, SPREAD, !beside_steps);
}

bool files_collect(struct files_head *files)
{
    return follows_steps(files) && begin(files, COLLECT, false);
}

/* A node of another proc would not resume from what node 0 saves at an eviction. */
static bool saves_to_several_spools(const struct files_head *files)
{
    const struct local *local = files->local;
    for (size_t i = 1; local->interrupted && local->slot.outputs.saves_at_evict && i < files->count;
         i++)
        if (files->nodes[i].peer->has_joined &&
            files->nodes[i].peer->identity.proc != local->slot.proc)
            return true;
    return false;
}

/* Where something may still use the nodes' sandboxes, they cannot be emptied. HTCondor then gets
 * equal copies. */
void files_close(struct files_head *files, int status)
{
    const struct local *local = files->local;
    files->status = status;
    files->is_checkpoint = status && status == local->slot.outputs.checkpoint_code;
    files->keeps_copies =
        local->slot.transfers_files && ((files->is_checkpoint && !files->head_has_checkpoint) ||
                                        !handover_is_due(local) || saves_to_several_spools(files));
    files->scan.is_last = true;
    begin(files, CLOSE, local->options->script && follows_steps(files));
}

int files_count_returning(const struct files_head *files, size_t node)
{
    return files->nodes[node].returning;
}

static void call_off(struct files_head *files)
{
    files->is_called_off = true;
    files->folder.is_watched = false; /* a scan may end after it has read the events */
    worker_interrupt(&files->worker);
    for (struct files_peer *node = files->nodes; node < files->nodes + files->count; node++) {
        link_forget(node->peer->link, node);
        node->is_asked = false;
    }
    files->awaited = 0;
    timer_start(&files->wake, 0);
}

void files_stop(struct files_head *files, bool at_signal)
{
    const bool gives_up = at_signal && !files->local->slot.transfers_files &&
                          (files->task == COLLECT || files->task == CLOSE);
    if (gives_up || files->task == OPEN || files->task == SPREAD)
        call_off(files);
    for (size_t i = 0; gives_up && i < files->count; i++)
        files->nodes[i].role = ROLE_SHARER;
}

/* The others' results are still wanted, so the last collection begins again. */
void files_lose_node(struct files_head *files, int node)
{
    if (!files->nodes[node].is_asked)
        return;
    if (files->phase->begin == leave) {
        files->nodes[node].is_asked = false;
        files->awaited--;
        timer_start(&files->wake, 0);
        return;
    }
    call_off(files);
    files->restarts = files->task == CLOSE;
}

struct files_head *files_head_create(struct local *local, const struct invitation *invitation,
                                     const struct peer *const *peers, size_t count,
                                     const struct files_handler *handler, void *data)
{
    struct files_head *files = xcalloc(1, sizeof *files);
    void *shared = mmap(NULL, sizeof *files->progress, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *files = (struct files_head){local,
                                 invitation,
                                 xcalloc(count, sizeof *files->nodes),
                                 count,
                                 handler,
                                 data,
                                 .folder.local = local,
                                 .scan.move = -1,
                                 .wake = {local->loop, advance, files},
                                 .progress = xcheck(shared == MAP_FAILED ? NULL : shared),
                                 .progress_timer = {local->loop, show_progress, files}};
    for (size_t i = 0; i < count; i++)
        files->nodes[i] = (struct files_peer){files, peers[i]};
    return files;
}

void files_head_destroy(struct files_head *files)
{
    timer_stop(&files->wake);
    folder_release(&files->folder);
    strvec_release(&files->kept);
    munmap(files->progress, sizeof *files->progress);
    free(files->nodes);
    free(files);
}
