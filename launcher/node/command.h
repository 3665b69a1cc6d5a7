/* What a step's command is known to run.
 *
 * That is known if the command is a compiled program, perhaps behind tools such as env and nice,
 * and the dynamic loader gives it an MPI. Anything else, be it a script, an interpreter or a
 * container, could run any MPI or none. No script is read, and no argument of a program counts. */
#ifndef NODE_COMMAND_H
#define NODE_COMMAND_H

#include "bind/binding.h"
#include "cli/options.h"
#include "mpi/linkage.h"
#include "ranks/program.h"

/* Start it as {0}. */
struct command_facts {
    char *program;           /* the compiled program behind any wrappers; or NULL */
    struct strvec libraries; /* its own, from loader_list() */
    struct mpi_linkage mpi;  /* empty unless all of the step's programs load that one */
    bool spawns;             /* a program imports MPI_Comm_spawn */
    bool is_dynamic;         /* as in mpi_program_is_dynamic() */
    bool has_openmp;
    bool is_wrapped;
    char *container_tool; /* that the command is, or is wrapped in; or NULL */
    enum thread_places places;
};

/* Replaces any earlier facts. A program that this node lacks is left out. */
void command_inspect(struct command_facts *facts, const struct options *options,
                     const struct program_search *search);
void command_facts_release(struct command_facts *facts);

/* The same from this process's directory, before any node has looked. */
void command_inspect_here(struct command_facts *facts, const struct options *options,
                          const struct strvec *env);

#endif
