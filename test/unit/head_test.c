/* The real head, driven by scripted nodes. Each seed is one job, in a process of its own and on a
 * made-up clock, so a timeout costs no time and a busy machine changes nothing.
 *
 * HEAD_SEEDS=N tries N jobs in each test, beginning with HEAD_FIRST_SEED. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "cli/command_line.h"
#include "cli/say.h"
#include "head/job.h"
#include "proto/link.h"
#include "test/support/dice.h"
#include "test/support/scripted_nodes.h"

enum { DEFAULT_SEEDS = 80, HANG_SECONDS = 25 };

/* The clock. These three take the place of lib/base/clock.c when the test is linked. The loop asks
 * how long it may wait each time that it looks for an event; that takes one tick, and it never
 * waits. */

static const double TICK_SECONDS = 1.0 / 128;
static double now;

double clock_now(void)
{
    return now;
}

void clock_set_back(double seconds)
{
    now -= seconds;
}

int clock_ms_until(double deadline)
{
    (void)deadline;
    now += TICK_SECONDS;
    return 0;
}

/* One job */

struct trial {
    struct scenario scenario;
    int step_count; /* more than one takes a script */
    struct strvec arguments;
    int trace_fd;

    struct loop *loop;
    const struct invitation *invitation;
    struct scripted_nodes *nodes;
    struct channel *caller; /* the next step's client, until it is proven */
    struct link *client;
    int script_input;

    struct scripted_record record;
    int step_statuses[MOST_STEPS + 1];
    int steps_run;
    int status;
};

/* A join method has no data of its own before it is opened. */
static struct trial trial;

/* The script only reads the status with which it is to exit. This process plays the client of each
 * of its steps, one after the other. */
static void call_for_step(void);

static bool on_step_end(void *data, const struct message *reply)
{
    struct error outcome = {0};
    (void)data;
    wire_error(reply->body, &outcome);
    trial.step_statuses[++trial.steps_run] = say_error(&outcome);
    link_destroy(trial.client);
    trial.client = NULL;
    if (trial.steps_run < trial.step_count)
        call_for_step();
    else
        dprintf(trial.script_input, "%d\n", trial.step_statuses[trial.scenario.step]);
    return true;
}

static bool pass_streams(void *data, const struct message *request)
{
    (void)data;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        channel_pass_fd(link_channel(trial.client), fd);
    link_reply(trial.client, request, NULL);
    return request->type == MSG_STREAMS;
}

/* The head takes no step before it has started the script. */
static void call_again(void *data, const char *why)
{
    (void)data;
    (void)why;
    link_destroy(trial.client);
    trial.client = NULL;
    call_for_step();
}

static void ask_for_step(void *data)
{
    static const struct link_handler handler = {pass_streams, call_again};
    AUTO_WIRE struct wire body = {0};
    step_order_wire(&body, &(struct step_order){.from_script = true});
    trial.client = link_create(trial.caller, 0, &handler, data);
    trial.caller = NULL;
    link_ask(trial.client, MSG_RUN_STEP, WHOLE_JOB, &body, on_step_end, data);
}

static void call_for_step(void)
{
    static const struct channel_handler handler = {.proven = ask_for_step};
    trial.caller = channel_create(trial.loop, socket_connect(trial.invitation->socket, 0),
                                  SIDE_CALLER, &trial.invitation->secret);
    channel_set_handler(trial.caller, &handler, NULL);
}

static int open_join(struct join *join, struct error *error)
{
    (void)error;
    join->node_count = (size_t)trial.scenario.node_count;
    join->includes_self = false;
    for (size_t i = 0; i < join->node_count; i++)
        strvec_push(&join->host_names, trial.scenario.hosts[i]);
    return 0;
}

static int invite(struct join *join, const struct invitation *invitation, struct error *error)
{
    (void)error;
    trial.loop = join->local->loop;
    trial.invitation = invitation;
    trial.nodes = scripted_nodes_create(trial.loop, &trial.scenario, invitation, trial.trace_fd,
                                        &trial.record);
    return 0;
}

static void close_join(struct join *join, const struct error *why)
{
    (void)join;
    if (!why && trial.step_count > 1)
        call_for_step();
}

