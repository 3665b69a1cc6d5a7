/* The new expressions ask whether a run is the one that was given up, by its start date. So nothing
 * has to be set back when the job runs again. */
#include "condor/gang.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "condor/ad.h"
#include "condor/job_env.h"
#include "condor/outputs.h"
#include "condor/transfer.h"

#define TIE "OtherJobRemoveRequirements"
#define UNTIED "undefined"
#define RETRY "HtmpirunGangRetry"
#define ENDS "HtmpirunGangEnds"
#define COMPLETIONS "NumJobCompletions"
#define GIVEN_UP_MARK ".htmpirun.given-up"
#define IS_GIVEN_UP "JobCurrentStartDate =?= " RETRY ".Run"

static void read_job(struct ad *job, const struct strvec *env)
{
    const char *path = env_get_nonempty(env, "_CONDOR_JOB_AD");
    if (path)
        (void)ad_read(job, path, &(struct error){0});
}

bool gang_is_asked_for(const struct strvec *env)
{
    AUTO_AD struct ad job = {0};
    read_job(&job, env);
    return ad_is_true(&job, "HtmpirunGang");
}

static int count_of(const struct ad *job, const char *name)
{
    int count = 0;
    (void)ad_int(job, name, 0, INT_MAX - 1, &count);
    return count;
}

int gang_count_ends(const struct strvec *env)
{
    AUTO_AD struct ad job = {0};
    read_job(&job, env);
    return count_of(&job, ENDS);
}

/* The shadow counts a completion once it has the job's files, and only then asks the user's policy
 * whether to run it again. */
static bool has_lost_its_end(const struct ad *job)
{
    const struct ad_attribute *tie = ad_find(job, TIE);
    return tie && text_equal(tie->expression, UNTIED) &&
           count_of(job, COMPLETIONS) < count_of(job, ENDS);
}

/* Only the evicted member's files would be saved, and the others would start without them. */
int gang_adopt_env(struct strvec *env, struct error *error)
{
    AUTO_AD struct ad job = {0};
    AUTO(outputs_release) struct outputs outputs = {0};
    int count = 0;
    int number = 0;
    const char *mistake = NULL;
    read_job(&job, env);
    outputs_read(&outputs, &job);
    if (env_get_nonempty(env, "_CONDOR_PROCNO") || ad_is_true(&job, "WantParallelScheduling"))
        mistake = "is for ordinary jobs, and this is a parallel one; leave it out";
    else if (!ad_int(&job, "TotalSubmitProcs", 1, MAX_NODES, &count) ||
             !ad_int(&job, "ProcId", 0, count - 1, &number))
        mistake = "is for the jobs of one `queue N`; submit them to HTCondor, without "
                  "max_materialize or max_idle";
    else if (!ad_is_true(&job, "WantIOProxy"))
        mistake = "needs Chirp; add want_io_proxy = true to the submit file";
    else if (outputs.saves_at_evict)
        mistake = "cannot save its files at an eviction; use checkpoint_exit_code in place of "
                  "when_to_transfer_output = on_exit_or_evict";
    if (mistake)
        return error_set_status(error, STATUS_USAGE, "--gang %s", mistake);
    if (job_env_sandbox(env) && file_exists("%s/" GIVEN_UP_MARK, job_env_sandbox(env)))
        return error_set(error, "the gang has given this run up, and starts again once this job "
                                "has exited; have its script exit when htmpirun fails");
    if (has_lost_its_end(&job))
        return error_set(error,
                         "the gang has ended, but HTCondor runs this member again, so its files "
                         "may be lost; see why in the event log, and submit the gang anew");
    env_setf(env, "_CONDOR_PROCNO", "%d", number);
    env_setf(env, "_CONDOR_NPROCS", "%d", count);
    return 0;
}

/* Two schedds may give one cluster number to jobs of one folder, but hardly in one second. After
 * `condor_submit -spool` each member has a folder of its own, and the first one's is taken. */
char *gang_path(const struct strvec *env, const char *suffix)
{
    AUTO_AD struct ad job = {0};
    int cluster = 0;
    read_job(&job, env);
    (void)ad_int(&job, "ClusterId", 0, INT_MAX, &cluster);
    const struct ad_attribute *date = ad_find(&job, "QDate");
    AUTO_FREE char *folder = ad_string(&job, ad_find(&job, "OrigIwd") ? "OrigIwd" : "Iwd");
    AUTO_FREE char *spool = folder && text_matches(folder, "*/cluster*.proc*.subproc0")
                                ? transfer_spool_of(folder, 0)
                                : NULL;
    return xformat("%s%s.htmpirun.%d.%s.%s", spool ? spool : "", spool ? "/" : "", cluster,
                   date ? date->expression : "0", suffix);
}

