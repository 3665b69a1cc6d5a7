/* A connection to each proxy. */
#include "launch/mpirun/proxies.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/env.h"
#include "base/limits.h"
#include "launch/foreign_sockets.h"
#include "launch/mpi_node.h"
#include "launch/mpirun/mpirun.h"

/* Nothing tells when a rank has connected to its daemon, so that is looked for, ever more rarely.
 */
static const double FIRST_LOOK_SECONDS = 0.008;
static const double ROLL_CALL_SECONDS = 1;

struct proxy {
    struct proxies *proxies; /* NULL until it has called */
    int rank;
    struct link *link;
    struct message request; /* answered at its release */
    bool is_released;
    struct strvec changes; /* to its rank's environment */
    int rank_fd;           /* its connection to Hydra, until the rank has started; or -1 */
    bool is_sought;        /* its rank has not been found connected to the daemon */
};

struct proxies {
    const struct step_context *step;
    struct ranks *ranks;
    int shared_folder;
    struct proxy *items;
    size_t count;
    size_t called_count;
    bool has_success;
    struct attendance_node *attendance;
    int pmix_port;     /* the daemon's; or 0 */
    int speakers;      /* an epoll set of the ranks' connections to Hydra; or -1 */
    struct timer look; /* for the ranks' connections */
    struct timer roll_call;
    double start_time; /* of the latest rank */
};

static void hang_up(struct proxy *proxy)
{
    link_destroy(proxy->link);
    proxy->link = NULL;
}

static bool on_message(void *data, const struct message *message)
{
    if (message->type == MSG_PROXY_EXITS)
        hang_up(data);
    return message->type == MSG_PROXY_EXITS;
}

static void on_killed(void *data, const char *why)
{
    struct proxy *proxy = data;
    struct error error;
    (void)why;
    hang_up(proxy);
    error_set(&error, "mpirun or its daemon ended rank %d; see whether either was killed",
              proxy->rank);
    if (!ranks_state(proxy->proxies->ranks)->stopping)
        ranks_fail(proxy->proxies->ranks, CAUSE_RUNTIME, &error);
}

static void check(struct proxy *proxy)
{
    if (proxy->link && !proxy->is_released &&
        poll(&(struct pollfd){channel_socket(link_channel(proxy->link)), POLLRDHUP}, 1, 0) > 0)
        on_killed(proxy, NULL);
}

void proxies_check(struct proxies *proxies)
{
    for (size_t i = 0; i < proxies->count; i++)
        check(&proxies->items[i]);
}

static void release(struct proxy *proxy, int status)
{
    if (!proxy->is_released)
        link_reply_error(proxy->link, &proxy->request, &(struct error){status});
    proxy->is_released = true;
}

void proxies_release(struct proxies *proxies, int rank, int status)
{
    for (size_t i = 0; i < proxies->count; i++)
        if (rank < 0 || rank == assignment_rank(&proxies->step->assignment, i))
            release(&proxies->items[i], status);
}

/* A rank's connection to Hydra is open from its start. The kernel reports new room in it whenever
 * Hydra has read something, which tells that the rank has spoken. */
static void note_speakers(struct proxies *proxies)
{
    struct epoll_event event;
    while (proxies->speakers >= 0 && epoll_wait(proxies->speakers, &event, 1, 0) == 1)
        proxies->items[event.data.u64].is_sought = false;
}

/* The proxy keeps the connection open, and so in the set. */
static bool listen_for_speech(struct proxies *proxies, size_t index)
{
    struct epoll_event room = {EPOLLOUT | EPOLLET, .data.u64 = index};
    if (epoll_ctl(proxies->speakers, EPOLL_CTL_ADD, proxies->items[index].rank_fd, &room) < 0)
        return false;
    note_speakers(proxies); /* there is room to begin with */
    return true;
}

static bool is_connected(const struct proxies *proxies, size_t index)
{
    const struct process *rank = ranks_process(proxies->ranks, index);
    if (proxies->speakers >= 0)
        return process_is_running(rank) && !proxies->items[index].is_sought;
    return foreign_sockets_hurry(rank, proxies->pmix_port) != 0;
}

static void look_for_connections(void *data)
{
    struct proxies *proxies = data;
    bool is_awaited = false;
    for (size_t i = 0; i < proxies->count; i++) {
        struct proxy *proxy = &proxies->items[i];
        proxy->is_sought = proxy->is_sought && !is_connected(proxies, i);
        is_awaited |= proxy->is_sought && process_is_running(ranks_process(proxies->ranks, i));
    }
    if (is_awaited)
        timer_start(&proxies->look,
                    fmax(FIRST_LOOK_SECONDS / 2, (clock_now() - proxies->start_time) / 8));
}

