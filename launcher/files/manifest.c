/* A sorted array. */
#include "files/manifest.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/alloc.h"
#include "base/file.h"

void entry_wire(struct wire *wire, struct entry *entry)
{
    wire_string(wire, &entry->path);
    WIRE_ENUM(wire, &entry->type, ENTRY_LINK);
    wire_range(wire, &entry->mode, 0, ALLPERMS);
    wire_u64(wire, &entry->size);
    wire_u64(wire, &entry->mtime);
    wire_optional_string(wire, &entry->target);
    wire_optional_string(wire, &entry->old_path);
    wire_int(wire, &entry->old_version);
    wire_int(wire, &entry->version);
    wire_int(wire, &entry->author);
    wire_int(wire, &entry->base);
    wire_u64(wire, &entry->ctime);
    wire_u64(wire, &entry->inode);
    wire_u64(wire, &entry->birth);

    bool *const flags[] = {&entry->is_rooted,    &entry->is_pending,  &entry->has_new_content,
                           &entry->is_contested, &entry->is_doubtful, &entry->is_early};
    int bits = 0;
    for (size_t i = 0; i < LENGTH(flags); i++)
        bits |= *flags[i] << i;
    wire_int(wire, &bits);
    for (size_t i = 0; i < LENGTH(flags); i++)
        *flags[i] = bits & 1 << i;
}

static uint64_t nanoseconds(struct statx_timestamp time)
{
    return file_time((struct timespec){time.tv_sec, time.tv_nsec});
}

int entry_read_status(struct entry *entry, int parent, const char *name)
{
    struct statx status;
    if (statx(parent, name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
        return -1;
    const mode_t mode = status.stx_mode;
    entry->type = S_ISDIR(mode)   ? ENTRY_FOLDER
                  : S_ISREG(mode) ? ENTRY_FILE
                  : S_ISLNK(mode) ? ENTRY_LINK
                                  : ENTRY_ABSENT;
    entry->mode = (int)(mode & ALLPERMS);
    entry->size = S_ISREG(mode) ? status.stx_size : 0;
    entry->mtime = nanoseconds(status.stx_mtime);
    entry->ctime = nanoseconds(status.stx_ctime);
    entry->inode = status.stx_ino;
    entry->birth = status.stx_mask & STATX_BTIME ? nanoseconds(status.stx_btime) : 0;
    entry->device = makedev(status.stx_dev_major, status.stx_dev_minor);
    return 0;
}

void entry_copy_status(struct entry *entry, const struct entry *other)
{
    entry->type = other->type;
    entry->mode = other->mode;
    entry->size = other->size;
    entry->mtime = other->mtime;
    entry->ctime = other->ctime;
    entry->inode = other->inode;
    entry->birth = other->birth;
}

static void entry_release(struct entry *entry)
{
    free(entry->path);
    free(entry->target);
    free(entry->old_path);
}

void entry_assign(struct entry *entry, const struct entry *other)
{
    struct entry copy = *other;
    copy.path = xstrdup(other->path);
    copy.target = xstrdup(other->target);
    copy.old_path = xstrdup(other->old_path);
    entry_release(entry);
    *entry = copy;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->path, ((const struct entry *)b)->path);
}

size_t manifest_seek(const struct manifest *manifest, const char *path)
{
    size_t low = 0;
    for (size_t high = manifest->sorted; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (strcmp(manifest->items[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct entry *manifest_find(const struct manifest *manifest, const char *path)
{
    const size_t index = manifest_seek(manifest, path);
    return index < manifest->sorted && strcmp(manifest->items[index].path, path) == 0
               ? &manifest->items[index]
               : NULL;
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
    entry_assign(copy, entry);
    return copy;
}

void manifest_sort(struct manifest *manifest)
{
    if (manifest->sorted < manifest->count)
        qsort(manifest->items, manifest->count, sizeof *manifest->items, by_path);
    manifest->sorted = manifest->count;
}

size_t manifest_count_pending(const struct manifest *manifest)
{
    size_t count = 0;
    for (size_t i = 0; i < manifest->count; i++)
        count += manifest->items[i].is_pending;
    return count;
}

void manifest_copy_pending(const struct manifest *manifest, struct manifest *list)
{
    for (size_t i = 0; i < manifest->count; i++)
        if (manifest->items[i].is_pending)
            manifest_add_copy(list, &manifest->items[i]);
    list->sorted = list->count;
}

void manifest_clear_pending(struct manifest *manifest)
{
    for (struct entry *entry = manifest->items; entry < manifest->items + manifest->count;
         entry++) {
        entry->is_pending = entry->has_new_content = false;
        free(entry->old_path);
        entry->old_path = NULL;
    }
}

void manifest_wire(struct wire *wire, struct manifest *manifest)
{
    int count = (int)manifest->count;
    wire_range(wire, &count, 0, INT_MAX);
    for (int i = 0; i < count && !wire->failed; i++)
        entry_wire(wire, wire->reading ? manifest_add(manifest, NULL) : &manifest->items[i]);
}

void manifest_release(struct manifest *manifest)
{
    for (size_t i = 0; i < manifest->count; i++)
        entry_release(&manifest->items[i]);
    free(manifest->items);
    *manifest = (struct manifest){0};
}
