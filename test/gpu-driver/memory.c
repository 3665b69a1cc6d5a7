/* The simulated driver's memory. An allocation's bytes are in a memfd. Its address is only
 * reserved, so the CPU gets SIGSEGV there and a system call EFAULT, as on a real GPU. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "counters.h"
#include "driver.h"

enum { IN_HOST = 1, IN_DEVICE = 2, NO_ORDINAL = -2 };
enum attribute {
    CONTEXT = 1,
    MEMORY_TYPE = 2,
    DEVICE_POINTER = 3,
    BUFFER_ID = 7,
    DEVICE_ORDINAL = 9,
    IS_IPC_CAPABLE = 10,
    RANGE_START = 11,
    RANGE_SIZE = 12,
    ALLOWED_HANDLE_TYPES = 14,
    MEMORY_POOL = 17,
};

struct sim_gpu_counters sim_gpu_counters;
struct region *regions;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

int regions_lock(void)
{
    return pthread_mutex_lock(&lock);
}

void regions_unlock(const int *held)
{
    (void)held;
    pthread_mutex_unlock(&lock);
}

struct region *region_at(const void *address)
{
    LOCKED;
    struct region *region = regions;
    while (region && (uintptr_t)address - (uintptr_t)region->base >= region->size)
        region = region->next;
    return region;
}

static struct region *device_region_at(const void *address)
{
    struct region *region = region_at(address);
    return region && region->fd >= 0 ? region : NULL;
}

static struct region *add(struct region fields)
{
    static uint64_t last_id;
    struct region *region = malloc(sizeof *region);
    LOCKED;
    *region = fields;
    region->id = ++last_id;
    region->references = 1;
    region->context = driver_context();
    region->next = regions;
    return regions = region;
}

/* By system call, so that UCX's hook on mmap() is not entered under the lock. */
static char *map(size_t size, int access, int flags, int fd)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return (char *)syscall(SYS_mmap, NULL, size, access, flags, fd, 0);
}

