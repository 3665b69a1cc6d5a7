/* Each of the head's tasks is a list of phases, near the end. A phase asks some nodes, or gives the
 * hub an order, or both, and is over when all have answered. */
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "files/copy/keepers.h"
#include "files/files.h"
#include "files/handover.h"
#include "files/live/server.h"
#include "files/survey.h"
#include "files/ways.h"

/* A move is looked at so often. Its progress is shown after 1, 2, 4 and so on of these. */
static const double TICK_SECONDS = 3;

enum { STALLED_TICKS = 3, RAREST_PROGRESS_TICKS = 32 };

struct files_peer {
    struct files_head *files;
    const struct peer *peer;
    struct way *way;
    int awaited;           /* replies */
    struct stream *keeper; /* or NULL */
    int returning;
};

/* In memory that the services share with the head. */
struct shared {
    struct file_traffic traffic;
    _Atomic bool is_called_off;
    _Atomic bool has_common_results;
};

struct phase {
    void (*begin)(struct files_head *files);
    bool is_needed; /* even after a failure */
};

struct files_head {
    struct local *local;
    const struct invitation *invitation;
    struct files_peer *nodes;
    size_t count;
    const struct files_handler *handler;
    void *data;

    char *mark;
    struct ways ways;
    bool head_has_checkpoint;
    struct shared *shared;
    struct service hub;
    unsigned char *hub_order;
    struct service server;
    struct stream **lanes; /* until the server has them */
    int *lane_nodes;
    size_t lane_count;

    const struct phase *task; /* or NULL */
    const struct phase *phase;
    int awaited; /* replies, and reports of the hub's */
    bool awaits_hub;
    struct timer wake;
    struct error error;
    bool has_lost_node;

    struct timer tick;
    int ticks;
    int stalled_ticks;
    uint64_t first_bytes; /* of the traffic, when the move began and at its last tick */
    uint64_t last_bytes;
    enum files_haste haste;

    const int *status; /* the job's */
    bool is_checkpoint;
    struct strvec kept; /* paths that other nodes will send home themselves */
};

#define FOR_EACH_NODE(node_, files)                                                                \
    for (struct files_peer * (node_) = (files)->nodes; (node_) < (files)->nodes + (files)->count;  \
         (node_)++)

/* A broken connection is mostly the effect of something else. `node` may be NULL. */
static void note_failure(struct files_head *files, const struct error *error,
                         const struct identity *node)
{
    if (!error->status || (error->status == STATUS_BROKEN && files->has_lost_node) ||
        (files->error.status && files->error.status != STATUS_BROKEN))
        return;
    files->error = *error;
    if (node)
        error_name_node(&files->error, node);
}

static void note_answers(struct files_head *files, int count)
{
    files->awaited -= count;
    timer_start(&files->wake, 0);
}

static void ask(struct files_peer *node, int type, const struct wire *body, message_fn *on_reply)
{
    node->awaited += node->peer->link != NULL;
    node->files->awaited += node->peer->link != NULL;
    link_ask(node->peer->link, type, WHOLE_JOB, body, on_reply, node);
}

/* Returns its error. */
static struct error begin_reply(struct files_peer *node, const struct message *reply)
{
    struct error error = {0};
    wire_error(reply->body, &error);
    node->awaited--;
    note_answers(node->files, 1);
    return error;
}

static bool on_plain_reply(void *data, const struct message *reply)
{
    struct files_peer *node = data;
    const struct error error = begin_reply(node, reply);
    note_failure(node->files, &error, &node->peer->identity);
    return !reply->body->failed;
}

/* The services */

static uint64_t count_bytes(const struct files_head *files)
{
    return files->shared->traffic.read_bytes + files->shared->traffic.written_bytes;
}

static void abandon(const struct files_head *files)
{
    FOR_EACH_NODE (node, files)
        if (node->keeper)
            shutdown(stream_socket(node->keeper), SHUT_RDWR);
}

