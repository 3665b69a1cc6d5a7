#include "head/step.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "cli/suggest.h"

/* For a node to report that its ranks are dead, once they have been killed at someone's request. */
enum { SLACK_SECONDS = 5 };

/* So many of the failures that --keep-going tolerates are announced. */
enum { ANNOUNCED_FAILURES = 20 };

const struct member *step_member_of_rank(const struct step *step, int rank)
{
    struct member *const *order = step->head->order;
    size_t low = 0;
    for (size_t high = step->head->member_count; high - low > 1;) {
        const size_t middle = low + (high - low) / 2;
        if (step_part(step, order[middle])->first_rank <= rank)
            low = middle;
        else
            high = middle;
    }
    return order[low];
}

char *step_path(const struct step *step, const char *name)
{
    const char *directory = name[0] == '/' ? NULL : step->order->directory;
    return directory ? xformat("%s/%s", directory, name) : xstrdup(name);
}

static bool hear_failure(struct step *step, const struct member *member, struct wire *body)
{
    struct failure failure = {.node = member->identity.number};
    failure_wire(body, &failure);
    if (!wire_done(body) || !failure.cause || !failure.error.status)
        return false;
    if (step->ending)
        return true;
    if (failure.tolerated && step->tolerated_count++ < ANNOUNCED_FAILURES) {
        AUTO_FREE char *line = xformat("going on, although on node %d (%s) %s", failure.node,
                                       member->identity.host_name, failure.error.text);
        step_say(step, line);
    }
    verdict_record(step->head, &failure);
    return true;
}

static bool hear_done(struct step *step, struct wire *body)
{
    int first_to_succeed = -1;
    wire_range(body, &first_to_succeed, -1, step->layout.rank_count - 1);
    if (step->mpirun.end.first_to_succeed < 0)
        step->mpirun.end.first_to_succeed = first_to_succeed;
    return wire_done(body);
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
        return step_hear_output(step, member, body);
    case MSG_FAILED:
        return hear_failure(step, member, body);
    case MSG_MPIRUN_DONE:
        return step_hear_mpirun(step, body);
    case MSG_DONE:
        return hear_done(step, body);
    default:
        return type == MSG_STARTED || type == MSG_ENDED;
    }
}

/* Returns false if there is a verdict. */
static bool await_all(struct step *step, enum message message, const char *deed)
{
    struct head *head = step->head;
    const double deadline = clock_now() + step->options.start_timeout;
    if (members_await(head, message, deadline, false) && !head->verdict.cause) {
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

static int adopt_mpirun_options(struct step *step, struct error *error)
{
    return options_add_words(&step->options, &step->parts[0].offer.options, error);
}

static bool prepare(struct step *step)
{
    return gather_offers(step) && run_stage(step, adopt_mpirun_options) &&
           run_stage(step, step_count_ranks) && gather_plans(step) &&
           run_stage(step, step_choose_transport) && run_stage(step, step_assign) &&
           await_all(step, MSG_READY, "get ready") && run_stage(step, step_prepare_output) &&
           run_stage(step, step_show_plan);
}

static void run_ranks(struct step *step)
{
    step_launch(step);
    if (!await_all(step, MSG_STARTED, "get its ranks from mpirun"))
        return;
    channel_send(step->head->members[0].channel, MSG_ALL_STARTED, NULL);
    members_await(step->head, MSG_DONE, NEVER, false);
}

/* Waits until every node has said `message`, for `seconds` of time in which the reader of the
 * output is not behind, since the nodes are then waiting for it. An interruption ends that
 * allowance. */
static bool await_in_step_with_reader(struct step *step, enum message message, double seconds)
{
    struct head *head = step->head;
    double deadline = clock_now() + seconds;
    for (size_t i = 0; i < head->member_count; i++) {
        while (member_is_awaited(&head->members[i], message)) {
            const double before = clock_now();
            const bool excused = !sink_is_empty(step->sink) && !head->interrupted;
            if (before >= deadline)
                return false;
            head_step_with(head, step->sink, excused ? NEVER : deadline);
            deadline += excused ? clock_now() - before : 0;
        }
    }
    return true;
}

static void wind_down(struct step *step)
{
    struct head *head = step->head;
    if (head->verdict.cause && !await_in_step_with_reader(step, MSG_DONE, step->options.grace))
        verdict_kill_ranks(head);
    const int patience = head->interrupted ? SLACK_SECONDS : head->options->peer_timeout;
    if (head->verdict.cause)
        await_in_step_with_reader(step, MSG_DONE, patience);
    step_await_mpirun(step);

    step->ending = true;
    members_send(head, MSG_END, NULL);
    members_await(head, MSG_ENDED, clock_now() + patience, true);
    members_drop_silent(head, MSG_ENDED);
    step_conclude(step);
    step_flush_output(step);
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
    free(step->output.job_name);
    strbuf_release(&step->output.withheld);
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
    struct step step = {
        .head = head,
        .number = head->step_count++,
        .order = order,
        .input = streams[STDIN_FILENO],
        .parts = xcalloc(head->member_count, sizeof *step.parts),
        .port_claim = -1,
        .mpirun.end = {.status = -1, .said = MPI_DIAGNOSIS_INIT, .first_to_succeed = -1},
    };
    step_open_output(&step, streams);
    options_init(&step.options);
    suggest_variables(&order->env_changes, &step.warnings);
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
