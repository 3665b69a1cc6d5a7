/* The order of events in a node's step. What may block, a GPU driver or a compiler, runs in a
 * worker. */
#include "node/step.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "base/worker.h"
#include "check/build.h"
#include "launch/method.h"
#include "node/feeder.h"
#include "node/launch_needs.h"
#include "node/prepare.h"
#include "node/resources.h"
#include "node/segments.h"
#include "place/gpu_claims.h"

struct node_step {
    struct step_context context;
    struct ranks *ranks;
    const struct launch_on_node *method;
    void *launch; /* the method's state; NULL until the assignment has come */
    struct command_facts command;
    struct claims claims;
    time_t start;
    struct feeder *feeder; /* or NULL */
    struct worker worker;
    struct message request; /* that is being worked on */
    void (*ended)(void *data, bool has_daemons);
    void *data;
};

static void reply(const struct node_step *step, const struct wire *body)
{
    link_reply(step->context.head, &step->request, body);
}

static void start_work(struct node_step *step, int (*work)(void *, struct wire *, struct error *),
                       void (*done)(void *, struct wire *, const struct error *))
{
    step->worker = (struct worker){step->context.local->loop, work, done, step};
    worker_start(&step->worker);
}

static int survey_devices(void *data, struct wire *answer, struct error *error)
{
    struct step_context *context = &((struct node_step *)data)->context;
    if (resources_survey_devices(context, error) < 0 || features_check(context, error) < 0)
        return -1;
    resources_wire(answer, &context->resources);
    return 0;
}

static void report_resources(void *data, struct wire *answer, const struct error *error)
{
    struct node_step *step = data;
    AUTO_WIRE struct wire body = {0};
    if (error->status) {
        ranks_fail(step->ranks, CAUSE_CERTAIN, error);
        return;
    }
    resources_release(&step->context.resources);
    resources_wire(answer, &step->context.resources);
    resources_wire(&body, &step->context.resources);
    reply(step, &body);
}

static int survey(struct node_step *step, const struct step_order *order, struct error *error)
{
    struct step_context *context = &step->context;
    if (prepare_adopt_order(context, order, error) < 0 ||
        prepare_find_mpi(context, order, &step->command, error) < 0 ||
        launch_needs_read_request(context, &step->command, error) < 0)
        return -1;
    if (context->options.tag_output)
        output_style_tag(&context->resources.output, &context->resources.install);
    prepare_settle_command(context, order, &step->command);
    if (launch_needs_decide(context, &step->command, error) < 0 ||
        resources_survey_cpus(context, error) < 0)
        return -1;
    AUTO_WIRE struct wire body = {0};
    if (resources_may_ask_driver(context))
        start_work(step, survey_devices, report_resources);
    else if (survey_devices(step, &body, error) == 0)
        reply(step, &body);
    else
        return -1;
    return 0;
}

static bool handle_step(void *data, const struct message *message)
{
    struct node_step *step = data;
    AUTO(step_order_release) struct step_order order = {0};
    AUTO_STRVEC struct strvec leader_folders = {0};
    step_order_wire(message->body, &order);
    wire_strvec(message->body, &leader_folders);
    share_wire(message->body, &step->context.share);
    for (size_t i = 0; i < leader_folders.count && i < CHAR_BIT; i++)
        if (workspace_reaches(leader_folders.items[i]))
            step->context.resources.reachable_folders |= 1 << i;
    struct error error = {0};
    step->request = *message;
    if (wire_done(message->body) && survey(step, &order, &error) < 0)
        ranks_fail(step->ranks, CAUSE_CERTAIN, &error);
    return wire_done(message->body);
}

static bool handle_place(void *data, const struct message *message)
{
    struct node_step *step = data;
    AUTO(host_order_release) struct host_order order = {0};
    AUTO(host_plan_release) struct host_plan plan = {0};
    AUTO_WIRE struct wire body = {0};
    struct error error = {0};
    host_order_wire(message->body, &order);
    if (!wire_done(message->body))
        return false;
    step->claims.recent = &step->context.local->contention;
    step->claims.job = order.job;
    step->claims.overlaps = step->context.options.overlap || step->context.share.is_divided;
    if (prepare_place(&step->context, &order, &step->claims, &plan, &error) < 0) {
        ranks_fail(step->ranks, CAUSE_CERTAIN, &error);
        return true;
    }
    host_plan_wire(&body, &plan);
    link_reply(step->context.head, message, &body);
    return true;
}

static int build_check(void *data, struct wire *answer, struct error *error)
{
    const struct step_context *context = &((const struct node_step *)data)->context;
    AUTO_STRVEC struct strvec env = {0};
    AUTO_STRVEC struct strvec argv = {0};
    step_context_compose_env(context, NULL, &env);
    AUTO_FREE char *folder = workspace_build_folder(&context->local->workspace, context->id);
    const int result = check_build(&context->resources.install, &env, folder, &argv, error);
    wire_strvec(answer, &argv);
    return result;
}

static bool runs_ranks(const struct step_context *context)
{
    return !context->options.dry_run && context->assignment.plan.count > 0;
}

/* `built` is the command line of --check, or NULL. */
static void report_ready(void *data, struct wire *built, const struct error *failure)
{
    struct node_step *step = data;
    struct step_context *context = &step->context;
    struct error error = *failure;
    if (!error.status && built)
        wire_strvec(built, &programs_add(&context->options.programs)->argv);
    if (error.status ||
        (runs_ranks(context) && prepare_find_programs(context, &step->command, &error) < 0)) {
        ranks_fail(step->ranks, CAUSE_CERTAIN, &error);
        return;
    }
    AUTO_STRVEC struct strvec notes = {0};
    AUTO_STRVEC struct strvec warnings = {0};
    AUTO_WIRE struct wire body = {0};
    prepare_remarks(context, &step->command, &notes, &warnings);
    wire_strvec(&body, &notes);
    wire_strvec(&body, &warnings);
    reply(step, &body);
}

