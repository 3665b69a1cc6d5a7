/* What the files of the simulated libcuda share. The numbers are those of CUDA's interface, so no
 * toolkit is needed to build it. A device is an index among the visible GPUs. */
#ifndef GPU_DRIVER_DRIVER_H
#define GPU_DRIVER_DRIVER_H

#include <stdint.h>

#include "machine.h"

enum status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    MAPPING_FAILED = 205,
    PEER_ACCESS_UNSUPPORTED = 217,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    ALREADY_REGISTERED = 712,
    NOT_REGISTERED = 713,
    NOT_SUPPORTED = 801,
};

/* Each device has one, its primary context. */
struct context {
    int device;
    int gpu;
    int references;
};

/* An allocation, a mapping of another process's, or registered host memory. */
struct region {
    char *base;
    size_t size;
    int fd; /* that holds a GPU's bytes; -1 for host memory */
    int gpu;
    uint64_t id;
    uint64_t exporter;     /* the process whose allocation this is, or 0 for this one */
    uint64_t exporters_id; /* its id there */
    int references;
    struct context *context;
    struct region *next;
};

/* device.c */
INTERNAL bool driver_is_started(void);
INTERNAL struct context *driver_context(void); /* this thread's current one, or NULL */
INTERNAL enum status driver_fail(enum status status, const char *function);

/* memory.c. LOCKED guards the list of regions until the end of its block. */
INTERNAL extern struct region *regions;
INTERNAL int regions_lock(void);
INTERNAL void regions_unlock(const int *held);
INTERNAL struct region *region_at(const void *address);
INTERNAL struct region *region_of_file(int fd, size_t size, int gpu);
INTERNAL enum status region_drop(struct region *region);

#define LOCKED const int held __attribute__((cleanup(regions_unlock), unused)) = regions_lock()

#define NEED(condition, status)                                                                    \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return driver_fail(status, __func__);                                                  \
    } while (0)

#define NEED_START() NEED(driver_is_started(), NOT_INITIALIZED)
#define NEED_CONTEXT()                                                                             \
    NEED(driver_context(), driver_is_started() ? INVALID_CONTEXT : NOT_INITIALIZED)

/* CUDA's header adds _v2 to many names, and older callers ask for the first one. */
#define ALSO_NAMED(function, name)                                                                 \
    extern __typeof__(function)(name) __attribute__((alias(#function)))

#endif
