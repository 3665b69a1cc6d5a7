/* The simulated driver's devices, contexts, streams and events. A call that needs a context fails
 * without one. Streams and events exist in name only, since no copy is ever pending. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "driver.h"

enum { VERSION = 13000, MOST_NESTED_CONTEXTS = 64 };
enum attribute { PCI_BUS = 33, UNIFIED_ADDRESSING = 41, MAJOR_CAPABILITY = 75 };

static struct context contexts[GPU_COUNT];
static int device_count;
static _Thread_local struct context *stack[MOST_NESTED_CONTEXTS];
static _Thread_local int depth;

#define NEED_DEVICE(device)                                                                        \
    NEED((device) >= 0 && (device) < device_count, device_count ? INVALID_DEVICE : NOT_INITIALIZED)

bool driver_is_started(void)
{
    return device_count > 0;
}

struct context *driver_context(void)
{
    return depth > 0 ? stack[depth - 1] : NULL;
}

enum status driver_fail(enum status status, const char *function)
{
    if (machine_has("trace"))
        fprintf(stderr, "simulated driver in %d: %s: error %d\n", getpid(), function, status);
    return status;
}

/* Unless it is told to go by PCI address, CUDA gives the fastest GPU the index 0. */
static int find_index(long index)
{
    const char *order = getenv("CUDA_DEVICE_ORDER");
    const int fastest = GPU_COUNT - 1;
    if ((order && strcmp(order, "PCI_BUS_ID") == 0) || !machine_can_open(fastest))
        return machine_find_nth(index);
    if (machine_find_nth(index) == NO_GPU)
        return NO_GPU;
    return index == 0 ? fastest : machine_find_nth(index - 1);
}

/* The list is read once, as far as its first entry that names no GPU. */
static void read_visible_devices(void)
{
    const char *ids = machine_has("wrong-gpu") ? "0" : getenv("CUDA_VISIBLE_DEVICES");
    for (ids = ids ? ids : "0,1,2,3"; *ids && device_count < GPU_COUNT; device_count++) {
        const size_t length = strcspn(ids, ",");
        const int gpu = *ids >= '0' && *ids <= '9' ? find_index(strtol(ids, NULL, 10))
                                                   : machine_find_uuid(ids, length);
        if (gpu == NO_GPU)
            return;
        contexts[device_count] = (struct context){.device = device_count, .gpu = gpu};
        ids += length + (ids[length] == ',');
    }
}

enum status cuInit(unsigned flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    NEED(flags == 0, INVALID_VALUE);
    pthread_once(&once, read_visible_devices);
    NEED(device_count > 0, NO_DEVICE);
    return SUCCESS;
}

enum status cuDriverGetVersion(int *version)
{
    *version = VERSION;
    return SUCCESS;
}

enum status cuGetErrorString(enum status status, const char **text)
{
    *text = status == PEER_ACCESS_UNSUPPORTED ? "peer access is not supported"
            : status == INVALID_CONTEXT       ? "invalid context"
            : status == NO_DEVICE             ? "no device"
                                              : "an error of the simulated driver";
    return SUCCESS;
}

/* Devices */

enum status cuDeviceGetCount(int *count)
{
    NEED_START();
    *count = device_count;
    return SUCCESS;
}

enum status cuDeviceGet(int *device, int index)
{
    NEED_DEVICE(index);
    *device = index;
    return SUCCESS;
}

enum status cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    NEED_DEVICE(device);
    *bytes = GPU_BYTES;
    return SUCCESS;
}

enum status cuDeviceGetName(char *text, int size, int device)
{
    NEED_DEVICE(device);
    snprintf(text, (size_t)size, "simulated GPU");
    return SUCCESS;
}

enum status cuDeviceGetPCIBusId(char *text, int size, int device)
{
    NEED_DEVICE(device);
    snprintf(text, (size_t)size, "0000:%02X:00.0", machine_bus(contexts[device].gpu));
    return SUCCESS;
}

enum status cuDeviceGetUuid_v2(unsigned char uuid[16], int device)
{
    NEED_DEVICE(device);
    const char *digits = machine_uuid(contexts[device].gpu) + strlen("GPU");
    for (int i = 0; i < 16; i++, digits += 2) {
        digits += *digits == '-';
        uuid[i] = (unsigned char)strtoul((char[]){digits[0], digits[1], '\0'}, NULL, 16);
    }
    return SUCCESS;
}
ALSO_NAMED(cuDeviceGetUuid_v2, cuDeviceGetUuid);

