/* ptrace takes orders only for a stopped thread. So the functions here note what is wanted, and
 * act() carries that out at the thread's next stop. */
#include "inspect/thread.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/alloc.h"

#ifndef TRAP_HWBKPT
#define TRAP_HWBKPT 4 /* Linux's value, which glibc 2.28 does not name */
#endif

enum { PAGE_BYTES = 4096, MOST_PENDING_SIGNALS = 32 };

struct thread {
    struct tracee tracee;
    void (*changed)(void *data); /* the holder's; NULL unless it is held */
    void *data;
    bool is_lent; /* to the setter of a trap */
    bool has_trap;

    bool is_stopped;
    bool has_ended; /* or is traced no more */
    bool is_armed;  /* its debug registers are set, or their SIGTRAP is still to come */
    int signal;     /* that it was about to take */
};

/* ptrace takes numbers for its pointers. */
static long request(const struct thread *thread, int what, uintptr_t address, uintptr_t value)
{
    return ptrace((unsigned)what, thread->tracee.tid, address, value);
}

#if defined(__x86_64__)

static void copy_registers(const struct user_regs_struct *from, struct thread_state *state)
{
    const uint64_t registers[] = {from->rax, from->rdx, from->rcx, from->rbx, from->rsi, from->rdi,
                                  from->rbp, from->rsp, from->r8,  from->r9,  from->r10, from->r11,
                                  from->r12, from->r13, from->r14, from->r15, from->rip};
    *state = (struct thread_state){.register_count = LENGTH(registers), from->rip, from->rsp};
    memcpy(state->registers, registers, sizeof registers);
}

/* Debug register 0 has the address, and the lowest bit of number 7 turns it on. */
static bool write_breakpoint(const struct thread *thread, uint64_t address)
{
    return (!address ||
            request(thread, PTRACE_POKEUSER, offsetof(struct user, u_debugreg[0]), address) == 0) &&
           request(thread, PTRACE_POKEUSER, offsetof(struct user, u_debugreg[7]), address != 0) ==
               0;
}

bool thread_traps_exist(void)
{
    return true;
}

#else

static bool write_breakpoint(const struct thread *thread, uint64_t address)
{
    (void)thread, (void)address;
    errno = ENOSYS;
    return false;
}

bool thread_traps_exist(void)
{
    return false;
}

#endif

#if defined(__aarch64__)

static void copy_registers(const struct user_regs_struct *from, struct thread_state *state)
{
    *state = (struct thread_state){.register_count = LENGTH(from->regs) + 1, from->pc, from->sp};
    memcpy(state->registers, from->regs, sizeof from->regs);
    state->registers[LENGTH(from->regs)] = from->sp;
}

#endif

static bool read_registers(const struct thread *thread, struct thread_state *state)
{
#if defined(__x86_64__) || defined(__aarch64__)
    struct user_regs_struct registers = {0};
    struct iovec space = {&registers, sizeof registers};
    if (request(thread, PTRACE_GETREGSET, NT_PRSTATUS, (uintptr_t)&space) < 0)
        return false;
    copy_registers(&registers, state);
    return space.iov_len == sizeof registers;
#else
    (void)thread, (void)state;
    return false;
#endif
}

/* A read stops only between pieces, so there is one for each page. */
bool thread_read_state(const struct thread *thread, struct thread_state *state)
{
    if (!thread->is_stopped || !read_registers(thread, state))
        return false;
    struct iovec pages[STACK_COPY_BYTES / PAGE_BYTES];
    uintptr_t next = state->sp;
    for (struct iovec *page = pages; page < pages + LENGTH(pages); next += page++->iov_len)
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process */
        *page = (struct iovec){(void *)next, PAGE_BYTES - next % PAGE_BYTES};
    AUTO_FREE char *bytes = xreallocarray(NULL, STACK_COPY_BYTES, 1);
    const ssize_t count = process_vm_readv(
        thread->tracee.tid, &(struct iovec){bytes, STACK_COPY_BYTES}, 1, pages, LENGTH(pages), 0);
    strbuf_add(&state->stack, bytes, count > 0 ? (size_t)count : 0);
    return true;
}

