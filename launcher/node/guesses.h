/* The launcher's guesses about a program, each with a note that says how to override it. */
#ifndef NODE_GUESSES_H
#define NODE_GUESSES_H

#include "cli/options.h"
#include "node/program.h"

struct guesses {
    bool in_container;

    /* An OpenMP runtime that is told to bind pins the thread that loads it to one CPU. In a
     * compiled program that is the plan, but an interpreter's later threads and children would all
     * stay there.
     */
    bool binds_threads;
    char *thread_note; /* for ranks that have several CPUs; or NULL */
};

void guesses_make(struct guesses *guesses, const struct options *options,
                  const struct program_search *search, struct strvec *notes);
void guesses_release(struct guesses *guesses);

#endif
