/* The Chirp client: the bytes that it sends, and what it makes of each kind of reply. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "test/support/assert_text.h"
#include "test/support/scripted_chirp.h"

static struct scripted_chirp script;
static struct error error;

static struct chirp *start(const char *replies, bool stays_silent)
{
    script = (struct scripted_chirp){
        .replies = replies, .length = strlen(replies), .stays_silent = stays_silent};
    scripted_chirp_start(&script);
    return script.client;
}

/* `requests` may be NULL. */
static void stop_having_heard(const char *requests)
{
    scripted_chirp_stop(&script);
    if (requests)
        assert_string_equal(strbuf_text(&script.heard), requests);
    strbuf_release(&script.heard);
}

static void a_file_is_written_privately_under_its_own_name(void **state)
{
    (void)state;
    AUTO_STRBUF struct strbuf contents = {0};
    strbuf_adds(&contents, "abc");
    assert_int_equal(chirp_put_file(start("0\n7\n7\n3\n", false), "/a b\\c", &contents, &error),
                     CHIRP_OK);
    stop_having_heard("cookie secret\nputfile /a\\ b\\\\c 384 0\nputfile /a\\ b\\\\c 384 3\nabc");

    assert_int_equal(chirp_put_file(start("0\n7\n7\n2\n", false), "/f", &contents, &error),
                     CHIRP_FAILED);
    assert_contains(error.text, "no space");
    stop_having_heard("cookie secret\nputfile /f 384 0\nputfile /f 384 3\nabc");
}

static void calls_share_one_connection(void **state)
{
    (void)state;
    struct chirp *chirp = start("0\n3\na\nb9\nUNDEFINED0\n", false);
    AUTO_STRBUF struct strbuf bytes = {0};
    assert_int_equal(chirp_get_file(chirp, "/f", &bytes, &error), CHIRP_OK);
    assert_int_equal(chirp_get_attribute(chirp, "X", &bytes, &error), CHIRP_MISSING);
    assert_string_equal(bytes.data, "a\nb");
    assert_int_equal(chirp_remove_file(chirp, "/f", &error), CHIRP_OK);
    stop_having_heard("cookie secret\ngetfile /f\nget_job_attr X\nunlink /f\n");
}

static void each_reply_has_its_meaning(void **state)
{
    (void)state;
    static const struct {
        const char *replies;
        enum chirp_result result;
        const char *message;
    } cases[] = {
        {"0\n-3\n", CHIRP_MISSING, "no such file"},
        {"0\n-5\n", CHIRP_OK, ""},
        {"0\n-17\n", CHIRP_BUSY, "does not answer"},
        {"0\n-8\n", CHIRP_FAILED, "ENABLE_CHIRP_IO"},
        {"0\n-2\n", CHIRP_FAILED, "LIMIT_DIRECTORY_ACCESS"},
        {"0\n-127\n", CHIRP_FAILED, "code -127"},
        {"-1\n", CHIRP_FAILED, "refused the cookie"},
        {"0\n10\nshort", CHIRP_BUSY, "no answer"},
        {"0\n2000000000\n", CHIRP_FAILED, "too long"},
        {"HTTP/1.1 400\n", CHIRP_FAILED, "not Chirp"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_STRBUF struct strbuf bytes = {0};
        assert_int_equal(chirp_get_file(start(cases[i].replies, false), "/f", &bytes, &error),
                         cases[i].result);
        assert_contains(error.text, cases[i].message);
        assert_null(strstr(error.text, "secret"));
        assert_int_equal(bytes.length, 0);
        stop_having_heard(NULL);
    }
}

static void a_silent_proxy_is_given_up_on(void **state)
{
    (void)state;
    AUTO_STRBUF struct strbuf bytes = {0};
    chirp_set_timeout(start("0\n", true), 0.02);
    assert_int_equal(chirp_get_file(script.client, "/f", &bytes, &error), CHIRP_BUSY);
    stop_having_heard(NULL);
}

static void a_line_break_in_a_path_is_never_sent(void **state)
{
    (void)state;
    assert_int_equal(chirp_remove_file(start("0\n0\n", false), "/a\nb", &error), CHIRP_FAILED);
    stop_having_heard("cookie secret\n");
}

static void a_long_message_becomes_several_events_of_whole_words(void **state)
{
    (void)state;
    AUTO_FREE char *text = xformat("%0100d %030d end\nnext\n", 1, 2);
    AUTO_FREE char *heard =
        xformat("cookie secret\nulog %0100d\nulog %030d\\ end\nulog next\n", 1, 2);
    assert_int_equal(chirp_log(start("0\n0\n0\n0\n", false), text, &error), CHIRP_OK);
    stop_having_heard(heard);
}

static void a_job_without_chirp_is_told_the_knobs(void **state)
{
    (void)state;
    assert_null(chirp_create(NULL, &error));
    assert_contains(error.text, "ENABLE_CHIRP");
    assert_null(chirp_create("/dev/null", &error));
    assert_contains(error.text, "/dev/null, line 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_written_privately_under_its_own_name),
        cmocka_unit_test(calls_share_one_connection),
        cmocka_unit_test(each_reply_has_its_meaning),
        cmocka_unit_test(a_silent_proxy_is_given_up_on),
        cmocka_unit_test(a_line_break_in_a_path_is_never_sent),
        cmocka_unit_test(a_long_message_becomes_several_events_of_whole_words),
        cmocka_unit_test(a_job_without_chirp_is_told_the_knobs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
