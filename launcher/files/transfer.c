/* Small files share a message, and holes are not sent. */
#include "files/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

enum { MESSAGE_BYTES = 60 << 10 };

struct sender {
    struct stream *stream;
    struct wire message;
    uint64_t *bytes;
};

struct piece {
    int index;
    uint64_t offset;
    int length; /* of the bytes that follow */
};

static void piece_wire(struct wire *wire, struct piece *piece)
{
    wire_range(wire, &piece->index, 0, INT_MAX);
    wire_u64(wire, &piece->offset);
    wire_range(wire, &piece->length, 0, MESSAGE_BYTES);
}

static int nonsense(struct error *error)
{
    return error_set(error, "another launcher sent files in a form that makes no sense; install "
                            "one version on all hosts");
}

/* Sends what has gathered, if that is `least` bytes or more. */
static int flush(struct sender *sender, int type, size_t least, struct error *error)
{
    if (sender->message.written.length < least)
        return 0;
    const int result = stream_send(sender->stream, type, &sender->message, error);
    sender->message.written.length = 0;
    return result;
}

static int finish(struct sender *sender, int type, struct error *error)
{
    return flush(sender, type, 1, error) < 0
               ? -1
               : stream_send(sender->stream, TRANSFER_END, NULL, error);
}

static int cannot_read(const char *path, struct error *error)
{
    return error_set(error, "cannot read %s: %s; let its owner read it, or keep it in TMPDIR", path,
                     strerror(errno));
}

/* Also one that its owner has made unreadable. */
static int open_file(int parent, const char *name)
{
    enum { FLAGS = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC };
    struct stat status;
    int fd = openat(parent, name, FLAGS);
    if (fd < 0 && errno == EACCES && fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        fchmodat(parent, name, status.st_mode | S_IRUSR, 0) == 0 &&
        (fd = openat(parent, name, FLAGS)) >= 0)
        (void)fchmod(fd, status.st_mode);
    return fd;
}

/* The size is that at the start. If the file is still growing, the next scan finds that. */
static int send_file(struct sender *sender, int index, const char *path, struct error *error)
{
    const char *name = NULL;
    AUTO_CLOSE int parent = folder_open_parent(path, false, &name);
    AUTO_CLOSE int fd = parent < 0 ? -1 : open_file(parent, name);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? 0 : cannot_read(path, error);
    if (!S_ISREG(status.st_mode))
        return 0;
    const bool has_holes = status.st_blocks * S_BLKSIZE < status.st_size;
    for (off_t at = 0, end = has_holes ? 0 : status.st_size; at < status.st_size;) {
        if (at == end &&
            ((at = lseek(fd, end, SEEK_DATA)) < 0 || (end = lseek(fd, at, SEEK_HOLE)) < 0)) {
            if (errno != ENXIO)
                return cannot_read(path, error);
            break;
        }
        char block[MESSAGE_BYTES];
        const ssize_t count = pread(fd, block, (size_t)MIN(end - at, MESSAGE_BYTES), at);
        if (count < 0)
            return cannot_read(path, error);
        if (count == 0)
            break;
        piece_wire(&sender->message, &(struct piece){index, (uint64_t)at, (int)count});
        wire_bytes(&sender->message, block, (size_t)count);
        at += count;
        *sender->bytes += (uint64_t)count;
        if (flush(sender, TRANSFER_PIECES, MESSAGE_BYTES, error) < 0)
            return -1;
    }
    piece_wire(&sender->message, &(struct piece){index, (uint64_t)status.st_size});
    return flush(sender, TRANSFER_PIECES, MESSAGE_BYTES, error);
}

static int send_all(struct sender *sender, const struct manifest *list, struct error *error)
{
    for (size_t i = 0; i < list->count; i++) {
        entry_wire(&sender->message, &list->items[i]);
        if (flush(sender, TRANSFER_ENTRIES, MESSAGE_BYTES, error) < 0)
            return -1;
    }
    struct wire wanted;
    const int type = finish(sender, TRANSFER_ENTRIES, error) < 0
                         ? -1
                         : stream_receive(sender->stream, &wanted, error);
    if (type != TRANSFER_WANTED || wanted.left != list->count)
        return type < 0 ? -1 : nonsense(error);
    for (size_t i = 0; i < list->count; i++)
        if (wanted.next[i] && send_file(sender, (int)i, list->items[i].path, error) < 0)
            return -1;
    return finish(sender, TRANSFER_PIECES, error);
}

