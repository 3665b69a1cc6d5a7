/* Filling in a struct error. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 3, 0))) static void fill(struct error *error, int status,
                                                       const char *format, va_list arguments)
{
    struct error fresh = {.status = status};
    (void)vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    *error = fresh;
}

int error_set(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fill(error, STATUS_LAUNCHER, format, arguments);
    va_end(arguments);
    return -1;
}

int error_set_status(struct error *error, int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fill(error, status, format, arguments);
    va_end(arguments);
    return -1;
}
