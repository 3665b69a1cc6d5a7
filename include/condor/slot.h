/* What HTCondor granted this node, read from the starter's variables and the two ads. */
#ifndef CONDOR_SLOT_H
#define CONDOR_SLOT_H

#include "base/strvec.h"
#include "condor/outputs.h"
#include "gpu/gpu.h"

/* Start it as {0}. */
struct slot {
    char *name;       /* "slot1_2@host" */
    int cluster;      /* ClusterId */
    int proc;         /* ProcId; each `queue` line of a parallel job has its own */
    int cpus;         /* request_cpus, or the slot's Cpus if that is less; 0 if unknown */
    int memory_mb;    /* the slot's Memory, or 0 */
    int requested_mb; /* request_memory where that is a number, or else the same */
    bool has_chirp;   /* want_io_proxy, as in every parallel job */
    bool has_run_before;
    struct gpu_list gpus;   /* with what the machine ad knows of them */
    struct strvec user_env; /* the variables that the job set, as against the starter */
    struct strvec assigned; /* "TAG=id,id" for each machine resource */
    int soft_kill_signal;   /* kill_sig, or 0 */
    int remove_kill_signal; /* remove_kill_sig, or 0 */
    int allowed_seconds;    /* allowed_execute_duration, or 0 */
    bool transfers_files;   /* it runs in its sandbox, from which output is sent back */
    struct outputs outputs;
    char *moved_from; /* the executable that a site's transform replaced, or NULL */
};

/* Whether `env` is that of an HTCondor job. */
bool slot_is_job(const struct strvec *env);

/* Whether a site's transform has moved that job from openmpiscript. */
bool slot_was_moved(const struct strvec *env);

/* Sets the variables that name a sandbox and the ads in it. */
void slot_name_ads(struct strvec *env, const char *sandbox);

/* For a process that has no _CONDOR_PROCNO: finds the job's ads in the working directory or above
 * it, if a container or a wrapper has removed the variables that name them, and sets those again.
 * In a job with WantParallelScheduling it sets a parallel job's variables. It fails in any other
 * job of several nodes, each of which would otherwise run alone. */
int slot_recover_env(struct strvec *env, struct error *error);

/* The schedd makes none for a job with WantParallelScheduling, though the job's ad names one. */
bool slot_lacks_spool(const struct strvec *env);

int slot_read(struct slot *slot, const struct strvec *env, struct error *error);

/* The comma-separated ids of a machine resource, whatever the letter case of `tag`; or NULL. */
const char *slot_assigned(const struct slot *slot, const char *tag);

void slot_release(struct slot *slot);

#endif
