/* The sealed stream, and callers and listeners on real local sockets. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "net/dial.h"
#include "net/listener.h"
#include "net/network.h"
#include "net/socket.h"
#include "test/support/assert_text.h"

static const struct secret OURS = {{1}};
static const struct secret THEIRS = {{2}};

struct pair {
    struct seal caller;
    struct seal listener;
};

static enum seal_result carry(struct seal *from, struct seal *to)
{
    strbuf_add(&to->input, from->output.data, from->output.length);
    strbuf_release(&from->output);
    return seal_read(to);
}

static void say(struct seal *seal, const char *text)
{
    AUTO_STRBUF struct strbuf message = {0};
    strbuf_adds(&message, text);
    seal_write(seal, &message);
}

static int open_pair(void **state)
{
    struct pair *pair = *state = xcalloc(1, sizeof *pair);
    seal_init(&pair->caller, SIDE_CALLER, &OURS);
    seal_init(&pair->listener, SIDE_LISTENER, &OURS);
    return 0;
}

static int close_pair(void **state)
{
    struct pair *pair = *state;
    seal_release(&pair->caller);
    seal_release(&pair->listener);
    free(pair);
    return 0;
}

static struct pair *shake_hands(void **state)
{
    struct pair *pair = *state;
    assert_int_equal(carry(&pair->caller, &pair->listener), SEAL_MORE);
    assert_int_equal(carry(&pair->listener, &pair->caller), SEAL_PROVEN);
    assert_int_equal(carry(&pair->caller, &pair->listener), SEAL_PROVEN);
    return pair;
}

static void a_message_arrives_whole_and_cannot_be_read_on_the_way(void **state)
{
    struct pair *pair = shake_hands(state);
    say(&pair->caller, "start the ranks");
    const struct strbuf *sent = &pair->caller.output;
    assert_null(memmem(sent->data, sent->length, "ranks", strlen("ranks")));
    for (size_t i = 0; i < sent->length; i++) {
        strbuf_addc(&pair->listener.input, sent->data[i]);
        assert_int_equal(seal_read(&pair->listener),
                         i + 1 < sent->length ? SEAL_MORE : SEAL_MESSAGE);
    }
    assert_string_equal(pair->listener.message.data, "start the ranks");
}

static void neither_end_accepts_another_secret(void **state)
{
    struct pair *pair = *state;
    seal_release(&pair->caller);
    seal_init(&pair->caller, SIDE_CALLER, &THEIRS);
    assert_int_equal(carry(&pair->caller, &pair->listener), SEAL_MORE);
    assert_int_equal(carry(&pair->listener, &pair->caller), SEAL_BROKEN);
    assert_int_equal(carry(&pair->caller, &pair->listener), SEAL_BROKEN);
}

static void a_listeners_own_words_prove_nothing_to_it(void **state)
{
    struct pair *pair = *state;
    assert_int_equal(carry(&pair->listener, &pair->listener), SEAL_MORE);
    assert_int_equal(carry(&pair->listener, &pair->listener), SEAL_BROKEN);
}

static void a_recorded_call_proves_nothing_later(void **state)
{
    struct pair *pair = *state;
    struct seal later;
    seal_init(&later, SIDE_LISTENER, &OURS);
    strbuf_add(&later.input, pair->caller.output.data, pair->caller.output.length);
    carry(&pair->caller, &pair->listener);
    carry(&pair->listener, &pair->caller);
    assert_int_equal(carry(&pair->caller, &later), SEAL_BROKEN);
    seal_release(&later);
}

static void a_changed_message_is_refused(void **state)
{
    struct pair *pair = shake_hands(state);
    say(&pair->caller, "exit 0");
    pair->caller.output.data[8] ^= 1;
    assert_int_equal(carry(&pair->caller, &pair->listener), SEAL_BROKEN);
}

static void a_repeated_message_is_refused(void **state)
{
    struct pair *pair = shake_hands(state);
    say(&pair->caller, "signal");
    strbuf_add(&pair->listener.input, pair->caller.output.data, pair->caller.output.length);
    assert_int_equal(carry(&pair->caller, &pair->listener), SEAL_MESSAGE);
    assert_int_equal(seal_read(&pair->listener), SEAL_BROKEN);
}

static void an_oversized_message_is_refused_by_its_length_alone(void **state)
{
    struct pair *pair = shake_hands(state);
    AUTO_WIRE struct wire length = {0};
    wire_int(&length, &(int){MAX_MESSAGE_BYTES + 1});
    strbuf_add(&pair->listener.input, length.written.data, length.written.length);
    assert_int_equal(seal_read(&pair->listener), SEAL_BROKEN);
    assert_contains(pair->listener.fault, "too long");
}

static bool refuse(void *data, struct channel *channel, int type, struct wire *body)
{
    (void)data, (void)channel, (void)type, (void)body;
    return false;
}

static void dialling_passes_over_the_silent_and_the_false(void **state)
{
    (void)state;
    struct error error = {0};
    struct loop *loop = loop_create(NULL, &error);
    AUTO_STRVEC struct strvec addresses = {0};
    for (int i = 0; i < 4; i++)
        strvec_push_owned(&addresses, random_name("@htmpirun/test-"));
    AUTO_CLOSE int silent = socket_listen_local(addresses.items[1], &error);
    struct listener *impostor = listener_create(
        loop, socket_listen_local(addresses.items[2], &error), &THEIRS, refuse, NULL);
    assert_true(silent >= 0);
    assert_null(dial(loop, &addresses, 0, &OURS, 0.6, &(bool){false}, &error));

    struct listener *real =
        listener_create(loop, socket_listen_local(addresses.items[3], &error), &OURS, refuse, NULL);
    struct channel *channel = dial(loop, &addresses, 0, &OURS, 60, &(bool){false}, &error);
    assert_non_null(channel);
    channel_destroy(channel);
    listener_destroy(real);
    listener_destroy(impostor);
    loop_destroy(loop);
}

static void networks_are_chosen_by_name_pattern_or_subnet(void **state)
{
    (void)state;
    static const struct {
        const char *wanted;
        bool has_loopback;
    } cases[] = {
        {NULL, false},           {"lo", true},
        {"x, l?", true},         {"127.0.0.0/8", true},
        {"127.0.0.2/31", false}, {"127.0.0.0/99", false},
        {"::/0", false},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_STRVEC struct strvec offered = {0};
        network_offer(&offered, cases[i].wanted);
        assert_int_equal(strvec_contains(&offered, "lo=127.0.0.1"), cases[i].has_loopback);
    }
}

static void neighbours_are_tried_first_and_own_or_excluded_addresses_never(void **state)
{
    (void)state;
    AUTO_STRVEC struct strvec offered = {0};
    AUTO_STRVEC struct strvec chosen = {0};
    strvec_pushl(&offered, "a=203.0.113.9", "b=127.0.0.1", "nonsense", "c=127.0.0.9",
                 "virbr0=127.0.0.10", "d=127.1.0.1", NULL);
    network_choose(&chosen, &offered, "virbr*,127.1.0.0/16");
    assert_words(&chosen, "127.0.0.9 203.0.113.9");
}

#define PAIR_TEST(name) cmocka_unit_test_setup_teardown(name, open_pair, close_pair)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(a_message_arrives_whole_and_cannot_be_read_on_the_way),
        PAIR_TEST(neither_end_accepts_another_secret),
        PAIR_TEST(a_listeners_own_words_prove_nothing_to_it),
        PAIR_TEST(a_recorded_call_proves_nothing_later),
        PAIR_TEST(a_changed_message_is_refused),
        PAIR_TEST(a_repeated_message_is_refused),
        PAIR_TEST(an_oversized_message_is_refused_by_its_length_alone),
        cmocka_unit_test(dialling_passes_over_the_silent_and_the_false),
        cmocka_unit_test(networks_are_chosen_by_name_pattern_or_subnet),
        cmocka_unit_test(neighbours_are_tried_first_and_own_or_excluded_addresses_never),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
