/* Sets options by the table. Each source yields words, "name=value", and those are applied. */
#include "cli/options.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "cli/table.h"

enum {
    DEFAULT_START_TIMEOUT = 1200,
    DEFAULT_PEER_TIMEOUT = 60,
    DEFAULT_GRACE = 20, /* HTCondor's KILLING_TIMEOUT is 30 */
};

/* The word that ends one source's words, so that the next source's rank count replaces it. */
static const char NEXT_SOURCE[] = "";

#define usage_error(error, ...) error_set_status(error, STATUS_USAGE, __VA_ARGS__)

static void *field_of(struct options *options, const struct option_spec *spec)
{
    return (char *)options + spec->offset;
}

void options_init(struct options *options)
{
    *options = (struct options){.start_timeout = DEFAULT_START_TIMEOUT,
                                .peer_timeout = DEFAULT_PEER_TIMEOUT,
                                .grace = DEFAULT_GRACE};
}

void options_release(struct options *options)
{
    for (const struct option_spec *spec = option_table; spec->name; spec++) {
        if (spec->kind == OPTION_TEXT)
            cleanup_pointer(field_of(options, spec));
        else if (spec->kind == OPTION_LIST || spec->kind == OPTION_PAIR)
            strvec_release(field_of(options, spec));
    }
    programs_release(&options->programs);
    strvec_release(&options->words);
}

/* The position of `value` in "a|b|c", or -1. */
static int find_choice(const char *choices, const char *value)
{
    AUTO_STRVEC struct strvec list = {0};
    strvec_split(&list, choices, "|");
    for (size_t i = 0; i < list.count; i++)
        if (strcasecmp(list.items[i], value) == 0)
            return (int)i;
    return -1;
}

static bool parse_time_signal(const char *text, struct time_signal *result)
{
    const char *at = strchr(text, '@');
    AUTO_FREE char *name = xstrndup(text, strcspn(text, "@"));
    return at && text_to_signal(name, &result->signal) && result->signal != SIGKILL &&
           result->signal != SIGSTOP && text_to_seconds(at + 1, &result->seconds);
}

static bool store(void *field, const struct option_spec *spec, const char *value)
{
    const bool is_accepted = spec->accepts ? spec->accepts(value) : *value;
    int choice = 0;
    switch (spec->kind) {
    case OPTION_FLAG:
        choice = find_choice("0|1|false|true|no|yes|off|on", value);
        *(bool *)field = choice % 2 == 1;
        return choice >= 0;
    case OPTION_NUMBER:
        return text_to_int(value, spec->min, spec->max, field);
    case OPTION_CHOICE:
        choice = find_choice(spec->argument, value);
        *(unsigned *)field = (unsigned)(spec->min + (choice < 0 ? 0 : choice));
        return choice >= 0;
    case OPTION_TEXT:
        free(*(char **)field);
        *(char **)field = xstrdup(value);
        return is_accepted;
    case OPTION_PORTS:
        return port_range_parse(value, field);
    case OPTION_DURATION:
        return text_to_seconds(value, field);
    case OPTION_TIME_SIGNAL:
        return parse_time_signal(value, field);
    case OPTION_LIST:
    case OPTION_PAIR:
        strvec_push(field, value);
        return is_accepted;
    }
    return false;
}

static bool source_has_count(const struct options *options)
{
    for (size_t i = options->words.count; i > 0 && *options->words.items[i - 1]; i--)
        if (option_find(options->words.items[i - 1])->scope == SCOPE_COUNT)
            return true;
    return false;
}

/* A command of the remote shell keeps only the job's limits and what describes its nodes. A
 * visitor's step also keeps what says how to reach the job's MPI, network and devices. */
#define KEPT_BY_REMOTE_SHELL "gpus|gpu-ids|port-range|start-timeout|grace|cpus|cpu-list"
#define KEPT_BY_VISITOR                                                                            \
    KEPT_BY_REMOTE_SHELL "|mpi|mpi-prefix|launch|mca|x|gpu*|resource|job|status|stacks|follow"

static void forget_step(struct options *options, const char *kept)
{
    for (const struct option_spec *spec = option_table; spec->name; spec++) {
        void *field = field_of(options, spec);
        if (spec->scope == SCOPE_JOB || text_matches(spec->name, kept))
            continue;
        if (spec->kind == OPTION_TEXT) {
            cleanup_pointer(field);
            *(char **)field = NULL;
        } else if (spec->kind == OPTION_LIST || spec->kind == OPTION_PAIR) {
            strvec_release(field);
        } else if (spec->kind == OPTION_FLAG) {
            *(bool *)field = false;
        } else {
            *(int *)field = 0; /* a time signal begins with its number */
        }
    }
}

