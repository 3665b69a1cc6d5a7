/* A little of CUDA's runtime, on the simulated driver. Like the real one, it makes the context at
 * the first call that needs it. */
#include "cuda_runtime.h"

int cuInit(unsigned flags);
int cuGetErrorString(int status, const char **text);
int cuDeviceGetCount(int *count);
int cuDeviceGetPCIBusId(char *text, int size, int device);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxGetCurrent(void **context);
int cuCtxSetCurrent(void *context);
int cuCtxSynchronize(void);
int cuMemAlloc_v2(void **memory, size_t size);
int cuMemFree_v2(void *memory);
int cuMemcpy(void *to, const void *from, size_t size);
int cuIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *memory);
int cuIpcOpenMemHandle_v2(void **memory, cudaIpcMemHandle_t handle, unsigned flags);
int cuIpcCloseMemHandle(void *memory);

enum { INVALID_VALUE = 1, NOT_SUPPORTED = 801 };

#define AFTER(first, call)                                                                         \
    const cudaError_t status = first;                                                              \
    return status != cudaSuccess ? status : call

static cudaError_t enter(int device)
{
    void *context = NULL;
    AFTER(cuDevicePrimaryCtxRetain(&context, device), cuCtxSetCurrent(context));
}

cudaError_t cudaSetDevice(int device)
{
    AFTER(cuInit(0), enter(device));
}

static cudaError_t have_context(void)
{
    void *context = NULL;
    return cuCtxGetCurrent(&context) == cudaSuccess && context ? cudaSuccess : cudaSetDevice(0);
}

const char *cudaGetErrorString(cudaError_t status)
{
    const char *text = NULL;
    cuGetErrorString(status, &text);
    return text;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    AFTER(cuInit(0), cuDeviceGetCount(count));
}

cudaError_t cudaDeviceGetPCIBusId(char *text, int size, int device)
{
    AFTER(cuInit(0), cuDeviceGetPCIBusId(text, size, device));
}

cudaError_t cudaDeviceSynchronize(void)
{
    AFTER(have_context(), cuCtxSynchronize());
}

cudaError_t cudaMalloc(void **memory, size_t size)
{
    AFTER(have_context(), cuMemAlloc_v2(memory, size));
}

cudaError_t cudaFree(void *memory)
{
    AFTER(have_context(), memory ? cuMemFree_v2(memory) : cudaSuccess);
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, int kind)
{
    AFTER(have_context(), kind == cudaMemcpyDefault ? cuMemcpy(to, from, size) : INVALID_VALUE);
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *memory)
{
    AFTER(have_context(), cuIpcGetMemHandle(handle, memory));
}

cudaError_t cudaIpcOpenMemHandle(void **memory, cudaIpcMemHandle_t handle, unsigned flags)
{
    AFTER(have_context(), cuIpcOpenMemHandle_v2(memory, handle, flags));
}

cudaError_t cudaIpcCloseMemHandle(void *memory)
{
    return cuIpcCloseMemHandle(memory);
}

/* UCX's libucm_cuda does not load without it. */
cudaError_t cudaGetSymbolSize(void)
{
    return NOT_SUPPORTED;
}
