/* Contents go in pieces, without their holes. They are not sent if the receiver has a file of that
 * size with the same digest, so a change of time moves none. */
#include "files/copy/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

enum { PIECE_BYTES = 256 << 10 };

/* All of a message but its bytes. Only the last is no ARRIVAL_PIECE, and its bytes end the file. */
struct piece {
    enum arrival arrival;
    uint64_t offset;
};

static void piece_wire(struct wire *wire, struct piece *piece)
{
    WIRE_ENUM(wire, &piece->arrival, ARRIVAL_PIECE);
    wire_u64(wire, &piece->offset);
}

struct asking {
    enum want want;
    bool has_digest;
    struct digest digest;
};

static void asking_wire(struct wire *wire, struct asking *asking)
{
    WIRE_ENUM(wire, &asking->want, WANT_COMPARISON);
    wire_bool(wire, &asking->has_digest);
    if (asking->has_digest)
        wire_bytes(wire, &asking->digest, sizeof asking->digest);
}

int transfer_say(struct transfer *transfer, const struct wire *message)
{
    return stream_send(transfer->stream, strbuf_text(&message->written), message->written.length,
                       &transfer->error);
}

int transfer_hear(struct transfer *transfer, struct wire *message)
{
    void *data = NULL;
    if (!stream_has_input(transfer->stream))
        folder_await(transfer->folder, stream_socket(transfer->stream));
    const ssize_t length = stream_receive(transfer->stream, &data, &transfer->error);
    *message = wire_reader(data, (size_t)MAX(length, 0));
    return length < 0 ? -1 : 0;
}

int transfer_check(struct transfer *transfer, const struct wire *message)
{
    return wire_done(message) ? 0
                              : error_set_status(&transfer->error, STATUS_BROKEN,
                                                 "it sent a message that makes no sense");
}

int transfer_ask(struct transfer *transfer, const struct manifest *list)
{
    struct folder *folder = transfer->folder;
    AUTO_WIRE struct wire message = {0};
    FOR_EACH_PATH (change, list) {
        const struct entry *own =
            change->want ? manifest_find(&folder->manifest, change->path) : NULL;
        struct asking asking = {change->want};
        if (own && own->type == ENTRY_FILE && own->size == change->size) {
            const int fd = folder_open_file(folder, own->path);
            asking.has_digest = digest_compute(&asking.digest, folder->secret, fd, UINT64_MAX) == 0;
            folder_close_file(folder, own->path, fd);
        }
        asking_wire(&message, &asking);
    }
    return transfer_say(transfer, &message);
}

static void count_bytes(const struct transfer *transfer, size_t count)
{
    if (transfer->bytes)
        *transfer->bytes += count;
}

static int send_piece(struct transfer *transfer, struct piece piece, const void *bytes,
                      size_t length)
{
    AUTO_WIRE struct wire message = {0};
    piece_wire(&message, &piece);
    strbuf_add(&message.written, bytes, length);
    count_bytes(transfer, length);
    return transfer_say(transfer, &message);
}

static int send_verdict(struct transfer *transfer, enum arrival arrival)
{
    return send_piece(transfer, (struct piece){arrival}, "", 0);
}

static int give_up(struct transfer *transfer, const char *path)
{
    if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
        folder_note_trouble(transfer->folder,
                            "cannot read %s: %s; let its owner read it, or keep it in TMPDIR", path,
                            strerror(errno));
    return send_verdict(transfer, ARRIVAL_MISSED);
}

/* The size is that at the start. If the file is still growing, the next scan finds that. */
static int send_contents(struct transfer *transfer, const char *path, int fd)
{
    static char block[PIECE_BYTES];
    struct stat status;
    if (fstat(fd, &status) < 0)
        return give_up(transfer, path);
    const off_t size = status.st_size;
    for (off_t at = 0, end = status.st_blocks * S_BLKSIZE < size ? 0 : size;;) {
        if (transfer->is_called_off && *transfer->is_called_off)
            return send_verdict(transfer, ARRIVAL_MISSED);
        if (at == end && at < size && (at = lseek(fd, end, SEEK_DATA)) >= 0)
            end = lseek(fd, at, SEEK_HOLE);
        if ((at < 0 || end < 0) && errno != ENXIO)
            return give_up(transfer, path);
        if (at < 0 || end < 0)
            at = end = size;
        const ssize_t count = pread(fd, block, (size_t)MIN(end - at, PIECE_BYTES), at);
        if (count < 0)
            return give_up(transfer, path);
        const bool is_last = count == 0 || at + count >= size;
        if (send_piece(transfer,
                       (struct piece){is_last ? ARRIVAL_WHOLE : ARRIVAL_PIECE, (uint64_t)at}, block,
                       (size_t)count) < 0)
            return -1;
        if (is_last)
            return 0;
        at += count;
    }
}

