/* Which failure is a step's outcome, and what is read from mpirun's messages. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "launch/mpirun/diagnose.h"
#include "test/support/assert_text.h"

#define LOST(status)                                                                               \
    {                                                                                              \
        CAUSE_LOST_PEER, status                                                                    \
    }
#define RUNTIME                                                                                    \
    {                                                                                              \
        CAUSE_RUNTIME, 125                                                                         \
    }
#define DAEMON                                                                                     \
    {                                                                                              \
        CAUSE_DAEMON_EXIT, 125                                                                     \
    }
#define EXIT(status)                                                                               \
    {                                                                                              \
        CAUSE_RANK_EXIT, status                                                                    \
    }
#define CERTAIN(status)                                                                            \
    {                                                                                              \
        CAUSE_CERTAIN, status                                                                      \
    }

/* The telling lines of what Open MPI 4.1.6 and 5.0.7 print. */
#define ABORT_4(code)                                                                              \
    "MPI_ABORT was invoked on rank 2 in communicator MPI_COMM_WORLD\nwith errorcode " #code ".\n"
#define ABORT_5(code)                                                                              \
    "MPI_ABORT was invoked on rank 2 in communicator MPI_COMM_WORLD\n  Proc: [[65305,1],2]\n"      \
    "  Errorcode: " #code "\n"
#define MPI_ERROR "*** reported by process [3378577409,2]\n*** MPI_ERRORS_ARE_FATAL (processes in"
#define NO_FINALIZE                                                                                \
    "mpirun has exited due to process rank 2 with PID 0\nimproperly. There are three"
#define LOST_DAEMON "PRTE has lost communication with a remote daemon."

enum { MOST_FAILURES = 3, NONE = -1 };

static const struct row {
    const char *what;
    struct {
        enum cause cause;
        int status;
    } failures[MOST_FAILURES];
    int mpirun_status;
    const char *mpirun_said;
    int first_to_succeed;
    int status;
    const char *text; /* a part of it */
} rows[] = {
    {"success", {{0}}, 0, "", 0, 0, ""},
    {"a plain exit", {EXIT(3), RUNTIME}, NONE, "", NONE, 3, "as reported"},
    {"a plain exit with 14", {EXIT(14), RUNTIME}, NONE, "", 0, 14, "as reported"},
    {"an exit with 14, and its victim",
     {EXIT(14), RUNTIME},
     14,
     MPI_ERROR,
     NONE,
     14,
     "as reported"},
    {"the same, where ob1 gives up", {EXIT(14), RUNTIME}, 255, "", NONE, 14, "as reported"},
    {"a crash, and its victim", {CERTAIN(139), EXIT(1), RUNTIME}, 14, "", NONE, 139, "as reported"},
    {"an exit, and its victim",
     {EXIT(3), EXIT(14), RUNTIME},
     14,
     MPI_ERROR,
     NONE,
     3,
     "as reported"},
    {"the same, where mpirun has echoed the probe",
     {EXIT(3), EXIT(14), RUNTIME},
     NONE,
     MPI_ERROR,
     NONE,
     3,
     "as reported"},
    {"14 alone, where mpirun has echoed the probe",
     {EXIT(14), RUNTIME},
     NONE,
     MPI_ERROR,
     NONE,
     14,
     "as reported"},
    {"an exit seen after its proxy's end", {LOST(3), EXIT(14), RUNTIME}, 14, "", NONE, 3, "as rep"},
    {"MPICH's victim", {EXIT(3), LOST(15), DAEMON}, NONE, "", NONE, 3, "as reported"},
    {"a lost node, and its victim", {CERTAIN(125), EXIT(14)}, NONE, "", NONE, 125, "as reported"},
    {"an abort",
     {EXIT(42), RUNTIME},
     42,
     ABORT_4(42),
     NONE,
     42,
     "rank 2 called MPI_Abort with code 42"},
    {"an abort cut short",
     {RUNTIME, LOST(195), DAEMON},
     42,
     ABORT_5(42),
     NONE,
     42,
     "rank 2 called"},
    {"an abort whose message is lost", {RUNTIME}, 42, "", NONE, 42, "a rank has called MPI_Abort"},
    {"an abort with 14", {EXIT(14), RUNTIME}, 14, ABORT_5(14), NONE, 14, "MPI_Abort with code 14"},
    {"an abort with -1", {RUNTIME}, 255, ABORT_4(-1), NONE, 255, "MPI_Abort with code -1"},
    {"a lone rank's abort with 0", {{0}}, 0, ABORT_5(0), 2, 1, "MPI_Abort with code 0"},
    {"an abort with 256, and its victim", {EXIT(14)}, 14, ABORT_4(256), 2, 1, "with code 256"},
    {"the same, where 256 has stuck",
     {EXIT(14), RUNTIME},
     0,
     ABORT_5(256),
     NONE,
     1,
     "with code 256"},
    {"words that no status bears out", {{0}}, 0, ABORT_4(3), 0, 0, ""},
    {"an MPI error", {RUNTIME}, 6, MPI_ERROR, NONE, 6, "when rank 2 has called"},
    {"an MPI error, and its victim", {RUNTIME, EXIT(14)}, 6, MPI_ERROR, NONE, 6, "when rank 2 has"},
    {"an abort, and its victim", {RUNTIME, EXIT(14)}, 42, ABORT_5(42), NONE, 42, "rank 2 called"},
    {"no MPI_Finalize", {RUNTIME}, 1, NO_FINALIZE, 2, 1, "rank 2 exited without MPI_Finalize"},
    {"no MPI_Finalize, and its victim", {EXIT(14), RUNTIME}, 14, "", 2, 1, "rank 2 exited without"},
    {"mpirun is told to stop", {RUNTIME}, 1, "", 0, 125, "as reported"},
    {"a proxy is killed", {RUNTIME, LOST(205)}, 137, "", NONE, 125, "as reported"},
    {"a proxy is killed, and its victim",
     {RUNTIME, EXIT(14)},
     137,
     MPI_ERROR,
     NONE,
     125,
     "as reported"},
    {"a daemon is lost", {RUNTIME, DAEMON, LOST(195)}, 205, LOST_DAEMON, NONE, 125, "as reported"},
};

