/* Assertions on text, for cmocka. */
#ifndef TEST_ASSERT_TEXT_H
#define TEST_ASSERT_TEXT_H

#include <string.h>

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("\"%s\" is not in \"%s\"", part, text);                                       \
    } while (0)

/* Compares the strings of a strvec, joined by blanks. */
#define assert_words(vector, expected)                                                             \
    do {                                                                                           \
        char *joined_ = strvec_join(vector, " ");                                                  \
        assert_string_equal(joined_, expected);                                                    \
        free(joined_);                                                                             \
    } while (0)

#endif
