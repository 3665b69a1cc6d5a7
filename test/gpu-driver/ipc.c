/* The simulated driver's IPC: one process maps another's allocation. A handle names the exporter's
 * memfd, which the importer opens through /proc. import() has the rules for refusing. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver.h"

enum { ENABLE_PEER_ACCESS = 1 };

/* Callers pass it by value, and know only that it has 64 bytes. */
struct handle {
    uint64_t process; /* a random number, since process ids repeat between namespaces */
    uint64_t id;
    uint64_t size;
    uint64_t pid_namespace;
    uint64_t dev_shm;
    int64_t pid;
    int64_t fd;
    int64_t gpu;
};

static uint64_t this_process(void)
{
    static uint64_t number;
    while (!number && getrandom(&number, sizeof number, 0) < 0)
        continue;
    return number;
}

static uint64_t identity_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_dev << 32U ^ status.st_ino : 0;
}

enum status cuIpcGetMemHandle(void *handle, const void *address)
{
    NEED_CONTEXT();
    LOCKED;
    const struct region *region = region_at(address);
    NEED(region && region->fd >= 0 && !region->exporter, INVALID_VALUE);
    const struct handle fields = {.process = this_process(),
                                  .id = region->id,
                                  .size = region->size,
                                  .pid_namespace = identity_of("/proc/self/ns/pid"),
                                  .dev_shm = identity_of("/dev/shm"),
                                  .pid = getpid(),
                                  .fd = region->fd,
                                  .gpu = region->gpu};
    memcpy(handle, &fields, sizeof fields);
    return SUCCESS;
}

static struct region *find_import(const struct handle *handle)
{
    struct region *region = regions;
    while (region && (region->exporter != handle->process || region->exporters_id != handle->id ||
                      region->context != driver_context()))
        region = region->next;
    return region;
}

/* The exporter's GPU need not be visible to the importer. */
static enum status import(void **address, const struct handle *handle)
{
    const int gpu = (int)handle->gpu;
    NEED(handle->process, INVALID_VALUE);
    NEED(handle->process != this_process(), INVALID_CONTEXT);
    NEED(handle->pid_namespace == identity_of("/proc/self/ns/pid"), INVALID_CONTEXT);
    NEED(handle->dev_shm == identity_of("/dev/shm") || machine_has("any-shm"), MAPPING_FAILED);
    NEED(machine_can_open(gpu), INVALID_VALUE);
    NEED(machine_are_peers(driver_context()->gpu, gpu), PEER_ACCESS_UNSUPPORTED);

    struct region *region = find_import(handle);
    if (region) {
        region->references++;
    } else {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)handle->pid, (int)handle->fd);
        const int fd = open(path, O_RDWR | O_CLOEXEC);
        NEED(fd >= 0, MAPPING_FAILED);
        region = region_of_file(fd, handle->size, gpu);
        region->exporter = handle->process;
        region->exporters_id = handle->id;
    }
    *address = region->base;
    return SUCCESS;
}

enum status cuIpcOpenMemHandle_v2(void **address, struct handle handle, unsigned flags)
{
    NEED_CONTEXT();
    NEED(flags == ENABLE_PEER_ACCESS, INVALID_VALUE);
    LOCKED;
    return import(address, &handle);
}
ALSO_NAMED(cuIpcOpenMemHandle_v2, cuIpcOpenMemHandle);

enum status cuIpcCloseMemHandle(const void *address)
{
    NEED_START();
    LOCKED;
    struct region *region = region_at(address);
    NEED(region && region->exporter, INVALID_VALUE);
    return --region->references > 0 ? SUCCESS : region_drop(region);
}
