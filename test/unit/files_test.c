/* What the head does with names that no honest node would send, and HTCondor's rules for output. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/file.h"
#include "condor/outputs.h"

static void read_outputs(struct outputs *outputs, const char *text)
{
    AUTO_AD struct ad job = {0};
    assert_int_equal(ad_parse(&job, "ad", text, strlen(text), &(struct error){0}), 0);
    outputs_read(outputs, &job);
}

static void named_outputs_and_remaps_are_read_as_users_write_them(void **state)
{
    (void)state;
    AUTO(outputs_release) struct outputs head = {0};
    AUTO(outputs_release) struct outputs own = {0};
    read_outputs(&head, "TransferOutput = \"\"\nTransferOutputRemaps = \"b=c;log = log.0\"\n");
    read_outputs(&own, "TransferOutput = \" ./case/ , a b,deep//log,/etc,../up\"\n"
                       "TransferOutputRemaps = \" b = c ; log=log.1\"\n"
                       "TransferOutputStats = [ CedarFilesCountTotal = 8; CedarFilesCountLastRun = "
                       "3; OsdfFilesCountTotal = 1 ]\n");
    AUTO_FREE char *names = strvec_join(&own.names, "|");
    assert_string_equal(names, "case|a b|deep/log");
    assert_true(outputs_cover(&own, "case/x") && !outputs_cover(&own, "cases") &&
                !outputs_cover(&head, "x"));
    assert_true(outputs_cover(&(struct outputs){0}, "x") &&
                !outputs_cover(&(struct outputs){0}, "x/y"));
    assert_int_equal(own.earlier_count, 9);

    AUTO_STRVEC struct strvec remapped = {0};
    outputs_list_remapped(&own, &head, &remapped);
    assert_true(strvec_contains(&remapped, "deep/log") && !strvec_contains(&remapped, "b"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(named_outputs_and_remaps_are_read_as_users_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
