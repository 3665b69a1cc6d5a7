/* Lines for a parallel job's event log, and attributes for its ad. They are written in order and in
 * the background, and are dropped if the access point does not take them promptly. */
#ifndef LOCAL_JOBLOG_H
#define LOCAL_JOBLOG_H

#include "base/loop.h"

struct joblog;

struct joblog *joblog_create(struct loop *loop, const char *chirp_config);
void joblog_write(struct joblog *joblog, const char *text);

/* `assignment` is "ATTRIBUTE=EXPRESSION". */
void joblog_set(struct joblog *joblog, const char *assignment);

/* These accept NULL. */
bool joblog_is_busy(const struct joblog *joblog);
void joblog_destroy(struct joblog *joblog);

#endif
