/* The worker makes the texts too, which may be long. */
#include "watch/head/usage_files.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

static const double WRITE_SECONDS = 60;

static int check(const struct usage_files *files, const char *option, const char *name,
                 struct error *error)
{
    AUTO_FREE char *path = name ? step_order_path(files->order, name) : NULL;
    struct stat status;
    if (!path)
        return 0;
    const bool exists = stat(path, &status) == 0;
    if (exists && S_ISDIR(status.st_mode))
        errno = EISDIR;
    else if (access(exists ? path : dirname(path), W_OK) == 0)
        return 0;
    return error_set_status(error, STATUS_USAGE, "cannot write %s: %s; give %s another file", name,
                            strerror(errno), option);
}

int usage_files_check(const struct usage_files *files, struct error *error)
{
    return check(files, "--usage-json", files->options->usage_json, error) < 0
               ? -1
               : check(files, "--usage-svg", files->options->usage_svg, error);
}

static int save(const struct usage_files *files, const char *name,
                void (*write)(const struct usage_report *report, struct strbuf *out),
                struct error *error)
{
    if (!name)
        return 0;
    AUTO_STRBUF struct strbuf text = {0};
    AUTO_FREE char *path = step_order_path(files->order, name);
    write(files->report, &text);
    return file_write(path, 0666 & ~(mode_t)files->order->limits.umask, &text, error);
}

static int save_both(void *data, struct wire *answer, struct error *error)
{
    const struct usage_files *files = data;
    const int result = save(files, files->options->usage_json, usage_write_json, error);
    (void)answer;
    return save(files, files->options->usage_svg, usage_write_svg, error) < 0 ? -1 : result;
}

static void on_saved(void *data, struct wire *answer, const struct error *error)
{
    struct usage_files *files = data;
    (void)answer;
    usage_files_cancel(files);
    files->done(files->data, error);
}

static void on_overdue(void *data)
{
    struct error error;
    error_set(&error,
              "the file of --usage-json or --usage-svg did not get written within %.0f s; if it is "
              "a pipe, give it a reader",
              WRITE_SECONDS);
    on_saved(data, NULL, &error);
}

void usage_files_write(struct usage_files *files, const struct usage_report *report)
{
    if (!files->options->usage_json && !files->options->usage_svg)
        return;
    files->report = report;
    files->worker = (struct worker){files->loop, save_both, on_saved, files};
    files->deadline = (struct timer){files->loop, on_overdue, files};
    worker_start(&files->worker);
    timer_start(&files->deadline, WRITE_SECONDS);
}

void usage_files_cancel(struct usage_files *files)
{
    worker_cancel(&files->worker);
    timer_stop(&files->deadline);
}
