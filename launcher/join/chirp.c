#include "join/chirp.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/env.h"
#include "base/text.h"
#include "condor/chirp.h"
#include "local/log.h"

static const char INVITATION_FILE[] = "htmpirun.invitation";
static const char TROUBLE_FILE[] = "htmpirun.trouble";

/* For calls that the job can do without, and that may come when the shadow is gone. */
static const double BRIEF_SECONDS = 1;
static const double PATIENT_SECONDS = 60;

/* Until a wait for the head is put in the event log. */
static const double QUIET_SECONDS = 10;

/* How long the first output transfer may take to begin, and a pause between two may last. */
static const double TRANSFER_BEGIN_SECONDS = 5;
static const double TRANSFER_QUIET_SECONDS = 1;

struct meeting {
    struct node *node;
    struct chirp *chirp;
    char *attempt; /* tells this run of the job from earlier ones, whose files may remain */
    double start;
    int node_count;
    bool invited;
};

/* What either file holds: an error, or else an invitation. */
struct notice {
    char *attempt;
    struct error error;
    struct invitation *invitation;
};

static void notice_wire(struct wire *wire, struct notice *notice)
{
    wire_string(wire, &notice->attempt);
    wire_error(wire, &notice->error);
    if (!notice->error.status && notice->invitation)
        invitation_wire(wire, notice->invitation);
}

struct meeting *meeting_create(struct node *node)
{
    struct meeting *meeting = xcalloc(1, sizeof *meeting);
    *meeting = (struct meeting){.node = node, .start = clock_now(), .node_count = 1};
    return meeting;
}

void meeting_destroy(struct meeting *meeting)
{
    if (!meeting)
        return;
    chirp_destroy(meeting->chirp);
    free(meeting->attempt);
    free(meeting);
}

static bool connect_chirp(struct meeting *meeting, double seconds, struct error *error)
{
    if (!meeting->chirp)
        meeting->chirp = chirp_create(env_get(&meeting->node->env, "_CONDOR_CHIRP_CONFIG"), error);
    if (meeting->chirp)
        chirp_set_timeout(meeting->chirp, seconds);
    return meeting->chirp;
}

/* The start date is set before the shadow starts and survives a restart of the schedd. Only node
 * 0's ad has it, which is the one that Chirp reads. */
static enum chirp_result prepare(struct meeting *meeting, double seconds, struct error *error)
{
    if (!connect_chirp(meeting, seconds, error))
        return CHIRP_FAILED;
    if (meeting->attempt)
        return CHIRP_OK;
    if (!env_get_nonempty(&meeting->node->env, "_CONDOR_REMOTE_SPOOL_DIR")) {
        error_set(error, "_CONDOR_REMOTE_SPOOL_DIR is not set, so the nodes cannot meet; let "
                         "htmpirun inherit the job's environment");
        return CHIRP_FAILED;
    }
    AUTO_STRBUF struct strbuf date = {0};
    const enum chirp_result result =
        chirp_get_attribute(meeting->chirp, "JobCurrentStartDate", &date, error);
    if (result == CHIRP_OK)
        meeting->attempt = strbuf_detach(&date);
    return result == CHIRP_MISSING ? CHIRP_FAILED : result;
}

static char *spool_path(const struct meeting *meeting, const char *name)
{
    return xformat("%s/%s", env_get(&meeting->node->env, "_CONDOR_REMOTE_SPOOL_DIR"), name);
}

static enum chirp_result post(struct meeting *meeting, const char *name, struct notice *notice,
                              double seconds, struct error *error)
{
    const enum chirp_result result = prepare(meeting, seconds, error);
    if (result != CHIRP_OK)
        return result;
    AUTO_WIRE struct wire wire = {0};
    AUTO_FREE char *path = spool_path(meeting, name);
    notice->attempt = meeting->attempt;
    notice_wire(&wire, notice);
    return chirp_put_file(meeting->chirp, path, &wire.written, error);
}

/* A file of another attempt counts as missing. */
static enum chirp_result fetch(struct meeting *meeting, const char *name, struct notice *notice,
                               double seconds, struct error *error)
{
    enum chirp_result result = prepare(meeting, seconds, error);
    if (result != CHIRP_OK)
        return result;
    AUTO_STRBUF struct strbuf contents = {0};
    AUTO_FREE char *path = spool_path(meeting, name);
    result = chirp_get_file(meeting->chirp, path, &contents, error);
    if (result != CHIRP_OK)
        return result;
    struct wire wire = wire_reader(contents.data, contents.length);
    notice_wire(&wire, notice);
    const bool current = wire_done(&wire) && text_equal(notice->attempt, meeting->attempt);
    cleanup_pointer(&notice->attempt);
    notice->attempt = NULL;
    if (!current && notice->invitation)
        invitation_release(notice->invitation);
    return current ? CHIRP_OK : CHIRP_MISSING;
}

/* Nothing in Chirp waits for a file, so nodes poll. A pause is a sixteenth of the wait so far,
 * which bounds both the delay that it adds and the number of calls, and it is never so short that
 * all nodes together ask the one shadow more than a thousand times a second. Returns false once the
 * start has timed out. */
static bool pause_polling(const struct meeting *meeting)
{
    const double waited = clock_now() - meeting->start;
    const double left = meeting->node->options->start_timeout - waited;
    const double pause = fmax(fmin(waited / 16, 2), (meeting->node_count + 1) / 1000.0);
    const double jitter = 0.75 + randombytes_uniform(1000) / 2000.0;
    loop_run_until(meeting->node->loop, clock_now() + fmin(pause * jitter, left));
    return left > 0;
}

