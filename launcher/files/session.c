/* Uses a loop of the worker's own to make connections, and then leaves it. */
#include "files/session.h"

#include <signal.h>
#include <sys/signalfd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "files/merge.h"
#include "net/dial.h"
#include "net/listener.h"

/* For a link between two nodes. Where that cannot be made, the head sends the files. */
static const double PEER_SECONDS = 3;

void source_wire(struct wire *wire, struct source *source)
{
    wire_strvec(wire, &source->addresses);
    wire_range(wire, &source->port, 0, UINT16_MAX);
}

void source_release(struct source *source)
{
    strvec_release(&source->addresses);
}

static void on_stop(void *data)
{
    ((struct session *)data)->is_stopped = true;
}

int session_begin(struct session *session, struct folder *folder, const struct secret *secret,
                  struct error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    struct loop *loop = loop_create(NULL, error);
    *session = (struct session){
        folder, secret, loop, {loop, signalfd(-1, &signals, SFD_CLOEXEC), on_stop, session}};
    if (loop)
        watch_set(&session->stop, EPOLLIN);
    return loop ? 0 : -1;
}

struct stream *session_call(struct session *session, const struct source *source, double seconds,
                            struct error *error)
{
    struct channel *channel = dial(session->loop, &source->addresses, source->port, session->secret,
                                   seconds, &session->is_stopped, error);
    if (!channel) {
        error_set_status(
            error, STATUS_BROKEN,
            "cannot reach port %d (%s); choose ports that the firewall allows with --port-range",
            source->port, error->text);
        return NULL;
    }
    struct stream *stream = stream_create(channel, session->stop.fd);
    AUTO_WIRE struct wire body = {0};
    wire_int(&body, &session->folder->author);
    if (stream_send(stream, SESSION_DONE, &body, error) == 0)
        return stream;
    stream_destroy(stream);
    return NULL;
}

struct callers {
    const struct session *session;
    struct caller *items;
    size_t count;
};

static bool greet(void *data, struct channel *channel, int type, struct wire *body)
{
    struct callers *callers = data;
    int node = 0;
    wire_int(body, &node);
    if (type != SESSION_DONE || !wire_done(body))
        return false;
    callers->items[callers->count++] =
        (struct caller){node, stream_create(channel, callers->session->stop.fd)};
    return true;
}

int session_accept(struct session *session, int fd, struct caller *callers, size_t count,
                   double seconds, struct error *error)
{
    struct callers arrived = {session, callers};
    struct listener *listener =
        listener_create(session->loop, fd, session->secret, greet, &arrived);
    const double deadline = clock_now() + seconds;
    while (arrived.count < count && !session->is_stopped && loop_step(session->loop, deadline))
        continue;
    listener_destroy(listener);
    return arrived.count == count ? 0
                                  : error_set_status(error, STATUS_BROKEN,
                                                     "not every node has called; choose ports that "
                                                     "the firewall allows with --port-range");
}

int session_expect(struct stream *stream, int type, struct wire *body, struct error *error)
{
    const int got = stream_receive(stream, body, error);
    return got == type ? 0
           : got < 0   ? -1
                       : error_set(error, "another launcher sent a message that makes no sense");
}

struct follower {
    struct session *session;
    struct stream *head;
    struct manifest list; /* as it was received */
};

static int give(const struct follower *follower, struct error *error)
{
    struct folder *folder = follower->session->folder;
    AUTO(manifest_release) struct manifest list = {0};
    manifest_copy_pending(&folder->manifest, &list);
    if (transfer_send(follower->head, &list, &(uint64_t){0}, error) < 0 ||
        session_expect(follower->head, SESSION_DONE, &(struct wire){0}, error) < 0)
        return -1;
    manifest_clear_pending(&folder->manifest);
    folder->has_changed = true;
    return 0;
}

static int take(struct follower *follower, struct stream *from, struct error *error)
{
    bool is_complete = false;
    manifest_release(&follower->list);
    if (merge_from_head(follower->session->folder, from, &follower->list, &is_complete, error) < 0)
        return -1;
    AUTO_WIRE struct wire body = {0};
    wire_bool(&body, &is_complete);
    return stream_send(follower->head, SESSION_DONE, &body, error);
}

static int fetch(struct follower *follower, struct wire *order, struct error *error)
{
    AUTO(source_release) struct source source = {0};
    source_wire(order, &source);
    struct stream *peer = session_call(follower->session, &source, PEER_SECONDS, error);
    if (peer)
        stream_depend_on(peer, follower->head);
    const int result = peer ? take(follower, peer, error) : -1;
    stream_destroy(peer);
    return result < 0 && error->status == STATUS_BROKEN
               ? stream_send(follower->head, SESSION_FETCH, NULL, error)
               : result;
}

/* If this fails, the caller turns to the head. */
static int serve(const struct follower *follower, struct wire *order, struct error *error)
{
    AUTO(source_release) struct source source = {0};
    struct error ignored;
    bool is_local = false;
    wire_bool(order, &is_local);
    if (is_local)
        strvec_push_owned(&source.addresses, random_name("@htmpirun/files-"));
    const int fd = is_local
                       ? socket_listen_local(source.addresses.items[0], &ignored)
                       : socket_listen_tcp(local_ports(follower->session->folder->local,
                                                       follower->session->folder->local->options),
                                           &source.port, &ignored);
    AUTO_WIRE struct wire body = {0};
    source_wire(&body, &source);
    const int result = stream_send(follower->head, SESSION_SERVE, &body, error);
    struct caller peer = {0};
    if (fd >= 0 && session_accept(follower->session, fd, &peer, 1, PEER_SECONDS, &ignored) == 0 &&
        peer.stream) {
        stream_depend_on(peer.stream, follower->head);
        (void)transfer_send(peer.stream, &follower->list, &(uint64_t){0}, &ignored);
    }
    stream_destroy(peer.stream);
    return result;
}

int session_follow(struct session *session, const struct source *head, struct error *error)
{
    struct follower follower = {
        session, session_call(session, head, session->folder->local->options->peer_timeout, error)};
    int result = follower.head ? 0 : -1;
    struct wire body;
    for (int type = 0;
         result == 0 && (type = stream_receive(follower.head, &body, error)) != SESSION_BYE;) {
        result = type == SESSION_GIVE    ? give(&follower, error)
                 : type == SESSION_TAKE  ? take(&follower, follower.head, error)
                 : type == SESSION_FETCH ? fetch(&follower, &body, error)
                 : type == SESSION_SERVE ? serve(&follower, &body, error)
                                         : -1;
    }
    stream_destroy(follower.head);
    manifest_release(&follower.list);
    return result;
}
