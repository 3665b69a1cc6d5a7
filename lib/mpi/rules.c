/* Applies a table of rules to mpirun's options and parameters. Each MPI's *_dialect.c holds the
 * tables, and calls this. */
#include "rules.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

const struct rule *rule_find(const struct rule *rules, const char *name, const char *value)
{
    AUTO_FREE char *lower = xstrdup(value ? value : "");
    for (char *next = lower; *next; next++)
        *next = (char)tolower((unsigned char)*next);
    for (const struct rule *rule = rules; rule->names; rule++)
        if (text_matches(name, rule->names) &&
            (!value || !rule->values || text_matches(lower, rule->values)))
            return rule;
    return NULL;
}

static void push_completed(struct strvec *list, const char *text, const char *value)
{
    strvec_pushf(list, "%s%s", text, text[strlen(text) - 1] == '=' ? value : "");
}

int rule_apply(struct reading *reading, const struct rule *rule, const char *label,
               const char *value, const char *origin, struct error *error)
{
    if (rule->action == ACTION_OPTION)
        push_completed(&reading->request->options, rule->text, value);
    if (rule->action == ACTION_OUTPUT)
        push_completed(&reading->directives, rule->text, value);
    if (rule->action == ACTION_NEED && origin)
        strvec_pushf(&reading->request->needs, "%s, from %s,", label, origin);
    if (rule->action == ACTION_NEED && !origin)
        strvec_push(&reading->request->needs, label);
    if (rule->action == ACTION_COUNT && !origin)
        push_completed(&reading->request->options, "n=", value);
    if (rule->action != ACTION_REFUSE && (rule->action != ACTION_COUNT || !origin))
        return 0;
    if (!origin)
        return error_set_status(error, STATUS_USAGE, "%s cannot be honoured; %s", label,
                                rule->text);
    strvec_pushf(&reading->request->notes, "%s, from %s, is kept from mpirun; %s.", label, origin,
                 rule->text);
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
static int read_option(struct reading *reading, const struct rule *rules,
                       const struct strvec *words, size_t *at, const char *origin,
                       struct error *error)
{
    static const struct rule stray = {.action = ACTION_REFUSE, .text = CURE_PROGRAM};
    static const struct rule unknown = {.action = ACTION_NEED};
    static const struct rule cut_short = {.action = ACTION_REFUSE, .text = "give its value too"};
    const char *word = words->items[*at];
    const char *bare = word + strspn(word, "-");
    AUTO_FREE char *name = xstrndup(bare, strcspn(bare, "="));
    const size_t wanted = bare > word ? count_values(rule_find(rules, name, NULL), words, *at) : 0;

    AUTO_STRVEC struct strvec whole = {0};
    while (whole.count <= wanted && *at < words->count)
        strvec_push(&whole, words->items[(*at)++]);
    const struct strvec values = {.items = whole.items + 1, .count = whole.count - 1};
    AUTO_FREE char *value =
        strchr(bare, '=') ? xstrdup(strchr(bare, '=') + 1) : strvec_join(&values, "=");
    const struct rule *rule = bare == word ? &stray : rule_find(rules, name, value);
    if (values.count < wanted)
        rule = &cut_short;

    rule = rule ? rule : &unknown;
    if (rule->action == ACTION_NEED)
        strvec_extend(&reading->request->arguments, &whole);
    AUTO_FREE char *written = strvec_join(&whole, " ");
    AUTO_FREE char *label = xformat("mpirun's %s", written);
    return rule_apply(reading, rule, label, value, origin, error);
}

int rules_read_arguments(struct reading *reading, const struct rule *rules,
                         const struct strvec *words, const char *origin, struct error *error)
{
    for (size_t at = 0; at < words->count;)
        if (read_option(reading, rules, words, &at, origin, error) < 0)
            return -1;
    return 0;
}
