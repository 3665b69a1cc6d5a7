/* A node's keeper. It decides nothing about conflicts: what it cannot take, it leaves as it is, and
 * the hub finds out at the next collection whether that mattered. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "files/copy/commit.h"
#include "files/copy/keepers.h"
#include "files/copy/orders.h"
#include "files/copy/scan.h"

struct spoke {
    const struct spoke_home *home;
    struct folder folder;
    struct transfer hub;
    struct spoke_role role;
    struct strvec own_outputs;
    struct strvec own_inputs; /* and node 0's */
    bool has_started;
    bool is_last; /* nothing is held back for being open */
};

static int reply(struct spoke *spoke, bool value)
{
    AUTO_WIRE struct wire message = {0};
    wire_error(&message, &spoke->folder.trouble);
    wire_bool(&message, &value);
    spoke->folder.trouble.status = 0;
    return transfer_say(&spoke->hub, &message);
}

static int start(struct spoke *spoke, struct wire *message)
{
    struct folder *folder = &spoke->folder;
    spoke_role_wire(message, &spoke->role);
    file_await_time(folder->local->times.ready);
    folder->is_checked = spoke->role.is_checked;
    if (spoke->role.is_whole && spoke->role.is_checked)
        folder_free_tmp(folder);
    scan_widen(folder, spoke->role.is_whole || spoke->role.is_watched ? NULL : spoke->home->made,
               UINT64_MAX);
    spoke->has_started = true;
    return transfer_check(&spoke->hub, message) < 0 ? -1
                                                    : reply(spoke, spoke->home->made->count > 0);
}

/* Giving */

/* Whether the hub keeps it up to date. */
static bool is_mirrored(const struct spoke *spoke, const char *path)
{
    return spoke->role.is_whole || file_is_within_any(path, spoke->home->islands);
}

/* Outside those, what --setup has made is the node's own to read. */
static bool has_news(const struct spoke *spoke, const struct entry *entry)
{
    return entry->changes || ((entry->read_at || entry->read_old_at) &&
                              (!entry->is_early || is_mirrored(spoke, entry->path)));
}

static int scan(struct spoke *spoke, bool is_last)
{
    struct folder *folder = &spoke->folder;
    spoke->is_last = is_last;
    if (is_last)
        scan_widen(folder, NULL, folder->local->times.ready);
    else
        scan_folder(folder);
    bool has_any = false;
    FOR_EACH_PATH (entry, &folder->manifest)
        has_any |= has_news(spoke, entry);
    return reply(spoke, has_any);
}

static bool is_being_written(struct folder *folder, const struct entry *entry)
{
    if (entry->type != ENTRY_FILE || !(entry->changes & CHANGED_CONTENT))
        return false;
    const int fd = folder_open_file(folder, entry->path);
    const bool is_written = folder_is_written(fd);
    folder_close_file(folder, entry->path, fd);
    return is_written;
}

/* In a whole copy, a folder that a wrapper has filled is like one of --setup's. */
static bool is_in_filled(const struct spoke *spoke, const char *path)
{
    return file_is_within_any(path,
                              spoke->role.is_whole ? spoke->home->filled : spoke->home->islands);
}

/* What is in a folder that --setup has filled stays here, unless HTCondor would send it home. */
static bool is_offered(const struct spoke *spoke, const struct entry *entry)
{
    const struct slot *slot = &spoke->folder.local->slot;
    if (file_is_within_any(entry->path, &spoke->own_outputs))
        return true; /* from a checkpoint, which only this node has got back */
    return (entry->is_early || file_is_within_any(entry->path, spoke->home->filled)) &&
           (!is_in_filled(spoke, entry->path) ||
            (slot->transfers_files && file_is_within_any(entry->path, &slot->outputs.names)));
}

/* A wrapper script goes on in the sandbox, so it keeps its folders and what it has made itself. */
static bool is_copy(const struct spoke *spoke, const struct entry *entry, const char *path)
{
    const struct local *local = spoke->folder.local;
    const struct outputs *outputs = &local->slot.outputs;
    struct statx status;
    if (file_is_within_any(path, &spoke->own_outputs) ||
        (entry->type == ENTRY_FOLDER && !local->ends_job))
        return false;
    if (entry->version != 0 || file_is_within_any(path, &outputs->names))
        return true;
    if (entry->type == ENTRY_FOLDER || !outputs_cover(outputs, path) ||
        status_read(AT_FDCWD, entry->path, &status) < 0)
        return false;
    return (entry->is_early && local->ends_job) ||
           status_made_time(&status) >= MIN(local->times.setup, local->times.ready);
}

