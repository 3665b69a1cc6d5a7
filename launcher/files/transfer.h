/* Sending a list of changes over a stream, with the contents that the receiver asks for. */
#ifndef FILES_TRANSFER_H
#define FILES_TRANSFER_H

#include "files/folder.h"
#include "net/stream.h"

/* Messages on a stream. Those of files/session.h follow. */
enum transfer_message {
    TRANSFER_ENTRIES, /* some of the list's entries */
    TRANSFER_WANTED,  /* from the receiver: a byte for each entry */
    TRANSFER_PIECES,  /* each an index, an offset and bytes; with no bytes the offset is the file's
                         size */
    TRANSFER_END,     /* of the entries, and of the pieces */
    TRANSFER_MESSAGES,
};

/* `bytes` is a running count of the contents. A file that has gone meanwhile is left out. */
int transfer_send(struct stream *stream, const struct manifest *list, uint64_t *bytes,
                  struct error *error);

/* The caller then sets `is_wanted`. It must pass over paths that folder_admits() does not. */
int transfer_receive_list(struct stream *stream, struct manifest *list, struct error *error);

/* Puts the wanted files into the staging folder, and sets `is_staged`. After a failure none is
 * left. */
int transfer_receive_contents(struct stream *stream, const struct folder *folder,
                              struct manifest *list, uint64_t *bytes, struct error *error);

#endif
