/* Loads CUDA's driver and opens a GPU. */
#include "driver.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct cuda cuda;

void stop(const char *problem, const char *detail)
{
    fprintf(stderr, "%s: %s: %s\n", program_invocation_short_name, problem, detail);
    exit(1);
}

void must(int status, const char *call)
{
    char number[32];
    snprintf(number, sizeof number, "CUDA error %d", status);
    if (status != 0)
        stop(call, number);
}

void bind_call(void *function, const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_NOW);
    *(void **)function = handle ? dlsym(handle, name) : NULL;
    if (!*(void **)function)
        stop("cannot load NVIDIA's driver", dlerror());
}

int start_cuda(void)
{
    const struct {
        void *function;
        const char *name;
    } calls[] = {
        {&cuda.init, "cuInit"},
        {&cuda.count, "cuDeviceGetCount"},
        {&cuda.get, "cuDeviceGet"},
        {&cuda.pci, "cuDeviceGetPCIBusId"},
        {&cuda.uuid, "cuDeviceGetUuid"},
        {&cuda.name, "cuDeviceGetName"},
        {&cuda.retain, "cuDevicePrimaryCtxRetain"},
        {&cuda.enter, "cuCtxSetCurrent"},
        {&cuda.allocate, "cuMemAlloc_v2"},
        {&cuda.copy, "cuMemcpy"},
        {&cuda.synchronize, "cuCtxSynchronize"},
        {&cuda.ipc_export, "cuIpcGetMemHandle"},
        {&cuda.ipc_open, "cuIpcOpenMemHandle"},
    };
    for (size_t i = 0; i < sizeof calls / sizeof calls[0]; i++)
        bind_call(calls[i].function, "libcuda.so.1", calls[i].name);
    int count = 0;
    MUST(cuda.init(0));
    MUST(cuda.count(&count));
    return count;
}

int device_at(int index)
{
    int device = 0;
    MUST(cuda.get(&device, index));
    return device;
}

void open_first_gpu(void)
{
    void *context = NULL;
    MUST(cuda.retain(&context, device_at(0)));
    MUST(cuda.enter(context));
}
