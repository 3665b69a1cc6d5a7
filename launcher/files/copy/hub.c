/* Node 0's keeper. It deals with one spoke at a time, and goes on with the others if one fails. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "files/copy/commit.h"
#include "files/copy/keepers.h"
#include "files/copy/merge.h"
#include "files/copy/orders.h"
#include "files/copy/scan.h"
#include "files/handover.h"

/* A file that vanishes while it is sent may be back at once, if its folder was only moved. */
enum { SPREAD_ROUNDS = 3 };

struct spoke {
    const struct spoke_plan *plan;
    struct transfer transfer; /* its stream is NULL if there is none, or it is lost */
    int use;                  /* enum hub_use, in this order */
    bool is_running;          /* a step, as far as is known */
    bool has_news;
    bool knows_originals;
    bool is_taking;    /* it has a list, and has not yet replied */
    int stamp;         /* up to which it has all changes */
    uint64_t began_at; /* of the changes that it has not yet listed */
};

struct hub {
    const struct hub_plan *plan;
    struct history history;
    struct spoke *spokes;
    struct error failure; /* of this order */
};

#define FOR_EACH_SPOKE(spoke_, hub)                                                                \
    for (struct spoke * (spoke_) = (hub)->spokes; (spoke_) < (hub)->spokes + (hub)->plan->count;   \
         (spoke_)++)                                                                               \
        if ((spoke_)->transfer.stream && (spoke_)->use & HUB_TAKES_PART)

static void note_failure(struct hub *hub, const struct identity *node, struct error error)
{
    if (error.status && !hub->failure.status) {
        hub->failure = error;
        error_name_node(&hub->failure, node);
    }
}

static bool lose(struct hub *hub, struct spoke *spoke)
{
    struct error error;
    error_set_status(&error, STATUS_BROKEN, "cannot move the job's files: %s",
                     spoke->transfer.error.text);
    note_failure(hub, spoke->plan->identity, error);
    shutdown(stream_socket(spoke->transfer.stream), SHUT_RDWR);
    spoke->transfer.stream = NULL;
    return false;
}

static bool tell(struct hub *hub, struct spoke *spoke, enum order order, const struct wire *rest)
{
    AUTO_WIRE struct wire message = {0};
    WIRE_ENUM(&message, &order, ORDER_TAKE_LAST);
    if (rest)
        strbuf_add(&message.written, rest->written.data, rest->written.length);
    return transfer_say(&spoke->transfer, &message) == 0 || lose(hub, spoke);
}

/* Returns the reply's value. */
static bool await_reply(struct hub *hub, struct spoke *spoke)
{
    struct wire message;
    struct error trouble = {0};
    bool value = false;
    if (transfer_hear(&spoke->transfer, &message) < 0)
        return lose(hub, spoke);
    wire_error(&message, &trouble);
    wire_bool(&message, &value);
    note_failure(hub, spoke->plan->identity, trouble);
    return transfer_check(&spoke->transfer, &message) == 0 ? value : lose(hub, spoke);
}

static void take_gifts(struct hub *hub, enum order order)
{
    FOR_EACH_SPOKE (spoke, hub) {
        const struct donor donor = {&spoke->transfer, spoke->plan->identity->number,
                                    order == ORDER_OFFER, !spoke->plan->role.is_whole};
        AUTO_WIRE struct wire began_at = {0};
        wire_u64(&began_at, &spoke->began_at);
        spoke->transfer.bytes = &hub->plan->traffic->written_bytes;
        if (spoke->has_news && tell(hub, spoke, order, &began_at) &&
            (merge_from_spoke(&hub->history, &donor) == 0 || lose(hub, spoke)))
            await_reply(hub, spoke);
    }
}

static void open_all(struct hub *hub)
{
    struct folder *folder = &hub->history.folder;
    AUTO_STRVEC struct strvec islands = {0};
    bool sees_all = hub->plan->is_whole;
    FOR_EACH_SPOKE (spoke, hub) {
        AUTO_WIRE struct wire role = {0};
        spoke_role_wire(&role, &(struct spoke_role[]){spoke->plan->role}[0]);
        tell(hub, spoke, ORDER_START, &role);
        strvec_extend(&islands, &spoke->plan->islands);
        sees_all |= spoke->plan->role.is_watched;
        spoke->began_at = file_time_now();
    }
    if (hub->plan->is_whole && hub->plan->is_checked)
        folder_free_tmp(folder);
    file_await_time(folder->local->times.ready);
    scan_widen(folder, sees_all ? NULL : &islands, UINT64_MAX);
    FOR_EACH_SPOKE (spoke, hub)
        spoke->has_news = await_reply(hub, spoke);
    take_gifts(hub, ORDER_OFFER);
    *hub->plan->has_common_results = hub->history.has_common_results;
}

