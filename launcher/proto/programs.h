/* The programs of one MPI world, as in `-n 1 a : -n 3 b`. Each has a run of consecutive ranks. */
#ifndef PROTO_PROGRAMS_H
#define PROTO_PROGRAMS_H

#include "base/wire.h"

/* One that is alone has only `argv`; the step's options say the rest. */
struct program {
    struct strvec argv;    /* never empty */
    int ranks;             /* 0 for a share of those that the others leave */
    struct strvec exports; /* as of -x */
    char *wdir;            /* or NULL */
};

/* Start it as {0}. */
struct programs {
    struct program *items;
    size_t count;
};

/* Appends an empty one, which moves the others. */
struct program *programs_add(struct programs *programs);

void programs_copy(struct programs *copy, const struct programs *programs);
void programs_wire(struct wire *wire, struct programs *programs);
void programs_release(struct programs *programs);

/* Where it runs, in a step that has this absolute directory. The caller frees it. */
char *program_directory(const struct program *program, const char *of_step);

/* Puts the directory `to` for `from` in their command lines and directories, unless `from` is the
 * root. Returns whether it has changed any. */
bool programs_move(const struct programs *programs, const char *from, const char *to);

/* Gives every program its ranks, so that they add up to `total`. Fails with STATUS_USAGE. */
int programs_count(struct programs *programs, int total, struct error *error);

/* Afterwards: the index of a rank's program, which is its MPI_APPNUM. */
size_t programs_find(const struct programs *programs, int rank);

#endif
