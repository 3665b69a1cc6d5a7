/* CUDA, loaded at run time: the runtime library or, since an execute host often has no toolkit,
 * the driver's, whose calls take the same arguments under other names. */
#include <dlfcn.h>

#include "parts.h"

enum { COPY_BY_ADDRESS = 4 /* cudaMemcpyDefault */, INSUFFICIENT_DRIVER = 35 };

struct cuda cuda;

static int (*set_device)(int device);
static int (*driver_init)(unsigned flags);
static int (*retain_context)(void **context, int device);
static int (*set_context)(void *context);
static int (*driver_copy)(void *to, const void *from, size_t size);

static const struct {
    void *function;
    const char *names[2]; /* in the runtime and in the driver */
} calls[] = {
    {&cuda.device_count, {"cudaGetDeviceCount", "cuDeviceGetCount"}},
    {&cuda.pci_address, {"cudaDeviceGetPCIBusId", "cuDeviceGetPCIBusId"}},
    {&cuda.allocate, {"cudaMalloc", "cuMemAlloc_v2"}},
    {&cuda.synchronize, {"cudaDeviceSynchronize", "cuCtxSynchronize"}},
    {&cuda.ipc_export, {"cudaIpcGetMemHandle", "cuIpcGetMemHandle"}},
    {&cuda.ipc_open, {"cudaIpcOpenMemHandle", "cuIpcOpenMemHandle"}},
    {&cuda.ipc_close, {"cudaIpcCloseMemHandle", "cuIpcCloseMemHandle"}},
    {&cuda.copy, {"cudaMemcpy", NULL}},
    {&set_device, {"cudaSetDevice", NULL}},
    {&driver_copy, {NULL, "cuMemcpy"}},
    {&driver_init, {NULL, "cuInit"}},
    {&retain_context, {NULL, "cuDevicePrimaryCtxRetain"}},
    {&set_context, {NULL, "cuCtxSetCurrent"}},
};

static bool load(const char *file, bool is_driver)
{
    void *library = dlopen(file, RTLD_NOW);
    for (size_t i = 0; library && i < sizeof calls / sizeof calls[0]; i++) {
        const char *name = calls[i].names[is_driver];
        void **function = calls[i].function;
        *function = name ? dlsym(library, name) : NULL;
        if (name && !*function)
            return false;
    }
    return library != NULL;
}

/* A runtime is no use if it is newer than the driver, though the job's program may bring its own.
 */
static bool load_runtime(const char *file)
{
    int count = 0;
    return load(file, false) && cuda.device_count(&count) != INSUFFICIENT_DRIVER;
}

bool cuda_load(void)
{
    return load_runtime("libcudart.so") || load_runtime("libcudart.so.13") ||
           load_runtime("libcudart.so.12") || load_runtime("libcudart.so.11.0") ||
           load("libcuda.so.1", true);
}

int cuda_start(int *device_count)
{
    const int status = driver_init ? driver_init(0) : 0;
    return status != 0 ? status : cuda.device_count(device_count);
}

int cuda_choose(int device)
{
    if (set_device)
        return set_device(device);
    void *context = NULL;
    const int status = retain_context(&context, device);
    return status != 0 ? status : set_context(context);
}

/* A copy to a device may return before it has arrived, and MPI would not wait for it. */
int cuda_copy(void *to, const void *from, size_t size)
{
    const int status =
        driver_copy ? driver_copy(to, from, size) : cuda.copy(to, from, size, COPY_BY_ADDRESS);
    return status != 0 ? status : cuda.synchronize();
}
