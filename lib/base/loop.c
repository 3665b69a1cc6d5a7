/* The event loop, on epoll and a signalfd. */
#include "base/loop.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/env.h"
#include "base/proc.h"

/* A killed process that is stuck in a driver is left behind after this long. */
static const double REAP_SECONDS = 2;

/* A stop that is shorter, as from a debugger or cpulimit, is not taken off the clock. */
static const double SUSPENSION_SECONDS = 1;

enum { BUCKETS = 1024 };

struct loop {
    int epoll;
    struct janitor *janitor;
    struct timer *timers;               /* the soonest first */
    struct process *processes[BUCKETS]; /* started and not released, by pid */
    struct tracee *tracees[BUCKETS];
    unsigned long started_count;
    sigset_t signals;
    struct watch signal_watch;
    signal_handler *caught;
    void *caught_data;
};

static struct process *find(const struct loop *loop, pid_t pid, bool even_if_ended)
{
    struct process *process = loop->processes[pid % BUCKETS];
    while (process && (process->pid != pid || (process->ended && !even_if_ended)))
        process = process->next;
    return process;
}

static double to_seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

/* Takes the next change of a child or a tracee, and charges what an ended child has used. Its
 * session can only be asked for before it is reaped. A tracee that is another's child is charged
 * through that parent. */
static pid_t wait_for_change(struct loop *loop, int *wait_status)
{
    siginfo_t info = {0};
    struct rusage used = {0};
    if (waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT) < 0 ||
        info.si_pid == 0)
        return 0;
    struct process *payer = find(loop, info.si_pid, false);
    if (!payer && !loop_find_tracee(loop, info.si_pid))
        payer = find(loop, abs(getsid(info.si_pid)), true);
    const pid_t pid = wait4(info.si_pid, wait_status, WNOHANG | WUNTRACED | WCONTINUED, &used);
    if (pid > 0 && payer && (WIFEXITED(*wait_status) || WIFSIGNALED(*wait_status))) {
        payer->cpu_seconds += to_seconds(used.ru_utime) + to_seconds(used.ru_stime);
        if ((uint64_t)used.ru_maxrss << 10 > payer->peak_bytes)
            payer->peak_bytes = (uint64_t)used.ru_maxrss << 10;
    }
    return pid == 0 ? wait_for_change(loop, wait_status) : pid;
}

static void collect_children(struct loop *loop)
{
    int wait_status = 0;
    for (pid_t pid; (pid = wait_for_change(loop, &wait_status)) > 0;) {
        const struct tracee *tracee = loop_find_tracee(loop, pid);
        if (tracee && !WIFCONTINUED(wait_status))
            tracee->changed(tracee->data, wait_status);
        struct process *process = find(loop, pid, false);
        if (!process || (tracee && WIFSTOPPED(wait_status)))
            continue;
        process->stopped = WIFSTOPPED(wait_status);
        process->ended = WIFEXITED(wait_status) || WIFSIGNALED(wait_status);
        if (process->ended) {
            process->wait_status = wait_status;
            janitor_forget(loop->janitor, pid);
        }
        void (*tell)(void *data) = process->ended ? process->on_end : process->on_pause;
        if (tell)
            tell(process->data);
    }
}

static void read_signal(void *data)
{
    struct loop *loop = data;
    struct signalfd_siginfo info;
    if (read(loop->signal_watch.fd, &info, sizeof info) != (ssize_t)sizeof info)
        return;
    const int signal = (int)info.ssi_signo;
    if (signal == SIGCHLD)
        collect_children(loop);
    else
        loop->caught(loop->caught_data, signal,
                     info.ssi_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT));
}

