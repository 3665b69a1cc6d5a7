/* Setting an attribute costs the schedd a transaction, and the event log a line. So while the job
 * runs, the figures are set as one record, to which the attributes refer. At the end they become
 * plain numbers. */
#include "watch/head/submit_side.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/worker.h"
#include "cli/say.h"
#include "condor/chirp.h"

#define RECORD "HtmpirunSoFar"

/* The shadow may be gone already. */
static const double CALL_SECONDS = 3;

enum { OUTPUT_BYTES = 64 << 10 };

struct submit_side {
    const struct local *local;
    const struct news *news;
    bool has_references; /* and the version */
    struct worker worker;
};

static bool set(struct chirp *chirp, const char *name, const char *expression)
{
    return chirp_set_attribute(chirp, name, expression, &(struct error){0}) == CHIRP_OK;
}

static bool set_attributes(const struct submit_side *side, struct chirp *chirp)
{
    static const char *const names[] = {"Ranks", "CpuSeconds", "CpuEfficiency", "PeakMemoryMB"};
    const struct totals *totals = side->news->totals;
    const bool is_last = side->news->is_last;
    AUTO_STRVEC struct strvec values = {0};
    AUTO_STRBUF struct strbuf record = {0};
    strvec_pushf(&values, "%d", totals->ranks);
    strvec_pushf(&values, "%.2f", totals->cpu_seconds);
    strvec_pushf(&values, "%.3f", totals_efficiency(totals));
    strvec_pushf(&values, "%d", to_megabytes(totals->peak_bytes));
    for (size_t i = 0; i < LENGTH(names); i++)
        strbuf_addf(&record, "%c%s=%s", i ? ';' : '[', names[i], values.items[i]);
    strbuf_addc(&record, ']');
    bool is_set =
        (side->has_references || set(chirp, "HtmpirunVersion", "\"" HTMPIRUN_VERSION "\"")) &&
        (is_last || set(chirp, RECORD, record.data));
    for (size_t i = 0; i < LENGTH(names) && is_set && (is_last || !side->has_references); i++) {
        AUTO_FREE char *name = xformat("Htmpirun%s", names[i]);
        AUTO_FREE char *reference = xformat(RECORD ".%s", names[i]);
        is_set = set(chirp, name, is_last ? values.items[i] : reference);
    }
    return is_set;
}

static void add_output(struct strbuf *text, int stream, const char *title)
{
    AUTO_FREE char *path = xformat("/proc/self/fd/%d", stream);
    AUTO_STRBUF struct strbuf end = {0};
    file_read_end(path, OUTPUT_BYTES, &end);
    if (end.length == 0)
        return;
    strbuf_addf(text, "\n== The end of standard %s ==\n", title);
    strbuf_add(text, end.data, end.length);
    if (end.data[end.length - 1] != '\n')
        strbuf_addc(text, '\n');
}

/* A name without a folder leads to the submit folder. */
static void leave_file(const struct submit_side *side, struct chirp *chirp, const char *name)
{
    const struct strbuf *stacks = side->news->last_stacks;
    const time_t now = time(NULL);
    char date[64] = "";
    strftime(date, sizeof date, "%F %T %Z", localtime_r(&now, &(struct tm){0}));
    AUTO_STRBUF struct strbuf text = {0};
    strbuf_addf(&text, "This job was removed, held or evicted at %s.\n\n== Stacks ==\n%s", date,
                stacks->length > 0 ? stacks->data : "No rank was running.\n");
    add_output(&text, STDOUT_FILENO, "output");
    add_output(&text, STDERR_FILENO, "error");
    AUTO_STRBUF struct strbuf line = {0};
    AUTO_FREE char *notice = xformat("the last output and stacks are in %s", name);
    say_into(&line, notice);
    if (chirp_put_file(chirp, name, &text, &(struct error){0}) == CHIRP_OK && side->news->is_last)
        chirp_log(chirp, line.data, &(struct error){0});
}

static int send_news(void *data, struct wire *answer, struct error *error)
{
    const struct submit_side *side = data;
    const struct local *local = side->local;
    struct chirp *chirp = chirp_create(job_env_chirp_config(&local->env), error);
    if (!chirp)
        return -1;
    chirp_set_timeout(chirp, CALL_SECONDS);
    AUTO_FREE char *name =
        local->position.parallel || local->slot.proc == 0
            ? xformat("htmpirun.%d.last", local->slot.cluster)
            : xformat("htmpirun.%d.%d.last", local->slot.cluster, local->slot.proc);
    if (side->news->last_stacks)
        leave_file(side, chirp, name);
    else if (side->news->has_succeeded && local->slot.has_run_before)
        chirp_remove_file(chirp, name, error);
    wire_bool(answer, &(bool){side->news->totals && set_attributes(side, chirp)});
    return 0;
}

static void on_sent(void *data, struct wire *answer, const struct error *error)
{
    struct submit_side *side = data;
    bool has_set = false;
    if (!error->status)
        wire_bool(answer, &has_set);
    side->has_references |= has_set;
}

struct submit_side *submit_side_create(const struct local *local)
{
    struct submit_side *side = xcalloc(1, sizeof *side);
    *side = (struct submit_side){local, .worker = {local->loop, send_news, on_sent, side}};
    return side;
}

void submit_side_send(struct submit_side *side, const struct news *news)
{
    worker_cancel(&side->worker);
    side->news = news;
    worker_start(&side->worker);
}

bool submit_side_is_busy(const struct submit_side *side)
{
    return side && side->worker.running;
}

void submit_side_destroy(struct submit_side *side)
{
    if (side)
        worker_cancel(&side->worker);
    free(side);
}
