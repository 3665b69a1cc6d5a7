/* There are three files.
 *
 * The *invitation* has the secret, while the head gathers. The members have no start date in common
 * by which to know an old one, so the head writes it again every second with a new tag, and a
 * member takes only one that it has seen change. If the gang fails for good, the reason takes its
 * place, tagged with the number of earlier ends, since the user's policy may run the gang again.
 *
 * In the *trouble* file a member says that it cannot reach the head.
 *
 * The *pause* tells all members to give their slots back until some time. Those that were idle obey
 * it as soon as they start, so that the slots go to other jobs. One that has the members held lasts
 * until the first of them is released.
 *
 * The functions that take an `answer` run in a worker. */
#include "join/gang.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "condor/gang.h"
#include "join/meeting.h"

static const double LEAVING_SECONDS = 10; /* for a call, or for the head to answer trouble */

static const uint64_t UNTIL_RELEASE = UINT64_MAX; /* as the end of a pause */

enum {
    BEAT_MILLISECONDS = 1000,
    CONNECT_SECONDS = 10, /* on just any pool, hosts that cannot reach each other are common */
    MOST_SETBACKS = 8,    /* until the members are held */
    FIRST_PAUSE_SECONDS = 120,
    SHORTEST_PAUSE_SECONDS = 10,
    STATUS_INCOMPLETE = EX_TEMPFAIL, /* in a worker's error: the gang may try again */
};

#define AUTO_BOARD __attribute__((cleanup(board_release)))

/* The files, as a worker reaches them. */
struct board {
    struct chirp *chirp;
    char *invitation;
    char *trouble;
    char *pause;
};

struct pause {
    int setbacks; /* with the one that it is for */
    uint64_t end;
};

static int board_open(struct board *board, const struct local *local, double call_seconds,
                      struct error *error)
{
    *board = (struct board){chirp_create(job_env_chirp_config(&local->env), error),
                            gang_path(&local->env, "invitation"), gang_path(&local->env, "trouble"),
                            gang_path(&local->env, "pause")};
    if (board->chirp)
        chirp_set_timeout(board->chirp, call_seconds);
    return board->chirp ? 0 : -1;
}

static void board_release(struct board *board)
{
    chirp_destroy(board->chirp);
    free(board->invitation);
    free(board->trouble);
    free(board->pause);
}

/* Pauses */

static void pause_wire(struct wire *wire, struct pause *pause)
{
    wire_range(wire, &pause->setbacks, 0, INT32_MAX - 1);
    wire_u64(wire, &pause->end);
}

static struct pause fetch_pause(const struct board *board)
{
    AUTO_STRBUF struct strbuf contents = {0};
    struct pause pause = {0};
    chirp_get_file(board->chirp, board->pause, &contents, &(struct error){0});
    struct wire wire = wire_reader(contents.data, contents.length);
    pause_wire(&wire, &pause);
    return wire_done(&wire) ? pause : (struct pause){0};
}

static void post_pause(const struct board *board, struct pause pause)
{
    AUTO_WIRE struct wire wire = {0};
    pause_wire(&wire, &pause);
    chirp_put_file(board->chirp, board->pause, &wire.written, &(struct error){0});
}

/* A member that has obeyed it once goes by the schedd's clock, which has let it start again. */
static bool is_binding(struct pause pause, int own_setbacks)
{
    return pause.setbacks > own_setbacks && (uint64_t)time(NULL) < pause.end;
}

/* Pauses grow. Their lengths differ from gang to gang, so that two which have kept each other from
 * starting come back at different times; but not from member to member. */
static struct pause begin_pause(const struct local *local, const struct board *board, int setbacks)
{
    AUTO_FREE char *seed = xformat("%s %d", board->pause, setbacks);
    unsigned char hash[crypto_generichash_BYTES_MIN];
    crypto_generichash(hash, sizeof hash, (const unsigned char *)seed, strlen(seed), NULL, 0);
    const int mean = MAX(
        MIN(FIRST_PAUSE_SECONDS << (setbacks - 1) % MOST_SETBACKS, local->options->start_timeout),
        SHORTEST_PAUSE_SECONDS);
    struct pause pause = {setbacks, (uint64_t)(time(NULL) + mean / 2 + mean * hash[0] / UINT8_MAX)};
    if (setbacks % MOST_SETBACKS == 0)
        pause.end = UNTIL_RELEASE;
    post_pause(board, pause);
    return pause;
}

