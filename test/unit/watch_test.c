/* The parts of watch/ that do no I/O, on made-up jobs, and the memory alarm on a made-up /sys. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "inspect/function_name.h"
#include "watch/head/stack_text.h"
#include "watch/node/account.h"
#include "watch/node/calls.h"
#include "watch/node/memory_alarm.h"

enum { NODES = 10, RANKS_PER_NODE = 100, RANKS = NODES * RANKS_PER_NODE };

#define MB(count) ((uint64_t)(count) << 20)

static char host[] = "host";
static struct identity identities[NODES];

/* Each rank has been busy for all of 100 s, with 100 MB. */
static struct step_usage make_step(void)
{
    struct step_usage step = {.program = xstrdup("solver"),
                              RANKS,
                              .seconds = 100,
                              .nodes = xcalloc(NODES, sizeof *step.nodes),
                              NODES};
    for (int n = 0; n < NODES; n++) {
        struct rank_usage *ranks = xcalloc(RANKS_PER_NODE, sizeof *ranks);
        identities[n] =
            (struct identity){n, .host_name = host, .cpus = RANKS_PER_NODE, .memory_mb = 12800};
        for (int i = 0; i < RANKS_PER_NODE; i++)
            ranks[i] = (struct rank_usage){
                n * RANKS_PER_NODE + i, 1, RANK_RUNS, 100, 100000, MB(100), MB(100)};
        step.nodes[n] = (struct usage_on_node){
            &identities[n],
            {RANKS_PER_NODE, MB(10000), MB(10000), MB(10000), ranks, RANKS_PER_NODE}};
    }
    return step;
}

static struct rank_usage *rank_of(const struct step_usage *step, int rank)
{
    return &step->nodes[rank / RANKS_PER_NODE].usage.ranks[rank % RANKS_PER_NODE];
}

static char *report_on(const struct step_usage *step, bool has_failed,
                       void (*write)(const struct usage_report *report, struct strbuf *out))
{
    struct totals job = {step->seconds};
    struct strbuf text = {0};
    totals_add_step(&job, step);
    write(&(struct usage_report){&step, 1, &job, has_failed}, &text);
    return strbuf_detach(&text);
}

static void assert_has(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("no \"%s\" in:\n%s", part, text);
}

static size_t count_lines(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += *text == '\n';
    return count;
}

static void a_sound_job_gets_no_advice_and_has_no_outliers(void **state)
{
    (void)state;
    AUTO(step_usage_release) struct step_usage step = make_step();
    AUTO_FREE char *text = report_on(&step, false, usage_write_text);
    assert_string_equal(
        text, "Step 0 (solver): 1000 ranks, 1:40 on 1000 CPUs, CPU time 27:46:40, efficiency 100%, "
              "peak memory 10000 of 12800 MB on node 0\n"
              "  CPU time of a rank: 1:40 to 1:40, median 1:40\n"
              "  Peak memory of a rank: 100 MB to 100 MB, median 100 MB\n"
              "Job: 1:40 on 1000 CPUs, CPU time 27:46:40, efficiency 100%, peak memory 10000 of "
              "12800 MB on node 0\n");
}

static void reports_on_a_thousand_ranks_name_the_outliers_and_stay_short(void **state)
{
    (void)state;
    AUTO(step_usage_release) struct step_usage step = make_step();
    for (int rank = 1; rank < RANKS; rank += 3)
        rank_of(&step, rank)->cpu_ms = 1000;
    rank_of(&step, 777)->bytes = rank_of(&step, 777)->peak_bytes = MB(900);
    rank_of(&step, 555)->cpu_percent = 0;
    AUTO_FREE char *text = report_on(&step, false, usage_write_text);
    AUTO_FREE char *status = report_on(&step, false, usage_write_status);
    assert_has(text,
               "far less for ranks 1,4,7,10,13,16,19,22,25,28,31,34,37,40,43,46,49 and 316 more\n");
    assert_has(text, "far more for rank 777\n");
    assert_has(status, "    777  running  100%      1:40    900 MB");
    assert_has(status, "    555  running    0%");
    assert_in_range(count_lines(text), 4, 6);
    assert_in_range(count_lines(status), 14, 16);
}

