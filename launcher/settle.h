/* What a node must have before it can look for its MPI: HTCondor's knobs and the user's --setup.
 * Both take a child process, and run while the meeting goes on. */
#ifndef LAUNCHER_SETTLE_H
#define LAUNCHER_SETTLE_H

#include "base/loop.h"
#include "options.h"
#include "workspace.h"

/* Start it as {0}. */
struct settling {
    struct strvec knobs;       /* "NAME=value" */
    struct strvec env_changes; /* that --setup made */
    char *path_before_setup;
    struct error error;

    struct process query;
    struct timer query_limit;
    int query_output;
    struct process setup;
    int setup_output;
    int setup_env;
    const char *setup_file;
    const struct strvec *env;
    void (*progressed)(void *data);
    void *data;
};

/* Calls `progressed` each time a child is done. The arguments must outlive the settling. */
void settling_start(struct settling *settling, struct loop *loop, const struct options *options,
                    const struct strvec *env, const struct workspace *workspace,
                    void (*progressed)(void *data), void *data);
bool settling_has_knobs(const struct settling *settling);
bool settling_is_done(const struct settling *settling);
void settling_release(struct settling *settling);

/* The role in which the launcher reports the environment that --setup has left. */
int settling_print_environment(const struct strvec *env);

/* The caller frees it. */
char *settling_find_shell(void);

#endif
