/* Calls several addresses side by side, and calls again where a failure may pass. */
#include "net/dial.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "net/socket.h"

static const double HEAD_START_SECONDS = 0.25;
static const double REDIAL_SECONDS = 0.01;
static const double LOCAL_SECONDS = 120;

/* A crowded listener hangs up on callers before they are proven, so it is called again. */
enum { MAX_CALLS = 8 };

struct attempt {
    const char *address;
    struct channel *channel; /* while a call is under way */
    int calls;
    double due;      /* of the next call */
    const char *why; /* the last one failed */
    bool proven;
};

static void attempt_fail(struct attempt *attempt, const char *why, bool may_pass)
{
    channel_destroy(attempt->channel);
    attempt->channel = NULL;
    attempt->why = why;
    attempt->due = may_pass && attempt->calls < MAX_CALLS
                       ? clock_now() + ldexp(REDIAL_SECONDS, attempt->calls - 1)
                       : NEVER;
}

static void attempt_proven(void *data)
{
    struct attempt *attempt = data;
    attempt->proven = true;
}

static void attempt_closed(void *data, const char *why)
{
    attempt_fail(data, why, strcmp(why, strerror(ECONNREFUSED)) != 0);
}

static void attempt_call(struct attempt *attempt, struct loop *loop, int port,
                         const struct secret *secret)
{
    static const struct channel_handler handler = {attempt_proven, NULL, attempt_closed};
    attempt->calls++;
    attempt->due = NEVER;
    const int fd = socket_connect(attempt->address, port);
    if (fd < 0) {
        attempt_fail(attempt, strerror(errno), errno == EAGAIN);
        return;
    }
    attempt->channel = channel_create(loop, fd, SIDE_CALLER, secret);
    channel_set_handler(attempt->channel, &handler, attempt);
}

/* Returns the attempt that won, or NULL. */
static struct attempt *race(struct attempt *attempts, size_t count, struct loop *loop, int port,
                            const struct secret *secret, double deadline, const bool *cancelled)
{
    do {
        const double now = clock_now();
        double wake = deadline;
        bool pending = false;
        for (struct attempt *attempt = attempts; attempt < attempts + count; attempt++) {
            if (attempt->proven)
                return attempt;
            if (attempt->due <= now || (attempt->calls == 0 && !pending))
                attempt_call(attempt, loop, port, secret);
            pending |= attempt->channel || !isinf(attempt->due);
            wake = attempt->due < wake ? attempt->due : wake;
        }
        if (!pending)
            break;
        loop_step(loop, wake);
    } while (clock_now() < deadline && !*cancelled);
    return NULL;
}

static void explain(const struct attempt *attempts, size_t count, struct error *error)
{
    AUTO_STRBUF struct strbuf text = {0};
    for (size_t i = 0; i < count; i++)
        if (attempts[i].address[0] != '@' || count == 1)
            strbuf_addf(&text, "%s%s: %s", text.length ? ", " : "", attempts[i].address,
                        attempts[i].why ? attempts[i].why : "no answer");
    error_set(error, "%s", strbuf_text(&text));
}

static bool has_connection(const struct attempt *attempts, size_t count)
{
    struct sockaddr_storage peer;
    for (size_t i = 0; i < count; i++)
        if (attempts[i].channel &&
            getpeername(channel_socket(attempts[i].channel), (struct sockaddr *)&peer,
                        &(socklen_t){sizeof peer}) == 0)
            return true;
    return false;
}

struct channel *dial_within(struct loop *loop, const struct strvec *addresses, int port,
                            const struct secret *secret, struct dial_limits limits,
                            const bool *cancelled, struct error *error)
{
    const double now = clock_now();
    const size_t count = addresses->count;
    AUTO_FREE struct attempt *attempts = xcalloc(count, sizeof *attempts);
    for (size_t i = 0; i < count; i++)
        attempts[i] = (struct attempt){.address = addresses->items[i],
                                       .due = now + HEAD_START_SECONDS * (double)i};

    const struct attempt *winner =
        race(attempts, count, loop, port, secret,
             now + fmin(limits.connect_seconds, limits.seconds), cancelled);
    if (!winner && !*cancelled && limits.connect_seconds < limits.seconds &&
        has_connection(attempts, count))
        winner = race(attempts, count, loop, port, secret, now + limits.seconds, cancelled);
    for (size_t i = 0; i < count; i++)
        if (&attempts[i] != winner)
            channel_destroy(attempts[i].channel);
    if (!winner)
        explain(attempts, count, error);
    return winner ? winner->channel : NULL;
}

struct channel *dial(struct loop *loop, const struct strvec *addresses, int port,
                     const struct secret *secret, double seconds, const bool *cancelled,
                     struct error *error)
{
    return dial_within(loop, addresses, port, secret, (struct dial_limits){seconds, seconds},
                       cancelled, error);
}

struct channel *dial_local(struct loop *loop, const char *address, const struct secret *secret,
                           struct error *error)
{
    AUTO_STRVEC struct strvec addresses = {0};
    strvec_push(&addresses, address);
    struct channel *channel =
        dial(loop, &addresses, 0, secret, LOCAL_SECONDS, &(bool){false}, error);
    if (!channel)
        error_set(error, "cannot reach the job's launcher on this host (%s)", error->text);
    return channel;
}
