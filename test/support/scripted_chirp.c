#include "scripted_chirp.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"

/* One of each serves every script, since a fuzzer would run out of ports. */
static int listener = -1;
static int config = -1;

static void listen_on_loopback(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    config = memfd_create("chirp.config", MFD_CLOEXEC);
    if (bind(listener, (struct sockaddr *)&address, length) < 0 || listen(listener, 8) < 0 ||
        getsockname(listener, (struct sockaddr *)&address, &length) < 0 ||
        dprintf(config, "127.0.0.1 %d secret\n", ntohs(address.sin_port)) < 0)
        abort();
}

static void *serve(void *data)
{
    struct scripted_chirp *script = data;
    AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    (void)send(fd, script->replies, script->length, MSG_NOSIGNAL);
    if (!script->stays_silent)
        shutdown(fd, SHUT_WR);
    char block[4096];
    for (ssize_t count; (count = read(fd, block, sizeof block)) > 0;)
        strbuf_add(&script->heard, block, (size_t)count);
    return NULL;
}

void scripted_chirp_start(struct scripted_chirp *script)
{
    if (listener < 0)
        listen_on_loopback();
    AUTO_FREE char *path = xformat("/proc/self/fd/%d", config);
    struct error error;
    script->client = xcheck(chirp_create(path, &error));
    if (pthread_create(&script->thread, NULL, serve, script) != 0)
        abort();
}

void scripted_chirp_stop(struct scripted_chirp *script)
{
    chirp_destroy(script->client);
    pthread_join(script->thread, NULL);
}
