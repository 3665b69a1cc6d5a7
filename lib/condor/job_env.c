/* Reads and rebuilds the variables that the starter sets. */
#include "condor/job_env.h"

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "condor/slot.h"

static const char SPOOL[] = "_CONDOR_REMOTE_SPOOL_DIR";

/* What describes one slot or host, and must not be taken from the head's. */
static const char LOCAL_VARIABLES[] = "_CONDOR_*|*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|TMPDIR|TMP|"
                                      "TEMP|HOSTNAME|PWD|SSH_*|CONDOR_CONTACT_FILE";

int job_env_read_position(const struct strvec *env, struct job_position *position,
                          struct error *error)
{
    const char *number = env_get_nonempty(env, "_CONDOR_PROCNO");
    const char *count = env_get_nonempty(env, "_CONDOR_NPROCS");
    *position = (struct job_position){.parallel = number != NULL, .node_count = 1};
    if (!number || (text_to_int(count, 1, MAX_NODES, &position->node_count) &&
                    text_to_int(number, 0, position->node_count - 1, &position->number)))
        return 0;
    return error_set(error,
                     "cannot be node %s of %s; a job has from 1 to %d nodes, as _CONDOR_PROCNO and "
                     "_CONDOR_NPROCS say",
                     number, count ? count : "an unknown number", MAX_NODES);
}

const char JOB_ENV_OF_SSH_SESSION[] =
    "_CONDOR_*|SSH_*|HOME|USER|LOGNAME|MAIL|SHELL|TMOUT|TMPDIR|TMP|"
    "TEMP|XDG_*|DISPLAY";

const char JOB_ENV_SANDBOX_IN_SHELL[] = "\"$_CONDOR_SCRATCH_DIR\"";

/* After `condor_submit -i` the list of the job's processes is empty. */
bool job_env_is_ssh_session(const struct strvec *env)
{
    return env_get_nonempty(env, "_CONDOR_JOB_PIDS") && env_get(env, "_CONDOR_SLOT_NAME");
}

const char *job_env_sandbox(const struct strvec *env)
{
    return env_get_nonempty(env, "_CONDOR_SCRATCH_DIR");
}

const char *job_env_chirp_config(const struct strvec *env)
{
    return env_get(env, "_CONDOR_CHIRP_CONFIG");
}

const char *job_env_contact_file(const struct strvec *env)
{
    return env_get_nonempty(env, "CONDOR_CONTACT_FILE");
}

const char *job_env_assigned(const struct strvec *env, const char *tag)
{
    AUTO_FREE char *name = xformat("_CONDOR_Assigned%s", tag);
    return env_get(env, name);
}

const char *job_env_spool(const struct strvec *env, struct error *error)
{
    const char *spool = env_get_nonempty(env, SPOOL);
    if (!spool)
        error_set(error,
                  "%s is not set, so the nodes cannot meet; let htmpirun inherit the job's "
                  "environment",
                  SPOOL);
    return spool;
}

void job_env_set_contact_file(struct strvec *env, const char *path)
{
    env_set(env, "CONDOR_CONTACT_FILE", path);
}

/* The starter's variables for this slot are those of the job's own process here, which is waiting
 * for node 0 to finish. */
static bool find_slot_env(struct strvec *env, const struct strvec *head_env, int number)
{
    AUTO_FREE char *wanted = xformat("%d", number);
    AUTO_STRVEC struct strvec files = {0};
    file_glob(&files, "/proc/[0-9]*/environ");
    for (size_t i = 0; i < files.count && env_get(head_env, SPOOL); i++) {
        AUTO_STRBUF struct strbuf block = {0};
        file_read(files.items[i], MAX_FILE_BYTES, &block, &(struct error){0});
        env_parse_block(env, &block);
        if (text_equal(env_get(env, SPOOL), env_get(head_env, SPOOL)) &&
            text_equal(env_get(env, "_CONDOR_PROCNO"), wanted))
            return true;
        strvec_release(env);
    }
    return false;
}

void job_env_rebuild(struct strvec *env, const struct strvec *head_env,
                     const struct strvec *own_env, int number, const char *sandbox)
{
    AUTO_STRVEC struct strvec here = {0};
    if (!slot_is_job(head_env)) {
        strvec_extend(&here, own_env);
    } else if (!find_slot_env(&here, head_env, number)) {
        slot_name_ads(&here, sandbox);
        env_setf(&here, "_CONDOR_PROCNO", "%d", number);
    }
    strvec_extend(env, head_env);
    env_remove_matching(env, LOCAL_VARIABLES);
    for (size_t i = 0; i < here.count; i++) {
        AUTO_FREE char *name = env_name_of(here.items[i]);
        if (text_matches(name, LOCAL_VARIABLES))
            strvec_push(env, here.items[i]);
    }
}