/* A rank of MPICH that loses a peer aborts with 15, or with 17 if it waits for several requests. */
static const struct row hydra_rows[] = {
    {"an exit, for which Hydra kills", {EXIT(14), RUNTIME}, 9, "", NONE, 14, "as reported"},
    {"the same, with a victim", {EXIT(14), EXIT(15), RUNTIME}, 9, "", NONE, 14, "as reported"},
    {"an exit whose victim Hydra hears", {EXIT(14), RUNTIME}, 15, "", NONE, 14, "as reported"},
    {"the same, after the proxy's end", {LOST(14), EXIT(17), RUNTIME}, 17, "", NONE, 14, "as rep"},
    {"the same, where the victim crashes",
     {LOST(14), CERTAIN(139), EXIT(141)},
     15,
     "",
     NONE,
     14,
     "as rep"},
    {"an exit with 15", {EXIT(15), RUNTIME}, 9, "", NONE, 15, "as reported"},
    {"a crash, and its victim",
     {CERTAIN(139), EXIT(141), EXIT(15)},
     15,
     "",
     NONE,
     139,
     "as reported"},
    {"no MPI_Finalize, and its victim",
     {CERTAIN(139), RUNTIME},
     15,
     "",
     2,
     1,
     "rank 2 exited without"},
    {"the same, where Hydra kills first",
     {CERTAIN(139), RUNTIME},
     9,
     "",
     2,
     1,
     "rank 2 exited without"},
    {"a crash, for which Hydra kills", {CERTAIN(139), RUNTIME}, 9, "", NONE, 139, "as reported"},
    {"an abort, and its victim",
     {EXIT(42), EXIT(15), RUNTIME},
     42,
     "",
     NONE,
     42,
     "has called MPI_Abort"},
    {"an abort after which the rank runs on",
     {EXIT(3), RUNTIME},
     42,
     "",
     NONE,
     42,
     "has called MPI_Abort"},
    {"an MPI error after which the rank crashes",
     {CERTAIN(139), RUNTIME},
     6,
     "",
     NONE,
     6,
     "MPI error"},
    {"an abort with 15", {RUNTIME}, 15, "", NONE, 15, "a rank has called MPI_Abort"},
    {"an abort with 9", {RUNTIME}, 9, "", NONE, 9, "a rank has called MPI_Abort"},
    {"an abort with 137", {EXIT(15), RUNTIME}, 137, "", NONE, 137, "a rank has called MPI_Abort"},
};