/* Gives a node that is still on its way the time to join, and to be sent home. */
static void linger(struct join *join, int file_count)
{
    (void)file_count;
    loop_run_until(join->local->loop, clock_now() + 2 * LONGEST_DELAY_SECONDS);
}

static int add_script(struct error *error)
{
    static const char text[] = "read -r status; exit \"$status\"\n";
    const int file = memfd_create("script", 0);
    int ends[2];
    if (fd_write_all(file, text, strlen(text)) < 0 || pipe(ends) < 0 ||
        dup2(ends[0], STDIN_FILENO) < 0)
        return error_set(error, "cannot make the script");
    trial.script_input = ends[1];
    strvec_pushf(&trial.arguments, "--script=/proc/%d/fd/%d", getpid(), file);
    return 0;
}

static int run_job(struct error *error)
{
    static const struct join_method method = {
        .open = open_join, .invite = invite, .close = close_join, .linger = linger};
    const struct strvec env = {0};
    AUTO(options_release) struct options options;
    options_init(&options);
    if (trial.step_count == 1)
        strvec_push(&trial.arguments, "program");
    else if (add_script(error) < 0)
        return -1;
    struct local *local = NULL;
    if (command_line_read(&options, DIALECT_OWN, trial.arguments.items, &env, error) < 0 ||
        !(local = local_create(&options, &env, (struct job_position){0}, error, error)))
        return -1;
    struct job *job = job_create(local, &method);
    job_invite(job);
    trial.status = job_run(job, NULL);
    channel_destroy(trial.caller);
    link_destroy(trial.client);
    scripted_nodes_destroy(trial.nodes);
    job_destroy(job);
    local_destroy(local);
    return 0;
}

/* The scenarios */

static bool is_unpredictable(enum fault fault)
{
    return fault == FAULT_GARBLE || fault == FAULT_OUT_OF_TURN;
}

static bool is_harmless(enum fault fault)
{
    return fault == FAULT_NONE || fault == FAULT_MPIRUN_HANGS || fault == FAULT_USER_SIGNAL;
}

static bool stops_ranks(enum fault fault)
{
    return !is_harmless(fault) && fault != FAULT_TOLERATED_EXIT;
}

/* Otherwise a script goes on with its next step. */
static bool ends_job(const struct scenario *scenario)
{
    if (scenario->fault == FAULT_DROP)
        return scenario->moment < AT_SURVEY_REPLY || scenario->moment == AT_END_REPLY;
    return scenario->fault > FAULT_DROP && scenario->fault != FAULT_USER_SIGNAL;
}

static enum moment roll_between(uint64_t *dice, enum moment first, enum moment last)
{
    return (enum moment)((int)first + roll(dice, (int)last - (int)first + 1));
}

/* A lost line is not missed, and a lost MSG_DONE looks like ranks that still run. Nodes whose ranks
 * are stuck withhold that message once the step is stopped. */
static enum moment roll_moment(uint64_t *dice, enum fault fault)
{
    if (fault < FAULT_REFUSAL)
        return AT_NO_MOMENT;
    if (fault == FAULT_REFUSAL)
        return roll_between(dice, AT_SURVEY_REPLY, AT_ASSIGN_REPLY);
    if (fault == FAULT_USER_SIGNAL)
        return roll_between(dice, AT_STARTED, AT_DONE);
    if (fault != FAULT_DROP)
        return roll_between(dice, AT_SETUP_DONE, AT_END_REPLY);
    const enum moment moment = roll_between(dice, AT_JOIN, AT_OUTPUT);
    return moment == AT_OUTPUT ? AT_END_REPLY : moment;
}

static int roll_status(uint64_t *dice, enum fault fault)
{
    switch (fault) {
    case FAULT_RANK_EXITS:
    case FAULT_RANK_ABORTS:
    case FAULT_TOLERATED_EXIT:
        return (const int[]){1, 3, 14, 198, 255}[roll(dice, 5)];
    case FAULT_RANK_CRASHES:
        return STATUS_SIGNAL + SIGSEGV;
    case FAULT_REFUSAL:
        return STATUS_NOT_FOUND;
    case FAULT_FATAL:
        return STATUS_USAGE;
    case FAULT_STOP_SIGNAL:
        return STATUS_SIGNAL + (roll(dice, 2) ? SIGTERM : SIGINT);
    default:
        return is_harmless(fault) ? 0 : STATUS_LAUNCHER;
    }
}