static void on_tick(void *data)
{
    struct files_head *files = data;
    const uint64_t bytes = count_bytes(files);
    const int ticks = ++files->ticks;
    AUTO_FREE char *text = xformat("%s files: %.0f MB so far",
                                   files->hub_order[0] >= HUB_COLLECT ? "collecting" : "spreading",
                                   (double)(bytes - files->first_bytes) / 1e6);
    if ((ticks & (ticks - 1)) == 0 || ticks % RAREST_PROGRESS_TICKS == 0)
        (isatty(STDERR_FILENO) ? local_announce : local_log)(files->local, text);
    files->stalled_ticks = bytes == files->last_bytes ? files->stalled_ticks + 1 : 0;
    files->last_bytes = bytes;
    if (files->haste == FILES_UNLESS_STALLED && files->stalled_ticks >= STALLED_TICKS)
        abandon(files);
    timer_start(&files->tick, TICK_SECONDS);
}

/* Without `uses` it is for all nodes. */
static void order_hub(struct files_head *files, enum hub_order order, const struct files_use *uses)
{
    if (!files->hub.worker.running)
        return;
    memset(files->hub_order, uses ? 0 : HUB_TAKES_PART, 1 + files->count);
    files->hub_order[0] = (unsigned char)order;
    for (size_t i = 0; uses && i < files->count; i++) {
        const unsigned char use =
            (uses[i].takes_part ? HUB_TAKES_PART : 0) | (uses[i].is_busy ? HUB_IS_BUSY : 0);
        const int folder = files->ways.nodes[i].folder;
        files->hub_order[1 + i] |= use;
        if (folder != THE_HEAD)
            files->hub_order[1 + folder] |= use;
    }
    service_order(&files->hub, files->hub_order, 1 + files->count);
    files->awaits_hub = true;
    files->awaited++;
    files->ticks = files->stalled_ticks = 0;
    files->first_bytes = files->last_bytes = count_bytes(files);
    timer_start(&files->tick, TICK_SECONDS);
}

static void stop_awaiting_hub(struct files_head *files)
{
    timer_stop(&files->tick);
    note_answers(files, files->awaits_hub);
    files->awaits_hub = false;
}

static void on_hub_report(void *data, const struct service_report *report)
{
    struct files_head *files = data;
    if (report->is_warning) {
        local_announce(files->local, report->error.text);
        return;
    }
    note_failure(files, &report->error, NULL);
    stop_awaiting_hub(files);
}

/* Neither ends by itself unless it has failed. */
static void on_service_end(void *data, struct wire *answer, const struct error *error)
{
    struct files_head *files = data;
    struct error failure;
    (void)answer;
    error_set(&failure, "cannot share the working directory: %s", error->text);
    error_name_node(&failure, &files->local->identity);
    if (!files->hub.worker.running)
        stop_awaiting_hub(files);
    files->handler->failed(files->data, &failure);
}

static bool is_resumed(const struct files_head *files)
{
    const struct slot *slot = &files->local->slot;
    return slot->transfers_files &&
           (files->head_has_checkpoint || slot->has_run_before || slot->outputs.checkpoint_code);
}

/* Whether a file from before the job's start is known to be the same on every node. */
static bool has_equal_inputs(const struct files_head *files)
{
    return files->local->slot.transfers_files && files->local->knows_inputs && !is_resumed(files);
}

static bool has_watched(const struct files_head *files)
{
    FOR_EACH_NODE (node, files)
        if (way_is_watched(node->way))
            return true;
    return false;
}

static char *advise_on_conflicts(const struct files_head *files)
{
    if (files->ways.mode == FILES_END)
        return xstrdup("For one directory, use --files auto");
    return xformat(
        "%sThe nodes work in copies of %s, since %s. Give each writer its own name, or "
        "write and read in separate steps; for a private file of one name on each node, "
        "use TMPDIR or --files off",
        has_watched(files)
            ? "If --setup or a wrapper has stored a sandbox's path, have it store a relative one. "
            : "",
        files->ways.mode == FILES_LIVE ? "the folders that --setup has filled" : "the directory",
        files->ways.mode == FILES_LIVE ? "those stay local" : files->ways.reason);
}

