#include "step.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"

/* Beyond the grace, for a node to report that its ranks are dead. */
enum { SLACK_SECONDS = 5 };

/* For mpirun to exit after all ranks have succeeded; after it has begun to end the job; and to
 * print what a failed rank has sent through it. */
static const double MPIRUN_FINISH_SECONDS = 30;
static const double MPIRUN_ABORT_SECONDS = 1.5;
static const double MPIRUN_RELAY_SECONDS = 0.05;

/* For a slow reader to take the rest of the output, once the job has been told to stop. */
static const double LAST_WORDS_SECONDS = 1;

static void output_written(void *origin, size_t bytes)
{
    const struct member *member = origin;
    channel_send_int(member->channel, MSG_CREDIT, (int)bytes);
}

/* A closed pipe ends the job as it would end any program: without a word. */
static void output_failed(void *data, int stream, int cause)
{
    const struct step *step = data;
    struct error error = {.status = STATUS_SIGNAL + SIGPIPE};
    if (cause != EPIPE)
        error_set(&error, "cannot write to standard %s: %s; make room for it",
                  stream == STDOUT_FILENO ? "output" : "error", strerror(cause));
    verdict_blame(step->head, cause == EPIPE ? NULL : step->head->members, CAUSE_CERTAIN, &error);
}

static bool hear_output(struct step *step, struct member *member, struct wire *body)
{
    int stream = 0;
    AUTO_STRBUF struct strbuf bytes = {0};
    wire_range(body, &stream, STDOUT_FILENO, STDERR_FILENO);
    wire_strbuf(body, &bytes);
    if (!wire_done(body) || step->ending)
        return wire_done(body);
    if (stream == STDERR_FILENO && bytes.length > 0) {
        step->mid_line = bytes.data[bytes.length - 1] != '\n';
        if (step->runtime)
            step->runtime->read_errors(&bytes, &step->testimony);
        step->abort_came_first |= step->testimony.aborting_rank >= 0 && !step->head->verdict.cause;
    }
    sink_write(step->sink, stream, &bytes, member);
    return true;
}

static bool hear_failure(struct step *step, const struct member *member, struct wire *body)
{
    enum cause cause = CAUSE_NONE;
    struct error error = {0};
    WIRE_ENUM(body, &cause, CAUSE_CERTAIN);
    wire_error(body, &error);
    if (!wire_done(body) || !cause || !error.status)
        return false;
    if (!step->ending)
        verdict_blame(step->head, member, cause, &error);
    return true;
}

static bool hear_ready(struct step *step, const struct member *member, struct wire *body)
{
    AUTO_STRVEC struct strvec notes = {0};
    AUTO_STRVEC struct strvec warnings = {0};
    wire_strvec(body, &notes);
    wire_strvec(body, &warnings);
    strvec_extend(&step_part(step, member)->offer.notes, &notes);
    if (!step->warned_by_node)
        strvec_extend(&step->warnings, &warnings);
    step->warned_by_node |= warnings.count > 0;
    return wire_done(body);
}

static bool hear_mpirun(struct step *step, const struct member *member, struct wire *body)
{
    struct head *head = step->head;
    int wait_status = 0;
    wire_int(body, &wait_status);
    if (step->ending)
        return wire_done(body);
    step->mpirun_running = false;
    const bool started = !members_await(head, MSG_STARTED, 0, true);
    step->mpirun_status = started && WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : -1;
    if (wait_status == 0 && started)
        return wire_done(body);

    AUTO_FREE char *end = child_describe_end(wait_status);
    struct error error;
    error_set(&error, "mpirun %s%s; see any messages above", end,
              started ? "" : " before it had started all ranks");
    verdict_blame(head, member, WIFSIGNALED(wait_status) ? CAUSE_CERTAIN : CAUSE_RUNTIME, &error);
    return wire_done(body);
}

