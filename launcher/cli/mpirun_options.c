/* lib/mpi has the table. What it cannot translate without knowing the MPI goes to --mpirun-arg,
 * which a node reads. */
#include "cli/mpirun_options.h"

#include <string.h>

#include "base/alloc.h"
#include "mpi/dialect.h"

bool mpirun_option_take(struct typed_option *option)
{
    struct mpirun_option known;
    if (!mpirun_option_find(option->name, &known))
        return false;
    char *const *first = option->next - 1;

    /* Hydra also takes a name and its value as one word. */
    const bool is_joined = known.arity == 2 && *option->next && strchr(*option->next, '=');
    AUTO_FREE char *value = typed_take(option, known.arity - is_joined, known.form);
    AUTO_STRVEC struct strvec words = {0};
    const char *cure = NULL;
    if (!value)
        return true;
    const enum mpirun_use use = mpirun_option_read(option->name, value, &words, &cure);
    option->maps = use == MPIRUN_MAPS;
    if (cure)
        strvec_pushf(option->complaints, "%s cannot be honoured; %s", option->label, cure);
    else if (use == MPIRUN_REFUSED)
        strvec_pushf(option->complaints, "%s cannot be '%s'; give %s", option->label, value,
                     known.form);
    for (char *const *word = first; use == MPIRUN_PASSED_ON && word < option->next; word++)
        strvec_pushf(option->words, "mpirun-arg=%s", *word);
    for (size_t i = 0; use != MPIRUN_REFUSED && i < words.count; i++)
        strvec_pushf(option->words, "%s%s", known.is_for_all_programs ? FOR_ALL_PROGRAMS : "",
                     words.items[i]);
    return true;
}