/* `label` is how the user wrote the option. */
static int set(struct options *options, const struct option_spec *spec, const char *label,
               const char *value, struct error *error)
{
    if (spec->scope == SCOPE_COUNT && !source_has_count(options))
        for (const struct option_spec *other = option_table; other->name; other++)
            if (other->scope == SCOPE_COUNT)
                *(int *)field_of(options, other) = 0;
    if (field_of(options, spec) == &options->is_visitor)
        forget_step(options, KEPT_BY_VISITOR);
    if (field_of(options, spec) == &options->is_remote_shell)
        forget_step(options, KEPT_BY_REMOTE_SHELL);
    if (store(field_of(options, spec), spec, value)) {
        strvec_pushf(&options->words, "%s=%s", spec->name, value);
        return 0;
    }
    if (spec->kind == OPTION_NUMBER)
        return usage_error(error, "%s cannot be '%s'; give a whole number from %d to %d", label,
                           value, spec->min, spec->max);
    const char *advice = spec->advice ? spec->advice : spec->argument;
    return usage_error(error, "%s cannot be '%s'; give %s", label, value,
                       advice ? advice : "1 or 0");
}

int options_set(struct options *options, const char *word, const char *label, struct error *error)
{
    return set(options, option_find(word), label, strchr(word, '=') + 1, error);
}

int options_add_words(struct options *options, const struct strvec *words, struct error *error)
{
    strvec_push(&options->words, NEXT_SOURCE);
    for (size_t i = 0; i < words->count; i++) {
        const struct option_spec *spec = option_find(words->items[i]);
        const char *equals = strchr(words->items[i], '=');
        if (text_equal(words->items[i], NEXT_SOURCE))
            strvec_push(&options->words, NEXT_SOURCE);
        else if (!spec || !equals)
            return error_set(error, "got an unknown option, %s; use one htmpirun on all nodes",
                             words->items[i]);
        else if (set(options, spec, spec->name, equals + 1, error) < 0)
            return -1;
    }
    return 0;
}

/* The variable of an option that may be repeated holds blank-separated arguments. */
static int parse_variable(struct options *options, const struct option_spec *spec,
                          const char *variable, const char *value, struct error *error)
{
    if (spec->kind != OPTION_LIST && spec->kind != OPTION_PAIR)
        return set(options, spec, variable, value, error);
    AUTO_STRVEC struct strvec items = {0};
    strvec_split(&items, value, " \t");
    for (size_t i = 0; i < items.count; i++) {
        const char *first = items.items[i];
        const bool pair = spec->kind == OPTION_PAIR && !strchr(first, '=');
        if (pair && ++i == items.count)
            return usage_error(error, "%s has no value for '%s'; give KEY VALUE", variable, first);
        AUTO_FREE char *item = pair ? xformat("%s=%s", first, items.items[i]) : xstrdup(first);
        if (set(options, spec, variable, item, error) < 0)
            return -1;
    }
    return 0;
}

int options_read_variables(struct options *options, const struct strvec *env, struct error *error)
{
    int result = 0;
    for (const struct option_spec *spec = option_table; option_is_public(spec); spec++) {
        AUTO_FREE char *own = option_variable(spec);
        AUTO_FREE char *alias = spec->alias ? option_variable_for(spec->alias) : NULL;
        const char *variable = alias && !env_get_nonempty(env, own) ? alias : own;
        const char *value = spec->scope == SCOPE_CALL ? NULL : env_get_nonempty(env, variable);
        if (value && parse_variable(options, spec, variable, value, error) < 0)
            result = -1;
    }
    strvec_push(&options->words, NEXT_SOURCE);
    return result;
}

void options_remove_variables(struct strvec *env)
{
    for (const struct option_spec *spec = option_table; option_is_public(spec); spec++) {
        AUTO_FREE char *variable = option_variable(spec);
        AUTO_FREE char *alias = option_variable_for(spec->alias ? spec->alias : spec->name);
        env_unset(env, variable);
        env_unset(env, alias);
    }
}

bool options_source_sets(const struct options *options, const char *name)
{
    for (size_t i = options->words.count; i > 0 && *options->words.items[i - 1]; i--)
        if (text_equal(option_find(options->words.items[i - 1])->name, name))
            return true;
    return false;
}

bool options_are_exact(const struct options *options)
{
    return options->exact || options->demand.mapping || options->hosts;
}

bool options_want_usage(const struct options *options)
{
    return options->usage || options->usage_json || options->usage_svg;
}

bool options_ask_about_job(const struct options *options)
{
    return options->status || options->stacks || options->follow;
}

int options_check_for_step(const struct options *options, struct error *error)
{
    for (size_t i = 0; i < options->words.count; i++) {
        const struct option_spec *spec = option_find(options->words.items[i]);
        if (spec && spec->scope == SCOPE_JOB)
            return usage_error(error,
                               "--%s holds for the whole job; give it to the htmpirun that has "
                               "--script, not to a step",
                               spec->name);
    }
    if (options_are_exact(options) && (options->cpus || options->cpu_list || options->gpus))
        return usage_error(error,
                           "a step that takes a part of the job cannot change the whole; give "
                           "--cpus, --cpu-list and --gpus to the htmpirun that has --script");
    return 0;
}