bool step_hear(struct step *step, struct member *member, int type, struct wire *body)
{
    switch (type) {
    case MSG_OFFER:
        if (member_has_said(member, MSG_OFFER))
            return false;
        offer_wire(body, &step_part(step, member)->offer);
        return wire_done(body);
    case MSG_PLAN:
        return !member_has_said(member, MSG_PLAN) && step_hear_plan(step, member, body);
    case MSG_READY:
        return hear_ready(step, member, body);
    case MSG_AGENT:
        return step_hear_agent(step, body);
    case MSG_OUTPUT:
        return hear_output(step, member, body);
    case MSG_FAILED:
        return hear_failure(step, member, body);
    case MSG_MPIRUN_DONE:
        return hear_mpirun(step, member, body);
    default:
        return type == MSG_STARTED || type == MSG_DONE || type == MSG_ENDED;
    }
}

static double start_deadline(const struct step *step)
{
    return clock_now() + step->options.start_timeout;
}

/* Returns false if there is a verdict. */
static bool await_all(struct step *step, enum message message, const char *deed)
{
    struct head *head = step->head;
    if (members_await(head, message, start_deadline(step), false) && !head->verdict.cause) {
        AUTO_FREE char *names = members_name_silent(head, message);
        struct error error;
        error_set(&error,
                  "%s did not %s within %d s; see any messages above, or raise "
                  "--start-timeout",
                  names, deed, step->options.start_timeout);
        verdict_blame(head, NULL, CAUSE_CERTAIN, &error);
    }
    return !head->verdict.cause;
}

static bool gather_offers(struct step *step)
{
    const struct head *head = step->head;
    for (const struct host *host = head->hosts; host < head->hosts + head->host_count; host++) {
        AUTO_WIRE struct wire body = {0};
        step_order_wire(&body, step->order);
        wire_strvec(&body, &head->order[host->first]->identity.shared_folders);
        for (size_t i = 0; i < host->count; i++)
            channel_send(head->order[host->first + i]->channel, MSG_STEP, &body);
    }
    return await_all(step, MSG_OFFER, "report its CPUs and GPUs");
}

static bool gather_plans(struct step *step)
{
    step_request_plans(step);
    return await_all(step, MSG_PLAN, "plan its host");
}

static bool run_stage(struct step *step, int (*stage)(struct step *step, struct error *error))
{
    struct error error = {0};
    if (stage(step, &error) < 0 && !step->head->verdict.cause)
        verdict_blame(step->head, NULL, CAUSE_CERTAIN, &error);
    return !step->head->verdict.cause;
}

static bool prepare(struct step *step)
{
    return gather_offers(step) && run_stage(step, step_count_ranks) && gather_plans(step) &&
           run_stage(step, step_choose_transport) && run_stage(step, step_assign) &&
           await_all(step, MSG_READY, "get ready") && run_stage(step, step_show_plan);
}

static void run_ranks(struct step *step)
{
    step_launch(step);
    if (!await_all(step, MSG_STARTED, "get its ranks from mpirun"))
        return;
    channel_send(step->head->members[0].channel, MSG_ALL_STARTED, NULL);
    members_await(step->head, MSG_DONE, NEVER, false);
}

static void await_mpirun(struct step *step)
{
    struct head *head = step->head;
    const bool started = !members_await(head, MSG_STARTED, 0, true);
    const double start = clock_now();
    while (step->mpirun_running) {
        const enum cause cause = head->verdict.cause;
        const double patience = cause == CAUSE_NONE                  ? MPIRUN_FINISH_SECONDS
                                : cause < CAUSE_RANK_EXIT && started ? MPIRUN_ABORT_SECONDS
                                                                     : MPIRUN_RELAY_SECONDS;
        if (!loop_step(head->loop, start + patience))
            return;
    }
}

static const struct member *member_of_rank(const struct step *step, int rank)
{
    const struct head *head = step->head;
    size_t i = head->member_count - 1;
    while (i > 0 && step_part(step, head->order[i])->first_rank > rank)
        i--;
    return head->order[i];
}

static void overrule(struct step *step, const struct member *member, const struct error *error)
{
    step->head->verdict.time = clock_now();
    verdict_blame(step->head, member, CAUSE_CERTAIN, error);
}

