#include "local/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

void say_into(struct strbuf *line, const char *text)
{
    AUTO_FREE char *escaped = text_escape(text);
    strbuf_addf(line, "htmpirun: %s\n", escaped);
}

void say(const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    AUTO_STRBUF struct strbuf line = {0};
    say_into(&line, xcheck(length < 0 ? NULL : text));
    (void)fd_write_all(STDERR_FILENO, line.data, line.length);
}

int say_error(const struct error *error)
{
    if (error->text[0])
        say("%s", error->text);
    return error->status;
}
