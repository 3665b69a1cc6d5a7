/* --setup: a file that a shell sources on each node, and whose variables and limits the ranks get.
 * What it prints goes to the node's standard error, as it prints it. */
#ifndef LOCAL_SETUP_SCRIPT_H
#define LOCAL_SETUP_SCRIPT_H

#include "base/writer.h"

struct setup;

/* Everything is borrowed, and must outlive the setup. */
struct setup_request {
    const char *file;
    const char *launcher; /* a path that runs this program */
    const struct strvec *env;
    const struct rlimits *limits;
    struct writer *writer;
};

struct setup_result {
    struct strvec env_changes;
    struct rlimits limits;
    struct error error;
};

/* Calls `done` when the file has ended. */
struct setup *setup_start(struct loop *loop, const struct setup_request *request,
                          void (*done)(void *data), void *data, struct error *error);

/* NULL until it is done. */
const struct setup_result *setup_result(const struct setup *setup);

/* Kills all that the file has started, such as a server for the ranks, but first runs the loop
 * while a filter still works. Destroy it only once the writer is empty. Both accept NULL. */
void setup_stop(struct setup *setup, int grace, const bool *interrupted);
void setup_destroy(struct setup *setup);

/* The role in which the launcher reports what the file has left. Returns its status. */
int setup_report(const struct strvec *env);

/* bash, or else sh. The caller frees it. */
char *setup_find_shell(void);

#endif
