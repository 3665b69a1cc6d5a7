/* What Open MPI's parameters and its directives about output mean under the launcher, for 4.1
 * and 5.0. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "mpi/runtime.h"
#include "parameters.h"
#include "rules.h"

#define ON "[1-9]*|t*|y*|enabled"
#define OFF "0|f|false|n|no|disabled"

/* By ORTE's names and PRRTE's, which takes many of ORTE's too. */
static const struct rule parameters[] = {
    {"orte_tag_output", 0, ACTION_OUTPUT, "tag", ON},
    {"orte_timestamp_output", 0, ACTION_OUTPUT, "timestamp", ON},
    {"orte_output_filename", 0, ACTION_OUTPUT, "filename=", "?*"},
    {"iof_base_redirect_app_stderr_to_stdout", 0, ACTION_OUTPUT, "merge-stderr-to-stdout", ON},
    {"orte_abort_on_non_zero_status|prte_abort_on_non_zero_status|state_base_error_non_zero_exit",
     0, ACTION_OPTION, "keep-going=1", OFF},
    {"orte_enable_recovery|prte_enable_recovery|state_base_recoverable", 0, ACTION_OPTION,
     "keep-going=1", ON},
    {"hwloc_base_report_bindings|rmaps_base_display_*|ras_base_display_*|orte_display_*", 0,
     ACTION_OPTION, "report=1", ON},
    {"rmaps_base_*oversubscribe", 0, ACTION_MET},
    {"*_verbose|plm_rsh_num_concurrent|plm_ssh_num_concurrent", 0, ACTION_PASS},
    {"mca_base_env_list|mca_base_envar_file_prefix", 0, ACTION_NEED},
    {"?rte_allowed_exit_without_sync", 0, ACTION_NEED, NULL, ON},
    {"rmaps_default_mapping_policy", 0, ACTION_MET, NULL, ":over*"},
    {"plm", 0, ACTION_MET, NULL, "rsh|ssh|^*"},
    {"ras", 0, ACTION_MET, NULL, "^*"},
    {"plm_rsh_no_tree_spawn|plm_ssh_no_tree_spawn|plm_*_disable_*", 0, ACTION_MET, NULL, ON},
    {"hwloc_*_binding_policy", 0, ACTION_MET, NULL, "core|hwthread|core:*|hwthread:*"},
    {"rmaps_base_*|hwloc_base_bind_to_*|orte_xml_output|*_max_restarts|state_base_continuous|"
     "?rte_allocation_required|ras_base_launch_orted_on_hn|orte_do_not_launch",
     0, ACTION_MET, NULL, OFF},
    {"hwloc_*_binding_policy|hwloc_base_bind_to_*|hwloc_*_cpu_list|hwloc_base_cpu_set|"
     "hwloc_base_slot_list|hwloc_*_topo_file|rmaps_base_cpus_per_*",
     0, ACTION_REFUSE, CURE_BIND},
    {"rmaps|rmaps_*|orte_rankfile|prte_rankfile", 0, ACTION_REFUSE, CURE_MAP},
    {"ras|ras_base_*|ras_simulator_*|?rte_default_hostfile|?rte_default_dash_host|?rte_max_vm_size|"
     "?rte_allocation_required|orte_node_regex",
     0, ACTION_REFUSE, CURE_HOSTS},
    {"?rte_launch_agent|plm|plm_rsh_*|plm_ssh_*|pls_rsh_agent|orte_rsh_agent|prte_ssh_agent", 0,
     ACTION_REFUSE, CURE_AGENT},
    {"orte_fork_agent|odls_base_exec_agent", 0, ACTION_REFUSE, CURE_PROGRAM},
    {"orte_xml_*|orte_xterm", 0, ACTION_REFUSE, CURE_OUTPUT},
    {"*_max_restarts|state_base_continuous|state_base_autorestart", 0, ACTION_REFUSE, CURE_RESTART},
    {"orte_do_not_launch", 0, ACTION_REFUSE, "use --dry-run"},
    {"odls_base_sigkill_timeout", 0, ACTION_REFUSE, "use --grace"},
    {0},
};

/* A file cannot be kept from mpirun, but the environment wins over it. This gives the value that
 * undoes a parameter there, or NULL to leave it. PRRTE 3.0 crashes on an empty one. */
