/* condor/outputs.h has HTCondor's rules. */
#include "files/handover.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

bool handover_is_due(const struct local *local)
{
    return local->position.parallel && local->slot.transfers_files &&
           outputs_follow_exit(&local->slot.outputs);
}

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
                          const struct outputs *head)
{
    for (size_t i = 0; i < folder->manifest.count; i++) {
        const struct entry *entry = &folder->manifest.items[i];
        if (entry->type == ENTRY_FOLDER && (entry->mode & S_IRWXU) != S_IRWXU &&
            is_common(own, head, entry->path))
            (void)chmod(entry->path, (mode_t)entry->mode | S_IRWXU);
    }
    for (size_t i = folder->manifest.count; i-- > 0;) {
        const struct entry *entry = &folder->manifest.items[i];
        if (entry->type != ENTRY_ABSENT && !entry->is_pending && is_common(own, head, entry->path))
            (void)(entry->type == ENTRY_FOLDER ? rmdir(entry->path) : unlink(entry->path));
    }
}

void handover_withhold(const struct local *local, const struct folder *folder,
                       const struct outputs *head, bool has_run)
{
    const struct outputs *own = &local->slot.outputs;
    if (head && !outputs_are_alike(own, head))
        return;
    if (head && folder->staging)
        remove_copies(folder, own, head);
    for (size_t i = 0; i < own->names.count; i++) {
        const char *name = own->names.items[i];
        const bool is_heads = !head || (strvec_contains(&head->names, name) &&
                                        (!folder->staging || folder_admits(folder, name)));
        if (*name && is_heads && (!has_run || !file_exists("%s", name)))
            outputs_withhold(name);
    }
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