static int leader_of(const struct scenario *scenario, int node)
{
    int leader = 0;
    while (!text_equal(scenario->hosts[leader], scenario->hosts[node]))
        leader++;
    return leader;
}

static struct scenario roll_scenario(uint64_t *dice, enum fault fault, int step_count)
{
    static const enum mpi_kind kinds[] = {MPI_KIND_OPENMPI, MPI_KIND_MPICH, MPI_KIND_NONE};
    const bool is_of_mpirun = fault == FAULT_MPIRUN_KILLED || fault == FAULT_MPIRUN_HANGS;
    const bool needs_mpi =
        is_of_mpirun || fault == FAULT_RANK_ABORTS || fault == FAULT_DAEMON_EXITS;
    struct scenario scenario = {.node_count = 1 + roll(dice, MOST_NODES), .fault = fault};
    for (int i = 0; i < scenario.node_count; i++)
        scenario.hosts[i] = roll(dice, 2) ? "ash" : "birch";
    scenario.mpi = kinds[roll(dice, needs_mpi ? 2 : 3)];
    scenario.step = 1 + roll(dice, step_count);
    scenario.moment = roll_moment(dice, fault);
    scenario.status = roll_status(dice, fault);
    scenario.culprit = is_of_mpirun ? 0 : roll(dice, scenario.node_count);
    if (scenario.moment == AT_PLACE_REPLY)
        scenario.culprit = leader_of(&scenario, scenario.culprit);
    if (scenario.moment == AT_JOIN || scenario.moment == AT_SETUP_DONE)
        scenario.step = 1;
    scenario.has_one_rank = scenario.culprit == 0 && roll(dice, 4) == 0;
    scenario.ranks_run_on = stops_ranks(fault) && !is_unpredictable(fault) &&
                            scenario.moment != AT_END_REPLY && roll(dice, 3) > 0;
    scenario.dice = *dice;
    return scenario;
}

/* Either timeout may be the first to expire. */
static void roll_trial(int seed, enum fault fault)
{
    uint64_t dice = (uint64_t)seed << 8 | fault;
    trial.step_count = 1 + roll(&dice, MOST_STEPS);
    strvec_pushf(&trial.arguments, "--start-timeout=%d", roll(&dice, 2) ? 5 : 20);
    strvec_pushf(&trial.arguments, "--peer-timeout=%d", roll(&dice, 2) ? 6 : 12);
    strvec_pushf(&trial.arguments, "--grace=%d", roll(&dice, 3));
    if (fault == FAULT_TOLERATED_EXIT || (!stops_ranks(fault) && roll(&dice, 4) == 0))
        strvec_push(&trial.arguments, "--keep-going");
    if (is_unpredictable(fault) && roll(&dice, 2))
        strvec_push(&trial.arguments, roll(&dice, 2) ? "--report" : "--json");
    trial.scenario = roll_scenario(&dice, fault, trial.step_count);
    if (trial.scenario.mpi == MPI_KIND_MPICH && strvec_contains(&trial.arguments, "--keep-going"))
        trial.scenario.mpi = MPI_KIND_OPENMPI; /* Hydra cannot */
}

/* The invariants */

/* Whether nothing should keep that step's ranks from running to their end. */
static bool should_complete(int step)
{
    const struct scenario *scenario = &trial.scenario;
    return step < scenario->step || !stops_ranks(scenario->fault) ||
           (step > scenario->step && !ends_job(scenario));
}

static int check_statuses(struct error *error)
{
    const struct scenario *scenario = &trial.scenario;
    if (trial.status != scenario->status)
        return error_set(error, "the status is %d, not %d", trial.status, scenario->status);
    for (int step = 1; trial.step_count > 1 && step <= trial.step_count; step++)
        if (step != scenario->step && should_complete(step) &&
            (step > trial.steps_run || trial.step_statuses[step]))
            return error_set(error, "step %d has not succeeded", step);
    return 0;
}

