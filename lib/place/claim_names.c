/* Publishes and lists the names of claims. */
#include "claim_names.h"

#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/limits.h"

static const double longest_pause = 0.25;

static uint64_t random_number(void)
{
    uint64_t number = 0;
    if (getrandom(&number, sizeof number, GRND_NONBLOCK) != sizeof number)
        number = (uint64_t)(clock_now() * 1e9) * (uint64_t)getpid();
    return number;
}

char *claim_names_new_owner(void)
{
    return xformat("%016llx", (unsigned long long)random_number());
}

int claim_names_list(struct strbuf *listing, struct error *error)
{
    return file_read("/proc/net/unix", MAX_FILE_BYTES, listing, error);
}

int claim_names_publish(struct claims *claims, const char *name, struct error *error)
{
    const size_t length = strnlen(name, CLAIM_NAME_BYTES);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path + 1, name, length);
    const socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);

    /* The socket never listens, so nothing can be sent to it. */
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, size) < 0) {
        fd_close(&fd);
        return error_set(error, "cannot name a Unix socket: %s", strerror(errno));
    }
    claims->fds = xreallocarray(claims->fds, claims->count + 1, sizeof *claims->fds);
    claims->fds[claims->count++] = fd;
    return 0;
}

void claim_names_back_off(int attempt, double attempt_seconds)
{
    const double longest = MIN(attempt_seconds * (2 << attempt), longest_pause);
    const struct timespec pause = {.tv_nsec =
                                       (long)(longest * 1e6) * (long)(random_number() % 1000)};
    nanosleep(&pause, NULL);
}

void claims_release(struct claims *claims)
{
    for (size_t i = 0; i < claims->count; i++)
        fd_close(&claims->fds[i]);
    free(claims->fds);
    *claims = (struct claims){0};
}
