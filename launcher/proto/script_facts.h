/* What the commands of a script know of their job. The head leaves it in its private folder:
 *
 *     step.key   the callback file, whose `launch` has a struct script_facts
 *     nodes      a struct node_table
 *     bin/       links to this program, which come first on the script's PATH */
#ifndef PROTO_SCRIPT_FACTS_H
#define PROTO_SCRIPT_FACTS_H

#include "proto/callback_file.h"
#include "proto/node_names.h"

#define SCRIPT_KEY "step.key"
#define SCRIPT_NODES "nodes"

/* The names of the links, besides htmpirun, as for text_matches(). */
#define MPIRUN_NAMES "mpirun|mpiexec"
#define REMOTE_SHELL_NAME "htmpirun-rsh"
#define REMOTE_SHELL_NAMES REMOTE_SHELL_NAME "|ssh"

/* Start it as {0}. */
struct script_facts {
    /* How the job looks for an MPI, as in struct mpi_search. */
    enum mpi_kind mpi;
    char *prefix;
    char *knob;
    char *path_before_setup;

    struct strvec exports; /* the job's -x and --mca, as changes to the environment */
    uint64_t input;        /* the inode of the job's own standard input */
    bool has_copies;       /* some nodes work in checked copies of node 0's directory */
};

/* Writing borrows everything; only facts that were read need releasing. */
void script_facts_wire(struct wire *wire, struct script_facts *facts);
void script_facts_read(struct script_facts *facts, const struct callback_file *file);
void script_facts_release(struct script_facts *facts);

/* These take the script's environment. The second pushes it without the folder of links on PATH,
 * where a search for an MPI or for ssh would find this program. */
int script_read_nodes(struct node_table *table, const struct strvec *env, struct error *error);
void script_copy_without_links(struct strvec *copy, const struct strvec *env, const char *key_file);

#endif
