/* What part of a job a step gets. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/strbuf.h"
#include "place/allocation.h"
#include "test/support/assert_text.h"
#include "test/support/dice.h"

/* A node on two packages and four NUMA nodes, of whose CPUs and GPUs some are free. */
#define NODE(host_, cpus, gpus, free_cpus_, free_gpus_)                                            \
    {                                                                                              \
        .host = (host_), .capacity = {cpus, gpus, 0x3, 0xf}, .free_cpus = (free_cpus_),            \
        .free_gpus = (free_gpus_)                                                                  \
    }
#define IDLE(host_, cpus, gpus) NODE(host_, cpus, gpus, cpus, gpus)

/* "ranks/CPUs/GPUs" of each node, or "waits", or the error. */
static void expect(const char *expected, struct request request, struct demand demand,
                   struct candidate *nodes, size_t count)
{
    struct error error = {0};
    AUTO_STRBUF struct strbuf text = {0};
    const enum allocation result = allocation_choose(&request, &demand, nodes, count, &error);
    for (size_t i = 0; i < count; i++)
        strbuf_addf(&text, "%s%d/%d/%d", i ? " " : "", nodes[i].ranks, nodes[i].cpus,
                    nodes[i].gpus);
    if (result == ALLOCATION_REFUSED)
        assert_contains(error.text, expected);
    else
        assert_string_equal(result == ALLOCATION_WAITS ? "waits" : text.data, expected);
}

#define ON(...) (struct candidate[]){__VA_ARGS__}, LENGTH(((struct candidate[]){__VA_ARGS__}))
#define ASK(...) ((struct request){__VA_ARGS__})
#define MAP(...) ((struct demand){__VA_ARGS__})

static void an_exact_step_takes_what_it_needs_on_as_few_nodes_as_it_can(void **state)
{
    (void)state;
    expect("1/1/0 0/0/0", ASK(1), MAP(0), ON(IDLE(0, 4, 0), IDLE(1, 4, 0)));
    expect("2/4/0 1/2/0", ASK(3, .threads_per_rank = 2), MAP(0), ON(IDLE(0, 4, 0), IDLE(1, 4, 0)));
    expect("0/0/0 2/2/0", ASK(2), MAP(0), ON(NODE(0, 4, 0, 1, 0), IDLE(1, 4, 0)));
    expect("0/0/0 2/2/0", ASK(2), MAP(0), ON(NODE(0, 4, 0, 1, 0), IDLE(0, 4, 0)));
    expect("1/1/0 1/1/0", ASK(2), MAP(0), ON(NODE(0, 4, 0, 1, 0), NODE(1, 4, 0, 1, 0)));
    expect("waits", ASK(3), MAP(0), ON(NODE(0, 4, 0, 1, 0), NODE(1, 4, 0, 1, 0)));
    expect("4/4/0 2/2/0", ASK(0), MAP(0), ON(IDLE(0, 4, 0), IDLE(1, 2, 0)));
}

static void gpus_go_with_cpus_or_under_mpirun_with_ranks(void **state)
{
    (void)state;
    expect("1/1/1", ASK(1), MAP(0), ON(IDLE(0, 8, 2)));
    expect("2/2/1", ASK(2), MAP(0), ON(IDLE(0, 8, 2)));
    expect("1/4/2", ASK(1, .threads_per_rank = 4), MAP(0), ON(IDLE(0, 8, 4)));
    expect("2/2/2", ASK(2), MAP(MAPPING_SLOT), ON(IDLE(0, 8, 4)));
    expect("2/2/2", ASK(2, .ranks_per_gpu = 1), MAP(0), ON(IDLE(0, 8, 4)));
    expect("waits", ASK(1), MAP(0), ON(NODE(0, 8, 2, 6, 0)));
    expect("no node of the step has the GPU", ASK(.ranks_per_gpu = 1), MAP(0), ON(IDLE(0, 8, 0)));
}

static void mappings_count_as_mpirun_does(void **state)
{
    (void)state;
    expect("2/2/0 1/1/0", ASK(3), MAP(MAPPING_HOST), ON(IDLE(0, 4, 0), IDLE(1, 4, 0)));
    expect("waits", ASK(2), MAP(MAPPING_HOST), ON(NODE(0, 4, 0, 0, 0), IDLE(1, 4, 0)));
    expect("2/2/0 2/2/0", ASK(.ranks_per_host = 2), MAP(MAPPING_SLOT),
           ON(IDLE(0, 4, 0), IDLE(1, 4, 0)));
    expect("2/2/0 1/1/0", ASK(3, .ranks_per_host = 2), MAP(MAPPING_SLOT),
           ON(IDLE(0, 4, 0), IDLE(1, 4, 0)));
    expect("1/1/0 1/1/0", ASK(.ranks_per_host = 2), MAP(MAPPING_SLOT),
           ON(IDLE(0, 4, 0), IDLE(0, 4, 0)));
    expect("2/4/0", ASK(.threads_per_rank = 2), MAP(MAPPING_SLOT, .ranks_per_package = 1),
           ON(IDLE(0, 8, 0)));
    expect("4/4/0", ASK(0), MAP(MAPPING_SLOT, .ranks_per_numa = 1), ON(IDLE(0, 8, 0)));
    expect("room for 4 ranks of 1 thread, and not for 5", ASK(5, .ranks_per_host = 2),
           MAP(MAPPING_SLOT), ON(IDLE(0, 4, 0), IDLE(1, 4, 0)));
}

