/* Finds and reads files of MCA parameters. */
#include "parameters.h"

#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "install_files.h"

void parameters_list_files(struct strvec *files, const struct mpi_install *install,
                           const struct strvec *env, const char *project)
{
    const bool ompi = text_equal(project, "OMPI");
    const char *home = env_get_nonempty(env, "HOME");
    char *site = install_file(install, INSTALL_CONFIG,
                              ompi ? "openmpi-mca-params.conf" : "prte-mca-params.conf");
    if (site)
        strvec_push_owned(files, site);
    if (home)
        strvec_pushf(files, "%s/.%s/mca-params.conf", home, ompi ? "openmpi" : "prte");

    /* These replace the others for 4.1; 5.0's mpirun reads the others all the same. */
    const char *named = ompi ? env_get(env, "OMPI_MCA_mca_base_param_files") : NULL;
    AUTO_STRVEC struct strvec strongest_first = {0};
    strvec_split(&strongest_first, named ? named : "", ",:");
    if (named && install->major < 5)
        strvec_release(files);
    for (size_t i = strongest_first.count; i-- > 0;)
        strvec_push(files, strongest_first.items[i]);
}

/* Lines of "key = value", in which the last wins. */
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
