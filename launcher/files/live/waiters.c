/* A queue, in the order of arrival. Asking slows down while nobody gets through. */
#include "files/live/waiters.h"

#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/queue.h>

#include "base/alloc.h"

static const double FIRST_PAUSE_SECONDS = 0.0002;
static const double LAST_PAUSE_SECONDS = 0.02;

struct waiter {
    struct {
        struct fuse_in_header header;
        struct fuse_lk_in lock;
    } request;
    bool is_interrupted;
    TAILQ_ENTRY(waiter) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t news = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(, waiter) queue = TAILQ_HEAD_INITIALIZER(queue);
static double pause_seconds;
static bool has_newcomer;

/* The latest interruptions of requests that were not waiting, but may still be in a lane. */
static uint64_t early[256];
static size_t early_count;

void waiters_add(const struct fuse_in_header *request)
{
    struct waiter *waiter = xcalloc(1, sizeof *waiter);
    memcpy(&waiter->request, request, sizeof waiter->request);
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < LENGTH(early); i++)
        waiter->is_interrupted |= early[i] == request->unique;
    TAILQ_INSERT_TAIL(&queue, waiter, link);
    pause_seconds = FIRST_PAUSE_SECONDS;
    has_newcomer = true;
    pthread_cond_signal(&news);
    pthread_mutex_unlock(&lock);
}

void waiters_interrupt(uint64_t unique)
{
    pthread_mutex_lock(&lock);
    struct waiter *waiter = TAILQ_FIRST(&queue);
    while (waiter && waiter->request.header.unique != unique)
        waiter = TAILQ_NEXT(waiter, link);
    if (waiter)
        waiter->is_interrupted = true;
    else
        early[early_count++ % LENGTH(early)] = unique;
    pthread_mutex_unlock(&lock);
}

static void sleep_for(double seconds)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    seconds += (double)until.tv_nsec / 1e9;
    until = (struct timespec){until.tv_sec + (time_t)seconds, (long)(fmod(seconds, 1) * 1e9)};
    pthread_cond_timedwait(&news, &lock, &until);
}

/* Only this thread removes waiters, so each stays while the lock is let go. */
void waiters_tend(const struct lane *lane, double seconds,
                  bool (*attempt)(const struct lane *lane, const struct fuse_in_header *request,
                                  bool is_interrupted))
{
    pthread_mutex_lock(&lock);
    if (!has_newcomer)
        sleep_for(TAILQ_EMPTY(&queue) ? seconds : pause_seconds);
    has_newcomer = false;
    pause_seconds = fmin(pause_seconds * 1.25, LAST_PAUSE_SECONDS);
    for (struct waiter *waiter = TAILQ_FIRST(&queue), *next; waiter; waiter = next) {
        const bool is_interrupted = waiter->is_interrupted;
        pthread_mutex_unlock(&lock);
        const bool is_answered = attempt(lane, &waiter->request.header, is_interrupted);
        pthread_mutex_lock(&lock);
        next = TAILQ_NEXT(waiter, link);
        if (!is_answered)
            continue;
        TAILQ_REMOVE(&queue, waiter, link);
        free(waiter);
        pause_seconds = FIRST_PAUSE_SECONDS;
    }
    pthread_mutex_unlock(&lock);
}
