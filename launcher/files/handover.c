/* condor/outputs.h has HTCondor's rules. */
#include "files/handover.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

bool handover_is_due(const struct local *local)
{
    return local->position.parallel && local->slot.transfers_files &&
           file_is_same(".", job_env_sandbox(&local->env)) && local->ends_job;
}

/* Whether the head would send that path too. */
static bool is_common(const struct outputs *own, const struct outputs *head, const char *path)
{
    for (size_t i = 0; i < own->names.count; i++)
        if (file_is_within(path, own->names.items[i]) &&
            !strvec_contains(&head->names, own->names.items[i]))
            return false;
    return outputs_cover(own, path);
}

/* From the bottom up. A folder that still holds something stays. */
static void remove_copies(const struct folder *folder, const struct outputs *own,
                          const struct outputs *head, struct strvec *kept)
{
    for (size_t i = 0; i < folder->manifest.count; i++) {
        const struct entry *entry = &folder->manifest.items[i];
        if (entry->type == ENTRY_FOLDER && (entry->mode & S_IRWXU) != S_IRWXU &&
            is_common(own, head, entry->path))
            (void)chmod(entry->path, (mode_t)entry->mode | S_IRWXU);
    }
    for (size_t i = folder->manifest.count; i-- > 0;) {
        const struct entry *entry = &folder->manifest.items[i];
        if (entry->type == ENTRY_ABSENT || !is_common(own, head, entry->path))
            continue;
        if (entry->type == ENTRY_FOLDER)
            (void)rmdir(entry->path);
        else if (entry->has_new_content && !entry->is_doubtful)
            strvec_push(kept, entry->path);
        else
            (void)unlink(entry->path);
    }
}

void handover_withhold(const struct local *local, const struct folder *folder,
                       const struct outputs *head, bool has_run, struct strvec *kept)
{
    const struct outputs *own = &local->slot.outputs;
    const bool has_manifest = head && folder->manifest.count > 0;
    if (head && !outputs_are_alike(own, head))
        return;
    if (has_manifest)
        remove_copies(folder, own, head, kept);
    for (size_t i = 0; i < own->names.count; i++) {
        const char *name = own->names.items[i];
        if (!*name || (head && !strvec_contains(&head->names, name)) ||
            (has_manifest && !folder_admits(folder, name)))
            continue;
        const bool is_behind_link = has_manifest && !manifest_find(&folder->manifest, name);
        if (!has_run || is_behind_link || !file_exists("%s", name))
            outputs_withhold(name);
        else if (!has_manifest)
            strvec_push(kept, name);
    }
}

/* Under --files off the head's own file goes all the same. */
void handover_yield(const struct local *local, const struct folder *folder,
                    const struct strvec *kept)
{
    for (size_t i = 0; i < kept->count; i++)
        if (folder_admits(folder, kept->items[i]) &&
            outputs_cover(&local->slot.outputs, kept->items[i]) &&
            (folder->staging || !file_exists("%s", kept->items[i])))
            outputs_withhold(kept->items[i]);
}

int handover_check(const struct local *local, struct error *error)
{
    AUTO_STRVEC struct strvec missing = {0};
    outputs_withhold_missing(&local->slot.outputs, &missing);
    AUTO_FREE char *names = strvec_join(&missing, ", ");
    return missing.count == 0 ? 0
                              : error_set(error,
                                          "transfer_output_files names %.1000s, which the job has "
                                          "not written; correct the name",
                                          names);
}
