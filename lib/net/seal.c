/* The greeting, the keys and the framing of a sealed stream, on libsodium. */
#include "net/seal.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/limits.h"

static const char MAGIC[] = {'h', 't', 'm', 'p', 'i', 'r', 'n', PROTOCOL_VERSION};

enum {
    HEADER_BYTES = crypto_secretstream_xchacha20poly1305_HEADERBYTES,
    KEY_BYTES = crypto_secretstream_xchacha20poly1305_KEYBYTES,
    OVERHEAD_BYTES = crypto_secretstream_xchacha20poly1305_ABYTES,
    LENGTH_BYTES = sizeof(uint32_t),
};

static void start_sodium(void)
{
    if (sodium_init() < 0)
        abort();
}

void secret_generate(struct secret *secret)
{
    start_sodium();
    crypto_generichash_keygen(secret->bytes);
}

char *random_name(const char *prefix)
{
    start_sodium();
    return xformat("%s%08x%08x", prefix, randombytes_random(), randombytes_random());
}

void seal_init(struct seal *seal, enum side side, const struct secret *secret)
{
    start_sodium();
    *seal = (struct seal){.side = side, .secret = *secret};
    randombytes_buf(seal->nonces[side], SEAL_NONCE_BYTES);
    strbuf_add(&seal->output, MAGIC, sizeof MAGIC);
    strbuf_add(&seal->output, seal->nonces[side], SEAL_NONCE_BYTES);
}

void seal_release(struct seal *seal)
{
    strbuf_release(&seal->input);
    strbuf_release(&seal->output);
    strbuf_release(&seal->message);
    sodium_memzero(seal, sizeof *seal);
}

static enum side peer_side(const struct seal *seal)
{
    return seal->side == SIDE_CALLER ? SIDE_LISTENER : SIDE_CALLER;
}

static void derive_key(const struct seal *seal, enum side sender, unsigned char key[KEY_BYTES])
{
    unsigned char keys[2][KEY_BYTES];
    crypto_generichash((unsigned char *)keys, sizeof keys, (const unsigned char *)seal->nonces,
                       sizeof seal->nonces, seal->secret.bytes, sizeof seal->secret.bytes);
    memcpy(key, keys[sender], KEY_BYTES);
}

void seal_derive(const struct seal *seal, bool for_sending, void *keys, size_t length)
{
    unsigned char input[sizeof seal->nonces + 1];
    memcpy(input, seal->nonces, sizeof seal->nonces);
    input[sizeof seal->nonces] = (unsigned char)(for_sending ? seal->side : peer_side(seal));
    crypto_generichash(keys, length, input, sizeof input, seal->secret.bytes,
                       sizeof seal->secret.bytes);
}

void seal_write(struct seal *seal, const struct strbuf *message)
{
    const uint32_t length = htonl((uint32_t)message->length);
    AUTO_FREE unsigned char *sealed = xcalloc(message->length + OVERHEAD_BYTES, 1);
    crypto_secretstream_xchacha20poly1305_push(
        &seal->sending, sealed, NULL, (const unsigned char *)strbuf_text(message), message->length,
        NULL, 0, crypto_secretstream_xchacha20poly1305_TAG_MESSAGE);
    strbuf_add(&seal->output, &length, sizeof length);
    strbuf_add(&seal->output, sealed, message->length + OVERHEAD_BYTES);
}

static enum seal_result broken(struct seal *seal, const char *fault)
{
    seal->fault = fault;
    return SEAL_BROKEN;
}

static enum seal_result read_message(struct seal *seal, size_t limit)
{
    uint32_t length = 0;
    if (seal->input.length < LENGTH_BYTES)
        return SEAL_MORE;
    memcpy(&length, seal->input.data, LENGTH_BYTES);
    length = ntohl(length);
    if (length > limit)
        return broken(seal, "it sent a message that is too long");
    const size_t sealed_length = (size_t)length + OVERHEAD_BYTES;
    if (seal->input.length < LENGTH_BYTES + sealed_length)
        return SEAL_MORE;

    strbuf_release(&seal->message);
    seal->message =
        (struct strbuf){.data = xcalloc(length + 1, 1), .length = length, .capacity = length + 1};
    if (crypto_secretstream_xchacha20poly1305_pull(
            &seal->receiving, (unsigned char *)seal->message.data, NULL, NULL,
            (const unsigned char *)seal->input.data + LENGTH_BYTES, sealed_length, NULL, 0) < 0)
        return broken(seal, "it does not hold this job's secret");
    strbuf_consume(&seal->input, LENGTH_BYTES + sealed_length);
    return SEAL_MESSAGE;
}

static enum seal_result read_proof(struct seal *seal)
{
    if (seal->input.length < HEADER_BYTES + LENGTH_BYTES + OVERHEAD_BYTES)
        return SEAL_MORE;
    unsigned char key[KEY_BYTES];
    derive_key(seal, peer_side(seal), key);
    crypto_secretstream_xchacha20poly1305_init_pull(&seal->receiving,
                                                    (const unsigned char *)seal->input.data, key);
    strbuf_consume(&seal->input, HEADER_BYTES);
    if (read_message(seal, 0) != SEAL_MESSAGE)
        return SEAL_BROKEN;
    seal->stage = SEAL_OPEN;
    return SEAL_PROVEN;
}

static void write_proof(struct seal *seal)
{
    unsigned char key[KEY_BYTES];
    unsigned char header[HEADER_BYTES];
    derive_key(seal, seal->side, key);
    crypto_secretstream_xchacha20poly1305_init_push(&seal->sending, header, key);
    strbuf_add(&seal->output, header, sizeof header);
    seal_write(seal, &(struct strbuf){0});
}

static enum seal_result read_greeting(struct seal *seal)
{
    if (seal->input.length < sizeof MAGIC + SEAL_NONCE_BYTES)
        return SEAL_MORE;
    if (memcmp(seal->input.data, MAGIC, sizeof MAGIC - 1) != 0)
        return broken(seal, "it is not htmpirun");
    if (memcmp(seal->input.data, MAGIC, sizeof MAGIC) != 0)
        return broken(seal, "it runs another version of htmpirun");
    memcpy(seal->nonces[peer_side(seal)], seal->input.data + sizeof MAGIC, SEAL_NONCE_BYTES);
    strbuf_consume(&seal->input, sizeof MAGIC + SEAL_NONCE_BYTES);
    write_proof(seal);
    seal->stage = SEAL_AWAITS_PROOF;
    return read_proof(seal);
}

enum seal_result seal_read(struct seal *seal)
{
    if (seal->fault)
        return SEAL_BROKEN;
    if (seal->stage == SEAL_AWAITS_GREETING)
        return read_greeting(seal);
    return seal->stage == SEAL_AWAITS_PROOF ? read_proof(seal)
                                            : read_message(seal, MAX_MESSAGE_BYTES);
}
