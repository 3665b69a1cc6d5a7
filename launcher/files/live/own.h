/* Reading an input from the node's own copy, so that none of its bytes cross the network.
 *
 * Every open of a path begins with a lookup, which always goes to node 0. Its reply settles whether
 * the file there is still as it was when the nodes were set up. If so, and the node has the same
 * bytes at that path, the open and the reads stay here, and use the page cache. So a file that is
 * held open does not see a later change in place, until this node looks it up again.
 *
 * The bytes are compared once, by their digests. For a large file that HTCondor has delivered to
 * both nodes, its size and its start are enough. A file that --setup has made on both is the node's
 * own, whatever it holds. So is a wrapper script's that names the node's sandbox, where the same
 * file of node 0's would name a path that is not here. */
#ifndef FILES_LIVE_OWN_H
#define FILES_LIVE_OWN_H

#include "files/live/known.h"
#include "files/live/lane.h"
#include "local/local.h"

/* The copies are in this process's current directory. */
struct own_copies {
    const struct secret *secret;
    const struct local *local;
    bool have_one_source; /* HTCondor has sent node 0 the same inputs, at the same time */
    bool is_resumed;      /* node 0 may have a checkpoint, which --setup has only touched */
    const char *sandbox;  /* or NULL, if the path of node 0's leads to the mount */
    bool are_watched;     /* so reading an input here would look like a rank's stray read */
};

/* Carries out a FUSE_LOOKUP, and counts it. Returns 0, or the error's number. */
int own_look_up(const struct own_copies *copies, const struct lane *lane,
                struct fuse_in_header *request, struct fuse_entry_out *entry);

/* SOURCE_CHANGED is never taken back, since replies can overtake each other. If the node's copy is
 * open, this uses the lane, whose last reply is then gone. */
void own_set_source(const struct lane *lane, struct known *known, enum source source);

/* Opens the node's copy for reading, and fills in the reply. Returns false if the server has to. */
bool own_open(const struct own_copies *copies, const struct lane *lane, struct known *known,
              struct fuse_open_out *out);
void own_close(const struct lane *lane, struct known *known, int fd);

/* These return -1 and false if the server has to be asked. */
ssize_t own_read_link(const struct known *known, char *target, size_t size);
bool own_get_attributes(const struct known *known, struct fuse_attr *attributes);

#endif
