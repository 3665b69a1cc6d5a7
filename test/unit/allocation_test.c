/* What part of a job a step gets. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/strbuf.h"
#include "mpi/rank_order.h"
#include "place/mapping.h"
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
    expect("1/4/0", ASK(1), MAP(MAPPING_SLOT, .manner = MANNER_OPEN_MPI, .wanted_threads = 8),
           ON(IDLE(0, 4, 0)));
    expect("2/2/0", ASK(2),
           MAP(MAPPING_SLOT, .manner = MANNER_OPEN_MPI, .wanted_threads = 4, .is_guess = true),
           ON(IDLE(0, 4, 0)));
}

/* Deals ranks to hosts of four CPUs, A and B, by a list such as "A2B0". Expects each rank's host
 * and then each host's threads, or else "free" or the error. */
static void expect_dealt(const char *expected, const char *hosts, struct request request,
                         struct demand demand)
{
    struct candidate nodes[] = {IDLE(0, 4, 0), IDLE(1, 4, 0)};
    struct host_slots list[4];
    struct mapping_input input = {&request, &demand, list, 0, nodes, LENGTH(nodes)};
    for (; *hosts; hosts += 2)
        list[input.list_count++] = (struct host_slots){hosts[0] - 'A', hosts[1] - '0'};
    demand.lists_hosts = true;
    struct error error = {.text = "free"};
    int count = 0;
    AUTO_FREE int *dealt =
        mapping_find_shape(&input) == SHAPE_FREE ? NULL : mapping_deal(&input, &count, &error);
    AUTO_STRBUF struct strbuf text = {0};
    for (int rank = 0; dealt && rank < count; rank++)
        strbuf_addc(&text, (char)('A' + dealt[rank]));
    strbuf_addf(&text, " %d %d", nodes[0].threads, nodes[1].threads);
    if (dealt)
        assert_string_equal(text.data, expected);
    else
        assert_contains(error.text, expected);
}

#define OMPI(...) MAP(.manner = MANNER_OPEN_MPI, __VA_ARGS__)
#define HYDRA(...) MAP(.manner = MANNER_HYDRA, __VA_ARGS__)

static void a_line_that_says_what_each_host_gets_divides_the_hosts(void **state)
{
    (void)state;
    expect_dealt("free", "A0B0", ASK(6), OMPI());
    expect_dealt("free", "A4B4", ASK(6), HYDRA());
    expect_dealt("AB 4 4", "A0B0", ASK(0), OMPI(.ranks_per_machine = 1));
    expect_dealt("AAB 2 4", "A0B0", ASK(3), OMPI(.ranks_per_machine = 2));
    expect_dealt("AABB 2 2", "A0B0", ASK(0), OMPI(.ranks_per_package = 1));
    expect_dealt("AB 3 3", "A0B0", ASK(.threads_per_rank = 3), OMPI(.ranks_per_machine = 1));
    expect_dealt("AA 2 4", "A0B0", ASK(2), OMPI(.shares_nodes = true));
    expect_dealt("ABBB 4 1", "A1B3", ASK(0), OMPI());
    expect_dealt("room for 4 ranks", "A0B0", ASK(5), OMPI(.ranks_per_machine = 2));
    expect_dealt("room for 2 ranks of 3 threads", "A0B0", ASK(.threads_per_rank = 3),
                 OMPI(.ranks_per_machine = 2));
    expect_dealt("room for 8 ranks", "A0B0", ASK(9), OMPI(.forbids_sharing = true));
}

static void ranks_are_numbered_as_each_mpirun_was_seen_to(void **state)
{
    (void)state;
    expect_dealt("ABABA 1 2", "A0B0", ASK(5), OMPI(.mapping = MAPPING_HOST));
    expect_dealt("ABBB 4 1", "A1B3", ASK(4), OMPI(.mapping = MAPPING_HOST));
    expect_dealt("ABABABA 1 1", "A1B3", ASK(7), OMPI(.mapping = MAPPING_HOST));
    expect_dealt("AABB 2 2", "A0B0", ASK(4), OMPI(.mapping = MAPPING_HOST, NUMBERING_BY_HOST));
    expect_dealt("ABABAA 1 2", "A0B0", ASK(6), OMPI(.numbering = NUMBERING_IN_TURN));
    expect_dealt("AAAAAABBBBB 1 1", "A0B0", ASK(11), OMPI());
    expect_dealt("AAAAABB 1 2", "A3B1", ASK(7), OMPI());
    expect_dealt("AAAABBBBAA 1 1", "A0B0", ASK(10), HYDRA());
    expect_dealt("ABA 2 4", "A1B1A1", ASK(0), HYDRA());
    expect_dealt("AABBAAB 1 1", "A0B0", ASK(7), HYDRA(.ranks_per_machine = 2, .wraps = true));
    expect_dealt("AABBAA 1 2", "A1B1A1", ASK(0), HYDRA(.ranks_per_machine = 2, .wraps = true));
}

static void any_order_of_ranks_arrives_whole_and_rises_within_each_host(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        uint64_t dice = seed;
        int hosts[40];
        const int count = 1 + roll(&dice, LENGTH(hosts));
        for (int rank = 0; rank < count; rank++)
            hosts[rank] = seed % 2 ? roll(&dice, 4) : rank / 3 % 4;
        AUTO(rank_order_release) struct rank_order order = {0};
        AUTO(rank_order_release) struct rank_order copy = {0};
        AUTO_WIRE struct wire written = {0};
        rank_order_from_hosts(&order, hosts, count);
        rank_order_wire(&written, &order);
        struct wire read = wire_reader(written.written.data, written.written.length);
        rank_order_wire(&read, &copy);
        assert_true(wire_done(&read));
        for (int position = 0; position < count; position++) {
            const int rank = rank_at(&copy, position);
            const int before = position ? rank_at(&copy, position - 1) : rank;
            assert_int_equal(position_of(&copy, rank), position);
            assert_true(hosts[before] < hosts[rank] ||
                        (hosts[before] == hosts[rank] && before <= rank));
        }
    }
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
        cmocka_unit_test(a_line_that_says_what_each_host_gets_divides_the_hosts),
        cmocka_unit_test(ranks_are_numbered_as_each_mpirun_was_seen_to),
        cmocka_unit_test(any_order_of_ranks_arrives_whole_and_rises_within_each_host),
        cmocka_unit_test(no_step_gets_more_than_is_free_and_none_waits_on_an_idle_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
