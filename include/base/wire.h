/* Typed fields in a run of bytes: how launchers talk to each other.
 *
 * As with XDR, one function describes a type for both directions:
 *
 *     void point_wire(struct wire *wire, struct point *point)
 *     {
 *         wire_int(wire, &point->x);
 *         wire_string(wire, &point->name);
 *     }
 *
 * Writing only reads the fields. Reading fills fields that start zeroed, and allocates what their
 * owner later frees. Bad input sets `failed` and yields zeroes from then on, so a reader checks
 * once, with wire_done(), and what it has read is always safe to release.
 *
 * The format is not JSON because arguments, variables and output are bytes, not UTF-8. */
#ifndef BASE_WIRE_H
#define BASE_WIRE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/strbuf.h"
#include "base/strvec.h"

#define AUTO_WIRE __attribute__((cleanup(wire_release)))

/* Start it as {0} to write, or with wire_reader(). */
struct wire {
    bool reading;
    bool failed;
    struct strbuf written;
    const unsigned char *next;
    size_t left;
};

/* Borrows `data`, and needs no release. */
struct wire wire_reader(const void *data, size_t length);

/* True if all of the input was read and it was well formed. */
bool wire_done(const struct wire *wire);

void wire_release(struct wire *wire);

void wire_int(struct wire *wire, int *value);
void wire_range(struct wire *wire, int *value, int min, int max); /* fails outside the range */
void wire_u64(struct wire *wire, uint64_t *value);
void wire_bool(struct wire *wire, bool *value);
void wire_string(struct wire *wire, char **text);          /* never NULL once read */
void wire_optional_string(struct wire *wire, char **text); /* NULL stays NULL */
void wire_strvec(struct wire *wire, struct strvec *vector);
void wire_strbuf(struct wire *wire, struct strbuf *buffer);
void wire_bytes(struct wire *wire, void *data, size_t length); /* of a length that both know */
void wire_error(struct wire *wire, struct error *error);

/* The length of an array. Returns `items`, or when reading a new zeroed array, whose elements the
 * caller goes on to describe. */
void *wire_array(struct wire *wire, void *items, size_t *count, size_t item_size);

/* An enum whose values run from 0 to `last`. */
#define WIRE_ENUM(wire, field, last)                                                               \
    do {                                                                                           \
        int number_ = (int)*(field);                                                               \
        wire_range(wire, &number_, 0, last);                                                       \
        if ((wire)->reading)                                                                       \
            *(field) = (__typeof__(*(field)))number_;                                              \
    } while (0)

#endif
