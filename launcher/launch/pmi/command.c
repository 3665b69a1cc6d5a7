/* Blanks separate the fields. Words without "=" belong to a message, and are dropped. */
#include "launch/pmi/command.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

enum pmi_reading pmi_command_read(struct strbuf *input, struct strvec *fields)
{
    const char *start = strbuf_text(input);
    const char *newline = memchr(start, '\n', input->length);
    const size_t length = newline ? (size_t)(newline - start) : input->length;
    if (length >= PMI_LINE_BYTES || memchr(start, '\0', length))
        return PMI_NONSENSE;
    if (!newline)
        return PMI_INCOMPLETE;
    AUTO_FREE char *line = xstrndup(start, length);
    AUTO_STRVEC struct strvec words = {0};
    strbuf_consume(input, length + 1);
    strvec_split(&words, line + (text_after(line, "mcmd=") != NULL), " ");
    if (words.count == 0 || !text_matches(words.items[0], "cmd=?*"))
        return PMI_NONSENSE;
    for (size_t i = 0; i < words.count; i++)
        if (text_matches(words.items[i], "[!=]*=*"))
            strvec_push(fields, words.items[i]);
    return PMI_COMMAND;
}
