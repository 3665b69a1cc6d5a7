/* The queue of callers that have not yet proven themselves and spoken. */
#include "net/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/alloc.h"

/* Beyond this many unproven callers the oldest is dropped. If it was a friend, it calls again. */
enum { MAX_STRANGERS = 256 };

static const double PAUSE_SECONDS = 0.01;

struct caller {
    struct listener *listener;
    struct channel *channel;
    bool proven;
    TAILQ_ENTRY(caller) link;
};

struct listener {
    struct watch watch;
    struct timer pause; /* while no descriptor is free */
    struct secret secret;
    listener_greet *greet;
    void *data;
    TAILQ_HEAD(, caller) callers; /* the oldest first */
    size_t stranger_count;
};

/* Returns its channel. */
static struct channel *caller_remove(struct listener *listener, struct caller *caller)
{
    struct channel *channel = caller->channel;
    TAILQ_REMOVE(&listener->callers, caller, link);
    listener->stranger_count -= !caller->proven;
    free(caller);
    return channel;
}

static void caller_proven(void *data)
{
    struct caller *caller = data;
    caller->proven = true;
    caller->listener->stranger_count--;
}

static bool caller_spoke(void *data, int type, struct wire *body)
{
    struct caller *caller = data;
    struct listener *listener = caller->listener;
    struct channel *channel = caller_remove(listener, caller);
    if (!listener->greet(listener->data, channel, type, body))
        channel_destroy(channel);
    return true;
}

static void caller_left(void *data, const char *why)
{
    struct caller *caller = data;
    (void)why;
    channel_destroy(caller_remove(caller->listener, caller));
}

static void drop_oldest_stranger(struct listener *listener)
{
    struct caller *caller = TAILQ_FIRST(&listener->callers);
    while (caller && caller->proven)
        caller = TAILQ_NEXT(caller, link);
    if (caller)
        channel_destroy(caller_remove(listener, caller));
}

static void accept_caller(void *data)
{
    static const struct channel_handler handler = {caller_proven, caller_spoke, caller_left};
    struct listener *listener = data;
    const int fd = accept4(listener->watch.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
        watch_set(&listener->watch, 0);
        timer_start(&listener->pause, PAUSE_SECONDS);
    }
    if (fd < 0)
        return;
    if (listener->stranger_count == MAX_STRANGERS)
        drop_oldest_stranger(listener);

    struct caller *caller = xcalloc(1, sizeof *caller);
    caller->listener = listener;
    caller->channel = channel_create(listener->watch.loop, fd, SIDE_LISTENER, &listener->secret);
    channel_set_handler(caller->channel, &handler, caller);
    TAILQ_INSERT_TAIL(&listener->callers, caller, link);
    listener->stranger_count++;
}

static void resume(void *data)
{
    struct listener *listener = data;
    drop_oldest_stranger(listener);
    watch_set(&listener->watch, EPOLLIN);
}

struct listener *listener_create(struct loop *loop, int fd, const struct secret *secret,
                                 listener_greet *greet, void *data)
{
    struct listener *listener = xcalloc(1, sizeof *listener);
    *listener = (struct listener){
        .watch = {.loop = loop, .fd = fd, .ready = accept_caller, .data = listener},
        .pause = {.loop = loop, .expired = resume, .data = listener},
        .secret = *secret,
        .greet = greet,
        .data = data,
    };
    TAILQ_INIT(&listener->callers);
    watch_set(&listener->watch, EPOLLIN);
    return listener;
}

void listener_destroy(struct listener *listener)
{
    if (!listener)
        return;
    for (struct caller *caller = TAILQ_FIRST(&listener->callers), *next; caller; caller = next) {
        next = TAILQ_NEXT(caller, link);
        channel_destroy(caller_remove(listener, caller));
    }
    timer_stop(&listener->pause);
    watch_set(&listener->watch, 0);
    fd_close(&listener->watch.fd);
    free(listener);
}
