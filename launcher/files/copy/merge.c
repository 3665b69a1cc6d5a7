/* A spoke's times are moved to the hub's clock as they arrive. */
#include "files/copy/merge.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "files/copy/commit.h"
#include "files/copy/orders.h"
#include "files/copy/scan.h"

/* By so much a keeper may be late with an event, and two clocks may be compared wrongly. */
static const uint64_t DOUBT_NANOSECONDS = 100000000;

enum { MOST_ASIDE_BYTES = NAME_MAX - 16 }; /* of a name, before ".nodeN" */

static uint64_t earliest_change(const struct entry *change, uint64_t began_at)
{
    return MAX(change->changed_at, began_at + DOUBT_NANOSECONDS) - DOUBT_NANOSECONDS;
}

static int next_stamp(struct history *history)
{
    const int stamp = ++history->stamp;
    if ((stamp & (stamp - 1)) == 0)
        history->replaced_at =
            xreallocarray(history->replaced_at, 2 * (size_t)stamp, sizeof *history->replaced_at);
    history->replaced_at[stamp] = 0;
    return stamp;
}

/* When a version of that path was replaced. It is 0 for one that the hub never had. */
static uint64_t find_end(const struct history *history, const struct entry *own, int version)
{
    if (version == 0)
        return own->original_until;
    return version > 0 && version <= history->stamp ? history->replaced_at[version] : 0;
}

static void note_version(struct history *history, struct entry *own, int author,
                         uint64_t changed_at)
{
    *(own->version ? &history->replaced_at[own->version] : &own->original_until) = changed_at;
    own->version = own->stamp = next_stamp(history);
    own->author = author;
    own->reader = READER_HERE;
}

static void publish(struct history *history, uint64_t began_at)
{
    FOR_EACH_PATH (own, &history->folder.manifest) {
        if (own->changes & CHANGED_CONTENT)
            note_version(history, own, 0, earliest_change(own, began_at));
        else if (own->changes)
            own->stamp = next_stamp(history);
        own->changes = 0;
    }
}

void merge_scan(struct history *history)
{
    const uint64_t began_at = history->folder.scanned_at;
    if (scan_folder(&history->folder))
        publish(history, began_at);
}

void merge_widen(struct history *history, const struct strvec *names)
{
    const uint64_t began_at = history->folder.scanned_at;
    scan_widen(&history->folder, names, history->folder.local->times.ready);
    publish(history, began_at);
}

/* One change of a spoke's */

struct merge {
    struct history *history;
    const struct donor *donor;
    struct entry *change;
    struct entry own; /* a shallow copy, since the manifest's entries move */
    bool is_rival;    /* the hub has a version that the spoke has not seen */
};

static struct merge begin_merge(struct history *history, const struct donor *donor,
                                struct entry *change)
{
    const struct entry *own = manifest_find(&history->folder.manifest, change->path);
    struct merge merge = {history, donor, change, own ? *own : (struct entry){0}};
    const bool is_new = change->changes & CHANGED_CONTENT ? change->was_absent : !change->type;
    merge.is_rival = merge.own.version != change->version && !(is_new && !merge.own.type);
    return merge;
}

/* Each node compiles its own, and they differ only in the sandbox's path. Python checks that one is
 * still valid before it uses it. */
static bool is_python_cache(const char *path)
{
    return text_matches(path, "__pycache__/*.pyc*|*/__pycache__/*.pyc*");
}

/* `clause` is freed. */
static void note_conflict(const struct merge *merge, char *clause)
{
    struct history *history = merge->history;
    if (history->conflict_count++ == 0)
        history->first_conflict = clause;
    else
        free(clause);
}

static void note_stale_read(const struct merge *merge, int reader, int writer)
{
    if (merge->history->folder.is_checked && !is_python_cache(merge->change->path))
        note_conflict(merge,
                      xformat("node %d read %s after node %d had changed it, or too close to tell",
                              reader, merge->change->path, writer));
}

static void check_spoke_read(const struct merge *merge)
{
    const struct entry *change = merge->change;
    const struct entry *own = &merge->own;
    const uint64_t read_at =
        change->changes & CHANGED_CONTENT ? change->read_old_at : change->read_at;
    if (change->version == VERSION_STALE && read_at && own->version == 0)
        note_conflict(merge, xformat("node %d read its own %s, which differs from node 0's",
                                     merge->donor->node, change->path));
    else if (merge->is_rival && read_at > find_end(merge->history, own, change->version))
        note_stale_read(merge, merge->donor->node, own->author);
}

/* Where ranks work elsewhere, it is the node's wrapper that goes on writing a file of its own. */
static void check_hub_read(const struct merge *merge, uint64_t read_at)
{
    if (!(merge->own.is_lent && merge->donor->works_elsewhere) &&
        read_at > merge->change->changed_at && merge->own.reader != merge->donor->node)
        note_stale_read(merge, MAX(merge->own.reader, 0), merge->donor->node);
}