/* The schedd applies the attribute whenever a job leaves the queue, also when it has completed. */
enum chirp_result gang_tie_removal(struct chirp *chirp, const struct strvec *env, bool is_tied,
                                   struct error *error)
{
    AUTO_AD struct ad job = {0};
    int cluster = -1;
    read_job(&job, env);
    (void)ad_int(&job, "ClusterId", 0, INT_MAX, &cluster);
    AUTO_FREE char *others = xformat("\"ClusterId == %d\"", cluster);
    const struct ad_attribute *old = ad_find(&job, TIE);
    if (old && !text_equal(old->expression, others) && !text_equal(old->expression, UNTIED))
        return CHIRP_OK;
    return chirp_set_attribute(chirp, TIE, is_tied ? others : UNTIED, error);
}

/* max_retries goes by the completions. Those of runs that were given up are taken off, since each
 * member has another number of them. */
enum chirp_result gang_note_end(struct chirp *chirp, const struct strvec *env, struct error *error)
{
    const int ends = gang_count_ends(env);
    AUTO_FREE char *before = xformat("%d", ends);
    AUTO_FREE char *after = xformat("%d", ends + 1);
    enum chirp_result result = gang_tie_removal(chirp, env, false, error);
    if (result == CHIRP_OK)
        result = chirp_set_attribute(chirp, COMPLETIONS, before, error);
    return result == CHIRP_OK ? chirp_set_attribute(chirp, ENDS, after, error) : result;
}

/* Sets `name` to `start`, followed by what it was in parentheses, unless that has been done. */
static enum chirp_result wrap(struct chirp *chirp, const char *name, const char *start,
                              const char *unset, struct error *error)
{
    AUTO_STRBUF struct strbuf old = {0};
    const enum chirp_result result = chirp_get_attribute(chirp, name, &old, error);
    if ((result != CHIRP_OK && result != CHIRP_MISSING) || strstr(strbuf_text(&old), RETRY))
        return result;
    AUTO_FREE char *expression = xformat("%s (%s)", start, old.length > 0 ? old.data : unset);
    return chirp_set_attribute(chirp, name, expression, error);
}

enum chirp_result gang_requeue(struct chirp *chirp, const struct gang_retry *retry,
                               struct error *error)
{
    static const struct {
        const char *name, *start, *unset;
    } policy[] = {
        {"OnExitRemove", IS_GIVEN_UP " ? false :", "true"},
        {"OnExitHold", IS_GIVEN_UP " ? " RETRY ".Hold != \"\" :", "false"},
        {"OnExitHoldReason", IS_GIVEN_UP " ? " RETRY ".Hold :", "undefined"},
        {"Requirements", "time() >= " RETRY ".NotBefore &&", "true"},
    };
    AUTO_STRBUF struct strbuf run = {0};
    enum chirp_result result = chirp_get_attribute(chirp, "JobCurrentStartDate", &run, error);
    AUTO_FREE char *record = xformat(
        "[Run=%s;Setbacks=%d;NotBefore=%lld;Hold=\"%s\"]", strbuf_text(&run), retry->setbacks,
        (long long)retry->not_before, retry->hold_reason ? retry->hold_reason : "");
    if (result == CHIRP_OK)
        result = chirp_set_attribute(chirp, RETRY, record, error);
    for (size_t i = 0; i < LENGTH(policy) && result == CHIRP_OK; i++)
        result = wrap(chirp, policy[i].name, policy[i].start, policy[i].unset, error);
    return result;
}

/* The mark is a socket, which HTCondor does not send home. */
void gang_mark_given_up(void)
{
    (void)mknod(GIVEN_UP_MARK, S_IFSOCK | S_IRUSR, 0);
}

int gang_count_setbacks(struct chirp *chirp)
{
    AUTO_STRBUF struct strbuf line = {0};
    AUTO_AD struct ad job = {0};
    AUTO_AD struct ad retry = {0};
    struct error ignored;
    strbuf_adds(&line, RETRY " = ");
    if (chirp_get_attribute(chirp, RETRY, &line, &ignored) == CHIRP_OK &&
        ad_parse(&job, RETRY, line.data, line.length, &ignored) == 0)
        ad_nested(&job, RETRY, &retry);
    return count_of(&retry, "Setbacks");
}
