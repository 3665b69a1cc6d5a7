/* The calls of CUDA's runtime that runtime.c imitates, under the name of the real header. */
#ifndef GPU_DRIVER_CUDA_RUNTIME_H
#define GPU_DRIVER_CUDA_RUNTIME_H

#include <stddef.h>

typedef int cudaError_t;
typedef struct {
    char reserved[64];
} cudaIpcMemHandle_t;

enum { cudaSuccess = 0, cudaMemcpyDefault = 4 };

const char *cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetPCIBusId(char *text, int size, int device);
cudaError_t cudaDeviceSynchronize(void);
cudaError_t cudaMalloc(void **memory, size_t size);
cudaError_t cudaFree(void *memory);
cudaError_t cudaMemcpy(void *to, const void *from, size_t size, int kind);
cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *memory);
cudaError_t cudaIpcOpenMemHandle(void **memory, cudaIpcMemHandle_t handle, unsigned flags);
cudaError_t cudaIpcCloseMemHandle(void *memory);

#endif
