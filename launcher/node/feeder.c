/* A piece is answered when it is written. Once the rank has closed its input, none is, so the head
 * reads no more. */
#include "node/feeder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/writer.h"

struct feeder {
    struct link *head;
    struct writer *writer; /* NULL after the end of the input */
    struct message request;
    bool is_unread;
};

static void on_failed(void *data, int stream, int cause)
{
    (void)stream, (void)cause;
    ((struct feeder *)data)->is_unread = true;
}

static void on_written(void *data)
{
    const struct feeder *feeder = data;
    if (!feeder->is_unread)
        link_reply(feeder->head, &feeder->request, NULL);
}

struct feeder *feeder_create(struct loop *loop, struct link *head, int *input, struct error *error)
{
    static const struct writer_handler handler = {on_failed, on_written};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_set(error, "cannot make a pipe: %s; see ulimit -n", strerror(errno));
        return NULL;
    }
    AUTO_CLOSE int output = ends[1];
    struct feeder *feeder = xcalloc(1, sizeof *feeder);
    *feeder = (struct feeder){head, writer_create(loop, (const int[]){-1, output, output})};
    writer_set_handler(feeder->writer, &handler, feeder);
    *input = ends[0];
    return feeder;
}

bool feeder_handle(struct feeder *feeder, const struct message *message)
{
    AUTO_STRBUF struct strbuf piece = {0};
    wire_strbuf(message->body, &piece);
    if (!wire_done(message->body) || !feeder->writer || !writer_is_empty(feeder->writer))
        return false;
    feeder->request = *message;
    if (piece.length > 0) {
        writer_write(feeder->writer, STDOUT_FILENO, &piece, NULL);
    } else {
        writer_destroy(feeder->writer);
        feeder->writer = NULL;
    }
    return true;
}

void feeder_destroy(struct feeder *feeder)
{
    if (feeder)
        writer_destroy(feeder->writer);
    free(feeder);
}
