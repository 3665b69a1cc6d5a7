/* What a user has asked of mpirun, and what becomes of it.
 *
 * mpirun starts only proxies, on made-up hosts. So an option about output, placement or the ranks'
 * processes would miss the ranks, and one about hosts or agents would break the launch. Each such
 * option, and each MCA parameter to the same effect, is carried out by the launcher or refused by
 * name. One that was only inherited, from the environment or a file, is never refused: it is kept
 * from mpirun, with a note. */
#ifndef MPI_DIALECT_H
#define MPI_DIALECT_H

#include "mpi/install.h"

/* Where the ranks' output goes, by stream number. The strings are NULL or patterns with these
 * fields:
 *
 *   %r      the rank; for a spawned process WORLD.RANK, where the first spawn makes world 1
 *   %o, %R  the rank in its own world, and that padded with zeroes
 *   %w, %W  the world, counted from 0 and from 1
 *   %n, %h  the node and the host
 *   %s, %J  the step, and Open MPI 5's name for the world
 *   %T, %t  the date, and the seconds since the start
 *   %%      a percent sign */
struct output_style {
    char *prefix[3]; /* of each line */
    char *file[3];
    bool copy;  /* what goes to a file goes to the stream too */
    bool merge; /* standard error goes where standard output does */
};

void output_style_wire(struct wire *wire, struct output_style *style);
void output_style_release(struct output_style *style);

/* Everything is borrowed. */
struct mpirun_input {
    const struct mpi_install *install;
    const struct strvec *arguments;
    const struct strvec *mca; /* "KEY=VALUE" */
    const struct strvec *env;
    const char *agent; /* as in struct mpi_job */
    bool is_first_node;
};

/* Start it as {0}. */
struct mpirun_request {
    struct strvec arguments; /* that mpirun is still given */
    struct strvec env;       /* changes to the environment of mpirun and its daemons */
    struct strvec options;   /* the launcher's that take the place of others, as "name=value" */
    struct strvec needs;     /* the parameters that take an mpirun, as the user wrote them */
    struct output_style output;
    struct strvec notes;
    bool withholds_variables; /* some of those notes are about the environment */
};

/* A refusal gives STATUS_USAGE. */
int mpirun_request_read(struct mpirun_request *request, const struct mpirun_input *input,
                        struct error *error);
void mpirun_request_release(struct mpirun_request *request);

/* An option of any MPI's mpirun, as it is typed on a command line. */
struct mpirun_option {
    int arity;
    const char *form; /* of its values, for messages */
    bool is_for_all_programs;
};

enum mpirun_use {
    MPIRUN_TRANSLATED, /* into the launcher's options, as "name=value" */
    MPIRUN_MAPS,       /* the same, and it counts or places ranks as mpirun does */
    MPIRUN_PASSED_ON,  /* its meaning depends on the MPI, so it is for mpirun_request_read() */
    MPIRUN_REFUSED,    /* with a cure; or without one, for its value */
};

/* Both take a name without dashes, and the second only one that the first has found. Two values
 * have an equals sign between them. */
bool mpirun_option_find(const char *name, struct mpirun_option *option);
enum mpirun_use mpirun_option_read(const char *name, const char *value, struct strvec *words,
                                   const char **cure);

/* Gives lines the tags of --tag-output, as that MPI's mpirun writes them, or else Open MPI 4.1's.
 */
void output_style_tag(struct output_style *style, const struct mpi_install *install);

/* Removes the variables by which an outer mpirun or srun has made this process one of its ranks. */
void mpi_forget_outer_launcher(struct strvec *env);

#endif
