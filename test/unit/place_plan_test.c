/* Plans for made-up machines, spelled out, and the invariant checker on plans that were spoilt. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "place/contention.h"
#include "test/support/assert_text.h"
#include "test/support/place_blueprint.h"
#include "topo/cpuset.h"

/* CPUs 0-3 and 4-7, with siblings 8-11 and 12-15. */
static const struct blueprint two_sockets = {.packages = 2, .cores = 4, .threads = 2, .gpus = 2};

/* Four NUMA nodes of four CPUs, each with two caches. */
static const struct blueprint four_domains = {
    .packages = 2, .domains = 2, .caches = 2, .cores = 2, .gpus = 1};

struct bench {
    struct topology *topology;
    struct plan_node nodes[4];
    size_t count;
    hwloc_bitmap_t taken;
    int contention[64];
    struct plan plan;
    struct error error;
    struct strbuf text;
};

static int clear(void **state)
{
    static struct bench bench;
    topology_destroy(bench.topology);
    for (size_t i = 0; i < bench.count; i++)
        plan_node_release(&bench.nodes[i]);
    hwloc_bitmap_free(bench.taken);
    plan_release(&bench.plan);
    strbuf_release(&bench.text);
    bench = (struct bench){0};
    *state = &bench;
    return 0;
}

static struct bench *start(void **state, struct blueprint machine)
{
    clear(state);
    struct bench *bench = *state;
    bench->topology = blueprint_load(machine);
    return bench;
}

/* `mask` is NULL for the whole machine. */
static struct plan_node *add_node(struct bench *bench, int ranks, int threads, const char *mask)
{
    struct plan_node *node = &bench->nodes[bench->count];
    *node = (struct plan_node){.number = (int)bench->count++,
                               .cpus = ranks * threads,
                               .ranks = ranks,
                               .threads = threads,
                               .mask = mask ? cpuset_parse(mask)
                                            : topology_allowed_cpus(bench->topology)};
    return node;
}

static void add_set(struct bench *bench, hwloc_const_bitmap_t set)
{
    AUTO_FREE char *list = cpuset_format(set);
    strbuf_addf(&bench->text, "%s%s", bench->text.length ? " " : "", list);
}

/* Plans, and returns each rank's CPUs, or the error. */
static const char *cpus(struct bench *bench)
{
    plan_release(&bench->plan);
    strbuf_release(&bench->text);
    const struct plan_others others = {bench->taken, bench->contention};
    if (plan_host(bench->topology, bench->nodes, bench->count, &others, &bench->plan,
                  &bench->error) < 0)
        return bench->error.text;
    for (size_t i = 0; i < bench->plan.count; i++)
        add_set(bench, bench->plan.ranks[i].cpus);
    return strbuf_text(&bench->text);
}

static const char *memory(struct bench *bench)
{
    cpus(bench);
    strbuf_release(&bench->text);
    for (size_t i = 0; i < bench->plan.count; i++)
        add_set(bench, bench->plan.ranks[i].memory);
    return strbuf_text(&bench->text);
}

/* Each rank's GPUs in the last plan, by their place in the node's list. */
static const char *gpus(struct bench *bench)
{
    strbuf_release(&bench->text);
    for (size_t i = 0; i < bench->plan.count; i++)
        for (size_t j = 0; j < bench->plan.ranks[i].gpu_count; j++)
            strbuf_addf(&bench->text, "%s%d", j ? "," : i ? " " : "", bench->plan.ranks[i].gpus[j]);
    return strbuf_text(&bench->text);
}

static void assert_note(const struct bench *bench, const char *part)
{
    AUTO_FREE char *notes = strvec_join(&bench->plan.notes, "\n");
    assert_contains(notes, part);
}

static void ranks_spread_over_numa_nodes_and_caches_and_stay_in_order(void **state)
{
    struct bench *bench = start(state, four_domains);
    struct plan_node *node = add_node(bench, 8, 1, NULL);
    assert_string_equal(cpus(bench), "0 2 4 6 8 10 12 14");
    assert_int_equal(bench->plan.notes.count, 0);
    assert_false(bench->plan.shares_cpus);
    node->ranks = 2;
    assert_string_equal(cpus(bench), "0 8");
    node->ranks = 4;
    node->threads = 2;
    assert_string_equal(cpus(bench), "0-1 4-5 8-9 12-13");
}

