/* Mounting node 0's directory without privilege. There are two ways, and each is found out by
 * trying it, since no setting tells what a host's security modules will allow.
 *
 * In a mount namespace of the slot's own, the mount has node 0's path, and vanishes with the slot's
 * last process. Only root can make one outside a user namespace. Processes in different user
 * namespaces cannot share memory or read each other's, so the slots of a host share one.
 *
 * Otherwise fusermount3 mounts it in the launcher's private folder. That is done only where the
 * slot has a mount namespace already, as under HTCondor, or a killed job would leave it behind. */
#ifndef FILES_LIVE_MOUNT_H
#define FILES_LIVE_MOUNT_H

#include "local/local.h"

enum mount_way { MOUNT_NONE, MOUNT_IN_NAMESPACE, MOUNT_BY_FUSERMOUNT };

/* In place of a process whose user namespace is to be joined. */
enum { USER_NAMESPACE_NEW = 0, USER_NAMESPACE_FORBIDDEN = -1 };

struct mount {
    const struct local *local;
    const char *path; /* of node 0's directory */
    int user_namespace;
    const struct strvec *islands; /* folders at the top that are to stay the node's own */
    enum mount_way way;

    /* From mount_make() on. */
    int device;
    dev_t file_system;
    struct strvec own_folders; /* names at the top that mount_cover_own() will cover */
    struct strvec own_files;
    int hidden;        /* the folder that the mount hides */
    const char *alias; /* the node's own path, if the mount is to be there too; or NULL */
};

/* In the launcher, beforehand: has its janitor remove the folders that are made for `path`. */
void mount_note_path(const struct local *local, const char *path);

/* In the relay, before it has threads. A process can try only one way. */
int mount_make(struct mount *plan, struct error *error);

/* In the relay, once it answers. */
int mount_cover_own(const struct mount *plan, struct error *error);

/* Where that way mounts node 0's `path`. The caller frees it. */
char *mount_path(const struct local *local, enum mount_way way, const char *path);

/* If that way also covers the node's own directory, where that can still be reached; or NULL. The
 * caller frees it. */
char *mount_side_path(const struct local *local, enum mount_way way, const char *path);

/* In the launcher, which then sees what the relay does, but stays in its own directory. `relay` is
 * a name in /proc, and `path` the mount's. */
int mount_enter(enum mount_way way, pid_t relay, const char *path, struct error *error);

/* In the launcher, once the relay has ended. */
void mount_remove(const struct local *local, enum mount_way way);

#endif
