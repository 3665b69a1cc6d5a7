/* Turns what a command seems to run into the launcher's decisions. */
#include "node/guesses.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "node/command.h"

/* NULL if the ranks enter none. */
static char *explain_container(enum container choice, const char *tool)
{
    static const char effect[] = "so they do not use single-copy shared memory";
    if (choice == CONTAINER_YES)
        return xformat("the ranks enter a container, as --container yes says, %s.", effect);
    if (choice != CONTAINER_AUTO || !tool)
        return NULL;
    return xformat("the ranks seem to enter a container, through %s, %s; --container no "
                   "overrides that.",
                   tool, effect);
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

static void forget_command(struct guesses *guesses)
{
    command_traits_release(&guesses->command);
    free(guesses->container_note);
    free(guesses->thread_note);
}

void guesses_make(struct guesses *guesses, const struct options *options,
                  const struct program_search *search)
{
    const struct command_traits *command = &guesses->command;
    forget_command(guesses);
    command_inspect(&guesses->command, &options->programs, search);
    guesses->container_note = explain_container(options->container, command->container_tool);
    guesses->in_container = guesses->container_note != NULL;
    guesses->binds_threads =
        !command->interpreter && !command->unknown && options->bind_level == LEVEL_CPU;
    guesses->thread_note = options->bind_level == LEVEL_CPU ? explain_threads(command) : NULL;
}

void guesses_release(struct guesses *guesses)
{
    forget_command(guesses);
    free(guesses->mismatch.text);
}
