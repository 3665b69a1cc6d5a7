/* A stand-in for NVIDIA's libraries, for machines without a GPU. Built as a shared library, it can
 * take the name libcudart.so, libcuda.so.1 or libnvidia-ml.so.1.
 *
 * It has the four GPUs that condor_gpu_discovery -simulate:1,4 reports, of which the last is the
 * "fastest" and the first has a MIG instance. Device memory is host memory that faults when it is
 * touched directly. STAND_IN holds words that change its behaviour:
 *
 *   unified       device memory can be touched, as a CUDA-aware MPI that finds no driver will do
 *   no-peers      no GPU can reach another
 *   corrupt       a copy from a peer's memory goes wrong
 *   wrong-gpu     CUDA_VISIBLE_DEVICES is taken to be "0"
 *   tell          it says on standard error that it was loaded */
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cuda_runtime.h"

enum { GPU_COUNT = 4, MOST_BUFFERS = 16, INVALID = 1, NO_DEVICE = 100, NO_PEER_ACCESS = 217 };

#define UUID_TAIL "-4445-5667-899a-abbccddeeff0"

static struct device {
    const char *uuid;
    unsigned bus;
} devices[] = {
    {"GPU-a0223334" UUID_TAIL, 0x40}, {"GPU-b1223334" UUID_TAIL, 0x41},
    {"GPU-c2223334" UUID_TAIL, 0x42}, {"GPU-d3223334" UUID_TAIL, 0x43},
    {"MIG-a0223300" UUID_TAIL, 0x40},
};

static struct buffer {
    void *on_device;
    char *bytes;
    size_t size;
    int fd;
    bool is_peers;
} buffers[MOST_BUFFERS];

struct exported {
    int pid;
    int fd;
    size_t size;
};

static bool behaves(const char *word)
{
    const char *words = getenv("STAND_IN");
    return words && strstr(words, word);
}

__attribute__((constructor)) static void tell(void)
{
    if (behaves("tell"))
        fputs("the stand-in was loaded\n", stderr);
}

static struct device *by_id(const char *id)
{
    const char *order = getenv("CUDA_DEVICE_ORDER");
    const int shift = order && strcmp(order, "PCI_BUS_ID") == 0 ? 0 : GPU_COUNT - 1;
    const size_t length = strcspn(id, ",");
    if (length == 1 && *id >= '0' && *id < '0' + GPU_COUNT)
        return &devices[(*id - '0' + shift) % GPU_COUNT];
    for (int i = 0; i <= GPU_COUNT && length > 0; i++)
        if (strncmp(id, devices[i].uuid, length) == 0)
            return &devices[i];
    return NULL;
}

static struct device *visible(int index)
{
    const char *ids = behaves("wrong-gpu") ? "0" : getenv("CUDA_VISIBLE_DEVICES");
    for (ids = ids ? ids : "0,1,2,3"; ids && index > 0; index--)
        ids = strchr(ids, ',') ? strchr(ids, ',') + 1 : NULL;
    return ids ? by_id(ids) : NULL;
}

static cudaError_t map(void **memory, int fd, size_t size, bool is_peers)
{
    struct buffer *buffer = buffers;
    while (buffer < buffers + MOST_BUFFERS && buffer->bytes)
        buffer++;
    if (fd < 0 || buffer == buffers + MOST_BUFFERS)
        return INVALID;
    const int open_access = PROT_READ | PROT_WRITE;
    *memory = mmap(NULL, size, behaves("unified") ? open_access : PROT_NONE, MAP_SHARED, fd, 0);
    *buffer = (struct buffer){*memory, mmap(NULL, size, open_access, MAP_SHARED, fd, 0), size, fd,
                              is_peers};
    return cudaSuccess;
}

static const struct buffer *buffer_at(const void *memory)
{
    for (int i = 0; i < MOST_BUFFERS; i++)
        if (buffers[i].on_device == memory)
            return &buffers[i];
    return NULL;
}

/* The runtime */

const char *cudaGetErrorString(cudaError_t status)
{
    return status == NO_DEVICE ? "no device" : "an error of the stand-in";
}

cudaError_t cudaGetDeviceCount(int *count)
{
    for (*count = 0; visible(*count);)
        ++*count;
    return *count > 0 ? cudaSuccess : NO_DEVICE;
}

cudaError_t cudaSetDevice(int device)
{
    return visible(device) ? cudaSuccess : NO_DEVICE;
}

cudaError_t cudaDeviceGetPCIBusId(char *text, int size, int device)
{
    const struct device *found = visible(device);
    if (found)
        snprintf(text, (size_t)size, "0000:%02X:00.0", found->bus);
    return cudaSetDevice(device);
}

cudaError_t cudaDeviceSynchronize(void)
{
    return cudaSetDevice(0);
}

