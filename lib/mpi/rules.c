/* Applies a table of rules to mpirun's options and parameters. Each MPI's *_dialect.c calls this.
 */
#include "rules.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

const struct rule *rule_find(const struct rule *rules, enum mpi_kind mpi, const char *name,
                             const char *value)
{
    AUTO_FREE char *lower = xstrdup(value ? value : "");
    for (char *next = lower; *next; next++)
        *next = (char)tolower((unsigned char)*next);
    for (const struct rule *rule = rules; rule->names; rule++)
        if ((!mpi || !rule->mpi || rule->mpi == mpi) && text_matches(name, rule->names) &&
            (!value || !rule->values || text_matches(lower, rule->values)))
            return rule;
    return NULL;
}

void rule_push_word(struct strvec *words, const char *word, const char *value)
{
    strvec_pushf(words, "%s%s", word, word[strlen(word) - 1] == '=' ? value : "");
}

bool rule_translate(const struct rule *rule, const char *value, struct strvec *words)
{
    AUTO_STRVEC struct strvec own = {0};
    if (!rule->read)
        rule_push_word(&own, rule->text, value);
    else if (!rule->read(value, &own))
        return false;
    strvec_extend(words, &own);
    return true;
}

/* Returns the cure, if the setting cannot be had. */
static const char *carry_out(struct reading *reading, const struct rule *rule, const char *value,
                             bool is_inherited)
{
    if (rule->action == ACTION_MAP || (rule->action == ACTION_COUNT && is_inherited))
        return "give it to htmpirun itself";
    if (rule->action == ACTION_OPTION || rule->action == ACTION_COUNT)
        return rule_translate(rule, value, &reading->request->options) ? NULL : CURE_BIND;
    if (rule->action == ACTION_OUTPUT)
        rule_push_word(&reading->directives, rule->text, value);
    return rule->action == ACTION_REFUSE ? rule->text : NULL;
}

int rule_apply(struct reading *reading, const struct rule *rule, const char *label,
               const char *value, const char *origin, struct error *error)
{
    if (rule->action == ACTION_NEED && origin)
        strvec_pushf(&reading->request->needs, "%s, from %s,", label, origin);
    if (rule->action == ACTION_NEED && !origin)
        strvec_push(&reading->request->needs, label);
    const char *cure = carry_out(reading, rule, value, origin);
    if (!cure)
        return 0;
    if (!origin)
        return error_set_status(error, STATUS_USAGE, "%s cannot be honoured; %s", label, cure);
    reading->request->withholds_variables |= text_equal(origin, FROM_ENVIRONMENT);
    strvec_pushf(&reading->request->notes, "%s, from %s, is kept from mpirun; %s.", label, origin,
                 cure);
    return 0;
}

/* An option that no rule names keeps the words that follow it, up to the next option. A name and
 * its value may be one word, as in Hydra's "-genv A=1". */
static size_t count_values(const struct rule *rule, const struct strvec *words, size_t at)
{
    if (strchr(words->items[at], '='))
        return 0;
    if (rule && rule->arity == 2 && at + 1 < words->count && strchr(words->items[at + 1], '='))
        return 1;
    if (rule)
        return (size_t)rule->arity;
    size_t end = at + 1;
    while (end < words->count && words->items[end][0] != '-' && !text_equal(words->items[end], ":"))
        end++;
    return end - at - 1;
}

/* Reads the option at *at, and moves that past it. */
static int read_option(struct reading *reading, const struct strvec *words, size_t *at,
                       const char *origin, struct error *error)
{
    static const struct rule stray = {.action = ACTION_REFUSE, .text = CURE_PROGRAM};
    static const struct rule unknown = {.action = ACTION_NEED};
    static const struct rule cut_short = {.action = ACTION_REFUSE, .text = "give its value too"};
    const enum mpi_kind mpi = reading->input->install->kind;
    const char *word = words->items[*at];
    const char *bare = word + strspn(word, "-");
    AUTO_FREE char *name = xstrndup(bare, strcspn(bare, "="));
    const size_t wanted =
        bare > word ? count_values(rule_find(mpirun_options, mpi, name, NULL), words, *at) : 0;

    AUTO_STRVEC struct strvec whole = {0};
    while (whole.count <= wanted && *at < words->count)
        strvec_push(&whole, words->items[(*at)++]);
    const struct strvec values = {.items = whole.items + 1, .count = whole.count - 1};
    AUTO_FREE char *value =
        strchr(bare, '=') ? xstrdup(strchr(bare, '=') + 1) : strvec_join(&values, "=");
    const struct rule *rule = bare == word ? &stray : rule_find(mpirun_options, mpi, name, value);
    if (values.count < wanted)
        rule = &cut_short;

    rule = rule ? rule : &unknown;
    if (rule->action == ACTION_NEED)
        strvec_extend(&reading->request->arguments, &whole);
    AUTO_FREE char *written = strvec_join(&whole, " ");
    AUTO_FREE char *label = xformat("mpirun's %s", written);
    return rule_apply(reading, rule, label, value, origin, error);
}

int rules_read_arguments(struct reading *reading, const struct strvec *words, const char *origin,
                         struct error *error)
{
    for (size_t at = 0; at < words->count;)
        if (read_option(reading, words, &at, origin, error) < 0)
            return -1;
    return 0;
}
