/* From a stopped thread's state to its calls, with elfutils' libdw. This reads the program's files,
 * however large or damaged, so the launcher leaves it to a worker. */
#ifndef INSPECT_UNWIND_H
#define INSPECT_UNWIND_H

#include "inspect/thread.h"

/* The texts last as long as the unwinder. */
struct frame {
    uint64_t pc;          /* in all but the innermost, where the call returns to */
    uint64_t offset;      /* of that within the module, less one for a return address */
    const char *module;   /* its file's name, without the folder; or "?" */
    const char *function; /* or NULL */
    const char *place;    /* "halo.c:41", or NULL */
};

/* It remembers what it has looked up, so that the ranks of one program cost little more than one.
 */
struct unwinder;

/* Without `wants_places` it reads no debugging information, and so misses inlined functions. */
struct unwinder *unwinder_create(bool wants_places);
void unwinder_destroy(struct unwinder *unwinder);

/* The frames of a thread of the process with that id in /proc, innermost first. The caller frees
 * the array. */
struct frame *unwinder_walk(struct unwinder *unwinder, pid_t id, const struct thread_state *state,
                            size_t *count);

#endif
