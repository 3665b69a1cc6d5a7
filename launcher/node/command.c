/* Follows a command through its wrappers and scripts. */
#include "node/command.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/input_file.h"
#include "node/shell_text.h"

enum { SCRIPT_BYTES = 256 << 10, MAX_DEPTH = 16, MAX_COMMANDS = 2000, MAX_PROGRAMS = 32 };

#define CONTAINER_TOOLS "apptainer|singularity|bwrap|ch-run|enroot|unshare"

/* With the tools that run a program in an environment of Python's. */
#define INTERPRETERS                                                                               \
    "python|python[0-9]*|pypy*|ipython*|*.py|R|Rscript|julia|perl|ruby|node|java|octave|matlab|"   \
    "lua|luajit|tclsh*|conda|mamba|micromamba|pixi|poetry|uv"

#define WRAPPERS                                                                                   \
    "env|exec|command|time|timeout|nice|ionice|chrt|nohup|setsid|stdbuf|taskset|numactl|setarch|"  \
    "prlimit|flock|hwloc-bind|likwid-*|strace|ltrace|perf|valgrind|gdb|nsys|ncu|rocprof*|"         \
    "compute-sanitizer|" CONTAINER_TOOLS

/* A command may follow these. */
#define KEYWORDS "if|then|elif|else|while|until|do|!|{|eval|export|local|readonly|declare"

/* With `module`, which is a function of the shell. */
#define BUILTINS                                                                                   \
    "fi|done|for|case|esac|}|:|[[]|[[][[]|cd|pushd|popd|set|unset|shift|exit|return|break|"        \
    "continue|read|mapfile|trap|ulimit|umask|wait|type|hash|shopt|let|getopts|setenv|module|ml"

struct inspection {
    struct command_traits *traits;
    const struct program_search *search;
    struct strvec variables; /* that the scripts have assigned */
    int depth;
    int command_count;
};

static void inspect(struct inspection *inspection, char *const *words);

static void keep_first(char **field, const char *word)
{
    if (!*field)
        *field = xstrdup(word);
}

/* Where commands cannot be told from other words, a tool counts if what it is to do follows. */
static void look_for_container_call(struct command_traits *traits, const char *text)
{
    AUTO_STRVEC struct strvec words = {0};
    strvec_split(&words, text, " \t\n\"',[]()");
    for (size_t i = 0; i + 1 < words.count; i++) {
        AUTO_FREE char *pair = xformat("%s %s", basename(words.items[i]), words.items[i + 1]);
        if (text_matches(pair, "apptainer exec|apptainer run|singularity exec|singularity run|"
                               "enroot start|bwrap --*|ch-run -*|unshare -*"))
            keep_first(&traits->container_tool, basename(words.items[i]));
    }
}

/* Looks for what may come between a rank and its server. */
static void look_for_barriers(struct command_traits *traits, const char *text)
{
    AUTO_STRVEC struct strvec words = {0};
    strvec_split(&words, text, " \t\n\"',[]()");
    const char *tool = "";
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        traits->uses_engine |= text_equal(word, "run") && text_matches(tool, "docker|podman*");
        traits->needs_pmi_descriptor |=
            text_matches(word, "--net|--net=*|--unshare-all|--unshare-net|netns") ||
            (text_equal(tool, "unshare") && text_matches(word, "-n*|-[!-]*n*"));
        tool = *word == '-' ? tool : basename(word);
    }
    traits->needs_pmi_descriptor |= strstr(text, "PMI_FD") != NULL;
}

static void look_for_spawn(struct command_traits *traits, const char *name, const char *text)
{
    static const char *const signs[] = {".Spawn",         "MPIPoolExecutor", "mpi4py.futures",
                                        "import futures", "Comm_spawn",      "comm.spawn",
                                        "Publish_name",   "Lookup_name"};
    for (size_t i = 0; i < LENGTH(signs); i++)
        if (strstr(text, signs[i]))
            keep_first(&traits->spawner, basename(name));
    if (strstr(text, "MPIPoolExecutor"))
        keep_first(&traits->pool_script, name);
}

/* Returns the words that a variable at the start of a command stands for, then the rest. */
static void expand(const struct inspection *inspection, char *const *words, char *const *arguments,
                   struct strvec *expanded)
{
    for (; *words; words++) {
        const char *name = *words + strspn(*words, "${");
        AUTO_FREE char *bare = xstrndup(name, strcspn(name, "}/"));
        const char *value = env_get(&inspection->variables, bare);
        value = value ? value : env_get(inspection->search->env, bare);
        const char *rest = name + strlen(bare) + (name[strlen(bare)] == '}');
        AUTO_FREE char *whole = **words == '$' && value ? xformat("%s%s", value, rest) : NULL;
        if (text_matches(*words, "$[@*1]|${[@*1]}"))
            strvec_push_array(expanded, arguments);
        else if (whole)
            strvec_split(expanded, whole, " \t");
        else
            strvec_push(expanded, *words);
    }
}

