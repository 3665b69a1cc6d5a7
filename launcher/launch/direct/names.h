/* The head's table of published names. Besides MPI_Publish_name, Open MPI uses it whenever two
 * groups of processes connect. */
#ifndef LAUNCH_DIRECT_NAMES_H
#define LAUNCH_DIRECT_NAMES_H

#include <sys/queue.h>

#include "base/loop.h"
#include "launch/direct/packet.h"

/* `value` may be NULL. */
typedef void answer_fn(void *data, const struct packet *request, enum answer answer,
                       const struct strbuf *value);

/* Start it with its first three fields. */
struct names {
    answer_fn *answer;
    void *data;
    struct loop *loop;
    LIST_HEAD(, name) published;
    LIST_HEAD(, name) awaited;
};

/* Takes over a PACKET_PUBLISH, PACKET_LOOKUP or PACKET_UNPUBLISH. Each gets one answer, though a
 * lookup that waits may get it much later. */
void names_serve(struct names *names, struct packet *request);

void names_release(struct names *names);

#endif
