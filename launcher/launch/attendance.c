/* Nothing tells a parent when a descendant loads a library, so a node looks at one rank after
 * another. MPI_Init alone outlasts the time between two looks. */
#include "launch/attendance.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/proc.h"
#include "launch/mpi_process.h"
#include "mpi/direct.h"

static const double LOOK_SECONDS = 0.005;

/* Looking may take so much processor time at first, and then this share of the step's time. */
static const double ALLOWED_SECONDS = 0.05;
static const double ALLOWED_SHARE = 0.004;

/* A process that could join is not reported if it has the library only for a moment, as ldd has. */
enum { CONFIRMING_LOOKS = 4 };

static void attendee_wire(struct wire *wire, struct attendee *attendee, int rank_count)
{
    wire_range(wire, &attendee->rank, 0, rank_count - 1);
    wire_int(wire, &attendee->programs);
    wire_int(wire, &attendee->protocol);
}

/* Whether `one` tells more than `known` does. */
static bool is_news(enum attendance_event event, struct attendee one, struct attendee known)
{
    if (event == ATTENDANCE_ABSENT)
        return one.programs < known.programs;
    return one.programs > known.programs ||
           (one.programs == known.programs && one.protocol != known.protocol);
}

/* The head's side */

static void fail(const struct attendance_head *head, enum cause cause, int rank,
                 const struct error *error)
{
    head->step->fail(head->step->data, &(struct failure){cause, -1, rank, .error = *error});
}

static void check_protocols(const struct attendance_head *head, struct attendee one)
{
    const struct attendee other = head->foremost[ATTENDANCE_JOINED];
    const bool is_open_mpi = one.protocol == MPI_PROTOCOL_PMIX;
    struct error error;
    error_set(&error,
              "rank %d speaks PMIx, as Open MPI does, but rank %d PMI-1, as MPICH does; have all "
              "ranks load one MPI",
              is_open_mpi ? one.rank : other.rank, is_open_mpi ? other.rank : one.rank);
    if (one.programs == other.programs && one.protocol != other.protocol)
        fail(head, CAUSE_CERTAIN, one.rank, &error);
}

static void check_absence(const struct attendance_head *head)
{
    const struct attendee gone = head->foremost[ATTENDANCE_ABSENT];
    const struct attendee waiting = head->foremost[ATTENDANCE_JOINED];
    struct error error;
    if (!head->has_heard[ATTENDANCE_ABSENT] || gone.programs >= waiting.programs)
        return;
    if (gone.rank == waiting.rank)
        error_set_status(&error, 1,
                         "rank %d exited before its program's MPI_Init; have its "
                         "wrapper wait for the program",
                         gone.rank);
    else
        error_set_status(&error, 1, "rank %d exited without MPI_Init, while rank %d waits for it%s",
                         gone.rank, waiting.rank,
                         gone.programs ? " in a further program; have every rank run each one"
                                       : "; see its output");
    fail(head, CAUSE_RANK_EXIT, gone.rank, &error);
}

bool attendance_receive(struct attendance_head *head, const struct message *message)
{
    enum attendance_event event = ATTENDANCE_JOINED;
    struct attendee one = {0};
    AUTO_FREE char *details = NULL;
    WIRE_ENUM(message->body, &event, ATTENDANCE_LOADED);
    attendee_wire(message->body, &one, head->step->layout->rank_count);
    wire_string(message->body, &details);
    if (!wire_done(message->body) ||
        (head->has_heard[event] && !is_news(event, one, head->foremost[event])))
        return wire_done(message->body);
    if (event == ATTENDANCE_JOINED)
        check_protocols(head, one);
    head->has_heard[event] = true;
    head->foremost[event] = one;
    if (event == ATTENDANCE_LOADED)
        error_set(&head->alone, "rank %d %s", one.rank, details);
    else
        check_absence(head);
    return true;
}

void attendance_judge(const struct attendance_head *head)
{
    if (head->alone.status && !head->has_heard[ATTENDANCE_JOINED] &&
        head->step->failures->count == 0)
        fail(head, CAUSE_CERTAIN, head->foremost[ATTENDANCE_LOADED].rank, &head->alone);
}

/* The nodes' side */