static void small_slots_are_placed_as_well_as_one_large_one(void **state)
{
    struct bench *bench = start(state, two_sockets);
    for (int i = 0; i < 4; i++)
        add_node(bench, 1, 1, NULL);
    assert_string_equal(cpus(bench), "0 1 4 5");
}

static void sibling_threads_come_last_and_go_to_one_rank(void **state)
{
    struct bench *bench = start(state, two_sockets);
    struct plan_node *node = add_node(bench, 4, 2, NULL);
    assert_string_equal(cpus(bench), "0-1 2-3 4-5 6-7");
    node->cpus = 16;
    node->threads = 4;
    assert_string_equal(cpus(bench), "0-1,8-9 2-3,10-11 4-5,12-13 6-7,14-15");
    assert_note(bench, "4 ranks are on hardware threads that share a physical core");
    assert_false(bench->plan.shares_cpus);
}

static void a_wide_rank_keeps_to_one_package(void **state)
{
    struct bench *bench = start(state, four_domains);
    add_node(bench, 2, 6, NULL);
    assert_string_equal(cpus(bench), "0-5 8-13");
    assert_note(bench, "2 ranks are spread over several NUMA nodes");
}

static void fast_cores_come_first(void **state)
{
    if (HWLOC_API_VERSION < 0x00020400)
        skip();
    struct bench *bench = start(state, (struct blueprint){.cores = 6, .slow_cores = 4});
    add_node(bench, 3, 1, NULL);
    assert_string_equal(cpus(bench), "0 4 5");
    assert_note(bench, "1 rank is on slower cores");
}

static void gpus_are_assigned_in_the_order_of_the_hardware(void **state)
{
    struct bench *bench = start(state, two_sockets);
    struct plan_node *node = add_node(bench, 4, 1, NULL);
    for (int i = 0; i < 4; i++)
        blueprint_add_gpu(&node->gpus, 1 - i % 2, i / 2);
    assert_string_equal(cpus(bench), "0 1 4 5");
    assert_string_equal(gpus(bench), "1 3 0 2");
    node->ranks = 2;
    assert_string_equal(cpus(bench), "0 4");
    assert_string_equal(gpus(bench), "1,3 0,2");
}

static void ranks_that_choose_by_local_rank_sit_by_the_gpu_they_will_choose(void **state)
{
    struct bench *bench = start(state, two_sockets);
    struct plan_node *node = add_node(bench, 4, 1, NULL);
    node->gpus_by_local_rank = true;
    blueprint_add_gpu(&node->gpus, 1, 0);
    blueprint_add_gpu(&node->gpus, 0, 0);
    assert_string_equal(cpus(bench), "4 0 5 1");
    assert_string_equal(gpus(bench), "0 1 0 1");
}

static void a_gpu_whose_numa_node_is_full_or_masked_gets_the_nearest(void **state)
{
    struct bench *bench =
        start(state, (struct blueprint){.packages = 4, .cores = 2, .gpus = 1, .ring = true});
    blueprint_add_gpu(&add_node(bench, 2, 1, "0-1,4-7")->gpus, 2, 0);
    bench->taken = cpuset_parse("4");
    assert_string_equal(cpus(bench), "5 6");
    assert_note(bench, "1 rank is away from the NUMA node of the GPU");
}

/* One NUMA node with the caches 0-3, 4-7 and 8-11. GPUs 0 and 1 are attached to the first two. */
static const struct blueprint wired_caches = {
    .caches = 3, .cores = 4, .gpus = 2, .gpus_on_caches = true};

static void a_rank_takes_the_cache_that_its_gpu_is_attached_to(void **state)
{
    struct bench *bench = start(state, wired_caches);
    struct plan_node *node = add_node(bench, 4, 1, NULL);
    blueprint_add_gpu(&node->gpus, 0, 1);
    assert_string_equal(cpus(bench), "4 5 6 7");
    blueprint_add_gpu(&node->gpus, 0, 0);
    assert_string_equal(cpus(bench), "0 1 4 5");
    assert_string_equal(gpus(bench), "1 1 0 0");
    node->gpus_by_local_rank = true;
    assert_string_equal(cpus(bench), "4 0 5 1");
    assert_int_equal(bench->plan.notes.count, 0);
}

