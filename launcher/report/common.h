/* What the reports have in common. */
#ifndef REPORT_COMMON_H
#define REPORT_COMMON_H

#include "report/layout.h"

/* The node that runs `rank`, or an empty one if the host has no such node. */
const struct plan_node *report_node_of(const struct layout_host *host,
                                       const struct rank_plan *rank);

/* The rank's GPU number `index`, or an empty one if its node has no such GPU. */
const struct gpu *report_gpu_of(const struct plan_node *node, const struct rank_plan *rank,
                                size_t index);

/* Names come from users and other hosts, as any bytes. These put U+FFFD for what is not UTF-8, and
 * the second also for what a terminal or XML takes amiss. The caller frees the result. */
char *report_utf8(const char *text);
char *report_printable(const char *text);

#endif
