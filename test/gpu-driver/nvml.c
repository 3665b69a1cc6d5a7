/* The simulated NVML. It ignores CUDA_VISIBLE_DEVICES, and knows only the GPUs that the process can
 * open. A handle is a GPU's number plus one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6 };
enum { NVLINK_COUNT_FIELD = 91, FIELD_IS_UNSIGNED = 1, FABRIC_INFO_BYTES = 25 };

struct pci_info {
    char legacy_text[16];
    int domain, bus, device, id, subsystem;
    char text[32];
};

struct field {
    unsigned id, scope;
    long long time, latency;
    int type, status;
    unsigned long long value;
};

static int give(long *handle, int gpu)
{
    *handle = gpu + 1;
    return gpu == NO_GPU ? NOT_FOUND : SUCCESS;
}

static int gpu_of(long handle)
{
    return (int)handle - 1;
}

int nvmlInit_v2(void)
{
    return SUCCESS;
}

int nvmlShutdown(void)
{
    return SUCCESS;
}

const char *nvmlErrorString(void)
{
    return "an error of the simulated NVML";
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    for (*count = 0; machine_find_nth(*count) != NO_GPU;)
        ++*count;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *handle)
{
    return give(handle, machine_find_nth(index));
}

int nvmlDeviceGetHandleByUUID(const char *uuid, long *handle)
{
    return give(handle, machine_find_uuid(uuid, strlen(uuid)));
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *pci, long *handle)
{
    for (int gpu = 0; gpu < GPU_COUNT; gpu++)
        if (machine_bus(gpu) == strtol(strchr(pci, ':') + 1, NULL, 16) && machine_can_open(gpu))
            return give(handle, gpu);
    return NOT_FOUND;
}

int nvmlDeviceGetUUID(long handle, char *text, unsigned size)
{
    snprintf(text, size, "%s", machine_uuid(gpu_of(handle)));
    return SUCCESS;
}

int nvmlDeviceGetMinorNumber(long handle, int *minor)
{
    *minor = gpu_of(handle) % GPU_COUNT;
    return SUCCESS;
}

int nvmlDeviceGetPciInfo_v3(long handle, struct pci_info *info)
{
    *info = (struct pci_info){.bus = machine_bus(gpu_of(handle))};
    snprintf(info->legacy_text, sizeof info->legacy_text, "0000:%02X:00.0", info->bus & 0xff);
    snprintf(info->text, sizeof info->text, "00000000:%02X:00.0", info->bus);
    return SUCCESS;
}

int nvmlDeviceGetMaxMigDeviceCount(long handle, unsigned *count)
{
    *count = gpu_of(handle) == 0 ? 7 : 0;
    return SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(long handle, unsigned index, long *instance)
{
    return give(instance, gpu_of(handle) == 0 && index == 2 ? MIG_INSTANCE : NO_GPU);
}

/* The first GPU is at work, with 3 GB in use, and the others are idle. */

int nvmlDeviceGetUtilizationRates(long handle, unsigned percent[2])
{
    percent[0] = percent[1] = gpu_of(handle) == 0 ? 80 : 0;
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(long handle, unsigned long long total_free_used[3])
{
    total_free_used[0] = GPU_BYTES;
    total_free_used[2] = gpu_of(handle) == 0 ? 3ULL << 30 : 0;
    total_free_used[1] = GPU_BYTES - total_free_used[2];
    return SUCCESS;
}

/* Links */

int nvmlDeviceGetP2PStatus(long from, long to, int capability, int *status)
{
    (void)capability;
    *status = machine_are_peers(gpu_of(from), gpu_of(to)) ? SUCCESS : NOT_SUPPORTED;
    return SUCCESS;
}

static bool has_nvlink(void)
{
    return !machine_has("pcie") && !machine_has("no-peers");
}

int nvmlDeviceGetFieldValues(long handle, int count, struct field *fields)
{
    (void)handle;
    for (struct field *field = fields; field < fields + count; field++) {
        field->status = field->id == NVLINK_COUNT_FIELD && has_nvlink() ? SUCCESS : NOT_SUPPORTED;
        field->type = FIELD_IS_UNSIGNED;
        field->value = 12;
    }
    return SUCCESS;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(long handle, unsigned link, struct pci_info *info)
{
    (void)link;
    return has_nvlink() ? nvmlDeviceGetPciInfo_v3((gpu_of(handle) ^ 1) + 1, info) : NOT_SUPPORTED;
}

/* No NVLink leaves the host. */

int nvmlDeviceGetGpuFabricInfo(long handle, void *info)
{
    (void)handle;
    memset(info, 0, FABRIC_INFO_BYTES);
    return SUCCESS;
}

int nvmlDeviceGetGpuFabricInfoV(void)
{
    return NOT_SUPPORTED;
}