enum status cuDeviceGetAttribute(int *value, enum attribute attribute, int device)
{
    NEED_DEVICE(device);
    *value = attribute == PCI_BUS            ? machine_bus(contexts[device].gpu)
             : attribute == MAJOR_CAPABILITY ? 8
                                             : attribute == UNIFIED_ADDRESSING;
    return SUCCESS;
}

enum status cuDeviceCanAccessPeer(int *can, int device, int peer)
{
    NEED_DEVICE(device);
    NEED_DEVICE(peer);
    *can = device != peer && machine_are_peers(contexts[device].gpu, contexts[peer].gpu);
    return SUCCESS;
}

/* Contexts */

enum status cuDevicePrimaryCtxRetain(struct context **context, int device)
{
    NEED_DEVICE(device);
    LOCKED;
    *context = &contexts[device];
    contexts[device].references++;
    return SUCCESS;
}

enum status cuDevicePrimaryCtxRelease_v2(int device)
{
    NEED_DEVICE(device);
    LOCKED;
    NEED(contexts[device].references > 0, INVALID_CONTEXT);
    contexts[device].references--;
    return SUCCESS;
}

enum status cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active)
{
    NEED_DEVICE(device);
    *flags = 0;
    *is_active = contexts[device].references > 0;
    return SUCCESS;
}

enum status cuCtxGetCurrent(struct context **context)
{
    NEED_START();
    *context = driver_context();
    return SUCCESS;
}

enum status cuCtxGetDevice(int *device)
{
    NEED_CONTEXT();
    *device = driver_context()->device;
    return SUCCESS;
}

enum status cuCtxGetId(const struct context *context, unsigned long long *id)
{
    context = context ? context : driver_context();
    NEED(context, INVALID_CONTEXT);
    *id = (unsigned long long)context->device + 1;
    return SUCCESS;
}

enum status cuCtxGetApiVersion(const struct context *context, unsigned *version)
{
    NEED(context || driver_context(), INVALID_CONTEXT);
    *version = 3020;
    return SUCCESS;
}

enum status cuCtxPushCurrent_v2(struct context *context)
{
    NEED_START();
    NEED(context && depth < MOST_NESTED_CONTEXTS, INVALID_VALUE);
    stack[depth++] = context;
    return SUCCESS;
}

enum status cuCtxPopCurrent_v2(struct context **context)
{
    NEED_CONTEXT();
    depth--;
    if (context)
        *context = stack[depth];
    return SUCCESS;
}

enum status cuCtxSetCurrent(struct context *context)
{
    NEED_START();
    depth -= depth > 0;
    return context ? cuCtxPushCurrent_v2(context) : SUCCESS;
}

enum status cuCtxSynchronize(void)
{
    NEED_CONTEXT();
    return SUCCESS;
}
ALSO_NAMED(cuCtxSynchronize, cuCtxSetFlags);

/* UCX finds this one call so. */
enum status cuGetProcAddress_v2(const char *name, enum status (**function)(void), int version,
                                uint64_t flags, int *is_missing)
{
    (void)version, (void)flags;
    *function = strcmp(name, "cuCtxSetFlags") == 0 ? cuCtxSetFlags : NULL;
    if (is_missing)
        *is_missing = !*function;
    return SUCCESS;
}

/* Streams and events. The arguments that are of no use here are left out. */

enum status cuStreamCreate(void **stream)
{
    NEED_CONTEXT();
    *stream = malloc(1);
    return SUCCESS;
}
ALSO_NAMED(cuStreamCreate, cuEventCreate);
ALSO_NAMED(cuStreamCreate, cuIpcOpenEventHandle);

enum status cuStreamDestroy_v2(void *stream)
{
    NEED_START();
    free(stream);
    return SUCCESS;
}
ALSO_NAMED(cuStreamDestroy_v2, cuEventDestroy_v2);

enum status cuStreamSynchronize(const void *stream)
{
    NEED(stream || driver_context(), INVALID_CONTEXT);
    return SUCCESS;
}
ALSO_NAMED(cuStreamSynchronize, cuStreamWaitEvent);

enum status cuStreamAddCallback(void *stream, void (*call)(void *, enum status, void *), void *data)
{
    call(stream, SUCCESS, data);
    return SUCCESS;
}

enum status cuEventQuery(const void *event)
{
    NEED(event, INVALID_HANDLE);
    return SUCCESS;
}
ALSO_NAMED(cuEventQuery, cuEventRecord);
ALSO_NAMED(cuEventQuery, cuEventSynchronize);

enum status cuIpcGetEventHandle(char handle[64], const void *event)
{
    memset(handle, 0, 64);
    return cuEventQuery(event);
}
