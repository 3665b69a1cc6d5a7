/* Stopping a thread of a descendant, with ptrace, and letting it go on.
 *
 * Yama's ptrace_scope 1 lets only an ancestor do so. Hence this is the launcher's own work, and not
 * a worker's; nothing here waits. The thread loses no signal by it. */
#ifndef INSPECT_THREAD_H
#define INSPECT_THREAD_H

#include "base/loop.h"

enum { MOST_REGISTERS = 32, STACK_COPY_BYTES = 256 << 10 };

/* What an unwinder needs of a stopped thread. */
struct thread_state {
    uint64_t registers[MOST_REGISTERS]; /* by their DWARF numbers */
    unsigned register_count;            /* 0 on a processor that is not known here */
    uint64_t pc;
    uint64_t sp;
    struct strbuf stack; /* from `sp` on */
};

struct thread;

/* Seizes the thread, and asks it to stop. `changed` comes from the loop when it has stopped or
 * ended. Returns NULL with errno set. */
struct thread *thread_hold(struct loop *loop, pid_t tid, void (*changed)(void *data), void *data);

/* Lets it go on, as soon as it can be reached. Accepts NULL. */
void thread_let_go(struct thread *thread);

bool thread_is_stopped(const struct thread *thread);
bool thread_has_ended(const struct thread *thread);

/* For a stopped one. The caller releases `state->stack`. */
bool thread_read_state(const struct thread *thread, struct thread_state *state);

/* Whether this kind of processor can have traps. */
bool thread_traps_exist(void);

/* Sets a hardware breakpoint in a stopped thread, or returns false with errno set. The trap
 * outlasts the hold, and so does the struct, until it is dropped. */
bool thread_set_trap(struct thread *thread, uint64_t address);

/* False once the thread has reached the address, has been suspended or has ended. */
bool thread_has_trap(const struct thread *thread);

void thread_drop_trap(struct thread *thread);

#endif
