/* Those that mean the same under every MPI are translated here. In mpirun's dialect the rest go to
 * --mpirun-arg, where lib/mpi judges them for the MPI that a node finds. */
#include "cli/mpirun_options.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "mpi/dialect.h"

/* What a keyword stands for: a word, or one's start if it ends in "=", or "" for nothing. */
struct keyword {
    const char *names;
    const char *word;
};

static bool translate(const struct typed_option *option, const struct keyword *keywords,
                      const char *name, const char *value)
{
    while (keywords->names && !text_matches(name, keywords->names))
        keywords++;
    if (keywords->names && *keywords->word)
        strvec_pushf(option->words, "%s%s", keywords->word,
                     text_matches(keywords->word, "*=") ? value : "");
    return keywords->names;
}

static void split_keywords(struct strvec *fields, const char *value)
{
    AUTO_FREE char *lower = xstrdup(value);
    for (char *next = lower; *next; next++)
        *next = (char)tolower((unsigned char)*next);
    strvec_split(fields, lower, ":,");
}

/* "ppr:2:socket:PE=4". The planner spreads a host's ranks over its packages, NUMA nodes and caches
 * in any case. */
static bool read_map_by(struct typed_option *option, const char *value)
{
    static const struct keyword units[] = {{"node", "ranks-per-host="},
                                           {"socket|package", "ranks-per-package="},
                                           {"numa", "ranks-per-numa="},
                                           {"core|hwthread", "ranks-per-cpu="},
                                           {0}};
    static const struct keyword others[] = {
        {"node|span", "mapping=host"},
        {"slot|core|hwthread|socket|package|numa|l[123]cache|oversubscribe|corecpus", ""},
        {"pe=*", "threads-per-rank="},
        {"hwtcpus", "use-hwthreads=1"},
        {0}};
    AUTO_STRVEC struct strvec fields = {0};
    split_keywords(&fields, value);
    const bool has_pattern = fields.count >= 3 && text_equal(fields.items[0], "ppr");
    bool is_known =
        has_pattern ? translate(option, units, fields.items[2], fields.items[1]) : fields.count > 0;
    for (size_t i = has_pattern ? 3 : 0; i < fields.count; i++)
        is_known &= translate(option, others, fields.items[i], text_after(fields.items[i], "pe="));
    return is_known;
}

static bool read_bind_to(struct typed_option *option, const char *value)
{
    static const struct keyword levels[] = {{"core|hwthread|l[12]cache", "bind-level=cpu"},
                                            {"l3cache", "bind-level=cache"},
                                            {"numa", "bind-level=numa"},
                                            {"socket|package", "bind-level=package"},
                                            {"none|overload-allowed|if-supported", ""},
                                            {0}};
    AUTO_STRVEC struct strvec fields = {0};
    split_keywords(&fields, value);
    bool is_known = fields.count > 0;
    strvec_push(option->words, strvec_contains(&fields, "none") ? "bind=none" : "bind=auto");
    for (size_t i = 0; i < fields.count; i++)
        is_known &= translate(option, levels, fields.items[i], "");
    return is_known;
}

static bool read_rank_by(struct typed_option *option, const char *value)
{
    (void)option;
    return text_matches(value, "slot|core|fill");
}

/* 0 is for no limit. */
static bool read_timeout(struct typed_option *option, const char *value)
{
    if (!text_equal(value, "0"))
        strvec_pushf(option->words, "time=%s", value);
    return true;
}

static bool read_nooversubscribe(struct typed_option *option, const char *value)
{
    (void)value;
    strvec_push(option->words, "no-sharing=1");
    return true;
}

enum { MAPS = 1 << 0, AMBIGUOUS = 1 << 1 /* srun has another meaning for it */ };

static const struct mpirun_option {
    struct keyword keyword;
    int arity;
    int traits;
    const char *form;                                             /* of its values, for messages */
    bool (*read)(struct typed_option *option, const char *value); /* in place of the word */
} OPTIONS[] = {
    {{"c", "n="}, 1, MAPS | AMBIGUOUS, "N"},
    {{"N", "ranks-per-host="}, 1, MAPS | AMBIGUOUS, "N"},
    {{"npernode|ppn|perhost", "ranks-per-host="}, 1, MAPS, "N"},
    {{"pernode", "ranks-per-host=1"}, 0, MAPS},
    {{"npersocket", "ranks-per-package="}, 1, MAPS, "N"},
    {{"cpus-per-proc|cpus-per-rank", "threads-per-rank="}, 1, MAPS, "N"},
    {{"bynode", "mapping=host"}, 0, MAPS},
    {{"byslot|bycore", ""}, 0, MAPS},
    {{"map-by"},
     1,
     MAPS,
     "slot, core, node, socket, numa or ppr:N:UNIT, any of which :PE=N may follow",
     read_map_by},
    {{"rank-by"}, 1, 0, "slot, as ranks are always numbered host by host", read_rank_by},
    {{"bind-to"}, 1, 0, "none, core, hwthread, l3cache, numa or socket", read_bind_to},
    {{"use-hwthread-cpus", "use-hwthreads=1"}},
    {{"H|host|hosts|hostlist", "host-list="}, 1, MAPS, "NAME,..."},
    {{"machinefile|default-hostfile|f", "hostfile="}, 1, MAPS, "FILE"},
    {{"env", "x="}, 2, 0, "NAME VALUE"},
    {{"genv", FOR_ALL_PROGRAMS "x="}, 2, 0, "NAME VALUE"},
    {{"gmca|omca|gomca|prtemca", "mca="}, 2, 0, "KEY VALUE"},
    {{"wd", "wdir="}, 1, 0, "DIR"},
    {{"tag-output", "tags=1"}},
    {{"report-bindings|display-map", "report=1"}},
    {{"timeout"}, 1, 0, "SECONDS", read_timeout},
    {{"nooversubscribe"}, 0, MAPS, NULL, read_nooversubscribe},
    {{"V", "version=1"}},
    {{"oversubscribe|allow-run-as-root|genvall|envall", ""}},
};

/* Hydra also takes a name and its value as one word. */
static void read_known(struct typed_option *option, const struct mpirun_option *known)
{
    const bool is_joined = known->arity == 2 && *option->next && strchr(*option->next, '=');
    AUTO_FREE char *value = typed_take(option, known->arity - is_joined, known->form);
    option->maps = known->traits & MAPS;
    if (value && !known->read)
        translate(option, &known->keyword, option->name, value);
    else if (value && !known->read(option, value))
        strvec_pushf(option->complaints, "%s cannot be '%s'; give %s", option->label, value,
                     known->form);
}

static void pass_on(struct typed_option *option, int arity)
{
    char *const *first = option->next - 1;
    AUTO_FREE char *value = typed_take(option, arity, "VALUE");
    const char *cure = value ? mpirun_option_cure(option->name, value) : NULL;
    if (cure)
        strvec_pushf(option->complaints, "%s cannot be honoured; %s", option->label, cure);
    for (char *const *word = first; value && !cure && word < option->next; word++)
        strvec_pushf(option->words, "mpirun-arg=%s", *word);
}

bool mpirun_option_read(struct typed_option *option)
{
    for (const struct mpirun_option *known = OPTIONS; known < OPTIONS + LENGTH(OPTIONS); known++) {
        if (text_matches(option->name, known->keyword.names) &&
            (option->is_for_mpirun || !(known->traits & AMBIGUOUS))) {
            read_known(option, known);
            return true;
        }
    }
    const int arity = option->is_for_mpirun ? mpirun_option_arity(option->name) : -1;
    if (arity >= 0)
        pass_on(option, arity);
    return arity >= 0;
}
