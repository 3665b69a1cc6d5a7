/* Allocation that cannot fail, and clean-up at scope exit.
 *
 * Every size that comes from outside is bounded before it gets here, so running out of memory is
 * nothing a caller could mend: these abort. */
#ifndef BASE_ALLOC_H
#define BASE_ALLOC_H

#include <stddef.h>

#include "base/error.h"

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#define AUTO(release) __attribute__((cleanup(release)))
#define AUTO_FREE __attribute__((cleanup(cleanup_pointer)))
#define AUTO_CLOSE __attribute__((cleanup(fd_close)))

/* Returns `pointer`, which another library has just allocated, unless it is NULL. */
void *xcheck(void *pointer) __attribute__((returns_nonnull));

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *pointer, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text); /* NULL gives NULL */
char *xstrndup(const char *text, size_t length) __attribute__((returns_nonnull));
char *xformat(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

void cleanup_pointer(void *address_of_pointer);

/* Closes *fd unless it is negative, and sets it to -1. Leaves errno alone. */
void fd_close(int *fd);

#endif
