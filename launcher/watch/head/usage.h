/* What a job and its steps have used, as the head holds it, and the forms in which it is shown.
 * Nothing here does I/O. docs/debugging.md says what the figures mean. */
#ifndef WATCH_HEAD_USAGE_H
#define WATCH_HEAD_USAGE_H

#include "watch/messages.h"

struct usage_on_node {
    const struct identity *node;
    struct node_usage usage;
    bool is_silent; /* it has not answered the last question */
};

struct step_usage {
    int number; /* from 0; or -1 for a visitor's */
    char *program;
    int rank_count;
    double start; /* since the job's */
    double seconds;
    bool has_ended;
    int status;
    struct usage_on_node *nodes;
    size_t node_count;
};

void step_usage_release(struct step_usage *step);

/* Of a step or a job. Start it as {0}. */
struct totals {
    double seconds;
    double cpu_seconds;
    double offered_seconds; /* the CPU time that there was to use */
    int cpus;
    int ranks; /* of the largest step */
    uint64_t peak_bytes;
    const struct identity *fullest; /* the node that had that peak; or NULL */
};

struct totals totals_of_step(const struct step_usage *step);

/* For a job: adds a step, and takes the peak of each slot with all that ran in it. */
void totals_add_step(struct totals *job, const struct step_usage *step);

/* The same for what has run outside the steps. */
void totals_add_other(struct totals *job, double cpu_seconds, const struct usage_on_node *on_node);

/* From 0 to 1. */
double totals_efficiency(const struct totals *totals);

/* A rank with its node. */
struct rank_row {
    const struct rank_usage *usage;
    const struct identity *node;
};

/* In the order of their numbers, with the spawned processes of each node last if they are wanted.
 * The caller frees the array. */
struct rank_row *step_usage_list_ranks(const struct step_usage *step, bool with_spawned,
                                       size_t *count);

/* A struct file_traffic at one moment. */
struct directory_usage {
    uint64_t calls;
    uint64_t read_bytes;
    uint64_t written_bytes;
    uint64_t removed_bytes;
};

bool directory_usage_is_empty(const struct directory_usage *directory);

/* What is reported: some steps in the order of their start, and perhaps the job. */
struct usage_report {
    const struct step_usage *const *steps;
    size_t step_count;
    const struct totals *job; /* NULL in the report of one step */
    bool has_failed;
    struct directory_usage directory; /* of the job */
};

/* The `most` longest steps, in their order. The caller frees the array. */
const struct step_usage **usage_report_longest(const struct usage_report *report, size_t most,
                                               size_t *count);

/* Each appends: --usage, --status, --usage-json and --usage-svg. */
void usage_write_text(const struct usage_report *report, struct strbuf *out);
void usage_write_status(const struct usage_report *report, struct strbuf *out);
void usage_write_json(const struct usage_report *report, struct strbuf *out);
void usage_write_svg(const struct usage_report *report, struct strbuf *out);

/* Pushes whole sentences. */
void usage_advise(const struct usage_report *report, struct strvec *advice);

#endif
