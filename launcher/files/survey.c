/* It looks at the files only if --setup or a wrapper script may have made some. */
#include "files/survey.h"

#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "files/copy/folder.h"

int survey_leave_mark(const struct local *local, const char *mark, int node)
{
    AUTO_FREE char *own = xformat("%d", node);
    AUTO_FREE char *path = xformat("%s/%s", local->identity.directory, mark);
    char other[16] = {0};
    if (symlink(own, mark) == 0)
        janitor_add_folder(local->workspace.janitor, path);
    else if (readlink(mark, other, sizeof other - 1) > 0)
        (void)text_to_int(other, THE_HEAD, INT_MAX, &node);
    return node;
}

static int is_no_folder(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)path, (void)status, (void)place;
    return type != FTW_D;
}

static bool holds_files(const char *name)
{
    return file_exists("%s/.", name) && nftw(name, is_no_folder, 8, FTW_PHYS) == 1;
}

/* Whether a name has come or gone in it since then, at any depth. */
static bool has_new_names(char *name, uint64_t since)
{
    FTS *tree = fts_open((char *[]){name, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    bool has_any = false;
    struct statx status;
    for (const FTSENT *entry; tree && !has_any && (entry = fts_read(tree));)
        has_any = entry->fts_info == FTS_D &&
                  status_read(AT_FDCWD, entry->fts_path, &status) == 0 &&
                  status_time(status.stx_ctime) >= since;
    if (tree)
        fts_close(tree);
    return has_any;
}

/* An empty folder is meant to be filled by the job, so it is shared like any other. After a
 * checkpoint the only new folders that a node still has are those that --setup made in an earlier
 * run. */
static void find_made(const struct local *local, struct strvec *made, struct survey *survey)
{
    AUTO(folder_release) struct folder folder;
    struct statx status;
    folder_init(&folder, local, NULL);
    const uint64_t early = local->times.early;
    const bool may_go_on = local->slot.outputs.checkpoint_code && early != UINT64_MAX;
    const uint64_t since = may_go_on ? MIN(local->times.delivered + 1, early) : early;
    DIR *list = early != UINT64_MAX ? opendir(".") : NULL;
    for (struct dirent *entry; list && (entry = readdir(list));) {
        if (!folder_admits(&folder, entry->d_name) ||
            status_read(AT_FDCWD, entry->d_name, &status) < 0)
            continue;
        const bool is_from_earlier_run =
            S_ISDIR(status.stx_mode) && since < early && status_made_time(&status) >= since;
        const bool is_made = is_from_earlier_run || status_is_early(&status, local, entry->d_name);
        if (is_made || (S_ISDIR(status.stx_mode) && has_new_names(entry->d_name, early)))
            strvec_push(made, entry->d_name);
        if (!is_made || !S_ISDIR(status.stx_mode) || !holds_files(entry->d_name))
            continue;
        strvec_push(&survey->filled, entry->d_name);
        if (local->options->setup &&
            (is_from_earlier_run || status_made_time(&status) >= local->times.setup))
            strvec_push(&survey->islands, entry->d_name);
    }
    if (list)
        closedir(list);
}

static bool has_filled_scratch(const struct local *local)
{
    const char *scratch = env_get(&local->env, "TMPDIR");
    struct statx status;
    return local->in_job && scratch && status_read(AT_FDCWD, scratch, &status) == 0 &&
           status_time(status.stx_mtime) >= local->times.early && holds_files(scratch);
}

static char *describe_own_files(const struct outputs *own, const struct outputs *head)
{
    AUTO_STRVEC struct strvec inputs = {0};
    AUTO_STRVEC struct strvec remapped = {0};
    outputs_list_own_inputs(own, head, &inputs);
    outputs_list_remapped(own, head, &remapped);
    for (size_t i = remapped.count; i-- > 0;)
        if (text_matches(remapped.items[i], SANDBOX_OWN_NAMES))
            strvec_remove(&remapped, i);
    return !outputs_are_alike(own, head) ? xstrdup("its own initialdir")
           : inputs.count > 0            ? xformat("its own input %s", inputs.items[0])
           : remapped.count > 0          ? xformat("its own remap of %s", remapped.items[0])
                                         : NULL;
}

void survey_make(struct survey *survey, const struct local *local, const struct survey_order *order,
                 struct strvec *made)
{
    const struct outputs *outputs = &local->slot.outputs;
    AUTO_FREE char *leader_id = file_identity(order->leader_path);
    *survey =
        (struct survey){local->identity.number, strcmp(leader_id, order->leader_id) == 0 &&
                                                    access(order->leader_path, R_OK | X_OK) == 0};
    if (local->slot.transfers_files) {
        survey->is_separate = !outputs_are_alike(outputs, &order->outputs);
        survey->own_files = describe_own_files(outputs, &order->outputs);
        outputs_list_own(outputs, &order->outputs, &survey->own_outputs);
    }
    survey->is_separate |= strcmp(local->identity.directory, "/") == 0;
    if (!order->mark || survey->is_separate)
        return;
    survey->owner = survey_leave_mark(local, order->mark, local->identity.number);
    if (survey->owner != local->identity.number)
        return;
    find_made(local, made, survey);
    survey->has_made = made->count > 0 || has_filled_scratch(local);
    for (char *const *name = survey->own_outputs.items; name && *name; name++)
        strvec_push_owned(made, xstrndup(*name, strcspn(*name, "/")));
}

static bool stays(const struct folder *folder, const struct move *move, const char *rest)
{
    AUTO_FREE char *top = xstrndup(rest, strcspn(rest, "/"));
    struct statx status;
    return *top &&
           (!folder_admits(folder, top) || file_is_within_any(rest, &folder->private_paths) ||
            (strvec_contains(move->made, top) && status_read(AT_FDCWD, top, &status) == 0 &&
             (!S_ISDIR(status.stx_mode) || strvec_contains(move->islands, top))));
}

/* What is to replace the node's `own` path in a variable. In the `rest` after it, a blank may or
 * may not end the path. A mount shows islands and the hidden files of HTCondor and the launcher. */
static const char *choose_path(const struct folder *folder, const struct move *move,
                               const char *own, const char *rest)
{
    if (*rest++ != '/')
        return move->directory;
    AUTO_FREE char *path = xstrndup(rest, strcspn(rest, ":"));
    AUTO_FREE char *word = xstrndup(rest, strcspn(rest, ": ,;'\""));
    AUTO_FREE char *top = xstrndup(word, strcspn(word, "/"));
    if (!stays(folder, move, path) && !stays(folder, move, word))
        return move->directory;
    const bool is_shown = strvec_contains(move->islands, top) ||
                          (*top == '.' && text_matches(top, ".htmpirun-*|" SANDBOX_OWN_NAMES));
    return move->side && !is_shown ? move->side : own;
}

void survey_move(struct local *local, const struct move *move)
{
    AUTO(folder_release) struct folder folder;
    folder_init(&folder, local, NULL);
    AUTO_FREE char *own = local->identity.directory;
    local->identity.directory = xstrdup(move->directory);
    for (char *const *entry = local->env.items; entry && *entry && strcmp(own, "/") != 0; entry++) {
        const char *equals = strchr(*entry, '=');
        AUTO_STRBUF struct strbuf moved = {0};
        const char *done = *entry;
        for (const char *at;
             equals && (at = file_find_mention(equals + 1, MAX(done, equals + 1), own));
             done = at + strlen(own)) {
            strbuf_addf(&moved, "%.*s%s", (int)(at - done), done,
                        choose_path(&folder, move, own, at + strlen(own)));
        }
        if (done == *entry)
            continue;
        strbuf_adds(&moved, done);
        strvec_push(&local->moved_variables, moved.data);
    }
}
