/* Times and signals, as users write them. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/text.h"

static void a_duration_has_the_forms_of_slurm_or_a_unit(void **state)
{
    static const struct {
        const char *text;
        int seconds; /* 0 if it is refused */
    } cases[] = {
        {"90", 90},
        {"90s", 90},
        {"30m", 1800},
        {"2h", 7200},
        {"1d", 86400},
        {"1:30", 90},
        {"1:30:00", 5400},
        {"2-00:00:00", 172800},
        {"1-2", 93600},
        {"08:09", 489},
        {"0-1:01", 3660},
        {""},
        {"0"},
        {"-5"},
        {"1:"},
        {"1-"},
        {"1.5h"},
        {"1h30m"},
        {"m"},
        {"1:2:3:4"},
        {"5 "},
        {"99999999999"},
        {"1-2:3:4:"},
        {"90ms"},
    };
    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        int seconds = 0;
        if (text_to_seconds(cases[i].text, &seconds) != (cases[i].seconds > 0) ||
            seconds != cases[i].seconds)
            fail_msg("'%s' gave %d", cases[i].text, seconds);
    }
}

static void a_signal_is_a_name_or_a_number(void **state)
{
    int signal = 0;
    (void)state;
    assert_true(text_to_signal("usr1", &signal) && signal == SIGUSR1);
    assert_true(text_to_signal("SIGTERM", &signal) && signal == SIGTERM);
    assert_true(text_to_signal("2", &signal) && signal == SIGINT);
    assert_false(text_to_signal("0", &signal) || text_to_signal("SIG", &signal));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_duration_has_the_forms_of_slurm_or_a_unit),
        cmocka_unit_test(a_signal_is_a_name_or_a_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