static int check_blame(const char *said, struct error *error)
{
    const struct scenario *scenario = &trial.scenario;
    if (scenario->fault == FAULT_MPIRUN_HANGS)
        return strstr(said, "mpirun did not exit") ? 0 : error_set(error, "mpirun is not named");
    if (is_harmless(scenario->fault))
        return *said ? error_set(error, "the head has complained") : 0;
    for (int i = 0; i < scenario->node_count; i++) {
        AUTO_FREE char *name = xformat("node %d (%s)", i, scenario->hosts[i]);
        if ((strstr(said, name) != NULL) != (i == scenario->culprit))
            return error_set(error, "%s is %s", name, strstr(said, name) ? "named" : "not named");
    }
    return 0;
}

static int check_output(const char *output, struct error *error)
{
    size_t length = 0;
    for (int step = 1; step <= trial.step_count; step++) {
        for (int rank = 0; rank < trial.record.rank_count; rank++) {
            const int count =
                should_complete(step) ? RANK_LINES : trial.record.lines_sent[step][rank];
            const char *rest = output;
            for (int line = 0; line < count; line++) {
                AUTO_FREE char *text = xformat(RANK_LINE_FORMAT, step, rank, line);
                if (!(rest = strstr(rest, text)))
                    return error_set(error, "missing or out of order: %s", text);
                length += strlen(text);
            }
        }
    }
    return length == strlen(output) ? 0 : error_set(error, "there is more output than was sent");
}

static int check_nodes(struct error *error)
{
    const enum fault fault = trial.scenario.fault;
    for (int i = 0; i < trial.scenario.node_count; i++) {
        const struct node_record *node = &trial.record.nodes[i];
        if (!node->has_left && node->bye_status != trial.status)
            return error_set(error, "node %d was sent home with %d", i, node->bye_status);
        if (node->user_signals != (fault == FAULT_USER_SIGNAL))
            return error_set(error, "node %d got SIGUSR1 %d times", i, node->user_signals);
        if (!ends_job(&trial.scenario) && node->ended_steps != trial.step_count)
            return error_set(error, "node %d has ended %d steps", i, node->ended_steps);
        if (!ends_job(&trial.scenario) && node->uncredited_bytes)
            return error_set(error, "node %d lacks %ld of credit", i, node->uncredited_bytes);
    }
    return 0;
}

/* The caller frees it. */
static char *contents_of(int fd)
{
    AUTO_FREE char *path = xformat("/proc/self/fd/%d", fd);
    struct strbuf contents = {0};
    file_read_start(path, MAX_FILE_BYTES, &contents);
    return strbuf_detach(&contents);
}

static int check_trial(struct error *error)
{
    AUTO_FREE char *output = contents_of(STDOUT_FILENO);
    AUTO_FREE char *said = contents_of(STDERR_FILENO);
    if (trial.scenario.fault && !trial.record.had_fault)
        return error_set(error, "the job ended before its fault");
    if (check_nodes(error) < 0)
        return -1;
    if (is_unpredictable(trial.scenario.fault))
        return 0;
    if (trial.record.violation.status)
        return error_set(error, "%s", trial.record.violation.text);
    if (check_statuses(error) < 0 || check_blame(said, error) < 0)
        return -1;
    return check_output(output, error);
}

/* The seeds */

/* cmocka would catch a crash, and go on with the tests in this process too. */
static int run_trial(int seed, enum fault fault, int log)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    for (size_t i = 0; i < LENGTH(crashes); i++)
        (void)signal(crashes[i], SIG_DFL);
    alarm(HANG_SECONDS);
    roll_trial(seed, fault);
    const struct scenario *scenario = &trial.scenario;
    AUTO_FREE char *arguments = strvec_join(&trial.arguments, " ");
    dprintf(trial.trace_fd,
            "%d nodes, MPI %d, %d steps, %s; fault %d on node %d, step %d, moment %d\n",
            scenario->node_count, scenario->mpi, trial.step_count, arguments, fault,
            scenario->culprit, scenario->step, scenario->moment);
    struct error error = {0};
    if (dup2(memfd_create("output", MFD_CLOEXEC), STDOUT_FILENO) < 0 ||
        dup2(log, STDERR_FILENO) < 0)
        error_set(&error, "cannot redirect the output");
    if (error.status || run_job(&error) < 0 || check_trial(&error) < 0)
        dprintf(log, "wrong: %s\n", error.text);
    return error.status != 0;
}

/* The trace of a job that hangs goes on with pings. */
static void print_contents(int fd)
{
    AUTO_FREE char *text = contents_of(fd);
    (void)fprintf(stderr, "%.40000s\n", text);
}

