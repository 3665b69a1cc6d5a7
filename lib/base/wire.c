/* The encoding: integers are big-endian, and a string or an array is its length and then its items.
 */
#include "base/wire.h"

#include <arpa/inet.h>
#include <endian.h>
#include <limits.h>
#include <stdint.h>
#include <string.h>

#include "base/alloc.h"

struct wire wire_reader(const void *data, size_t length)
{
    return (struct wire){.reading = true, .next = data, .left = length};
}

bool wire_done(const struct wire *wire)
{
    return !wire->failed && wire->left == 0;
}

void wire_release(struct wire *wire)
{
    strbuf_release(&wire->written);
}

/* The next `length` bytes of input, or NULL. */
static const char *take(struct wire *wire, size_t length)
{
    wire->failed |= length > wire->left;
    if (wire->failed || length == 0)
        return NULL;
    wire->next += length;
    wire->left -= length;
    return (const char *)wire->next - length;
}

void wire_bytes(struct wire *wire, void *data, size_t length)
{
    if (!wire->reading) {
        strbuf_add(&wire->written, data, length);
        return;
    }
    const char *bytes = take(wire, length);
    if (bytes)
        memcpy(data, bytes, length);
    else
        memset(data, 0, length);
}

void wire_int(struct wire *wire, int *value)
{
    uint32_t big_endian = htonl((uint32_t)*value);
    wire_bytes(wire, &big_endian, sizeof big_endian);
    if (wire->reading)
        *value = (int)ntohl(big_endian);
}

void wire_range(struct wire *wire, int *value, int min, int max)
{
    wire_int(wire, value);
    if (wire->reading && (*value < min || *value > max)) {
        wire->failed = true;
        *value = 0;
    }
}

void wire_u64(struct wire *wire, uint64_t *value)
{
    uint64_t big_endian = htobe64(*value);
    wire_bytes(wire, &big_endian, sizeof big_endian);
    if (wire->reading)
        *value = be64toh(big_endian);
}

void wire_bool(struct wire *wire, bool *value)
{
    int number = *value;
    wire_range(wire, &number, 0, 1);
    if (wire->reading)
        *value = number;
}

/* A count of things that take a byte or more each, so it cannot exceed the input that is left. */
static size_t wire_count(struct wire *wire, size_t count)
{
    int number = (int)count;
    wire_range(wire, &number, 0, INT_MAX);
    wire->failed |= wire->reading && (size_t)number > wire->left;
    return wire->failed ? 0 : (size_t)number;
}

void wire_strbuf(struct wire *wire, struct strbuf *buffer)
{
    const size_t length = wire_count(wire, buffer->length);
    if (wire->reading)
        strbuf_add(buffer, take(wire, length), length);
    else
        strbuf_add(&wire->written, buffer->data, length);
}

void wire_string(struct wire *wire, char **text)
{
    struct strbuf bytes = {0};
    if (!wire->reading && *text)
        bytes = (struct strbuf){.data = *text, .length = strlen(*text)};
    wire_strbuf(wire, &bytes);
    if (wire->reading)
        *text = strbuf_detach(&bytes);
}

void wire_optional_string(struct wire *wire, char **text)
{
    bool present = *text != NULL;
    wire_bool(wire, &present);
    if (present)
        wire_string(wire, text);
}

void wire_strvec(struct wire *wire, struct strvec *vector)
{
    const size_t count = wire_count(wire, vector->count);
    for (size_t i = 0; i < count && !wire->failed; i++) {
        char *text = wire->reading ? NULL : vector->items[i];
        wire_string(wire, &text);
        if (wire->reading)
            strvec_push_owned(vector, text);
    }
}

void wire_error(struct wire *wire, struct error *error)
{
    char *text = error->status ? error->text : NULL;
    wire_range(wire, &error->status, 0, UINT8_MAX);
    wire_string(wire, &text);
    if (wire->reading) {
        error_set_status(error, error->status, "%s", text);
        cleanup_pointer(&text);
    }
}

void *wire_array(struct wire *wire, void *items, size_t *count, size_t item_size)
{
    const size_t length = wire_count(wire, *count);
    if (!wire->reading)
        return items;
    *count = length;
    return xcalloc(length, item_size);
}
