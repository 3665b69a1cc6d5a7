/* PMI-1's keys and values, as one node knows them. Start it as {0}. */
#ifndef LAUNCH_PMI_STORE_H
#define LAUNCH_PMI_STORE_H

#include "base/strbuf.h"

struct pmi_store {
    void *root;
    struct strbuf news; /* what was put since the last barrier: keys and values, each with a NUL */
};

/* Each replaces any earlier value. The second also adds it to the news. */
void pmi_store_set(struct pmi_store *store, const char *key, const char *value);
void pmi_store_put(struct pmi_store *store, const char *key, const char *value);

/* Sets all pairs of other nodes' news. */
void pmi_store_merge(struct pmi_store *store, const struct strbuf *news);

/* NULL if there is none. */
const char *pmi_store_get(const struct pmi_store *store, const char *key);

void pmi_store_release(struct pmi_store *store);

#endif
