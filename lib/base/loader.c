/* Retraces the dynamic loader's search, as ld.so(8) describes it: breadth first through what each
 * object needs. Folders for hardware capabilities, and entries with $LIB or $PLATFORM, are left
 * out.
 */
#include "base/loader.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/elf.h"
#include "base/file.h"
#include "base/text.h"

enum { MAX_OBJECTS = 512, MAX_CACHE_BYTES = 16 << 20 };

/* The compilers' run-time libraries, which need only each other. Most programs need no others, and
 * then only one file is read. */
#define LEAVES                                                                                     \
    "libc.so*|libm.so*|libdl.so*|librt.so*|libpthread.so*|libutil.so*|ld-linux*|ld64.so*|"         \
    "libgcc_s.so*|libstdc++.so*|libgomp.so*|libgfortran.so*|libquadmath.so*"

struct object {
    struct elf_needs needs;
    struct strvec run_path; /* its folders */
    size_t parent;          /* the object that first needed it; the first is its own */
};

struct walk {
    const struct loader_search *search;
    struct object *objects;
    size_t count;
    struct strvec names; /* that have been looked for */
    struct strvec library_path;
    struct strbuf cache;
    bool cache_is_read;
    bool opens_all; /* the LEAVES too */
    bool lacks_any;
};

static char *make_absolute(const struct walk *walk, const char *path)
{
    const char *directory = walk->search->directory;
    return path[0] == '/' || !directory ? xstrdup(path) : xformat("%s/%s", directory, path);
}

/* An empty entry of a list that is not empty stands for the working directory. */
static void push_folders(const struct walk *walk, const char *list, const char *origin,
                         struct strvec *folders)
{
    AUTO_FREE char *copy = list && *list ? xstrdup(list) : NULL;
    for (char *rest = copy, *entry; (entry = strsep(&rest, ":"));) {
        const char *below = text_after(entry, "$ORIGIN");
        below = below ? below : text_after(entry, "${ORIGIN}");
        if (below)
            strvec_pushf(folders, "%s%s", origin, below);
        else
            strvec_push_owned(folders, make_absolute(walk, *entry ? entry : "."));
    }
}

/* Takes over `needs`. */
static void add_object(struct walk *walk, const char *path, struct elf_needs *needs, size_t parent)
{
    const char *slash = strrchr(path, '/');
    AUTO_FREE char *origin = slash ? xstrndup(path, (size_t)(slash - path)) : xstrdup(".");
    walk->objects = xreallocarray(walk->objects, walk->count + 1, sizeof *walk->objects);
    struct object *object = &walk->objects[walk->count++];
    *object = (struct object){*needs, .parent = parent};
    *needs = (struct elf_needs){0};
    push_folders(walk, object->needs.run_path, origin, &object->run_path);
    if (walk->count == 1)
        push_folders(walk, walk->search->library_path, origin, &walk->library_path);
}

/* A library for another processor is passed over. */
static bool try_file(const struct walk *walk, const char *path, struct library *library,
                     struct elf_needs *needs)
{
    if (elf_read_needs(path, needs) && needs->machine == walk->objects[0].needs.machine)
        library->path = xstrdup(path);
    else
        elf_needs_release(needs);
    return library->path;
}

static bool try_folders(const struct walk *walk, const struct strvec *folders,
                        struct library *library, struct elf_needs *needs)
{
    for (size_t i = 0; i < folders->count && !library->path; i++) {
        AUTO_FREE char *path = xformat("%s/%s", folders->items[i], library->name);
        try_file(walk, path, library, needs);
    }
    return library->path;
}

/* The cache lists libraries by name, in the order of preference. */
static bool try_cache(struct walk *walk, const char *root, struct library *library,
                      struct elf_needs *needs)
{
    AUTO_FREE char *file = xformat("%s/etc/ld.so.cache", root);
    if (!walk->cache_is_read)
        file_read(file, MAX_CACHE_BYTES, &walk->cache, &(struct error){0});
    walk->cache_is_read = true;

    /* From ldconfig's "glibc-ld.so.cache1.1" on: 48 bytes with the count at 20, then entries of 24
     * bytes with the offset of the name at 4 and of the path at 8. Before glibc 2.32, an older
     * table precedes it. */
    static const char magic[] = "glibc-ld.so.cache1.1";
    const char *start = strbuf_text(&walk->cache);
    const char *table = memmem(start, walk->cache.length, magic, sizeof magic - 1);
    const size_t size = table ? walk->cache.length - (size_t)(table - start) : 0;
    uint32_t count = 0;
    if (size >= 48)
        memcpy(&count, table + 20, sizeof count);
    for (size_t i = 0; i < count && 48 + 24 * (i + 1) <= size && !library->path; i++) {
        uint32_t entry[3];
        memcpy(entry, table + 48 + 24 * i, sizeof entry);
        if (entry[1] >= size || entry[2] >= size || strcmp(table + entry[1], library->name) != 0)
            continue;
        AUTO_FREE char *path = xformat("%s%s", root, table + entry[2]);
        try_file(walk, path, library, needs);
    }
    return library->path;
}