static void advice_fits_the_cause_and_lowers_nothing_after_a_failure(void **state)
{
    (void)state;
    AUTO(step_usage_release) struct step_usage step = make_step();
    for (int rank = 0; rank < RANKS; rank++)
        rank_of(&step, rank)->cpu_ms = 10000;
    for (int n = 0; n < NODES; n++)
        step.nodes[n].usage.slot_peak_bytes = MB(1000);
    AUTO_FREE char *idle = report_on(&step, false, usage_write_text);
    AUTO_FREE char *failed = report_on(&step, true, usage_write_text);
    assert_has(idle,
               "Advice: On average 100.0 of the job's 1000 CPUs were busy; lower request_cpus");
    assert_has(idle, "Advice: Lower request_memory from 12800 to 1408.\n");
    assert_null(strstr(failed, "Advice"));
    step.status = 1;
    AUTO_FREE char *hidden_by_script = report_on(&step, false, usage_write_text);
    assert_null(strstr(hidden_by_script, "Advice"));
    step.status = 0;

    for (int rank = 0; rank < RANKS; rank++)
        rank_of(&step, rank)->cpu_ms = rank == 5 ? 99000 : 1;
    AUTO_FREE char *alone = report_on(&step, false, usage_write_text);
    assert_has(alone, "Advice: Rank 5 did 99% of the work");
    assert_null(strstr(alone, "request_cpus"));

    for (int rank = 0; rank < RANKS; rank++)
        *rank_of(&step, rank) = (struct rank_usage){rank, 4, .cpu_ms = 100000};
    for (int n = 0; n < NODES; n++)
        step.nodes[n].usage.cpus *= 4;
    AUTO_FREE char *serial = report_on(&step, false, usage_write_text);
    assert_has(serial, "Advice: No rank kept more than one of its 4 CPUs busy");
}

static char *report_on_directory(double seconds, struct directory_usage directory,
                                 void (*write)(const struct usage_report *report,
                                               struct strbuf *out))
{
    struct strbuf text = {0};
    write(&(struct usage_report){.job = &(struct totals){seconds}, .directory = directory}, &text);
    return strbuf_detach(&text);
}

static void the_directorys_traffic_is_shown_if_there_was_any(void **state)
{
    (void)state;
    const struct directory_usage live = {5000000000, MB(3), MB(2), MB(1) / 2};
    const struct directory_usage copied = {.written_bytes = MB(2)};
    const struct directory_usage none = {0};
    AUTO_FREE char *text = report_on_directory(100, live, usage_write_text);
    AUTO_FREE char *json = report_on_directory(100, live, usage_write_json);
    AUTO_FREE char *without_calls = report_on_directory(100, copied, usage_write_text);
    AUTO_FREE char *no_text = report_on_directory(100, none, usage_write_text);
    AUTO_FREE char *no_json = report_on_directory(100, none, usage_write_json);
    assert_has(text, "\n  Working directory: other nodes read 3 MB, wrote 2 MB and deleted 1 MB, "
                     "in 5000000000 calls\n");
    assert_has(json, "\"directory\": {\"calls\": 5000000000, \"read_mb\": 3.0, \"written_mb\": "
                     "2.0, \"deleted_mb\": 0.5},\n");
    assert_has(without_calls, "wrote 2 MB and deleted 0 MB\n");
    assert_null(strstr(no_text, "directory"));
    assert_has(no_json, "\"directory\": null,\n");
}

