/* A worker that stays for the whole job, and exchanges orders and reports with its launcher. All
 * work on a job's files is done in such processes, so that no disk and no link holds up a loop. */
#ifndef FILES_SERVICE_H
#define FILES_SERVICE_H

#include <signal.h>

#include "base/worker.h"
#include "net/stream.h"

struct service_report {
    struct error error;
    bool is_warning; /* so the job goes on */
    int relay;       /* these two as in struct mount_result */
    bool can_write_maps;
};

/* It lives in its owner's struct. The owner fills in the worker, and `reported`, which gets the
 * worker's data. */
struct service {
    struct worker worker;
    void (*reported)(void *data, const struct service_report *report);

    struct watch line;
    int far_end;
};

/* The worker inherits the `streams`, which may have NULL among them. */
void service_start(struct service *service, struct stream *const *streams, size_t count);
void service_order(const struct service *service, const void *order, size_t length);

/* Sends the worker SERVICE_INTERRUPT, if it is running. */
#define SERVICE_INTERRUPT SIGALRM
void service_interrupt(const struct service *service);

/* Kills the worker, if it is running. Nothing more is called. */
void service_stop(struct service *service);

/* In the worker, first: it ignores the signals that stop a job, as ranks need it while they save.
 */
void service_shield(void);

/* In the worker. An order can be read from `far_end`. */
void service_report(const struct service *service, const struct service_report *report);

/* How a node's services reach the head: at the address and the port by which the node has joined.
 */
struct head_address {
    const struct secret *secret;
    char *address;
    int port;
    int node;
    int seconds; /* --peer-timeout */
};

/* In the worker: makes `count` connections, and waits until the head has taken them. `type` is the
 * message that says what they are for. */
int service_call(const struct head_address *head, int type, struct stream **streams, size_t count,
                 struct error *error);

#endif
