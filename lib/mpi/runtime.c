/* The parts of starting an MPI that do not depend on which it is: finding its struct mpi_runtime,
 * and reading the command that mpirun gives its agent. */
#include "mpi/runtime.h"

#include <string.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/text.h"
#include "descriptor.h"
#include "map.h"
#include "mpi/span.h"

const struct mpi_runtime *mpi_runtime_of(enum mpi_kind kind)
{
    const struct mpi_descriptor *mpi = mpi_descriptor_of(kind);
    return mpi ? mpi->runtime : NULL;
}

/* Removes the double quotes in which mpirun wraps a value. It escapes nothing inside them. */
static char *unquote(const char *word)
{
    const size_t length = strlen(word);
    if (length >= 2 && word[0] == '"' && word[length - 1] == '"')
        return xstrndup(word + 1, length - 2);
    return xstrdup(word);
}

/* Returns the MPI whose daemon's path is at the end of `word`, or NULL. Assignments, in the syntax
 * of the user's login shell, may come before the path. */
static const struct mpi_descriptor *find_daemons_mpi(const char *word)
{
    AUTO_STRVEC struct strvec pieces = {0};
    strvec_split(&pieces, word, " /;\"");
    for (size_t i = 0; mpi_descriptors[i] && pieces.count > 0; i++)
        if (text_matches(pieces.items[pieces.count - 1], mpi_descriptors[i]->daemon_names))
            return mpi_descriptors[i];
    return NULL;
}

/* The word that ends in a daemon's path; or NULL. A daemon has arguments, unlike the end of
 * `pkill orted`. */
static const char *find_daemon_word(char *const *words)
{
    while (*words && !find_daemons_mpi(*words))
        words++;
    return *words && words[1] ? *words : NULL;
}

bool mpi_is_daemon_command(char *const *words)
{
    return find_daemon_word(words);
}

bool mpi_daemon_needs_own_name(char *const *words)
{
    const char *word = find_daemon_word(words);
    return word && text_matches(word, "*prted|*prted\"");
}

int mpi_parse_daemon_command(const struct strvec *words, int *group, struct strvec *arguments,
                             struct error *error)
{
    size_t host = 0; /* options for ssh, from a parameter file, may come first */
    while (host < words->count && !text_after(words->items[host], DAEMON_HOST_PREFIX))
        host++;
    const char *number =
        host < words->count ? text_after(words->items[host], DAEMON_HOST_PREFIX) : NULL;
    size_t daemon = host + 1;
    const struct mpi_descriptor *mpi = NULL;
    while (daemon < words->count && !(mpi = find_daemons_mpi(words->items[daemon])))
        daemon++;
    if (!number || !text_to_int(number, 0, MAX_NODES, group) || !mpi) {
        AUTO_FREE char *command = strvec_join(words, " ");
        return error_set(error,
                         "mpirun asked for something other than a daemon on one of the job's "
                         "hosts; remove any setting that names hosts or a launch agent (it asked "
                         "for: %s)",
                         command);
    }
    const size_t end = words->count - text_equal(words->items[words->count - 1], ")");
    for (size_t i = daemon + 1; i < end; i++)
        if (!text_equal(words->items[i], mpi->detach_option)) /* it must stay a supervised child */
            strvec_push_owned(arguments, unquote(words->items[i]));
    return 0;
}

void mpi_drop_local_parameters(struct strvec *arguments, const struct strvec *settings)
{
    for (size_t i = 0; mpi_descriptors[i]; i++)
        if (mpi_descriptors[i]->drop_local_parameters)
            mpi_descriptors[i]->drop_local_parameters(arguments, settings);
}
