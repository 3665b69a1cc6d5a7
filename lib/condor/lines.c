/* Walks the lines of a text file, however an editor saved it. */
#include "lines.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/text.h"

int lines_open(struct lines *lines, const char *file_name, const char *text, size_t length,
               struct error *error)
{
    int number = 1;
    for (size_t i = 0, start = 0; i < length; i++) {
        if (text[i] == '\0')
            return error_set(error,
                             "%s, line %d: a NUL byte, as in UTF-16 or binary data; save the file "
                             "as ASCII or UTF-8 text",
                             file_name, number);
        if (i - start > MAX_LINE_BYTES)
            return error_set(error, "%s, line %d: longer than the limit of %d bytes", file_name,
                             number, MAX_LINE_BYTES);
        if (text[i] == '\n') {
            number++;
            start = i + 1;
        }
    }
    lines->rest = lines->text = xstrndup(text, length);
    return 0;
}

/* Cuts off a line that ends in LF, CR LF or CR. */
static char *cut_line(struct lines *lines)
{
    char *line = lines->rest;
    char *end = line + strcspn(line, "\r\n");
    lines->rest = *end ? end + (text_after(end, "\r\n") ? 2 : 1) : NULL;
    lines->number++;
    *end = '\0';
    return text_after(line, BYTE_ORDER_MARK) ? line + strlen(BYTE_ORDER_MARK) : line;
}

char *lines_next(struct lines *lines)
{
    while (lines->rest) {
        char *line = text_trim(cut_line(lines));
        if (*line && *line != '#')
            return line;
    }
    return NULL;
}

void lines_release(struct lines *lines)
{
    free(lines->text);
    *lines = (struct lines){0};
}
