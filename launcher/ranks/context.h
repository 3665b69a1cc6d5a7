/* One node's part of one step, as the launch method and the features see it. */
#ifndef RANKS_CONTEXT_H
#define RANKS_CONTEXT_H

#include "local/local.h"
#include "proto/link.h"

/* Having one of these in LD_LIBRARY_PATH is no choice of a library. */
#define SYSTEM_LIBDIRS "/lib|/lib64|/usr/lib|/usr/lib64|/lib/*-linux-gnu|/usr/lib/*-linux-gnu"

/* What is known of the command and MPI. */
enum mpi_use {
    MPI_USE_UNKNOWN,
    MPI_USE_WRAPPED, /* a wrapper or a script runs a program that is linked with an MPI */
    MPI_USE_LINKED,  /* the command is such a program itself */
};

/* Which of the launcher's variables are to be carried into a container of Apptainer's. */
enum container_env { CONTAINER_ENV_NONE, CONTAINER_ENV_IDENTITY, CONTAINER_ENV_ALL };

/* What a launch method leaves with the node, for later steps to use. */
struct spares {
    void **items;
    size_t count;
    void (*destroy)(void *item);
};

/* One of the step's programs, as this node runs it. */
struct command {
    const struct strvec *argv;
    const struct strvec *exports; /* its own; or NULL */
    char *path;
    char *directory;
};

struct step_context {
    struct local *local;
    struct link *head;
    const struct secret *secret;
    int id;
    struct spares *spares;
    struct step_watcher *watcher;
    struct share share;
    bool from_script;
    bool has_other_directories; /* as in struct step_order */
    struct options options;     /* the node's own, and the step's on top */
    struct strvec env;
    struct strvec user_env;
    struct rlimits limits;
    char *directory; /* in which the ranks run */
    char *folder;    /* for the step's private files */
    struct resources resources;
    bool binds_threads;
    enum mpi_use mpi_use;
    bool inherits_pmi;       /* as a descriptor, which serves the command better than a port */
    bool may_lose_variables; /* on the way to what may be an MPI program */
    enum container_env container_env;
    struct mpirun_request mpirun_request;
    bool mpi_is_guessed;           /* from the program's libraries */
    struct strvec library_folders; /* that the ranks' LD_LIBRARY_PATH needs, after the user's own */

    /* From MSG_ASSIGN on. */
    struct assignment assignment;
    struct strvec settings;   /* the launch method's changes to the environment */
    struct command *commands; /* by program; NULL unless the node is ready to run ranks */
};

const struct command *step_context_command(const struct step_context *step, int rank);

/* Sets the variables of --mca and -x, and pushes them onto `user_env` too. */
void step_context_adopt_exports(struct step_context *step);

/* Pushes what the ranks of this node have in common. `changes` may be NULL; it wins over the user's
 * variables, but not over those that describe this node. The MPI's folders come after the user's.
 */
void step_context_compose_env(const struct step_context *step, const struct strvec *changes,
                              struct strvec *env);

/* The same for the MPI's own programs, for which its folders come first. */
void step_context_compose_mpi_env(const struct step_context *step, struct strvec *env);

void step_context_release(struct step_context *step);

#endif
