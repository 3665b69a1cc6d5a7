/* A table by the folder's id. */
#include "files/live/origins.h"

#include <fcntl.h>
#include <fts.h>
#include <string.h>

#include "base/alloc.h"
#include "base/table.h"

struct origin {
    uint64_t id;
    uint64_t parent;
    char *name;
};

static struct table origins;

void origins_note(void)
{
    enum { FLAGS = FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV };
    FTS *tree = fts_open((char *[]){(char[]){"."}, NULL}, FLAGS, NULL);
    struct statx status;
    for (FTSENT *entry; tree && (entry = fts_read(tree));) {
        if (entry->fts_info != FTS_D || entry->fts_level == FTS_ROOTLEVEL ||
            status_read(AT_FDCWD, entry->fts_path, &status) < 0 ||
            table_find(&origins, held_id_of(&status)))
            continue;
        const struct origin *parent = entry->fts_parent->fts_pointer;
        struct origin *origin = entry->fts_pointer = xcalloc(1, sizeof *origin);
        *origin = (struct origin){held_id_of(&status), parent ? parent->id : FUSE_ROOT_ID,
                                  xstrdup(basename(entry->fts_path))};
        table_add(&origins, origin);
    }
    if (tree)
        fts_close(tree);
}

bool origins_have(const struct held *folder, const struct held *parent, const char *name)
{
    const struct origin *origin = table_find(&origins, folder->id);
    return origin && origin->parent == parent->id && strcmp(origin->name, name) == 0;
}
