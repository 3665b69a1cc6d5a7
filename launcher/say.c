#include "say.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

void say(const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    AUTO_FREE char *line = xformat("htmpirun: %s\n", (char *)xcheck(length < 0 ? NULL : text));
    (void)fd_write_all(STDERR_FILENO, line, strlen(line));
}

int say_error(const struct error *error)
{
    if (error->text[0])
        say("%s", error->text);
    return error->status;
}
