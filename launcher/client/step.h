/* A command that has the head of a running job run a step, and waits for it. */
#ifndef CLIENT_STEP_H
#define CLIENT_STEP_H

#include "node/command.h"
#include "proto/call.h"
#include "proto/script_facts.h"

/* A command in a script, and what it knows of the job. Start it as {0}. */
struct script_client {
    struct call call; /* whose `result` has any error */
    struct script_facts facts;
    const struct strvec *env;
    struct strvec own_env;     /* the same without the script's links on PATH */
    struct strvec env_changes; /* since the script began */
};

/* Borrows `env`. */
int script_client_open(struct script_client *client, const struct strvec *env);
void script_client_release(struct script_client *client);

/* Gives each host of the options that the job knows only by an alias the job's own name. */
int script_client_resolve_hosts(const struct script_client *client, struct options *options,
                                struct error *error);

/* Returns the step's status. */
int script_client_run(struct script_client *client, const struct options *options);

/* The same for a step from a session of condor_ssh_to_job. `key` is from visitor_find_key(). */
int step_client_visit(const struct options *options, const struct strvec *env, const char *key);

/* Settles what must be known where the command was typed, before the step waits for its turn: the
 * hostfile, and the facts about the command that decide the size of its share. */
int step_complete_options(struct options *options, const struct strvec *env, struct error *error);
int step_note_command(struct options *options, const struct command_facts *command,
                      struct error *error);

#endif
