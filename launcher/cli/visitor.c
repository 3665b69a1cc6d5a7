/* A follower is given the job's two files, and reads them as tail -f would. */
#include "cli/visitor.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/say.h"
#include "condor/job_env.h"
#include "proto/call.h"
#include "proto/messages.h"

static const double FOLLOW_PAUSE_SECONDS = 0.2;

enum { BACKLOG_BYTES = 64 << 10, BLOCK_BYTES = 64 << 10 };

struct visitor {
    struct call call; /* the first, since its handler gets only that */
    int files[3];     /* by stream, while it follows */
    int exit_pipe;    /* ends with the head */
    struct timer tick;
};

/* A launcher that was killed with its janitor leaves its key behind. */
static bool is_live_key(const char *path)
{
    AUTO(callback_file_release) struct callback_file file = {0};
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid())
        return false;
    if (callback_file_read(&file, path, &(struct error){0}) < 0)
        return true; /* of another version, as the call will say */
    AUTO_CLOSE int fd = socket_connect(file.socket, 0);
    return fd >= 0;
}

const char *visitor_find_origin(const struct strvec *env)
{
    const char *own = env_get_nonempty(env, "TMPDIR");
    if (job_env_sandbox(env))
        return job_env_sandbox(env);
    return own && own[0] == '/' && !strpbrk(own, ":,") && access(own, W_OK) == 0 ? own : "/tmp";
}

/* Searches wherever local/workspace.c may put a private folder. HTCondor gives a session another
 * /dev/shm than the job's, which it can reach only through the job's processes. */
static void list_keys(struct strvec *keys, const struct strvec *env)
{
    const char *origin = visitor_find_origin(env);
    const char *in_memory = job_env_sandbox(env) ? "/proc/[0-9]*/root/dev/shm" : NULL;
    const char *const parents[] = {origin,     "/dev/shm", "/tmp",
                                   "/var/tmp", in_memory,  env_get_nonempty(env, "TMPDIR")};
    AUTO_STRVEC struct strvec folders = {0};
    for (size_t i = 0; i < LENGTH(parents); i++)
        if (parents[i])
            file_glob(&folders, "%s/.htmpirun-*", parents[i]);
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_FREE char *link = xformat("%s/" VISITORS_ORIGIN, folders.items[i]);
        AUTO_FREE char *key = xformat("%s/" VISITORS_KEY, folders.items[i]);
        bool is_listed = false;
        for (size_t j = 0; j < keys->count; j++)
            is_listed |= file_is_same(keys->items[j], key);
        if (!is_listed && file_is_same(link, origin) && is_live_key(key))
            strvec_push(keys, key);
    }
}

char *visitor_find_key(const struct strvec *env, struct error *error)
{
    AUTO_STRVEC struct strvec keys = {0};
    if (env_get_nonempty(env, STEP_VARIABLE))
        return xstrdup(env_get(env, STEP_VARIABLE));
    list_keys(&keys, env);
    if (keys.count == 1)
        return xstrdup(keys.items[0]);
    if (keys.count > 1)
        error_set(error,
                  "%zu launchers are running here; to ask one, give it and this a TMPDIR of "
                  "their own",
                  keys.count);
    else if (job_env_sandbox(env))
        error_set(error, "no htmpirun leads this job here; it has not started yet, has ended, or "
                         "this is not node 0");
    else
        error_set(error, "no htmpirun of yours is running here; name a job with --job ID, or give "
                         "this the launcher's TMPDIR");
    return NULL;
}

void visitor_forget_job_variables(struct strvec *env)
{
    AUTO_FREE char *key = visitor_find_key(env, &(struct error){0});
    AUTO(callback_file_release) struct callback_file job = {0};
    if (key)
        callback_file_read(&job, key, &(struct error){0});
    for (size_t i = env->count; i-- > 0;)
        if (text_after(env->items[i], "HTMPI_") && strvec_contains(&job.env, env->items[i]))
            strvec_remove(env, i);
}

static void print(struct visitor *visitor, int stream, const char *bytes, size_t length)
{
    if (visitor->call.over || fd_write_all(stream, bytes, length) == 0)
        return;
    visitor->call.over = true;
    if (errno == EPIPE)
        visitor->call.result = (struct error){STATUS_SIGNAL + SIGPIPE};
    else
        error_set(&visitor->call.result, "cannot write the output: %s", strerror(errno));
}

static void copy_news(void *data)
{
    struct visitor *visitor = data;
    AUTO_FREE char *block = xcalloc(BLOCK_BYTES, 1);
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        for (ssize_t count;
             !visitor->call.over && (count = read(visitor->files[stream], block, BLOCK_BYTES)) > 0;)
            print(visitor, stream, block, (size_t)count);
    timer_start(&visitor->tick, FOLLOW_PAUSE_SECONDS);
}

static void skip_to_backlog(int fd)
{
    char byte = 0;
    if (lseek(fd, -BACKLOG_BYTES, SEEK_END) <= 0)
        return;
    for (int i = 0; i < BACKLOG_BYTES / 2 && read(fd, &byte, 1) == 1 && byte != '\n'; i++)
        continue;
}

static bool on_message(void *data, const struct message *message)
{
    struct visitor *visitor = data;
    AUTO_STRBUF struct strbuf text = {0};
    if (message->type == MSG_PRINT) {
        wire_strbuf(message->body, &text);
        print(visitor, STDOUT_FILENO, text.data, text.length);
        return wire_done(message->body);
    }
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        visitor->files[stream] = channel_take_fd(link_channel(visitor->call.link));
        skip_to_backlog(visitor->files[stream]);
    }
    visitor->exit_pipe = channel_take_fd(link_channel(visitor->call.link));
    visitor->tick = (struct timer){visitor->call.loop, copy_news, visitor};
    copy_news(visitor);
    return message->type == MSG_FOLLOW;
}

/* The head hangs up before it writes its last lines. */
static void finish_following(struct visitor *visitor)
{
    visitor->call.over = false;
    visitor->call.result = (struct error){0};
    while (read(visitor->exit_pipe, &(char){0}, 1) < 0 && errno == EINTR)
        continue;
    copy_news(visitor);
}

int visitor_ask(const struct options *options, const char *key)
{
    struct visitor visitor = {{.on_message = on_message}, {-1, -1, -1}, -1};
    struct call *call = &visitor.call;
    const enum visit status = options->json ? VISIT_STATUS_AS_JSON : VISIT_STATUS;
    int visit = (int)(options->status ? status : options->stacks ? VISIT_STACKS : VISIT_FOLLOW);
    AUTO_WIRE struct wire body = {0};
    wire_int(&body, &visit);
    if (callback_file_read(&call->file, key, &call->result) == 0 &&
        call_connect(call, call->file.socket) == 0)
        call_ask(call, MSG_VISIT, &body);
    const bool was_left = call->result.status == STATUS_LAUNCHER && !call->result.text[0];
    if (was_left && visitor.tick.running)
        finish_following(&visitor);
    else if (was_left)
        error_set(&call->result, "the job has ended; see its output");
    const struct error result = call->result;
    timer_stop(&visitor.tick);
    fd_close(&visitor.files[STDOUT_FILENO]);
    fd_close(&visitor.files[STDERR_FILENO]);
    fd_close(&visitor.exit_pipe);
    call_release(call);
    return say_error(&result);
}
