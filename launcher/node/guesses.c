/* Turns what a command seems to run into the launcher's decisions. */
#include "node/guesses.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "node/command.h"

static bool guess_container(enum container choice, const char *tool, struct strvec *notes)
{
    static const char effect[] = "so they do not use single-copy shared memory";
    if (choice == CONTAINER_YES)
        strvec_pushf(notes, "the ranks enter a container, as --container yes says, %s.", effect);
    if (choice != CONTAINER_AUTO)
        return choice == CONTAINER_YES;
    if (tool)
        strvec_pushf(notes,
                     "the ranks seem to enter a container, through %s, %s; --container no "
                     "overrides that.",
                     tool, effect);
    return tool != NULL;
}

static char *explain_threads(const struct command_traits *traits)
{
    static const char unbound[] = "threads may run on any CPU of their rank";
    static const char cure[] = "-x OMP_PROC_BIND=spread gives each OpenMP thread a CPU";
    if (traits->interpreter)
        return xformat("%s, since %s is an interpreter; %s.", unbound, traits->interpreter, cure);
    if (traits->unknown)
        return xformat("%s, since %s may run an interpreter; %s.", unbound, traits->unknown, cure);
    if (traits->is_wrapped)
        return xstrdup("each OpenMP thread is bound to a CPU, since the command seems to run only "
                       "compiled programs; -x OMP_PROC_BIND=false undoes that.");
    return NULL;
}

void guesses_make(struct guesses *guesses, const struct options *options,
                  const struct program_search *search, struct strvec *notes)
{
    AUTO(command_traits_release) struct command_traits traits = {0};
    command_inspect(&traits, &options->program, search);
    *guesses = (struct guesses){
        .in_container = guess_container(options->container, traits.container_tool, notes),
        .binds_threads = !traits.interpreter && !traits.unknown,
        .thread_note = explain_threads(&traits),
    };
}

void guesses_release(struct guesses *guesses)
{
    free(guesses->thread_note);
}
