/* Follows mpirun's own search for prterun (ompi/tools/mpirun/main.c, the same in 5.0 and 6.0),
 * since a prted of another version than prterun's cannot join it. */
#include "prrte_install.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"

enum { MPIRUN_BYTES = 4 << 20 };

static char *daemon_in(const char *directory)
{
    char *daemon = file_find_program("ompi-prted", directory); /* 6.0's own copy of PRRTE */
    return daemon ? daemon : file_find_program("prted", directory);
}

static char *daemon_beside(const char *prterun)
{
    AUTO_FREE char *real = prterun ? realpath(prterun, NULL) : NULL;
    if (!real)
        return NULL;
    *strrchr(real, '/') = '\0';
    return daemon_in(real);
}

/* The path that configure has compiled in for an external PRRTE, or NULL. It points into `program`.
 */
static const char *find_compiled_path(const struct strbuf *program)
{
    static const char ending[] = "/prterun";
    const char *start = strbuf_text(program);
    const char *found = memmem(start, program->length, ending, sizeof ending);
    while (found && found > start && found[-1])
        found--;
    return found && *found == '/' ? found : NULL;
}

/* Only an mpirun for an external PRRTE has the format with which it looks below PRTE_PREFIX. */
static char *find_external(const char *mpirun, const struct strvec *env)
{
    static const char format[] = "%s%sbin%sprterun";
    AUTO_STRBUF struct strbuf program = {0};
    file_read(mpirun, MPIRUN_BYTES, &program, &(struct error){0});
    if (!memmem(strbuf_text(&program), program.length, format, strlen(format)))
        return NULL;
    const char *prefix = env_get_nonempty(env, "PRTE_PREFIX");
    const char *compiled = find_compiled_path(&program);
    AUTO_FREE char *prterun = prefix     ? xformat("%s/bin/prterun", prefix)
                              : compiled ? xstrdup(compiled)
                                         : file_find_program("prterun", env_get(env, "PATH"));
    return daemon_beside(prterun);
}

char *prrte_find_daemon(const char *mpirun, const char *bindir, const struct strvec *env)
{
    if (text_matches(basename(mpirun), "prte|ompi-prte"))
        return daemon_in(bindir);
    char *daemon = daemon_beside(env_get_nonempty(env, "OMPI_PRTERUN"));
    daemon = daemon ? daemon : find_external(mpirun, env);
    daemon = daemon ? daemon : daemon_in(bindir);
    AUTO_FREE char *link = xformat("%s/prterun", bindir);
    return daemon ? daemon : daemon_beside(link);
}
