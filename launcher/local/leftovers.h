/* How long to wait for the processes that a rank, a script or a set-up file has left running.
 *
 * Some are still on their way to delivering its output, as with `exec > >(tee log)`. Such a filter
 * has lost its parent and reads a pipe that nobody writes to any more. It gets the job's grace, and
 * anything else gets a second. Only time in which they sleep of their own accord counts, and the
 * processor time that they use: waiting for a slow reader or a busy host costs them nothing. */
#ifndef LOCAL_LEFTOVERS_H
#define LOCAL_LEFTOVERS_H

#include <stdint.h>

#include "base/family.h"

/* How often the functions below are to be called. */
#define LEFTOVERS_TICK_SECONDS 0.05

/* Start it as {0}, when the processes themselves have ended or been told to. */
struct leftovers {
    size_t count;
    bool has_filter;
    bool has_runnable;
    bool has_launcher; /* one of them is an htmpirun */
    bool has_attached; /* one is still in its root's process group, so it is no daemon */
    uint64_t written_bytes;
    bool seen;

    double idle_seconds;
    double cpu_seconds;
    double cpu_total; /* at the last look */
    uint64_t first_bytes;
    uint64_t last_bytes;
    bool has_ticked;
    ino_t input;
};

/* A daemon that has only inherited this input is no filter. `input` may be -1. */
void leftovers_note_input(struct leftovers *leftovers, int input);

/* Fills in the first seven fields. */
void leftovers_look(struct leftovers *leftovers, struct family family);

/* Pushes the names of their programs, but for htmpirun and those that are there already. */
void leftovers_name(struct family family, struct strvec *names);

/* Whether this tick is spent waiting for the reader. `bytes` is a running count of their output.
 * What keeps on printing is excused only for its first few megabytes, and while the reader stands
 * still. */
bool leftovers_are_excused(struct leftovers *leftovers, bool reader_is_behind, uint64_t bytes);

/* After a look, on a tick that is not excused: whether their time is used up. */
bool leftovers_are_overdue(struct leftovers *leftovers, int grace);

/* Whether it is a part of an ended process's output pipeline, which a stop signal should spare. */
bool leftovers_is_filter(const struct relative *relative);

#endif