static const char *neutral_value(const struct mpirun_input *input, const char *key)
{
    static const struct {
        const char *keys;
        const char *orte;
        const char *prrte;
    } values[] = {
        /* The launcher sets the first three anyway, and its agent skips the arguments. */
        {"plm|ras|plm_*_no_tree_spawn|plm_*_args", NULL, NULL},
        {"*_abort_on_non_zero_status|state_base_error_non_zero_exit|ras_base_multiplier", "1", "1"},
        {"?rte_launch_agent", "orted", "prted"},
        {"?rte_max_vm_size", "-1", "-1"},
        {"?rte_default_hostfile", "", "/dev/null"},
        {"?rte_default_dash_host", "", "localhost"},
        {"*_mapping_policy|*_ranking_policy", "", "slot"},
        {"*_binding_policy", "", "none"},
        {"rmaps", "", "^ppr"},
        {"odls_base_exec_agent", "", "env"},
        {"*_cpu_list|*_cpu_set|*_slot_list|*_file|*_filename|*_rankfile|*_path|ras_simulator_*|"
         "plm_*_chdir|plm_*_libpath",
         "", NULL},
        {"*", "", "0"},
    };
    if (text_matches(key, "*_rsh_agent|*_ssh_agent")) /* 4.1 prefers an old name's value */
        return input->agent;
    size_t i = 0;
    while (!text_matches(key, values[i].keys))
        i++;
    return input->install->major >= 5 ? values[i].prrte : values[i].orte;
}

static bool is_for_mpirun(const struct rule *rule)
{
    return !rule || rule->action == ACTION_PASS || rule->action == ACTION_NEED;
}

/* `setting` is "PROJECT_MCA_key=value". `file` is where it stands, or NULL for the environment. */
static void read_inherited(struct reading *reading, const char *setting, const char *file)
{
    AUTO_FREE char *name = env_name_of(setting);
    const char *key = name + strlen("OMPI_MCA_");
    const char *value = setting + strlen(name) + 1;
    const struct rule *rule = rule_find(parameters, MPI_KIND_AUTO, key, value);
    const bool overridden = file && env_get(reading->input->env, name);
    if (rule && *value && !overridden && !env_get(reading->input->mca, key))
        rule_apply(reading, rule, file ? setting + strlen("OMPI_MCA_") : setting, value,
                   file ? file : FROM_ENVIRONMENT, NULL);
    if (is_for_mpirun(rule) && (file || *value || !text_after(name, "PRTE_")))
        return;
    const char *neutral = file ? neutral_value(reading->input, key) : NULL;
    if (!file)
        strvec_push(&reading->request->env, name);
    else if (neutral)
        strvec_pushf(&reading->request->env, "%s=%s", name, neutral);
}

static void read_files(struct reading *reading, const char *project)
{
    AUTO_STRVEC struct strvec files = {0};
    parameters_list_files(&files, reading->input->install, reading->input->env, project);
    for (size_t i = 0; i < files.count; i++) {
        AUTO_STRVEC struct strvec settings = {0};
        parameters_read(&settings, files.items[i], project);
        for (size_t j = 0; j < settings.count; j++)
            read_inherited(reading, settings.items[j], files.items[i]);
    }
}

/* `given` are the parameters of the command line. They hide inherited ones, and may name files. */
static void read_all_inherited(struct reading *reading, const struct strvec *given)
{
    AUTO_STRVEC struct strvec variables = {0};
    AUTO_STRVEC struct strvec env = {0};
    mpi_parameters_to_env(given, &variables);
    strvec_extend(&env, reading->input->env);
    env_apply(&env, &variables);
    struct mpirun_input input = *reading->input;
    input.mca = given;
    input.env = &env;

    struct reading inherited = {&input, reading->request};
    const bool prrte = input.install->major >= 5;
    for (size_t i = 0; i < env.count; i++)
        if (text_matches(env.items[i], prrte ? "OMPI_MCA_*=*|PRTE_MCA_*=*" : "OMPI_MCA_*=*"))
            read_inherited(&inherited, env.items[i], NULL);
    read_files(&inherited, "OMPI");
    if (prrte)
        read_files(&inherited, "PRTE");
    /* The inherited directives go first, so that the given ones win. */
    strvec_extend(&inherited.directives, &reading->directives);
    strvec_release(&reading->directives);
    reading->directives = inherited.directives;
}

/* A parameter may switch binding off only if it was given, not inherited. */
static const struct rule *find_given_rule(const char *key, const char *value)
{
    static const struct rule unbound[] = {
        {"hwloc_*_binding_policy", 0, ACTION_OPTION, "bind=none", "none"},
        {0},
    };
    const struct rule *rule = rule_find(unbound, MPI_KIND_AUTO, key, value);
    return rule ? rule : rule_find(parameters, MPI_KIND_AUTO, key, value);
}

