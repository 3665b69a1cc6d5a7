/* A notice is tagged with the attempt. */
#include "join/spool.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "condor/gang.h"
#include "condor/job_env.h"
#include "condor/slot.h"

enum chirp_result spool_connect(struct spool *spool, struct error *error)
{
    if (!spool->chirp)
        spool->chirp = chirp_create(job_env_chirp_config(spool->env), error);
    if (!spool->chirp || !job_env_spool(spool->env, error))
        return CHIRP_FAILED;
    chirp_set_timeout(spool->chirp, spool->call_seconds);
    return CHIRP_OK;
}

/* The start date is set before the shadow starts, and survives a restart of the schedd. Only node
 * 0's ad has it, which is the one that Chirp reads. */
static enum chirp_result learn_attempt(struct spool *spool, struct error *error)
{
    enum chirp_result result = spool_connect(spool, error);
    if (result != CHIRP_OK || spool->attempt)
        return result;
    AUTO_STRBUF struct strbuf date = {0};
    result = chirp_get_attribute(spool->chirp, "JobCurrentStartDate", &date, error);
    if (result == CHIRP_OK)
        spool->attempt = strbuf_detach(&date);
    return result == CHIRP_MISSING ? CHIRP_FAILED : result;
}

static char *path_of(const struct spool *spool, const char *name)
{
    if (slot_lacks_spool(spool->env))
        return gang_path(spool->env, name);
    return xformat("%s/htmpirun.%s", job_env_spool(spool->env, &(struct error){0}), name);
}

enum chirp_result spool_post(struct spool *spool, const char *name, struct notice *notice,
                             struct error *error)
{
    const enum chirp_result result = learn_attempt(spool, error);
    AUTO_FREE char *path = result == CHIRP_OK ? path_of(spool, name) : NULL;
    return path ? notice_post(spool->chirp, path, spool->attempt, notice, error) : result;
}

enum chirp_result spool_fetch(struct spool *spool, const char *name, struct notice *notice,
                              struct error *error)
{
    const enum chirp_result result = learn_attempt(spool, error);
    AUTO_FREE char *path = result == CHIRP_OK ? path_of(spool, name) : NULL;
    return path ? notice_fetch(spool->chirp, path, &spool->attempt, notice, error) : result;
}

void spool_remove(struct spool *spool, const char *name)
{
    struct error ignored;
    AUTO_FREE char *path = spool_connect(spool, &ignored) == CHIRP_OK ? path_of(spool, name) : NULL;
    if (path)
        chirp_remove_file(spool->chirp, path, &ignored);
}

void spool_release(struct spool *spool)
{
    chirp_destroy(spool->chirp);
    free(spool->attempt);
}
