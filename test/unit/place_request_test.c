/* Counting ranks and threads. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/strbuf.h"
#include "place/request.h"
#include "test/support/assert_text.h"

#define NODES(...)                                                                                 \
    (struct request_node[]){__VA_ARGS__}, LENGTH(((struct request_node[]){__VA_ARGS__}))

/* Each node's "RANKSxTHREADS", or the error. Nodes without a request of their own get `request`. */
static const char *count(struct request request, struct request_node *nodes, size_t node_count)
{
    static const struct request none;
    static struct error error;
    for (size_t i = 0; i < node_count; i++) {
        nodes[i].number = (int)i;
        if (memcmp(&nodes[i].request, &none, sizeof none) == 0)
            nodes[i].request = request;
    }
    if (request_count(nodes, node_count, &error) < 0) {
        assert_int_equal(error.status, STATUS_USAGE);
        return error.text;
    }
    AUTO_STRBUF struct strbuf text = {0};
    for (size_t i = 0; i < node_count; i++)
        strbuf_addf(&text, "%s%dx%d", i ? " " : "", nodes[i].ranks, nodes[i].threads);
    error_set(&error, "%s", text.data);
    return error.text;
}

static void by_default_every_cpu_gets_a_rank(void **state)
{
    (void)state;
    assert_string_equal(count((struct request){0}, NODES({.cpus = 3, .gpus = 2}, {.cpus = 1})),
                        "3x1 1x1");
}

static void fewer_ranks_get_the_cpus_as_threads(void **state)
{
    (void)state;
    assert_string_equal(
        count((struct request){.ranks_per_node = 2}, NODES({.cpus = 8}, {.cpus = 5})), "2x4 2x2");
}

static void a_thread_count_alone_divides_the_ranks(void **state)
{
    (void)state;
    assert_string_equal(
        count((struct request){.threads_per_rank = 2}, NODES({.cpus = 8}, {.cpus = 3})), "4x2 1x2");
}

static void a_total_is_spread_evenly_as_far_as_the_cpus_reach(void **state)
{
    (void)state;
    const struct request seven = {.ranks = 7};
    assert_string_equal(count(seven, NODES({.cpus = 8}, {.cpus = 8})), "4x2 3x2");
    assert_string_equal(count(seven, NODES({.cpus = 2}, {.cpus = 10})), "2x1 5x2");
    assert_string_equal(count((struct request){.ranks = 1}, NODES({.cpus = 2}, {.cpus = 4})),
                        "1x2 0x4");
}

static void more_ranks_than_cpus_are_spread_in_proportion(void **state)
{
    (void)state;
    assert_string_equal(count((struct request){.ranks = 9}, NODES({.cpus = 1}, {.cpus = 3})),
                        "3x1 6x1");
}

static void ranks_per_host_are_spread_over_each_hosts_nodes(void **state)
{
    (void)state;
    assert_string_equal(count((struct request){.ranks_per_host = 3},
                              NODES({.cpus = 4}, {.cpus = 4}, {.host = 1, .cpus = 6})),
                        "2x2 1x4 3x2");
}

static void ranks_per_gpu_go_by_what_each_node_got(void **state)
{
    (void)state;
    assert_string_equal(count((struct request){.ranks_per_gpu = 2},
                              NODES({.cpus = 8, .gpus = 2}, {.cpus = 8, .gpus = 1}, {.cpus = 8})),
                        "4x2 2x4 0x8");
}

static void a_nodes_own_count_is_kept_and_the_total_fills_the_others(void **state)
{
    (void)state;
    assert_string_equal(count((struct request){.ranks = 5},
                              NODES({.cpus = 4}, {.cpus = 4, .request.ranks_per_node = 1})),
                        "4x1 1x4");
}

static void counts_that_agree_may_be_combined(void **state)
{
    (void)state;
    const struct request all = {
        .ranks = 4, .ranks_per_node = 2, .ranks_per_host = 4, .ranks_per_gpu = 1};
    assert_string_equal(count(all, NODES({.cpus = 2, .gpus = 2}, {.cpus = 2, .gpus = 2})),
                        "2x1 2x1");
}

static void counts_that_contradict_each_other_are_refused_with_the_numbers(void **state)
{
    (void)state;
    assert_contains(
        count((struct request){.ranks = 5, .ranks_per_node = 2}, NODES({.cpus = 4}, {.cpus = 4})),
        "-n 5 contradicts the other options that count ranks, which make 4 on 2 nodes");
    assert_contains(
        count((struct request){.ranks_per_host = 1, .ranks_per_node = 2}, NODES({.cpus = 4})),
        "--ranks-per-host 1 contradicts");
    assert_contains(count((struct request){.ranks_per_node = 3, .ranks_per_gpu = 2},
                          NODES({.cpus = 4, .gpus = 2})),
                    "--ranks-per-node 3 contradicts --ranks-per-gpu 2, which makes 4");
    assert_contains(count((struct request){.ranks_per_host = 2},
                          NODES({.cpus = 4}, {.cpus = 4, .request.ranks_per_host = 3})),
                    "node 1 has --ranks-per-host 3, but another node of its host has 2");
}

static void counts_that_cannot_be_met_are_refused_with_the_numbers(void **state)
{
    (void)state;
    assert_contains(count((struct request){.threads_per_rank = 4}, NODES({.cpus = 4}, {.cpus = 3})),
                    "--threads-per-rank 4 is more than the 3 CPUs of node 1");
    assert_contains(count((struct request){.ranks = 3, .threads_per_rank = 4}, NODES({.cpus = 8})),
                    "need 12 CPUs, but node 0 has 8");
    assert_contains(count((struct request){.ranks_per_gpu = 1}, NODES({.cpus = 8})), "has 0 GPUs");
    assert_contains(count((struct request){.ranks = 2},
                          NODES({.cpus = 4}, {.cpus = 4, .request.ranks_per_node = 2})),
                    "use up all of -n 2");
    assert_contains(count((struct request){0}, NODES({.cpus = 0})), "node 0 has 0 CPUs");
}

static void huge_counts_are_refused_without_overflow(void **state)
{
    (void)state;
    assert_contains(count((struct request){.ranks = 2147483647}, NODES({.cpus = 3})),
                    "would run 2147483647 ranks");
    assert_contains(
        count((struct request){.ranks_per_gpu = 2147483647}, NODES({.cpus = 3, .gpus = 8})),
        "makes 17179869176 ranks");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(by_default_every_cpu_gets_a_rank),
        cmocka_unit_test(fewer_ranks_get_the_cpus_as_threads),
        cmocka_unit_test(a_thread_count_alone_divides_the_ranks),
        cmocka_unit_test(a_total_is_spread_evenly_as_far_as_the_cpus_reach),
        cmocka_unit_test(more_ranks_than_cpus_are_spread_in_proportion),
        cmocka_unit_test(ranks_per_host_are_spread_over_each_hosts_nodes),
        cmocka_unit_test(ranks_per_gpu_go_by_what_each_node_got),
        cmocka_unit_test(a_nodes_own_count_is_kept_and_the_total_fills_the_others),
        cmocka_unit_test(counts_that_agree_may_be_combined),
        cmocka_unit_test(counts_that_contradict_each_other_are_refused_with_the_numbers),
        cmocka_unit_test(counts_that_cannot_be_met_are_refused_with_the_numbers),
        cmocka_unit_test(huge_counts_are_refused_without_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
