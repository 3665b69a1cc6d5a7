/* A table under one lock. */
#include "files/live/known.h"

#include <limits.h>
#include <pthread.h>
#include <string.h>

#include "base/alloc.h"
#include "base/table.h"
#include "base/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table all;

void known_init(void)
{
    known_note_lookup(FUSE_ROOT_ID, 0, ".")->is_in_place = true;
}

struct known *known_find(uint64_t id)
{
    pthread_mutex_lock(&lock);
    struct known *known = table_find(&all, id);
    pthread_mutex_unlock(&lock);
    return known;
}

struct known *known_note_lookup(uint64_t id, uint64_t parent, const char *name)
{
    pthread_mutex_lock(&lock);
    struct known *known = table_find(&all, id);
    if (!known) {
        known = xcalloc(1, sizeof *known);
        known->id = id;
        known->twin = -1;
        table_add(&all, known);
    }
    known->lookups++;
    known->parent = parent;
    if (!text_equal(known->name, name)) {
        free(known->name);
        known->name = xstrdup(name);
    }
    pthread_mutex_unlock(&lock);
    return known;
}

void known_forget(uint64_t id, uint64_t lookups)
{
    pthread_mutex_lock(&lock);
    struct known *known = id == FUSE_ROOT_ID ? NULL : table_find(&all, id);
    if (known && (known->lookups -= lookups) == 0) {
        table_remove(&all, known);
        free(known->name);
        free(known);
    }
    pthread_mutex_unlock(&lock);
}

char *known_name(uint64_t id, uint64_t *parent)
{
    pthread_mutex_lock(&lock);
    const struct known *known = table_find(&all, id);
    char *name = known ? xstrdup(known->name) : NULL;
    *parent = known ? known->parent : 0;
    pthread_mutex_unlock(&lock);
    return name;
}

/* Names that other hosts have moved since can form a circle, which ends when the room does. */
char *known_path(uint64_t id)
{
    char path[PATH_MAX];
    char *start = path + sizeof path;
    pthread_mutex_lock(&lock);
    for (const struct known *known;
         (known = table_find(&all, id)) && strlen(known->name) < (size_t)(start - path);
         id = known->parent) {
        *--start = '/';
        start -= strlen(known->name);
        memcpy(start, known->name, strlen(known->name));
    }
    pthread_mutex_unlock(&lock);
    return id == 0 && start < path + sizeof path
               ? xstrndup(start, (size_t)(path + sizeof path - 1 - start))
               : NULL;
}
