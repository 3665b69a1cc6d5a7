/* What Hydra's variables and configuration file mean under the launcher. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "rules.h"

static const struct rule variables[] = {
    {"HYDRA_BINDING|HYDRA_MEMBIND", 0, ACTION_REFUSE, CURE_BIND},
    {"HYDRA_MAPPING", 0, ACTION_REFUSE, CURE_MAP},
    {"HYDRA_HOST_FILE|HYDRA_RMK", 0, ACTION_REFUSE, CURE_HOSTS},
    {"HYDRA_LAUNCHER*|HYDRA_BOOTSTRAP*|HYDRA_USE_*", 0, ACTION_REFUSE, CURE_AGENT},
    {"HYDRA_IFACE", 0, ACTION_REFUSE, "use --network"},
    {"HYDRA_ENV", 0, ACTION_MET},
    /* Intel MPI's names for the same. */
    {"I_MPI_HYDRA_HOST_FILE|I_MPI_HYDRA_HOSTS_GROUP|I_MPI_HYDRA_RMK", 0, ACTION_REFUSE, CURE_HOSTS},
    {"I_MPI_HYDRA_BOOTSTRAP*", 0, ACTION_REFUSE, CURE_AGENT},
    {"I_MPI_HYDRA_IFACE", 0, ACTION_REFUSE, "use --network"},
    {"I_MPI_PERHOST", 0, ACTION_REFUSE, CURE_MAP},
    {0},
};

static void read_variables(struct reading *reading)
{
    const struct strvec *env = reading->input->env;
    for (size_t i = 0; i < env->count; i++) {
        AUTO_FREE char *name = env_name_of(env->items[i]);
        const struct rule *rule = rule_find(variables, MPI_KIND_AUTO, name, NULL);
        if (!rule)
            continue;
        rule_apply(reading, rule, env->items[i], "", FROM_ENVIRONMENT, NULL);
        strvec_push(&reading->request->env, name);
    }
}

/* The first that exists, as Hydra looks for it; or NULL. */
static char *find_config_file(const struct mpirun_input *input)
{
    const char *named = env_get_nonempty(input->env, "HYDRA_CONFIG_FILE");
    const char *home = env_get_nonempty(input->env, "HOME");
    AUTO_STRVEC struct strvec paths = {0};
    if (named)
        strvec_push(&paths, named);
    if (home)
        strvec_pushf(&paths, "%s/.mpiexec.hydra.conf", home);
    if (input->install->prefix)
        strvec_pushf(&paths, "%s/etc/mpiexec.hydra.conf",
                     text_equal(input->install->prefix, "/usr") ? "" : input->install->prefix);
    for (size_t i = 0; i < paths.count; i++)
        if (access(paths.items[i], R_OK) == 0)
            return xstrdup(paths.items[i]);
    return NULL;
}

/* The file holds options. They are read here, and Hydra is given an empty file in its place. */
static void read_config_file(struct reading *reading)
{
    AUTO_FREE char *path = find_config_file(reading->input);
    if (!path)
        return;
    AUTO_STRBUF struct strbuf text = {0};
    AUTO_STRVEC struct strvec lines = {0};
    AUTO_STRVEC struct strvec words = {0};
    file_read_start(path, MAX_LINE_BYTES, &text);
    strvec_split(&lines, strbuf_text(&text), "\r\n");
    for (size_t i = 0; i < lines.count; i++) {
        lines.items[i][strcspn(lines.items[i], "#")] = '\0';
        strvec_split(&words, lines.items[i], " \t");
    }
    rules_read_arguments(reading, &words, path, NULL);
    strvec_push(&reading->request->env, "HYDRA_CONFIG_FILE=/dev/null");
}

/* Hydra's %p numbers its daemons, for which the node stands and its %g the worlds. */
static int translate_pattern(const char *theirs, char **ours, struct error *error)
{
    static const char fields[] = "%rhtpg";
    AUTO_STRBUF struct strbuf pattern = {0};
    for (const char *next = theirs; next && *next; next++) {
        if (*next != '%')
            strbuf_addc(&pattern, *next);
        else if (!*++next || !strchr(fields, *next))
            return error_set_status(error, STATUS_USAGE,
                                    "mpirun's pattern '%s' has an unknown field; use %%r, %%h, "
                                    "%%p, %%g, %%t or %%%%",
                                    theirs);
        else
            strbuf_addf(&pattern, "%%%c", "%ohtnw"[strchr(fields, *next) - fields]);
    }
    *ours = theirs ? strbuf_detach(&pattern) : NULL;
    return 0;
}

static int choose_output(const struct reading *reading, struct error *error)
{
    AUTO_STRVEC struct strvec last = {0};
    env_apply(&last, &reading->directives);
    struct output_style *style = &reading->request->output;
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        if (translate_pattern(env_get(&last, "prefix"), &style->prefix[stream], error) < 0 ||
            translate_pattern(env_get(&last, stream == STDOUT_FILENO ? "stdout" : "stderr"),
                              &style->file[stream], error) < 0)
            return -1;
    return 0;
}

int mpich_read_request(struct reading *reading, struct error *error)
{
    const struct mpirun_input *input = reading->input;
    if (input->mca->count > 0)
        return error_set_status(error, STATUS_USAGE,
                                "--mca is for Open MPI, but the job runs %s; set MPICH's "
                                "variables with -x",
                                input->install->description);
    read_variables(reading);
    read_config_file(reading);
    if (rules_read_arguments(reading, input->arguments, NULL, error) < 0)
        return -1;
    return choose_output(reading, error);
}
