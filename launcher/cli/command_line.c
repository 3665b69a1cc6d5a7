/* A command line is one or more *parts*, with colons between them: options, then a program. */
#include "cli/command_line.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/text.h"
#include "cli/mpirun_options.h"
#include "cli/suggest.h"
#include "cli/table.h"

#define usage_error(error, ...) error_set_status(error, STATUS_USAGE, __VA_ARGS__)

struct reader {
    struct options *options;
    enum dialect dialect;
    char *const *next;
    struct strvec complaints;
    struct strvec first_words; /* the options of the first part */
    bool maps;                 /* some count has mpirun's meaning */
    bool has_kept_colon;
    bool is_lost; /* after an unknown option, which may have had values */
};

/* The options of a part, as words, and how the user wrote each. */
struct part {
    struct strvec words;
    struct strvec labels;
};

static void part_release(struct part *part)
{
    strvec_release(&part->words);
    strvec_release(&part->labels);
}

static void read_own(struct typed_option *typed, const struct option_spec *spec)
{
    const bool is_pair = spec->kind == OPTION_PAIR;
    const bool is_bare = spec->kind == OPTION_FLAG && !typed->attached;
    AUTO_FREE char *value = is_bare ? xstrdup("1") : typed_take(typed, 1 + is_pair, spec->argument);
    if (value)
        strvec_pushf(typed->words, "%s=%s", spec->name, value);
}

/* As with mpirun, each list of hosts adds to the one before it. */
static void join_host_lists(struct part *part)
{
    const char *earlier = NULL;
    for (size_t i = 0; i < part->words.count; i++) {
        AUTO_FREE char *hosts = xstrdup(text_after(part->words.items[i], "host-list="));
        if (hosts && earlier) {
            free(part->words.items[i]);
            part->words.items[i] = xformat("%s,%s", earlier, hosts);
        }
        earlier = hosts ? part->words.items[i] : earlier;
    }
}

/* Where htmpirun, srun and mpirun have options of one name, the dialect decides. Returns false if
 * it is not known how many values the option has. */
static bool take_option(struct reader *reader, struct typed_option *typed)
{
    const bool is_mpirun = reader->dialect != DIALECT_OWN;
    const struct option_spec *spec = option_find(typed->name);
    if (is_mpirun && mpirun_option_take(typed))
        return true;
    if (!spec || !option_is_public(spec))
        return suggest_for_srun(typed) || mpirun_option_take(typed) || suggest_option(typed);
    read_own(typed, spec);
    typed->maps = is_mpirun && spec->scope == SCOPE_COUNT;
    reader->options->has_own_options = true;
    return true;
}

/* As with mpirun, one dash serves as well as two. */
static void read_option(struct reader *reader, struct part *part)
{
    const char *word = *reader->next;
    const char *equals = strchr(word, '=');
    AUTO_FREE char *label = xstrndup(word, strcspn(word, "="));
    struct typed_option typed = {label,
                                 label + (label[1] == '-' ? 2 : 1),
                                 equals ? equals + 1 : NULL,
                                 reader->next + 1,
                                 &part->words,
                                 &reader->complaints};
    if (!take_option(reader, &typed))
        reader->is_lost = *typed.next && **typed.next != '-';
    reader->next = typed.next;
    reader->maps |= typed.maps;
    while (part->labels.count < part->words.count)
        strvec_push(&part->labels, label);
}

static bool has_word(const struct part *part, const char *patterns)
{
    for (size_t i = 0; i < part->words.count; i++)
        if (text_matches(part->words.items[i], patterns))
            return true;
    return false;
}

static bool is_count(char *const *word)
{
    return word[0] && text_matches(word[0], "-n|-np|--np") && word[1] &&
           text_to_int(word[1], 1, MAX_RANKS, &(int){0});
}

