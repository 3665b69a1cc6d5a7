/* A tree of libc's, in which an entry is the key and, behind its NUL, the value. */
#include "launch/pmi/store.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

static int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

void pmi_store_set(struct pmi_store *store, const char *key, const char *value)
{
    char *entry = xformat("%s%c%s", key, '\0', value);
    char **place = xcheck(tsearch(entry, &store->root, compare));
    if (*place != entry)
        free(*place);
    *place = entry;
}

void pmi_store_put(struct pmi_store *store, const char *key, const char *value)
{
    pmi_store_set(store, key, value);
    strbuf_add(&store->news, key, strlen(key) + 1);
    strbuf_add(&store->news, value, strlen(value) + 1);
}

void pmi_store_merge(struct pmi_store *store, const struct strbuf *news)
{
    for (size_t key = 0; key < news->length;) {
        const size_t value = key + strlen(news->data + key) + 1;
        if (value >= news->length)
            return;
        pmi_store_set(store, news->data + key, news->data + value);
        key = value + strlen(news->data + value) + 1;
    }
}

const char *pmi_store_get(const struct pmi_store *store, const char *key)
{
    char *const *place = tfind(key, &store->root, compare);
    return place ? *place + strlen(key) + 1 : NULL;
}

void pmi_store_release(struct pmi_store *store)
{
    tdestroy(store->root, free);
    strbuf_release(&store->news);
}
