/* Applies an MPI's rules to what the user has asked of mpirun. The rules themselves are in
 * openmpi_dialect.c and mpich_dialect.c. */
#include "mpi/dialect.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "rules.h"

/* With these, mpirun and its daemons would take their hosts from, or start through, a batch system
 * around this one, as in a glidein. Ranks keep them. */
static const char BATCH_VARIABLES[] = "SLURM_*|SLURMD_*|PBS_*|LSB_*|LSF_*|LOADL_*|COBALT_*|SGE_*|"
                                      "PE_HOSTFILE|FLUX_*|ALPS_*|MP_CHILD";

const struct rule *rule_find(const struct rule *rules, const char *name, const char *value)
{
    for (const struct rule *rule = rules; rule->names; rule++)
        if (text_matches(name, rule->names) &&
            (!value || !rule->values || text_matches(value, rule->values)))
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
    if (rule->action == ACTION_OUTPUT || rule->action == ACTION_TAG)
        push_completed(&reading->directives, rule->text, value);
    if (rule->action != ACTION_REFUSE)
        return 0;
    if (!origin)
        return error_set_status(error, STATUS_USAGE, "%s cannot be honoured; %s", label,
                                rule->text);
    strvec_pushf(&reading->request->notes, "%s, from %s, is kept from mpirun; %s.", label, origin,
                 rule->text);
    return 0;
}

/* An option that no rule names keeps the words that follow it, up to the next option. */
static size_t count_values(const struct rule *rule, const struct strvec *words, size_t at)
{
    if (strchr(words->items[at], '='))
        return 0;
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

    if (!rule || rule->action == ACTION_PASS || rule->action == ACTION_TAG)
        strvec_extend(&reading->request->arguments, &whole);
    AUTO_FREE char *written = strvec_join(&whole, " ");
    AUTO_FREE char *label = xformat("mpirun's %s", written);
    return rule ? rule_apply(reading, rule, label, value, origin, error) : 0;
}

int rules_read_arguments(struct reading *reading, const struct rule *rules,
                         const struct strvec *words, const char *origin, struct error *error)
{
    for (size_t at = 0; at < words->count;)
        if (read_option(reading, rules, words, &at, origin, error) < 0)
            return -1;
    return 0;
}

int mpirun_request_read(struct mpirun_request *request, const struct mpirun_input *input,
                        struct error *error)
{
    if (input->install->kind == MPI_KIND_NONE)
        return 0;
    for (size_t i = 0; i < input->env->count; i++) {
        AUTO_FREE char *name = env_name_of(input->env->items[i]);
        if (text_matches(name, BATCH_VARIABLES))
            strvec_push(&request->env, name);
    }
    struct reading reading = {input, request};
    const int result = input->install->kind == MPI_KIND_MPICH
                           ? mpich_read_request(&reading, error)
                           : openmpi_read_request(&reading, error);
    strvec_release(&reading.directives);
    return result;
}

void mpirun_request_release(struct mpirun_request *request)
{
    strvec_release(&request->arguments);
    strvec_release(&request->env);
    strvec_release(&request->options);
    strvec_release(&request->notes);
    output_style_release(&request->output);
}

void mpi_forget_outer_launcher(struct strvec *env)
{
    env_remove_matching(
        env, "PMI_FD|PMI_PORT|PMI_ID|PMI_JOBID|PMI_RANK|PMI_SIZE|PMI_SPAWNED|HYDI_CONTROL_FD|"
             "MPI_LOCALRANKID|MPI_LOCALNRANKS|PMIX_ID|PMIX_RANK|PMIX_NAMESPACE|PMIX_SERVER_*|"
             "PMIX_SYSTEM_TMPDIR|PMIX_DSTORE_*|PMIX_*_MODULE|PMIX_SECURITY_MODE|PMIX_BFROP_*|"
             "PMIX_HOSTNAME|PMIX_VERSION|PMIX_LAUNCHER_*|PMIX_PARAM_FILE_PASSED|PRTE_LAUNCHED|"
             "PRTEPROXY_USE_DVM|OMPI_COMM_WORLD_*|OMPI_WORLD_*|OMPI_UNIVERSE_SIZE|OMPI_COMMAND|"
             "OMPI_ARGV|OMPI_APP_CTX_NUM_PROCS|OMPI_NUM_APP_CTX|OMPI_FIRST_RANKS|"
             "OMPI_FILE_LOCATION|OMPI_MCA_ess|OMPI_MCA_pmix|OMPI_MCA_ess_base_[jv]*id|"
             "OMPI_MCA_orte_ess_*|OMPI_MCA_orte_*_uri|OMPI_MCA_orte_*_session_dir|"
             "OMPI_MCA_orte_launch|OMPI_MCA_orte_app_num|OMPI_MCA_orte_num_*|"
             "OMPI_MCA_orte_precondition_transports|OMPI_MCA_initial_wdir");
}

void output_style_wire(struct wire *wire, struct output_style *style)
{
    for (size_t i = 0; i < LENGTH(style->prefix); i++) {
        wire_optional_string(wire, &style->prefix[i]);
        wire_optional_string(wire, &style->file[i]);
    }
    wire_bool(wire, &style->copy);
    wire_bool(wire, &style->merge);
}

void output_style_release(struct output_style *style)
{
    for (size_t i = 0; i < LENGTH(style->prefix); i++) {
        free(style->prefix[i]);
        free(style->file[i]);
    }
    *style = (struct output_style){0};
}