/* Released jobs may pass a lone colon to their program. */
static bool is_separator(const struct reader *reader, char *const *word)
{
    return text_equal(word[0], ":") && (reader->dialect != DIALECT_OWN || is_count(word + 1));
}

static bool resembles_separator(char *const *word)
{
    if (!text_equal(word[0], ":") || !word[1] || *word[1] != '-')
        return false;
    while (*++word && !text_equal(*word, ":"))
        if (is_count(word))
            return true;
    return false;
}

/* Returns whether another part follows. */
static bool read_program(struct reader *reader, bool may_separate)
{
    const bool is_literal = text_equal(*reader->next, "--");
    may_separate &= !is_literal || reader->dialect != DIALECT_OWN;
    struct program *program = NULL;
    for (reader->next += is_literal; *reader->next; reader->next++) {
        if (may_separate && is_separator(reader, reader->next))
            break;
        reader->has_kept_colon |= may_separate && resembles_separator(reader->next);
        program = program ? program : programs_add(&reader->options->programs);
        strvec_push(&program->argv, *reader->next);
    }
    const bool goes_on = *reader->next;
    if (!program && (goes_on || reader->options->programs.count > 0))
        strvec_push(&reader->complaints, "a colon has no program before or after it; name one");
    reader->next += goes_on;
    return goes_on && program;
}

static void set(struct reader *reader, struct options *options, const char *word, const char *label)
{
    struct error error = {0};
    if (options_set(options, word, label, &error) < 0)
        strvec_push(&reader->complaints, error.text);
}

/* Where there are several programs, each keeps its count, variables and directory to itself. */
static void apply_part(struct reader *reader, const struct part *part, bool is_first, bool is_last)
{
    const bool is_alone = is_first && is_last;
    AUTO(options_release) struct options own = {0};
    AUTO_STRVEC struct strvec misplaced = {0};
    for (size_t i = 0; i < part->words.count; i++) { /* first, so that the program's own win */
        const char *for_all = text_after(part->words.items[i], FOR_ALL_PROGRAMS);
        if (for_all)
            set(reader, reader->options, for_all, part->labels.items[i]);
    }
    for (size_t i = 0; i < part->words.count; i++) {
        const char *word = part->words.items[i];
        const char *label = part->labels.items[i];
        if (text_after(word, FOR_ALL_PROGRAMS))
            continue;
        if (!is_alone && text_matches(word, "n=*|x=*|wdir=*"))
            set(reader, &own, word, label);
        else if (is_first)
            set(reader, reader->options, word, label);
        else if (!strvec_contains(&reader->first_words, word))
            strvec_push_unique(&misplaced, label);
    }
    for (size_t i = 0; i < misplaced.count; i++)
        strvec_pushf(&reader->complaints, "%s holds for all programs; give it before the first",
                     misplaced.items[i]);
    if (is_first)
        strvec_extend(&reader->first_words, &part->words);
    const struct programs *programs = &reader->options->programs;
    if (is_alone || reader->complaints.count > 0)
        return;
    struct program *program = &programs->items[programs->count - 1];
    program->ranks = own.request.ranks;
    program->wdir = xstrdup(own.wdir);
    strvec_extend(&program->exports, &own.exports);
}

static void read_parts(struct reader *reader)
{
    for (bool is_first = true, goes_on = true; goes_on; is_first = false) {
        AUTO(part_release) struct part part = {0};
        bool asks_only = false; /* for the help or the version */
        while (!reader->is_lost && !asks_only && *reader->next && **reader->next == '-' &&
               !text_equal(*reader->next, "--")) {
            read_option(reader, &part);
            asks_only = has_word(&part, "help=1|version=1");
        }
        join_host_lists(&part);
        const bool has_script = reader->options->script || has_word(&part, "script=*");
        goes_on = !reader->is_lost && !asks_only && read_program(reader, !has_script);
        apply_part(reader, &part, is_first, !goes_on);
    }
}

