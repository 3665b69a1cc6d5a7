/* CUDA's driver, for the bundle's programs. It is loaded at run time, so they build without CUDA
 * and run with any version. */
#ifndef TEST_GPU_DRIVER_H
#define TEST_GPU_DRIVER_H

#include <stddef.h>

struct ipc_handle {
    char bytes[64];
};

struct cuda {
    int (*init)(unsigned flags);
    int (*count)(int *count);
    int (*get)(int *device, int index);
    int (*pci)(char *text, int size, int device);
    int (*uuid)(unsigned char *uuid, int device);
    int (*name)(char *text, int size, int device);
    int (*retain)(void **context, int device);
    int (*enter)(void *context);
    int (*allocate)(void **memory, size_t size);
    int (*copy)(void *to, const void *from, size_t size);
    int (*synchronize)(void);
    int (*ipc_export)(struct ipc_handle *handle, void *memory);
    int (*ipc_open)(void **memory, struct ipc_handle handle, unsigned flags);
};

extern struct cuda cuda;

/* These end the process with status 1, and say why. */
_Noreturn void stop(const char *problem, const char *detail);
void must(int status, const char *call);
#define MUST(call) must(call, #call)

/* Stores the library's function of this name at `function`. */
void bind_call(void *function, const char *library, const char *name);

int start_cuda(void); /* returns the number of visible GPUs */
int device_at(int index);
void open_first_gpu(void);

#endif
