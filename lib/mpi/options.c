/* The one table of mpirun's options, Open MPI's and Hydra's.
 *
 * An option comes in one of two ways. If it is typed on a command line, it is read at once, before
 * any MPI is known, and the rows of both MPIs count. If it comes through --mpirun-arg or from
 * Hydra's configuration file, a node reads it with the rows of the MPI that it has found. By then
 * the step has its nodes, so an option that maps ranks is too late there. */
#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "rules.h"

#define OMPI .mpi = MPI_KIND_OPENMPI
#define HYDRA .mpi = MPI_KIND_MPICH
#define CURE_DEBUG "mpirun sees only the ranks' proxies; run the ranks under the debugger instead"

/* What a keyword in a value stands for: a word, or one's start if it ends in "=", or "". */
struct keyword {
    const char *names;
    const char *word;
};

static bool translate(const struct keyword *keywords, const char *name, const char *value,
                      struct strvec *words)
{
    while (keywords->names && !text_matches(name, keywords->names))
        keywords++;
    if (keywords->names && *keywords->word)
        rule_push_word(words, keywords->word, value);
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
static bool read_map_by(const char *value, struct strvec *words)
{
    static const struct keyword units[] = {{"node", "ranks-per-machine="},
                                           {"socket|package", "ranks-per-package="},
                                           {"numa", "ranks-per-numa="},
                                           {"core|hwthread", "ranks-per-cpu="},
                                           {0}};
    static const struct keyword others[] = {
        {"node|span", "mapping=host"},
        {"slot|core|hwthread|socket|package|numa|l[123]cache|corecpus", ""},
        {"oversubscribe", "shares-nodes=1"},
        {"nooversubscribe", "no-sharing=1"},
        {"pe=*", "threads-per-rank="},
        {"hwtcpus", "use-hwthreads=1"},
        {0}};
    AUTO_STRVEC struct strvec fields = {0};
    split_keywords(&fields, value);
    const bool has_pattern = fields.count >= 3 && text_equal(fields.items[0], "ppr");
    bool is_known =
        has_pattern ? translate(units, fields.items[2], fields.items[1], words) : fields.count > 0;
    for (size_t i = has_pattern ? 3 : 0; i < fields.count; i++)
        is_known &= translate(others, fields.items[i], text_after(fields.items[i], "pe="), words);
    if (strvec_contains(&fields, "span")) /* its order differs from version to version */
        strvec_push(words, "approximate=1");
    return is_known;
}

static bool read_bind_to(const char *value, struct strvec *words)
{
    static const struct keyword levels[] = {{"core|hwthread|l[12]cache", "bind-level=cpu"},
                                            {"l3cache", "bind-level=cache"},
                                            {"numa", "bind-level=numa"},
                                            {"socket|package", "bind-level=package"},
                                            {"none", "shares-nodes=1"},
                                            {"overload-allowed|if-supported", ""},
                                            {0}};
    AUTO_STRVEC struct strvec fields = {0};
    split_keywords(&fields, value);
    bool is_known = fields.count > 0;
    strvec_push(words, strvec_contains(&fields, "none") ? "bind=none" : "bind=auto");
    for (size_t i = 0; i < fields.count; i++)
        is_known &= translate(levels, fields.items[i], "", words);
    return is_known;
}

static bool read_ppn(const char *value, struct strvec *words)
{
    strvec_pushf(words, "ranks-per-machine=%s", value);
    strvec_push(words, "wraps=1");
    return true;
}

const struct rule mpirun_options[] = {
    /* Counts, hosts and order */
    {"n|np|c", 1, ACTION_COUNT, "n=", "[1-9]*", .form = "N"},
    {"N|npernode", 1, ACTION_MAP, "ranks-per-machine=", .form = "N"},
    {"pernode", 0, ACTION_MAP, "ranks-per-machine=1"},
    {"ppn|perhost", 1, ACTION_MAP, .read = read_ppn, .form = "N"},
    {"npersocket", 1, ACTION_MAP, "ranks-per-package=", .form = "N"},
    {"cpus-per-proc|cpus-per-rank", 1, ACTION_MAP, "threads-per-rank=", .form = "N"},
    {"bynode", 0, ACTION_MAP, "mapping=host"},
    {"byslot|bycore", 0, ACTION_MAP, "mapping=slot"},
    {"map-by", 1, ACTION_OPTION, "shares-nodes=1", ":oversubscribe"},
    {"map-by", 1, ACTION_MAP, .read = read_map_by,
     .form = "slot, core, node, socket, numa or ppr:N:UNIT, any of which :PE=N may follow"},
    {"rank-by", 1, ACTION_OPTION, "numbering=host", "slot|core|fill", .form = "slot or node"},
    {"rank-by", 1, ACTION_MAP, "numbering=turn", "node"},
    {"H|host|hosts|hostlist", 1, ACTION_MAP, "host-list=", .form = "NAME,..."},
    {"hostfile|machinefile|default-hostfile|f", 1, ACTION_MAP, "hostfile=", .form = "FILE"},
    {"oversubscribe", 0, ACTION_OPTION, "shares-nodes=1"},
    {"nooversubscribe", 0, ACTION_COUNT, "no-sharing=1"},
    {"use-hwthread-cpus", 0, ACTION_NEED, "use-hwthreads=1"},
    {"n|np|c", 1, ACTION_REFUSE, "give a count of 1 or more"},
    {"rank-by|ppr|rf|rankfile|cf|cartofile|rankmap|order-nodes", 1, ACTION_REFUSE, CURE_MAP},
    {"nolocal", 0, ACTION_REFUSE, CURE_MAP},
    {"max-vm-size|hnp|dvm|machine|machines|machinelist|rmk", 1, ACTION_REFUSE, CURE_HOSTS},
    {"skip-launch-node", 0, ACTION_REFUSE, CURE_HOSTS},

    /* Binding */
    {"bind-to|binding", 1, ACTION_OPTION, .read = read_bind_to,
     .form = "none, core, hwthread, l3cache, numa or socket"},
    {"bind-to-core", 0, ACTION_MET},
    {"bind-to-socket", 0, ACTION_OPTION, "bind-level=package"},
    {"cpu-set|cpu-list|membind", 1, ACTION_REFUSE, CURE_BIND},
    {"g|gpus-per-proc|gpu-subdevs-per-proc", 1, ACTION_REFUSE, "use --ranks-per-gpu"},

    /* The program and its surroundings */
    {"mca|gmca|omca|gomca|prtemca", 2, ACTION_OPTION, "mca=", .form = "KEY VALUE"},
    {"x", 1, ACTION_OPTION, "x=", "*=*|[!*]*[!*]|[!*]", .form = "NAME[=VALUE]"},
    {"x", 1, ACTION_NEED},
    {"env", 2, ACTION_OPTION, "x=", .form = "NAME VALUE"},
    {"genv", 2, ACTION_OPTION, "x=", .form = "NAME VALUE", .is_for_all_programs = true},
    {"genvall|envall", 0, ACTION_MET},
    {"genvnone|envnone", 0, ACTION_REFUSE, "ranks have their node's variables; use env -i"},
    {"genvlist|envlist", 1, ACTION_REFUSE, "give each variable with -x"},
    {"wdir|wd", 1, ACTION_OPTION, "wdir=", .form = "DIR"},
    {"prefix", 1, ACTION_OUTPUT, "prefix=", OMPI},
    {"tune|am|amca", 1, ACTION_OUTPUT, "tune=", OMPI},
    {"app|path|configfile", 1, ACTION_REFUSE, CURE_PROGRAM},
    {"index-argv-by-rank", 0, ACTION_REFUSE, "a rank finds its number in HTMPI_RANK"},
    {"set-cwd-to-session-dir", 0, ACTION_REFUSE, "use --wdir"},
    {"s|preload-binary", 0, ACTION_REFUSE, "use transfer_input_files"},
    {"preload-files", 1, ACTION_REFUSE, "use transfer_input_files"},

    /* Input and output */
    {"tag-output", 0, ACTION_OPTION, "tags=1"},
    {"timestamp-output", 0, ACTION_OUTPUT, "timestamp", OMPI},
    {"merge-stderr-to-stdout", 0, ACTION_OUTPUT, "merge-stderr-to-stdout", OMPI},
    {"output-filename", 1, ACTION_OUTPUT, "filename=", OMPI},
    {"output-directory", 1, ACTION_OUTPUT, "directory=", OMPI},
    {"output", 1, ACTION_OUTPUT, "output=", OMPI},
    {"l|prepend-rank", 0, ACTION_OUTPUT, "prefix=[%r] ", HYDRA},
    {"prepend-pattern", 1, ACTION_OUTPUT, "prefix=", HYDRA},
    {"outfile|outfile-pattern", 1, ACTION_OUTPUT, "stdout=", HYDRA},
    {"errfile|errfile-pattern", 1, ACTION_OUTPUT, "stderr=", HYDRA},
    {"xml", 0, ACTION_REFUSE, CURE_OUTPUT},
    {"xml-file|xterm", 1, ACTION_REFUSE, CURE_OUTPUT},
    {"output-from", 1, ACTION_REFUSE, "use --rank-output"},
    {"stdin", 1, ACTION_MET, NULL, "0"},
    {"stdin", 1, ACTION_REFUSE,
     "standard input goes to rank 0; redirect it from /dev/null for none"},
    {"report-bindings|display-map|display-devel-map|display-allocation", 0, ACTION_OPTION,
     "report=1"},
    {"display", 1, ACTION_OPTION, "report=1"},
    {"do-not-launch", 0, ACTION_OPTION, "dry-run=1"},

    /* Failures and time */
    {"timeout", 1, ACTION_MET, NULL, "0", .form = "SECONDS"},
    {"timeout", 1, ACTION_NEED, "time="},
    {"enable-recovery|disable-auto-cleanup", 0, ACTION_OPTION, "keep-going=1"},
    {"runtime-options|rtos", 1, ACTION_OPTION, "keep-going=1",
     "error-nonzero-status=false|error-nonzero-status=no|error-nonzero-status=[0fn]"},
    {"runtime-options|rtos", 1, ACTION_MET, NULL,
     "error-nonzero-status|error-nonzero-status=true|error-nonzero-status=[1ty]"},
    {"continuous", 0, ACTION_REFUSE, CURE_RESTART},
    {"max-restarts|runtime-options|rtos", 1, ACTION_REFUSE, CURE_RESTART},
    {"with-ft", 1, ACTION_MET, NULL, "no"},
    {"with-ft", 1, ACTION_REFUSE, "mpirun cannot tell ranks of one that failed; see --keep-going"},
    {"print-all-exitcodes", 0, ACTION_REFUSE, "--keep-going names each rank that fails"},
    {"get-stack-traces|report-state-on-timeout|output-proctable|debug|tv|stop-on-exec|stop-in-*", 0,
     ACTION_REFUSE, CURE_DEBUG, OMPI},
    {"debugger", 1, ACTION_REFUSE, CURE_DEBUG},

    /* mpirun itself */
    {"V", 0, ACTION_NEED, "version=1"},
    {"allow-run-as-root|noprefix|leave-session-attached|enable-auto-cleanup|disable-x", 0,
     ACTION_MET},
    {"q|quiet|v|verbose|debug|debug-daemons|*able-hostname-propagation", 0, ACTION_NEED},
    {"launch-agent|launcher|launcher-exec|bootstrap|bootstrap-exec", 1, ACTION_REFUSE, CURE_AGENT},
    {"pmi-port|enable-x", 0, ACTION_REFUSE, CURE_AGENT},
    {"iface|localhost", 1, ACTION_REFUSE, "use --network"},
    {0},
};

bool mpirun_option_find(const char *name, struct mpirun_option *option)
{
    const struct rule *rule = rule_find(mpirun_options, MPI_KIND_AUTO, name, NULL);
    if (rule)
        *option = (struct mpirun_option){rule->arity, rule->form ? rule->form : "VALUE",
                                         rule->is_for_all_programs};
    return rule;
}

enum mpirun_use mpirun_option_read(const char *name, const char *value, struct strvec *words,
                                   const char **cure)
{
    const struct rule *rule = rule_find(mpirun_options, MPI_KIND_AUTO, name, value);
    *cure = rule->action == ACTION_REFUSE ? rule->text : NULL;
    if (rule->action == ACTION_MET)
        return MPIRUN_TRANSLATED;
    if (rule->action == ACTION_OUTPUT || (rule->action == ACTION_NEED && !rule->text))
        return MPIRUN_PASSED_ON;
    if (*cure || !rule_translate(rule, value, words))
        return MPIRUN_REFUSED;
    return rule->action == ACTION_COUNT || rule->action == ACTION_MAP ? MPIRUN_MAPS
                                                                      : MPIRUN_TRANSLATED;
}
