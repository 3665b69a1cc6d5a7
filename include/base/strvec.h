/* A growable vector of strings that it owns. Start it as {0}. */
#ifndef BASE_STRVEC_H
#define BASE_STRVEC_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define AUTO_STRVEC __attribute__((cleanup(strvec_release)))

struct strvec {
    char **items; /* ends with NULL, as exec wants; is NULL itself until something is pushed */
    size_t count;
    size_t capacity;
};

void strvec_push(struct strvec *vector, const char *text);
void strvec_pushf(struct strvec *vector, const char *format, ...) PRINTF_LIKE(2);
void strvec_pushl(struct strvec *vector, ...) __attribute__((sentinel));
void strvec_push_owned(struct strvec *vector, char *text);
void strvec_push_unique(struct strvec *vector, const char *text);
void strvec_push_array(struct strvec *vector, char *const *texts); /* up to its NULL */
void strvec_extend(struct strvec *vector, const struct strvec *more);

/* Pushes the pieces of `text` that lie between any of the `separators`, but no empty ones. */
void strvec_split(struct strvec *vector, const char *text, const char *separators);

/* The caller frees the result. */
char *strvec_join(const struct strvec *vector, const char *separator);

bool strvec_contains(const struct strvec *vector, const char *text);
void strvec_remove(struct strvec *vector, size_t index);
void strvec_release(struct strvec *vector);

#endif