/* Returns the number of setbacks whose pauses do not cut this member's wait short. One that starts
 * while others are held waits once in full, since they may just have been released. */
static int begin_wait(const struct board *board)
{
    const int setbacks = gang_count_setbacks(board->chirp);
    const struct pause pause = fetch_pause(board);
    if (pause.end != UNTIL_RELEASE)
        return setbacks;
    if (pause.setbacks == setbacks)
        post_pause(board, (struct pause){setbacks});
    return MAX(pause.setbacks, setbacks);
}

static int check_pause(const struct board *board, int own_setbacks, struct error *error)
{
    return is_binding(fetch_pause(board), own_setbacks)
               ? error_set_status(error, STATUS_INCOMPLETE,
                                  "another member has found the gang incomplete, so it pauses")
               : 0;
}

static struct error note_ending(struct local *local, struct error error)
{
    if (error.status == STATUS_INCOMPLETE) {
        local_note_ending(local, ENDING_INCOMPLETE);
        error.status = STATUS_LAUNCHER;
    }
    return error;
}

/* The head's side */

/* Ends only with a failure. Trouble is tagged with the head's socket, whose name is random. */
static int post_and_watch(void *data, struct wire *answer, struct error *error)
{
    struct meeting *meeting = data;
    AUTO_BOARD struct board board;
    (void)answer;
    if (board_open(&board, meeting->local, PATIENT_SECONDS, error) < 0 ||
        gang_tie_removal(board.chirp, &meeting->local->env, true, error) == CHIRP_FAILED)
        return error_name_node(error, &meeting->local->identity);
    const int setbacks = begin_wait(&board);
    for (long beat = 0; check_pause(&board, setbacks, error) == 0; beat++) {
        AUTO_FREE char *tag = xformat("%ld %s", beat, meeting->notice.invitation.socket);
        struct notice trouble = {0};
        const enum chirp_result result =
            notice_post(board.chirp, board.invitation, tag, &meeting->notice, error);
        if (result != CHIRP_OK && result != CHIRP_BUSY)
            return error_name_node(error, &meeting->local->identity);
        poll(NULL, 0, BEAT_MILLISECONDS);
        if (notice_fetch(board.chirp, board.trouble, &meeting->notice.invitation.socket, &trouble,
                         error) == CHIRP_OK &&
            trouble.error.status) {
            *error = trouble.error;
            break;
        }
    }
    return -1;
}

static void report_failure(void *data, struct wire *answer, const struct error *error)
{
    const struct meeting *meeting = data;
    const struct error plain = note_ending(meeting->local, *error);
    (void)answer;
    meeting->join->failed(meeting->join->data, -1, &plain);
}

static int withdraw(void *data, struct wire *answer, struct error *error)
{
    struct meeting *meeting = data;
    AUTO_BOARD struct board board;
    (void)answer;
    if (board_open(&board, meeting->local, LEAVING_SECONDS, error) < 0)
        return -1;
    AUTO_FREE char *tag = xformat("%d", gang_count_ends(&meeting->local->env));
    if (meeting->notice.error.status)
        notice_post(board.chirp, board.invitation, tag, &meeting->notice, error);
    else
        chirp_remove_file(board.chirp, board.invitation, error);
    chirp_remove_file(board.chirp, board.trouble, error);
    if (meeting->local->ending == ENDING_FINAL)
        chirp_remove_file(board.chirp, board.pause, error);
    return 0;
}

static bool applies(const struct local *local)
{
    return local->options->gang;
}

/* In a run after an end, some members have fetched their input before node 0's results replaced it.
 * So node 0's files count, as after a checkpoint. */
static int open_meeting(struct join *join, struct error *error)
{
    struct meeting *meeting = join->state = xcalloc(1, sizeof *meeting);
    *meeting = (struct meeting){join->local, join, clock_now()};
    join->node_count = (size_t)join->local->position.node_count;
    join->takes_nodes_back = true;
    const bool has_checkpoints = join->local->slot.outputs.checkpoint_code;
    join->head_has_checkpoint = has_checkpoints || gang_count_ends(&join->local->env) > 0;
    if (has_checkpoints && join->local->slot.transfers_files &&
        join->local->options->files == FILES_OFF)
        return error_set_status(error, STATUS_USAGE,
                                "a gang's checkpoint is saved by node 0, so checkpoint_exit_code "
                                "does not go with --files off");
    return 0;
}