static bool try_system(struct walk *walk, struct library *library, struct elf_needs *needs)
{
    const char *root = walk->search->root ? walk->search->root : "";
    if (try_cache(walk, root, library, needs))
        return true;
    AUTO_STRVEC struct strvec folders = {0};
    file_glob(&folders, "%s/usr/lib/*-linux-*", root);
    strvec_pushf(&folders, "%s/usr/lib64", root);
    strvec_pushf(&folders, "%s/usr/lib", root);
    return try_folders(walk, &folders, library, needs);
}

/* A DT_RPATH also serves the libraries that its object brings in, unless they have a DT_RUNPATH. */
static enum library_source locate(struct walk *walk, size_t asker, struct library *library,
                                  struct elf_needs *needs)
{
    if (strchr(library->name, '/')) {
        AUTO_FREE char *path = make_absolute(walk, library->name);
        return try_file(walk, path, library, needs) ? LIBRARY_IN_RPATH : LIBRARY_MISSING;
    }
    const struct object *object = &walk->objects[asker];
    const bool has_runpath = object->needs.run_path && !object->needs.is_rpath;
    for (const struct object *next = object; !has_runpath; next = &walk->objects[next->parent]) {
        if (next->needs.is_rpath && try_folders(walk, &next->run_path, library, needs))
            return LIBRARY_IN_RPATH;
        if (next == walk->objects)
            break;
    }
    if (try_folders(walk, &walk->library_path, library, needs))
        return LIBRARY_IN_LIBRARY_PATH;
    if (has_runpath && try_folders(walk, &object->run_path, library, needs))
        return LIBRARY_IN_RUNPATH;
    return try_system(walk, library, needs) ? LIBRARY_IN_SYSTEM : LIBRARY_MISSING;
}

/* Looks among what one object needs itself, before any of the others is opened. */
static bool find_needed(struct walk *walk, size_t asker, const char *patterns,
                        struct library *library)
{
    const struct strvec *names = &walk->objects[asker].needs.libraries;
    for (size_t i = 0; i < names->count; i++) {
        if (!text_matches(basename(names->items[i]), patterns))
            continue;
        AUTO(elf_needs_release) struct elf_needs needs = {0};
        library->name = xstrdup(names->items[i]);
        library->source = locate(walk, asker, library, &needs);
        return true;
    }
    return false;
}

static void add_needed(struct walk *walk, size_t asker)
{
    const struct strvec names = walk->objects[asker].needs.libraries; /* the objects will move */
    for (size_t i = 0; i < names.count && walk->names.count < MAX_OBJECTS; i++) {
        if ((!walk->opens_all && text_matches(names.items[i], LEAVES)) ||
            strvec_contains(&walk->names, names.items[i]))
            continue;
        strvec_push(&walk->names, names.items[i]);
        AUTO(library_release) struct library library = {xstrdup(names.items[i])};
        struct elf_needs needs = {0};
        locate(walk, asker, &library, &needs);
        if (library.path)
            add_object(walk, library.path, &needs, asker);
        walk->lacks_any |= !library.path;
    }
}

static void walk_start(struct walk *walk, const char *object)
{
    struct elf_needs needs = {0};
    AUTO_FREE char *real = realpath(object, NULL); /* a program's $ORIGIN follows links */
    if (real && elf_read_needs(real, &needs))
        add_object(walk, real, &needs, 0);
}

static void walk_release(struct walk *walk)
{
    for (size_t i = 0; i < walk->count; i++) {
        elf_needs_release(&walk->objects[i].needs);
        strvec_release(&walk->objects[i].run_path);
    }
    free(walk->objects);
    strvec_release(&walk->names);
    strvec_release(&walk->library_path);
    strbuf_release(&walk->cache);
}

bool loader_find(struct library *library, const char *object, const char *patterns,
                 const struct loader_search *search)
{
    AUTO(walk_release) struct walk walk = {search};
    walk_start(&walk, object);
    for (size_t i = 0; i < walk.count && !find_needed(&walk, i, patterns, library); i++)
        add_needed(&walk, i);
    return library->name;
}

bool loader_finds_all(const char *object, const struct loader_search *search)
{
    AUTO(walk_release) struct walk walk = {search, .opens_all = true};
    walk_start(&walk, object);
    for (size_t i = 0; i < walk.count && !walk.lacks_any; i++)
        add_needed(&walk, i);
    return !walk.lacks_any;
}

void library_release(struct library *library)
{
    free(library->name);
    free(library->path);
    *library = (struct library){0};
}
