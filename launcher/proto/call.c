/* The calling side of a callback. */
#include "proto/call.h"

#include "base/env.h"
#include "net/dial.h"

static bool on_answer(void *data, const struct message *reply)
{
    struct call *call = data;
    wire_error(reply->body, &call->result);
    call->over = wire_done(reply->body);
    return call->over;
}

static bool on_message(void *data, const struct message *message)
{
    struct call *call = data;
    return call->on_message && call->on_message(call, message);
}

/* It adds no text, since whatever ended the launcher has a message of its own. */
static void on_closed(void *data, const char *why)
{
    struct call *call = data;
    (void)why;
    call->over = true;
    call->result.status = STATUS_LAUNCHER;
}

int call_open(struct call *call, const struct strvec *env, const char *variable)
{
    const char *path = env_get_nonempty(env, variable);
    if (!path)
        return error_set_status(&call->result, STATUS_USAGE, "this mode is for htmpirun's own use");
    return callback_file_read(&call->file, path, &call->result);
}

int call_connect(struct call *call, const char *socket)
{
    static const struct link_handler handler = {on_message, on_closed};
    call->loop = loop_create(NULL, &call->result);
    struct channel *channel =
        call->loop ? dial_local(call->loop, socket, &call->file.secret, &call->result) : NULL;
    if (!channel)
        return -1;
    call->link = link_create(channel, 0, &handler, call);
    return 0;
}

void call_ask(struct call *call, int type, const struct wire *body)
{
    link_ask(call->link, type, call->file.step, body, on_answer, call);
    while (!call->over)
        loop_step(call->loop, NEVER);
}

void call_release(struct call *call)
{
    link_destroy(call->link);
    loop_destroy(call->loop);
    callback_file_release(&call->file);
}
