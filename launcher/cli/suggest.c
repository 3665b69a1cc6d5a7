/* Finds the nearest of the options, or its counterpart among mpirun's and srun's. */
#include "cli/suggest.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "cli/table.h"

/* Options of mpirun and srun that htmpirun has under another name. */
static const struct {
    const char *theirs;
    const char *ours;
} counterparts[] = {
    {"N", "--ranks-per-host"},
    {"npernode", "--ranks-per-host"},
    {"ppn", "--ranks-per-host"},
    {"ntasks", "-n"},
    {"ntasks-per-node", "--ranks-per-node"},
    {"cpus-per-task", "--threads-per-rank"},
    {"cpus-per-proc", "--threads-per-rank"},
    {"cpus-per-rank", "--threads-per-rank"},
    {"bind-to", "--bind"},
    {"report-bindings", "--report"},
    {"tag-output", "--label"},
    {"prepend-rank", "--label"},
    {"output-filename", "--rank-output"},
    {"prefix", "--mpi-prefix"},
    {"wd", "--wdir"},
    {"hostfile", "--contact-file"},
    {"machinefile", "--contact-file"},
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
    for (const struct option_spec *spec = option_table; spec->name; spec++) {
        AUTO_FREE char *spelling = spell(spec);
        const size_t apart = distance(text, spelling);
        if (apart < best_distance && apart <= strlen(spec->name) / 2) {
            best = spec;
            best_distance = apart;
        }
    }
    return best ? spell(best) : NULL;
}

int suggest_option(const char *unknown, struct error *error)
{
    for (size_t i = 0; i < LENGTH(counterparts); i++)
        if (text_equal(unknown + strspn(unknown, "-"), counterparts[i].theirs))
            return error_set_status(error, STATUS_USAGE,
                                    "unknown option %s; htmpirun has %s for that, and mpirun's "
                                    "own options go through --mpirun-arg",
                                    unknown, counterparts[i].ours);
    AUTO_FREE char *meant = nearest(unknown, option_flag);
    if (meant)
        return error_set_status(error, STATUS_USAGE, "unknown option %s; did you mean %s?", unknown,
                                meant);
    return error_set_status(error, STATUS_USAGE,
                            "unknown option %s; if it is mpirun's, write --mpirun-arg %s, and "
                            "otherwise see --help",
                            unknown, unknown);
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
