/* What a script finds in its environment: the job's size and hosts, links that make htmpirun,
 * mpirun and mpiexec steps, and a remote shell, with which a real mpirun spans the job too. */
#ifndef HEAD_SCRIPT_ENV_H
#define HEAD_SCRIPT_ENV_H

#include "head/ledger.h"

/* Writes the files of proto/script_facts.h, and pushes the script's variables. The ledger must know
 * the nodes' capacities. */
int script_env_make(const struct nodes *nodes, const struct ledger *ledger,
                    const struct invitation *invitation, struct strvec *env, struct error *error);

#endif
