/* The input is shared with other processes, so reading it may always block. A child copies it into
 * a pipe of the head's own, from which one piece at a time is on its way. */
#include "head/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

enum { PIECE_BYTES = 64 << 10 };

struct input_relay {
    const struct peer *node;
    int step;
    struct process reader;
    struct watch pipe;
};

static int copy_input(const void *data)
{
    char piece[PIECE_BYTES];
    (void)data;
    for (ssize_t count; (count = read(STDIN_FILENO, piece, sizeof piece)) != 0;) {
        if (count < 0 && errno == EAGAIN)
            poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, -1);
        else if (count < 0 || fd_write_all(STDOUT_FILENO, piece, (size_t)count) < 0)
            return 1;
    }
    return 0;
}

static bool on_written(void *data, const struct message *reply)
{
    watch_set(&((struct input_relay *)data)->pipe, EPOLLIN);
    return wire_done(reply->body);
}

static void send_piece(struct input_relay *relay, struct strbuf piece)
{
    AUTO_WIRE struct wire body = {0};
    wire_strbuf(&body, &piece);
    if (piece.length > 0)
        link_ask(relay->node->link, MSG_INPUT, relay->step, &body, on_written, relay);
    else
        link_send(relay->node->link, MSG_INPUT, relay->step, &body);
}

static void on_readable(void *data)
{
    struct input_relay *relay = data;
    char piece[PIECE_BYTES];
    const ssize_t count = read(relay->pipe.fd, piece, sizeof piece);
    watch_set(&relay->pipe, 0);
    send_piece(relay, (struct strbuf){piece, count > 0 ? (size_t)count : 0});
}

static bool is_dev_null(int fd)
{
    struct stat status;
    struct stat null;
    return fstat(fd, &status) == 0 && stat("/dev/null", &null) == 0 && S_ISCHR(status.st_mode) &&
           status.st_rdev == null.st_rdev;
}

static int start_reader(struct input_relay *relay, int fd, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(error, "cannot make a pipe: %s; see ulimit -n", strerror(errno));
    AUTO_CLOSE int output = ends[1];
    AUTO_STRVEC struct strvec name = {0};
    strvec_push(&name, "htmpirun-input");
    relay->pipe.fd = ends[0];
    watch_set(&relay->pipe, EPOLLIN);
    return process_start(&relay->reader,
                         &(struct child){.argv = &name,
                                         .env = &(struct strvec){0},
                                         .streams = {fd, output, -1},
                                         .inherited_fd = -1,
                                         .run = copy_input},
                         error);
}

struct input_relay *input_relay_start(struct loop *loop, int fd, const struct peer *node, int step,
                                      struct error *error)
{
    struct input_relay *relay = xcalloc(1, sizeof *relay);
    *relay = (struct input_relay){node, step, {loop}, {loop, -1, on_readable, relay}};
    if (is_dev_null(fd)) {
        send_piece(relay, (struct strbuf){0});
    } else if (start_reader(relay, fd, error) < 0) {
        input_relay_destroy(relay);
        return NULL;
    }
    return relay;
}

void input_relay_destroy(struct input_relay *relay)
{
    if (!relay)
        return;
    link_forget(relay->node->link, relay);
    process_release(&relay->reader);
    watch_set(&relay->pipe, 0);
    fd_close(&relay->pipe.fd);
    free(relay);
}