static bool is_lent(const struct spoke *spoke, const struct entry *entry)
{
    const struct local *local = spoke->folder.local;
    return text_equal(local->sandbox_prefix, "") && entry->is_early && entry->type == ENTRY_FILE &&
           !local->slot.outputs.is_named && outputs_cover(&local->slot.outputs, entry->path) &&
           !is_copy(spoke, entry, entry->path);
}

static bool is_agreed(const struct entry *entry, const void *data)
{
    (void)data;
    return !entry->changes;
}

static int take_versions(struct spoke *spoke, const struct manifest *list)
{
    struct wire message;
    if (transfer_hear(&spoke->hub, &message) < 0)
        return -1;
    FOR_EACH_PATH (given, list) {
        struct entry *own = manifest_find(&spoke->folder.manifest, given->path);
        int version = 0;
        wire_int(&message, &version);
        own->read_at = own->read_old_at = 0;
        if (version != VERSION_REFUSED && !message.failed) {
            own->version = version;
            own->changes = 0;
            own->not_before = 0;
        }
    }
    manifest_prune(&spoke->folder.manifest, is_agreed, NULL);
    return transfer_check(&spoke->hub, &message);
}

/* A file that is open for writing stays here for now. */
static int give(struct spoke *spoke, bool offers, struct wire *order)
{
    struct folder *folder = &spoke->folder;
    AUTO_MANIFEST struct manifest list = {0};
    AUTO_WIRE struct wire clock = {0};
    AUTO_WIRE struct wire message = {0};
    uint64_t not_before = 0;
    wire_u64(order, &not_before);
    wire_u64(&clock, &(uint64_t){file_time_now()});
    if (transfer_check(&spoke->hub, order) < 0 || transfer_say(&spoke->hub, &clock) < 0)
        return -1;
    FOR_EACH_PATH (entry, &folder->manifest) {
        if (entry->changes & CHANGED_CONTENT && !entry->not_before)
            entry->not_before = not_before;
        entry->is_lent |= offers && is_lent(spoke, entry);
        if (offers ? is_offered(spoke, entry)
                   : has_news(spoke, entry) && (spoke->is_last || !is_being_written(folder, entry)))
            manifest_add_copy(&list, entry);
    }
    manifest_wire(&message, &list);
    if (offers) {
        strvec_release(&folder->roots);
        strvec_extend(&folder->roots, spoke->home->islands);
    }
    return transfer_say(&spoke->hub, &message) < 0 || transfer_serve(&spoke->hub, &list) < 0 ||
                   take_versions(spoke, &list) < 0
               ? -1
               : reply(spoke, true);
}

/* Taking */

enum action { ACTION_NONE, ACTION_STATUS, ACTION_CONTENT, ACTION_COMPARE, ACTION_PUT_OFF };

/* --setup made it before the job's last checkpoint, and nothing has changed it since. */
static bool is_from_earlier_run(const struct spoke *spoke, const struct entry *own)
{
    return spoke->role.deletes && own->ctime < spoke->folder.local->times.early &&
           is_in_filled(spoke, own->path);
}

/* Both have had it from the start. Where --setup has only touched a file of a checkpoint, the
 * node's is empty. */
static enum action plan_original(const struct spoke *spoke, const struct entry *own,
                                 const struct entry *change)
{
    const bool is_alike = own->type == change->type && own->size == change->size &&
                          (own->type == ENTRY_FILE ? own->mtime == change->mtime
                                                   : text_equal(own->target, change->target));
    if (file_is_within_any(own->path, &spoke->own_inputs) || is_from_earlier_run(spoke, own))
        return ACTION_NONE;
    if (spoke->role.deletes && own->type == ENTRY_FILE && own->size == 0 && change->size > 0)
        return ACTION_CONTENT;
    if (spoke->role.trusts_inputs ? own->is_early || change->is_delivered
                                  : own->is_early && change->is_early)
        return ACTION_NONE;
    return is_alike ? ACTION_NONE : spoke->role.replaces ? ACTION_CONTENT : ACTION_COMPARE;
}