static int listen_for_signals(struct loop *loop)
{
    sigprocmask(SIG_BLOCK, &loop->signals, NULL);
    return signalfd(loop->signal_watch.fd, &loop->signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

struct loop *loop_create(struct janitor *janitor, struct error *error)
{
    struct loop *loop = xcalloc(1, sizeof *loop);
    loop->janitor = janitor;
    loop->epoll = epoll_create1(EPOLL_CLOEXEC);
    loop->signal_watch = (struct watch){.loop = loop, .fd = -1, .ready = read_signal, .data = loop};
    (void)signal(SIGCHLD, SIG_DFL);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigemptyset(&loop->signals);
    sigaddset(&loop->signals, SIGCHLD);
    loop->signal_watch.fd = listen_for_signals(loop);
    if (loop->epoll < 0 || loop->signal_watch.fd < 0) {
        error_set(error, "cannot wait for events: %s; see ulimit -n", strerror(errno));
        loop_destroy(loop);
        return NULL;
    }
    watch_set(&loop->signal_watch, EPOLLIN);
    return loop;
}

void loop_destroy(struct loop *loop)
{
    if (!loop)
        return;
    fd_close(&loop->signal_watch.fd);
    fd_close(&loop->epoll);
    free(loop);
}

void loop_catch(struct loop *loop, const int *signals, signal_handler *caught, void *data)
{
    loop->caught = caught;
    loop->caught_data = data;
    for (; *signals; signals++)
        sigaddset(&loop->signals, *signals);
    listen_for_signals(loop);
}

void loop_unblock_signals(struct loop *loop)
{
    sigprocmask(SIG_UNBLOCK, &loop->signals, NULL);
}

void loop_suspend(int signal)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    const double before = clock_now();
    (void)raise(signal);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
    clock_set_back(clock_now() - before);
}

bool loop_step(struct loop *loop, double deadline)
{
    const double now = clock_now();
    if (now >= deadline)
        return false;

    struct timer *timer = loop->timers;
    if (timer && timer->deadline <= now) {
        timer_stop(timer);
        timer->expired(timer->data);
        return true;
    }
    if (timer && timer->deadline < deadline)
        deadline = timer->deadline;

    /* One at a time, because a callback may free the owner of the next. */
    struct epoll_event event;
    const int count =
        epoll_wait(loop->epoll, &event, 1, isinf(deadline) ? -1 : clock_ms_until(deadline));
    const bool was_stopped = count < 0; /* no signal has a handler, so nothing else interrupts it */
    if (was_stopped && clock_now() > deadline + SUSPENSION_SECONDS)
        clock_set_back(clock_now() - now);
    if (count == 1) {
        const struct watch *watch = event.data.ptr;
        watch->ready(watch->data);
    }
    return true;
}

void loop_run_until(struct loop *loop, double deadline)
{
    while (loop_step(loop, deadline))
        continue;
}

bool watch_set(struct watch *watch, unsigned events)
{
    if (events == watch->events)
        return true;
    const int change = events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (epoll_ctl(watch->loop->epoll, watch->events ? change : EPOLL_CTL_ADD, watch->fd, &event) <
        0)
        return false;
    watch->events = events;
    return true;
}

void timer_start(struct timer *timer, double seconds)
{
    timer_stop(timer);
    timer->running = true;
    timer->deadline = clock_now() + seconds;
    struct timer **link = &timer->loop->timers;
    while (*link && (*link)->deadline <= timer->deadline)
        link = &(*link)->next;
    timer->next = *link;
    *link = timer;
}

void timer_stop(struct timer *timer)
{
    if (!timer->running)
        return;
    struct timer **link = &timer->loop->timers;
    while (*link != timer)
        link = &(*link)->next;
    *link = timer->next;
    timer->running = false;
}

int process_start(struct process *process, const struct child *child, struct error *error)
{
    struct loop *loop = process->loop;
    AUTO_FREE char *mark = xformat("%s.%lu", loop_mark_prefix(loop), loop->started_count++);
    AUTO_STRVEC struct strvec env = {0};
    strvec_extend(&env, child->env);
    env_set(&env, FAMILY_VARIABLE, mark);
    struct child marked = *child;
    marked.env = &env;

    process->start_tick = proc_current_tick();
    const pid_t pid = child_start(&marked, error);
    if (pid < 0)
        return -1;
    janitor_watch(loop->janitor, pid);
    process->pid = pid;
    process->ended = false;
    process->mark = xstrdup(mark);
    process->next = loop->processes[pid % BUCKETS];
    loop->processes[pid % BUCKETS] = process;
    return 0;
}

bool process_is_running(const struct process *process)
{
    return process->pid > 0 && !process->ended;
}

static void reap_killed(pid_t pid)
{
    const double deadline = clock_now() + REAP_SECONDS;
    while (waitpid(pid, NULL, WNOHANG) == 0 && clock_now() < deadline)
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
}

void process_release(struct process *process)
{
    if (process->pid <= 0)
        return;
    if (!process->ended) {
        if (kill(-process->pid, SIGKILL) < 0)
            kill(process->pid, SIGKILL);
        janitor_forget(process->loop->janitor, process->pid);
        reap_killed(process->pid);
    }
    struct process **link = &process->loop->processes[process->pid % BUCKETS];
    while (*link != process)
        link = &(*link)->next;
    *link = process->next;
    free(process->mark);
    process->mark = NULL;
    process->pid = 0;
}

const struct process *loop_find_process(const struct loop *loop, pid_t pid, pid_t session)
{
    const struct process *process = find(loop, pid, false);
    return process ? process : find(loop, session, true);
}

void tracee_add(struct tracee *tracee)
{
    struct tracee **bucket = &tracee->loop->tracees[tracee->tid % BUCKETS];
    tracee->next = *bucket;
    *bucket = tracee;
}

void tracee_remove(struct tracee *tracee)
{
    struct tracee **link = &tracee->loop->tracees[tracee->tid % BUCKETS];
    while (*link != tracee)
        link = &(*link)->next;
    *link = tracee->next;
}

struct tracee *loop_find_tracee(const struct loop *loop, pid_t tid)
{
    struct tracee *tracee = loop->tracees[tid % BUCKETS];
    while (tracee && tracee->tid != tid)
        tracee = tracee->next;
    return tracee;
}

void loop_wake_at_hangup(struct loop *loop, int socket)
{
    janitor_wake_at_hangup(loop->janitor, socket);
}

const char *loop_mark_prefix(const struct loop *loop)
{
    return janitor_mark(loop->janitor);
}
