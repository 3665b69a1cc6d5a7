/* A node's dealings with the proxies of its ranks.
 *
 * What the MPI daemon takes for a rank is a proxy, which asks the rank's own launcher to start it
 * and then waits. It is released when the rank has succeeded. The daemon is not told of a failure
 * while any rank lives: it would kill their MPI runtime under them, in the middle of their grace.
 */
#include <poll.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "node/step.h"

/* MPICH's error codes are far above those that programs give to MPI_Abort, and end in the class. */
enum { MPICH_LEAST_ERROR_CODE = 1 << 16, MPICH_CLASS_MASK = 0x7f };
enum { MPICH_ERR_OTHER = 15, MPICH_ERR_IN_STATUS = 17, MPICH_ERR_PROC_FAILED = 101 };

static void dismiss(struct rank *rank)
{
    channel_destroy(rank->proxy);
    rank->proxy = NULL;
}

static bool proxy_spoke(void *data, int type, struct wire *body)
{
    (void)body;
    if (type == MSG_DONE)
        dismiss(data);
    return type == MSG_DONE;
}

static void proxy_killed(void *data, const char *why)
{
    struct rank *rank = data;
    (void)why;
    dismiss(rank);
    struct error error;
    error_set(&error, "mpirun or its daemon ended rank %d; see whether either was killed",
              rank->number);
    if (!rank->task->stopping)
        task_fail(rank->task, CAUSE_RUNTIME, &error);
}

bool proxy_check(struct rank *rank)
{
    if (rank->proxy && !rank->released) {
        struct pollfd line = {.fd = channel_socket(rank->proxy), .events = POLLRDHUP};
        if (poll(&line, 1, 0) > 0)
            proxy_killed(rank, NULL);
    }
    return rank->task->runtime && !rank->proxy;
}

void proxy_release(struct rank *rank, int status)
{
    pmi_relay_destroy(rank->relay);
    rank->relay = NULL;
    if (!rank->released)
        channel_send_int(rank->proxy, MSG_BYE, status);
    rank->released = true;
}

bool proxies_handle_release(struct task *task, struct wire *body)
{
    int number = 0;
    int status = 0;
    wire_range(body, &number, -1, MAX_RANKS);
    wire_range(body, &status, 0, UINT8_MAX);
    for (size_t i = 0; i < ranks_count(task) && wire_done(body); i++)
        if (number < 0 || task->ranks[i].number == number)
            proxy_release(&task->ranks[i], status);
    return wire_done(body);
}

static void rank_aborted(void *data, int code)
{
    struct rank *rank = data;
    const int status = (unsigned char)code ? (unsigned char)code : 1;
    const int class = code & MPICH_CLASS_MASK;
    const bool is_error = code >= MPICH_LEAST_ERROR_CODE;
    const bool may_follow_peer =
        is_error && ((class >= MPICH_ERR_OTHER && class <= MPICH_ERR_IN_STATUS) ||
                     class == MPICH_ERR_PROC_FAILED);
    struct error error;
    error_set_status(&error, status, "rank %d %s with code %d; see its output", rank->number,
                     is_error ? "met an MPI error or called MPI_Abort" : "called MPI_Abort", code);
    if (rank->stopped)
        return;
    rank->stopped = true;
    rank_fail(rank, may_follow_peer ? CAUSE_LOST_PEER : CAUSE_RANK_EXIT, false, &error);
}

bool proxies_greet(struct task *task, struct channel *channel, struct wire *body)
{
    static const struct channel_handler handler = {NULL, proxy_spoke, proxy_killed};
    int number = 0;
    AUTO_STRVEC struct strvec changes = {0};
    wire_range(body, &number, task->assignment.first_rank, MAX_RANKS);
    wire_strvec(body, &changes);
    const size_t index = (size_t)(number - task->assignment.first_rank);
    if (!wire_done(body) || !task->runtime || index >= ranks_count(task) ||
        task->ranks[index].proxy || task->ranks[index].process.pid)
        return false;

    struct rank *rank = &task->ranks[index];
    rank->proxy = channel;
    channel_set_handler(channel, &handler, rank);
    const int daemon_fd = task->runtime->fd_variable ? channel_take_fd(channel) : -1;
    AUTO_CLOSE int rank_fd = -1;
    struct error error = {0};
    if (daemon_fd >= 0)
        rank->relay =
            pmi_relay_create(task->node->loop, daemon_fd, &rank_fd, rank_aborted, rank, &error);
    if (error.status)
        task_fail(task, CAUSE_CERTAIN, &error);
    else
        rank_start(rank, &changes, rank_fd);
    return true;
}
