/* Comparing, matching, parsing and escaping strings. */
#include "base/text.h"

#include <ctype.h>
#include <fnmatch.h>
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

const char *plural(long count)
{
    return count == 1 ? "" : "s";
}
