/* Contact files. Other programs write and read them too, so the format is pinned here. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "condor/contact.h"
#include "test/support/assert_text.h"

#define CLEAN                                                                                      \
    "0 nodea.example.org 4444 alice /execute/dir_9041 1700000100\n"                                \
    "1 nodeb.example.org 4445 alice /execute/dir_2211 1700000100\n"

static void assert_reads_as(const char *text, const char *expected)
{
    struct contact_list list = {0};
    struct error error = {0};
    if (contact_list_parse(&list, "contact", text, strlen(text), &error) < 0)
        fail_msg("%s", error.text);
    AUTO_STRBUF struct strbuf written = {0};
    for (size_t i = 0; i < list.count; i++)
        contact_format(&list.items[i], &written);
    assert_string_equal(strbuf_text(&written), expected);
    contact_list_release(&list);
}

static void assert_refused(const char *text, size_t length, const char *message)
{
    struct contact_list list = {0};
    struct error error = {0};
    assert_int_equal(contact_list_parse(&list, "contact", text, length, &error), -1);
    assert_int_equal(error.status, STATUS_USAGE);
    assert_contains(error.text, message);
    assert_int_equal(list.count, 0);
}

static void fields_are_node_host_port_user_directory_and_stamp(void **state)
{
    (void)state;
    static const char text[] = "0 nodea 4444 alice /my  jobs/run 2 1700000100\n";
    struct contact_list list = {0};
    struct error error = {0};
    assert_int_equal(contact_list_parse(&list, "contact", text, strlen(text), &error), 0);
    assert_int_equal(list.count, 1);
    assert_string_equal(list.items[0].host, "nodea");
    assert_int_equal(list.items[0].port, 4444);
    assert_string_equal(list.items[0].user, "alice");
    assert_string_equal(list.items[0].directory, "/my  jobs/run 2");
    assert_int_equal(list.items[0].stamp, 1700000100);
    contact_list_release(&list);
}

static void what_is_read_is_written_back_unchanged(void **state)
{
    (void)state;
    static const char *const files[] = {CLEAN, "0 nodea 4444 alice /scratch/dir_77\n",
                                        "0 fd00::1 0 alice /with space/x 1700000100\n"};
    for (size_t i = 0; i < LENGTH(files); i++)
        assert_reads_as(files[i], files[i]);
}

static void a_file_reads_the_same_however_it_was_saved(void **state)
{
    (void)state;
    static const char *const files[] = {
        "\xef\xbb\xbf" CLEAN,
        "\n# node host port\n  \n" CLEAN "\n\n",
        "1\tNodeB.Example.ORG\t4445\talice\t/execute/dir_2211\t1700000100 \r\n"
        "  0  nodea.example.org  4444  alice  /execute/dir_9041  1700000100",
        "0 nodea.example.org 4444 alice /execute/dir_9041 1700000100\r"
        "1 nodeb.example.org 4445 alice /execute/dir_2211 1700000100\r",
    };
    for (size_t i = 0; i < LENGTH(files); i++)
        assert_reads_as(files[i], CLEAN);
}

static void lines_of_earlier_runs_are_dropped(void **state)
{
    (void)state;
    assert_reads_as("1 nodec 4444 alice /d 1699999000\n" CLEAN "2 noded 1 alice /d 1699999000\n",
                    CLEAN);
}

static void of_several_addresses_the_first_counts(void **state)
{
    (void)state;
    assert_reads_as("0 192.0.2.11 172.17.0.1 fe80::1%eth0 4444 alice /d 1700000100\n",
                    "0 192.0.2.11 4444 alice /d 1700000100\n");
}

static void a_fault_is_named_with_its_file_and_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "contact lists no node"},
        {"0 a 1 u /d\n\nx b 1 u /d\n", "contact, line 3: the node \"x\" is no number"},
        {"-1 a 1 u /d\n", "line 1: the node \"-1\""},
        {"100000 a 1 u /d\n", "from 0 to 99999"},
        {"0 a ssh u /d\n", "line 1: the port \"ssh\""},
        {"0 a 65536 u /d\n", "line 1: the port \"65536\""},
        {"0 a 1 u\n", "line 1: too few fields"},
        {"0 a 1 u 1700000100\n", "line 1: the directory \"1700000100\""},
        {"0 -v 1 u /d\n", "line 1: \"-v\" is no host name"},
        {"0 a 1 u /d\r\n0 b 1 u /d\r\n", "line 2: node 0 is already on line 1"},
        {"0 a 1 u /d\n2 b 1 u /d\n", "line 2: node 2 is listed, but node 1 is missing"},
        {"0 a 1 u /d 1700000000\n1 b 1 u /d 1700000100\n", "node 0 with the same stamp is missing"},
        {"0 a 1 u /d 1700000100\n1 b 1 u /d 17000001OO\n", "line 2: no number ends the line"},
        {"0 a 1 u /d 1700000100\n1 b 1 u /d 17000\n", "line 2: no number ends the line"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_refused(cases[i][0], strlen(cases[i][0]), cases[i][1]);
    assert_refused("0\0 \0a\0", 6, "line 1: a NUL byte, as in UTF-16");
}

static void a_small_number_at_the_end_is_part_of_the_directory(void **state)
{
    (void)state;
    assert_reads_as("0 a 1 u /run 1\n1 b 1 u /run 2\n", "0 a 1 u /run 1\n1 b 1 u /run 2\n");
}

static void the_most_nodes_are_read_and_an_overlong_line_is_refused(void **state)
{
    (void)state;
    AUTO_STRBUF struct strbuf text = {0};
    for (int i = 0; i < MAX_NODES; i++)
        strbuf_addf(&text, "%d h%d 22 u /d 1700000100\n", i, i);
    assert_reads_as(text.data, text.data);
    memset(text.data, 'x', text.length);
    assert_refused(text.data, text.length, "line 1: longer than the limit");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_are_node_host_port_user_directory_and_stamp),
        cmocka_unit_test(what_is_read_is_written_back_unchanged),
        cmocka_unit_test(a_file_reads_the_same_however_it_was_saved),
        cmocka_unit_test(lines_of_earlier_runs_are_dropped),
        cmocka_unit_test(of_several_addresses_the_first_counts),
        cmocka_unit_test(a_fault_is_named_with_its_file_and_line),
        cmocka_unit_test(a_small_number_at_the_end_is_part_of_the_directory),
        cmocka_unit_test(the_most_nodes_are_read_and_an_overlong_line_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