/* Whether an option has set the variable or parameter of `setting`, "x=..." or "mca=...", already.
 * In 4.1 a parameter in the environment wins over a --tune file too. */
static bool is_given(const struct reading *reading, const char *setting)
{
    const struct mpirun_input *input = reading->input;
    const struct strvec *given = &reading->request->options;
    AUTO_FREE char *name = env_name_of(strchr(setting, '=') + 1);
    AUTO_FREE char *option = xformat("%s=%s", *setting == 'x' ? "x" : "mca", name);
    AUTO_FREE char *variable = xformat("OMPI_MCA_%s", name);
    for (size_t i = 0; i < given->count; i++) {
        const char *rest = text_after(given->items[i], option);
        if (rest && (!*rest || *rest == '='))
            return true;
    }
    return *setting != 'x' && (env_get(input->mca, name) ||
                               (input->install->major < 5 && env_get(input->env, variable)));
}

/* Adds the file's settings to the launcher's options. The last for a name wins. */
static int read_tune_file(struct reading *reading, const char *path, struct error *error)
{
    static const struct rule stray = {.action = ACTION_REFUSE,
                                      .text = "give only parameters and -x there"};
    AUTO_STRVEC struct strvec settings = {0};
    parameters_read_options(&settings, path, reading->input->install->major >= 5);
    if (settings.count == 0) /* mpirun reports it; only node 0 needs to be able to read it */
        strvec_pushl(&reading->request->arguments, "--tune", path, NULL);
    if (settings.count == 0 && reading->input->is_first_node)
        strvec_pushf(&reading->request->needs, "--tune %s, which has no settings to be read,",
                     path);
    for (size_t i = settings.count; i-- > 0;) {
        const char *setting = settings.items[i];
        const char *pair = text_after(setting, "mca=");
        const struct rule *rule = text_matches(setting, "mca=?*=*|x=?*") ? NULL : &stray;
        if (!rule && is_given(reading, setting))
            continue;
        AUTO_FREE char *key = pair ? env_name_of(pair) : NULL;
        if (!rule && key && pair[strlen(key) + 1])
            rule = find_given_rule(key, pair + strlen(key) + 1);
        AUTO_FREE char *label = xformat("%s, in %s,", pair ? pair : setting, path);
        if (rule && rule->action == ACTION_REFUSE)
            return rule_apply(reading, rule, label, "", NULL, error);
        strvec_push(&reading->request->options, setting);
    }
    return 0;
}

/* Takes the --tune files out of the directives and reads them, the strongest first. */
static int read_tune_files(struct reading *reading, struct error *error)
{
    const struct mpirun_input *input = reading->input;
    AUTO_STRVEC struct strvec names = {0};
    for (size_t i = reading->directives.count; i-- > 0;) {
        const char *list = text_after(reading->directives.items[i], "tune=");
        if (!list)
            continue;
        strvec_split(&names, list, ",:");
        strvec_remove(&reading->directives, i);
    }
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path =
            parameters_find_tune_file(input->install, input->env, names.items[i]);
        if (read_tune_file(reading, path ? path : names.items[i], error) < 0)
            return -1;
    }
    return 0;
}

/* Of two values for one key, the later wins. */
static int read_parameters(struct reading *reading, struct error *error)
{
    struct mpirun_request *request = reading->request;
    AUTO_STRVEC struct strvec given = {0};
    env_apply(&given, reading->input->mca);
    for (size_t i = 0; i < request->options.count; i++) {
        const char *pair = text_after(request->options.items[i], "mca=");
        AUTO_FREE char *key = pair ? env_name_of(pair) : NULL;
        if (key)
            env_set(&given, key, pair + strlen(key) + 1);
    }
    read_all_inherited(reading, &given);
    for (size_t i = 0; i < given.count; i++) {
        AUTO_FREE char *key = env_name_of(given.items[i]);
        const char *value = given.items[i] + strlen(key) + 1;
        const struct rule *rule = find_given_rule(key, value);
        AUTO_FREE char *label = xformat("--mca %s %s", key, value);
        if (rule && *value && rule_apply(reading, rule, label, value, NULL, error) < 0)
            return -1;
        if (is_for_mpirun(rule))
            strvec_pushl(&request->arguments, "--mca", key, value, NULL);
    }
    return 0;
}