/* A watched input is never replaced. But node 0's wrapper or an earlier run may have changed it
 * before the start, and reading it is then a conflict too. */
static enum action plan_watched(const struct spoke *spoke, const struct entry *own,
                                const struct entry *change)
{
    if (!own || own->type != ENTRY_FILE || own->is_early || own->changes || own->version != 0 ||
        change->version != 0)
        return ACTION_NONE;
    const bool has_one_source = spoke->role.replaces && !spoke->folder.local->slot.has_run_before &&
                                own->is_delivered && change->is_delivered;
    return own->size == change->size && (has_one_source || own->mtime == change->mtime)
               ? ACTION_NONE
               : ACTION_COMPARE;
}

static enum action plan(const struct spoke *spoke, enum order order, const struct entry *change)
{
    struct entry *own = manifest_find(&spoke->folder.manifest, change->path);
    const bool is_both_folder = own && own->type == ENTRY_FOLDER && change->type == ENTRY_FOLDER;
    if (!folder_keeps(&spoke->folder, change->path))
        return ACTION_NONE;
    if (order != ORDER_TAKE_LAST && !is_mirrored(spoke, change->path))
        return plan_watched(spoke, own, change);
    if (own && (own->changes || (own->version != change->version &&
                                 activity_find(&spoke->folder.activity, own->path))))
        return ACTION_PUT_OFF; /* it has been used since the last collection */
    if (order == ORDER_TAKE_LAST && !file_is_within_any(change->path, &spoke->own_outputs)) {
        if (own && own->version != change->version && !is_both_folder)
            own->version = VERSION_STALE;
        return ACTION_NONE;
    }
    if (!own && change->version == 0 && !change->is_early && spoke->own_inputs.count > 0 &&
        (spoke->role.trusts_inputs || file_is_within_any(change->path, &spoke->own_inputs)))
        return ACTION_NONE; /* node 0's own input */
    if (!own || own->version != change->version)
        return own || change->type != ENTRY_ABSENT ? ACTION_CONTENT : ACTION_NONE;
    if (change->version == 0 && !change->changes)
        return order == ORDER_TAKE_ALL ? plan_original(spoke, own, change) : ACTION_NONE;
    return own->mode != change->mode || own->mtime != change->mtime || change->is_linked
               ? ACTION_STATUS
               : ACTION_NONE;
}

/* Whether it is as HTCondor has delivered it to all nodes, in the same place. */
static bool is_common_input(const struct spoke *spoke, const struct entry *own)
{
    bool is_in_place =
        spoke->role.trusts_inputs && spoke->own_inputs.count == 0 && own->is_delivered;
    AUTO_FREE char *path = xstrdup(own->path);
    for (char *slash; is_in_place && (slash = strrchr(path, '/'));) {
        *slash = 0;
        const struct entry *folder = manifest_find(&spoke->folder.manifest, path);
        is_in_place = folder && (folder->is_delivered || (!folder->is_early && !strchr(path, '/')));
    }
    return is_in_place;
}

/* For what is not in the hub's list. The hub forgets a deleted file that was not there at its
 * start.
 */
static bool has_gone(const struct spoke *spoke, enum order order, const struct entry *own)
{
    if (order == ORDER_TAKE_LAST)
        return own->version > 0 && file_is_within_any(own->path, &spoke->own_outputs);
    if (own->version > 0 || order != ORDER_TAKE_ALL)
        return own->version > 0;
    return spoke->role.deletes ? !own->is_early && !is_from_earlier_run(spoke, own) &&
                                     !file_is_within_any(own->path, &spoke->own_inputs)
                               : is_common_input(spoke, own);
}

