/* One launch on some of the job's nodes, as the head leads it. It moves on by itself whenever the
 * loop runs. docs/architecture.md has its stages. */
#ifndef HEAD_STEP_H
#define HEAD_STEP_H

#include "head/ledger.h"
#include "head/rank_files.h"
#include "watch/head/job_watch.h"

struct step;

/* Everything is borrowed. */
struct step_request {
    int id;
    int number; /* by which users know it; -1 for a visitor's */
    struct local *local;
    struct nodes *nodes;
    const struct reservation *reservation;
    const struct step_order *order;
    int input;             /* rank 0's; or -1 for node 0's own */
    struct writer *writer; /* whose handler the step sets while it lasts */
    struct rank_files *files;
    struct job_watch *watch;

    /* The last call, from the loop, when all output is written. It may destroy the step. */
    void (*ended)(void *data, const struct error *outcome);
    void *data;
    void (*grow)(void *data); /* calls ledger_grow() */
};

struct step *step_start(const struct step_request *request);
void step_destroy(struct step *step);

/* For a message from a node that bears the step's id. */
bool step_deliver(struct step *step, const struct message *message);

/* A reason to stop that comes from outside the step. */
struct stop {
    struct signal_notice notice; /* for the ranks */
    bool is_interruption; /* somebody wants it gone: that counts only if nothing has failed, and
                             output may be cut short */
    struct error error;
};

struct stop stop_for_signal(struct signal_notice notice);

void step_stop(struct step *step, const struct stop *stop);

/* Stops it for a time limit, with the stacks of its ranks, unless those have ended or are being
 * stopped. */
void step_time_out(struct step *step, const struct error *error);

bool step_is_stopping(const struct step *step);

/* Passes on a signal that does not stop. */
void step_signal(struct step *step, struct signal_notice notice);

/* Nothing more is awaited from that node. */
void step_lose_node(struct step *step, int node);

#endif
