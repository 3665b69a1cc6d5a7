/* An ended step is kept only if the job is to report on it. */
#include "watch/head/job_watch.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/env.h"
#include "watch/head/submit_side.h"
#include "watch/head/usage_files.h"
#include "watch/node/meter.h"

/* The attributes are first set after this long, and then after a tenth of the job's age. */
static const double FIRST_UPDATE_SECONDS = 15;
static const double SHORTEST_UPDATE_PAUSE = 60;
static const double LONGEST_UPDATE_PAUSE = 900;

/* The stacks are in by then, while ranks may take a grace that HTCondor does not wait for. */
static const double EARLY_FILE_SECONDS = 5;

struct asker {
    enum visit visit;
    void (*answer)(void *data, const struct strbuf *text);
    void *data;
};

struct job_watch {
    struct local *local;
    const struct peer *const *peers;
    size_t peer_count;
    double start;
    bool has_started;
    struct step_watch **running;
    size_t running_count;
    struct totals ended;
    struct step_usage *kept;
    size_t kept_count;
    struct strbuf last_stacks; /* of the ended steps */

    struct {
        struct meter *meter;
        struct process *process; /* NULL unless it is running */
        struct account account;
        struct rank_usage usage;
        struct usage_on_node on_node;
    } script;

    struct asker *askers;
    size_t asker_count;
    struct timer wake;

    struct submit_side *submit_side; /* or NULL */
    struct timer update;
    bool is_update_due;
    struct timer early_file;
    bool is_interrupted;

    struct step_order order;
    struct usage_files files;
    void (*failed)(void *data, const struct error *error);
    void *data;
};

/* A job has its slots' CPUs all the time. Elsewhere only those that steps have held count. */
static struct totals add_up(const struct job_watch *watch)
{
    struct totals totals = watch->ended;
    int cpus = 0;
    for (size_t i = 0; i < watch->running_count; i++)
        totals_add_step(&totals, step_watch_usage(watch->running[i]));
    if (watch->script.process)
        totals_add_other(&totals, (double)watch->script.usage.cpu_ms / 1000,
                         &watch->script.on_node);
    for (size_t i = 0; i < watch->peer_count; i++)
        cpus += watch->peers[i]->identity.cpus;
    totals.seconds = watch->has_started ? clock_now() - watch->start : 0;
    if (cpus > 0) {
        totals.cpus = cpus;
        totals.offered_seconds = cpus * totals.seconds;
    }
    return totals;
}

static struct directory_usage read_traffic(const struct job_watch *watch)
{
    const struct file_traffic *traffic = watch->local->files.traffic;
    if (!traffic)
        return (struct directory_usage){0};
    return (struct directory_usage){traffic->calls, traffic->read_bytes, traffic->written_bytes,
                                    traffic->removed_bytes};
}

/* Questions */

static void write_status(const struct job_watch *watch, bool as_json, struct strbuf *text)
{
    AUTO_FREE const struct step_usage **steps =
        xcalloc(watch->running_count, sizeof(struct step_usage *));
    const struct totals totals = add_up(watch);
    for (size_t i = 0; i < watch->running_count; i++)
        steps[i] = step_watch_usage(watch->running[i]);
    (as_json ? usage_write_json
             : usage_write_status)(&(struct usage_report){steps, watch->running_count, &totals,
                                                          .has_failed = true, read_traffic(watch)},
                                   text);
}

static void write_stacks(const struct job_watch *watch, bool of_signal, struct strbuf *text)
{
    for (size_t i = 0; i < watch->running_count; i++)
        step_watch_write_stacks(watch->running[i], of_signal, text);
    if (text->length == 0 && !of_signal)
        strbuf_adds(text, "No step is running.\n");
}

static void answer_all(void *data)
{
    struct job_watch *watch = data;
    for (size_t i = 0; i < watch->running_count; i++)
        if (step_watch_is_asking(watch->running[i]))
            return;
    while (watch->asker_count > 0) {
        const struct asker asker = watch->askers[--watch->asker_count];
        AUTO_STRBUF struct strbuf text = {0};
        if (asker.visit == VISIT_STACKS)
            write_stacks(watch, false, &text);
        else
            write_status(watch, asker.visit == VISIT_STATUS_AS_JSON, &text);
        asker.answer(asker.data, &text);
    }
    if (!watch->is_update_due)
        return;
    const struct totals totals = add_up(watch);
    watch->is_update_due = false;
    submit_side_send(watch->submit_side, &(struct news){&totals});
    timer_start(&watch->update,
                fmin(fmax(totals.seconds / 10, SHORTEST_UPDATE_PAUSE), LONGEST_UPDATE_PAUSE));
}