static const struct identity *leader_of(const struct files_peer *node)
{
    const struct files_head *files = node->files;
    const int number = node->way->leader;
    return number == THE_HEAD ? &files->local->identity : &files->nodes[number].peer->identity;
}

static char *find_beside(const struct files_peer *node)
{
    return node->way->place == PLACE_BESIDE ? leader_of(node)->directory : NULL;
}

static int run_hub(void *data, struct wire *answer, struct error *error)
{
    const struct files_head *files = data;
    const bool is_sandbox = files->local->slot.transfers_files;
    const bool is_checked = files->ways.mode != FILES_END;
    AUTO_FREE struct spoke_plan *spokes = xcalloc(files->count, sizeof *spokes);
    AUTO_FREE char *advice = advise_on_conflicts(files);
    (void)answer, (void)error;
    service_shield();
    FOR_EACH_NODE (node, files)
        spokes[node - files->nodes] = (struct spoke_plan){
            node->keeper,
            &node->peer->identity,
            {way_is_whole(node->way), is_checked, has_equal_inputs(files), is_sandbox,
             is_resumed(files), way_is_watched(node->way), find_beside(node)},
            node->way->survey.islands,
            node->way->survey.own_outputs};
    return hub_run(&(struct hub_plan){
        files->local, &files->invitation->secret, &files->hub, spokes, files->count,
        files->ways.mode != FILES_LIVE, is_checked, advice, &files->shared->traffic,
        &files->shared->is_called_off, &files->shared->has_common_results});
}

static int run_server(void *data, struct wire *answer, struct error *error)
{
    const struct files_head *files = data;
    const struct server server = {&files->invitation->secret, &files->shared->traffic,
                                  files->local->times};
    (void)answer;
    service_shield();
    return server_run(&server, files->lanes, files->lane_nodes, files->lane_count, error);
}

static void drop_lanes(struct files_head *files)
{
    while (files->lane_count > 0)
        stream_destroy(files->lanes[--files->lane_count]);
}

/* The empty message tells the caller that it has been taken. */
bool files_greet(struct files_head *files, struct channel *channel, const struct message *message)
{
    int number = 0;
    wire_range(message->body, &number, 0, (int)files->count - 1);
    struct files_peer *node = &files->nodes[number];
    const bool is_keeper = message->type == MSG_FILES_KEEPER_CALLS && !node->keeper;
    if (!wire_done(message->body) || !node->awaited ||
        (!is_keeper && message->type != MSG_FILES_RELAY_CALLS))
        return false;
    struct stream *stream = stream_create(channel, files->local->options->peer_timeout);
    (void)stream_send(stream, "", 0, &(struct error){0});
    fd_limit_raise((long)(files->count + files->lane_count));
    if (is_keeper) {
        node->keeper = stream;
        return true;
    }
    files->lanes = xreallocarray(files->lanes, files->lane_count + 1, sizeof(struct stream *));
    files->lane_nodes = xreallocarray(files->lane_nodes, files->lane_count + 1, sizeof(int));
    files->lane_nodes[files->lane_count] = number;
    files->lanes[files->lane_count++] = stream;
    return true;
}

/* Opening */

static bool on_survey(void *data, const struct message *reply)
{
    struct files_peer *node = data;
    struct survey *survey = &node->way->survey;
    (void)begin_reply(node, reply);
    survey_wire(reply->body, survey);
    if (text_equal(node->peer->identity.directory_id, node->files->local->identity.directory_id))
        survey->owner = THE_HEAD; /* even if the folder is read-only, and took no mark */
    return wire_done(reply->body) && survey->owner >= THE_HEAD &&
           survey->owner < (int)node->files->count;
}