static void tmpdir_is_advised_only_where_it_would_save_time(void **state)
{
    static const struct {
        double seconds;
        struct directory_usage directory;
        const char *advice;
    } cases[] = {{100,
                  {2000, 0, MB(2000), MB(1000)},
                  "wrote 2000 MB to the working directory and deleted 1000 MB;"},
                 {100, {100000}, "made 1000 calls a second"},
                 {36000, {100000, 0, MB(2000), MB(1000)}}, /* little for so long a job */
                 {100, {9000, 0, MB(9000), MB(1000)}},     /* mostly results */
                 {100, {10, 0, MB(1), MB(5000)}},          /* it has deleted its inputs */
                 {0.1, {1000, 0, MB(10), MB(10)}}};
    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *text =
            report_on_directory(cases[i].seconds, cases[i].directory, usage_write_text);
        assert_int_equal(strstr(text, "$TMPDIR") != NULL, cases[i].advice != NULL);
        assert_has(text, cases[i].advice ? cases[i].advice : "");
    }
}

static void a_picture_marks_round_times(void **state)
{
    static const struct {
        double seconds;
        const char *mark;
    } cases[] = {
        {0, "</svg>"}, {0.3, ">0.15 s<"}, {100, ">80 s<"}, {1700, ">25 min<"}, {2e5, ">50 h<"}};
    (void)state;
    AUTO(step_usage_release) struct step_usage step = make_step();
    for (size_t i = 0; i < LENGTH(cases); i++) {
        step.seconds = cases[i].seconds;
        AUTO_FREE char *picture = report_on(&step, false, usage_write_svg);
        assert_has(picture, cases[i].mark);
    }
}

static void a_history_stays_bounded_and_even_and_keeps_its_peak(void **state)
{
    (void)state;
    struct rank_usage usage = {.threads = 1};
    struct account account = {&usage, .most_points = 20};
    for (int second = 1; second <= 5000; second++)
        account_add(&account, second,
                    (struct reading){RANK_RUNS, second == 900 ? 0 : second, second == 77 ? 99 : 1});
    assert_int_equal(usage.point_count, 20);
    assert_int_equal(usage.history[0].bytes, 99);
    assert_int_equal(usage.history[19].cpu_ms, 5000000);
    for (size_t i = 1; i < usage.point_count; i++)
        assert_in_range(usage.history[i].ms - usage.history[i - 1].ms, 1, 3 * 5000000 / 20);
    free(usage.history);
}

static void add_stack(struct stacks *stacks, int rank, const char *calls, const char *places)
{
    struct rank_stack *stack = stacks_add(stacks, rank);
    stack->node = rank / RANKS_PER_NODE;
    strvec_split(&stack->functions, calls, " ");
    strvec_split(&stack->places, places, " ");
}

static void stacks_merge_by_their_callers_lines_and_the_odd_ones_are_kept(void **state)
{
    (void)state;
    AUTO(step_usage_release) struct step_usage step = make_step();
    AUTO(stacks_release) struct stacks stacks = {0};
    AUTO_STRBUF struct strbuf text = {0};
    for (int rank = RANKS - 1; rank > 0; rank--) {
        AUTO_FREE char *places = xformat("a.c:%d b.c:%d", rank, rank < 900 ? 0 : rank / 2);
        add_stack(&stacks, rank, "sweep main", places);
    }
    add_stack(&stacks, 0, "read\033 main", "c.c:1 b.c:2");
    stacks_write(&stacks, &step, &text);
    assert_has(text.data, "Step 0 (solver): ranks 1-899 in sweep from main; ranks 900-901 in sweep "
                          "from main; 48 other stacks; ranks 998-999 in sweep from main; rank 0 in "
                          "read\xef\xbf\xbd from main\n"
                          "  ranks 1-899, on nodes 0-8\n    sweep\n    main at b.c:0\n");
    assert_has(text.data, "  (40 more stacks)\n");
    assert_has(text.data, " at c.c:1\n");
}

/* `frames` are "module:function", innermost first, and each returns to its position. Returns
 * whether they are in a failed MPI_File_open. */
