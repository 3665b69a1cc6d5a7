/* The head's watch on one running step: its usage, its stacks, and hangs.
 *
 * One hang is looked for without --hang-timeout. Where nodes work in separate folders,
 * MPI_File_open fails on those that lack the file, and Open MPI then waits for ever. So the nodes
 * glance at such a step's ranks now and then. If they see a failed open, they look as for
 * --hang-timeout, and the step is ended once all its ranks have waited inside MPI for a few
 * seconds. A rank that waits for a late peer has not failed, and a program that can cope with a
 * failure returns from the call. */
#ifndef WATCH_HEAD_STEP_WATCH_H
#define WATCH_HEAD_STEP_WATCH_H

#include "local/local.h"
#include "proto/peer.h"
#include "watch/head/usage.h"

struct step_watch;

struct step_watch_handler {
    void (*print)(void *data, const struct strbuf *lines); /* on the step's standard error */
    void (*hung)(void *data, const struct error *error);

    /* Its files are written, or could not be. The status is 0 in the first case. */
    void (*reported)(void *data, const struct error *error);
};

/* Everything is borrowed. */
struct step_watch_request {
    struct local *local;
    int id;
    int number;                    /* as in struct step_usage */
    const struct options *options; /* the job's, and its own on top */
    const struct step_order *order;
    const struct peer *const *peers;
    size_t peer_count;
    const enum mpi_kind *mpi; /* known by the start */
    const struct step_watch_handler *handler;
    void *data;
};

/* Fails if it could not write its files. */
struct step_watch *step_watch_create(const struct step_watch_request *request, struct error *error);
void step_watch_destroy(struct step_watch *watch);

/* In this order: the ranks are being started, told to stop if at all, and gone. The last prints the
 * stacks that the signal has asked for, unless they were taken in haste. */
void step_watch_start(struct step_watch *watch, int rank_count, double job_start);
void step_watch_note_stop(struct step_watch *watch, struct signal_notice notice);
void step_watch_end(struct step_watch *watch);

/* Once the nodes have answered MSG_END: reports the usage, if the step itself was told to. */
void step_watch_report(struct step_watch *watch, int status);
bool step_watch_is_reporting(const struct step_watch *watch);

/* Their data is the struct step_watch. */
extern const struct message_handler STEP_WATCH_MESSAGES[];

/* For the job's watch. */

/* Each asks the nodes anew. `answered` comes from the loop when nothing is outstanding. */
void step_watch_on_answers(struct step_watch *watch, void (*answered)(void *data), void *data);
void step_watch_ask_usage(struct step_watch *watch, bool from_new_sample);
void step_watch_ask_stacks(struct step_watch *watch);
bool step_watch_is_asking(const struct step_watch *watch);

/* The latest; its `program` is NULL until the start. The caller may take over an ended one's. */
struct step_usage *step_watch_usage(struct step_watch *watch);

/* Appends the stacks that were asked for, or those that were taken at a signal. */
void step_watch_write_stacks(struct step_watch *watch, bool of_signal, struct strbuf *out);

#endif