static void set_aside(const struct merge *merge, const struct part *part)
{
    struct history *history = merge->history;
    struct entry aside = *merge->change;
    struct entry *made = NULL;
    struct statx status;
    AUTO_FREE char *name =
        xformat("%.*s.node%d", (int)(basename(aside.path) - aside.path) + MOST_ASIDE_BYTES,
                aside.path, merge->donor->node);
    enum commit result = COMMIT_IN_USE;
    for (int number = 1, tries = 0; result == COMMIT_IN_USE && tries < 2; number++) {
        AUTO_FREE char *path = number > 1 ? xformat("%s.%d", name, number) : xstrdup(name);
        if (status_read(AT_FDCWD, aside.path = path, &status) == 0)
            continue;
        if ((result = commit_content(&history->folder, &aside, part, &made)) == COMMIT_DONE) {
            note_version(history, made, merge->donor->node, aside.changed_at);
            strvec_push(&history->asides, path);
        }
        tries++;
        number = 0;
        text_replace_byte(name, '/', '_'); /* its folder is a file here */
    }
}

/* Returns the spoke's new version. */
static int dispute(const struct merge *merge, const struct part *part)
{
    const struct entry *change = merge->change;
    const struct entry *own = &merge->own;
    const int node = merge->donor->node;
    if (!merge->is_rival)
        note_conflict(merge, xformat("node %d %s %s while it was in use on node 0", node,
                                     change->type ? "wrote" : "deleted", change->path));
    else if (own->type && change->type)
        note_conflict(merge, xformat("node %d and node %d wrote different contents to %s",
                                     own->author, node, change->path));
    else
        note_conflict(merge, xformat("node %d changed %s, which node %d deleted",
                                     change->type ? node : own->author, change->path,
                                     change->type ? own->author : node));
    if (own->type == ENTRY_FILE)
        strvec_push(&merge->history->disputed, change->path);
    const int status_before = merge->history->folder.trouble.status;
    if (part && change->type > ENTRY_FOLDER)
        set_aside(merge, part);
    return merge->history->folder.trouble.status == status_before ? VERSION_STALE : VERSION_REFUSED;
}

/* A mode that only one side has changed stands. */
static void merge_mode(const struct merge *merge)
{
    struct entry *change = merge->change;
    const struct entry *own = &merge->own;
    if (own->type != change->type || !own->stamp || own->mode == change->old_mode ||
        own->mode == change->mode || (change->changes & CHANGED_CONTENT && change->was_absent))
        return;
    if (change->changes & CHANGED_MODE && merge->history->folder.is_checked)
        note_conflict(merge, xformat("node %d and another gave %s different modes",
                                     merge->donor->node, change->path));
    change->mode = own->mode;
}

static int merge_status(const struct merge *merge)
{
    struct folder *folder = &merge->history->folder;
    struct entry *change = merge->change;
    struct entry *own = manifest_find(&folder->manifest, change->path);
    if (!own && !change->type)
        own = manifest_add(&folder->manifest, change->path);
    if (own && !merge->is_rival && change->read_at > own->read_at) {
        own->read_at = change->read_at;
        own->reader = merge->donor->node;
    }
    const bool is_relinked = change->type == ENTRY_FILE && change->changes == CHANGED_OTHER;
    if (!own || !own->type || own->type != change->type)
        return change->changes && !is_relinked && merge->is_rival && folder->is_checked
                   ? dispute(merge, NULL)
                   : change->version;
    if (!change->changes)
        return change->version;
    merge_mode(merge);
    if (own->type == ENTRY_FILE && (merge->is_rival || !(change->changes & CHANGED_CONTENT)))
        change->mtime = own->mtime;
    commit_status(folder, own, change);
    own->stamp = next_stamp(merge->history);
    return change->changes & CHANGED_CONTENT ? own->version : change->version;
}

static bool is_harmless_to_drop(const struct merge *merge)
{
    return is_python_cache(merge->change->path) ||
           (!merge->history->folder.is_checked && !merge->change->type);
}

static int take(const struct merge *merge, const struct part *part)
{
    struct folder *folder = &merge->history->folder;
    const struct entry *change = merge->change;
    struct entry *own = manifest_find(&folder->manifest, change->path);
    merge_mode(merge);
    const enum commit result = change->type ? commit_content(folder, change, part, &own)
                                            : commit_deletion(folder, change->path);
    if (result == COMMIT_FAILED)
        return VERSION_REFUSED;
    if (result == COMMIT_IN_USE)
        return is_harmless_to_drop(merge) ? VERSION_STALE : dispute(merge, part);
    check_hub_read(merge, MAX(merge->own.read_at, merge->is_rival ? merge->own.read_old_at : 0));
    note_version(merge->history, own, merge->donor->node, change->changed_at);
    own->read_old_at = MAX(MAX(own->read_old_at, own->read_at), change->read_old_at);
    own->read_at = change->read_at;
    own->reader = merge->donor->node;
    return own->version;
}

/* Left as if it had only been opened. */
static bool is_unwritten(const struct merge *merge, const struct entry *version)
{
    return version->type == ENTRY_FILE && version->size == 0 &&
           (!merge->history->folder.is_checked || (merge->change->was_empty && !version->read_at));
}