struct region *region_of_file(int fd, size_t size, int gpu)
{
    char *base = map(size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    return add((struct region){.base = base, .size = size, .fd = fd, .gpu = gpu});
}

/* A device address stays reserved, so that it never becomes host memory. */
enum status region_drop(struct region *region)
{
    LOCKED;
    struct region **link = &regions;
    while (*link != region)
        link = &(*link)->next;
    *link = region->next;
    if (region->fd >= 0)
        close(region->fd);
    free(region);
    return SUCCESS;
}

enum status cuMemAlloc_v2(void **address, size_t size)
{
    NEED_CONTEXT();
    NEED(size > 0, INVALID_VALUE);
    NEED(size < GPU_BYTES, OUT_OF_MEMORY);
    const int fd = memfd_create("simulated-gpu", MFD_CLOEXEC);
    NEED(fd >= 0 && ftruncate(fd, (off_t)size) == 0, OUT_OF_MEMORY);
    *address = region_of_file(fd, size, driver_context()->gpu)->base;
    return SUCCESS;
}

enum status cuMemFree_v2(void *address)
{
    NEED_START();
    struct region *region = device_region_at(address);
    NEED(region && region->base == address && !region->exporter, INVALID_VALUE);
    return region_drop(region);
}

enum status cuMemHostRegister_v2(void *address, size_t size)
{
    NEED_CONTEXT();
    NEED(!device_region_at(address), INVALID_VALUE);
    NEED(!region_at(address), ALREADY_REGISTERED);
    add((struct region){.base = address, .size = size, .fd = -1});
    return SUCCESS;
}

enum status cuMemHostUnregister(void *address)
{
    NEED_START();
    struct region *region = region_at(address);
    NEED(region && region->fd < 0, NOT_REGISTERED);
    return region_drop(region);
}

/* Questions about pointers */

enum status cuMemGetAddressRange_v2(void **base, size_t *size, const void *address)
{
    NEED_CONTEXT();
    const struct region *region = region_at(address);
    NEED(region, NOT_FOUND);
    if (base)
        *base = region->base;
    if (size)
        *size = region->size;
    return SUCCESS;
}

static void describe(void *answer, enum attribute attribute, const void *address)
{
    static const struct region unknown = {.fd = -1};
    const struct region *found = region_at(address);
    const struct region *region = found ? found : &unknown;
    switch (attribute) {
    case CONTEXT:
        *(struct context **)answer = region->context;
        break;
    case MEMORY_TYPE:
        *(int *)answer = region->fd >= 0 ? IN_DEVICE : found ? IN_HOST : 0;
        break;
    case DEVICE_POINTER:
        *(const void **)answer = found ? address : NULL;
        break;
    case BUFFER_ID:
        *(uint64_t *)answer = region->id;
        break;
    case DEVICE_ORDINAL:
        *(int *)answer = found ? found->context->device : NO_ORDINAL;
        break;
    case IS_IPC_CAPABLE:
        *(int *)answer = region->fd >= 0;
        break;
    case RANGE_START:
        *(void **)answer = region->base;
        break;
    case RANGE_SIZE:
        *(size_t *)answer = region->size;
        break;
    case ALLOWED_HANDLE_TYPES:
    case MEMORY_POOL:
        *(uint64_t *)answer = 0;
        break;
    default:
        *(int *)answer = 0;
    }
}

/* An unknown pointer is an error here, but not in the plural form. */
enum status cuPointerGetAttribute(void *answer, enum attribute attribute, const void *address)
{
    if (!driver_is_started() || !region_at(address))
        return driver_is_started() ? INVALID_VALUE : NOT_INITIALIZED;
    describe(answer, attribute, address);
    return SUCCESS;
}

enum status cuPointerGetAttributes(unsigned count, const enum attribute *attributes, void **answers,
                                   const void *address)
{
    if (!driver_is_started())
        return NOT_INITIALIZED;
    for (unsigned i = 0; i < count; i++)
        describe(answers[i], attributes[i], address);
    return SUCCESS;
}

enum status cuPointerSetAttribute(const void *value, enum attribute attribute, const void *address)
{
    (void)value, (void)attribute;
    NEED_START();
    NEED(region_at(address), INVALID_VALUE);
    return SUCCESS;
}

/* Copies. A GPU's bytes are mapped only while they are copied. */

static bool fits(const struct region *region, const char *address, size_t size)
{
    return !region || size <= region->size - (size_t)(address - region->base);
}

static char *reach(const struct region *region, char *address)
{
    return region ? map(region->size, PROT_READ | PROT_WRITE, MAP_SHARED, region->fd) +
                        (address - region->base)
                  : address;
}

static void leave(const struct region *region, const char *address, char *reached)
{
    if (region)
        syscall(SYS_munmap, reached - (address - region->base), region->size);
}

static void count(const struct region *target, const struct region *source, size_t size)
{
    LOCKED;
    if (source && !target)
        sim_gpu_counters.to_host += size;
    else if (target && !source)
        sim_gpu_counters.from_host += size;
    else if (target && target->exporter != source->exporter)
        sim_gpu_counters.by_ipc += size;
}

enum status cuMemcpy(char *to, char *from, size_t size)
{
    NEED_CONTEXT();
    const struct region *target = device_region_at(to);
    const struct region *source = device_region_at(from);
    NEED(fits(target, to, size) && fits(source, from, size), INVALID_VALUE);
    char *to_bytes = reach(target, to);
    char *from_bytes = reach(source, from);
    memmove(to_bytes, from_bytes, size);
    if (size > 0 && source && source->exporter && machine_has("corrupt"))
        to_bytes[size / 2]++;
    leave(target, to, to_bytes);
    leave(source, from, from_bytes);
    count(target, source, size);
    return SUCCESS;
}
ALSO_NAMED(cuMemcpy, cuMemcpyAsync);
ALSO_NAMED(cuMemcpy, cuMemcpyDtoD_v2);
ALSO_NAMED(cuMemcpy, cuMemcpyDtoDAsync_v2);
ALSO_NAMED(cuMemcpy, cuMemcpyDtoH_v2);
ALSO_NAMED(cuMemcpy, cuMemcpyHtoD_v2);
