/* The head: the launcher that gathers the job's nodes and runs steps on them.
 *
 * head.c reads from top to bottom, and waits where it must. Meanwhile members.c takes in what the
 * nodes say. */
#ifndef HEAD_JOB_H
#define HEAD_JOB_H

#include "head/rank_files.h"
#include "join/chirp.h"
#include "local/writer.h"
#include "node/node.h"

/* A node, as the head knows it. */
struct member {
    struct head *head;
    struct identity identity;
    struct channel *channel; /* NULL before it joins, once it is lost, and if it is imagined */
    unsigned heard;          /* a bit for each enum message that it has sent, in this step */
    char *arrival;           /* the head's address at which it called, or NULL */
    bool imagined;           /* for a dry run, like node 0 */
};

/* Its members are a run of the head's `order`, the leader first. */
struct host {
    size_t first;
    size_t count;
};

/* Why the current step, or the job, has failed. */
struct verdict {
    struct failures failures;
    enum cause cause; /* not CAUSE_NONE once the ranks are being stopped */
    double time;      /* of that */
    struct error error;
};

struct head {
    struct node *self; /* the head's own slot; it is node 0 unless a contact file says otherwise */
    const struct options *options;
    struct loop *loop;
    struct meeting *meeting; /* in a parallel job, or NULL */
    struct remotes *remotes; /* with a contact file, or NULL */

    struct invitation invitation;
    struct listener *local_door;
    struct listener *network_door;

    struct member *members; /* by number */
    size_t member_count;
    struct member **order; /* host by host, as ranks are numbered */
    struct host *hosts;
    size_t host_count;

    struct script *script; /* or NULL */
    struct step *step;     /* or NULL */
    int step_count;
    struct rank_files rank_files;
    struct verdict verdict;
    bool doomed;         /* the verdict ends the job, not just a step */
    bool interrupted;    /* somebody wants the step gone, so its output may be cut short */
    bool reader_stalled; /* and it has been */
    struct {
        int signal;
        const struct member *member;
        double time;
    } last_notice;
};

/* Each runs a job and returns its status. `meeting` is NULL outside a parallel job. */
int head_run_meeting(struct node *self, struct meeting *meeting, int node_count);
int head_run_contacts(struct node *self, struct meeting *meeting, const char *contact_file);

/* Steps the loop. Once the head is interrupted, it gives up on a reader of `sink` that has stalled.
 */
void head_step_with(struct head *head, struct sink *sink, double deadline);

/* Waits until all is written, or given up. */
void head_flush(struct head *head, struct sink *sink);

/* Prints the line and, in a parallel job, puts it in the event log. */
void head_announce(struct head *head, const char *text);

/* Returns when every node has joined and settled in, or the job is doomed. */
void head_meet(struct head *head);

/* members.c */

void members_create(struct head *head, size_t count);
void members_release(struct head *head);
bool members_greet(void *head, struct channel *channel, int type, struct wire *body);
void members_group(struct head *head);
void members_send(const struct head *head, int type, const struct wire *body);

bool member_has_said(const struct member *member, enum message message);

/* Whether it has not said `message`, and still can. */
bool member_is_awaited(const struct member *member, enum message message);

/* Runs the loop until every member has said `message` or can no longer. Returns the first that has
 * not, if the deadline passes or, unless `to_the_end`, there is a verdict. Otherwise NULL. */
const struct member *members_await(struct head *head, enum message message, double deadline,
                                   bool to_the_end);

/* Gives up for lost those that have not said `message`. */
void members_drop_silent(struct head *head, enum message message);

/* "node 2, node 5 and 7 more": those that have not said `message`. The caller frees it. */
char *members_name_silent(const struct head *head, enum message message);

/* verdict.c */

/* Fails the step and stops its ranks. `member`, which may be NULL, is named in the message. */
void verdict_blame(struct head *head, const struct member *member, enum cause cause,
                   const struct error *error);

void verdict_record(struct head *head, const struct failure *failure);

/* Stops the ranks with `signal`. The error counts only if nothing has failed before. */
void verdict_interrupt(struct head *head, const struct member *member, const struct error *error,
                       int signal);

/* Makes this the failure that counts. */
void verdict_conclude(struct head *head, const struct failure *failure);

void verdict_kill_ranks(const struct head *head);

/* For the next step. */
void verdict_clear(struct head *head);

/* Ctrl-Z and its like: stops the ranks and this process, and continues the ranks when it is. */
void verdict_suspend(struct head *head, int signal);

/* Fails the whole job. */
void verdict_doom(struct head *head, const struct member *member, const struct error *error);

/* A signal has reached `member`, or with NULL a step's own process. */
void verdict_signal(struct head *head, const struct member *member, struct signal_notice notice);

#endif
