/* Follows a command past its wrappers to one file, and asks the loader about that. */
#include "node/command.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/elf.h"
#include "base/env.h"
#include "base/text.h"

#define CONTAINER_TOOLS "apptainer|singularity|bwrap|ch-run|enroot|unshare|docker|podman"

/* Each runs the program that it is given, from this host's files and with its own variables. */
#define WRAPPERS                                                                                   \
    "env|time|timeout|nice|ionice|chrt|nohup|setsid|stdbuf|taskset|numactl|setarch|prlimit|flock|" \
    "hwloc-bind|likwid-*|strace|ltrace|perf|valgrind|gdb|nsys|ncu|rocprof*|compute-sanitizer|"     \
    "unshare"

#define OPENMP_LIBRARIES "libgomp*|libomp.so*|libiomp*|libnvomp*"

static const char *const STARTING_CALLS[] = {"exec",        "fork",
                                             "system",      "popen",
                                             "posix_spawn", "_gfortran_system_sub",
                                             "for_system",  "_gfortran_execute_command_line",
                                             NULL};

/* What a wrapper runs is the first of its arguments that names a program. Returns NULL if it has
 * none, or if env may do more than set variables. */
static char *const *find_wrapped(char *const *words, const struct program_search *search,
                                 struct strvec *env)
{
    const bool is_env = text_equal(basename(words[0]), "env");
    while (*++words && !(is_env && **words == '-')) {
        if (is_env && strchr(*words, '=')) {
            env_apply(env, &(struct strvec){(char *[]){*words, NULL}, 1});
            continue;
        }
        AUTO_FREE char *path = is_env ? NULL : program_locate(*words, search, true);
        if (is_env || path)
            return words;
    }
    return NULL;
}

static bool needs_any(const struct elf_needs *needs, const char *patterns)
{
    for (size_t i = 0; i < needs->libraries.count; i++)
        if (text_matches(needs->libraries.items[i], patterns))
            return true;
    return false;
}

/* An OpenMP runtime that is given places pins the thread that loads it, and that thread's children
 * inherit its CPUs. So places are only for a program that does the work itself: one that has MPI or
 * OpenMP from its start, or that can neither load nor start anything else. */
static enum thread_places choose_places(const struct command_facts *facts)
{
    const bool starts_others = elf_imports(facts->program, STARTING_CALLS);
    if (facts->mpi.kind || facts->has_openmp)
        return starts_others ? PLACES_BUT_FIRST : PLACES_EACH;
    return starts_others || facts->libraries.count > 0 ? PLACES_NONE : PLACES_EACH;
}

/* A preloaded library may translate from one MPI to another. */
static void inspect_file(struct command_facts *facts, const char *path,
                         const struct program_search *search)
{
    AUTO(elf_needs_release) struct elf_needs needs = {0};
    const char *preloaded = env_get(search->env, "LD_PRELOAD");
    if (!elf_read_needs(path, &needs))
        return;
    facts->program = xstrdup(path);
    loader_list(
        &facts->libraries, path,
        &(struct loader_search){env_get(search->env, "LD_LIBRARY_PATH"), search->directory});
    if (!(preloaded && strstr(preloaded, "mpi")) &&
        mpi_linkage_read(&facts->mpi, &facts->libraries)) {
        facts->spawns = mpi_program_spawns(path);
        facts->is_dynamic = mpi_program_is_dynamic(path, &facts->libraries);
    }
    facts->has_openmp = needs_any(&needs, OPENMP_LIBRARIES) ||
                        (facts->mpi.kind && loader_find(&facts->libraries, OPENMP_LIBRARIES));
    facts->places = choose_places(facts);
}

/* A file that loads an MPI is the program, whatever its name. Returns false if there is none. */
static bool follow(struct command_facts *facts, char *const *words,
                   const struct program_search *search, struct strvec *env)
{
    const char *name = basename(words[0]);
    AUTO_FREE char *path = program_locate(words[0], search, false);
    if (path)
        inspect_file(facts, path, search);
    if (facts->mpi.kind)
        return true;
    const bool is_tool = text_matches(name, CONTAINER_TOOLS);
    char *const *wrapped = text_matches(name, WRAPPERS) ? find_wrapped(words, search, env) : NULL;
    if (wrapped)
        command_facts_release(facts);
    const bool is_there = wrapped ? follow(facts, wrapped, search, env) : path || is_tool;
    facts->is_wrapped |= wrapped != NULL;
    if (is_tool && !facts->container_tool)
        facts->container_tool = xstrdup(name);
    return is_there;
}

static bool inspect_program(struct command_facts *facts, const struct program *program,
                            const struct program_search *search)
{
    AUTO_STRVEC struct strvec env = {0};
    AUTO_FREE char *directory = program_directory(program, search->directory);
    strvec_extend(&env, search->env);
    for (size_t i = 0; i < program->exports.count; i++)
        if (strchr(program->exports.items[i], '='))
            env_apply(&env, &(struct strvec){(char *[]){program->exports.items[i], NULL}, 1});
    return follow(facts, program->argv.items,
                  &(struct program_search){directory, search->origin, &env}, &env);
}

/* Keeps what holds for both programs. */
static void merge(struct command_facts *facts, const struct command_facts *more)
{
    if (facts->mpi.kind != more->mpi.kind)
        mpi_linkage_release(&facts->mpi);
    facts->spawns |= more->spawns;
    facts->is_dynamic |= more->is_dynamic;
    facts->has_openmp |= more->has_openmp;
    facts->is_wrapped |= more->is_wrapped;
    facts->places = MIN(facts->places, more->places);
    if (!facts->container_tool)
        facts->container_tool = xstrdup(more->container_tool);
}

void command_inspect(struct command_facts *facts, const struct options *options,
                     const struct program_search *search)
{
    command_facts_release(facts);
    bool has_any = false;
    for (size_t i = 0; i < options->programs.count; i++) {
        AUTO(command_facts_release) struct command_facts more = {0};
        if (!has_any) {
            command_facts_release(facts);
            has_any = inspect_program(facts, &options->programs.items[i], search);
        } else if (inspect_program(&more, &options->programs.items[i], search)) {
            merge(facts, &more);
        }
    }
    if (!has_any) /* --check has yet to build its program, or this is a dry run without one */
        facts->places = PLACES_EACH;
    if (options->mpi == MPI_KIND_NONE || options->container == CONTAINER_YES)
        mpi_linkage_release(&facts->mpi);
}

void command_facts_release(struct command_facts *facts)
{
    free(facts->program);
    strvec_release(&facts->libraries);
    mpi_linkage_release(&facts->mpi);
    free(facts->container_tool);
    *facts = (struct command_facts){0};
}

void command_inspect_here(struct command_facts *facts, const struct options *options,
                          const struct strvec *env)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    if (here)
        command_inspect(facts, options,
                        &(struct program_search){options->wdir ? options->wdir : here, here, env});
}
