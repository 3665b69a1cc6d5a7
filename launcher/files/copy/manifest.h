/* What a keeper knows of each path in its folder.
 *
 * The hub numbers the changes of content, and a path's *version* is the number of its last one. All
 * folders begin at version 0. A spoke's version is the one that it last agreed on with the hub.
 * Times are in nanoseconds, on the clock of the keeper that holds the entry, and 0 for never. */
#ifndef FILES_COPY_MANIFEST_H
#define FILES_COPY_MANIFEST_H

#include "base/wire.h"
#include "files/status.h"

#define AUTO_MANIFEST __attribute__((cleanup(manifest_release)))

enum entry_type { ENTRY_ABSENT, ENTRY_FOLDER, ENTRY_FILE, ENTRY_LINK };

/* A spoke's copy that is known to differ from the hub's. */
enum { VERSION_STALE = -1 };

/* In place of a node: the processes in this folder. */
enum { READER_HERE = -1 };

enum change { CHANGED_CONTENT = 1, CHANGED_MODE = 2, CHANGED_OTHER = 4 };

/* What the receiver of a list asks for. */
enum want { WANT_NOTHING, WANT_CONTENT, WANT_COMPARISON };

struct entry {
    char *path;
    enum entry_type type;
    int mode;
    uint64_t size;
    uint64_t mtime;
    char *target;   /* of a link; or NULL */
    bool is_rooted; /* the target was an absolute path into the folder, and is the rest of that */
    bool is_linked; /* the file has other names, here or where it came from */
    bool is_early;  /* made by --setup or a wrapper script */
    bool is_delivered; /* it had not changed since the job's start when it was first seen */
    bool is_lent;      /* offered by a node whose wrapper script made it, and sends it home */
    int version;

    /* Since that version. */
    int changes; /* enum change, or'ed */
    int old_mode;
    bool was_absent;
    bool was_empty;       /* or absent */
    uint64_t changed_at;  /* when its content first changed */
    uint64_t not_before;  /* a time before that, on the hub's clock */
    uint64_t read_at;     /* when its present content was last read */
    uint64_t read_old_at; /* the same for what it held before */

    /* The rest does not travel. These describe the file in this folder. */
    uint64_t ctime;
    uint64_t inode; /* as from status_identity() */
    int own_links;
    bool is_seen;       /* by the scan that is under way */
    bool is_claimed;    /* lent, and the hub has taken it as such */
    bool is_pointer;    /* a link of the keeper's, to this name in the working directory */
    bool was_sent_open; /* so a map may change it again without a trace */

    /* Only on the hub. */
    int stamp;               /* the number of its last change of any kind */
    uint64_t original_until; /* when version 0 was replaced */
    int author;              /* a node */
    int reader;
    bool is_original; /* it was there at version 0 */

    enum want want; /* only in a list */
};

/* Sets the type, the mode, the size, the times and the inode. */
void entry_take_status(struct entry *entry, const struct statx *status);

/* Start it as {0}. */
struct manifest {
    struct entry *items; /* the first `sorted` by their paths, so a folder comes before its files */
    size_t count;
    size_t sorted;
    size_t capacity;
};

#define FOR_EACH_PATH(entry_, manifest)                                                            \
    for (struct entry * (entry_) = (manifest)->items;                                              \
         (entry_) && (entry_) < (manifest)->items + (manifest)->count; (entry_)++)

/* Finds only what has been sorted. */
struct entry *manifest_find(const struct manifest *manifest, const char *path);

/* The same, but for an absent entry it gives NULL too. */
struct entry *manifest_find_present(const struct manifest *manifest, const char *path);

/* Both append, which moves the others. The first gives an absent entry. */
struct entry *manifest_add(struct manifest *manifest, const char *path);
struct entry *manifest_add_copy(struct manifest *manifest, const struct entry *entry);

void manifest_sort(struct manifest *manifest);

/* Removes the absent entries for which `is_needless`, from a sorted manifest. */
void manifest_prune(struct manifest *manifest,
                    bool (*is_needless)(const struct entry *entry, const void *data),
                    const void *data);

/* Reading fails unless the paths are in order. */
void manifest_wire(struct wire *wire, struct manifest *manifest);
void manifest_release(struct manifest *manifest);

#endif
