/* Open MPI's MCA parameters in their three forms: lines of a file, variables, and options of a
 * daemon. */
#include "parameters.h"

#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "openmpi.h"

char *parameters_find_tune_file(const struct mpi_install *install, const struct strvec *env,
                                const char *name)
{
    if (file_exists("%s", name))
        return xstrdup(name);
    const char *named = env_get_nonempty(env, "OMPI_MCA_mca_base_param_file_path");
    AUTO_STRVEC struct strvec folders = {0};
    strvec_split(&folders, named ? named : "", ":");
    strvec_pushf(&folders, "%s/share/openmpi/amca-param-sets", install->prefix);
    for (size_t i = 0; i < folders.count; i++)
        if (file_exists("%s/%s", folders.items[i], name))
            return xformat("%s/%s", folders.items[i], name);
    return NULL;
}

/* The list of files that replace the site's and the user's, by either name; or NULL. */
static const char *replacement_files(const struct strvec *env)
{
    const char *named = env_get(env, "OMPI_MCA_mca_base_param_files");
    return named ? named : env_get(env, "OMPI_MCA_mca_param_files");
}

/* Pushes the files that variables name, the weakest first. In each list the first is strongest. */
static void list_named_files(struct strvec *files, const struct mpi_install *install,
                             const struct strvec *env)
{
    const char *replacements = replacement_files(env);
    const char *tuning = env_get(env, "OMPI_MCA_mca_base_envar_file_prefix");
    AUTO_STRVEC struct strvec paths = {0};
    AUTO_STRVEC struct strvec names = {0};
    strvec_split(&paths, replacements ? replacements : "", ",:");
    strvec_split(&names, tuning ? tuning : "", ",");
    for (size_t i = paths.count; i-- > 0;)
        strvec_push(files, paths.items[i]);
    for (size_t i = names.count; i-- > 0;) {
        char *path = parameters_find_tune_file(install, env, names.items[i]);
        if (path)
            strvec_push_owned(files, path);
    }
}

void parameters_list_files(struct strvec *files, const struct mpi_install *install,
                           const struct strvec *env, const char *project)
{
    const bool ompi = text_equal(project, "OMPI");
    const char *home = env_get_nonempty(env, "HOME");
    char *site = install_file(install, openmpi_layout.places, INSTALL_CONFIG,
                              ompi ? "openmpi-mca-params.conf" : "prte-mca-params.conf");
    if (site)
        strvec_push_owned(files, site);
    if (home)
        strvec_pushf(files, "%s/.%s/mca-params.conf", home, ompi ? "openmpi" : "prte");
    if (!ompi)
        return;
    /* The mpirun of 5.0 reads the usual files as well as their replacements. */
    if (replacement_files(env) && install->major < 5)
        strvec_release(files);
    list_named_files(files, install, env);
}

/* Splits a line at blanks, up to any comment. Quotes hold a word together, and so does an equals
 * sign that stands alone. */
static void split_words(struct strvec *words, const char *line)
{
    while (*(line += strspn(line, " \t")) && *line != '#') {
        struct strbuf word = {0};
        for (char quote = '\0'; *line; line++) {
            const char *next = line + strspn(line, " \t");
            if (quote ? *line == quote : *line == '"' || *line == '\'') {
                quote = (char)(quote ? '\0' : *line);
            } else if (quote || next == line) {
                strbuf_addc(&word, *line);
            } else if (*next == '=') {
                strbuf_addc(&word, '=');
                line = next + strspn(next + 1, " \t");
            } else {
                break;
            }
        }
        strvec_push_owned(words, strbuf_detach(&word));
    }
}

static void read_words(struct strvec *options, const char *line)
{
    AUTO_STRVEC struct strvec words = {0};
    split_words(&words, line);
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        if (text_matches(word, "-mca|--mca") && i + 2 < words.count) {
            strvec_pushf(options, "mca=%s=%s", words.items[i + 1], words.items[i + 2]);
            i += 2;
        } else if (text_matches(word, "-x|--x") && i + 1 < words.count) {
            strvec_pushf(options, "x=%s", words.items[++i]);
        } else {
            strvec_pushf(options, "%s%s", text_matches(word, "[[:alpha:]]*=*") ? "mca=" : "", word);
        }
    }
}

/* A line is "key = value", or any number of "--mca key value" and "-x NAME=value". */
void parameters_read_options(struct strvec *options, const char *path, bool by_words)
{
    AUTO_STRBUF struct strbuf contents = {0};
    AUTO_STRVEC struct strvec lines = {0};
    if (path && file_read(path, MAX_LINE_BYTES, &contents, &(struct error){0}) == 0)
        strvec_split(&lines, strbuf_text(&contents), "\r\n");
    for (size_t i = 0; i < lines.count; i++) {
        char *line = text_trim(lines.items[i]);
        char *equals = line + strcspn(line, "=#");
        if (by_words || *line == '-' || *equals != '=') {
            read_words(options, line);
            continue;
        }
        line[strcspn(line, "#")] = '\0';
        *equals = '\0';
        const char *value = text_trim(equals + 1);
        value += strspn(value, "\"'");
        strvec_pushf(options, "mca=%s=%.*s", text_trim(line), (int)strcspn(value, "\"'"), value);
    }
}

/* The last setting of a key wins. */
void parameters_read(struct strvec *settings, const char *path, const char *project)
{
    AUTO_STRVEC struct strvec options = {0};
    AUTO_STRVEC struct strvec changes = {0};
    parameters_read_options(&options, path, false);
    for (size_t i = 0; i < options.count; i++)
        if (text_after(options.items[i], "mca="))
            strvec_pushf(&changes, "%s_MCA_%s", project, text_after(options.items[i], "mca="));
    env_apply(settings, &changes);
}

void parameters_survey(struct fabric *fabric, const struct mpi_install *install,
                       const struct strvec *env)
{
    const char *home = env_get_nonempty(env, "HOME");
    AUTO_STRVEC struct strvec own = {0};
    AUTO_FREE char *site =
        install_file(install, openmpi_layout.places, INSTALL_CONFIG, "openmpi-mca-params.conf");
    AUTO_FREE char *forced = install_file(install, openmpi_layout.places, INSTALL_CONFIG,
                                          "openmpi-mca-params-override.conf");
    if (!replacement_files(env))
        parameters_read(&fabric->site_mca, site, "OMPI");
    if (!replacement_files(env) && home)
        strvec_pushf(&own, "%s/.openmpi/mca-params.conf", home);
    list_named_files(&own, install, env);
    for (size_t i = 0; i < own.count; i++)
        parameters_read(&fabric->user_mca, own.items[i], "OMPI");
    parameters_read(&fabric->user_mca, forced, "OMPI");
}

void parameters_drop_local(struct strvec *arguments, const struct strvec *settings)
{
    for (size_t i = 0; i + 2 < arguments->count;) {
        const char *project = text_equal(arguments->items[i], "--prtemca")   ? "PRTE"
                              : text_equal(arguments->items[i], "--pmixmca") ? "PMIX"
                                                                             : "";
        AUTO_FREE char *name = xformat("%s_MCA_%s", project, arguments->items[i + 1]);
        if (!env_get(settings, name) && !strvec_contains(settings, name))
            i++;
        else
            for (int word = 0; word < 3; word++)
                strvec_remove(arguments, i);
    }
}

void mpi_parameters_to_env(const struct strvec *mca, struct strvec *changes)
{
    for (size_t i = 0; i < mca->count; i++)
        strvec_pushf(changes, "OMPI_MCA_%s", mca->items[i]);
}