static void wake(void *data)
{
    timer_start(&((struct job_watch *)data)->wake, 0);
}

void job_watch_ask(struct job_watch *watch, enum visit visit,
                   void (*answer)(void *data, const struct strbuf *text), void *data)
{
    watch->askers = xreallocarray(watch->askers, watch->asker_count + 1, sizeof *watch->askers);
    watch->askers[watch->asker_count++] = (struct asker){visit, answer, data};
    for (size_t i = 0; i < watch->running_count; i++) {
        if (visit == VISIT_STACKS)
            step_watch_ask_stacks(watch->running[i]);
        else
            step_watch_ask_usage(watch->running[i], true);
    }
    wake(watch);
}

void job_watch_forget(struct job_watch *watch, const void *data)
{
    for (size_t i = watch->asker_count; i-- > 0;)
        if (watch->askers[i].data == data)
            watch->askers[i] = watch->askers[--watch->asker_count];
}

static void update(void *data)
{
    struct job_watch *watch = data;
    watch->is_update_due = true;
    for (size_t i = 0; i < watch->running_count; i++)
        step_watch_ask_usage(watch->running[i], false);
    wake(watch);
}

/* Steps */

void job_watch_add_step(struct job_watch *watch, struct step_watch *step, int rank_count)
{
    watch->running =
        xreallocarray(watch->running, watch->running_count + 1, sizeof(struct step_watch *));
    watch->running[watch->running_count++] = step;
    step_watch_on_answers(step, wake, watch);
    step_watch_start(step, rank_count, watch->start);
    for (size_t i = 0; i < watch->asker_count; i++) /* or it would seem not to answer them */
        if (watch->askers[i].visit == VISIT_STACKS)
            step_watch_ask_stacks(step);
}

void job_watch_remove_step(struct job_watch *watch, struct step_watch *step)
{
    struct step_usage *usage = step_watch_usage(step);
    size_t at = 0;
    while (watch->running[at] != step)
        at++;
    watch->running_count--;
    memmove(watch->running + at, watch->running + at + 1,
            (watch->running_count - at) * sizeof(struct step_watch *));
    totals_add_step(&watch->ended, usage);
    if (watch->is_interrupted)
        step_watch_write_stacks(step, true, &watch->last_stacks);
    if (options_want_usage(watch->local->options) && usage->number >= 0) {
        watch->kept = xreallocarray(watch->kept, watch->kept_count + 1, sizeof *usage);
        watch->kept[watch->kept_count++] = *usage;
        *usage = (struct step_usage){0};
    }
    wake(watch);
}

void job_watch_add_script(struct job_watch *watch, struct meter *meter, struct process *script)
{
    watch->script.meter = meter;
    watch->script.process = script;
    watch->script.usage.rank = THE_SCRIPT;
    watch->script.on_node.node = &watch->peers[0]->identity;
    watch->script.account =
        (struct account){&watch->script.usage, &watch->script.on_node.usage, clock_now()};
    if (meter)
        meter_add(meter, script, &watch->script.account);
}

void job_watch_remove_script(struct job_watch *watch, double other_seconds)
{
    if (watch->script.meter) {
        meter_note_end(watch->script.meter, watch->script.process);
        meter_remove(watch->script.meter, watch->script.process);
    }
    totals_add_other(&watch->ended, (double)watch->script.usage.cpu_ms / 1000 + other_seconds,
                     &watch->script.on_node);
    watch->script.process = NULL;
}

/* The end */

static void stop_updates(struct job_watch *watch)
{
    timer_stop(&watch->update);
    watch->is_update_due = false;
}