static void a_rank_that_its_gpus_cache_cannot_hold_leaves_other_gpus_theirs(void **state)
{
    struct bench *bench = start(state, wired_caches);
    struct plan_node *node = add_node(bench, 2, 6, NULL);
    blueprint_add_gpu(&node->gpus, 0, 0);
    blueprint_add_gpu(&node->gpus, 0, 1);
    assert_string_equal(cpus(bench), "0-3,8-9 4-7,10-11");
    node->threads = 4;
    bench->taken = cpuset_parse("0");
    assert_string_equal(cpus(bench), "8-11 4-7");
    assert_note(bench, "1 rank is in the NUMA node of the GPU but away from the cache");
}

static void a_slot_without_gpus_leaves_the_near_cores_to_one_with(void **state)
{
    struct bench *bench = start(state, two_sockets);
    add_node(bench, 4, 1, NULL);
    blueprint_add_gpu(&add_node(bench, 4, 1, NULL)->gpus, 0, 0);
    assert_string_equal(cpus(bench), "4 5 6 7 0 1 2 3");
}

static void a_wide_rank_spills_past_the_home_of_another_gpu(void **state)
{
    struct bench *bench = start(state, (struct blueprint){.domains = 4, .cores = 2, .gpus = 1});
    struct plan_node *node = add_node(bench, 2, 4, NULL);
    blueprint_add_gpu(&node->gpus, 0, 0);
    blueprint_add_gpu(&node->gpus, 1, 0);
    assert_string_equal(cpus(bench), "0-1,4-5 2-3,6-7");
}

static void a_rank_is_split_within_its_gpus_package_sooner_than_sent_to_another(void **state)
{
    struct bench *bench = start(state, four_domains);
    blueprint_add_gpu(&add_node(bench, 1, 4, NULL)->gpus, 1, 0);
    bench->taken = cpuset_parse("0,4");
    assert_string_equal(cpus(bench), "1,5-7");
}

static void gpus_that_cannot_be_located_or_divided_equally_are_still_assigned(void **state)
{
    struct bench *bench = start(state, two_sockets);
    struct plan_node *node = add_node(bench, 3, 1, NULL);
    gpu_list_add(&node->gpus, "GPU-aa", "0000:fe:00.0", NULL);
    gpu_list_add(&node->gpus, "GPU-bb", NULL, NULL);
    assert_string_equal(cpus(bench), "0 1 4");
    assert_string_equal(gpus(bench), "0 0 1");
    assert_note(bench, "no device at 0000:fe:00.0");
    assert_note(bench, "2 GPUs cannot be dealt equally to a node's 3 ranks");
}

static void another_jobs_cores_are_avoided_and_then_its_cpus(void **state)
{
    struct bench *bench = start(state, (struct blueprint){.cores = 2, .threads = 2});
    struct plan_node *node = add_node(bench, 1, 1, NULL);
    bench->taken = cpuset_parse("0");
    node->cpus = 4;
    assert_string_equal(cpus(bench), "1");
    node->ranks = 3;
    assert_string_equal(cpus(bench), "2 1 3");
    assert_note(bench, "1 rank is on hardware threads of cores that another htmpirun job uses");
    assert_false(bench->plan.shares_cpus);
    node->ranks = 4;
    assert_string_equal(cpus(bench), "0 2 1 3");
    assert_note(bench, "1 rank is on CPUs that another htmpirun job holds");
    assert_true(bench->plan.shares_cpus);
}

static void cores_that_other_programs_use_come_last_and_the_least_wanted_first(void **state)
{
    struct bench *bench = start(state, two_sockets);
    struct plan_node *node = add_node(bench, 2, 1, "0-3,8-11");
    bench->contention[0] = CONTENTION_PINNED;
    bench->contention[9] = CONTENTION_BUSY;
    assert_string_equal(cpus(bench), "2 3");
    node->cpus = node->ranks = 3;
    assert_string_equal(cpus(bench), "1 2 3");
    node->cpus = node->ranks = 4;
    assert_string_equal(cpus(bench), "8 1 2 3");
    assert_false(bench->plan.shares_cpus);
}

