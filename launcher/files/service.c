/* Orders and reports are datagrams on a pair of sockets. */
#include "files/service.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "net/dial.h"
#include "proto/link.h"

static void read_report(void *data)
{
    struct service *service = data;
    struct service_report report;
    if (recv(service->line.fd, &report, sizeof report, MSG_DONTWAIT) == (ssize_t)sizeof report)
        service->reported(service->worker.data, &report);
    else
        watch_set(&service->line, 0);
}

static void set_descriptor_flags(struct stream *const *streams, size_t count, int flags)
{
    for (size_t i = 0; i < count; i++)
        if (streams[i])
            (void)fcntl(stream_socket(streams[i]), F_SETFD, flags);
}

void service_start(struct service *service, struct stream *const *streams, size_t count)
{
    int ends[2] = {-1, -1};
    (void)socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends);
    service->line = (struct watch){service->worker.loop, ends[0], read_report, service};
    service->far_end = ends[1];
    (void)fcntl(service->far_end, F_SETFD, 0);
    set_descriptor_flags(streams, count, 0);
    worker_start(&service->worker);
    set_descriptor_flags(streams, count, FD_CLOEXEC);
    fd_close(&service->far_end);
    if (!watch_set(&service->line, EPOLLIN))
        service_interrupt(service); /* out of descriptors, so it could never report */
}

void service_order(const struct service *service, const void *order, size_t length)
{
    (void)send(service->line.fd, order, length, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void service_interrupt(const struct service *service)
{
    if (process_is_running(&service->worker.process))
        kill(service->worker.process.pid, SERVICE_INTERRUPT);
}

void service_stop(struct service *service)
{
    if (!service->line.loop)
        return;
    worker_cancel(&service->worker);
    watch_set(&service->line, 0);
    fd_close(&service->line.fd);
}

/* The last two come from a file that outgrows its limit, and from a broken lease. */
void service_shield(void)
{
    static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                  SIGUSR1, SIGUSR2, SIGXFSZ, SIGIO};
    for (size_t i = 0; i < LENGTH(signals); i++)
        (void)signal(signals[i], SIG_IGN);
}

void service_report(const struct service *service, const struct service_report *report)
{
    (void)send(service->far_end, report, sizeof *report, MSG_NOSIGNAL);
}

/* One after the other, since the head keeps only so many callers that are not yet proven. */
int service_call(const struct head_address *head, int type, struct stream **streams, size_t count,
                 struct error *error)
{
    struct loop *loop = loop_create(NULL, error);
    AUTO_STRVEC struct strvec addresses = {0};
    strvec_push(&addresses, head->address);
    size_t made = 0;
    for (struct channel *channel; loop && made < count &&
                                  (channel = dial(loop, &addresses, head->port, head->secret,
                                                  head->seconds, &(bool){false}, error));) {
        message_send_int(channel, type, head->node);
        streams[made++] = stream_create(channel, head->seconds);
    }
    loop_destroy(loop);
    for (size_t i = 0; i < count; i++)
        if (made < count || stream_receive(streams[i], &(void *){NULL}, error) < 0)
            return error_set(error, "cannot reach node 0 again for the job's files (%s)",
                             error->text);
    return 0;
}