static int invite(struct join *join, const struct invitation *invitation, struct error *error)
{
    struct meeting *meeting = join->state;
    (void)error;
    meeting->notice.invitation = *invitation;
    meeting_start(meeting, post_and_watch, report_failure);
    return 0;
}

static void close_meeting(struct join *join, const struct error *why)
{
    struct meeting *meeting = join->state;
    if (why && join->local->ending == ENDING_FINAL)
        meeting->notice.error = *why;
    if (join->node_count > 1)
        meeting_start(meeting, withdraw, NULL);
}

static void linger(struct join *join, int file_count)
{
    (void)file_count; /* each member's job waits for its own transfer */
    meeting_finish(join->state, true);
}

static void release(struct join *join)
{
    worker_cancel(&((struct meeting *)join->state)->worker);
    free(join->state);
}

/* The other members' side */

static bool is_of_earlier_end(const struct local *local, const char *failure_tag)
{
    int ends = 0;
    return text_to_int(failure_tag, 0, INT32_MAX, &ends) && ends < gang_count_ends(&local->env);
}

static int fetch_invitation(void *data, struct wire *answer, struct error *error)
{
    struct meeting *meeting = data;
    AUTO_BOARD struct board board;
    AUTO_FREE char *first_tag = NULL;
    if (board_open(&board, meeting->local, PATIENT_SECONDS, error) < 0 ||
        gang_tie_removal(board.chirp, &meeting->local->env, true, error) == CHIRP_FAILED)
        return -1;
    const int setbacks = begin_wait(&board);
    do {
        AUTO_FREE char *tag = NULL;
        struct notice notice = {0};
        const enum chirp_result result =
            notice_fetch(board.chirp, board.invitation, &tag, &notice, error);
        if (result == CHIRP_FAILED)
            return -1;
        if (notice.error.status && !is_of_earlier_end(meeting->local, tag))
            return error_set_status(error, notice.error.status, "the gang has failed: %s",
                                    notice.error.text);
        if (check_pause(&board, setbacks, error) < 0)
            return -1;
        if (tag && first_tag && !notice.error.status && !text_equal(tag, first_tag)) {
            invitation_wire(answer, &notice.invitation);
            return 0;
        }
        if (!first_tag && result != CHIRP_BUSY)
            first_tag = xstrdup(tag ? tag : "");
        invitation_release(&notice.invitation);
    } while (meeting_pause(meeting));
    return error_set_status(
        error, STATUS_INCOMPLETE,
        "node 0 did not arrive within %d s; the gang needs slots for all of its "
        "jobs at once, and one initialdir",
        meeting->local->options->start_timeout);
}

static int await_invitation(struct local *local, struct invitation *invitation, struct error *error)
{
    struct meeting meeting = {local, .start = clock_now(), .result.status = STATUS_LAUNCHER};
    meeting_start(&meeting, fetch_invitation, meeting_keep_result);
    meeting_finish(&meeting, false);
    *invitation = meeting.notice.invitation;
    *error = note_ending(local, meeting.result);
    return error->status ? -1 : 0;
}

/* It is the head that calls the gang off. One that does not has gone, and may come back. */
static int post_trouble(void *data, struct wire *answer, struct error *error)
{
    struct meeting *meeting = data;
    AUTO_BOARD struct board board;
    (void)answer;
    if (board_open(&board, meeting->local, LEAVING_SECONDS, error) < 0)
        return -1;
    notice_post(board.chirp, board.trouble, meeting->notice.invitation.socket, &meeting->notice,
                error);
    for (const double end = clock_now() + LEAVING_SECONDS; clock_now() < end;) {
        AUTO_FREE char *tag = NULL;
        struct notice current = {0};
        poll(NULL, 0, BEAT_MILLISECONDS / 4);
        notice_fetch(board.chirp, board.invitation, &tag, &current, error);
        if (current.error.status)
            return error_set_status(error, current.error.status, "%s", "");
        invitation_release(&current.invitation);
    }
    chirp_remove_file(board.chirp, board.trouble, error);
    return error_set_status(error, STATUS_INCOMPLETE, "%s", "");
}

static int give_up(struct local *local, const struct invitation *invitation,
                   const struct error *why)
{
    struct meeting meeting = {local, .notice = {*why, *invitation}};
    if (!invitation->socket) {
        local_announce(local, why->text);
        return why->status;
    }
    meeting_start(&meeting, post_trouble, meeting_keep_result);
    meeting_finish(&meeting, true);
    local_say(local, why->text);
    return note_ending(local, meeting.result).status;
}