static void survey(struct files_head *files)
{
    const struct local *local = files->local;
    files->mark = random_name(".htmpirun-");
    (void)survey_leave_mark(local, files->mark, THE_HEAD);
    ways_find_leaders(&files->ways);
    FOR_EACH_NODE (node, files) {
        const struct identity *leader = leader_of(node);
        AUTO_WIRE struct wire body = {0};
        survey_order_wire(&body, &(struct survey_order){files->mark, leader->directory,
                                                        strchr(leader->directory_id, ' ') + 1,
                                                        local->slot.outputs});
        ask(node, MSG_FILES_SURVEY, &body, on_survey);
    }
}

static void remove_mark(struct files_head *files)
{
    if (files->mark)
        (void)unlink(files->mark);
    free(files->mark);
    files->mark = NULL;
}

static void write_call_order(const struct files_peer *node, struct wire *body)
{
    const struct invitation *invitation = node->files->invitation;
    call_order_wire(
        body, &(struct call_order){node->peer->arrival ? node->peer->arrival : invitation->socket,
                                   invitation->port});
}

static bool on_mount(void *data, const struct message *reply)
{
    struct files_peer *node = data;
    (void)begin_reply(node, reply);
    mount_result_wire(reply->body, &node->way->mount);
    return wire_done(reply->body);
}

/* A gang's members fetch their inputs at different times. */
static void order_mounts(struct files_head *files, bool is_first)
{
    const struct local *local = files->local;
    FOR_EACH_NODE (node, files) {
        struct mount_order order = {local->identity.directory,
                                    .have_one_source =
                                        has_equal_inputs(files) && !local->options->gang,
                                    .is_resumed = is_resumed(files)};
        AUTO_WIRE struct wire body = {0};
        if (!ways_order_mount(&files->ways, (size_t)(node - files->nodes), is_first, &order))
            continue;
        write_call_order(node, &body);
        mount_order_wire(&body, &order);
        ask(node, MSG_FILES_MOUNT, &body, on_mount);
    }
}

static void connect_first(struct files_head *files)
{
    remove_mark(files);
    if (ways_choose(&files->ways, &files->error) < 0)
        return;
    order_mounts(files, true);
    FOR_EACH_NODE (node, files) {
        AUTO_WIRE struct wire body = {0};
        write_call_order(node, &body);
        if (way_has_keeper(&files->ways, node->way))
            ask(node, MSG_FILES_KEEP, &body, on_plain_reply);
    }
}

static void connect_rest(struct files_head *files)
{
    order_mounts(files, false);
}

static bool on_entered(void *data, const struct message *reply)
{
    struct files_peer *node = data;
    AUTO_FREE char *directory = NULL;
    on_plain_reply(node, reply);
    wire_string(reply->body, &directory);
    if (wire_done(reply->body))
        node->files->handler->moved(node->files->data, node->peer->identity.number, directory);
    return wire_done(reply->body);
}

static void start_services(struct files_head *files)
{
    AUTO_FREE struct stream **keepers = xcalloc(files->count, sizeof(struct stream *));
    bool has_keepers = false;
    FOR_EACH_NODE (node, files)
        has_keepers |= (keepers[node - files->nodes] = node->keeper) != NULL;
    if (files->ways.mode == FILES_LIVE && files->lane_count > 0) {
        service_start(&files->server, files->lanes, files->lane_count);
        drop_lanes(files);
    }
    if (has_keepers)
        service_start(&files->hub, keepers, files->count);
    order_hub(files, HUB_OPEN, NULL);
}