static void check_row(const struct mpi_runtime *runtime, const struct row *row,
                      const size_t order[MOST_FAILURES])
{
    struct failures failures = {0};
    for (size_t i = 0; i < MOST_FAILURES; i++) {
        const enum cause cause = row->failures[order[i]].cause;
        const bool is_of_rank = cause != CAUSE_RUNTIME && cause != CAUSE_DAEMON_EXIT;
        struct failure failure = {cause, .rank = is_of_rank ? 0 : NONE};
        error_set_status(&failure.error, row->failures[order[i]].status, "as reported");
        if (failure.cause)
            failures_add(&failures, &failure);
    }
    struct mpirun_end end = {runtime, row->mpirun_status, MPI_DIAGNOSIS_INIT, row->first_to_succeed,
                             .has_ended_job = true};
    AUTO_STRBUF struct strbuf said = {0};
    strbuf_adds(&said, row->mpirun_said);
    mpi_runtime_openmpi.read_errors(&said, &end.said);

    const struct failure outcome = mpirun_diagnose(&failures, &end);
    failures_release(&failures);
    AUTO_FREE char *got = xformat("%s: %d", row->what, outcome.error.status);
    AUTO_FREE char *expected = xformat("%s: %d", row->what, row->status);
    assert_string_equal(got, expected);
    assert_contains(outcome.error.text, row->text);
}

static void the_outcome_is_the_same_in_whatever_order_the_news_arrives(void **state)
{
    (void)state;
    static const size_t orders[][MOST_FAILURES] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
                                                   {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    for (size_t j = 0; j < LENGTH(orders); j++) {
        for (size_t i = 0; i < LENGTH(rows); i++)
            check_row(&mpi_runtime_openmpi, &rows[i], orders[j]);
        for (size_t i = 0; i < LENGTH(hydra_rows); i++)
            check_row(&mpi_runtime_mpich, &hydra_rows[i], orders[j]);
    }
}

static void among_equals_the_first_wins(void **state)
{
    (void)state;
    const struct row row = {"two exits", {EXIT(14), EXIT(3), EXIT(5)}, NONE, "", NONE, 14, ""};
    check_row(&mpi_runtime_openmpi, &row, (size_t[]){0, 1, 2});
}

/* Rank 2 has exited with 14, and rank 0 has aborted with 14 since rank 2 was gone. */
static void the_rank_that_lost_its_peer_is_not_blamed_though_it_is_heard_first(void **state)
{
    (void)state;
    static const enum cause causes[] = {CAUSE_RANK_EXIT, CAUSE_LOST_PEER};
    const struct mpirun_end end = {
        &mpi_runtime_openmpi, 14, {.aborting_rank = -1, .blamed_rank = 0}, NONE};
    for (size_t i = 0; i < LENGTH(causes); i++) {
        struct failures failures = {0};
        failures_add(&failures, &(struct failure){CAUSE_RANK_EXIT, .rank = 0, .error.status = 14});
        for (int rank = 2; rank < 1000; rank++)
            failures_add(&failures, &(struct failure){causes[i], .rank = rank, .error.status = 14});
        assert_int_equal(mpirun_diagnose(&failures, &end).rank, 2);
        assert_in_range(failures.count, 2, 3);
        failures_release(&failures);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_outcome_is_the_same_in_whatever_order_the_news_arrives),
        cmocka_unit_test(among_equals_the_first_wins),
        cmocka_unit_test(the_rank_that_lost_its_peer_is_not_blamed_though_it_is_heard_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
