/* A sorted array. */
#include "files/copy/manifest.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

void entry_take_status(struct entry *entry, const struct statx *status)
{
    const mode_t mode = status->stx_mode;
    entry->type = S_ISDIR(mode)   ? ENTRY_FOLDER
                  : S_ISREG(mode) ? ENTRY_FILE
                  : S_ISLNK(mode) ? ENTRY_LINK
                                  : ENTRY_ABSENT;
    entry->mode = (int)(mode & ALLPERMS);
    entry->size = S_ISREG(mode) ? status->stx_size : 0;
    entry->mtime = status_time(status->stx_mtime);
    entry->ctime = status_time(status->stx_ctime);
    entry->inode = status_identity(status);
    entry->own_links = S_ISREG(mode) ? (int)status->stx_nlink : 1;
}

static void entry_wire(struct wire *wire, struct entry *entry)
{
    wire_string(wire, &entry->path);
    WIRE_ENUM(wire, &entry->type, ENTRY_LINK);
    wire_range(wire, &entry->mode, 0, ALLPERMS);
    wire_u64(wire, &entry->size);
    wire_u64(wire, &entry->mtime);
    wire_optional_string(wire, &entry->target);
    wire_bool(wire, &entry->is_rooted);
    wire_bool(wire, &entry->is_linked);
    wire_bool(wire, &entry->is_early);
    wire_bool(wire, &entry->is_delivered);
    wire_bool(wire, &entry->is_lent);
    wire_int(wire, &entry->version);
    wire_int(wire, &entry->changes);
    wire_int(wire, &entry->old_mode);
    wire_bool(wire, &entry->was_absent);
    wire_bool(wire, &entry->was_empty);
    wire_u64(wire, &entry->changed_at);
    wire_u64(wire, &entry->not_before);
    wire_u64(wire, &entry->read_at);
    wire_u64(wire, &entry->read_old_at);
    wire->failed |= entry->type == ENTRY_LINK && !entry->target;
}

static void entry_release(struct entry *entry)
{
    free(entry->path);
    free(entry->target);
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->path, ((const struct entry *)b)->path);
}

struct entry *manifest_find(const struct manifest *manifest, const char *path)
{
    const struct entry key = {(char *)path};
    return manifest->sorted > 0
               ? bsearch(&key, manifest->items, manifest->sorted, sizeof key, by_path)
               : NULL;
}

struct entry *manifest_find_present(const struct manifest *manifest, const char *path)
{
    struct entry *entry = manifest_find(manifest, path);
    return entry && entry->type != ENTRY_ABSENT ? entry : NULL;
}

struct entry *manifest_add(struct manifest *manifest, const char *path)
{
    if (manifest->count == manifest->capacity) {
        manifest->capacity = 2 * manifest->capacity + 16;
        manifest->items =
            xreallocarray(manifest->items, manifest->capacity, sizeof *manifest->items);
    }
    manifest->items[manifest->count] = (struct entry){xstrdup(path)};
    return &manifest->items[manifest->count++];
}

struct entry *manifest_add_copy(struct manifest *manifest, const struct entry *entry)
{
    struct entry *copy = manifest_add(manifest, NULL);
    *copy = *entry;
    copy->path = xstrdup(entry->path);
    copy->target = xstrdup(entry->target);
    return copy;
}

void manifest_sort(struct manifest *manifest)
{
    if (manifest->sorted < manifest->count)
        qsort(manifest->items, manifest->count, sizeof *manifest->items, by_path);
    manifest->sorted = manifest->count;
}

void manifest_prune(struct manifest *manifest,
                    bool (*is_needless)(const struct entry *entry, const void *data),
                    const void *data)
{
    size_t kept = 0;
    FOR_EACH_PATH (entry, manifest) {
        if (entry->type == ENTRY_ABSENT && is_needless(entry, data))
            entry_release(entry);
        else if (&manifest->items[kept++] != entry)
            manifest->items[kept - 1] = *entry;
    }
    manifest->count = manifest->sorted = kept;
}

void manifest_wire(struct wire *wire, struct manifest *manifest)
{
    int count = (int)manifest->count;
    wire_range(wire, &count, 0, INT_MAX);
    for (int i = 0; i < count && !wire->failed; i++) {
        struct entry *entry = wire->reading ? manifest_add(manifest, NULL) : &manifest->items[i];
        entry_wire(wire, entry);
        wire->failed = wire->failed || (i > 0 && by_path(entry - 1, entry) >= 0);
    }
    manifest->sorted = manifest->count;
}

void manifest_release(struct manifest *manifest)
{
    FOR_EACH_PATH (entry, manifest)
        entry_release(entry);
    free(manifest->items);
    *manifest = (struct manifest){0};
}
