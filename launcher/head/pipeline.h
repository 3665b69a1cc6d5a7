/* Which of a script's steps are in one pipeline, and so have to run at the same time. */
#ifndef HEAD_PIPELINE_H
#define HEAD_PIPELINE_H

#include "base/family.h"
#include "proto/messages.h"

/* The processes that read one pipe and write another. Start it as {0}. */
struct filters {
    struct step_pipes *items;
    size_t count;
};

/* The caller frees the items. */
void filters_list(struct filters *filters, struct family script);

/* Whether what either step writes reaches the other, directly or through filters. */
bool pipeline_joins(const struct filters *filters, struct step_pipes a, struct step_pipes b);

#endif
