/* Formats the launcher's own lines. */
#include "cli/say.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

void say_into(struct strbuf *line, const char *text)
{
    AUTO_FREE char *escaped = text_escape(text);
    strbuf_addf(line, "htmpirun: %s\n", escaped);
}

int say_error(const struct error *error)
{
    AUTO_STRBUF struct strbuf line = {0};
    if (error->text[0])
        say_into(&line, error->text);
    (void)fd_write_all(STDERR_FILENO, line.data, line.length);
    return error->status;
}
