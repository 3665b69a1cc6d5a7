/* A file is the attempt, an error and perhaps an invitation. The first two must keep their form in
 * every version, so that launchers of different versions can tell each other that they are. */
#include "join/spool.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "condor/job_env.h"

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
    return xformat("%s/%s", job_env_spool(spool->env, &(struct error){0}), name);
}

static void notice_wire(struct wire *wire, struct notice *notice)
{
    wire_error(wire, &notice->error);
    if (!notice->error.status)
        invitation_wire(wire, &notice->invitation);
}

enum chirp_result spool_post(struct spool *spool, const char *name, struct notice *notice,
                             struct error *error)
{
    const enum chirp_result result = learn_attempt(spool, error);
    if (result != CHIRP_OK)
        return result;
    AUTO_WIRE struct wire wire = {0};
    AUTO_FREE char *path = path_of(spool, name);
    wire_string(&wire, &spool->attempt);
    notice_wire(&wire, notice);
    return chirp_put_file(spool->chirp, path, &wire.written, error);
}

enum chirp_result spool_fetch(struct spool *spool, const char *name, struct notice *notice,
                              struct error *error)
{
    enum chirp_result result = learn_attempt(spool, error);
    AUTO_STRBUF struct strbuf contents = {0};
    AUTO_FREE char *path = result == CHIRP_OK ? path_of(spool, name) : NULL;
    if (!path || (result = chirp_get_file(spool->chirp, path, &contents, error)) != CHIRP_OK)
        return result;
    struct wire wire = wire_reader(contents.data, contents.length);
    AUTO_FREE char *attempt = NULL;
    wire_string(&wire, &attempt);
    if (!text_equal(attempt, spool->attempt))
        return CHIRP_MISSING;
    notice_wire(&wire, notice);
    if (wire_done(&wire))
        return CHIRP_OK;
    error_set(error,
              "node 0 runs another version of htmpirun; install one version on all hosts, or "
              "transfer it with the job");
    return CHIRP_FAILED;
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
