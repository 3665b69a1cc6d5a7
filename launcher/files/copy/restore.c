/* What a spoke changes in its sandbox only for as long as the job runs, and how it undoes that. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "files/copy/commit.h"
#include "files/copy/spoke.h"

/* Nothing tells of a look for a name that a watched folder lacks, such as a checkpoint's. So each
 * such name becomes a link into the working directory, and one link serves for a whole folder. It
 * is stale, so that a rank which moves or replaces the link causes a conflict. */
void spoke_point(struct spoke *spoke, const struct entry *change)
{
    const char *slash = strrchr(change->path, '/');
    AUTO_FREE char *parent = slash ? xstrndup(change->path, (size_t)(slash - change->path)) : NULL;
    const struct entry *folder = parent ? manifest_find(&spoke->folder.manifest, parent) : NULL;
    if (parent && (!folder || folder->type != ENTRY_FOLDER))
        return;
    AUTO_FREE char *target = xformat(
        "%s/%s", spoke->role.beside ? spoke->role.beside : spoke->home->mount, change->path);
    const struct entry pointer = {change->path, ENTRY_LINK, .mode = ACCESSPERMS,
                                  .mtime = change->mtime, target};
    struct entry *own;
    if (commit_content(&spoke->folder, &pointer, &(struct part){ARRIVAL_WHOLE}, &own) ==
        COMMIT_DONE) {
        own->version = VERSION_STALE;
        own->is_pointer = true;
        own->is_original = !change->changes;
    }
}

#define DISPLACED_FOLDER ".htmpirun-displaced"

static char *name_displaced(size_t index)
{
    return xformat(DISPLACED_FOLDER "/%d.%zu", (int)getpid(), index);
}

/* A wrapper script that goes on may need its own version again, as of a file with a process id. */
void spoke_keep_displaced(struct spoke *spoke, const char *path)
{
    AUTO_FREE char *name = name_displaced(spoke->displaced.count);
    (void)mkdir(DISPLACED_FOLDER, S_IRWXU);
    if (link(path, name) == 0)
        strvec_push(&spoke->displaced, path);
}

void spoke_restore(struct spoke *spoke)
{
    struct folder *folder = &spoke->folder;
    FOR_EACH_PATH (own, &folder->manifest)
        if (own->is_pointer)
            (void)commit_deletion(folder, own->path);
    for (size_t i = 0; i < spoke->displaced.count; i++) {
        AUTO_FREE char *kept = name_displaced(i);
        const struct entry *own = manifest_find(&folder->manifest, spoke->displaced.items[i]);
        if (own && own->version == 0 && !(own->changes & CHANGED_CONTENT)) {
            const char *name = NULL;
            AUTO_CLOSE int parent = folder_open_parent(folder, own->path, true, &name);
            (void)renameat(AT_FDCWD, kept, parent, name);
        }
        (void)unlink(kept);
    }
    (void)rmdir(DISPLACED_FOLDER);
    folder_settle(folder);
}
