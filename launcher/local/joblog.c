/* A worker takes all lines and attributes that have gathered, and writes them through Chirp. */
#include "local/joblog.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/worker.h"
#include "cli/say.h"
#include "condor/chirp.h"

/* The shadow may be gone already. */
static const double CALL_SECONDS = 1;

/* For an attribute the shadow has to call the schedd. */
static const double ATTRIBUTE_SECONDS = 10;

struct joblog {
    char *chirp_config;
    struct strbuf lines;
    struct strvec assignments;
    struct worker worker;
};

static int write_lines(void *data, struct wire *answer, struct error *error)
{
    const struct joblog *joblog = data;
    (void)answer;
    struct chirp *chirp = chirp_create(joblog->chirp_config, error);
    if (!chirp)
        return 0;
    chirp_set_timeout(chirp, ATTRIBUTE_SECONDS);
    for (size_t i = 0; i < joblog->assignments.count; i++) {
        AUTO_FREE char *name = env_name_of(joblog->assignments.items[i]);
        chirp_set_attribute(chirp, name, env_get(&joblog->assignments, name), error);
    }
    chirp_set_timeout(chirp, CALL_SECONDS);
    if (joblog->lines.length > 0)
        chirp_log(chirp, joblog->lines.data, error);
    return 0;
}

static void write_next(void *data, struct wire *answer, const struct error *error)
{
    struct joblog *joblog = data;
    (void)answer, (void)error;
    if (joblog->lines.length > 0 || joblog->assignments.count > 0)
        worker_start(&joblog->worker);
    strbuf_release(&joblog->lines);
    strvec_release(&joblog->assignments);
}

struct joblog *joblog_create(struct loop *loop, const char *chirp_config)
{
    struct joblog *joblog = xcalloc(1, sizeof *joblog);
    *joblog =
        (struct joblog){xstrdup(chirp_config), .worker = {loop, write_lines, write_next, joblog}};
    return joblog;
}

void joblog_write(struct joblog *joblog, const char *text)
{
    say_into(&joblog->lines, text);
    if (!joblog->worker.running)
        write_next(joblog, NULL, NULL);
}

void joblog_set(struct joblog *joblog, const char *assignment)
{
    strvec_push(&joblog->assignments, assignment);
    if (!joblog->worker.running)
        write_next(joblog, NULL, NULL);
}

bool joblog_is_busy(const struct joblog *joblog)
{
    return joblog && joblog->worker.running;
}

void joblog_destroy(struct joblog *joblog)
{
    if (!joblog)
        return;
    worker_cancel(&joblog->worker);
    strbuf_release(&joblog->lines);
    strvec_release(&joblog->assignments);
    free(joblog->chirp_config);
    free(joblog);
}