static bool assert_calls(const char *frames, const char *expected, uint64_t mpi_return)
{
    AUTO_STRVEC struct strvec words = {0};
    AUTO(stacks_release) struct stacks stacks = {0};
    strvec_split(&words, frames, " :");
    AUTO_FREE struct frame *list = xcalloc(words.count, sizeof *list);
    for (size_t i = 0; i < words.count / 2; i++)
        list[i] = (struct frame){i, 0, words.items[2 * i],
                                 *words.items[2 * i + 1] == '?' ? NULL : words.items[2 * i + 1]};
    calls_describe(list, words.count / 2, stacks_add(&stacks, 0));
    AUTO_FREE char *names = strvec_join(&stacks.items[0].functions, " ");
    assert_string_equal(names, expected);
    assert_int_equal(calls_find_mpi_return(list, words.count / 2), mpi_return);
    return calls_are_in_failed_open(list, words.count / 2);
}

#define START " libc.so.6:? libc.so.6:__libc_start_main a:_start"

static void a_stack_begins_at_the_programs_own_call(void **state)
{
    (void)state;
    assert_calls(
        "libc.so.6:poll libopen-pal.so:opal_progress libmpi.so.40:PMPI_Recv a:f a:main" START,
        "MPI_Recv f main", 3);
    assert_calls("libmpi.so.40:PMPI_Barrier libmpi_mpifh.so.40:mpi_barrier_ a:MAIN__" START,
                 "MPI_Barrier MAIN__", 2);
    assert_calls("libmpich.so.12:? libmpich.so.12:? a:main" START, "MPI main", 2);
    assert_calls("a:progress a:MPI_Wait a:main" START, "MPI_Wait main", 2);
    assert_calls("libmpi.so.40:MPI_Finalize" START, "MPI_Finalize", 1);
    assert_calls(
        "libmpi.so.40:ompi_mpi_finalize libmpi_mpifh.so.40:mpi_finalize_ a:__m_MOD_f" START,
        "MPI_Finalize m::f", 2);
    assert_calls("libc.so.6:clock_nanosleep libc.so.6:sleep a:main" START, "sleep main", 0);
    assert_calls("libc.so.6:poll libmpich.so.12:? libc.so.6:? libc.so.6:?", "MPI", 0);
}

static void a_function_that_mpi_has_called_is_not_a_wait(void **state)
{
    (void)state;
    assert_calls("libm.so.6:exp a:sum libmpi.so.40:? libmpi.so.40:PMPI_Reduce a:main" START,
                 "exp sum MPI_Reduce main", 0);
    assert_calls("libmpi.so.40:PMPI_Barrier a:drop libmpi.so.40:PMPI_Comm_free a:main" START,
                 "MPI_Barrier drop MPI_Comm_free main", 1);
    assert_calls("libpsm2.so.2:? libmpi.so.40:PMPI_Recv a:main" START, "MPI_Recv main", 2);
}

static void an_open_has_failed_only_if_it_is_closing_the_file(void **state)
{
    (void)state;
    assert_true(assert_calls("libmpi.so.40:mca_common_ompio_file_close libmpi.so.40:? "
                             "libmpi.so.40:PMPI_File_open a:main" START,
                             "MPI_File_open main", 3));
    assert_false(assert_calls("libmpi.so.40:ompi_comm_dup libmpi.so.40:mca_common_ompio_file_open "
                              "libmpi.so.40:PMPI_File_open a:main" START,
                              "MPI_File_open main", 3));
    assert_false(assert_calls(
        "libmpi.so.40:mca_common_ompio_file_close libmpi.so.40:PMPI_File_close a:main" START,
        "MPI_File_close main", 2));
}

static void a_cxx_name_loses_its_types(void **state)
{
    static const char *const names[][2] = {
        {"sim::Grid<std::pair<int, int> >::swap(int, void (*)(int)) const &", "sim::Grid::swap"},
        {"std::vector<int> const& (anonymous namespace)::f<3>(int)", "f"},
        {"A::f() const::{lambda(int)#1}::operator()(int) const", "A::f::{lambda#1}::operator()"},
        {"bool operator< <A>(A, A)", "operator<"},
        {"A::operator->()", "A::operator->"},
        {"operator new[](unsigned long)", "operator new[]"},
        {"void construct[abi:cxx11]<int>()", "construct"},
        {"apply_operator(int)", "apply_operator"},
        {"operators_", "operators_"},
        {"<lambda", "<lambda"}};
    (void)state;
    for (size_t i = 0; i < LENGTH(names); i++) {
        AUTO_FREE char *name = function_name_shorten(names[i][0]);
        assert_string_equal(name, names[i][1]);
    }
}