cudaError_t cudaMalloc(void **memory, size_t size)
{
    const int fd = memfd_create("stand-in", 0);
    return visible(0) && ftruncate(fd, (off_t)size) == 0 ? map(memory, fd, size, false) : NO_DEVICE;
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, int kind)
{
    const struct buffer *target = buffer_at(to);
    const struct buffer *source = buffer_at(from);
    char *bytes = memcpy(target ? target->bytes : to, source ? source->bytes : from, size);
    if (source && source->is_peers && behaves("corrupt"))
        bytes[size / 2]++;
    return kind == cudaMemcpyDefault ? cudaSuccess : INVALID;
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *memory)
{
    const struct buffer *buffer = buffer_at(memory);
    if (buffer)
        memcpy(handle, &(struct exported){getpid(), buffer->fd, buffer->size},
               sizeof(struct exported));
    return buffer ? cudaSuccess : INVALID;
}

cudaError_t cudaIpcOpenMemHandle(void **memory, cudaIpcMemHandle_t handle, unsigned flags)
{
    struct exported exported;
    char path[64];
    memcpy(&exported, &handle, sizeof exported);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", exported.pid, exported.fd);
    if (behaves("no-peers") || flags != 1)
        return NO_PEER_ACCESS;
    return map(memory, open(path, O_RDWR), exported.size, true);
}

cudaError_t cudaIpcCloseMemHandle(void *memory)
{
    return buffer_at(memory) ? cudaSuccess : INVALID;
}

/* The driver */

#define SAME_AS(function, name) extern __typeof__(function)(name) __attribute__((alias(#function)))

SAME_AS(cudaGetDeviceCount, cuDeviceGetCount);
SAME_AS(cudaDeviceGetPCIBusId, cuDeviceGetPCIBusId);
SAME_AS(cudaDeviceSynchronize, cuCtxSynchronize);
SAME_AS(cudaMalloc, cuMemAlloc_v2);
SAME_AS(cudaIpcGetMemHandle, cuIpcGetMemHandle);
SAME_AS(cudaIpcOpenMemHandle, cuIpcOpenMemHandle);
SAME_AS(cudaIpcCloseMemHandle, cuIpcCloseMemHandle);

int cuInit(unsigned flags)
{
    return flags == 0 ? cudaSetDevice(0) : INVALID;
}

int cuDeviceGet(int *device, int index)
{
    *device = index;
    return cudaSetDevice(index);
}

int cuDeviceGetUuid(unsigned char uuid[16], int device)
{
    const struct device *found = visible(device);
    if (!found)
        return NO_DEVICE;
    const char *digits = found->uuid + strlen("GPU");
    for (int i = 0; i < 16; i++, digits += 2) {
        digits += *digits == '-';
        uuid[i] = (unsigned char)strtoul((char[]){digits[0], digits[1], '\0'}, NULL, 16);
    }
    return cudaSuccess;
}

int cuDeviceGetName(char *text, int size, int device)
{
    snprintf(text, (size_t)size, "stand-in for a GPU");
    return cudaSetDevice(device);
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    *context = visible(device);
    return cudaSetDevice(device);
}

int cuCtxSetCurrent(void *context)
{
    return context ? cudaSuccess : INVALID;
}

int cuMemcpy(void *to, const void *from, size_t size)
{
    return cudaMemcpy(to, from, size, cudaMemcpyDefault);
}

/* NVML */

struct pci_info {
    char legacy_bus_id[16];
    unsigned numbers[5];
    char bus_id[32];
};

int nvmlInit_v2(void)
{
    return 0;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = GPU_COUNT;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct device **device)
{
    *device = &devices[index % GPU_COUNT];
    return index < GPU_COUNT ? 0 : INVALID;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *pci, struct device **device)
{
    const unsigned bus = (unsigned)strtoul(pci + strlen("0000:"), NULL, 16);
    return nvmlDeviceGetHandleByIndex_v2(bus - devices[0].bus, device);
}

int nvmlDeviceGetPciInfo_v3(const struct device *device, struct pci_info *info)
{
    snprintf(info->bus_id, sizeof info->bus_id, "00000000:%02X:00.0", device->bus);
    return 0;
}

int nvmlDeviceGetUUID(const struct device *device, char *uuid, unsigned size)
{
    snprintf(uuid, size, "%s", device->uuid);
    return 0;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, struct device **device)
{
    *device = by_id(uuid);
    return *device ? 0 : INVALID;
}

/* The first GPU is at work, with 3 of its 16 GB, and the others are idle. */
int nvmlDeviceGetUtilizationRates(const struct device *device, unsigned percent[2])
{
    percent[0] = percent[1] = device == &devices[0] ? 80 : 0;
    return 0;
}

int nvmlDeviceGetMemoryInfo(const struct device *device, unsigned long long bytes[3])
{
    bytes[0] = 16ULL << 30;
    bytes[2] = device == &devices[0] ? 3ULL << 30 : 0;
    bytes[1] = bytes[0] - bytes[2];
    return 0;
}

int nvmlDeviceGetP2PStatus(const void *from, const void *to, int capability, int *status)
{
    *status = from != to && behaves("no-peers");
    return capability == 0 ? 0 : INVALID;
}

int nvmlDeviceGetMaxMigDeviceCount(const struct device *device, unsigned *count)
{
    *count = device == &devices[0] ? 7 : 0;
    return 0;
}

int nvmlDeviceGetMigDeviceHandleByIndex(const struct device *device, unsigned index,
                                        struct device **instance)
{
    *instance = &devices[GPU_COUNT];
    return device == &devices[0] && index == 2 ? 0 : INVALID;
}
