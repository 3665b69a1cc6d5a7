/* Finds the nearest of the options, or its counterpart among srun's. What a hint has
 * in backquotes can be typed as it stands. */
#include "cli/suggest.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/limits.h"
#include "base/text.h"
#include "cli/table.h"

#define SAME "leave it out, as that is the default"

/* srun's %t is the rank and %N the host. Its job number and its padding have no counterpart. */
static void add_pattern(struct strbuf *text, const char *theirs)
{
    for (; *theirs; theirs++) {
        if (*theirs != '%') {
            strbuf_addc(text, *theirs);
            continue;
        }
        theirs += 1 + strspn(theirs + 1, "0123456789");
        if (!*theirs)
            return;
        const char *field = strchr("tNns%", *theirs);
        if (field)
            strbuf_addf(text, "%%%c", *field == 't' ? 'r' : *field == 'N' ? 'h' : *field);
    }
}

static void add_first_nodes(struct strbuf *text, const char *count)
{
    int number = 1;
    (void)text_to_int(count, 1, MAX_NODES, &number);
    strbuf_addf(text, "%s%d", number > 1 ? "0-" : "", number - 1);
}

/* srun's is [B:|R:]SIGNAL[@SECONDS]. */
static void add_time_signal(struct strbuf *text, const char *theirs)
{
    const char *colon = strchr(theirs, ':');
    strbuf_addf(text, "%s%s", colon ? colon + 1 : theirs, strchr(theirs, '@') ? "" : "@60");
}

/* srun's options. The first row whose values match holds. */
static const struct hint {
    const char *names;
    const char *values; /* NULL for an option without */
    const char *text;   /* in which $ is the value; NULL if the option is mpirun's after all */
    void (*convert)(struct strbuf *text, const char *value); /* for the first $ */
} HINTS[] = {
    {"ntasks", "*", "write `-n $`"},
    {"ntasks-per-node|tasks-per-node", "*", "write `--npernode $`"},
    {"ntasks-per-socket", "*", "write `--map-by ppr:$:socket`"},
    {"ntasks-per-gpu", "*", "write `--ranks-per-gpu $`"},
    {"gpus-per-task", "1", "write `--ranks-per-gpu 1`"},
    {"gpus-per-task", "*", "leave it out, as a node's GPUs are divided among its ranks"},
    {"cpus-per-task", "*", "write `--threads-per-rank $`"},
    {"c", "*", "write `--threads-per-rank $` for srun's meaning, or `-n $` for mpirun's"},
    {"N", "*",
     "write `--nodes $` for srun's meaning (or only --exact, to take any that are free), or "
     "`--npernode $` for mpirun's",
     add_first_nodes},
    {"r|relative", "*", "write `--nodes $`, or a range that begins there"},
    {"w|nodelist", "*[[]*", "name each host with --host, or give the nodes' numbers to --nodes"},
    {"w|nodelist", "*", "write `--host $`, with :SLOTS after a name for more than one rank"},
    {"t", "0|UNLIMITED|INFINITE", SAME},
    {"t", "*[:-]*", "write `--time $`"},
    {"t", "*", "write `--time $m`"},
    {"signal", "*B:*", "write `--time-signal $`, and have the ranks catch it, as no script gets it",
     add_time_signal},
    {"signal", "*", "write `--time-signal $`", add_time_signal},
    {"l", NULL, "write `--label`"},
    {"output", "*=*|tag|tag[-,]*|rank|timestamp|timestamp,*|xml|merge*"},
    {"o|output", "*", "write `--rank-output $`", add_pattern},
    {"pty", NULL, SAME},
    {"e|error", "*", "redirect standard error, or see --rank-output"},
    {"D|chdir", "*", "write `--wdir $`"},
    {"exclusive", NULL, "write `--exact`"},
    {"cpu[-_]bind", "v|verbose*", "write `--report`"},
    {"cpu[-_]bind", "no|none", "write `--bind none`"},
    {"cpu[-_]bind", "sockets", "write `--bind-to socket`"},
    {"cpu[-_]bind", "ldoms", "write `--bind-to numa`"},
    {"cpu[-_]bind|gpu-bind|mem-bind", "*", "leave it out, as ranks are pinned beside their GPUs"},
    {"m|distribution", "cyclic*", "write `--map-by node`"},
    {"m|distribution", "*", "write `--map-by slot`"},
    {"export", "ALL", SAME},
    {"export", "*", "give each variable with -x"},
    {"kill-on-bad-exit", "0", "write `--keep-going`"},
    {"K|kill-on-bad-exit|u|unbuffered|O|overcommit", NULL, SAME},
    {"k|no-kill", NULL, "write `--keep-going`"},
    {"multi-prog", NULL, "separate the programs with colons, as in -n 1 a : -n 3 b"},
    {"mem|mem-per-cpu|mem-per-gpu", "*", "leave it out, and see request_memory in the submit file"},
    {"gres|G|gpus-per-node", "*", "leave it out, and see request_gpus in the submit file"},
    {"p|partition|A|account|J|job-name|qos|C|constraint", "*",
     "leave it out, as that is for the submit file"},
};

