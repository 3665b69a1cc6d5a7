/* The head's part in spawning and in finding names, without any MPI. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "launch/direct/names.h"
#include "launch/direct/spawner.h"
#include "test/support/assert_text.h"

/* One rank, in a step of three nodes that have room for 2, 0 and 4 processes. */
static const struct identity ONE = {.host_name = (char[]){"one"}, .directory = (char[]){"/1"}};
static const struct identity TWO = {.host_name = (char[]){"two.org"}, .directory = (char[]){"/2"}};
static const struct share SHARE;
static const struct launch_node NODES[] = {
    {&ONE, .rank_count = 1, .spawn_slots = 2, .share = &SHARE},
    {&ONE, .share = &SHARE},
    {&TWO, .spawn_slots = 4, .share = &SHARE}};
static const struct launch_step STEP = {.nodes = NODES, .node_count = LENGTH(NODES)};

static void assert_placed(struct spawner *spawner, int size, const int *counts, bool shares_cpus)
{
    AUTO(world_release) struct world world = {0};
    world_add_program(&world, NULL)->ranks = size;
    assert_int_equal(spawner_place(spawner, &world, 0, &(struct error){0}), 0);
    assert_memory_equal(world.counts, counts, sizeof(int[LENGTH(NODES)]));
    assert_int_equal(world.shares_cpus, shares_cpus);
}

static void workers_share_with_each_other_before_they_share_with_a_rank(void **state)
{
    AUTO(spawner_release) struct spawner spawner = {&STEP};
    (void)state;
    assert_placed(&spawner, 5, (int[]){1, 0, 4}, false);
    assert_placed(&spawner, 5, (int[]){1, 0, 4}, true);
    assert_placed(&spawner, 6, (int[]){2, 0, 4}, true);
}

static void a_place_is_free_again_when_its_process_has_ended(void **state)
{
    AUTO(spawner_release) struct spawner spawner = {&STEP};
    (void)state;
    assert_placed(&spawner, 2, (int[]){1, 0, 1}, false);
    assert_int_equal(spawner_note_end(&spawner, 1, 1), -1);
    assert_int_equal(spawner_note_end(&spawner, 2, 0), -1);
    assert_int_equal(spawner_note_end(&spawner, 1, 0), 1);
    assert_placed(&spawner, 4, (int[]){1, 0, 3}, false);
    assert_int_equal(spawner_note_end(&spawner, 1, 2), 0);
    assert_int_equal(spawner.total, 4);
}

static void a_spawn_that_names_a_host_runs_there_or_fails(void **state)
{
    AUTO(spawner_release) struct spawner spawner = {&STEP};
    AUTO(world_release) struct world near = {0};
    AUTO(world_release) struct world far = {0};
    struct error error = {0};
    (void)state;
    world_add_program(&near, "two:4,one")->ranks = 6;
    assert_int_equal(spawner_place(&spawner, &near, 0, &error), 0);
    assert_memory_equal(near.counts, ((int[]){1, 0, 5}), sizeof(int[LENGTH(NODES)]));
    world_add_program(&far, "twofold")->ranks = 1;
    assert_int_equal(spawner_place(&spawner, &far, 0, &error), -1);
    assert_contains(error.text, "the host twofold, which is not one of the step");
}

static void note_answer(void *data, const struct packet *request, enum answer answer,
                        const struct strbuf *value)
{
    static const char *const words[] = {"done", "missing", "taken"};
    strbuf_addf(data, "%d:%s ", request->number, value ? strbuf_text(value) : words[answer]);
}

static void ask(struct names *names, int number, enum packet_kind kind, const char *name,
                int status)
{
    AUTO(packet_release)
    struct packet request = {kind, .name = xstrdup(name), .number = number, .status = status};
    strbuf_addf(&request.data, "from%d", number);
    names_serve(names, &request);
}

static void a_name_stays_until_it_is_unpublished(void **state)
{
    AUTO_STRBUF struct strbuf answers = {0};
    AUTO(names_release) struct names names = {note_answer, &answers};
    (void)state;
    ask(&names, 1, PACKET_LOOKUP, "a", 0);
    ask(&names, 2, PACKET_PUBLISH, "a", 0);
    ask(&names, 3, PACKET_PUBLISH, "a", 0);
    ask(&names, 4, PACKET_LOOKUP, "a", 0);
    ask(&names, 5, PACKET_UNPUBLISH, "a", 0);
    ask(&names, 6, PACKET_UNPUBLISH, "a", 0);
    assert_string_equal(answers.data, "1:missing 2:done 3:taken 4:from2 5:done 6:missing ");
}

static void those_who_wait_for_a_name_that_is_read_once_get_it_in_turn(void **state)
{
    AUTO_STRBUF struct strbuf answers = {0};
    AUTO(names_release) struct names names = {note_answer, &answers};
    (void)state;
    ask(&names, 1, PACKET_LOOKUP, "a", NAME_AWAITED_FOR_EVER);
    ask(&names, 2, PACKET_LOOKUP, "a", NAME_AWAITED_FOR_EVER);
    ask(&names, 3, PACKET_LOOKUP, "b", NAME_AWAITED_FOR_EVER);
    ask(&names, 4, PACKET_PUBLISH, "a", NAME_READ_ONCE);
    ask(&names, 5, PACKET_PUBLISH, "a", NAME_READ_ONCE);
    ask(&names, 6, PACKET_LOOKUP, "a", 0);
    assert_string_equal(answers.data, "4:done 1:from4 5:done 2:from5 6:missing ");
}

static void a_name_that_is_there_may_be_replaced_or_get_a_successor(void **state)
{
    AUTO_STRBUF struct strbuf answers = {0};
    AUTO(names_release) struct names names = {note_answer, &answers};
    (void)state;
    ask(&names, 1, PACKET_PUBLISH, "a", NAME_REPLACES);
    ask(&names, 2, PACKET_PUBLISH, "a", NAME_REPLACES);
    ask(&names, 3, PACKET_PUBLISH, "b", NAME_READ_ONCE);
    ask(&names, 4, PACKET_PUBLISH, "b", NAME_READ_ONCE);
    ask(&names, 5, PACKET_LOOKUP, "a", 0);
    for (int number = 6; number <= 8; number++)
        ask(&names, number, PACKET_LOOKUP, "b", 0);
    assert_string_equal(answers.data,
                        "1:done 2:done 3:done 4:done 5:from2 6:from3 7:from4 8:missing ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(workers_share_with_each_other_before_they_share_with_a_rank),
        cmocka_unit_test(a_place_is_free_again_when_its_process_has_ended),
        cmocka_unit_test(a_spawn_that_names_a_host_runs_there_or_fails),
        cmocka_unit_test(a_name_stays_until_it_is_unpublished),
        cmocka_unit_test(a_name_that_is_there_may_be_replaced_or_get_a_successor),
        cmocka_unit_test(those_who_wait_for_a_name_that_is_read_once_get_it_in_turn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
