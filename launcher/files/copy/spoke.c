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
#include "files/copy/scan.h"
#include "files/copy/spoke.h"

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

/* Outside what is mirrored, the relay reads inputs here for ranks, unless the folder is watched.
 * What was made beforehand is the node's own to read. */
static bool has_news(const struct spoke *spoke, const struct entry *entry)
{
    return entry->changes ||
           ((entry->read_at || entry->read_old_at) &&
            (spoke_mirrors(spoke, entry->path) || (spoke->role.is_watched && !entry->is_early)));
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

/* What is in a folder that --setup has filled stays here, unless HTCondor would send it home. */
static bool is_offered(const struct spoke *spoke, const struct entry *entry)
{
    const struct slot *slot = &spoke->folder.local->slot;
    if (file_is_within_any(entry->path, &spoke->own_outputs))
        return true; /* from a checkpoint, which only this node has got back */
    return (entry->is_early || file_is_within_any(entry->path, spoke->home->filled)) &&
           (!file_is_within_any(entry->path, spoke->home->islands) ||
            (slot->transfers_files && file_is_within_any(entry->path, &slot->outputs.names)));
}

/* A wrapper script goes on in the sandbox, so it keeps its folders and what it has made itself. */
static bool is_copy(const struct spoke *spoke, const struct entry *entry, const char *path)
{
    const struct local *local = spoke->folder.local;
    const struct outputs *outputs = &local->slot.outputs;
    struct statx status;
    if (spoke_sends_home(spoke, entry, path) || (entry->type == ENTRY_FOLDER && !local->ends_job))
        return false;
    if (entry->version != 0 || file_is_within_any(path, &outputs->names))
        return true;
    if (entry->type == ENTRY_FOLDER || !outputs_cover(outputs, path) ||
        status_read(AT_FDCWD, entry->path, &status) < 0)
        return false;
    return (entry->is_early && local->ends_job) ||
           status_made_time(&status) >= MIN(local->times.setup, local->times.ready);
}

/* The wrapper has made it, and may write to it again before it goes home. A named output must be
 * on node 0. */
static bool is_lent(const struct spoke *spoke, const struct entry *entry)
{
    const struct local *local = spoke->folder.local;
    const struct outputs *outputs = &local->slot.outputs;
    if (!local->sandbox_prefix || local->ends_job || !entry->is_early || entry->type != ENTRY_FILE)
        return false;
    AUTO_FREE char *path = xformat("%s%s", local->sandbox_prefix, entry->path);
    return entry->ctime < local->times.setup && outputs_cover(outputs, path) &&
           !strvec_contains(&outputs->names, path) &&
           !file_is_within_any(path, &spoke->own_outputs);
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
    spoke_forget_agreed(spoke);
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

static int take(struct spoke *spoke, enum order order, struct wire *message)
{
    const int is_complete = spoke_take(spoke, order, message);
    return is_complete < 0 ? -1 : reply(spoke, is_complete);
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
    const bool has_removed = remove_copies(&spoke, kept);
    spoke_restore(&spoke);
    return has_removed;
}

void spoke_role_wire(struct wire *wire, struct spoke_role *role)
{
    wire_bool(wire, &role->is_whole);
    wire_bool(wire, &role->is_checked);
    wire_bool(wire, &role->trusts_inputs);
    wire_bool(wire, &role->replaces);
    wire_bool(wire, &role->deletes);
    wire_bool(wire, &role->is_watched);
    wire_optional_string(wire, &role->beside);
}