static int serve_file(struct transfer *transfer, const char *path, const struct asking *asking)
{
    struct folder *folder = transfer->folder;
    struct entry *own = manifest_find(&folder->manifest, path);
    struct digest digest;
    const int fd = folder_open_file(folder, path);
    if (fd < 0)
        return give_up(transfer, path);
    own->was_sent_open = folder_is_written(fd);
    const bool is_same = asking->has_digest &&
                         digest_compute(&digest, folder->secret, fd, UINT64_MAX) == 0 &&
                         digest_equals(&digest, &asking->digest);
    const int result = is_same || asking->want == WANT_COMPARISON
                           ? send_verdict(transfer, is_same ? ARRIVAL_SAME : ARRIVAL_MISSED)
                           : send_contents(transfer, path, fd);
    folder_close_file(folder, path, fd);
    return result;
}

int transfer_serve(struct transfer *transfer, const struct manifest *list)
{
    struct wire message;
    int result = transfer_hear(transfer, &message);
    FOR_EACH_PATH (entry, list) {
        struct asking asking = {0};
        asking_wire(&message, &asking);
        if (result == 0 && asking.want)
            result = serve_file(transfer, entry->path, &asking);
    }
    folder_settle(transfer->folder);
    return result < 0 ? -1 : transfer_check(transfer, &message);
}

/* Where the file system has no files without a name, it has a passing one. */
static int open_part(struct folder *folder, struct part *part)
{
    const char *name = NULL;
    AUTO_CLOSE int top = folder_open_parent(folder, "", true, &name);
    part->fd = open(".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (part->fd >= 0) {
        part->path = xformat("/proc/self/fd/%d", part->fd);
    } else if (errno == EOPNOTSUPP) {
        part->path = random_name(".htmpirun-");
        part->fd = open(part->path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    }
    return part->fd;
}

static int store_piece(struct folder *folder, struct part *part, struct piece piece,
                       const struct wire *bytes)
{
    if ((part->fd < 0 && open_part(folder, part) < 0) ||
        (piece.offset > 0 && lseek(part->fd, (off_t)piece.offset, SEEK_SET) < 0))
        return -1;
    return bytes->left > 0 ? fd_write_all(part->fd, bytes->next, bytes->left)
                           : ftruncate(part->fd, (off_t)piece.offset);
}

/* After a failure the rest is still read, since other files follow it. */
int transfer_receive(struct transfer *transfer, const struct entry *change, struct part *part)
{
    bool has_failed = false;
    for (*part = (struct part){ARRIVAL_PIECE, -1}; part->arrival == ARRIVAL_PIECE;) {
        struct wire message;
        struct piece piece = {0};
        if (transfer_hear(transfer, &message) < 0)
            return -1;
        piece_wire(&message, &piece);
        if (message.failed)
            return transfer_check(transfer, &message);
        part->arrival = piece.arrival;
        count_bytes(transfer, message.left);
        if (!has_failed && piece.arrival >= ARRIVAL_WHOLE &&
            (has_failed = store_piece(transfer->folder, part, piece, &message) < 0))
            folder_note_trouble(transfer->folder,
                                "cannot store %s: %s; raise request_disk, or keep scratch files in "
                                "TMPDIR",
                                change->path, strerror(errno));
    }
    part->arrival = has_failed ? ARRIVAL_MISSED : part->arrival;
    return 0;
}

void part_release(struct part *part)
{
    if (part->path && part->path[0] != '/')
        (void)unlink(part->path);
    if (part->path)
        fd_close(&part->fd);
    free(part->path);
}
