/* The launcher's guesses about a program, each with a note that says how to override it. */
#ifndef NODE_GUESSES_H
#define NODE_GUESSES_H

#include "cli/options.h"
#include "node/mpi_choice.h"

/* Start it as {0}. */
struct guesses {
    struct command_traits command;
    struct mpi_mismatch mismatch;
    bool in_container;
    char *container_note; /* or NULL */

    /* An OpenMP runtime that is told to bind pins the thread that loads it to one CPU. In a
     * compiled program that is the plan, but an interpreter's later threads and children would all
     * stay there.
     */
    bool binds_threads;
    char *thread_note; /* for ranks that have several CPUs; or NULL */
};

/* Replaces any earlier guesses, but for the mismatch, which is mpi_choice_make()'s. */
void guesses_make(struct guesses *guesses, const struct options *options,
                  const struct program_search *search);
void guesses_release(struct guesses *guesses);

#endif
