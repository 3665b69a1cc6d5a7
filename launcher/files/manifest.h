/* What a launcher knows of each path in its working directory.
 *
 * Moves are numbered, and a path's *version* is the move in which its content was last seen to
 * change. All folders begin at version 0. So no clocks of different hosts are compared, and nothing
 * is hashed. */
#ifndef FILES_MANIFEST_H
#define FILES_MANIFEST_H

#include <sys/stat.h>

#include "base/wire.h"

enum entry_type { ENTRY_ABSENT, ENTRY_FOLDER, ENTRY_FILE, ENTRY_LINK };

/* In place of a node's number: the head, its ranks and its script. */
enum { AUTHOR_HEAD = -1 };

struct entry {
    char *path;
    enum entry_type type;
    int mode;
    uint64_t size;
    uint64_t mtime;
    char *target;   /* of a link; or NULL */
    bool is_rooted; /* the target was an absolute path into the working directory, and is the rest
                       of that */
    char *old_path; /* from which a file was renamed; or NULL */
    int old_version;

    int version;
    int author;           /* of that version */
    int base;             /* the last version before it that the other side had too */
    bool is_pending;      /* the other side has not been told of it */
    bool has_new_content; /* and more than the mode has changed */
    bool is_contested;    /* other nodes have written something else there */
    bool is_doubtful;     /* only its ctime is new, so it may well be as it was */
    bool is_early;        /* made by --setup, so it is in no version */

    /* Only these mean nothing to another host. */
    uint64_t ctime;
    uint64_t inode;
    uint64_t birth; /* tells a reused inode from a renamed file; 0 where the file system has none */
    dev_t device;   /* only from entry_read_status() */
    bool is_seen;   /* by a scan, or as the source of a rename */
    bool is_wanted; /* in a list that is being received: its content is to come */
    bool is_staged; /* and has come */
};

void entry_wire(struct wire *wire, struct entry *entry);

/* Reads the type, the mode, the size, the times and the inode of a name in a folder. Returns -1
 * with errno set. */
int entry_read_status(struct entry *entry, int parent, const char *name);
void entry_copy_status(struct entry *entry, const struct entry *other);

/* Start it as {0}. */
struct manifest {
    struct entry
        *items; /* the first `sorted` by their paths, so a folder comes before what is in it */
    size_t count;
    size_t sorted;
    size_t capacity;
};

/* Finds only what has been sorted. */
struct entry *manifest_find(const struct manifest *manifest, const char *path);

/* The index of the first that does not come before `path`. */
size_t manifest_seek(const struct manifest *manifest, const char *path);

/* Both append, which moves the others. The first gives an absent entry. */
struct entry *manifest_add(struct manifest *manifest, const char *path);
struct entry *manifest_add_copy(struct manifest *manifest, const struct entry *entry);

/* Makes an entry a copy of another. */
void entry_assign(struct entry *entry, const struct entry *other);

void manifest_sort(struct manifest *manifest);
size_t manifest_count_pending(const struct manifest *manifest);
void manifest_copy_pending(const struct manifest *manifest, struct manifest *list);
void manifest_clear_pending(struct manifest *manifest);

/* Reading appends. */
void manifest_wire(struct wire *wire, struct manifest *manifest);
void manifest_release(struct manifest *manifest);

#endif