/* Every member */

/* A head that was killed has left its secret; one that still waits writes it again. The reason for
 * a failure stays, for the members that have yet to start. */
static void remove_secret(const struct board *board)
{
    AUTO_FREE char *tag = NULL;
    struct notice notice = {0};
    struct error ignored;
    if (notice_fetch(board->chirp, board->invitation, &tag, &notice, &ignored) == CHIRP_OK &&
        !notice.error.status)
        chirp_remove_file(board->chirp, board->invitation, &ignored);
    invitation_release(&notice.invitation);
}

/* An eviction is nobody's fault, and so no setback. */
static int requeue(void *data, struct wire *answer, struct error *error)
{
    const struct local *local = ((const struct meeting *)data)->local;
    AUTO_BOARD struct board board;
    (void)answer;
    if (board_open(&board, local, LEAVING_SECONDS, error) < 0)
        return -1;
    struct gang_retry retry = {gang_count_setbacks(board.chirp)};
    AUTO_FREE char *reason = xformat(
        "htmpirun: %d times, the gang did not get or keep slots for all of its %d jobs; see "
        "condor_q -better-analyze, or raise --start-timeout, and release all of them",
        MOST_SETBACKS, local->position.node_count);
    if (local->ending == ENDING_INCOMPLETE) {
        struct pause pause = fetch_pause(&board);
        if (!is_binding(pause, retry.setbacks))
            pause = begin_pause(local, &board, MAX(pause.setbacks, retry.setbacks) + 1);
        const bool is_held = pause.end == UNTIL_RELEASE;
        retry = (struct gang_retry){pause.setbacks, is_held ? 0 : (time_t)pause.end,
                                    is_held ? reason : NULL};
    }
    const enum chirp_result result = gang_requeue(board.chirp, &retry, error);
    remove_secret(&board);
    return result == CHIRP_OK ? 0 : -1;
}

static bool is_writable(const struct board *board, struct error *error)
{
    return chirp_put_file(board->chirp, board->trouble, &(struct strbuf){0}, error) == CHIRP_OK &&
           chirp_remove_file(board->chirp, board->trouble, error) == CHIRP_OK;
}

/* A head that cannot write has told no member why it fails, so it takes them along. */
static int untie(void *data, struct wire *answer, struct error *error)
{
    const struct local *local = ((const struct meeting *)data)->local;
    AUTO_BOARD struct board board;
    (void)answer;
    if (board_open(&board, local, PATIENT_SECONDS, error) < 0 ||
        (local->position.number == 0 && !is_writable(&board, error)))
        return -1;
    return gang_note_end(board.chirp, &local->env, error) == CHIRP_OK ? 0 : -1;
}

/* Results of this attempt could replace the input of the next, for some members and not others. */
static int go_back_to_queue(struct local *local, int status)
{
    struct meeting meeting = {local};
    meeting_start(&meeting, requeue, meeting_keep_result);
    meeting_finish(&meeting, true);
    if (meeting.result.status) {
        AUTO_FREE char *text = xformat("cannot have this job run again (%s); submit the gang anew",
                                       meeting.result.text);
        local_announce(local, text);
        return status ? status : STATUS_LAUNCHER;
    }
    if (local->position.number == 0)
        local_announce(
            local, "the gang gives its slots back, and starts again unless it is held or removed");
    if (fchdir(local->sandbox_fd) < 0)
        return status;
    gang_mark_given_up();
    if (local->slot.transfers_files)
        outputs_withhold_all(&local->slot.outputs, local->times.job);
    return status;
}

/* Each job has a spool of its own, and an eviction could leave one with an older checkpoint than
 * the others. So only the head exits as for a checkpoint. */
static int leave(struct local *local, int status)
{
    if (local->ending != ENDING_FINAL)
        return go_back_to_queue(local, status);
    if (status && status == local->slot.outputs.checkpoint_code)
        return local->position.number == 0 ? status : go_back_to_queue(local, 0);
    struct meeting meeting = {local};
    meeting_start(&meeting, untie, NULL);
    meeting_finish(&meeting, true);
    return status;
}

const struct join_method join_gang = {
    applies,
    open_meeting,
    invite,
    close_meeting,
    linger,
    release,
    await_invitation,
    give_up,
    .leave = leave,
    .connect_seconds = CONNECT_SECONDS,
    .first_hurdle = "get a slot",
};
