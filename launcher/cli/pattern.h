/* Patterns for the names of the ranks' files and the prefixes of their lines. struct output_style
 * lists the fields. */
#ifndef CLI_PATTERN_H
#define CLI_PATTERN_H

#include <stdbool.h>

#include "base/strbuf.h"

struct pattern_fields {
    int world;
    int rank;
    int rank_count;
    int node;
    const char *host;
    int step;
    const char *job;
    double start; /* of the step, by clock_now() */
};

/* Whether a user's pattern has no fields but %r, %n, %h, %s and %%. */
bool pattern_is_valid(const char *pattern);

void pattern_expand(const char *pattern, const struct pattern_fields *fields, struct strbuf *out);

#endif