static bool is_breakpoint(const siginfo_t *info)
{
    return info->si_signo == SIGTRAP && info->si_code == TRAP_HWBKPT;
}

/* The thread may have reached its trap just as it was stopped. If it were let go now, that SIGTRAP
 * would kill it. */
static bool has_pending_breakpoint(const struct thread *thread)
{
    siginfo_t pending[MOST_PENDING_SIGNALS] = {0};
    const struct __ptrace_peeksiginfo_args which = {.nr = MOST_PENDING_SIGNALS};
    const long count = request(thread, PTRACE_PEEKSIGINFO, (uintptr_t)&which, (uintptr_t)pending);
    for (long i = 0; i < count; i++)
        if (is_breakpoint(&pending[i]))
            return true;
    return false;
}

static void forget(struct thread *thread)
{
    tracee_remove(&thread->tracee);
    thread->has_ended = true;
    thread->has_trap = thread->is_stopped = false;
}

/* A thread that is being killed refuses every request, and its end follows. */
static void act(struct thread *thread)
{
    if (thread->is_stopped && !thread->changed) {
        if (thread->is_armed && !thread->has_trap) {
            write_breakpoint(thread, 0);
            thread->is_armed = has_pending_breakpoint(thread);
        }
        const int order = thread->is_armed ? PTRACE_CONT : PTRACE_DETACH;
        thread->is_stopped = false;
        if (request(thread, order, 0, (uintptr_t)thread->signal) == 0 && !thread->is_armed)
            forget(thread);
    }
    if (thread->has_ended && !thread->changed && !thread->is_lent)
        free(thread);
}

static void note_stop(struct thread *thread, int wait_status)
{
    const bool is_event = wait_status >> 16 == PTRACE_EVENT_STOP;
    siginfo_t info = {0};
    request(thread, PTRACE_GETSIGINFO, 0, (uintptr_t)&info);
    const bool is_trapped = !is_event && thread->is_armed && is_breakpoint(&info);
    const bool is_suspended = is_event && WSTOPSIG(wait_status) != SIGTRAP;
    thread->is_stopped = true;
    thread->signal = is_event || is_trapped ? 0 : WSTOPSIG(wait_status);
    thread->has_trap &= !is_trapped && !is_suspended;
}

static void on_change(void *data, int wait_status)
{
    struct thread *thread = data;
    if (WIFSTOPPED(wait_status))
        note_stop(thread, wait_status);
    else
        forget(thread);
    if (thread->changed)
        thread->changed(thread->data);
    else
        act(thread);
}

static void interrupt(const struct thread *thread)
{
    if (!thread->is_stopped && !thread->has_ended)
        request(thread, PTRACE_INTERRUPT, 0, 0);
}

/* One that has a trap, or has not stopped since it was let go, is seized already. */
struct thread *thread_hold(struct loop *loop, pid_t tid, void (*changed)(void *data), void *data)
{
    const struct tracee *seized = loop_find_tracee(loop, tid);
    struct thread *thread = seized ? seized->data : NULL;
    if (thread && thread->changed) {
        errno = EBUSY;
        return NULL;
    }
    if (!thread) {
        if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) < 0)
            return NULL;
        thread = xcalloc(1, sizeof *thread);
        thread->tracee = (struct tracee){loop, tid, on_change, thread};
        tracee_add(&thread->tracee);
    }
    thread->changed = changed;
    thread->data = data;
    interrupt(thread);
    return thread;
}

void thread_let_go(struct thread *thread)
{
    if (!thread)
        return;
    thread->changed = NULL;
    act(thread);
}

bool thread_is_stopped(const struct thread *thread)
{
    return thread->is_stopped;
}

bool thread_has_ended(const struct thread *thread)
{
    return thread->has_ended;
}

bool thread_set_trap(struct thread *thread, uint64_t address)
{
    if (!write_breakpoint(thread, address))
        return false;
    thread->is_lent = thread->has_trap = thread->is_armed = true;
    return true;
}

bool thread_has_trap(const struct thread *thread)
{
    return thread->has_trap;
}

void thread_drop_trap(struct thread *thread)
{
    thread->is_lent = thread->has_trap = false;
    interrupt(thread);
    act(thread);
}
