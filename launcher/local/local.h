/* This process as a launcher: its slot, its environment, its files and its own output. The head and
 * the node both borrow it, and node 0's process has both. */
#ifndef LOCAL_LOCAL_H
#define LOCAL_LOCAL_H

#include "base/writer.h"
#include "cli/options.h"
#include "condor/job_env.h"
#include "condor/knobs.h"
#include "condor/slot.h"
#include "local/workspace.h"
#include "place/claims.h"
#include "proto/messages.h"

/* Times by which a file's own are judged, in their nanoseconds. One that does not apply is
 * UINT64_MAX. */
struct file_times {
    uint64_t job;       /* as from outputs_start_time(), or else the launcher's start */
    uint64_t setup;     /* when --setup began */
    uint64_t early;     /* what is newer was made by --setup or by a wrapper script */
    uint64_t ready;     /* when the node was set up */
    uint64_t delivered; /* as `job`, but never before the last file from the spool */
};

/* What other nodes have asked of node 0's working directory. Helper processes count it, in memory
 * that they share with the head. */
struct file_traffic {
    _Atomic uint64_t calls;         /* through mounts */
    _Atomic uint64_t read_bytes;    /* sent from node 0 */
    _Atomic uint64_t written_bytes; /* sent to node 0 */
    _Atomic uint64_t removed_bytes; /* in files that other nodes have deleted */
};

/* How the job's nodes come by one working directory. The head sets it before the first step. */
struct file_sharing {
    const char *way;              /* "live", "copy", "end" or "off"; NULL for a single node */
    char *reason;                 /* completes "since ..." */
    bool is_apart;                /* some nodes work in folders of their own */
    struct file_traffic *traffic; /* or NULL */
};

/* Others read these fields. Only the head adds to `env`, before the first step. */
struct local {
    const struct options *options; /* from its own command line */
    struct job_position position;
    struct file_times times;
    struct loop *loop;
    struct writer *writer; /* on standard output and error */
    struct workspace workspace;
    struct identity identity;
    bool in_job;
    bool ends_job;        /* its exit ends this node's job, as no wrapper script goes on */
    bool knows_inputs;    /* `times.job` tells them from what a wrapper script has changed */
    char *sandbox_prefix; /* from a parallel job's sandbox to its own directory, "" or ending in a
                             slash; or NULL */
    int sandbox_fd;       /* since its path may come to lead to node 0's directory; or -1 */
    struct slot slot;
    bool shares_gpus; /* with other jobs, as nobody has assigned it any */

    /* These change once, when --setup is done. */
    struct strvec env;
    struct strvec user_env; /* the part of `env` that the user chose */
    struct rlimits limits;  /* for ranks and scripts */
    char *path_before_setup;

    struct strvec
        moved_variables;       /* for ranks, where they work in another directory than its own */
    struct file_sharing files; /* only on the head */
    struct knobs knobs;
    struct recent_contention contention;
    bool is_set_up;
    struct error setup_error; /* why it can take part in no step */
    bool interrupted;         /* a signal has asked it to stop */
    int stop_signal;          /* the first such */
    enum ending ending;

    struct local_private *private;
};

/* Takes stock of the slot, and starts --setup and the query of HTCondor's knobs. What goes wrong
 * with those is left in `setup_error`, as is `misuse`, so that the head can be told. */
struct local *local_create(const struct options *options, const struct strvec *env,
                           struct job_position position, const struct error *misuse,
                           struct error *error);

/* Ends what --setup has started, and waits until all lines are written. Accepts NULL. */
void local_destroy(struct local *local);

/* Each has one listener, which may be NULL. The first is told when `is_set_up` or `setup_error` has
 * been set. */
void local_on_setup(struct local *local, void (*changed)(void *data), void *data);
void local_on_signal(struct local *local, void (*caught)(void *data, struct signal_notice notice),
                     void *data);

/* For a signal that has reached another of the job's launchers. */
void local_interrupt(struct local *local, int signal);

/* The first reason for the job's end counts. */
void local_note_ending(struct local *local, enum ending ending);

/* From now on Ctrl-Z and its like come to the listener too, and this tells them apart. */
void local_catch_suspension(struct local *local);
bool local_is_suspension(struct signal_notice notice);

/* Runs the loop until HTCondor's knobs are known, or the process is interrupted. */
const struct strvec *local_await_knobs(struct local *local);

/* Before the node joins: another batch system has granted it so many CPUs. That assigns no GPUs,
 * and does not clear /dev/shm after a job. */
void local_take_batch_slots(struct local *local, int slots);

/* Where to listen: in --port-range, or else in the range that the site's firewall has open for
 * HTCondor, once the knobs are known. */
struct port_range local_ports(const struct local *local, const struct options *options);

/* Whether the job may set attributes, and write files on the access point. */
bool local_has_chirp(const struct local *local);

/* Loaded at the first call. */
const struct topology *local_topology(struct local *local, struct error *error);

/* A line of the launcher's own: on standard error; in a parallel job's event log; in both. */
void local_say(const struct local *local, const char *text);
void local_log(const struct local *local, const char *text);
void local_announce(const struct local *local, const char *text);

/* Sets "ATTRIBUTE=EXPRESSION" in a parallel job's ad, in the background. */
void local_set_attribute(const struct local *local, const char *assignment);

#endif