/* Takes note of "NAME=value". A search path is expanded at once, as it mostly refers to itself. */
static void assign(struct inspection *inspection, char *assignment)
{
    const char *list = text_after(assignment, "LD_LIBRARY_PATH=");
    if (!list) {
        env_apply(&inspection->variables, &(struct strvec){(char *[]){assignment, NULL}, 1});
        return;
    }
    AUTO_STRVEC struct strvec entries = {0};
    AUTO_STRVEC struct strvec expanded = {0};
    strvec_split(&entries, list, ":");
    if (entries.count > 0)
        expand(inspection, entries.items, (char *[]){NULL}, &expanded);
    AUTO_FREE char *value = strvec_join(&expanded, ":");
    if (strlen(value) < SCRIPT_BYTES)
        env_set(&inspection->variables, "LD_LIBRARY_PATH", value);
}

static void inspect_shell_text(struct inspection *inspection, const char *text,
                               char *const *arguments)
{
    inspection->traits->is_script = true;
    look_for_barriers(inspection->traits, text ? text : "");
    for (int depth = 0; text && inspection->command_count++ < MAX_COMMANDS;) {
        AUTO_STRVEC struct strvec words = {0};
        AUTO_STRVEC struct strvec expanded = {0};
        text = shell_text_next_command(text, &depth, &words);
        size_t first = 0;
        bool declares = false;
        for (; first < words.count; first++) {
            const char *word = words.items[first];
            if (text_matches(word, "[A-Za-z_]*=*") && strcspn(word, "=") < strcspn(word, "/"))
                assign(inspection, words.items[first]);
            else if (!text_matches(word, KEYWORDS))
                break;
            declares |= text_matches(word, "export|local|readonly|declare");
        }
        if (first < words.count && !declares)
            expand(inspection, words.items + first, arguments, &expanded);
        if (expanded.count > 0)
            inspect(inspection, expanded.items);
    }
}

/* Returns false if there is no such file. */
static bool read_start(const struct inspection *inspection, const char *name, struct strbuf *text)
{
    AUTO_FREE char *path = program_locate(name, inspection->search, false);
    if (path)
        file_read_start(path, SCRIPT_BYTES, text);
    return path;
}

/* `words` are what follows a shell's name, or `source`. */
static void inspect_shell(struct inspection *inspection, char *const *words)
{
    bool is_text = false;
    for (; *words && strchr("-+", **words) && **words; words++) {
        is_text |= text_matches(*words, "-c*|-[!-]*c*");
        words += text_matches(*words, "[-+]o|-[!-]*o") && words[1];
    }
    AUTO_STRBUF struct strbuf script = {0};
    if (!*words)
        return;
    if (is_text)
        inspect_shell_text(inspection, *words, words + 1 + (words[1] != NULL));
    else if (read_start(inspection, *words, &script))
        inspect_shell_text(inspection, strbuf_text(&script), words + 1);
    else
        keep_first(&inspection->traits->unknown, *words);
}

/* A wrapper's own options and values are passed over because they name no program. */
static void inspect_wrapped(struct inspection *inspection, char *const *words)
{
    if (text_equal(words[0], "command") && words[1] && words[1][0] == '-')
        return;
    inspection->traits->clears_env |= text_equal(basename(words[0]), "env") && words[1] &&
                                      text_matches(words[1], "-|-i|--ignore-environment");
    for (char *const *word = words + 1; *word; word++) {
        if (text_after(*word, "LD_LIBRARY_PATH="))
            assign(inspection, *word);
        AUTO_FREE char *path = program_locate(*word, inspection->search, true);
        const bool is_known = !strchr(*word, '=') && !text_equal(*word, "exec") &&
                              text_matches(basename(*word), INTERPRETERS "|" CONTAINER_TOOLS);
        if (is_known || (path && !text_matches(*word, "*.sif"))) {
            inspect(inspection, word);
            return;
        }
    }
    if (words[1])
        keep_first(&inspection->traits->unknown, words[0]);
}

static void inspect_interpreter(struct inspection *inspection, char *const *words)
{
    keep_first(&inspection->traits->interpreter, basename(words[0]));
    for (char *const *word = words; *word; word++) {
        AUTO_STRBUF struct strbuf script = {0};
        if (text_matches(*word, "*.py|*.pl|*.jl|*.R") && read_start(inspection, *word, &script))
            look_for_container_call(inspection->traits, strbuf_text(&script));
        look_for_barriers(inspection->traits, strbuf_text(&script));
        look_for_spawn(inspection->traits, *word, strbuf_text(&script));
        look_for_spawn(inspection->traits, words[0], *word);
    }
}

