/* Writes the files of --usage-json and --usage-svg, in a worker, since one may be a FIFO. */
#ifndef WATCH_HEAD_USAGE_FILES_H
#define WATCH_HEAD_USAGE_FILES_H

#include "base/worker.h"
#include "cli/options.h"
#include "watch/head/usage.h"

/* It lives in its owner's struct, like a timer. The owner fills in the first five fields. */
struct usage_files {
    struct loop *loop;
    const struct options *options;
    const struct step_order *order;                      /* for the folder and the umask */
    void (*done)(void *data, const struct error *error); /* whose status is 0 unless it failed */
    void *data;

    const struct usage_report *report;
    struct worker worker;
    struct timer deadline;
};

/* Fails for a file that could not be written now, so that a long run is not in vain. */
int usage_files_check(const struct usage_files *files, struct error *error);

/* Does nothing, and calls nothing, if no file is wanted. `report` is needed only for the call. */
void usage_files_write(struct usage_files *files, const struct usage_report *report);

void usage_files_cancel(struct usage_files *files);

#endif