static void find_waiting_rank(void *data)
{
    struct proxies *proxies = data;
    size_t index = 0;
    note_speakers(proxies);
    while (index < proxies->count && !is_connected(proxies, index))
        index++;
    if (index < proxies->count)
        attendance_note_join(proxies->attendance, index, 0, true);
    else
        timer_start(&proxies->roll_call, ROLL_CALL_SECONDS);
}

void proxies_call_roll(struct proxies *proxies)
{
    timer_start(&proxies->roll_call, ROLL_CALL_SECONDS);
}

static void start_rank(struct proxies *proxies, size_t index)
{
    struct proxy *proxy = &proxies->items[index];
    proxies->pmix_port = foreign_sockets_find_port(&proxy->changes);
    proxy->is_sought =
        proxies->speakers >= 0 ? listen_for_speech(proxies, index) : proxies->pmix_port != 0;
    ranks_start(proxies->ranks, index,
                mpi_node_launch(&proxy->changes, proxy->rank_fd, proxies->shared_folder));
    fd_close(&proxy->rank_fd);
    strvec_release(&proxy->changes);
    proxies->start_time = clock_now();
    if (proxies->speakers < 0 && proxy->is_sought)
        timer_start(&proxies->look, FIRST_LOOK_SECONDS);
}

/* The daemon starts its proxies one by one, on the ranks' CPUs. Where those are shared, ranks that
 * had started would hold it up. */
static void start_due_ranks(struct proxies *proxies, size_t newest)
{
    if (!proxies->step->assignment.plan.shares_cpus) {
        start_rank(proxies, newest);
    } else if (++proxies->called_count == proxies->count) {
        for (size_t i = 0; i < proxies->count; i++)
            start_rank(proxies, i);
    }
}

bool proxies_accept(struct proxies *proxies, struct channel *channel, const struct message *message)
{
    static const struct link_handler handler = {on_message, on_killed};
    int rank = 0;
    AUTO_STRVEC struct strvec changes = {0};
    wire_range(message->body, &rank, 0, INT_MAX);
    wire_strvec(message->body, &changes);
    const size_t index = assignment_index(&proxies->step->assignment, rank);
    if (!wire_done(message->body) || index >= proxies->count || proxies->items[index].proxies)
        return false;

    struct proxy *proxy = &proxies->items[index];
    *proxy = (struct proxy){
        proxies,      rank, link_create(channel, 0, &handler, proxy), *message, .changes = changes,
        .rank_fd = -1};
    changes = (struct strvec){0};
    const char *variable = mpi_runtime_of(proxies->step->resources.install.kind)->fd_variable;
    if (variable && (proxy->rank_fd = channel_take_fd(channel)) >= 0)
        env_setf(&proxy->changes, variable, "%d", INHERITED_PMI_FD);
    start_due_ranks(proxies, index);
    return true;
}

static struct rank_end on_rank_end(void *data, size_t index)
{
    struct proxy *proxy = &((struct proxies *)data)->items[index];
    check(proxy);
    return (struct rank_end){.has_lost_runtime = !proxy->link};
}

static void on_success(void *data, size_t index)
{
    struct proxies *proxies = data;
    const struct step_context *step = proxies->step;
    if (!proxies->has_success)
        link_send_int(step->head, MSG_FIRST_SUCCESS, step->id, proxies->items[index].rank);
    proxies->has_success = true;
    if (ranks_state(proxies->ranks)->stopping || step->assignment.keeps_going)
        return;
    note_speakers(proxies);
    if (proxies->items[index].is_sought)
        attendance_note_end(proxies->attendance, index);
    release(&proxies->items[index], 0);
}

struct proxies *proxies_create(const struct step_context *step, struct ranks *ranks,
                               int shared_folder)
{
    const size_t count = step->assignment.plan.count;
    const bool is_hydra = mpi_runtime_of(step->resources.install.kind)->is_hydra;
    struct proxies *proxies = xcalloc(1, sizeof *proxies);
    *proxies = (struct proxies){step,
                                ranks,
                                shared_folder,
                                xcalloc(count, sizeof(struct proxy)),
                                count,
                                .attendance = attendance_create(step, ranks, false),
                                .speakers = is_hydra ? epoll_create1(EPOLL_CLOEXEC) : -1,
                                .look = {step->local->loop, look_for_connections, proxies},
                                {step->local->loop, find_waiting_rank, proxies}};
    ranks_set_hooks(ranks, &(struct rank_hooks){NULL, on_rank_end, on_success}, proxies);
    return proxies;
}

void proxies_destroy(struct proxies *proxies)
{
    if (!proxies)
        return;
    for (size_t i = 0; i < proxies->count; i++) {
        link_destroy(proxies->items[i].link);
        strvec_release(&proxies->items[i].changes);
        if (proxies->items[i].proxies)
            fd_close(&proxies->items[i].rank_fd);
    }
    attendance_destroy(proxies->attendance);
    fd_close(&proxies->speakers);
    timer_stop(&proxies->look);
    timer_stop(&proxies->roll_call);
    free(proxies->items);
    free(proxies);
}
