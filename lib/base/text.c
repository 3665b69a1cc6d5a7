/* Comparing, matching, parsing and escaping strings. */
#include "base/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/strbuf.h"

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

const char *text_after(const char *text, const char *prefix)
{
    const size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

bool text_to_int(const char *text, int min, int max, int *value)
{
    if (!text || !isdigit((unsigned char)text[*text == '-']))
        return false;
    char *end = NULL;
    const long long number = strtoll(text, &end, 10);
    if (*end || number < min || number > max)
        return false;
    *value = (int)number;
    return true;
}

/* As Slurm reads them: after days come hours, and otherwise the last field is seconds. */
bool text_to_seconds(const char *text, int *seconds)
{
    static const struct {
        const char *form; /* without its digits */
        long units[4];
    } forms[] = {
        {"", {1}},
        {"s", {1}},
        {"m", {60}},
        {"h", {3600}},
        {"d", {86400}},
        {":", {60, 1}},
        {"::", {3600, 60, 1}},
        {"-", {86400, 3600}},
        {"-:", {86400, 3600, 60}},
        {"-::", {86400, 3600, 60, 1}},
    };
    enum { FIELDS = 4, MOST_DIGITS = 9 };
    char form[FIELDS + 1] = "";
    long numbers[FIELDS] = {0};
    size_t count = 0;
    for (size_t digits; count < FIELDS && (digits = strspn(text, "0123456789")) > 0; count++) {
        numbers[count] = digits > MOST_DIGITS ? INT_MAX : strtol(text, NULL, 10);
        form[count] = text[digits];
        text += digits + (text[digits] != '\0');
    }
    for (size_t i = 0; i < LENGTH(forms) && !*text && count > 0; i++) {
        long sum = 0;
        for (size_t j = 0; j < count; j++)
            sum += numbers[j] * forms[i].units[j];
        const bool is_whole = count == FIELDS || !forms[i].units[count];
        if (strcmp(form, forms[i].form) == 0 && is_whole && sum > 0 && sum < INT_MAX) {
            *seconds = (int)sum;
            return true;
        }
    }
    return false;
}

bool text_to_signal(const char *text, int *signal)
{
    static const struct {
        const char *name;
        int number;
    } signals[] = {
        {"HUP", SIGHUP},   {"INT", SIGINT},     {"QUIT", SIGQUIT}, {"ABRT", SIGABRT},
        {"KILL", SIGKILL}, {"USR1", SIGUSR1},   {"USR2", SIGUSR2}, {"ALRM", SIGALRM},
        {"TERM", SIGTERM}, {"CONT", SIGCONT},   {"TSTP", SIGTSTP}, {"URG", SIGURG},
        {"XCPU", SIGXCPU}, {"WINCH", SIGWINCH}, {"PWR", SIGPWR},
    };
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    for (size_t i = 0; i < LENGTH(signals); i++) {
        if (strcasecmp(name, signals[i].name) == 0) {
            *signal = signals[i].number;
            return true;
        }
    }
    return text_to_int(text, 1, NSIG - 1, signal);
}

bool text_matches(const char *text, const char *patterns)
{
    AUTO_FREE char *copy = xstrdup(patterns);
    char *rest = copy;
    for (const char *pattern; (pattern = strsep(&rest, "|"));)
        if (fnmatch(pattern, text, 0) == 0)
            return true;
    return false;
}

char *text_escape(const char *text)
{
    static const char named[] = "\n\r\t";
    struct strbuf escaped = {0};
    for (const unsigned char *next = (const unsigned char *)text; *next; next++) {
        const char *name = strchr(named, *next);
        if (name)
            strbuf_addf(&escaped, "\\%c", "nrt"[name - named]);
        else if (*next < ' ' || *next == 0x7f)
            strbuf_addf(&escaped, "\\x%02x", *next);
        else if (next[0] == 0xc2 && next[1] >= 0x80 && next[1] < 0xa0) /* C1, in UTF-8 */
            strbuf_addf(&escaped, "\\u%04x", *++next);
        else
            strbuf_addc(&escaped, (char)*next);
    }
    return strbuf_detach(&escaped);
}

void text_replace_byte(char *text, char old, char new)
{
    while ((text = strchr(text, old)))
        *text++ = new;
}

const char *plural(long count)
{
    return count == 1 ? "" : "s";
}
