/* The one table behind the parser, the variables and --help. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include <stdbool.h>
#include <stddef.h>

enum option_kind {
    OPTION_FLAG,        /* bool */
    OPTION_NUMBER,      /* int, from `min` to `max` */
    OPTION_CHOICE,      /* an enum: `min` plus the position in `argument`, which is "a|b|c" */
    OPTION_TEXT,        /* char * */
    OPTION_PORTS,       /* struct port_range */
    OPTION_DURATION,    /* int: seconds */
    OPTION_TIME_SIGNAL, /* struct time_signal */
    OPTION_LIST,        /* struct strvec; may be repeated */
    OPTION_PAIR,        /* the same with two arguments, kept as "first=second" */
};

enum option_scope {
    SCOPE_STEP,  /* a step inherits it and may change it */
    SCOPE_COUNT, /* the same, and it replaces any rank count from a weaker source */
    SCOPE_JOB,
    SCOPE_CALL, /* has no variable */
};

struct option_spec {
    const char *name; /* without dashes */
    const char *argument;
    const char *help; /* NULL for those that --help only names */
    enum option_kind kind;
    size_t offset;
    enum option_scope scope;
    int min;
    int max;
    bool (*accepts)(const char *text); /* NULL for any but an empty one */
    const char *alias;                 /* another name, with a variable of its own; or NULL */
    const char *advice;                /* for a bad value; NULL for `argument` */
    bool is_internal;                  /* only mpirun's options set it */
};

/* The internal ones come last, and then a NULL name. */
extern const struct option_spec option_table[];

/* False for an internal one, and for the table's end. */
bool option_is_public(const struct option_spec *spec);

/* By a name or an alias, which an equals sign may end; or NULL. */
const struct option_spec *option_find(const char *text);

/* "--bind" or "-n", and "HTMPI_BIND". The caller frees them. */
char *option_flag(const struct option_spec *spec);
char *option_variable(const struct option_spec *spec);
char *option_variable_for(const char *name);

#endif
