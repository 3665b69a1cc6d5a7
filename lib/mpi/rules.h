/* The tables that say what mpirun's options (options.c) and each MPI's parameters and variables
 * (*_dialect.c) mean, and the functions of rules.c that apply them. */
#ifndef MPI_RULES_H
#define MPI_RULES_H

#include "mpi/dialect.h"

enum action {
    ACTION_PASS, /* a parameter that mpirun gets, if there is one */
    ACTION_NEED, /* mpirun does it. A typed option with a `text` is that of the launcher instead */
    ACTION_MET,  /* the launcher does so in any case */
    ACTION_OPTION, /* `text` is the launcher's option; if it ends in "=", the values follow */
    ACTION_COUNT,  /* the same, and a count has mpirun's meaning; it is refused if inherited */
    ACTION_MAP,    /* the same, but it is refused unless it is typed */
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

    /* Only for options. */
    enum mpi_kind mpi;                                     /* that alone has it; or AUTO */
    bool (*read)(const char *value, struct strvec *words); /* in place of `text`; may refuse */
    const char *form; /* of its values, for messages; in a name's first row */
    bool is_for_all_programs;
};

/* A request while it is being read. */
struct reading {
    const struct mpirun_input *input;
    struct mpirun_request *request;
    struct strvec directives; /* about output or files, as "name" or "name=value" */
};

/* With MPI_KIND_AUTO, the rules of all MPIs count. `value` may be NULL for any. */
const struct rule *rule_find(const struct rule *rules, enum mpi_kind mpi, const char *name,
                             const char *value);

/* Pushes `word`, and `value` after it if it ends in "=". */
void rule_push_word(struct strvec *words, const char *word, const char *value);

/* Pushes the launcher's options for a rule, or returns false for a value that it does not know. */
bool rule_translate(const struct rule *rule, const char *value, struct strvec *words);

#define FROM_ENVIRONMENT "the environment"

/* Does what the rule says, other than passing the setting on. `label` is how the user wrote it.
 * `origin` is NULL for what the user gave, and otherwise says where it was inherited from. */
int rule_apply(struct reading *reading, const struct rule *rule, const char *label,
               const char *value, const char *origin, struct error *error);

int rules_read_arguments(struct reading *reading, const struct strvec *words, const char *origin,
                         struct error *error);

extern const struct rule mpirun_options[];

/* The read_request of each MPI's descriptor. */
int openmpi_read_request(struct reading *reading, struct error *error);
int mpich_read_request(struct reading *reading, struct error *error);

/* Cures that both MPIs' tables give. */
#define CURE_HOSTS                                                                                 \
    "the hosts are the job's; choose among them with htmpirun's own --host or --nodes"
#define CURE_AGENT "htmpirun starts the daemons itself, and reaches other hosts through --rsh"
#define CURE_BIND "htmpirun binds the ranks; see --bind, --threads-per-rank and --membind"
#define CURE_MAP "htmpirun places the ranks; see its own --map-by, --ranks-per-node and -n"
#define CURE_OUTPUT "use --label or --rank-output"
#define CURE_RESTART "a rank is never restarted; see --keep-going"
#define CURE_PROGRAM "name the program, and any tool that wraps it, after htmpirun's options"

#endif
