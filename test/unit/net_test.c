/* The sealed stream, and callers and listeners on real local sockets. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "net/dial.h"
#include "net/listener.h"
#include "net/network.h"
#include "net/socket.h"
#include "test/support/assert_text.h"
#include "test/support/stream_pair.h"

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

static void *echo(void *stream)
{
    struct error error;
    void *data = NULL;
    for (ssize_t length; (length = stream_receive(stream, &data, &error)) >= 0;)
        (void)stream_send(stream, data, (size_t)length, &error);
    return NULL;
}

static void a_stream_carries_empty_and_large_messages_both_ways(void **state)
{
    (void)state;
    enum { RECORD = 64 << 10, LARGEST = 3 << 20 };
    static const size_t lengths[] = {0, 1, RECORD - 1, RECORD, RECORD + 1, LARGEST, 0, 7};
    AUTO_FREE char *sent = xcalloc(1, LARGEST);
    struct stream *ends[2];
    struct error error;
    pthread_t thread;
    void *data = NULL;
    stream_pair_create(ends);
    assert_int_equal(pthread_create(&thread, NULL, echo, ends[1]), 0);
    for (size_t i = 0; i < LENGTH(lengths); i++) {
        randombytes_buf(sent, lengths[i]);
        assert_int_equal(stream_send(ends[0], sent, lengths[i], &error), 0);
        assert_int_equal(stream_receive(ends[0], &data, &error), lengths[i]);
        assert_memory_equal(data, sent, lengths[i]);
    }
    stream_destroy(ends[0]);
    pthread_join(thread, NULL);
    stream_destroy(ends[1]);
}

enum fate { CHANGED, REPLAYED, REFLECTED, DROPPED };

/* Takes a record off the socket, and puts something else in its place. */
static void assert_refused(enum fate fate, size_t changed_byte)
{
    struct stream *ends[2];
    struct error error;
    char record[64];
    void *data = NULL;
    stream_pair_create(ends);
    assert_int_equal(stream_send(ends[0], "unlink", 6, &error), 0);
    const size_t length = (size_t)recv(stream_socket(ends[1]), record, sizeof record, 0);
    assert_in_range(length, changed_byte + 1, sizeof record);
    assert_null(memmem(record, length, "unlink", 6));
    record[changed_byte] = (char)(record[changed_byte] ^ (fate == CHANGED ? 4 : 0));
    struct stream *from = ends[fate == REFLECTED];
    struct stream *to = ends[fate != REFLECTED];
    for (int i = 0; i < (fate == REPLAYED ? 2 : fate != DROPPED); i++)
        assert_int_equal(send(stream_socket(from), record, length, 0), length);
    if (fate == REPLAYED)
        assert_int_equal(stream_receive(to, &data, &error), 6);
    assert_int_equal(stream_send(from, "rename", 6, &error), 0);
    shutdown(stream_socket(from), SHUT_WR);
    assert_int_equal(stream_receive(to, &data, &error), -1);
    assert_int_equal(error.status, STATUS_BROKEN);
    stream_destroy(ends[0]);
    stream_destroy(ends[1]);
}

static void a_stream_refuses_a_changed_replayed_reflected_or_dropped_record(void **state)
{
    (void)state;
    enum { RECORD_BYTES = 4 + 16 + 6 };
    for (size_t i = 0; i < RECORD_BYTES; i++)
        assert_refused(CHANGED, i);
    for (enum fate fate = REPLAYED; fate <= DROPPED; fate++)
        assert_refused(fate, 0);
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
        cmocka_unit_test(a_stream_carries_empty_and_large_messages_both_ways),
        cmocka_unit_test(a_stream_refuses_a_changed_replayed_reflected_or_dropped_record),
        cmocka_unit_test(dialling_passes_over_the_silent_and_the_false),
        cmocka_unit_test(networks_are_chosen_by_name_pattern_or_subnet),
        cmocka_unit_test(neighbours_are_tried_first_and_own_or_excluded_addresses_never),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
