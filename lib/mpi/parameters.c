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

    /* The files that this variable names replace the usual ones in 4.1. The mpirun of 5.0 reads the
     * usual ones as well. */
    const char *named = ompi ? env_get(env, "OMPI_MCA_mca_base_param_files") : NULL;
    AUTO_STRVEC struct strvec strongest_first = {0};
    strvec_split(&strongest_first, named ? named : "", ",:");
    if (named && install->major < 5)
        strvec_release(files);
    for (size_t i = strongest_first.count; i-- > 0;)
        strvec_push(files, strongest_first.items[i]);
}

/* A file has lines of "key = value". The last line for a key wins. */
void parameters_read(struct strvec *settings, const char *path, const char *project)
{
    AUTO_STRBUF struct strbuf contents = {0};
    AUTO_STRVEC struct strvec lines = {0};
    if (path && file_read(path, MAX_LINE_BYTES, &contents, &(struct error){0}) == 0)
        strvec_split(&lines, strbuf_text(&contents), "\r\n");
    for (size_t i = 0; i < lines.count; i++) {
        char *line = lines.items[i];
        line[strcspn(line, "#")] = '\0';
        char *equals = strchr(line, '=');
        if (!equals)
            continue;
        *equals = '\0';
        const char *value = text_trim(equals + 1);
        value += strspn(value, "\"'");
        AUTO_FREE char *name = xformat("%s_MCA_%s", project, text_trim(line));
        env_setf(settings, name, "%.*s", (int)strcspn(value, "\"'"), value);
    }
}

void parameters_survey(struct fabric *fabric, const struct mpi_install *install,
                       const struct strvec *env)
{
    const char *home = env_get_nonempty(env, "HOME");
    const char *named = env_get(env, "OMPI_MCA_mca_base_param_files");
    AUTO_STRVEC struct strvec own = {0};
    AUTO_FREE char *site =
        install_file(install, openmpi_layout.places, INSTALL_CONFIG, "openmpi-mca-params.conf");
    AUTO_FREE char *forced = install_file(install, openmpi_layout.places, INSTALL_CONFIG,
                                          "openmpi-mca-params-override.conf");
    if (named) /* in place of both the site's and the user's */
        strvec_split(&own, named, ",:");
    else
        parameters_read(&fabric->site_mca, site, "OMPI");
    if (!named && home)
        strvec_pushf(&own, "%s/.openmpi/mca-params.conf", home);
    for (size_t i = own.count; i-- > 0;)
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