static bool is_forgettable(const struct entry *deleted, const void *oldest_stamp)
{
    return !deleted->is_original && deleted->stamp <= *(const int *)oldest_stamp;
}

/* The hub scans again after the spokes, so that it knows of each change that came before a read. */
static void collect(struct hub *hub, enum order order)
{
    activity_read(&hub->history.folder.activity,
                  NULL); /* so that earlier reads get earlier times */
    const uint64_t began_at = file_time_now();
    FOR_EACH_SPOKE (spoke, hub)
        tell(hub, spoke, order, NULL);
    hub->history.folder.activity.has_changes |= order == ORDER_SCAN_ALL;
    merge_scan(&hub->history);
    bool has_news = false;
    FOR_EACH_SPOKE (spoke, hub)
        has_news |= spoke->has_news = await_reply(hub, spoke);
    if (has_news)
        merge_scan(&hub->history);
    take_gifts(hub, ORDER_GIVE);
    FOR_EACH_SPOKE (spoke, hub) {
        spoke->began_at = began_at;
        spoke->is_running = spoke->use & HUB_IS_BUSY;
    }
    int oldest_stamp = INT_MAX;
    for (const struct spoke *spoke = hub->spokes; spoke < hub->spokes + hub->plan->count; spoke++)
        oldest_stamp = spoke->is_running ? MIN(oldest_stamp, spoke->stamp) : oldest_stamp;
    manifest_prune(&hub->history.folder.manifest, is_forgettable, &oldest_stamp);
}

/* In the list, `changes` says that there has been any since the start. */
static void send_list(struct hub *hub, struct spoke *spoke, enum order order)
{
    const struct spoke_plan *plan = spoke->plan;
    AUTO_MANIFEST struct manifest list = {0};
    AUTO_WIRE struct wire message = {0};
    FOR_EACH_PATH (own, &hub->history.folder.manifest)
        if (order == ORDER_TAKE_LAST
                ? own->stamp || own->is_lent || file_is_within_any(own->path, &plan->own_outputs)
                : (own->stamp || order == ORDER_TAKE_ALL) &&
                      (plan->role.is_whole || plan->role.is_watched ||
                       file_is_within_any(own->path, &plan->islands)))
            manifest_add_copy(&list, own)->changes = own->stamp > 0;
    manifest_wire(&message, &list);
    spoke->transfer.bytes = &hub->plan->traffic->read_bytes;
    spoke->transfer.is_called_off = order == ORDER_TAKE_LAST ? NULL : hub->plan->is_called_off;
    spoke->is_taking = tell(hub, spoke, order, &message) &&
                       (transfer_serve(&spoke->transfer, &list) == 0 || lose(hub, spoke));
}

/* The spokes carry out their lists side by side. */
static void await_takers(struct hub *hub)
{
    FOR_EACH_SPOKE (spoke, hub) {
        if (spoke->is_taking && await_reply(hub, spoke)) {
            spoke->stamp = hub->history.stamp;
            spoke->knows_originals = true;
        }
        spoke->is_taking = false;
    }
}

static bool is_behind(const struct hub *hub, const struct spoke *spoke)
{
    const struct spoke_plan *plan = spoke->plan;
    return (plan->role.is_whole || plan->role.is_watched || plan->islands.count > 0) &&
           (!spoke->knows_originals || spoke->stamp != hub->history.stamp) &&
           !*hub->plan->is_called_off && !hub->failure.status && !hub->history.conflict_count;
}

/* It collects first, so that no copy is replaced before its reads are known. */
static void spread(struct hub *hub)
{
    bool is_due = true;
    for (int round = 0; is_due && round < SPREAD_ROUNDS; round++) {
        collect(hub, ORDER_SCAN);
        is_due = false;
        FOR_EACH_SPOKE (spoke, hub)
            if (is_behind(hub, spoke))
                send_list(hub, spoke, spoke->knows_originals ? ORDER_TAKE : ORDER_TAKE_ALL);
        await_takers(hub);
        FOR_EACH_SPOKE (spoke, hub)
            is_due |= is_behind(hub, spoke);
    }
    FOR_EACH_SPOKE (spoke, hub) {
        spoke->began_at = spoke->is_running ? spoke->began_at : file_time_now();
        spoke->is_running = true;
    }
}

