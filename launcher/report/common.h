/* What the reports have in common. */
#ifndef REPORT_COMMON_H
#define REPORT_COMMON_H

#include <jansson.h>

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

/* A string of any bytes, or null for NULL. */
json_t *report_json_text(const char *text);

/* Appends `before` and then `value`, which it frees. */
void report_json_add(struct strbuf *out, const char *before, json_t *value);

/* Appends a <text> of that class. */
void report_svg_text(struct strbuf *out, int x, int y, const char *class, const char *text);

#endif
