/* What Debian's static archives call, and a host with only glibc 2.28 lacks. `make portable` links
 * it in. The stat family is not here, since glibc 2.28 has it in libc_nonshared.a. */
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

/* A library that the launcher loads at run time must get the host's own. */
#pragma GCC visibility push(hidden)

/* glibc 2.38's headers give these names to the functions below, which then also read "0b101". */

long __isoc23_strtol(const char *text, char **end, int base)
{
    return strtol(text, end, base);
}

long long __isoc23_strtoll(const char *text, char **end, int base)
{
    return strtoll(text, end, base);
}

unsigned long __isoc23_strtoul(const char *text, char **end, int base)
{
    return strtoul(text, end, base);
}

unsigned long long __isoc23_strtoull(const char *text, char **end, int base)
{
    return strtoull(text, end, base);
}

int __isoc23_sscanf(const char *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int count = vsscanf(text, format, arguments); // NOLINT(cert-err34-c)
    va_end(arguments);
    return count;
}

int __isoc23_fscanf(FILE *stream, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int count = vfscanf(stream, format, arguments); // NOLINT(cert-err34-c)
    va_end(arguments);
    return count;
}

/* For libevent, under a static PMIx. glibc has arc4random since 2.36, and strlcpy since 2.38. */

void arc4random_buf(void *buf, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = getrandom((char *)buf + done, size - done, 0);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            abort();
    }
}

uint32_t arc4random(void)
{
    uint32_t value;
    arc4random_buf(&value, sizeof value);
    return value;
}

size_t strlcpy(char *target, const char *source, size_t size)
{
    (void)snprintf(target, size, "%s", source);
    return strlen(source);
}

/* For libgpg-error, under libgcrypt. It is new in glibc 2.32, and 0 is always safe. */

char __libc_single_threaded; // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* hwloc asks libudev only for the models of disks. When udev_new fails, it reads udev's files
 * instead, and calls none of the others. */

void *udev_new(void)
{
    return NULL;
}

#define NEVER_CALLED(name)                                                                         \
    void name(void)                                                                                \
    {                                                                                              \
        abort();                                                                                   \
    }

NEVER_CALLED(closefrom) /* by libgpg-error, for a child */
NEVER_CALLED(udev_unref)
NEVER_CALLED(udev_device_new_from_subsystem_sysname)
NEVER_CALLED(udev_device_get_property_value)
NEVER_CALLED(udev_device_unref)
