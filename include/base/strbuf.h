/* A growable run of bytes that is always followed by a NUL. Start it as {0}. */
#ifndef BASE_STRBUF_H
#define BASE_STRBUF_H

#include <stddef.h>

#include "base/error.h"

#define AUTO_STRBUF __attribute__((cleanup(strbuf_release)))

struct strbuf {
    char *data; /* NULL until something is added; see strbuf_text() */
    size_t length;
    size_t capacity;
};

void strbuf_add(struct strbuf *buffer, const void *data, size_t length);
void strbuf_adds(struct strbuf *buffer, const char *text);
void strbuf_addc(struct strbuf *buffer, char byte);
void strbuf_addf(struct strbuf *buffer, const char *format, ...) PRINTF_LIKE(2);

/* Removes the first `length` bytes. */
void strbuf_consume(struct strbuf *buffer, size_t length);

/* The contents, never NULL, valid until the next change. */
const char *strbuf_text(const struct strbuf *buffer);

/* Hands the contents to the caller to free, and leaves the buffer empty. */
char *strbuf_detach(struct strbuf *buffer);

void strbuf_release(struct strbuf *buffer);

#endif