static void the_slots_of_a_host_list_are_filled_in_order_and_gone_round_again(void **state)
{
    (void)state;
    struct candidate nodes[] = {IDLE(0, 8, 0), IDLE(1, 8, 0)};
    nodes[0].host_slots = 1;
    nodes[1].host_slots = 3;
    expect("1/1/0 3/3/0", ASK(0), MAP(MAPPING_SLOT), nodes, 2);
    expect("1/1/0 1/1/0", ASK(2), MAP(MAPPING_SLOT), nodes, 2);
    expect("2/2/0 6/6/0", ASK(8), MAP(MAPPING_SLOT), nodes, 2);
    expect("2/2/0 2/2/0", ASK(.ranks_per_host = 2), MAP(MAPPING_SLOT), nodes, 2);
}

static void only_ranks_of_one_thread_share_cpus_and_only_on_idle_nodes(void **state)
{
    (void)state;
    expect("3/2/0 2/2/0", ASK(5), MAP(0), ON(IDLE(0, 2, 0), IDLE(1, 2, 0)));
    expect("waits", ASK(5), MAP(0), ON(NODE(0, 2, 0, 1, 0), IDLE(1, 2, 0)));
    expect("room for 2 ranks of 2 threads", ASK(3, .threads_per_rank = 2), MAP(0),
           ON(IDLE(0, 2, 0), IDLE(1, 2, 0)));
    expect("2/4/0", ASK(2), MAP(MAPPING_SLOT, .wanted_threads = 2), ON(IDLE(0, 4, 0)));
    expect("3/3/0", ASK(3), MAP(MAPPING_SLOT, .wanted_threads = 2), ON(IDLE(0, 4, 0)));
}

static void no_step_gets_more_than_is_free_and_none_waits_on_an_idle_job(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 20000; seed++) {
        uint64_t dice = seed;
        struct candidate nodes[5] = {0};
        const size_t count = 1 + (size_t)roll(&dice, LENGTH(nodes));
        const bool is_idle = roll(&dice, 3) == 0;
        for (size_t i = 0; i < count; i++) {
            nodes[i] = (struct candidate)IDLE(i ? nodes[i - 1].host + roll(&dice, 2) : 0, 0, 0);
            nodes[i].free_cpus = nodes[i].capacity.cpus = 1 + roll(&dice, 8);
            nodes[i].free_gpus = nodes[i].capacity.gpus = roll(&dice, 4);
            if (!is_idle && roll(&dice, 2)) {
                nodes[i].free_cpus = roll(&dice, nodes[i].capacity.cpus);
                nodes[i].free_gpus = roll(&dice, nodes[i].capacity.gpus + 1);
            }
        }
        const struct request request = {roll(&dice, 12), roll(&dice, 8) / 5, roll(&dice, 12) / 4,
                                        roll(&dice, 6) / 5, roll(&dice, 3)};
        const struct demand demand = {(enum mapping)roll(&dice, 3)};
        const enum allocation result =
            allocation_choose(&request, &demand, nodes, count, &(struct error){0});
        assert_false(is_idle && result == ALLOCATION_WAITS);
        int ranks = 0;
        for (size_t i = 0; i < count && result == ALLOCATION_GRANTED; i++) {
            assert_in_range(nodes[i].cpus, nodes[i].ranks > 0, nodes[i].free_cpus);
            assert_in_range(nodes[i].gpus, nodes[i].ranks && nodes[i].capacity.gpus,
                            nodes[i].free_gpus);
            ranks += nodes[i].ranks;
        }
        assert_true(result != ALLOCATION_GRANTED ||
                    (request.ranks ? ranks == request.ranks : ranks));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_exact_step_takes_what_it_needs_on_as_few_nodes_as_it_can),
        cmocka_unit_test(gpus_go_with_cpus_or_under_mpirun_with_ranks),
        cmocka_unit_test(mappings_count_as_mpirun_does),
        cmocka_unit_test(the_slots_of_a_host_list_are_filled_in_order_and_gone_round_again),
        cmocka_unit_test(only_ranks_of_one_thread_share_cpus_and_only_on_idle_nodes),
        cmocka_unit_test(no_step_gets_more_than_is_free_and_none_waits_on_an_idle_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
