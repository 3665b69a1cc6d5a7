/* Guesses at what a rank's command runs, from its command words: the program, what wrappers such as
 * env and timeout run in turn, and the commands of shell scripts. An argument is never taken for a
 * command. */
#ifndef NODE_COMMAND_H
#define NODE_COMMAND_H

#include "proto/programs.h"
#include "ranks/program.h"

/* A compiled program. */
struct command_program {
    char *path;
    char
        *library_path; /* LD_LIBRARY_PATH, after what wrappers and scripts have assigned; or NULL */
};

/* Each string is the first such word, or NULL. Start it as {0}. */
struct command_traits {
    char *container_tool;
    char *interpreter;                /* of another language than the shell's */
    char *unknown;                    /* a command that could not be found */
    char *spawner;                    /* a script that seems to start or look up MPI processes */
    char *pool_script;                /* one that uses mpi4py.futures, as it was named */
    bool clears_env;                  /* it has `env -i` */
    bool uses_engine;                 /* such as Podman, which passes no variable on unasked */
    bool needs_pmi_descriptor;        /* it names PMI_FD, or leaves the host's network */
    bool is_wrapped;                  /* the program is a wrapper or a shell script */
    bool is_script;                   /* a shell decides which of the programs run */
    struct command_program *programs; /* the first few, each once, and without known wrappers */
    size_t program_count;
};

/* Several programs count as one command. */
void command_inspect(struct command_traits *traits, const struct programs *programs,
                     const struct program_search *search);
void command_traits_release(struct command_traits *traits);

#endif
