/* Turns messages into bytes that only a holder of the job's secret can make or read, and back.
 * It does no I/O.
 *
 * Each side opens with a greeting that holds a random nonce. The secret and both nonces give one
 * key for each direction, so nothing recorded earlier or sent back is accepted. All that follows
 * is a libsodium secretstream, whose first message is empty and serves as the proof. */
#ifndef NET_SEAL_H
#define NET_SEAL_H

#include <sodium.h>
#include <stdbool.h>

#include "base/strbuf.h"

/* Of the messages that launchers exchange; two that differ in it refuse each other. A unit test
 * fails if a message's format changes while this does not. */
enum { PROTOCOL_VERSION = 14 };

struct secret {
    unsigned char bytes[crypto_generichash_KEYBYTES];
};

void secret_generate(struct secret *secret);

/* `prefix` followed by 16 random hexadecimal digits. The caller frees it. */
char *random_name(const char *prefix);

enum side { SIDE_CALLER, SIDE_LISTENER };

enum seal_result {
    SEAL_MORE,    /* the input holds nothing whole yet */
    SEAL_PROVEN,  /* the peer knows the secret; this comes once, before any message */
    SEAL_MESSAGE, /* see `message` */
    SEAL_BROKEN,  /* for good; see `fault` */
};

enum { SEAL_NONCE_BYTES = 32 };

/* The owner sends what gathers in `output`, and appends what it receives to `input`. */
struct seal {
    struct strbuf input;
    struct strbuf output;
    struct strbuf message;
    const char *fault;

    enum { SEAL_AWAITS_GREETING, SEAL_AWAITS_PROOF, SEAL_OPEN } stage;
    enum side side;
    struct secret secret;
    unsigned char nonces[2][SEAL_NONCE_BYTES]; /* by side */
    crypto_secretstream_xchacha20poly1305_state sending;
    crypto_secretstream_xchacha20poly1305_state receiving;
};

void seal_init(struct seal *seal, enum side side, const struct secret *secret);
void seal_release(struct seal *seal);

/* Takes the next thing off `input`. */
enum seal_result seal_read(struct seal *seal);

/* Only after SEAL_PROVEN: up to 64 bytes of keys for another use, in one direction. */
void seal_derive(const struct seal *seal, bool for_sending, void *keys, size_t length);

/* Only after SEAL_PROVEN. */
void seal_write(struct seal *seal, const struct strbuf *message);

#endif
