/* A follower reads the job's output files itself, so it can hold up nobody. */
#include "head/visitors.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "cli/visitor.h"
#include "proto/callback_file.h"

enum { PIECE_BYTES = 1 << 20 };

struct visitor {
    struct visitors *all;
    struct link *link;
    struct message request;
    LIST_ENTRY(visitor) siblings;
};

struct visitors {
    struct job_watch *watch;
    int exit_pipe[2]; /* from the first follower on */
    LIST_HEAD(, visitor) list;
};

static void remove_visitor(void *data, const char *why)
{
    struct visitor *visitor = data;
    (void)why;
    job_watch_forget(visitor->all->watch, visitor);
    link_destroy(visitor->link);
    LIST_REMOVE(visitor, siblings);
    free(visitor);
}

static void print(void *data, const struct strbuf *text)
{
    const struct visitor *visitor = data;
    for (size_t at = 0; at < text->length; at += PIECE_BYTES) {
        AUTO_WIRE struct wire body = {0};
        wire_strbuf(&body, &(struct strbuf){text->data + at, MIN(text->length - at, PIECE_BYTES)});
        link_send(visitor->link, MSG_PRINT, WHOLE_JOB, &body);
    }
    link_reply_error(visitor->link, &visitor->request, &(struct error){0});
}

static int open_output(int stream)
{
    AUTO_FREE char *path = xformat("/proc/self/fd/%d", stream);
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC)
                                                               : -1;
}

/* The head writes its last lines after it has hung up. So a follower also gets a pipe that ends
 * with this process, which never closes it. */
static bool has_exit_pipe(struct visitors *visitors)
{
    return visitors->exit_pipe[0] >= 0 || pipe2(visitors->exit_pipe, O_CLOEXEC) == 0;
}

static void let_follow(const struct visitor *visitor)
{
    const bool has_one_file = file_is_same("/proc/self/fd/1", "/proc/self/fd/2");
    AUTO_CLOSE int out = open_output(STDOUT_FILENO);
    AUTO_CLOSE int err = has_one_file ? -1 : open_output(STDERR_FILENO);
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    struct error error;
    error_set(&error, "the job's standard output goes to no file on its node; if it has "
                      "stream_output, follow its output file with tail -f");
    if (out < 0) {
        link_reply_error(visitor->link, &visitor->request, &error);
        return;
    }
    channel_pass_fd(link_channel(visitor->link), out);
    channel_pass_fd(link_channel(visitor->link), err < 0 ? nothing : err);
    channel_pass_fd(link_channel(visitor->link),
                    has_exit_pipe(visitor->all) ? visitor->all->exit_pipe[0] : nothing);
    link_send(visitor->link, MSG_FOLLOW, WHOLE_JOB, NULL);
}

bool visitors_greet(struct visitors *visitors, struct channel *channel,
                    const struct message *message)
{
    static const struct link_handler handler = {.closed = remove_visitor};
    enum visit visit = VISIT_STATUS;
    struct error error;
    error_set(&error, "the job's nodes are not ready yet; try again in a while");
    if (message->type == MSG_VISIT)
        WIRE_ENUM(message->body, &visit, VISIT_FOLLOW);
    if (message->type == MSG_VISIT && !wire_done(message->body))
        return false;
    struct visitor *visitor = xcalloc(1, sizeof *visitor);
    *visitor = (struct visitor){visitors, link_create(channel, 0, &handler, visitor), *message};
    LIST_INSERT_HEAD(&visitors->list, visitor, siblings);
    if (message->type != MSG_VISIT)
        link_reply_error(visitor->link, message, &error);
    else if (visit == VISIT_FOLLOW)
        let_follow(visitor);
    else
        job_watch_ask(visitors->watch, visit, print, visitor);
    return true;
}

/* The link is relative. Followed through /proc/PID/root, it then leads to what this process sees at
 * that path; in containers, every job's sandbox has the same path. */
static int link_origin(const char *folder, const char *origin)
{
    AUTO_FREE char *from = realpath(folder, NULL);
    AUTO_FREE char *to = realpath(origin, NULL);
    AUTO_FREE char *link = xformat("%s/" VISITORS_ORIGIN, folder);
    AUTO_STRBUF struct strbuf target = {0};
    if (!from || !to)
        return -1;
    for (const char *at = from; *at; at++)
        strbuf_adds(&target, *at == '/' ? "../" : "");
    strbuf_adds(&target, to + 1);
    return symlink(target.data, link);
}

/* Without the three files there are just no visitors. A launcher that runs as a rank, or in such a
 * session itself, is not the job that they are looking for. */
struct visitors *visitors_create(const struct local *local, const struct invitation *invitation,
                                 struct job_watch *watch)
{
    struct visitors *visitors = xcalloc(1, sizeof *visitors);
    AUTO_FREE char *key = xformat("%s/" VISITORS_KEY, local->workspace.folder);
    AUTO_FREE char *link = xformat("%s/" VISITORS_PROGRAM, local->workspace.folder);
    AUTO_STRVEC struct strvec env = {0};
    *visitors = (struct visitors){watch, {-1, -1}};
    strvec_push_array(&env, environ);
    struct callback_file file = {
        invitation->secret, invitation->socket, WHOLE_JOB, local->identity.directory, env,
        local->limits};
    /* A sandbox may have been recovered in local->env, and TMPDIR replaced. */
    const char *origin = visitor_find_origin(job_env_sandbox(&local->env) ? &local->env : &env);
    const struct workspace *workspace = &local->workspace;
    if (!env_get(&env, "HTMPI_RANK") && !job_env_is_ssh_session(&env) &&
        callback_file_write(&file, key, &(struct error){0}) == 0 &&
        (symlink(workspace->self_file ? workspace->self_file : workspace->self, link) < 0 ||
         link_origin(workspace->folder, origin) < 0))
        unlink(key);
    return visitors;
}

void visitors_destroy(struct visitors *visitors)
{
    for (struct visitor *next = visitors ? LIST_FIRST(&visitors->list) : NULL, *last;
         (last = next);) {
        next = LIST_NEXT(last, siblings);
        remove_visitor(last, NULL);
    }
    free(visitors);
}
