/* Reads the literal attributes of a ClassAd file. */
#include "condor/ad.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "lines.h"

enum { MAX_ATTRIBUTES = 100000 };

/* Ignores text that is no assignment: a string with a newline in it is written over two lines. */
static void add_assignment(struct ad *ad, char *text, int line)
{
    text = text_trim(text);
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    char *equals = text + length + strspn(text + length, " \t");
    if (length == 0 || *equals != '=')
        return;
    if ((ad->count & (ad->count - 1)) == 0)
        ad->items = xreallocarray(ad->items, 2 * ad->count + 1, sizeof *ad->items);
    ad->items[ad->count++] = (struct ad_attribute){
        .name = xstrndup(text, length),
        .expression = xstrdup(text_trim(equals + 1)),
        .line = line,
    };
}

int ad_parse(struct ad *ad, const char *file_name, const char *text, size_t length,
             struct error *error)
{
    AUTO_LINES struct lines lines = {0};
    if (lines_open(&lines, file_name, text, length, error) < 0)
        return -1;
    for (char *line; (line = lines_next(&lines));) {
        add_assignment(ad, line, lines.number);
        if (ad->count > MAX_ATTRIBUTES)
            return error_set(error, "%s, line %d: more than the limit of %d attributes", file_name,
                             lines.number, MAX_ATTRIBUTES);
    }
    if (ad->count == 0)
        return error_set(error, "%s is no ClassAd: it has no line of the form Name = value",
                         file_name);
    return 0;
}

int ad_read(struct ad *ad, const char *path, struct error *error)
{
    AUTO_STRBUF struct strbuf contents = {0};
    if (file_read(path, MAX_FILE_BYTES, &contents, error) < 0)
        return -1;
    return ad_parse(ad, path, strbuf_text(&contents), contents.length, error);
}

void ad_release(struct ad *ad)
{
    for (size_t i = 0; i < ad->count; i++) {
        free(ad->items[i].name);
        free(ad->items[i].expression);
    }
    free(ad->items);
    *ad = (struct ad){0};
}

const struct ad_attribute *ad_find(const struct ad *ad, const char *name)
{
    for (size_t i = ad->count; i-- > 0;)
        if (strcasecmp(ad->items[i].name, name) == 0)
            return &ad->items[i];
    return NULL;
}

/* The closing quote of the string that opens at `text`, or the text's end. These files are in the
 * old ClassAd syntax, where a backslash escapes only a quote, and not one that ends the line. */
static const char *string_end(const char *text)
{
    for (text++; *text && *text != '"'; text++)
        if (text[0] == '\\' && text[1] == '"' && text[2])
            text++;
    return text;
}

char *ad_string(const struct ad *ad, const char *name)
{
    const struct ad_attribute *attribute = ad_find(ad, name);
    if (!attribute || attribute->expression[0] != '"')
        return NULL;
    const char *end = string_end(attribute->expression);
    if (!text_equal(end, "\""))
        return NULL;
    struct strbuf value = {0};
    for (const char *next = attribute->expression + 1; next < end; next++)
        if (next[0] != '\\' || next[1] != '"' || next + 1 == end)
            strbuf_addc(&value, *next);
    return strbuf_detach(&value);
}

bool ad_is_true(const struct ad *ad, const char *name)
{
    const struct ad_attribute *attribute = ad_find(ad, name);
    return attribute && strcasecmp(attribute->expression, "true") == 0;
}

bool ad_int(const struct ad *ad, const char *name, int min, int max, int *value)
{
    const struct ad_attribute *attribute = ad_find(ad, name);
    if (!attribute)
        return false;
    char *end = NULL;
    const double number = strtod(attribute->expression, &end);
    if (end == attribute->expression || *end || !(number >= min && number <= max) ||
        number > (int)number || number < (int)number)
        return false;
    *value = (int)number;
    return true;
}

/* The length of `text` up to the first ; or ] that is in no string and no inner bracket. */
static size_t assignment_length(const char *text)
{
    const char *next = text;
    for (size_t depth = 0; *next && (depth > 0 || !strchr(";]", *next));) {
        if (*next == '"')
            next = string_end(next);
        depth += *next == '[';
        depth -= *next == ']';
        next += *next != '\0';
    }
    return (size_t)(next - text);
}

void ad_nested(const struct ad *ad, const char *name, struct ad *nested)
{
    const struct ad_attribute *attribute = ad_find(ad, name);
    if (!attribute || attribute->expression[0] != '[')
        return;
    for (const char *next = attribute->expression; *next && *next != ']';) {
        const size_t length = assignment_length(++next);
        AUTO_FREE char *assignment = xstrndup(next, length);
        add_assignment(nested, assignment, attribute->line);
        next += length;
    }
}
