/* Whether all ranks of an MPI program have joined their job. Two failures would otherwise pass
 * unseen, and no one node can see either.
 *
 * A rank that exits without MPI_Init leaves the others waiting for ever. And ranks that do not
 * reach their server each run as a job of one, and succeed. The second looks just like a program
 * that needs no MPI. So where the command could run anything, a node watches its ranks' processes
 * for an MPI's library, until one of them joins. */
#ifndef LAUNCH_ATTENDANCE_H
#define LAUNCH_ATTENDANCE_H

#include "launch/method.h"

/* From a node to the head. enum attendance_event; struct attendee; string: the details. The launch
 * methods number their other messages after it. */
enum { MSG_ATTENDANCE = MSG_OF_LAUNCH_METHOD };

enum attendance_event {
    ATTENDANCE_JOINED, /* the rank is connected to its server */
    ATTENDANCE_ABSENT, /* it has ended well */
    ATTENDANCE_LOADED, /* it has loaded an MPI */
    ATTENDANCE_EVENTS,
};

/* A wrapper may run several MPI programs in a row, and every rank must run each. */
struct attendee {
    int rank;
    int programs; /* in which it has waited for the others */
    int protocol; /* of the latest; 0 if that is unknown */
};

/* The head's side. Start it with its first field. */
struct attendance_head {
    const struct launch_step *step;
    bool has_heard[ATTENDANCE_EVENTS];
    struct attendee foremost[ATTENDANCE_EVENTS]; /* with the most programs; if absent, the fewest */
    struct error alone;                          /* why the step fails if no rank joins */
};

/* Takes a MSG_ATTENDANCE, and fails the step as soon as one rank waits for an absent one. */
bool attendance_receive(struct attendance_head *head, const struct message *message);

/* Once the ranks have ended: fails the step if they have loaded an MPI, and none has joined. */
void attendance_judge(const struct attendance_head *head);

struct attendance_node;

/* `sees_joins` is false where the ranks' server is not the launcher's. Then only a process that has
 * no way to join is reported. */
struct attendance_node *attendance_create(const struct step_context *step, struct ranks *ranks,
                                          bool sees_joins);
void attendance_destroy(struct attendance_node *node);

/* Each tells the head what is new to it. The first returns whether no rank had joined before. A
 * rank that has only opened an MPI session need not wait for the others. */
bool attendance_note_join(struct attendance_node *node, size_t index, int protocol, bool waits);
void attendance_note_end(struct attendance_node *node, size_t index);

/* Whether one of the node's ranks was seen to load an MPI. */
bool attendance_has_seen_mpi(const struct attendance_node *node);

#endif