/* Sets what follows from the parts as a whole. */
static void conclude(struct reader *reader)
{
    struct options *options = reader->options;
    long total = 0;
    bool all_count = options->programs.count > 1;
    for (size_t i = 0; i < options->programs.count; i++) {
        total += options->programs.items[i].ranks;
        all_count &= options->programs.items[i].ranks > 0;
    }
    AUTO_FREE char *count = xformat("n=%ld", total);
    if (all_count)
        set(reader, options, count, "the sum of the programs' counts");
    if (reader->dialect != DIALECT_OWN)
        set(reader, options, "manner=openmpi", "");
    if (reader->dialect == DIALECT_MOVED && reader->maps)
        set(reader, options, "shares-nodes=1", "");
    reader->maps |= reader->dialect != DIALECT_OWN && options->demand.shares_nodes;
    if (reader->maps && !options_source_sets(options, "mapping"))
        set(reader, options, "mapping=slot", "--map-by");
    if (reader->has_kept_colon)
        set(reader, options, "kept-colon=1", ":");
}

static int check_question(const struct options *options, struct error *error)
{
    const char *question = options->status ? "status" : options->stacks ? "stacks" : "follow";
    if (options->programs.count > 0)
        return usage_error(error, "--%s asks about a running job; leave out %s", question,
                           options->programs.items[0].argv.items[0]);
    for (const struct option_spec *spec = option_table; option_is_public(spec); spec++) {
        AUTO_FREE char *flag = option_flag(spec);
        if (options_source_sets(options, spec->name) && !text_equal(spec->name, question) &&
            !text_matches(spec->name, options->status ? "job|json" : "job"))
            return usage_error(error, "%s does not go with --%s; leave it out", flag, question);
    }
    return 0;
}

static int check_combination(const struct options *options, struct error *error)
{
    const struct programs *programs = &options->programs;
    if (options_ask_about_job(options))
        return check_question(options, error);
    if (options->dry_run &&
        (options_source_sets(options, "usage") || options_source_sets(options, "usage-json") ||
         options_source_sets(options, "usage-svg")))
        return usage_error(error,
                           "--dry-run runs nothing whose usage could be shown; leave one out");
    if (options->job && programs->count == 0 && !options->check && !options->dry_run)
        return usage_error(error, "--job needs --status, --stacks, --follow or a program; add one");
    if (options->check && (options->script || programs->count > 0))
        return usage_error(error, "--check runs a program of its own; leave out %s",
                           options->script ? "--script" : programs->items[0].argv.items[0]);
    if (options->mpi == MPI_KIND_NONE && options->check)
        return usage_error(error, "--check needs an MPI; leave out --mpi none");
    if (options->mpi == MPI_KIND_NONE && !options->script &&
        options_source_sets(options, "mpirun-arg"))
        return usage_error(error, "--mpi none starts no mpirun; leave out --mpirun-arg");
    if (programs->count == 0 && !options->script && !options->check && !options->dry_run)
        return usage_error(error, "no program was given; name one, as in 'htmpirun a.out' or "
                                  "'arguments = a.out', or see --help");
    return 0;
}

int command_line_read(struct options *options, enum dialect dialect, char *const *arguments,
                      const struct strvec *env, struct error *error)
{
    struct reader reader = {options, dialect, arguments};
    struct error of_variables = {0};
    if (options_read_variables(options, env, &of_variables) < 0)
        strvec_push(&reader.complaints, of_variables.text);
    read_parts(&reader);
    conclude(&reader);
    const size_t count = reader.complaints.count;
    AUTO_FREE char *text = strvec_join(&reader.complaints, " | ");
    strvec_release(&reader.complaints);
    strvec_release(&reader.first_words);
    if (options->help || options->version)
        return 0;
    if (count > 1)
        return usage_error(error, "%zu options cannot be met: %s", count, text);
    return count > 0 ? usage_error(error, "%s", text) : check_combination(options, error);
}