static void write_file(const char *root, const char *name, const char *text)
{
    AUTO_FREE char *path = xformat("%s/%s", root, name);
    AUTO_STRBUF struct strbuf contents = {0};
    strbuf_adds(&contents, text);
    file_make_parents(path, 0700);
    assert_int_equal(file_write(path, 0600, &contents, &(struct error){0}), 0);
}

static void count_ring(void *count)
{
    ++*(int *)count;
}

static void the_alarm_goes_by_the_slots_group_of_either_version_without_its_cache(void **state)
{
    static const struct {
        const char *line, *limit_file, *statistics_file, *calm, *near;
    } versions[] = {{"0::/condor/slot/leaf\n", "sys/fs/cgroup/condor/slot/memory.max",
                     "sys/fs/cgroup/condor/slot/memory.stat",
                     "anon 100\nfile 900\nshmem 50\nanon_thp 7\n", "anon 800\nshmem 110\n"},
                    {"5:cpu:/\n4:memory:/slot\n", "sys/fs/cgroup/memory/slot/memory.limit_in_bytes",
                     "sys/fs/cgroup/memory/slot/memory.stat",
                     "total_cache 900\ntotal_rss 100\ntotal_shmem 50\n",
                     "total_rss 800\ntotal_shmem 110\n"}};
    struct loop *loop = loop_create(NULL, &(struct error){0});
    (void)state;
    for (size_t i = 0; i < LENGTH(versions); i++) {
        char root[] = "/tmp/watch_test.XXXXXX";
        int rings = 0;
        assert_non_null(mkdtemp(root));
        write_file(root, "proc/self/cgroup", versions[i].line);
        write_file(root, versions[i].limit_file, "1000\n");
        write_file(root, versions[i].statistics_file, versions[i].calm);
        struct memory_alarm alarm = {loop, 1000, 1, count_ring, &rings};
        struct memory_alarm of_smaller_slot = {loop, 100};
        memory_alarm_start(&alarm, root);
        memory_alarm_start(&of_smaller_slot, root);
        assert_null(of_smaller_slot.group.statistics);
        loop_step(loop, NEVER);
        assert_int_equal(alarm.bytes, 150);
        assert_int_equal(rings, 0);
        write_file(root, versions[i].statistics_file, versions[i].near);
        while (rings == 0 && loop_step(loop, clock_now() + 60))
            continue;
        memory_alarm_note(&alarm, 0, 0);
        assert_int_equal(alarm.peak_bytes, 910);
        assert_int_equal(rings, 1);
        memory_alarm_stop(&alarm);
        file_remove_tree(root);
    }
    loop_destroy(loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_job_gets_no_advice_and_has_no_outliers),
        cmocka_unit_test(reports_on_a_thousand_ranks_name_the_outliers_and_stay_short),
        cmocka_unit_test(advice_fits_the_cause_and_lowers_nothing_after_a_failure),
        cmocka_unit_test(the_directorys_traffic_is_shown_if_there_was_any),
        cmocka_unit_test(tmpdir_is_advised_only_where_it_would_save_time),
        cmocka_unit_test(a_picture_marks_round_times),
        cmocka_unit_test(a_history_stays_bounded_and_even_and_keeps_its_peak),
        cmocka_unit_test(stacks_merge_by_their_callers_lines_and_the_odd_ones_are_kept),
        cmocka_unit_test(a_stack_begins_at_the_programs_own_call),
        cmocka_unit_test(a_function_that_mpi_has_called_is_not_a_wait),
        cmocka_unit_test(an_open_has_failed_only_if_it_is_closing_the_file),
        cmocka_unit_test(a_cxx_name_loses_its_types),
        cmocka_unit_test(the_alarm_goes_by_the_slots_group_of_either_version_without_its_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
