/* One node's part of one step, as the launch method and the features see it. */
#ifndef RANKS_CONTEXT_H
#define RANKS_CONTEXT_H

#include "bind/binding.h"
#include "local/local.h"
#include "proto/link.h"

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
    struct options options; /* the node's own, and the step's on top */
    struct strvec env;
    struct strvec user_env;
    char *gpu_choice; /* as from gpu_choice_find(); or NULL */
    struct rlimits limits;
    char *directory; /* in which the ranks run */
    char *folder;    /* for the step's private files */
    struct resources resources;
    enum thread_places places;
    bool inherits_pmi;        /* as a descriptor, and does not call a port */
    bool may_enter_container; /* at once, or later from a script */
    bool is_container_tool;   /* so nothing runs between the launcher and the tool */
    char *pmix_library;       /* that the program loads; or NULL */
    struct mpirun_request mpirun_request;
    enum mpi_source mpi_source;
    struct strvec library_folders; /* that the ranks' LD_LIBRARY_PATH needs, after the user's own */

    /* From MSG_ASSIGN on. */
    struct assignment assignment;
    struct strvec settings;           /* the launch method's changes to the environment */
    struct strvec container_settings; /* what is different in a container that a script enters */
    struct command *commands;         /* by program; NULL unless the node is ready to run ranks */
};

const struct command *step_context_command(const struct step_context *step, int rank);

/* Sets the command's path. `what` names its directory in the message, if this node lacks that. */
int step_context_find_program(const struct step_context *step, struct command *command,
                              const char *what, struct error *error);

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
