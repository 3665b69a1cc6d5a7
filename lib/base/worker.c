/* The copy leaves its error and its answer in a file in memory, which is read when it has exited.
 */
#include "base/worker.h"

#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/family.h"
#include "base/file.h"

static int run(const void *data)
{
    const struct worker *worker = data;
    struct error error = {0};
    AUTO_WIRE struct wire answer = {0};
    AUTO_WIRE struct wire whole = {0};
    if (worker->work(worker->data, &answer, &error) == 0)
        error = (struct error){0};
    wire_error(&whole, &error);
    strbuf_add(&whole.written, answer.written.data, answer.written.length);
    return fd_write_all(worker->answer_fd, whole.written.data, whole.written.length) < 0;
}

static void release(struct worker *worker)
{
    timer_stop(&worker->failed_start);
    process_release(&worker->process);
    fd_close(&worker->answer_fd);
    worker->running = false;
}

static void finish(void *data)
{
    struct worker *worker = data;
    struct error error = {0};
    AUTO_STRBUF struct strbuf bytes = {0};
    AUTO_FREE char *path = xformat("/proc/self/fd/%d", worker->answer_fd);
    AUTO_FREE char *end = child_describe_end(worker->process.wait_status);
    if (!worker->process.ended)
        error_set(&error, "cannot start a helper process; see ulimit -u and ulimit -n");
    else if (worker->process.wait_status != 0)
        error_set(&error, "a helper process of the launcher %s", end);
    else
        file_read(path, SSIZE_MAX, &bytes, &error);
    struct wire answer = wire_reader(bytes.data, bytes.length);
    if (!error.status)
        wire_error(&answer, &error);
    release(worker);
    if (worker->done)
        worker->done(worker->data, &answer, &error);
}

/* Its launcher would wait for ever for a copy that alone has been stopped. */
static void resume(void *data)
{
    const struct worker *worker = data;
    if (worker->process.stopped)
        kill(worker->process.pid, SIGCONT);
}

void worker_start(struct worker *worker)
{
    worker->running = true;
    worker->process = (struct process){
        .loop = worker->loop, .on_end = finish, .on_pause = resume, .data = worker};
    worker->failed_start = (struct timer){.loop = worker->loop, .expired = finish, .data = worker};
    worker->answer_fd = memfd_create("answer", MFD_CLOEXEC);
    const struct child child = {.env = &(struct strvec){0},
                                .streams = {-1, STDOUT_FILENO, STDERR_FILENO},
                                .inherited_fd = worker->answer_fd,
                                .run = run,
                                .data = worker};
    if (worker->answer_fd < 0 || process_start(&worker->process, &child, &(struct error){0}) < 0)
        timer_start(&worker->failed_start, 0);
}

void worker_cancel(struct worker *worker)
{
    if (process_is_running(&worker->process))
        family_kill(FAMILY_OF(&worker->process));
    if (worker->running)
        release(worker);
}
