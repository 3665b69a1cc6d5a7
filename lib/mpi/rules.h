/* The tables in which each MPI's *_dialect.c says what its mpirun's options and parameters mean,
 * and the functions of rules.c that apply them. */
#ifndef MPI_RULES_H
#define MPI_RULES_H

#include "mpi/dialect.h"

enum action {
    ACTION_PASS,   /* a parameter that mpirun gets, if there is one */
    ACTION_NEED,   /* mpirun does it, and nothing else can */
    ACTION_MET,    /* the launcher does so in any case */
    ACTION_OPTION, /* `text` is the launcher's option; if it ends in "=", the values follow */
    ACTION_COUNT,  /* the launcher's -n; if inherited, it is refused so that it replaces no count */
    ACTION_OUTPUT, /* `text` is an output directive, completed in the same way */
    ACTION_REFUSE, /* `text` is the cure */
};

/* The first rule that matches holds. Without one, an option needs mpirun and a parameter passes. A
 * table ends with NULL names. */
struct rule {
    const char *names; /* as for text_matches(); an option's are without dashes */
    int arity;         /* an option's number of values */
    enum action action;
    const char *text;
    const char *values; /* the patterns, in lower case, to which the rule is confined; or NULL */
};

/* A request while it is being read. */
struct reading {
    const struct mpirun_input *input;
    struct mpirun_request *request;
    struct strvec directives; /* about output or files, as "name" or "name=value" */
};

const struct rule *rule_find(const struct rule *rules, const char *name, const char *value);

/* Does what the rule says, other than passing the setting on. `label` is how the user wrote it.
 * `origin` is NULL for what the user gave, and otherwise says where it was inherited from. */
int rule_apply(struct reading *reading, const struct rule *rule, const char *label,
               const char *value, const char *origin, struct error *error);

int rules_read_arguments(struct reading *reading, const struct rule *rules,
                         const struct strvec *words, const char *origin, struct error *error);

/* The options and the read_request of each MPI's descriptor. */
extern const struct rule openmpi_options[], mpich_options[];
int openmpi_read_request(struct reading *reading, struct error *error);
int mpich_read_request(struct reading *reading, struct error *error);

/* Cures that both MPIs' tables give. */
#define CURE_HOSTS                                                                                 \
    "the hosts are the job's; choose among them with htmpirun's own --host or --nodes"
#define CURE_AGENT "htmpirun starts the daemons itself, and reaches other hosts through --rsh"
#define CURE_BIND "htmpirun binds the ranks; see --bind, --threads-per-rank and --membind"
#define CURE_MAP "htmpirun places the ranks; see its own --map-by, --ranks-per-node and -n"
#define CURE_COUNT "give -n to htmpirun itself"
#define CURE_PROGRAM "name the program, and any tool that wraps it, after htmpirun's options"

#endif
