/* A worker takes all lines that have gathered, and writes them through Chirp. */
#include "local/joblog.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/worker.h"
#include "cli/say.h"
#include "condor/chirp.h"

/* The shadow may be gone already. */
static const double CALL_SECONDS = 1;

struct joblog {
    char *chirp_config;
    struct strbuf lines;
    struct worker worker;
};

static int write_lines(void *data, struct wire *answer, struct error *error)
{
    const struct joblog *joblog = data;
    (void)answer;
    struct chirp *chirp = chirp_create(joblog->chirp_config, error);
    if (chirp) {
        chirp_set_timeout(chirp, CALL_SECONDS);
        chirp_log(chirp, joblog->lines.data, error);
    }
    return 0;
}

static void write_next(void *data, struct wire *answer, const struct error *error)
{
    struct joblog *joblog = data;
    (void)answer, (void)error;
    if (joblog->lines.length > 0)
        worker_start(&joblog->worker);
    strbuf_release(&joblog->lines);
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
    free(joblog->chirp_config);
    free(joblog);
}
