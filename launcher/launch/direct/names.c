/* Two lists of requests. They stay short, since most names are removed when they are read. */
#include "launch/direct/names.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"

struct name {
    const struct names *names;
    struct packet request;
    struct timer patience; /* of a lookup */
    LIST_ENTRY(name) link;
};

/* The oldest, which is the last in its list. */
static struct name *find(struct name *first, const char *key)
{
    struct name *found = NULL;
    for (struct name *name = first; name; name = LIST_NEXT(name, link))
        found = text_equal(name->request.name, key) ? name : found;
    return found;
}

static void drop(struct name *name)
{
    LIST_REMOVE(name, link);
    timer_stop(&name->patience);
    packet_release(&name->request);
    free(name);
}

static void give_up(void *data)
{
    struct name *lookup = data;
    lookup->names->answer(lookup->names->data, &lookup->request, ANSWER_MISSING, NULL);
    drop(lookup);
}

static struct name *keep(const struct names *names, struct packet *request)
{
    struct name *name = xcalloc(1, sizeof *name);
    *name = (struct name){names, *request, {names->loop, give_up, name}};
    *request = (struct packet){0};
    return name;
}

/* Returns whether the name is still there. */
static bool hand_out(const struct names *names, struct name *published, const struct packet *lookup)
{
    names->answer(names->data, lookup, ANSWER_DONE, &published->request.data);
    if (published->request.status != NAME_READ_ONCE)
        return true;
    drop(published);
    return false;
}

static void publish(struct names *names, struct packet *request)
{
    struct name *name = keep(names, request);
    LIST_INSERT_HEAD(&names->published, name, link);
    names->answer(names->data, &name->request, ANSWER_DONE, NULL);
    bool is_there = true;
    for (struct name *lookup;
         is_there && (lookup = find(LIST_FIRST(&names->awaited), name->request.name)); drop(lookup))
        is_there = hand_out(names, name, &lookup->request);
}

void names_serve(struct names *names, struct packet *request)
{
    struct name *name = find(LIST_FIRST(&names->published), request->name);
    if (request->kind == PACKET_PUBLISH && (!name || request->status != NAME_UNIQUE)) {
        if (name && request->status == NAME_REPLACES)
            drop(name);
        publish(names, request);
    } else if (request->kind == PACKET_LOOKUP && name) {
        hand_out(names, name, request);
    } else if (request->kind == PACKET_LOOKUP && request->status != 0) {
        struct name *lookup = keep(names, request);
        LIST_INSERT_HEAD(&names->awaited, lookup, link);
        if (lookup->request.status > 0)
            timer_start(&lookup->patience, lookup->request.status);
    } else if (request->kind == PACKET_UNPUBLISH && name) {
        drop(name);
        names->answer(names->data, request, ANSWER_DONE, NULL);
    } else {
        names->answer(names->data, request, name ? ANSWER_TAKEN : ANSWER_MISSING, NULL);
    }
}

static void drop_all(struct name *first)
{
    for (struct name *next; first; first = next) {
        next = LIST_NEXT(first, link);
        drop(first);
    }
}

void names_release(struct names *names)
{
    drop_all(LIST_FIRST(&names->published));
    drop_all(LIST_FIRST(&names->awaited));
}