static void another_program_outweighs_spreading_but_not_a_gpu_or_a_whole_cache(void **state)
{
    struct bench *bench = start(state, four_domains);
    struct plan_node *node = add_node(bench, 2, 1, "0-7");
    for (int cpu = 0; cpu < 4; cpu++)
        bench->contention[cpu] = CONTENTION_PINNED;
    assert_string_equal(cpus(bench), "4 6");
    blueprint_add_gpu(&node->gpus, 0, 0);
    assert_string_equal(cpus(bench), "0 2");

    bench = start(state, four_domains);
    node = add_node(bench, 1, 2, "0-3");
    bench->contention[0] = CONTENTION_PINNED;
    bench->contention[2] = CONTENTION_BUSY;
    assert_string_equal(cpus(bench), "2-3");
    node->cpus = node->threads = 4;
    hwloc_bitmap_set_range(node->mask, 0, 15);
    assert_string_equal(cpus(bench), "4-7");
    node->cpus = node->threads = 6;
    assert_string_equal(cpus(bench), "8-13");
}

static void more_ranks_than_granted_share_the_granted_cpus(void **state)
{
    struct bench *bench = start(state, two_sockets);
    add_node(bench, 5, 1, NULL)->cpus = 2;
    assert_string_equal(cpus(bench), "0 0 4 4 4");
    assert_note(bench, "5 ranks share 2 CPUs, since no more were granted");
    assert_true(bench->plan.shares_cpus);
}

static void a_small_mask_narrows_the_ranks_before_they_share(void **state)
{
    struct bench *bench = start(state, two_sockets);
    add_node(bench, 2, 4, "0-3");
    assert_string_equal(cpus(bench), "0-1 2-3");
    assert_int_equal(bench->plan.ranks[0].threads, 4);
    assert_note(bench, "8 threads share 4 CPUs, since the host allows fewer than were granted");
    add_node(bench, 6, 1, "0-3");
    assert_string_equal(cpus(bench), "0 0 1 1 2 2 3 3");
}

static void slots_with_overlapping_masks_make_way_for_each_other(void **state)
{
    struct bench *bench = start(state, (struct blueprint){.cores = 4});
    add_node(bench, 1, 1, "2-3");
    add_node(bench, 1, 1, "1-2");
    add_node(bench, 2, 1, "0-1");
    assert_string_equal(cpus(bench), "3 2 0 1");

    bench = start(state, (struct blueprint){.cores = 4, .threads = 4});
    add_node(bench, 1, 1, "6,10,15")->bind = BIND_CORES;
    add_node(bench, 1, 1, "0,4,8,12")->bind = BIND_CORES;
    add_node(bench, 1, 1, "0,2")->bind = BIND_CORES;
    assert_string_equal(cpus(bench), "15 4 2");
}

static void bind_cores_refuses_to_share_a_core_but_never_because_of_another_job(void **state)
{
    struct bench *bench = start(state, (struct blueprint){.cores = 2, .threads = 2});
    struct plan_node *node = add_node(bench, 3, 1, NULL);
    node->bind = BIND_CORES;
    assert_contains(cpus(bench),
                    "needs 3 physical cores, one for each thread of each rank, but the job has 2");
    assert_int_equal(bench->error.status, STATUS_USAGE);
    node->ranks = 2;
    bench->taken = cpuset_parse("0,2");
    assert_string_equal(cpus(bench), "0 1");
}

static void bind_none_leaves_the_mask_and_the_memory_policy_alone(void **state)
{
    struct bench *bench = start(state, two_sockets);
    add_node(bench, 2, 1, "2-5")->bind = BIND_NONE;
    assert_string_equal(cpus(bench), "2-5 2-5");
    assert_false(bench->plan.ranks[0].pinned);
    assert_int_equal(bench->plan.ranks[0].membind, MEMBIND_NONE);
    assert_false(bench->plan.shares_cpus);
    add_node(bench, 1, 1, "0");
    add_node(bench, 1, 1, "0");
    assert_string_equal(cpus(bench), "2-5 2-5 0 0");
    assert_note(bench, "4 ranks share 3 CPUs");
}

static void a_mask_without_any_cpu_of_the_machine_is_refused(void **state)
{
    struct bench *bench = start(state, two_sockets);
    add_node(bench, 1, 1, "16-17");
    assert_contains(cpus(bench), "none of the CPUs that node 0 may use (16-17)");
}