static void enter(struct files_head *files)
{
    static const char *const names[] = {
        [FILES_LIVE] = "live", [FILES_COPY] = "copy", [FILES_END] = "end", [FILES_OFF] = "off"};
    struct local *local = files->local;
    if (ways_confirm(&files->ways, &files->error) < 0)
        return;
    local->files = (struct file_sharing){names[files->ways.mode], files->ways.reason,
                                         .traffic = &files->shared->traffic};
    start_services(files);
    FOR_EACH_NODE (node, files) {
        const struct way *way = node->way;
        AUTO_WIRE struct wire body = {0};
        local->files.is_apart |= way->folder != files->nodes[0].way->folder;
        wire_bool(&body, &(bool){way->place == PLACE_MOUNT});
        wire_optional_string(&body, &(char *){find_beside(node)});
        if (way->survey.owner != THE_HEAD)
            ask(node, MSG_FILES_ENTER, &body, on_entered);
    }
}

/* A script's steps get their files one by one. Under --files end only a checkpoint goes out. */
static void spread_to_all(struct files_head *files)
{
    drop_lanes(files); /* of mounts that are not used, and have now been removed */
    if (files->ways.mode == FILES_END ? is_resumed(files) : !files->local->options->script)
        order_hub(files, HUB_SPREAD, NULL);
}

/* Closing */

/* After a failure or a dry run, a missing output needs no message. */
static bool is_missing_expected(const struct files_head *files)
{
    return *files->status || files->local->options->dry_run;
}

static bool has_checkpoint_status(const struct files_head *files)
{
    return *files->status && *files->status == files->local->slot.outputs.checkpoint_code;
}

static void collect_all(struct files_head *files)
{
    order_hub(files, has_checkpoint_status(files) ? HUB_CLOSE_AT_CHECKPOINT : HUB_CLOSE, NULL);
}

static bool on_left(void *data, const struct message *reply)
{
    struct files_peer *node = data;
    const struct error error = begin_reply(node, reply);
    if (!is_missing_expected(node->files))
        note_failure(node->files, &error, &node->peer->identity);
    wire_int(reply->body, &node->returning);
    wire_strvec(reply->body, &node->files->kept);
    return true;
}

/* A failure during the collection turns a checkpoint into the job's end. */
static void leave(struct files_head *files)
{
    AUTO_WIRE struct wire body = {0};
    files->is_checkpoint = !files->error.status && has_checkpoint_status(files);
    wire_bool(&body, &files->is_checkpoint);
    outputs_wire(&body, &files->local->slot.outputs);
    FOR_EACH_NODE (node, files)
        if (!text_equal(node->peer->identity.socket, files->local->identity.socket) &&
            (files->local->position.parallel || node->keeper || node->way->mount.way))
            ask(node, MSG_FILES_LEAVE, &body, on_left);
}

static void finish(struct files_head *files)
{
    const bool has_moved_files = files->hub.worker.running;
    struct error error = {0};
    service_stop(&files->server);
    service_stop(&files->hub);
    if (!files->is_checkpoint &&
        handover_finish(files->local, &files->kept, has_moved_files, &error) < 0 &&
        !is_missing_expected(files))
        note_failure(files, &error, NULL);
}

static const struct phase OPEN[] = {{survey}, {connect_first}, {connect_rest},
                                    {enter},  {spread_to_all}, {0}};
static const struct phase MOVE[] = {{0}};
static const struct phase CLOSE[] = {{collect_all}, {leave, true}, {finish, true}, {0}};

static void advance(void *data)
{
    struct files_head *files = data;
    while (files->task && files->awaited == 0) {
        files->phase = files->phase ? files->phase + 1 : files->task;
        const bool is_over =
            files->error.status || (files->task == OPEN && files->shared->is_called_off);
        if (files->phase->begin) {
            if (!is_over || files->phase->is_needed)
                files->phase->begin(files);
            continue;
        }
        remove_mark(files);
        files->task = NULL;
        if (files->error.status == STATUS_BROKEN)
            error_set(&files->error, "%s; see whether the network passes large packets",
                      files->error.text);
        if (files->error.status) {
            files->error.status = STATUS_LAUNCHER;
            files->handler->failed(files->data, &files->error);
        }
        files->handler->done(files->data);
        return;
    }
}

