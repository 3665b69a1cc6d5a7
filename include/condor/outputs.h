/* What HTCondor sends home from a node's sandbox when that node's job exits.
 *
 * Every node sends by itself, all to one folder and at the same time, so two different files of one
 * name can arrive mixed. A node that lacks a named output has the whole job run again, without end.
 */
#ifndef CONDOR_OUTPUTS_H
#define CONDOR_OUTPUTS_H

#include "base/wire.h"
#include "condor/ad.h"

/* Patterns for the names that HTCondor keeps for itself at the top of a sandbox. */
#define SANDBOX_OWN_NAMES                                                                          \
    ".job.ad|.machine.ad|.update.ad*|.execution_overlay.ad|.chirp.config|.condor_*|_condor_*|."    \
    "docker_*|.starter.log*|condor_exec.exe"

/* Start it as {0}. */
struct outputs {
    bool is_named; /* by transfer_output_files; otherwise all new and changed files at the top go */
    struct strvec names;            /* without "./" and a final "/" */
    struct strvec checkpoint_names; /* the same, of transfer_checkpoint_files */
    struct strvec inputs;           /* of transfer_input_files, as they were written */
    struct strvec remaps;           /* "NAME=DESTINATION" */
    char *destination;
    struct strvec
        streams; /* "NAME=DESTINATION", for the standard streams that are sent at the end */

    /* These stay out of messages. */
    bool waits_for_all;  /* or else node 0's exit aborts the other nodes' transfers */
    bool saves_at_evict; /* when_to_transfer_output = on_exit_or_evict */
    int checkpoint_code; /* checkpoint_exit_code, or 0 */
    int earlier_count;   /* of the files that the job's earlier runs have sent */
    char *command;
    struct strvec spooled; /* from an earlier run; the default rule sends them even if unchanged */

    /* After `condor_submit -spool`: "ATTRIBUTE=EXPRESSION" that node 0 must set, or else
     * condor_transfer_data fails on a $(Node) in the names of the standard streams. */
    struct strvec spool_repairs;
};

void outputs_read(struct outputs *outputs, const struct ad *job);
void outputs_wire(struct wire *wire, struct outputs *outputs);
void outputs_release(struct outputs *outputs);

/* Whether a new file at `path` would be sent. */
bool outputs_cover(const struct outputs *outputs, const char *path);

/* Whether two nodes send to one folder, by the same kind of rule. */
bool outputs_are_alike(const struct outputs *own, const struct outputs *other);

/* Push the named outputs that `other` lacks, and the names in the sandbox of such inputs. */
void outputs_list_own(const struct outputs *own, const struct outputs *other, struct strvec *names);
void outputs_list_own_inputs(const struct outputs *own, const struct outputs *other,
                             struct strvec *names);

/* Pushes the names in the sandbox of all inputs. */
void outputs_list_inputs(const struct outputs *own, struct strvec *names);

/* Whether one of these inputs ends in a slash, and so brings files whose names the ad does not
 * tell. */
bool outputs_have_contents(const struct strvec *inputs);

/* Pushes the paths that this node sends to another place than `other` would. */
void outputs_list_remapped(const struct outputs *own, const struct outputs *other,
                           struct strvec *paths);

/* Whether this program is the job's `executable`, so that no wrapper script has run before it. */
bool outputs_name_this_program(const struct outputs *outputs);

/* Whether the job is over when this process exits, as against a wrapper script that may go on. */
bool outputs_follow_exit(const struct outputs *outputs);

/* When the job began, in the nanoseconds of file times; or UINT64_MAX. */
uint64_t outputs_start_time(const struct outputs *outputs, const char *sandbox);

/* The same for this run of a job that may have got its streams back from the spool, or goes on in
 * its sandbox; or UINT64_MAX. */
uint64_t outputs_restart_time(const char *sandbox);

/* The rest works on the current directory, which must be the sandbox. */

/* Pushes the names at the top that were delivered before `start`, are not named as inputs, and
 * cannot have come from a checkpoint. */
void outputs_list_contents(const struct outputs *outputs, uint64_t start, struct strvec *names);

/* Has HTCondor pass over a path, whatever is there, and take that for no error. */
void outputs_withhold(const char *path);

/* Moves a name at the top to where HTCondor does not look. */
void outputs_hide(const char *name);

/* Where the job goes on in the same sandbox: undoes the first for the named outputs, and the second
 * for all. */
void outputs_restore(const struct outputs *outputs);

/* As outputs_withhold(), for the streams that go where `other`'s do or, if that is NULL, for the
 * empty ones. */
void outputs_withhold_streams(const struct outputs *own, const struct outputs *other);

/* The same for the named outputs that are missing, which it also pushes. */
void outputs_withhold_missing(const struct outputs *outputs, struct strvec *missing);

/* The same for all results but the streams, of a job that began at `start`. */
void outputs_withhold_all(const struct outputs *outputs, uint64_t start);

/* How many files and folders will be sent, for a job that began at `start`. */
int outputs_count(const struct outputs *outputs, uint64_t start);

#endif
