/* How the library reports failure: a call returns -1 (or NULL) and fills an error that the caller
 * owns. The text reads "what failed; what to do", with no capital and no full stop. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* The launcher's own exit statuses. */
enum status {
    STATUS_USAGE = 2,
    STATUS_TIME_LIMIT = 124,
    STATUS_LAUNCHER = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL = 128, /* plus the signal's number */
};

/* Needs no clean-up. A status of 0 means that nothing has failed. */
struct error {
    int status;
    char text[2048];
};

/* Each returns -1, so that `return error_set(...)` ends a failing function. The arguments may
 * include error->text itself. error_set() gives STATUS_LAUNCHER. */
int error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2);
int error_set_status(struct error *error, int status, const char *format, ...) PRINTF_LIKE(3);

#endif