/* An island itself stays, since it may be mounted elsewhere. Returns whether all have gone. */
static bool delete_all(struct spoke *spoke, enum order order, const struct manifest *list,
                       const enum action *actions)
{
    struct folder *folder = &spoke->folder;
    bool is_complete = true;
    for (size_t i = folder->manifest.count; i-- > 0;) {
        const struct entry *own = &folder->manifest.items[i];
        const struct entry *change = manifest_find(list, own->path);
        const bool may_go = order == ORDER_TAKE_LAST || spoke->role.is_whole ||
                            (strchr(own->path, '/') && is_mirrored(spoke, own->path));
        if (may_go &&
            (change
                 ? change->type == ENTRY_ABSENT && actions[change - list->items] == ACTION_CONTENT
                 : !own->changes && has_gone(spoke, order, own) && folder_keeps(folder, own->path)))
            is_complete &= commit_deletion(folder, own->path) == COMMIT_DONE;
    }
    return is_complete;
}

/* Returns whether the change is made, or -1. */
static int apply(struct spoke *spoke, const struct entry *change, enum action action)
{
    struct entry *own = manifest_find(&spoke->folder.manifest, change->path);
    AUTO_PART struct part part = {change->type == ENTRY_FILE ? ARRIVAL_MISSED : ARRIVAL_WHOLE};
    if (change->want && transfer_receive(&spoke->hub, change, &part) < 0)
        return -1;
    if (action == ACTION_STATUS) {
        struct entry status = *change;
        /* With node 0's time, an input's other names would seem written. */
        if (own->type == ENTRY_FILE && own->own_links > 1 && change->version == 0)
            status.mtime = own->mtime;
        commit_status(&spoke->folder, own, &status);
    }
    if (action == ACTION_COMPARE && part.arrival != ARRIVAL_SAME)
        own->version = VERSION_STALE;
    if (action != ACTION_CONTENT || change->type == ENTRY_ABSENT)
        return action != ACTION_PUT_OFF;
    if (part.arrival == ARRIVAL_SAME && change->version == 0 && spoke->role.trusts_inputs)
        return true; /* with another time, HTCondor would send this input home */
    if (part.arrival == ARRIVAL_MISSED ||
        commit_content(&spoke->folder, change, &part, &own) != COMMIT_DONE)
        return false;
    own->version = change->version;
    return true;
}

/* The wrapper script goes on with a file that it has lent, and sends it home. So it must have what
 * ranks have changed, like node 0's copy. */
static void claim_lent(struct spoke *spoke, const struct manifest *list)
{
    FOR_EACH_PATH (change, list) {
        const struct entry *own = manifest_find(&spoke->folder.manifest, change->path);
        if (change->is_lent && own && own->is_lent)
            strvec_push(&spoke->own_outputs, change->path);
    }
}

static void check_lent(struct spoke *spoke, const struct manifest *list)
{
    FOR_EACH_PATH (change, list) {
        const struct entry *own = manifest_find_present(&spoke->folder.manifest, change->path);
        if (change->is_lent && change->type == ENTRY_FILE && own && own->is_lent &&
            own->version != change->version)
            folder_note_trouble(&spoke->folder,
                                "a rank has changed %s, which this node's wrapper script has open "
                                "or has changed too; give each its own file",
                                own->path);
    }
}

static void note_missing_inputs(const struct spoke *spoke, const struct manifest *all)
{
    FOR_EACH_PATH (own, &spoke->folder.manifest)
        if (own->type == ENTRY_FILE && own->version == 0 && !own->changes && !own->is_early &&
            !is_mirrored(spoke, own->path) && !manifest_find(all, own->path))
            own->version = VERSION_STALE;
}

static int take(struct spoke *spoke, enum order order, struct wire *message)
{
    struct folder *folder = &spoke->folder;
    AUTO_MANIFEST struct manifest list = {0};
    manifest_wire(message, &list);
    if (transfer_check(&spoke->hub, message) < 0)
        return -1;
    activity_read(&folder->activity, NULL);
    if (order == ORDER_TAKE_LAST)
        claim_lent(spoke, &list);
    if (order == ORDER_TAKE_ALL && spoke->role.is_watched)
        note_missing_inputs(spoke, &list);
    AUTO_FREE enum action *actions = xcalloc(list.count, sizeof *actions);
    FOR_EACH_PATH (change, &list) {
        enum action *action = &actions[change - list.items];
        *action = plan(spoke, order, change);
        if (change->type == ENTRY_FILE)
            change->want = *action == ACTION_CONTENT   ? WANT_CONTENT
                           : *action == ACTION_COMPARE ? WANT_COMPARISON
                                                       : WANT_NOTHING;
    }
    int result = transfer_ask(&spoke->hub, &list);
    bool is_complete = result == 0 && delete_all(spoke, order, &list, actions);
    for (size_t i = 0; result >= 0 && i < list.count; i++)
        is_complete &= (result = apply(spoke, &list.items[i], actions[i])) > 0;
    if (order == ORDER_TAKE_LAST)
        check_lent(spoke, &list);
    folder_settle(folder);
    manifest_prune(&folder->manifest, is_agreed, NULL);
    return result < 0 ? -1 : reply(spoke, is_complete);
}