static void add_program(const struct inspection *inspection, const char *path)
{
    struct command_traits *traits = inspection->traits;
    for (size_t i = 0; i < traits->program_count; i++)
        if (strcmp(traits->programs[i].path, path) == 0)
            return;
    if (traits->program_count == MAX_PROGRAMS)
        return;
    const char *assigned = env_get(&inspection->variables, "LD_LIBRARY_PATH");
    traits->programs =
        xreallocarray(traits->programs, traits->program_count + 1, sizeof *traits->programs);
    traits->programs[traits->program_count++] = (struct command_program){
        xstrdup(path),
        xstrdup(assigned ? assigned : env_get(inspection->search->env, "LD_LIBRARY_PATH"))};
}

static bool is_compiled(const char *path)
{
    AUTO_STRBUF struct strbuf start = {0};
    file_read_start(path, SELFMAG, &start);
    return text_equal(strbuf_text(&start), ELFMAG);
}

static void inspect_file(struct inspection *inspection, char *const *words)
{
    AUTO_STRBUF struct strbuf text = {0};
    AUTO_STRVEC struct strvec interpreter = {0};
    AUTO_STRVEC struct strvec line = {0};
    /* In a script, "/data" may be only the end of `$(pwd)/data`. Opening it would count as a read.
     */
    const bool may_be_data = inspection->depth > 1 && words[0][0] == '/';
    AUTO_FREE char *path = program_locate(words[0], inspection->search, may_be_data);
    if (!path)
        keep_first(&inspection->traits->unknown, words[0]);
    else if (is_compiled(path))
        add_program(inspection, path);
    else
        file_read_start(path, SCRIPT_BYTES, &text);
    input_file_parse_interpreter(strbuf_text(&text), &interpreter);
    for (size_t i = 0; i < interpreter.count; i++)
        strvec_split(&line, interpreter.items[i], " \t");
    for (size_t i = 0; i < line.count; i++) {
        const char *name = basename(line.items[i]);
        if (text_matches(name, "env|-*"))
            continue;
        if (text_matches(name, SHELL_NAMES)) {
            inspection->traits->is_wrapped = true;
            inspect_shell_text(inspection, text.data, words + 1);
        } else {
            keep_first(&inspection->traits->interpreter, name);
            look_for_container_call(inspection->traits, text.data);
            look_for_barriers(inspection->traits, text.data);
            look_for_spawn(inspection->traits, words[0], text.data);
        }
        return;
    }
}

/* `words` end with NULL, and there is at least one. */
static void inspect(struct inspection *inspection, char *const *words)
{
    const char *name = basename(words[0]);
    const bool is_top = inspection->depth == 0;
    if (inspection->depth == MAX_DEPTH || (!is_top && text_matches(words[0], BUILTINS)))
        return;
    inspection->depth++;
    if (text_matches(name, CONTAINER_TOOLS))
        keep_first(&inspection->traits->container_tool, name);
    inspection->traits->is_wrapped |= text_matches(name, SHELL_NAMES "|" WRAPPERS);
    if (text_matches(name, SHELL_NAMES "|source|."))
        inspect_shell(inspection, words + 1);
    else if (text_matches(name, WRAPPERS))
        inspect_wrapped(inspection, words);
    else if (text_matches(name, INTERPRETERS))
        inspect_interpreter(inspection, words);
    else
        inspect_file(inspection, words);
    inspection->depth--;
}

void command_inspect(struct command_traits *traits, const struct programs *programs,
                     const struct program_search *search)
{
    for (size_t i = 0; i < programs->count; i++) {
        const struct program *program = &programs->items[i];
        AUTO_FREE char *directory = program_directory(program, search->directory);
        struct inspection inspection = {
            traits, &(struct program_search){directory, search->origin, search->env}};
        inspect(&inspection, program->argv.items);
        strvec_release(&inspection.variables);
        AUTO_FREE char *line = strvec_join(&program->argv, " ");
        look_for_barriers(traits, line);
        if (!traits->is_wrapped)
            look_for_container_call(traits, line);
    }
}

void command_traits_release(struct command_traits *traits)
{
    free(traits->container_tool);
    free(traits->interpreter);
    free(traits->unknown);
    free(traits->spawner);
    free(traits->pool_script);
    for (size_t i = 0; i < traits->program_count; i++) {
        free(traits->programs[i].path);
        free(traits->programs[i].library_path);
    }
    free(traits->programs);
    *traits = (struct command_traits){0};
}