/* MPI_Abort and its like go through mpirun, which ends the job and exits with their code. */
static void weigh_testimony(struct step *step)
{
    const struct verdict *verdict = &step->head->verdict;
    const struct mpi_testimony *testimony = &step->testimony;
    const bool vague = verdict->cause < CAUSE_RANK_EXIT;
    struct error error;
    if (testimony->aborting_rank >= 0 &&
        (vague || (verdict->cause == CAUSE_RANK_EXIT && step->abort_came_first))) {
        const int status = (unsigned char)testimony->abort_code;
        error_set_status(&error, status ? status : 1,
                         "rank %d called MPI_Abort with code %d; see its output",
                         testimony->aborting_rank, testimony->abort_code);
        overrule(step, member_of_rank(step, testimony->aborting_rank), &error);
        return;
    }
    /* mpirun exits with 1 when it is told to stop, too. */
    const bool code_of_program = verdict->cause == CAUSE_RUNTIME && step->mpirun_status > 1 &&
                                 verdict->error.status == STATUS_LAUNCHER && !testimony->blames_daemon;
    if (code_of_program || (verdict->cause && vague && testimony->blames_program)) {
        error_set_status(&error, step->mpirun_status > 0 ? step->mpirun_status : 1,
                         "mpirun ended the job, as it does when a rank calls MPI_Abort, meets an "
                         "MPI error or exits without MPI_Finalize; see the messages above");
        overrule(step, step->head->members, &error);
    }
}

static void flush_output(const struct step *step)
{
    const struct head *head = step->head;
    if (step->mid_line && head->verdict.error.text[0]) {
        struct strbuf newline = {0};
        strbuf_addc(&newline, '\n');
        sink_write(step->sink, STDERR_FILENO, &newline, NULL);
    }
    while (!sink_is_empty(step->sink) && !head->interrupted)
        loop_step(head->loop, NEVER);
    const double deadline = clock_now() + LAST_WORDS_SECONDS;
    while (!sink_is_empty(step->sink) && loop_step(head->loop, deadline))
        continue;
}

static void wind_down(struct step *step)
{
    struct head *head = step->head;
    if (head->verdict.cause)
        members_await(head, MSG_DONE, head->verdict.time + step->options.grace + SLACK_SECONDS,
                      true);
    await_mpirun(step);

    step->ending = true;
    members_send(head, MSG_END, NULL);
    const int patience = head->verdict.cause ? SLACK_SECONDS : head->options->peer_timeout;
    members_await(head, MSG_ENDED, clock_now() + patience, true);
    members_drop_silent(head, MSG_ENDED);
    weigh_testimony(step);
    flush_output(step);
}

static void step_release(struct step *step)
{
    const struct head *head = step->head;
    for (size_t i = 0; i < step->layout.host_count; i++) {
        plan_release(&step->layout.hosts[i].plan);
        free(step->layout.hosts[i].topology);
        free(step->layout.hosts[i].nodes);
    }
    for (size_t i = 0; i < head->member_count; i++)
        offer_release(&step->parts[i].offer);
    free(step->layout.hosts);
    strvec_release(&step->layout.notes);
    free(step->parts);
    free(step->commons);
    mpi_map_release(&step->map);
    free(step->daemon_nodes);
    free(step->master_address);
    fd_close(&step->port_claim);
    strvec_release(&step->exports);
    strvec_release(&step->warnings);
    transport_release(&step->transport);
    sink_destroy(step->sink);
    options_release(&step->options);
}

static int adopt_options(struct step *step, struct error *error)
{
    if (options_add_words(&step->options, &step->head->options->words, error) < 0)
        return -1;
    return options_add_words(&step->options, &step->order->options, error);
}

void step_run(struct head *head, struct step_order *order, const int streams[3])
{
    static const struct sink_handler handler = {output_written, output_failed};
    struct step step = {
        .head = head,
        .order = order,
        .input = streams[STDIN_FILENO],
        .parts = xcalloc(head->member_count, sizeof *step.parts),
        .port_claim = -1,
        .mpirun_status = -1,
        .testimony = {.aborting_rank = -1, .abort_code = -1},
    };
    step.sink = sink_create(head->loop, streams, &handler, &step);
    options_init(&step.options);
    for (size_t i = 0; i < head->member_count; i++)
        head->members[i].heard &= 1U << MSG_JOIN | 1U << MSG_SETTLED;

    head->step = &step;
    if (run_stage(&step, adopt_options)) {
        if (prepare(&step) && !step.options.dry_run)
            run_ranks(&step);
        wind_down(&step);
    }
    head->step = NULL;
    step_release(&step);
}