static int follow_order(struct spoke *spoke)
{
    struct wire message;
    enum order order = ORDER_START;
    if (transfer_hear(&spoke->hub, &message) < 0)
        return -1;
    WIRE_ENUM(&message, &order, ORDER_TAKE_LAST);
    if (order == ORDER_START)
        return start(spoke, &message);
    if (order == ORDER_SCAN || order == ORDER_SCAN_ALL)
        return scan(spoke, order == ORDER_SCAN_ALL);
    return order == ORDER_GIVE || order == ORDER_OFFER ? give(spoke, order == ORDER_OFFER, &message)
                                                       : take(spoke, order, &message);
}

/* Leaving */

/* It scans first, so that a change that the hub has not taken is not removed as a mere copy. */
static bool remove_copies(struct spoke *spoke, struct strvec *kept)
{
    struct folder *folder = &spoke->folder;
    const char *prefix = folder->local->sandbox_prefix;
    if (!prefix || !spoke->has_started)
        return false;
    folder->is_checked = false;
    scan_widen(folder, NULL, folder->local->times.ready);
    for (size_t i = folder->manifest.count; i-- > 0;) {
        const struct entry *entry = &folder->manifest.items[i];
        AUTO_FREE char *path = xformat("%s%s", prefix, entry->path);
        if (entry->type > ENTRY_FOLDER && entry->changes & CHANGED_CONTENT)
            strvec_push(kept, path);
        else if (is_copy(spoke, entry, path))
            (void)commit_deletion(folder, entry->path);
    }
    folder_settle(folder);
    return true;
}

static int hub_socket = -1;
static volatile sig_atomic_t is_interrupted;

static void interrupt(int signal)
{
    is_interrupted = signal;
    shutdown(hub_socket, SHUT_RDWR);
}

int spoke_run(const struct spoke_home *home, int call, struct strvec *kept, struct error *error)
{
    struct spoke spoke = {home, .hub = {&spoke.folder}};
    const struct outputs *outputs = &home->local->slot.outputs;
    folder_init(&spoke.folder, home->local, home->head->secret);
    outputs_list_remapped(outputs, home->head_outputs, &spoke.folder.private_paths);
    outputs_list_own(outputs, home->head_outputs, &spoke.own_outputs);
    outputs_list_own_inputs(outputs, home->head_outputs, &spoke.own_inputs);
    if (outputs_have_contents(&spoke.own_inputs))
        outputs_list_contents(outputs, home->local->times.delivered, &spoke.own_inputs);
    outputs_list_own_inputs(home->head_outputs, outputs, &spoke.own_inputs);
    if (service_call(home->head, call, &spoke.hub.stream, 1, error) < 0)
        return -1;
    hub_socket = stream_socket(spoke.hub.stream);
    sigaction(SERVICE_INTERRUPT,
              &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESTART}, NULL);
    service_report(home->service, &(struct service_report){0});
    while (follow_order(&spoke) == 0)
        continue;
    shutdown(hub_socket, SHUT_RDWR);
    if (!is_interrupted)
        service_report(home->service, &(struct service_report){spoke.hub.error});
    while (!is_interrupted)
        usleep(20000);
    return remove_copies(&spoke, kept);
}

void spoke_role_wire(struct wire *wire, struct spoke_role *role)
{
    wire_bool(wire, &role->is_whole);
    wire_bool(wire, &role->is_checked);
    wire_bool(wire, &role->trusts_inputs);
    wire_bool(wire, &role->replaces);
    wire_bool(wire, &role->deletes);
    wire_bool(wire, &role->is_watched);
}
