/* What two keepers say to each other. They take turns, so a message needs no type. A call fails
 * only if the connection does; a file that cannot be read or stored is the folder's trouble.
 *
 * One sends a list of entries. The other sets `want` in each and calls transfer_ask(), which
 * transfer_serve() answers. It then calls transfer_receive() for each that it wants, in order. */
#ifndef FILES_COPY_TRANSFER_H
#define FILES_COPY_TRANSFER_H

#include "files/copy/folder.h"
#include "net/stream.h"

struct transfer {
    struct folder *folder;
    struct stream *stream;
    _Atomic uint64_t *bytes;           /* a count of the contents; or NULL */
    const _Atomic bool *is_called_off; /* so nothing more is sent; or NULL */
    struct error error;
};

int transfer_say(struct transfer *transfer, const struct wire *message);

/* `message` lasts until the next call. transfer_check() fails unless it was read whole. */
int transfer_hear(struct transfer *transfer, struct wire *message);
int transfer_check(struct transfer *transfer, const struct wire *message);

int transfer_ask(struct transfer *transfer, const struct manifest *list);
int transfer_serve(struct transfer *transfer, const struct manifest *list);

enum arrival {
    ARRIVAL_MISSED, /* it has gone, could not be read or stored, or differs and was only compared */
    ARRIVAL_SAME,   /* the receiver's own file has those bytes */
    ARRIVAL_WHOLE,
    ARRIVAL_PIECE, /* only on the wire */
};

/* A file that has arrived, and has no name yet. */
struct part {
    enum arrival arrival;
    int fd;
    char *path; /* by which it can be linked */
};

#define AUTO_PART __attribute__((cleanup(part_release)))

int transfer_receive(struct transfer *transfer, const struct entry *change, struct part *part);
void part_release(struct part *part);

#endif