int meeting_invite(struct meeting *meeting, struct invitation *invitation, struct error *error)
{
    struct notice notice = {.invitation = invitation};
    enum chirp_result result = CHIRP_BUSY;
    do
        result = post(meeting, INVITATION_FILE, &notice, PATIENT_SECONDS, error);
    while (result == CHIRP_BUSY && pause_polling(meeting));
    meeting->invited = result == CHIRP_OK;
    return meeting->invited ? 0 : -1;
}

void meeting_withdraw(struct meeting *meeting)
{
    AUTO_FREE char *path = spool_path(meeting, INVITATION_FILE);
    if (meeting->invited && connect_chirp(meeting, BRIEF_SECONDS, &(struct error){0}))
        chirp_remove_file(meeting->chirp, path, &(struct error){0});
}

void meeting_cancel(struct meeting *meeting, const struct error *why)
{
    post(meeting, INVITATION_FILE, &(struct notice){.error = *why}, BRIEF_SECONDS,
         &(struct error){0});
}

int meeting_check_trouble(struct meeting *meeting, struct error *error)
{
    struct notice notice = {0};
    if (fetch(meeting, TROUBLE_FILE, &notice, BRIEF_SECONDS, error) != CHIRP_OK)
        return 0;
    *error = notice.error;
    return error->status ? -1 : 0;
}

void meeting_log(struct meeting *meeting, const char *text)
{
    AUTO_FREE char *escaped = text_escape(text);
    AUTO_FREE char *line = xformat("htmpirun: %s", escaped);
    if (connect_chirp(meeting, BRIEF_SECONDS, &(struct error){0}))
        chirp_log(meeting->chirp, line, &(struct error){0});
}

/* The shadow keeps these for all nodes together. Returns false if it does not answer. */
static bool read_transfer_state(struct meeting *meeting, struct strbuf *state)
{
    static const char *const names[] = {"TransferringOutput", "TransferOutFinished",
                                        "TransferOutputStats"};
    struct error error = {0};
    for (size_t i = 0; i < LENGTH(names); i++) {
        AUTO_STRBUF struct strbuf value = {0};
        if (!connect_chirp(meeting, PATIENT_SECONDS, &error) ||
            chirp_get_attribute(meeting->chirp, names[i], &value, &error) > CHIRP_MISSING)
            return false;
        strbuf_addf(state, "%s\n", strbuf_text(&value));
    }
    return true;
}

/* Nothing tells a job that a node is through, so this waits for transfers to begin and then to fall
 * quiet. */
void meeting_await_output(struct meeting *meeting, const bool *interrupted)
{
    const struct node *node = meeting->node;
    const double limit = clock_now() + node->options->start_timeout;
    double deadline = clock_now() + TRANSFER_BEGIN_SECONDS;
    AUTO_FREE char *before = NULL;
    while (!*interrupted && clock_now() < fmin(deadline, limit)) {
        AUTO_STRBUF struct strbuf state = {0};
        if (!read_transfer_state(meeting, &state))
            return;
        const bool idle = text_after(state.data, "\n\n");
        if (text_after(state.data, "true") || (!idle && !text_equal(state.data, before)))
            deadline = clock_now() + TRANSFER_QUIET_SECONDS;
        free(before);
        before = strbuf_detach(&state);
        loop_run_until(node->loop, clock_now() + TRANSFER_QUIET_SECONDS / 8);
    }
}

/* One node speaks for all. */
static void log_for_all(struct meeting *meeting, const char *text)
{
    if (meeting->node->identity.number == 1)
        meeting_log(meeting, text);
}

static int await_invitation(struct meeting *meeting, struct notice *notice, struct error *error)
{
    bool logged = false;
    do {
        const enum chirp_result result =
            fetch(meeting, INVITATION_FILE, notice, PATIENT_SECONDS, error);
        if (result == CHIRP_OK || result == CHIRP_FAILED)
            return result == CHIRP_OK ? 0 : -1;
        if (!logged && clock_now() > meeting->start + QUIET_SECONDS) {
            log_for_all(meeting, "waiting for node 0, which may still be transferring files");
            logged = true;
        }
    } while (pause_polling(meeting));
    return error_set(error,
                     "node 0 did not arrive within %d s; raise --start-timeout if its files "
                     "take longer to transfer",
                     meeting->node->options->start_timeout);
}

static int complain(const struct node *node, struct error *error)
{
    error_set_status(error, error->status, "node %d (%s): %s", node->identity.number,
                     node->identity.host_name, error->text);
    return say_error(error);
}

/* The head closes its door when the job is off, which is then no trouble of this node's. */
static int give_up(struct meeting *meeting, struct error *error)
{
    struct notice notice = {0};
    struct error ignored = {0};
    if (fetch(meeting, INVITATION_FILE, &notice, BRIEF_SECONDS, &ignored) == CHIRP_OK &&
        notice.error.status)
        return notice.error.status;
    complain(meeting->node, error);
    post(meeting, TROUBLE_FILE, &(struct notice){.error = *error}, BRIEF_SECONDS, &ignored);
    return error->status;
}

int meeting_attend(struct meeting *meeting, int node_count)
{
    struct node *node = meeting->node;
    AUTO(invitation_release) struct invitation invitation = {0};
    struct notice notice = {.invitation = &invitation};
    struct error error = {0};
    meeting->node_count = node_count;
    if (await_invitation(meeting, &notice, &error) < 0) {
        log_for_all(meeting, error.text);
        return give_up(meeting, &error);
    }
    if (notice.error.status)
        return notice.error.status;
    if (node_serve(node, &invitation, &error) < 0)
        return give_up(meeting, &error);
    if (node->outcome.text[0]) {
        complain(node, &node->outcome);
        log_for_all(meeting, node->outcome.text);
    }
    return node->outcome.status;
}
