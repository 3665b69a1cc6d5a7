/* Checks and expands patterns. */
#include "cli/pattern.h"

#include <string.h>
#include <time.h>

#include "base/clock.h"

bool pattern_is_valid(const char *pattern)
{
    for (const char *sign = pattern; (sign = strchr(sign, '%')); sign += 2)
        if (!sign[1] || !strchr("rnhs%", sign[1]))
            return false;
    return true;
}

static void add_date(struct strbuf *out)
{
    const time_t now = time(NULL);
    struct tm local;
    char text[64];
    strbuf_add(out, text, strftime(text, sizeof text, "%a %b %e %T %Y", localtime_r(&now, &local)));
}

static void add_field(char letter, const struct pattern_fields *fields, struct strbuf *out)
{
    switch (letter) {
    case 'r':
    case 'o':
        if (letter == 'r' && fields->world > 0)
            strbuf_addf(out, "%d.", fields->world);
        strbuf_addf(out, "%d", fields->rank);
        break;
    case 'w':
    case 'W':
        strbuf_addf(out, "%d", fields->world + (letter == 'W'));
        break;
    case 'R':
        strbuf_addf(out, "%0*d", snprintf(NULL, 0, "%d", fields->rank_count), fields->rank);
        break;
    case 'n':
        strbuf_addf(out, "%d", fields->node);
        break;
    case 'h':
        strbuf_adds(out, fields->host);
        break;
    case 's':
        strbuf_addf(out, "%d", fields->step);
        break;
    case 'J':
        strbuf_addf(out, "%s@%d", fields->job, fields->world + 1);
        break;
    case 'T':
        add_date(out);
        break;
    case 't':
        strbuf_addf(out, "%d", (int)(clock_now() - fields->start));
        break;
    default:
        strbuf_addc(out, letter);
    }
}

void pattern_expand(const char *pattern, const struct pattern_fields *fields, struct strbuf *out)
{
    for (; *pattern; pattern++) {
        if (*pattern == '%' && pattern[1])
            add_field(*++pattern, fields, out);
        else
            strbuf_addc(out, *pattern);
    }
}
