/* --script: a batch script on the head. Its calls of htmpirun come back as steps. */
#ifndef HEAD_SCRIPT_H
#define HEAD_SCRIPT_H

#include "local/local.h"

struct script;

struct script *script_start(struct local *local, const struct strvec *env, struct error *error);

/* Both signal the script and all that it has started, and the second begins its grace. They accept
 * NULL. */
void script_signal(struct script *script, struct signal_notice notice);
void script_stop(struct script *script, struct signal_notice notice);

struct process *script_process(struct script *script);
bool script_is_running(const struct script *script);
int script_status(const struct script *script);

/* If the script has left something running that is worth waiting for, runs the loop for a moment
 * and returns true. */
bool script_await_leftovers(struct script *script);

/* Pushes the names of what it has left running, and runs the loop until that has been ended. */
void script_end_leftovers(struct script *script, struct strvec *names);

/* Kills what is left. */
void script_destroy(struct script *script);

#endif
