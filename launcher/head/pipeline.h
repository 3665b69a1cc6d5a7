/* Which of a script's steps a running step may be waiting for through pipes, so that they have to
 * run at the same time. */
#ifndef HEAD_PIPELINE_H
#define HEAD_PIPELINE_H

#include "base/family.h"
#include "proto/messages.h"

/* Which of the script's processes hold which pipes, at one moment. */
struct plumbing;

struct plumbing *plumbing_survey(struct family script);
void plumbing_destroy(struct plumbing *plumbing);

/* Finds those that the running step may be waiting for: whatever feeds its input, and the rest of
 * its pipeline. If its output `is_stalled`, also whatever its reader may be waiting for instead. */
void plumbing_trace(struct plumbing *plumbing, struct step_pipes running, bool is_stalled);

/* Whether the last trace has found this step. */
bool plumbing_has_found(const struct plumbing *plumbing, struct step_pipes other);

#endif
