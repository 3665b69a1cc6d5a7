/* Requests, replies, and reminding the server of inodes. */
#include "files/live/lane.h"

#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "files/live/known.h"

void lane_send(const struct lane *lane, const struct fuse_in_header *request)
{
    struct error error;
    if (stream_send(lane->stream, request, request->len, &error) < 0)
        lane->broken(&error);
}

static struct fuse_out_header *receive(const struct lane *lane)
{
    struct error error = {STATUS_BROKEN, "it sent a message that makes no sense"};
    void *reply = NULL;
    const ssize_t length = stream_receive(lane->stream, &reply, &error);
    if (length < (ssize_t)sizeof(struct fuse_out_header) ||
        ((const struct fuse_out_header *)reply)->len != length)
        lane->broken(&error);
    return reply;
}

struct fuse_out_header *lane_look_up(const struct lane *lane, uint64_t parent, const char *name)
{
    struct {
        struct fuse_in_header header;
        char name[PATH_MAX];
    } request = {{(uint32_t)(sizeof request.header + strlen(name) + 1), FUSE_LOOKUP, 0, parent}};
    memcpy(request.name, name, strlen(name));
    lane_send(lane, &request.header);
    return receive(lane);
}

/* Looks up each name on the way to it. */
static void remind(const struct lane *lane, uint64_t id)
{
    AUTO_FREE char *path = known_path(id);
    uint64_t parent = FUSE_ROOT_ID;
    for (char *rest = path ? path + 1 : NULL, *name; (name = strsep(&rest, "/"));) {
        if (!*name)
            continue;
        struct fuse_out_header *reply = lane_look_up(lane, parent, name);
        if (reply->error)
            return;
        parent = ((const struct lookup_out *)REPLY_BODY(reply))->entry.nodeid;
    }
}

/* If the name now leads elsewhere, ESTALE has the kernel walk the caller's path again. */
struct fuse_out_header *lane_receive(const struct lane *lane, const struct fuse_in_header *request)
{
    struct fuse_out_header *reply = receive(lane);
    if (reply->error != -EFORGOTTEN)
        return reply;
    remind(lane, request->nodeid);
    if (request->opcode == FUSE_LINK || request->opcode == FUSE_RENAME ||
        request->opcode == FUSE_RENAME2)
        remind(lane, *(const uint64_t *)(request + 1));
    lane_send(lane, request);
    reply = receive(lane);
    if (reply->error == -EFORGOTTEN)
        reply->error = -ESTALE;
    return reply;
}

struct fuse_out_header *lane_call(const struct lane *lane, const struct fuse_in_header *request)
{
    lane_send(lane, request);
    return lane_receive(lane, request);
}

int lane_ask(const struct lane *lane, const struct fuse_in_header *request, void *out, size_t size)
{
    struct fuse_out_header *reply = lane_call(lane, request);
    if (!reply->error && reply->len < sizeof *reply + size)
        return EIO;
    if (!reply->error)
        memcpy(out, REPLY_BODY(reply), size);
    return -reply->error;
}