static int merge_content(const struct merge *merge, const struct part *part)
{
    const struct entry *change = merge->change;
    const struct entry *own = &merge->own;
    const bool is_checked = merge->history->folder.is_checked;
    if (change->type == ENTRY_FILE && part->arrival == ARRIVAL_MISSED)
        return VERSION_REFUSED;
    if (own->type == change->type &&
        (own->type == ENTRY_FILE
             ? part->arrival == ARRIVAL_SAME
             : own->type != ENTRY_LINK || (text_equal(own->target, change->target) &&
                                           own->is_rooted == change->is_rooted))) {
        if (merge->is_rival)
            check_hub_read(merge, own->read_old_at);
        return own->type ? merge_status(merge) : 0;
    }
    if (!merge->is_rival || (!is_checked && !own->type) ||
        (change->type == ENTRY_FILE && is_unwritten(merge, own)))
        return take(merge, part);
    if (is_harmless_to_drop(merge) || (own->type == ENTRY_FILE && is_unwritten(merge, change)))
        return VERSION_STALE;
    return dispute(merge, part);
}

/* A spoke's list */

static bool is_lacking(const struct folder *folder, const struct entry *offer)
{
    struct statx status;
    return folder_admits(folder, offer->path) && !manifest_find(&folder->manifest, offer->path) &&
           status_read(AT_FDCWD, offer->path, &status) < 0;
}

static int merge_entry(struct history *history, const struct donor *donor, struct entry *change,
                       const struct part *part)
{
    struct folder *folder = &history->folder;
    struct entry *made = NULL;
    if (donor->offers) {
        if (part->arrival == ARRIVAL_WHOLE && is_lacking(folder, change) &&
            commit_content(folder, change, part, &made) == COMMIT_DONE) {
            made->is_original = true;
            made->is_lent = change->is_lent;
        } else {
            history->has_common_results |= change->is_lent;
        }
        return 0;
    }
    if (!folder_admits(folder, change->path))
        return VERSION_REFUSED;
    const struct merge merge = begin_merge(history, donor, change);
    const int version =
        change->changes & CHANGED_CONTENT ? merge_content(&merge, part) : merge_status(&merge);
    if (version != VERSION_STALE || !(change->changes & CHANGED_CONTENT))
        check_spoke_read(&merge);
    return version;
}

static int receive_list(const struct donor *donor, struct manifest *list)
{
    struct wire message;
    uint64_t their_now = 0;
    if (transfer_hear(donor->transfer, &message) < 0)
        return -1;
    wire_u64(&message, &their_now);
    const uint64_t offset = file_time_now() - their_now;
    if (transfer_hear(donor->transfer, &message) < 0)
        return -1;
    manifest_wire(&message, list);
    FOR_EACH_PATH (change, list) {
        change->read_at += change->read_at ? offset : 0;
        change->read_old_at += change->read_old_at ? offset : 0;
        change->changed_at += change->changed_at ? offset : 0;
        change->changed_at = earliest_change(change, change->not_before);
    }
    return transfer_check(donor->transfer, &message);
}

static void choose_wants(struct history *history, const struct donor *donor,
                         const struct manifest *list)
{
    const struct folder *folder = &history->folder;
    AUTO_STRVEC struct strvec names = {0};
    FOR_EACH_PATH (change, list) {
        const bool is_wanted = donor->offers ? is_lacking(folder, change)
                                             : change->changes & CHANGED_CONTENT &&
                                                   folder_admits(folder, change->path);
        change->want = is_wanted && change->type == ENTRY_FILE ? WANT_CONTENT : WANT_NOTHING;
        AUTO_FREE char *top = xstrndup(change->path, strcspn(change->path, "/"));
        if (!donor->offers && change->changes && !folder_keeps(folder, top) &&
            (names.count == 0 || strcmp(names.items[names.count - 1], top) != 0))
            strvec_push(&names, top);
    }
    if (names.count > 0)
        merge_widen(history, &names);
}

/* Deletions go from the bottom up, and then the rest from the top down. */
int merge_from_spoke(struct history *history, const struct donor *donor)
{
    AUTO_MANIFEST struct manifest list = {0};
    if (receive_list(donor, &list) < 0)
        return -1;
    choose_wants(history, donor, &list);
    int result = transfer_ask(donor->transfer, &list);
    AUTO_FREE int *versions = xcalloc(list.count, sizeof *versions);
    for (size_t i = list.count; result == 0 && i-- > 0;)
        if (list.items[i].type == ENTRY_ABSENT)
            versions[i] = merge_entry(history, donor, &list.items[i], &(struct part){0});
    AUTO_WIRE struct wire message = {0};
    for (size_t i = 0; result == 0 && i < list.count; i++) {
        struct entry *change = &list.items[i];
        AUTO_PART struct part part = {change->type == ENTRY_FILE ? ARRIVAL_MISSED : ARRIVAL_WHOLE};
        if (change->want)
            result = transfer_receive(donor->transfer, change, &part);
        if (result == 0 && change->type != ENTRY_ABSENT)
            versions[i] = merge_entry(history, donor, change, &part);
        wire_int(&message, &versions[i]);
    }
    folder_settle(&history->folder);
    return result < 0 ? -1 : transfer_say(donor->transfer, &message);
}