static void slot_names_break_ties_in_every_direction(void **state)
{
    struct bench *bench = start(state, two_sockets);
    struct plan_node *node = add_node(bench, 1, 1, NULL);
    AUTO_CPUSET hwloc_bitmap_t chosen = cpuset_create();
    for (int i = 0; i < 64; i++) {
        AUTO_FREE char *name = xformat("slot1_%d@host", i);
        node->slot_name = name;
        cpus(bench);
        node->slot_name = NULL;
        hwloc_bitmap_or(chosen, chosen, bench->plan.ranks->cpus);
    }
    assert_int_equal(topology_count_cores(bench->topology, chosen), 8);
}

static void memory_without_cpus_is_used_only_if_it_is_fast_and_asked_for(void **state)
{
    struct blueprint machine = {.packages = 2, .cores = 2, .extra_memory = "MCDRAM"};
    struct bench *bench = start(state, machine);
    struct plan_node *node = add_node(bench, 2, 1, NULL);
    assert_string_equal(memory(bench), "0 1");
    node->membind = MEMBIND_FAST;
    assert_string_equal(memory(bench), "2 3");

    machine.extra_memory = "GPUMemory";
    bench = start(state, machine);
    add_node(bench, 2, 1, NULL)->membind = MEMBIND_FAST;
    assert_string_equal(memory(bench), "0 1");
    assert_note(bench, "2 ranks are left with ordinary memory");
}

static void cpus_without_memory_get_the_nearest(void **state)
{
    struct bench *bench =
        start(state, (struct blueprint){.packages = 2, .domains = 2, .first_lacks_memory = true});
    add_node(bench, 4, 1, NULL)->membind = MEMBIND_STRICT;
    assert_string_equal(memory(bench), "1 1 2 3");
}

static void a_rank_gets_the_port_nearest_to_its_gpu_or_else_its_cpus(void **state)
{
    struct bench *bench = start(state, (struct blueprint){.packages = 2, .cores = 2, .gpus = 4});
    AUTO_STRVEC struct strvec ports = {0};
    strvec_pushl(&ports, "near0:1=0000:01:00.0", "near1:1=0000:21:00.0", "switch:1=0000:24:00.0",
                 NULL);
    add_node(bench, 1, 1, "0");
    blueprint_add_gpu(&add_node(bench, 1, 1, "1")->gpus, 1, 2);
    cpus(bench);
    plan_choose_ports(&bench->plan, bench->topology, bench->nodes, bench->count, &ports);
    assert_string_equal(bench->plan.ranks[0].rdma_port, "near0:1");
    assert_string_equal(bench->plan.ranks[1].rdma_port, "switch:1");
}

static void a_plan_survives_the_wire_and_no_part_of_it_passes_for_one(void **state)
{
    struct bench *bench = start(state, two_sockets);
    blueprint_add_gpu(&add_node(bench, 3, 2, NULL)->gpus, 1, 0);
    cpus(bench);
    AUTO_WIRE struct wire out = {0};
    plan_wire(&out, &bench->plan);
    for (size_t length = 0; length <= out.written.length; length++) {
        struct wire in = wire_reader(out.written.data, length);
        plan_release(&bench->plan);
        plan_wire(&in, &bench->plan);
        assert_int_equal(wire_done(&in), length == out.written.length);
    }
    assert_int_equal(
        plan_verify(bench->topology, bench->nodes, 1, NULL, &bench->plan, &bench->error), 0);
    assert_int_equal(bench->plan.ranks[0].gpu_numa[0], 1);
    assert_note(bench, "away from the NUMA node of the GPU");
}

static const char *verify(struct bench *bench)
{
    const int result = plan_verify(bench->topology, bench->nodes, bench->count, bench->taken,
                                   &bench->plan, &bench->error);
    return result < 0 ? bench->error.text : "sound";
}

/* What the checker says of a good plan whose first rank has been moved. */
static const char *verify_after_move(struct bench *bench, const char *list)
{
    assert_string_equal(cpus(bench), "0 1");
    cpuset_release(&bench->plan.ranks->cpus);
    bench->plan.ranks->cpus = cpuset_parse(list);
    return verify(bench);
}