static void leave_early_file(void *data)
{
    const struct job_watch *watch = data;
    AUTO_STRBUF struct strbuf stacks = {0};
    strbuf_adds(&stacks, strbuf_text(&watch->last_stacks));
    write_stacks(watch, true, &stacks);
    submit_side_send(watch->submit_side, &(struct news){.last_stacks = &stacks});
}

void job_watch_note_interruption(struct job_watch *watch)
{
    if (watch->is_interrupted || !watch->submit_side || !watch->has_started)
        return;
    watch->is_interrupted = true;
    stop_updates(watch);
    timer_start(&watch->early_file, EARLY_FILE_SECONDS);
}

bool job_watch_is_interrupted(const struct job_watch *watch)
{
    return watch->is_interrupted;
}

static int by_number(const void *a, const void *b)
{
    return ((const struct step_usage *)a)->number - ((const struct step_usage *)b)->number;
}

static void make_reports(struct job_watch *watch, const struct totals *totals, int status)
{
    AUTO_FREE const struct step_usage **steps =
        xcalloc(watch->kept_count, sizeof(struct step_usage *));
    const struct usage_report report = {steps, watch->kept_count, totals, status != 0,
                                        read_traffic(watch)};
    struct strbuf text = {0};
    if (watch->kept_count > 0)
        qsort(watch->kept, watch->kept_count, sizeof *watch->kept, by_number);
    for (size_t i = 0; i < watch->kept_count; i++)
        steps[i] = &watch->kept[i];
    if (watch->local->options->usage) {
        usage_write_text(&report, &text);
        writer_write(watch->local->writer, STDERR_FILENO, &text, NULL);
    }
    usage_files_write(&watch->files, &report);
}

void job_watch_report(struct job_watch *watch, int status)
{
    const struct totals totals = add_up(watch);
    stop_updates(watch);
    timer_stop(&watch->early_file);
    if (watch->has_started)
        make_reports(watch, &totals, status);
    if (watch->submit_side)
        submit_side_send(watch->submit_side,
                         &(struct news){&totals, true, status == 0,
                                        watch->is_interrupted ? &watch->last_stacks : NULL});
    watch->has_started = false;
}

static void on_reported(void *data, const struct error *error)
{
    const struct job_watch *watch = data;
    if (error->status)
        watch->failed(watch->data, error);
}

bool job_watch_is_reporting(const struct job_watch *watch)
{
    return watch->files.worker.running;
}

bool job_watch_is_sending(const struct job_watch *watch)
{
    return submit_side_is_busy(watch->submit_side);
}

/* A script may yet make the files' folder. */
int job_watch_start(struct job_watch *watch, struct error *error)
{
    const struct local *local = watch->local;
    watch->order.limits = local->limits;
    if (!local->options->script && usage_files_check(&watch->files, error) < 0)
        return -1;
    watch->start = clock_now();
    watch->has_started = !local->options->dry_run;
    if (watch->submit_side)
        timer_start(&watch->update, FIRST_UPDATE_SECONDS);
    return 0;
}

struct job_watch *job_watch_create(struct local *local, const struct peer *const *peers,
                                   size_t count,
                                   void (*failed)(void *data, const struct error *error),
                                   void *data)
{
    const bool speaks_for_job =
        local_has_chirp(local) && !local->options->dry_run && !env_get(&local->env, "HTMPI_RANK");
    struct job_watch *watch = xcalloc(1, sizeof *watch);
    *watch = (struct job_watch){
        local,
        peers,
        count,
        .wake = {local->loop, answer_all, watch},
        .submit_side = speaks_for_job ? submit_side_create(local) : NULL,
        .update = {local->loop, update, watch},
        .early_file = {local->loop, leave_early_file, watch},
        .files = {local->loop, local->options, &watch->order, on_reported, watch},
        .failed = failed,
        .data = data};
    return watch;
}

void job_watch_destroy(struct job_watch *watch)
{
    timer_stop(&watch->wake);
    timer_stop(&watch->update);
    timer_stop(&watch->early_file);
    usage_files_cancel(&watch->files);
    submit_side_destroy(watch->submit_side);
    for (size_t i = 0; i < watch->kept_count; i++)
        step_usage_release(&watch->kept[i]);
    strbuf_release(&watch->last_stacks);
    free(watch->kept);
    free(watch->running);
    free(watch->askers);
    free(watch);
}