static void try_seed(int seed, enum fault fault)
{
    AUTO_CLOSE int log = memfd_create("log", MFD_CLOEXEC);
    AUTO_CLOSE int trace = trial.trace_fd = memfd_create("trace", MFD_CLOEXEC);
    (void)fflush(NULL);
    const pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0)
        exit(run_trial(seed, fault, log));
    int wait_status = 0;
    assert_int_equal(waitpid(pid, &wait_status, 0), pid);
    if (wait_status == 0)
        return;
    print_contents(trace);
    print_contents(log);
    fail_msg("seed %d has %s; repeat it with HEAD_FIRST_SEED=%d HEAD_SEEDS=1", seed,
             WTERMSIG(wait_status) == SIGALRM ? "hung"
             : WIFSIGNALED(wait_status)       ? "crashed"
                                              : "failed",
             seed);
}

/* The seeds take turns at the faults from `first` to `last`. */
static void try_faults(enum fault first, enum fault last)
{
    int from = 0;
    int count = DEFAULT_SEEDS;
    text_to_int(getenv("HEAD_FIRST_SEED"), 0, INT32_MAX / 2, &from);
    text_to_int(getenv("HEAD_SEEDS"), 1, INT32_MAX / 2, &count);
    for (int seed = from; seed < from + count; seed++)
        try_seed(seed, (enum fault)((int)first + seed % ((int)last - (int)first + 1)));
}

static void late_reordered_and_stale_messages_change_nothing(void **state)
{
    (void)state;
    try_faults(FAULT_NONE, FAULT_NONE);
}

static void the_failure_that_caused_the_others_is_the_outcome_in_any_order(void **state)
{
    (void)state;
    try_faults(FAULT_RANK_EXITS, FAULT_MPIRUN_KILLED);
}

static void a_tolerated_failure_or_a_hung_mpirun_cuts_no_rank_short(void **state)
{
    (void)state;
    try_faults(FAULT_TOLERATED_EXIT, FAULT_MPIRUN_HANGS);
}

static void a_node_that_cannot_prepare_fails_the_step_with_its_status(void **state)
{
    (void)state;
    try_faults(FAULT_REFUSAL, FAULT_REFUSAL);
}

static void a_dropped_message_gives_125_and_names_its_node(void **state)
{
    (void)state;
    try_faults(FAULT_DROP, FAULT_DROP);
}

static void a_node_that_falls_silent_or_hangs_up_gives_125_and_is_named(void **state)
{
    (void)state;
    try_faults(FAULT_SILENCE, FAULT_HANG_UP);
}

static void nonsense_gives_125_and_names_its_node(void **state)
{
    (void)state;
    try_faults(FAULT_NONSENSE, FAULT_NONSENSE);
}

static void the_job_ends_after_a_garbled_or_untimely_message(void **state)
{
    (void)state;
    try_faults(FAULT_GARBLE, FAULT_OUT_OF_TURN);
}

static void a_fatal_error_or_a_stop_signal_on_a_node_ends_the_job(void **state)
{
    (void)state;
    try_faults(FAULT_FATAL, FAULT_STOP_SIGNAL);
}

static void a_signal_that_several_nodes_report_reaches_each_once(void **state)
{
    (void)state;
    try_faults(FAULT_USER_SIGNAL, FAULT_USER_SIGNAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(late_reordered_and_stale_messages_change_nothing),
        cmocka_unit_test(the_failure_that_caused_the_others_is_the_outcome_in_any_order),
        cmocka_unit_test(a_tolerated_failure_or_a_hung_mpirun_cuts_no_rank_short),
        cmocka_unit_test(a_node_that_cannot_prepare_fails_the_step_with_its_status),
        cmocka_unit_test(a_dropped_message_gives_125_and_names_its_node),
        cmocka_unit_test(a_node_that_falls_silent_or_hangs_up_gives_125_and_is_named),
        cmocka_unit_test(nonsense_gives_125_and_names_its_node),
        cmocka_unit_test(the_job_ends_after_a_garbled_or_untimely_message),
        cmocka_unit_test(a_fatal_error_or_a_stop_signal_on_a_node_ends_the_job),
        cmocka_unit_test(a_signal_that_several_nodes_report_reaches_each_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