static void begin(struct files_head *files, const struct phase *task)
{
    files->task = task;
    files->phase = NULL;
    files->error.status = 0;
    timer_start(&files->wake, 0);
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
        begin(files, OPEN);
}

static bool move(struct files_head *files, enum hub_order order, const struct files_use *uses)
{
    bool has_copies = files->local->files.is_apart || files->ways.nodes[0].folder != THE_HEAD ||
                      has_watched(files);
    FOR_EACH_NODE (node, files)
        has_copies |= node->way->survey.islands.count > 0;
    if (!has_copies || !files->hub.worker.running || files->ways.mode == FILES_END)
        return false;
    begin(files, MOVE);
    order_hub(files, order, uses);
    return true;
}

bool files_spread(struct files_head *files, const struct files_use *uses)
{
    return move(files, HUB_SPREAD, uses);
}

bool files_collect(struct files_head *files, const struct files_use *uses)
{
    return move(files, HUB_COLLECT, uses);
}

void files_close(struct files_head *files, const int *status)
{
    files->status = status;
    begin(files, CLOSE);
}

int files_count_returning(const struct files_head *files, size_t node)
{
    return files->nodes[node].returning;
}

bool files_have_common_results(const struct files_head *files)
{
    return files->shared->has_common_results;
}

static void forget_replies(struct files_peer *node)
{
    link_forget(node->peer->link, node);
    note_answers(node->files, node->awaited);
    node->awaited = 0;
}

void files_stop(struct files_head *files, enum files_haste haste)
{
    files->shared->is_called_off = true;
    files->haste = haste > files->haste ? haste : files->haste;
    if (haste == FILES_ABANDON)
        abandon(files);
    FOR_EACH_NODE (node, files)
        if (files->task == OPEN)
            forget_replies(node);
}

void files_lose_node(struct files_head *files, int number)
{
    struct files_peer *node = &files->nodes[number];
    files->has_lost_node = true;
    if (node->keeper)
        shutdown(stream_socket(node->keeper), SHUT_RDWR);
    forget_replies(node);
}

struct files_head *files_head_create(struct local *local, const struct invitation *invitation,
                                     const struct peer *const *peers, size_t count,
                                     const struct files_handler *handler, void *data)
{
    struct files_head *files = xcalloc(1, sizeof *files);
    void *shared = mmap(NULL, sizeof *files->shared, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *files = (struct files_head){
        local,
        invitation,
        xcalloc(count, sizeof *files->nodes),
        count,
        handler,
        data,
        .ways = {local, xcalloc(count, sizeof(struct way)), count},
        .shared = xcheck(shared == MAP_FAILED ? NULL : shared),
        .hub = {{local->loop, run_hub, on_service_end, files}, on_hub_report},
        .hub_order = xcalloc(1 + count, 1),
        .server = {{local->loop, run_server, on_service_end, files}, on_hub_report},
        .wake = {local->loop, advance, files},
        .tick = {local->loop, on_tick, files}};
    for (size_t i = 0; i < count; i++) {
        files->nodes[i] = (struct files_peer){files, peers[i], &files->ways.nodes[i]};
        files->ways.nodes[i].identity = &peers[i]->identity;
    }
    return files;
}

void files_head_destroy(struct files_head *files)
{
    timer_stop(&files->wake);
    timer_stop(&files->tick);
    service_stop(&files->server);
    service_stop(&files->hub);
    drop_lanes(files);
    FOR_EACH_NODE (node, files)
        stream_destroy(node->keeper);
    files->local->files = (struct file_sharing){0};
    ways_release(&files->ways);
    strvec_release(&files->kept);
    munmap(files->shared, sizeof *files->shared);
    free(files->lanes);
    free(files->lane_nodes);
    free(files->hub_order);
    free(files->nodes);
    free(files);
}