/* Scripts that were written for plain mpirun often name the prefix that it has anyway. */
static int check_prefix(const struct reading *reading, const char *prefix, struct error *error)
{
    AUTO_FREE char *real = realpath(prefix, NULL);
    if (text_equal(real, reading->input->install->prefix))
        return 0;
    return error_set_status(error, STATUS_USAGE,
                            "mpirun's --prefix %s cannot be honoured; the job runs %s, so use "
                            "--mpi-prefix",
                            prefix, reading->input->install->description);
}

/* What the directives add up to. */
struct wishes {
    const char *tag; /* a pattern, or NULL */
    bool timestamp;
    char *path; /* with its percent signs doubled */
    bool is_folder;
    bool no_job_id;
};

/* As PRRTE does, this takes any start of a name. */
static bool abbreviates(const char *word, const char *name)
{
    return *word && strncasecmp(word, name, strlen(word)) == 0;
}

static char *quote_pattern(const char *text)
{
    struct strbuf pattern = {0};
    for (; *text; text++)
        strbuf_addf(&pattern, "%c%s", *text, *text == '%' ? "%" : "");
    return strbuf_detach(&pattern);
}

/* `directive` is "name[=path][:qualifier,...]". */
static int read_directive(struct reading *reading, struct wishes *wishes, const char *directive,
                          struct error *error)
{
    struct output_style *style = &reading->request->output;
    AUTO_FREE char *text = xstrndup(directive, strcspn(directive, ":"));
    AUTO_FREE char *name = env_name_of(text);
    const char *path = strchr(text, '=') ? strchr(text, '=') + 1 : "";
    const char *qualifiers = directive + strlen(text);
    if (abbreviates(name, "tag") || abbreviates(name, "rank")) {
        wishes->tag = abbreviates(name, "tag") ? "[%W,%o]" : "[%r]";
    } else if (abbreviates(name, "timestamp")) {
        wishes->timestamp = true;
    } else if (abbreviates(name, "merge-stderr-to-stdout")) {
        style->merge = true;
    } else if (*path && (abbreviates(name, "directory") || abbreviates(name, "filename"))) {
        free(wishes->path);
        wishes->path = quote_pattern(path);
        wishes->is_folder = abbreviates(name, "directory") || reading->input->install->major < 5;
        wishes->no_job_id = strcasestr(qualifiers, "nojobid");
        style->copy = !strcasestr(qualifiers, "nocopy");
    } else {
        return error_set_status(error, STATUS_USAGE, "mpirun's --output %s cannot be honoured; %s",
                                directive, CURE_OUTPUT);
    }
    return 0;
}

static int read_directives(struct reading *reading, struct wishes *wishes, struct error *error)
{
    for (size_t i = 0; i < reading->directives.count; i++) {
        const char *directive = reading->directives.items[i];
        AUTO_STRVEC struct strvec list = {0};
        if (text_after(directive, "output="))
            strvec_split(&list, text_after(directive, "output="), ",");
        else if (!text_after(directive, "prefix="))
            strvec_push(&list, directive);
        else if (check_prefix(reading, text_after(directive, "prefix="), error) < 0)
            return -1;
        for (size_t j = 0; j < list.count; j++)
            if (read_directive(reading, wishes, list.items[j], error) < 0)
                return -1;
    }
    return 0;
}

/* The tags and file names are those that each version's mpirun makes. */
static void choose_output(struct output_style *style, const struct wishes *wishes, bool prrte)
{
    const char *date = !wishes->timestamp ? "" : prrte ? "[%T]" : "%T";
    const char *job = wishes->no_job_id ? "" : prrte ? "%J/" : "%W/";
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        const char *name = stream == STDOUT_FILENO ? "out" : "err";
        if (wishes->tag || wishes->timestamp)
            style->prefix[stream] = xformat("%s%s<std%s>:%s", date, wishes->tag ? wishes->tag : "",
                                            name, prrte ? " " : "");
        if (wishes->path && wishes->is_folder)
            style->file[stream] = xformat("%s/%srank.%%R/std%s", wishes->path, job, name);
        else if (wishes->path)
            style->file[stream] = xformat("%s.%%J.%%R.%s", wishes->path, name);
    }
}

int openmpi_read_request(struct reading *reading, struct error *error)
{
    if (rules_read_arguments(reading, reading->input->arguments, NULL, error) < 0 ||
        read_tune_files(reading, error) < 0 || read_parameters(reading, error) < 0)
        return -1;
    struct wishes wishes = {0};
    const int result = read_directives(reading, &wishes, error);
    choose_output(&reading->request->output, &wishes, reading->input->install->major >= 5);
    free(wishes.path);
    return result;
}
