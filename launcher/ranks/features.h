/* How a feature takes part in the life of a rank. Each has a row in the table in features.c. */
#ifndef RANKS_FEATURES_H
#define RANKS_FEATURES_H

#include "ranks/context.h"

struct rank_context {
    const struct step_context *step;
    const struct rank_plan *plan;
    size_t index; /* on this node */
    int number;
    int world_size;
    size_t local_count; /* of the places on this node */
    const struct command *command;
    const struct plan_node *grant; /* whose GPUs the plan numbers */
    int world;                     /* 0 unless MPI_Comm_spawn has started it */
};

/* Any may be NULL. */
struct feature {
    /* Before the step is planned. It may run in a worker, so it can change nothing. */
    int (*check)(const struct step_context *step, struct error *error);

    void (*set_env)(const struct rank_context *rank, struct strvec *env);

    /* In the rank's own process, before it takes on the step's limits, umask and niceness. */
    int (*before_exec)(const struct rank_context *rank, struct error *error);

    /* In this order, though a process that is killed at the step's end has no `ended`. */
    void (*started)(const struct rank_context *rank, struct process *process);
    void (*ended)(const struct rank_context *rank, const struct process *process);
    void (*released)(const struct rank_context *rank, const struct process *process);
};

/* Each calls that hook of every feature, until one fails. */
int features_check(const struct step_context *step, struct error *error);
void features_set_env(const struct rank_context *rank, struct strvec *env);
int features_before_exec(const struct rank_context *rank, struct error *error);
void features_note_start(const struct rank_context *rank, struct process *process);
void features_note_end(const struct rank_context *rank, const struct process *process);

/* In place of process_release(). */
void features_release(const struct rank_context *rank, struct process *process);

extern const struct feature feature_watch;
extern const struct feature feature_placement;
extern const struct feature feature_custom_resources;
extern const struct feature feature_host_name;
extern const struct feature feature_container;

#endif
