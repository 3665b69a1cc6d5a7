/* Runs the loader with LD_TRACE_LOADED_OBJECTS, which takes a millisecond or two. */
#include "base/loader.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/elf.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"

enum { LIST_SECONDS = 60 };

/* Any other loader would ignore the variable, and run the program. */
#define GLIBC_LOADERS "ld-linux*|ld64.so.*|ld.so.*"

/* They need only each other. */
#define COMPILERS_LIBRARIES                                                                        \
    "libc.so*|libm.so*|libdl.so*|librt.so*|libpthread.so*|libutil.so*|libgcc_s.so*|libstdc++.so*|" \
    "libgomp.so*|libgfortran.so*|libquadmath.so*|" GLIBC_LOADERS

bool loader_needs_others(const struct elf_needs *needs, const char *patterns)
{
    for (size_t i = 0; i < needs->libraries.count; i++)
        if (!text_matches(needs->libraries.items[i], COMPILERS_LIBRARIES) &&
            !text_matches(needs->libraries.items[i], patterns))
            return true;
    return false;
}

/* "\tNAME => PATH (0x...)", "\tNAME => not found", or for one that is named by its path
 * "\tPATH (0x...)". Warnings have no tab. */
static void read_line(struct strvec *libraries, char *line, const char *directory)
{
    char *address = strrchr(line, '(');
    char *arrow = strstr(line, " => ");
    if (*line++ != '\t' || (!arrow && !strchr(line, '/')))
        return;
    if (address)
        address[-1] = '\0';
    if (arrow)
        *arrow = '\0';
    const char *path = !address ? "" : arrow ? arrow + strlen(" => ") : line;
    if (*path && *path != '/' && directory)
        strvec_pushf(libraries, "%s=%s/%s", basename(line), directory, path);
    else
        strvec_pushf(libraries, "%s=%s", basename(line), path);
}

void loader_list(struct strvec *libraries, const char *object, const struct loader_search *search)
{
    AUTO(elf_needs_release) struct elf_needs needs = {0};
    AUTO(elf_needs_release) struct elf_needs shell = {0};
    AUTO_FREE char *real = realpath(object, NULL); /* a program's $ORIGIN follows links */
    if (!real || !elf_read_needs(real, &needs) || !loader_needs_others(&needs, ""))
        return;
    if (!needs.loader)
        elf_read_needs("/bin/sh", &shell);
    const char *loader = needs.loader ? needs.loader : shell.loader;
    if (!loader || !text_matches(basename(loader), GLIBC_LOADERS))
        return;

    AUTO_STRVEC struct strvec argv = {0};
    AUTO_STRVEC struct strvec env = {0};
    AUTO_STRBUF struct strbuf output = {0};
    strvec_pushl(&argv, loader, real, NULL);
    strvec_push(&env, "LD_TRACE_LOADED_OBJECTS=1");
    if (search->library_path)
        env_set(&env, "LD_LIBRARY_PATH", search->library_path);
    child_run_in(search->directory, &argv, &env, LIST_SECONDS, &output, &(struct error){0});
    for (char *rest = output.data, *line; (line = strsep(&rest, "\n"));)
        read_line(libraries, line, search->directory);
}

const char *loader_find(const struct strvec *libraries, const char *patterns)
{
    for (size_t i = 0; i < libraries->count; i++) {
        AUTO_FREE char *name = env_name_of(libraries->items[i]);
        if (text_matches(name, patterns))
            return libraries->items[i];
    }
    return NULL;
}

const char *loader_path(const char *entry)
{
    const char *sign = entry ? strchr(entry, '=') : NULL;
    return sign && sign[1] ? sign + 1 : NULL;
}

const char *loader_find_installed(const char *object, const char *patterns,
                                  const char *library_path)
{
    static struct strvec questions;
    static struct strvec answers;
    AUTO_FREE char *identity = file_identity(object);
    AUTO_FREE char *question =
        xformat("%s %s %s %s", object, identity, patterns, library_path ? library_path : "");
    size_t i = 0;
    while (i < questions.count && !text_equal(questions.items[i], question))
        i++;
    if (i == questions.count) {
        AUTO_STRVEC struct strvec libraries = {0};
        loader_list(&libraries, object, &(struct loader_search){library_path});
        const char *entry = loader_find(&libraries, patterns);
        strvec_push(&questions, question);
        strvec_push(&answers, entry ? entry : "");
    }
    return *answers.items[i] ? answers.items[i] : NULL;
}

bool loader_is_systems(const char *path)
{
    AUTO_FREE char *folder = xstrndup(path, (size_t)(strrchr(path, '/') - path));
    return text_matches(folder, SYSTEM_LIBDIRS);
}
