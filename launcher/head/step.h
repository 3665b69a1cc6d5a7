/* One launch on the job's nodes, as the head leads it. step.c has the order of events. */
#ifndef HEAD_STEP_H
#define HEAD_STEP_H

#include "head/job.h"
#include "local/writer.h"
#include "mpi/runtime.h"
#include "report/layout.h"

/* A member's part of the step. */
struct part {
    struct offer offer;
    int first_rank;
    size_t host;
};

/* What the slots of one host have in common. */
struct commons {
    char *folder; /* for shared memory; or NULL */
    bool has_containers;
    bool one_dev_shm;
    bool one_user;
    bool one_pid_namespace;
};

struct step {
    struct head *head;
    int number;
    struct step_order *order;
    struct options options;
    int input; /* for rank 0 of a script's step */
    struct sink *sink;
    struct {
        struct output_style *style; /* NULL until the ranks are counted */
        struct open_line lines[3];  /* by stream */
        bool one_file;              /* both streams are */
        char *job_name;
        double start;
        struct strbuf withheld; /* what mpirun has said since it was probed */
    } output;

    struct part *parts;      /* by node number */
    struct commons *commons; /* by host */
    struct layout layout;
    bool hides_cpus;
    struct strvec exports;
    struct transport transport;
    struct strvec warnings; /* notes that are printed even without --report */
    bool warned_by_node;    /* one is enough, as the others would say much the same */

    const struct mpi_runtime *runtime; /* NULL without an MPI */
    struct mpi_map map;
    const struct member **daemon_nodes; /* by share */
    char *master_address;
    int master_port;
    int port_claim;

    bool ending; /* the MPI's processes are being killed, and would complain of each other */
    int tolerated_count;
    struct {
        bool running;
        int probe_status; /* or 0; see step_outcome.c */
        struct mpirun_end end;
    } mpirun;
};

/* Leaves the outcome in head->verdict. The streams are borrowed. */
void step_run(struct head *head, struct step_order *order, const int streams[3]);

/* Returns false for a message that makes no sense. */
bool step_hear(struct step *step, struct member *member, int type, struct wire *body);

/* step_plan.c and step_show.c. A stage that fails gives an error, or else a verdict. */
int step_count_ranks(struct step *step, struct error *error);
void step_request_plans(struct step *step);
bool step_hear_plan(struct step *step, const struct member *member, struct wire *body);
int step_choose_transport(struct step *step, struct error *error);
int step_show_plan(struct step *step, struct error *error);

/* step_launch.c */
int step_assign(struct step *step, struct error *error);
void step_launch(struct step *step);
bool step_hear_agent(struct step *step, struct wire *body);

/* step_output.c */
void step_open_output(struct step *step, const int streams[3]);
bool step_hear_output(struct step *step, struct member *member, struct wire *body);
int step_prepare_output(struct step *step, struct error *error);
void step_say(struct step *step, const char *text);
void step_flush_output(struct step *step);

/* step_outcome.c */
bool step_hear_mpirun(struct step *step, struct wire *body);
void step_await_mpirun(struct step *step);
void step_conclude(struct step *step);

const struct member *step_member_of_rank(const struct step *step, int rank);

/* A file's name as the user meant it, where the step was called. The caller frees it. */
char *step_path(const struct step *step, const char *name);

static inline struct part *step_part(const struct step *step, const struct member *member)
{
    return &step->parts[member->identity.number];
}

#endif
