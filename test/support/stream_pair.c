/* Two channels prove themselves to each other, and become streams. */
#include "stream_pair.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "base/alloc.h"

static void count_proof(void *proofs)
{
    ++*(int *)proofs;
}

void stream_pair_create(struct stream *ends[2])
{
    static const struct channel_handler handler = {count_proof};
    struct error error;
    struct loop *loop = xcheck(loop_create(NULL, &error));
    struct channel *channels[2];
    int sockets[2];
    int proofs = 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, sockets) < 0)
        abort();
    for (int i = 0; i < 2; i++) {
        channels[i] = channel_create(loop, sockets[i], i ? SIDE_LISTENER : SIDE_CALLER,
                                     &(struct secret){{1}});
        channel_set_handler(channels[i], &handler, &proofs);
    }
    while (proofs < 2)
        loop_step(loop, NEVER);
    for (int i = 0; i < 2; i++)
        ends[i] = stream_create(channels[i], 60);
    loop_destroy(loop);
}
