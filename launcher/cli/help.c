/* Writes --help from the table of options: first those that have a line of their own, then the
 * rest. */
#include "cli/help.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "cli/say.h"
#include "cli/table.h"

enum { HELP_WIDTH = 80 };

static char *synopsis(const struct option_spec *spec)
{
    AUTO_FREE char *flag = option_flag(spec);
    return xformat("%s%s%s", flag, spec->argument ? " " : "", spec->argument ? spec->argument : "");
}

static void help_write(struct strbuf *help)
{
    strbuf_adds(help, "Usage: htmpirun [OPTION...] [--] PROGRAM [ARGUMENT...]\n"
                      "Runs PROGRAM on an HTCondor job's nodes, or here, pinned beside its GPUs.\n"
                      "For example: htmpirun --ranks-per-gpu 1 a.out input.dat\n\n");
    const struct option_spec *spec = option_table;
    for (; spec->help; spec++) {
        AUTO_FREE char *text = synopsis(spec);
        strbuf_addf(help, "  %-31s%s\n", text, spec->help);
    }
    for (size_t column = HELP_WIDTH; option_is_public(spec); spec++) {
        AUTO_FREE char *text = synopsis(spec);
        if (column + strlen(text) + 2 > HELP_WIDTH) {
            strbuf_addc(help, '\n');
            column = 0;
        }
        strbuf_addf(help, "  %s", text);
        column += strlen(text) + 2;
    }
    strbuf_adds(help, "\nEach option has a variable too, such as HTMPI_BIND. See man htmpirun.\n");
}

int help_print(const struct options *options)
{
    AUTO_STRBUF struct strbuf text = {0};
    if (options->help)
        help_write(&text);
    else
        strbuf_adds(&text, "htmpirun " HTMPIRUN_VERSION "\n");
    if (fd_write_all(STDOUT_FILENO, text.data, text.length) == 0)
        return 0;
    struct error error;
    error_set(&error, "cannot write to standard output: %s", strerror(errno));
    return say_error(&error);
}
