/* Copies PMI-1 and PMI-2 between a rank and Hydra, and reads the rank's commands on the way.
 *
 * A rank writes each command in one piece and then waits for the answer, so one read yields one
 * command, and no write finds a socket full. */
#include "launch/mpirun/pmi_relay.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

enum { BLOCK_BYTES = 64 << 10 };

struct pmi_relay {
    struct watch rank;
    struct watch daemon;
    bool initialized;
    bool in_barrier;
    bool stands_in;
    void (*aborted)(void *data, int code);
    void *data;
};

static void hang_up(struct watch *side)
{
    watch_set(side, 0);
    fd_close(&side->fd);
}

/* PMI-2 puts a length first, and ends each field with a semicolon. */
static bool is_command(const char *text, const char *name)
{
    const char *command = text_after(text + strspn(text, "0123456789 "), "cmd=");
    const char *rest = command ? text_after(command, name) : NULL;
    return rest && strchr(" ;\n", *rest);
}

/* Returns the length, with a NUL after it in `block`, and tells which process has written it. */
static ssize_t receive(int fd, char *block, pid_t *sender)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct ucred))];
    } control = {0};
    struct iovec bytes = {.iov_base = block, .iov_len = BLOCK_BYTES - 1};
    struct msghdr message = {.msg_iov = &bytes,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    const ssize_t count = recvmsg(fd, &message, MSG_DONTWAIT);
    struct ucred credentials;
    memcpy(&credentials, control.space + CMSG_LEN(0), sizeof credentials);
    *sender = credentials.pid;
    block[count > 0 ? count : 0] = '\0';
    return count;
}

/* In MPICH 4.2, MPI_Abort returns to its caller, and relies on being killed. */
static void handle_abort(struct pmi_relay *relay, const char *command, pid_t sender)
{
    if (sender > 0)
        kill(sender, SIGKILL);
    const char *code = strstr(command, "exitcode=");
    hang_up(&relay->rank);
    relay->initialized = false;
    relay->aborted(relay->data, code ? (int)strtol(code + strlen("exitcode="), NULL, 10) : 1);
}

/* Returns whether there may be more to read. */
static bool relay_command(struct pmi_relay *relay)
{
    char block[BLOCK_BYTES];
    pid_t sender = 0;
    const ssize_t count = receive(relay->rank.fd, block, &sender);
    if (count == 0 || (count < 0 && errno != EAGAIN))
        hang_up(&relay->rank);
    if (count <= 0)
        return false;
    if (is_command(block, "abort")) {
        handle_abort(relay, block, sender);
        return false;
    }
    if (is_command(block, "init") || is_command(block, "finalize"))
        relay->initialized = is_command(block, "init");
    relay->in_barrier = is_command(block, "barrier_in");
    (void)fd_write_all(relay->daemon.fd, block, (size_t)count);
    return true;
}

static void rank_ready(void *data)
{
    relay_command(data);
}

void pmi_relay_stand_in(struct pmi_relay *relay)
{
    static const char barrier[] = "cmd=barrier_in\n";
    if (!relay || !relay->initialized)
        return;
    if (!relay->in_barrier)
        (void)fd_write_all(relay->daemon.fd, barrier, strlen(barrier));
    relay->stands_in = relay->in_barrier = true;
}

static void daemon_ready(void *data)
{
    struct pmi_relay *relay = data;
    char block[BLOCK_BYTES];
    const ssize_t count = recv(relay->daemon.fd, block, sizeof block, MSG_DONTWAIT);
    relay->in_barrier &= count <= 0;
    if (count > 0 && relay->stands_in) {
        pmi_relay_stand_in(relay);
    } else if (count > 0) {
        (void)send(relay->rank.fd, block, (size_t)count, MSG_DONTWAIT);
    } else if (count == 0 || errno != EAGAIN) {
        hang_up(&relay->daemon);
        /* A rank that still uses MPI is about to be stopped, and must not fail first. */
        if (!relay->initialized)
            hang_up(&relay->rank);
    }
}

struct pmi_relay *pmi_relay_create(struct loop *loop, int daemon_fd, int *rank_fd,
                                   void (*aborted)(void *data, int code), void *data,
                                   struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_set(error, "cannot make a socket: %s; see ulimit -n", strerror(errno));
        fd_close(&daemon_fd);
        return NULL;
    }
    setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    *rank_fd = ends[1];
    struct pmi_relay *relay = xcalloc(1, sizeof *relay);
    *relay = (struct pmi_relay){
        .rank = {.loop = loop, .fd = ends[0], .ready = rank_ready, .data = relay},
        .daemon = {.loop = loop, .fd = daemon_fd, .ready = daemon_ready, .data = relay},
        .aborted = aborted,
        .data = data,
    };
    watch_set(&relay->rank, EPOLLIN);
    watch_set(&relay->daemon, EPOLLIN);
    return relay;
}

bool pmi_relay_finish(struct pmi_relay *relay)
{
    while (relay && relay->rank.fd >= 0 && relay_command(relay))
        continue;
    return relay && relay->initialized;
}

void pmi_relay_destroy(struct pmi_relay *relay)
{
    if (!relay)
        return;
    hang_up(&relay->rank);
    hang_up(&relay->daemon);
    free(relay);
}
