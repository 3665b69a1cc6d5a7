/* Blanks separate the fields of a line. A word without "=" continues the value before it, and a
 * put's value is all the rest. */
#include "launch/pmi/command.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

static void split_line(const char *line, struct strvec *fields)
{
    const char *start = line;
    for (const char *next = line; !text_after(start, "value=") && (next = strchr(next, ' '));) {
        const char *end = next;
        next += strspn(next, " ");
        if (*next && (*next == '=' || next[strcspn(next, " =")] != '='))
            continue;
        strvec_push_owned(fields, xstrndup(start, (size_t)(end - start)));
        start = next;
    }
    if (*start)
        strvec_push(fields, start);
}

enum pmi_reading pmi_command_read(struct strbuf *input, struct strvec *fields)
{
    const char *start = strbuf_text(input);
    const bool has_lines = text_after(start, "mcmd=");
    const char *mark = has_lines ? "\nendcmd\n" : "\n";
    const char *end = memmem(start, input->length, mark, strlen(mark));
    const size_t length = end ? (size_t)(end - start) : input->length;
    if (length >= PMI_COMMAND_BYTES || memchr(start, '\0', length))
        return PMI_NONSENSE;
    if (!end)
        return PMI_INCOMPLETE;
    AUTO_FREE char *text = xstrndup(start + has_lines, length - has_lines);
    strbuf_consume(input, length + strlen(mark));
    if (!text_matches(text, "cmd=[! \n]*"))
        return PMI_NONSENSE;
    if (has_lines)
        strvec_split(fields, text, "\n");
    else
        split_line(text, fields);
    return PMI_COMMAND;
}
