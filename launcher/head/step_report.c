/* report/ has the formats. */
#include "head/step_report.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "cli/say.h"
#include "report/report.h"

static int save(const struct step_order *order, const char *name, const struct strbuf *contents,
                struct error *error)
{
    AUTO_FREE char *path = step_order_path(order, name);
    return file_write(path, 0666 & ~(mode_t)order->limits.umask, contents, error);
}

int step_report_save(const struct launch_step *step, const struct step_order *order,
                     struct error *error)
{
    const struct options *options = step->options;
    AUTO_STRBUF struct strbuf picture = {0};
    AUTO_STRBUF struct strbuf rankfile = {0};
    if (options->svg && (report_svg(step->layout, &picture, error) < 0 ||
                         save(order, options->svg, &picture, error) < 0))
        return -1;
    if (!options->rankfile_out)
        return 0;
    report_rankfile(step->layout, &rankfile);
    return save(order, options->rankfile_out, &rankfile, error);
}

void step_report_print(const struct launch_step *step, const struct strvec *warnings,
                       struct output *output)
{
    const struct options *options = step->options;
    AUTO_STRBUF struct strbuf text = {0};
    if (options->json)
        report_json(step->layout, &text);
    else if (options->report || options->dry_run)
        report_table(step->layout, &text);
    else
        for (size_t i = 0; i < warnings->count; i++)
            say_into(&text, warnings->items[i]);
    output_write_aside(output, options->dry_run ? STDOUT_FILENO : STDERR_FILENO, &text);
}
