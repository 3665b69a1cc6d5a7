/* How a spoke takes a list of the hub's: it plans an action for each entry, asks for the contents
 * that it needs, and carries the actions out. */
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "files/copy/commit.h"
#include "files/copy/spoke.h"

bool spoke_mirrors(const struct spoke *spoke, const char *path)
{
    return spoke->role.is_whole || file_is_within_any(path, spoke->home->islands);
}

static bool is_agreed(const struct entry *entry, const void *data)
{
    (void)data;
    return !entry->changes;
}

void spoke_forget_agreed(struct spoke *spoke)
{
    manifest_prune(&spoke->folder.manifest, is_agreed, NULL);
}

enum action {
    ACTION_NONE,
    ACTION_STATUS,
    ACTION_CONTENT,
    ACTION_COMPARE,
    ACTION_POINT,
    ACTION_PUT_OFF
};

/* --setup, or in a whole copy also a wrapper, made it before the job's last checkpoint, and nothing
 * has changed it since. */
static bool is_from_earlier_run(const struct spoke *spoke, const struct entry *own)
{
    return spoke->role.deletes && own->ctime < spoke->folder.local->times.early &&
           file_is_within_any(own->path,
                              spoke->role.is_whole ? spoke->home->filled : spoke->home->islands);
}

/* What --setup has made is each node's own. Of a wrapper script's files node 0's counts, unless it
 * would name a sandbox that is not here. */
static bool is_own_work(struct folder *folder, const struct entry *own)
{
    const char *sandbox = job_env_sandbox(&folder->local->env);
    if (own->ctime >= folder->local->times.setup || !sandbox || own->type == ENTRY_FOLDER)
        return true;
    if (own->type == ENTRY_LINK)
        return !own->is_rooted && strstr(own->target, sandbox);
    const int fd = folder_open_file(folder, own->path);
    const bool is_named = status_holds_path(fd, sandbox);
    folder_close_file(folder, own->path, fd);
    return is_named;
}

/* Both have had it from the start. Where --setup has only touched a file of a checkpoint, the
 * node's is empty. */
static enum action plan_original(struct spoke *spoke, const struct entry *own,
                                 const struct entry *change)
{
    const bool is_alike = own->type == change->type && own->size == change->size &&
                          (own->type == ENTRY_FILE ? own->mtime == change->mtime
                                                   : text_equal(own->target, change->target));
    if (file_is_within_any(own->path, &spoke->own_inputs) || is_from_earlier_run(spoke, own))
        return ACTION_NONE;
    if (spoke->role.deletes && own->type == ENTRY_FILE && own->size == 0 && change->size > 0)
        return ACTION_CONTENT;
    if (own->is_early && change->is_early && spoke->role.is_checked && spoke->role.replaces &&
        own->type == change->type && !is_alike && !is_own_work(&spoke->folder, own))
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
    if (!own && change->type == ENTRY_FOLDER && file_holds_any(change->path, &spoke->own_outputs))
        return ACTION_CONTENT;
    if (!own)
        return change->type != ENTRY_ABSENT && spoke->role.replaces ? ACTION_POINT : ACTION_NONE;
    if (own->is_pointer)
        return change->type == ENTRY_ABSENT ? ACTION_CONTENT : ACTION_NONE;
    if (own->type != ENTRY_FILE || own->is_early || own->changes || own->version != 0 ||
        change->version != 0)
        return ACTION_NONE;
    const bool has_one_source = spoke->role.replaces && !spoke->folder.local->slot.has_run_before &&
                                own->is_delivered && change->is_delivered;
    return own->size == change->size && (has_one_source || own->mtime == change->mtime)
               ? ACTION_NONE
               : ACTION_COMPARE;
}

bool spoke_sends_home(const struct spoke *spoke, const struct entry *own, const char *path)
{
    return (own && own->is_claimed) || file_is_within_any(path, &spoke->own_outputs);
}

static enum action plan(struct spoke *spoke, enum order order, const struct entry *change)
{
    struct entry *own = manifest_find(&spoke->folder.manifest, change->path);
    const bool is_both_folder = own && own->type == ENTRY_FOLDER && change->type == ENTRY_FOLDER;
    if (!folder_keeps(&spoke->folder, change->path))
        return ACTION_NONE;
    if (order != ORDER_TAKE_LAST && !spoke_mirrors(spoke, change->path))
        return plan_watched(spoke, own, change);
    if (own && (own->changes || (own->version != change->version &&
                                 activity_find(&spoke->folder.activity, own->path))))
        return ACTION_PUT_OFF; /* it has been used since the last collection */
    if (order == ORDER_TAKE_LAST && !spoke_sends_home(spoke, own, change->path)) {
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
        return own->version > 0 && spoke_sends_home(spoke, own, own->path);
    if (own->is_pointer)
        return !own->is_original;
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
        const bool may_go = order == ORDER_TAKE_LAST || spoke->role.is_whole || own->is_pointer ||
                            (strchr(own->path, '/') && spoke_mirrors(spoke, own->path));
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
    if (action == ACTION_POINT)
        spoke_point(spoke, change);
    if (action == ACTION_COMPARE && part.arrival != ARRIVAL_SAME)
        own->version = VERSION_STALE;
    if (action != ACTION_CONTENT || change->type == ENTRY_ABSENT)
        return action != ACTION_PUT_OFF;
    if (part.arrival == ARRIVAL_SAME && change->version == 0 &&
        (spoke->role.trusts_inputs || own->is_early))
        return true; /* with another time, HTCondor would send this input home */
    if (part.arrival == ARRIVAL_MISSED)
        return false;
    const bool is_wrappers = own && own->is_early && change->is_early && change->version == 0;
    if (is_wrappers && !spoke->folder.local->ends_job)
        spoke_keep_displaced(spoke, own->path);
    if (commit_content(&spoke->folder, change, &part, &own) != COMMIT_DONE)
        return is_wrappers; /* the wrapper has it open */
    own->version = change->version;
    return true;
}

/* The wrapper script goes on with a file that it has lent, and sends it home. So it must have what
 * ranks have changed, like node 0's copy. */
static void claim_lent(struct spoke *spoke, const struct manifest *list)
{
    FOR_EACH_PATH (change, list) {
        struct entry *own = manifest_find(&spoke->folder.manifest, change->path);
        if (own)
            own->is_claimed = change->is_lent && own->is_lent;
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
            !spoke_mirrors(spoke, own->path) && !manifest_find(all, own->path))
            own->version = VERSION_STALE;
}

int spoke_take(struct spoke *spoke, enum order order, struct wire *message)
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
    spoke_forget_agreed(spoke);
    return result < 0 ? -1 : is_complete;
}