static int open_input(struct node_step *step, struct error *error)
{
    const struct step_context *context = &step->context;
    int input = -1;
    if (context->assignment.input == INPUT_OWN)
        input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (context->assignment.input == INPUT_PASSED)
        input = channel_take_fd(link_channel(context->head));
    else if (context->assignment.input == INPUT_RELAYED)
        step->feeder = feeder_create(context->local->loop, context->head, &input, error);
    return input;
}

static bool handle_assign(void *data, const struct message *message)
{
    struct node_step *step = data;
    struct step_context *context = &step->context;
    if (!context->resources.grant.mask || step->worker.running || step->request.type != MSG_STEP)
        return false;
    step->request = *message;
    assignment_wire(message->body, &context->assignment);
    if (!wire_done(message->body))
        return false;
    gpu_claims_narrow_grant(&context->resources.grant, &context->assignment.plan);
    step_context_adopt_exports(context);
    step->method = launch_method_of(context->assignment.method).node;
    step->launch = step->method->create(context, step->ranks);
    struct error error = {0};
    ranks_assign(step->ranks, open_input(step, &error));
    const bool is_prepared = !error.status && (context->options.dry_run ||
                                               step->method->prepare(step->launch, &error) == 0);
    if (is_prepared && context->options.check && runs_ranks(context))
        start_work(step, build_check, report_ready);
    else
        report_ready(step, NULL, &error);
    return true;
}

static bool handle_input(void *data, const struct message *message)
{
    const struct node_step *step = data;
    return step->feeder && feeder_handle(step->feeder, message);
}

static bool handle_credit(void *data, const struct message *message)
{
    int bytes = 0;
    wire_range(message->body, &bytes, 0, INT_MAX);
    forwarder_credit(ranks_forwarder(node_step_ranks(data)), bytes);
    return wire_done(message->body);
}

static bool handle_signal(void *data, const struct message *message)
{
    struct signal_notice notice = {0};
    signal_notice_wire(message->body, &notice);
    if (wire_done(message->body))
        node_step_signal(data, notice);
    return wire_done(message->body);
}

/* Gives back all that the step holds, but for its ranks. */
static void release_holdings(struct node_step *step)
{
    worker_cancel(&step->worker);
    step_watcher_stop(step->context.watcher);
    if (step->launch)
        step->method->destroy(step->launch);
    step->launch = NULL;
    feeder_destroy(step->feeder);
    step->feeder = NULL;
    claims_release(&step->claims);
}

static void end(void *data)
{
    struct node_step *step = data;
    release_holdings(step);
    const bool has_daemons = ranks_leave_daemons(step->ranks);
    if (has_daemons) {
        step_watcher_report(step->context.watcher);
        reply(step, NULL);
        step->request = (struct message){0};
    }
    step->ended(step->data, has_daemons);
}

static bool handle_end(void *data, const struct message *message)
{
    struct node_step *step = data;
    worker_cancel(&step->worker);
    step->request = *message;
    if (!step->launch || !step->method->wind_down ||
        !step->method->wind_down(step->launch, end, step))
        end(step);
    return true;
}

bool node_step_handle(struct node_step *step, const struct message *message)
{
    static const struct message_handler own[] = {
        {MSG_STEP, handle_step},     {MSG_PLACE, handle_place},
        {MSG_ASSIGN, handle_assign}, {MSG_INPUT, handle_input},
        {MSG_CREDIT, handle_credit}, {MSG_SIGNAL, handle_signal},
        {MSG_END, handle_end},       {0},
    };
    message_fn *handle = message_find(own, message->type);
    if (handle)
        return handle(step, message);
    if ((handle = message_find(WATCHER_MESSAGES, message->type)))
        return handle(step->context.watcher, message);
    handle = step->launch ? message_find(step->method->messages, message->type) : NULL;
    return handle && handle(step->launch, message);
}

bool node_step_greet(struct node_step *step, struct channel *channel, const struct message *message)
{
    return step->launch && step->method->greet &&
           step->method->greet(step->launch, channel, message);
}

void node_step_signal(const struct node_step *step, struct signal_notice notice)
{
    step_watcher_signal(step->context.watcher, notice);
}

static void pass_signal(void *data, struct signal_notice notice)
{
    ranks_signal(node_step_ranks(data), notice);
}

struct ranks *node_step_ranks(const struct node_step *step)
{
    return step->ranks;
}

struct node_step *node_step_create(const struct step_context *context, struct watcher *watcher,
                                   void (*ended)(void *data, bool has_daemons), void *data)
{
    struct node_step *step = xcalloc(1, sizeof *step);
    *step = (struct node_step){*context, .start = time(NULL), .ended = ended, .data = data};
    options_init(&step->context.options);
    const struct workspace *workspace = &context->local->workspace;
    step->context.folder = workspace_step_folder(workspace->folder, context->id);
    if (text_equal(env_get(&context->local->env, "TMPDIR"), workspace->scratch))
        workspace_make_scratch(workspace); /* a script may have removed it */
    step->context.watcher = step_watcher_create(watcher, &step->context, pass_signal, step);
    step->ranks = ranks_create(&step->context);
    return step;
}

void node_step_destroy(struct node_step *step)
{
    release_holdings(step);
    ranks_destroy(step->ranks);
    step_watcher_destroy(step->context.watcher);
    segments_remove_abandoned(step->start);
    workspace_remove_step(&step->context.local->workspace, step->context.id);
    if (step->request.type == MSG_END)
        reply(step, NULL);
    command_facts_release(&step->command);
    step_context_release(&step->context);
    free(step);
}