struct attendance_node {
    const struct step_context *step;
    struct ranks *ranks;
    bool sees_joins;
    struct attendee *attendees; /* by index */
    bool has_told[ATTENDANCE_EVENTS];
    struct attendee told[ATTENDANCE_EVENTS];
    struct timer look;
    double start;
    double spent;
    size_t index;  /* of the rank to look at */
    int sightings; /* of an MPI in that rank, in a row */
    struct strvec cleared;
};

static void tell(struct attendance_node *node, enum attendance_event event, size_t index,
                 const char *details)
{
    struct attendee *one = &node->attendees[index];
    one->rank = assignment_rank(&node->step->assignment, index);
    if (node->has_told[event] && !is_news(event, *one, node->told[event]))
        return;
    node->has_told[event] = true;
    node->told[event] = *one;
    if (event != ATTENDANCE_ABSENT)
        timer_stop(&node->look);
    AUTO_WIRE struct wire body = {0};
    AUTO_FREE char *copy = xstrdup(details);
    WIRE_ENUM(&body, &event, ATTENDANCE_LOADED);
    attendee_wire(&body, one, node->step->assignment.job_size);
    wire_string(&body, &copy);
    link_send(node->step->head, MSG_ATTENDANCE, node->step->id, &body);
}

bool attendance_note_join(struct attendance_node *node, size_t index, int protocol, bool waits)
{
    const bool is_first = !node->has_told[ATTENDANCE_JOINED];
    if (waits) {
        node->attendees[index].programs++;
        node->attendees[index].protocol = protocol;
    }
    tell(node, ATTENDANCE_JOINED, index, "");
    return is_first;
}

void attendance_note_end(struct attendance_node *node, size_t index)
{
    tell(node, ATTENDANCE_ABSENT, index, "");
}

bool attendance_has_seen_mpi(const struct attendance_node *node)
{
    return node->has_told[ATTENDANCE_LOADED];
}

static void report_loaded(struct attendance_node *node, const struct mpi_process *process)
{
    const struct step_context *step = node->step;
    const bool is_chosen = step->options.mpi != MPI_KIND_AUTO || !node->sees_joins;
    AUTO_FREE char *details =
        process->can_join
            ? xformat("loaded %s, but no rank has joined the job; give --mpi none if the program "
                      "does not call MPI_Init",
                      process->library)
            : xformat("loaded %s without the variables that lead to its job, so each rank has run "
                      "as a job of one; have its wrapper or container pass on those that begin "
                      "with PMI and OMPI%s",
                      process->library,
                      is_chosen ? ", and let htmpirun choose the MPI and the launch" : "");
    if (node->sees_joins || !process->can_join)
        tell(node, ATTENDANCE_LOADED, node->index, details);
}

static void look(void *data)
{
    struct attendance_node *node = data;
    const struct ranks_state *ranks = ranks_state(node->ranks);
    const double before = proc_own_cpu_seconds();
    AUTO(mpi_process_release) struct mpi_process process = {0};
    if (ranks->done || ranks->stopping)
        return;
    if (!mpi_process_find(&process, ranks_process(node->ranks, node->index), &node->cleared)) {
        node->sightings = 0;
        for (size_t tries = ranks->count; tries > 0; tries--)
            if (process_is_running(
                    ranks_process(node->ranks, node->index = (node->index + 1) % ranks->count)))
                break;
    } else if (!process.can_join || ++node->sightings == CONFIRMING_LOOKS) {
        report_loaded(node, &process);
        return;
    }
    node->spent += proc_own_cpu_seconds() - before;
    const double due = node->start + (node->spent - ALLOWED_SECONDS) / ALLOWED_SHARE;
    timer_start(&node->look, fmax(LOOK_SECONDS, due - clock_now()));
}

struct attendance_node *attendance_create(const struct step_context *step, struct ranks *ranks,
                                          bool sees_joins)
{
    struct attendance_node *node = xcalloc(1, sizeof *node);
    *node = (struct attendance_node){step,
                                     ranks,
                                     sees_joins,
                                     xcalloc(step->assignment.plan.count, sizeof(struct attendee)),
                                     .look = {step->local->loop, look, node},
                                     clock_now()};
    if (step->resources.may_load_any_mpi && step->assignment.job_size > 1 &&
        step->assignment.plan.count > 0)
        timer_start(&node->look, LOOK_SECONDS);
    return node;
}

void attendance_destroy(struct attendance_node *node)
{
    if (!node)
        return;
    timer_stop(&node->look);
    strvec_release(&node->cleared);
    free(node->attendees);
    free(node);
}
