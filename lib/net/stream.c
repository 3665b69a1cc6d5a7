/* A message travels as records of at most 64 KiB, so that one end opens a record while the other
 * seals the next. A record is a header, an authentication tag and the encrypted bytes. Its number
 * is its nonce, so none can be replayed, dropped or moved.
 *
 * The cipher is libgcrypt's AES-OCB, which is several times as fast as any of libsodium's. With
 * those, half the time of a large read or write goes to the cipher. */
#include "net/stream.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <gcrypt.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "net/socket.h"

enum { RECORD_BYTES = 64 << 10, KEY_BYTES = 32, NONCE_BYTES = 12, TAG_BYTES = 16 };

/* A header is the record's length, with this. */
enum { IS_LAST = 1 << 24 };

struct record {
    uint32_t header;
    unsigned char tag[TAG_BYTES];
    unsigned char bytes[RECORD_BYTES];
};

enum { PREFIX_BYTES = offsetof(struct record, bytes) };

struct direction {
    gcry_cipher_hd_t cipher;
    uint64_t count;
};

struct stream {
    int fd;
    struct direction sending;
    struct direction receiving;
    struct record output;
    unsigned char input[2 * sizeof(struct record)];
    size_t input_start;
    size_t input_end;
    unsigned char *message;
    size_t capacity;
};

/* If it cannot be had, every record fails. */
static gcry_cipher_hd_t open_cipher(const struct seal *seal, bool for_sending)
{
    unsigned char key[KEY_BYTES];
    gcry_cipher_hd_t cipher = NULL;
    seal_derive(seal, for_sending, key, sizeof key);
    if (gcry_check_version(NULL) &&
        !gcry_cipher_open(&cipher, GCRY_CIPHER_AES256, GCRY_CIPHER_MODE_OCB, 0))
        (void)gcry_cipher_setkey(cipher, key, sizeof key);
    return cipher;
}

/* Returns false on failure. The record's bytes must follow in one piece. */
static bool begin_record(struct direction *direction, const void *header)
{
    const uint64_t nonce[2] = {htole64(direction->count++)};
    return direction->cipher && !gcry_cipher_setiv(direction->cipher, nonce, NONCE_BYTES) &&
           !gcry_cipher_authenticate(direction->cipher, header, sizeof(uint32_t)) &&
           !gcry_cipher_final(direction->cipher);
}

struct stream *stream_create(struct channel *channel, int seconds)
{
    struct stream *stream = xcalloc(1, sizeof *stream);
    AUTO(seal_release) struct seal seal = {0};
    stream->fd = channel_detach(channel, &seal);
    stream->sending.cipher = open_cipher(&seal, true);
    stream->receiving.cipher = open_cipher(&seal, false);
    stream->input_end = MIN(seal.input.length, sizeof stream->input);
    memcpy(stream->input, strbuf_text(&seal.input), stream->input_end);
    (void)fcntl(stream->fd, F_SETFL, 0);
    socket_tune(stream->fd, seconds);
    return stream;
}

void stream_destroy(struct stream *stream)
{
    if (!stream)
        return;
    fd_close(&stream->fd);
    gcry_cipher_close(stream->sending.cipher);
    gcry_cipher_close(stream->receiving.cipher);
    free(stream->message);
    free(stream);
}

int stream_socket(const struct stream *stream)
{
    return stream->fd;
}

bool stream_has_input(const struct stream *stream)
{
    return stream->input_start < stream->input_end;
}

static int broken(const char *why, struct error *error)
{
    return error_set_status(error, STATUS_BROKEN, "the connection broke: %s", why);
}

static int send_record(struct stream *stream, const unsigned char *data, size_t length,
                       bool is_last, struct error *error)
{
    struct record *record = &stream->output;
    gcry_cipher_hd_t cipher = stream->sending.cipher;
    record->header = htole32((uint32_t)length | (is_last ? IS_LAST : 0U));
    if (!begin_record(&stream->sending, &record->header) ||
        gcry_cipher_encrypt(cipher, record->bytes, length, data, length) ||
        gcry_cipher_gettag(cipher, record->tag, TAG_BYTES))
        return broken("libgcrypt refuses AES-OCB on this host", error);
    for (size_t sent = 0; sent < PREFIX_BYTES + length;) {
        const ssize_t count = TEMP_FAILURE_RETRY(
            send(stream->fd, (char *)record + sent, PREFIX_BYTES + length - sent, MSG_NOSIGNAL));
        if (count < 0)
            return broken(strerror(errno), error);
        sent += (size_t)count;
    }
    return 0;
}

int stream_send(struct stream *stream, const void *data, size_t length, struct error *error)
{
    const unsigned char *rest = data;
    for (; length > RECORD_BYTES; rest += RECORD_BYTES, length -= RECORD_BYTES)
        if (send_record(stream, rest, RECORD_BYTES, false, error) < 0)
            return -1;
    return send_record(stream, rest, length, true, error);
}

/* Returns the input, once that has `length` bytes. */
static const unsigned char *fill(struct stream *stream, size_t length, struct error *error)
{
    if (!stream_has_input(stream) || stream->input_start + length > sizeof stream->input) {
        stream->input_end -= stream->input_start;
        memmove(stream->input, stream->input + stream->input_start, stream->input_end);
        stream->input_start = 0;
    }
    while (stream->input_end - stream->input_start < length) {
        const ssize_t count = TEMP_FAILURE_RETRY(recv(stream->fd, stream->input + stream->input_end,
                                                      sizeof stream->input - stream->input_end, 0));
        if (count <= 0) {
            broken(count == 0 ? "the other end has gone" : strerror(errno), error);
            return NULL;
        }
        stream->input_end += (size_t)count;
    }
    return stream->input + stream->input_start;
}

/* Adds a record to the message's *total bytes. Returns its header, or -1. */
static long receive_record(struct stream *stream, size_t *total, struct error *error)
{
    uint32_t header = 0;
    const unsigned char *record = fill(stream, PREFIX_BYTES, error);
    if (!record)
        return -1;
    memcpy(&header, record, sizeof header);
    header = le32toh(header);
    const size_t length = header & ~(uint32_t)IS_LAST;
    if (length > RECORD_BYTES || *total + length > INT_MAX)
        return broken("it sent a message that makes no sense", error);
    if (!(record = fill(stream, PREFIX_BYTES + length, error)))
        return -1;
    if (*total + length >= stream->capacity)
        stream->message =
            xreallocarray(stream->message, stream->capacity = 2 * (*total + length) + 1, 1);
    gcry_cipher_hd_t cipher = stream->receiving.cipher;
    if (!begin_record(&stream->receiving, record) ||
        gcry_cipher_decrypt(cipher, stream->message + *total, length, record + PREFIX_BYTES,
                            length) ||
        gcry_cipher_checktag(cipher, record + sizeof header, TAG_BYTES))
        return broken("a message was changed on its way", error);
    stream->input_start += PREFIX_BYTES + length;
    *total += length;
    return header;
}

ssize_t stream_receive(struct stream *stream, void **data, struct error *error)
{
    size_t total = 0;
    for (long header = 0; !(header & IS_LAST);)
        if ((header = receive_record(stream, &total, error)) < 0)
            return -1;
    *data = stream->message;
    return (ssize_t)total;
}