/* Only node 0 saves a checkpoint, so there a lent file does not go back if ranks have changed it,
 * or if it is in a named output. */
static void close_all(struct hub *hub, bool is_checkpoint)
{
    struct history *history = &hub->history;
    const struct local *local = history->folder.local;
    AUTO_STRVEC struct strvec names = {0};
    collect(hub, ORDER_SCAN_ALL);
    FOR_EACH_SPOKE (spoke, hub)
        for (char *const *name = spoke->plan->own_outputs.items; name && *name; name++)
            strvec_push_owned(&names, xstrndup(*name, strcspn(*name, "/")));
    FOR_EACH_PATH (own, &history->folder.manifest)
        if (own->is_lent)
            strvec_push_owned(&names, xstrndup(own->path, strcspn(own->path, "/")));
    if (names.count > 0)
        merge_widen(history, &names);
    FOR_EACH_PATH (own, &history->folder.manifest)
        own->is_lent &= !is_checkpoint || (own->version == 0 && !local->slot.outputs.is_named);
    FOR_EACH_SPOKE (spoke, hub)
        if (local->slot.transfers_files &&
            (names.count > 0 || !local->ends_job || local->slot.outputs.checkpoint_code))
            send_list(hub, spoke, ORDER_TAKE_LAST);
    await_takers(hub);
    FOR_EACH_PATH (own, &history->folder.manifest)
        if (own->is_lent && own->version == 0)
            (void)commit_deletion(&history->folder, own->path);
    struct error error = {0};
    if (history->folder.is_checked)
        handover_send_versions(local, &history->disputed, &history->asides, &error);
    note_failure(hub, &local->identity, error);
}

static void report_conflicts(struct hub *hub)
{
    struct history *history = &hub->history;
    struct service_report report = {.is_warning = !history->folder.is_checked};
    const long more = (long)history->conflict_count - 1;
    AUTO_FREE char *others =
        more > 0 ? xformat(", and %ld more conflict%s", more, plural(more)) : NULL;
    AUTO_FREE char *first = history->first_conflict;
    error_set(&report.error, "%s%s; %s%s", first, others ? others : "",
              history->asides.count > 0 ? "the other versions are kept as NAME.nodeN. " : "",
              hub->plan->conflict_advice);
    if (report.is_warning)
        service_report(hub->plan->service, &report);
    else
        hub->failure = report.error;
    history->conflict_count = 0;
    history->first_conflict = NULL;
}

static void follow_order(struct hub *hub, const unsigned char *order)
{
    struct folder *folder = &hub->history.folder;
    for (size_t i = 0; i < hub->plan->count; i++)
        hub->spokes[i].use = order[1 + i];
    if (*order == HUB_OPEN)
        open_all(hub);
    else if (*order == HUB_SPREAD)
        spread(hub);
    else if (*order == HUB_COLLECT)
        collect(hub, ORDER_SCAN);
    else
        close_all(hub, *order == HUB_CLOSE_AT_CHECKPOINT);
    if (folder->trouble.status)
        hub->failure.status = 0;
    note_failure(hub, &folder->local->identity, folder->trouble);
    if (hub->history.conflict_count > 0 && !folder->trouble.status)
        report_conflicts(hub);
    service_report(hub->plan->service, &(struct service_report){hub->failure});
    hub->failure.status = folder->trouble.status = 0;
}

int hub_run(const struct hub_plan *plan)
{
    AUTO_FREE struct spoke *spokes = xcalloc(plan->count, sizeof *spokes);
    AUTO_FREE unsigned char *order = xcalloc(1 + plan->count, 1);
    struct hub hub = {plan, .spokes = spokes};
    struct folder *folder = &hub.history.folder;
    folder_init(folder, plan->local, plan->secret);
    folder->is_checked = plan->is_checked;
    for (size_t i = 0; i < plan->count; i++)
        spokes[i] = (struct spoke){&plan->spokes[i], {folder, plan->spokes[i].stream}};
    for (;;) {
        folder_await(folder, plan->service->far_end);
        if (recv(plan->service->far_end, order, 1 + plan->count, 0) <= 0)
            return 0;
        follow_order(&hub, order);
    }
}