/* That ranks get, and that module files set. */
static const char OTHER_VARIABLES[] = "HTMPI_RANK|HTMPI_SIZE|HTMPI_NODE|HTMPI_NP|HTMPI_ROOT|"
                                      "HTMPI_HOME|HTMPI_DIR|HTMPI_BIN|HTMPI_PREFIX";

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Levenshtein's, without regard to letter case. */
static size_t distance(const char *a, const char *b)
{
    const size_t length = strlen(b);
    AUTO_FREE size_t *row = xcalloc(length + 1, sizeof *row);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            const bool differ = tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]);
            const size_t best = smaller(diagonal + differ, smaller(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[length];
}

/* The closest of the options as `spell` writes them, or NULL if none is close. */
static char *nearest(const char *text, char *(*spell)(const struct option_spec *))
{
    const struct option_spec *best = NULL;
    size_t best_distance = 4;
    for (const struct option_spec *spec = option_table; option_is_public(spec); spec++) {
        AUTO_FREE char *spelling = spell(spec);
        const size_t apart = distance(text, spelling);
        if (apart < best_distance && apart <= strlen(spec->name) / 2) {
            best = spec;
            best_distance = apart;
        }
    }
    return best ? spell(best) : NULL;
}

static void give_hint(const struct typed_option *option, const struct hint *hint, const char *value)
{
    struct strbuf text = {0};
    strbuf_addf(&text, "unknown option %s; ", option->label);
    for (const char *next = hint->text; *next; next++) {
        if (*next != '$')
            strbuf_addc(&text, *next);
        else if (hint->convert && next == strchr(hint->text, '$'))
            hint->convert(&text, value);
        else
            strbuf_adds(&text, value);
    }
    strvec_push_owned(option->complaints, strbuf_detach(&text));
}

/* srun also takes a letter and its value as one word, such as -n4. */
bool suggest_for_srun(struct typed_option *option)
{
    const bool is_glued = text_matches(option->label, "-[nNct][0-9]*");
    AUTO_FREE char *name = xstrndup(option->name, is_glued ? 1 : strlen(option->name));
    const char *value = is_glued           ? option->name + 1
                        : option->attached ? option->attached
                                           : *option->next;
    for (const struct hint *hint = HINTS; hint < HINTS + LENGTH(HINTS); hint++) {
        if (!text_matches(text_equal(name, "n") ? "ntasks" : name, hint->names) ||
            (hint->values && !(value && text_matches(value, hint->values))))
            continue;
        if (!hint->text)
            return false;
        option->next += hint->values && value == *option->next;
        give_hint(option, hint, value ? value : "");
        return true;
    }
    return false;
}

bool suggest_option(struct typed_option *option)
{
    AUTO_FREE char *meant = nearest(option->label, option_flag);
    if (meant)
        strvec_pushf(option->complaints, "unknown option %s; did you mean %s?", option->label,
                     meant);
    else
        strvec_pushf(option->complaints,
                     "unknown option %s; see --help, and --mpirun-arg if it is for mpirun itself",
                     option->label);
    if (meant && option_find(meant + strspn(meant, "-"))->argument && !option->attached)
        option->next += *option->next != NULL;
    return meant;
}

void suggest_variables(const struct strvec *env, struct strvec *warnings)
{
    for (size_t i = 0; i < env->count; i++) {
        if (!text_matches(env->items[i], "HTMPI_*=*"))
            continue;
        AUTO_FREE char *name = env_name_of(env->items[i]);
        AUTO_FREE char *meant = nearest(name, option_variable);
        if (meant && !text_equal(name, meant) && !text_matches(name, OTHER_VARIABLES))
            strvec_pushf(warnings, "unknown variable %s is ignored; did you mean %s?", name, meant);
    }
}