int transfer_send(struct stream *stream, const struct manifest *list, uint64_t *bytes,
                  struct error *error)
{
    struct sender sender = {stream};
    sender.bytes = bytes;
    const int result = send_all(&sender, list, error);
    wire_release(&sender.message);
    return result;
}

int transfer_receive_list(struct stream *stream, struct manifest *list, struct error *error)
{
    struct wire body;
    int type = 0;
    while ((type = stream_receive(stream, &body, error)) == TRANSFER_ENTRIES) {
        while (body.left > 0) {
            struct entry *entry = manifest_add(list, NULL);
            entry_wire(&body, entry);
            if (body.failed || (entry->type == ENTRY_LINK && !entry->target) ||
                (list->count > 1 && strcmp(entry[-1].path, entry->path) >= 0))
                return nonsense(error);
        }
    }
    list->sorted = list->count;
    return type == TRANSFER_END ? 0 : type < 0 ? -1 : nonsense(error);
}

struct receiver {
    const struct folder *folder;
    struct manifest *list;
    int index; /* of the open file */
    int fd;
    uint64_t end; /* of what was written to it */
};

static int write_piece(struct receiver *receiver, const struct piece *piece, const void *bytes)
{
    if (receiver->fd < 0) {
        AUTO_FREE char *path = folder_staged_path(receiver->folder, (size_t)piece->index);
        *receiver = (struct receiver){
            receiver->folder, receiver->list, piece->index,
            open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600)};
    }
    const off_t offset = (off_t)piece->offset;
    const bool skips = piece->offset != receiver->end;
    receiver->end = piece->offset + (uint64_t)piece->length;
    if (receiver->fd < 0)
        return -1;
    if (piece->length > 0)
        return skips && lseek(receiver->fd, offset, SEEK_SET) < 0
                   ? -1
                   : fd_write_all(receiver->fd, bytes, (size_t)piece->length);
    if (skips && ftruncate(receiver->fd, offset) < 0)
        return -1;
    const int result = close(receiver->fd);
    receiver->fd = -1;
    receiver->list->items[piece->index].is_staged = result == 0;
    return result;
}

static int receive_pieces(struct receiver *receiver, struct wire *body, uint64_t *bytes,
                          struct error *error)
{
    while (body->left > 0) {
        struct piece piece = {0};
        piece_wire(body, &piece);
        if (body->failed || (size_t)piece.length > body->left ||
            (size_t)piece.index >= receiver->list->count ||
            !receiver->list->items[piece.index].is_wanted ||
            (receiver->fd >= 0 && piece.index != receiver->index))
            return nonsense(error);
        if (write_piece(receiver, &piece, body->next) < 0)
            return error_set(
                error, "cannot store %s: %s; raise request_disk, or keep scratch files in TMPDIR",
                receiver->list->items[piece.index].path, strerror(errno));
        *body = wire_reader(body->next + piece.length, body->left - (size_t)piece.length);
        *bytes += (uint64_t)piece.length;
    }
    return 0;
}

int transfer_receive_contents(struct stream *stream, const struct folder *folder,
                              struct manifest *list, uint64_t *bytes, struct error *error)
{
    AUTO_WIRE struct wire wanted = {0};
    for (size_t i = 0; i < list->count; i++)
        strbuf_addc(&wanted.written, (char)list->items[i].is_wanted);
    struct receiver receiver = {folder, list, .fd = -1};
    struct wire body;
    int type = stream_send(stream, TRANSFER_WANTED, &wanted, error) < 0 ? -1 : TRANSFER_PIECES;
    while (type == TRANSFER_PIECES &&
           (type = stream_receive(stream, &body, error)) == TRANSFER_PIECES)
        if (receive_pieces(&receiver, &body, bytes, error) < 0)
            type = -1;
    if (type == TRANSFER_END && receiver.fd < 0)
        return 0;
    fd_close(&receiver.fd);
    for (size_t i = 0; i < list->count; i++) {
        AUTO_FREE char *path = list->items[i].is_wanted ? folder_staged_path(folder, i) : NULL;
        if (path)
            unlink(path);
    }
    return type < 0 ? -1 : nonsense(error);
}