static void the_checker_rejects_unsound_plans(void **state)
{
    struct bench *bench = start(state, two_sockets);
    struct plan_node *node = add_node(bench, 2, 1, "0-2,4,9");
    blueprint_add_gpu(&node->gpus, 0, 0);
    blueprint_add_gpu(&node->gpus, 0, 1);
    assert_string_equal(verify_after_move(bench, "2"), "sound");
    assert_contains(verify_after_move(bench, "3"), "outside its slot's mask");
    assert_contains(verify_after_move(bench, "0,2"), "more CPUs than threads");
    assert_contains(verify_after_move(bench, "4"), "NUMA nodes are not those of its CPUs");
    assert_contains(verify_after_move(bench, "9"), "a core is shared while another is free");
    assert_contains(verify_after_move(bench, "1"), "the plan does not say so");
    bench->plan.shares_cpus = true;
    assert_contains(verify(bench), "a CPU is shared while another is free");

    cpus(bench);
    bench->plan.ranks->gpus[0] = 1;
    assert_contains(verify(bench), "a GPU has an uneven share");
    bench->plan.ranks->gpus[0] = 2;
    assert_contains(verify(bench), "a GPU that was not granted");
    node->cpus = 1;
    assert_contains(verify(bench), "more CPUs than were granted");
    node->ranks = 3;
    assert_contains(verify(bench), "a rank is missing");
}

static void cpu_lists_are_parsed_strictly(void **state)
{
    (void)state;
    AUTO_CPUSET hwloc_bitmap_t set = cpuset_parse("010,2-3,3");
    AUTO_FREE char *list = cpuset_format(set);
    assert_string_equal(list, "2-3,10");
    const char *const wrong[] = {"", "1,", ",1", "3-1", "1-", "-1", "0x1", "1 2", "0-99999999999"};
    for (size_t i = 0; i < LENGTH(wrong); i++)
        assert_null(cpuset_parse(wrong[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_spread_over_numa_nodes_and_caches_and_stay_in_order),
        cmocka_unit_test(small_slots_are_placed_as_well_as_one_large_one),
        cmocka_unit_test(sibling_threads_come_last_and_go_to_one_rank),
        cmocka_unit_test(a_wide_rank_keeps_to_one_package),
        cmocka_unit_test(fast_cores_come_first),
        cmocka_unit_test(gpus_are_assigned_in_the_order_of_the_hardware),
        cmocka_unit_test(ranks_that_choose_by_local_rank_sit_by_the_gpu_they_will_choose),
        cmocka_unit_test(a_gpu_whose_numa_node_is_full_or_masked_gets_the_nearest),
        cmocka_unit_test(a_rank_takes_the_cache_that_its_gpu_is_attached_to),
        cmocka_unit_test(a_rank_that_its_gpus_cache_cannot_hold_leaves_other_gpus_theirs),
        cmocka_unit_test(a_slot_without_gpus_leaves_the_near_cores_to_one_with),
        cmocka_unit_test(a_wide_rank_spills_past_the_home_of_another_gpu),
        cmocka_unit_test(a_rank_is_split_within_its_gpus_package_sooner_than_sent_to_another),
        cmocka_unit_test(gpus_that_cannot_be_located_or_divided_equally_are_still_assigned),
        cmocka_unit_test(another_jobs_cores_are_avoided_and_then_its_cpus),
        cmocka_unit_test(cores_that_other_programs_use_come_last_and_the_least_wanted_first),
        cmocka_unit_test(another_program_outweighs_spreading_but_not_a_gpu_or_a_whole_cache),
        cmocka_unit_test(more_ranks_than_granted_share_the_granted_cpus),
        cmocka_unit_test(a_small_mask_narrows_the_ranks_before_they_share),
        cmocka_unit_test(slots_with_overlapping_masks_make_way_for_each_other),
        cmocka_unit_test(bind_cores_refuses_to_share_a_core_but_never_because_of_another_job),
        cmocka_unit_test(bind_none_leaves_the_mask_and_the_memory_policy_alone),
        cmocka_unit_test(a_mask_without_any_cpu_of_the_machine_is_refused),
        cmocka_unit_test(slot_names_break_ties_in_every_direction),
        cmocka_unit_test(memory_without_cpus_is_used_only_if_it_is_fast_and_asked_for),
        cmocka_unit_test(cpus_without_memory_get_the_nearest),
        cmocka_unit_test(a_rank_gets_the_port_nearest_to_its_gpu_or_else_its_cpus),
        cmocka_unit_test(a_plan_survives_the_wire_and_no_part_of_it_passes_for_one),
        cmocka_unit_test(the_checker_rejects_unsound_plans),
        cmocka_unit_test(cpu_lists_are_parsed_strictly),
    };
    return cmocka_run_group_tests(tests, NULL, clear);
}
