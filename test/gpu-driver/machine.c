/* The simulated machine's GPUs, as both CUDA and NVML see them. */
#include "machine.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FIRST_BUS = 0x40, SHORT_UUID_BYTES = 12 };

#define TAIL "-4445-5667-899a-abbccddeeff0"

bool machine_has(const char *word)
{
    const char *words = getenv("SIM_GPU");
    return words && strstr(words, word);
}

__attribute__((constructor)) static void tell(void)
{
    if (machine_has("tell"))
        fputs("the simulated driver was loaded\n", stderr);
}

const char *machine_uuid(int gpu)
{
    static const char *const uuids[] = {"GPU-a0223334" TAIL, "GPU-b1223334" TAIL,
                                        "GPU-c2223334" TAIL, "GPU-d3223334" TAIL,
                                        "MIG-a0223300" TAIL};
    return uuids[gpu];
}

int machine_bus(int gpu)
{
    return FIRST_BUS + gpu % GPU_COUNT;
}

/* A test need not make the device files. One that is there must open. */
bool machine_can_open(int gpu)
{
    const char *assigned = getenv("_CONDOR_AssignedGPUs");
    if (machine_has("hidden") && assigned &&
        !memmem(assigned, strlen(assigned), machine_uuid(gpu % GPU_COUNT), SHORT_UUID_BYTES))
        return false;
    char path[32];
    snprintf(path, sizeof path, "/dev/nvidia%d", gpu % GPU_COUNT);
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    return fd >= 0 ? close(fd) == 0 : errno == ENOENT;
}

bool machine_are_peers(int a, int b)
{
    if (a == b || a == MIG_INSTANCE || b == MIG_INSTANCE)
        return a == b;
    return !machine_has("no-peers") && (!machine_has("islands") || a / 2 == b / 2);
}

int machine_find_nth(long index)
{
    for (int gpu = 0; gpu < GPU_COUNT; gpu++)
        if (machine_can_open(gpu) && index-- == 0)
            return gpu;
    return NO_GPU;
}

int machine_find_uuid(const char *start, size_t length)
{
    for (int gpu = 0; gpu <= MIG_INSTANCE && length > strlen("GPU-"); gpu++)
        if (strncmp(start, machine_uuid(gpu), length) == 0 && machine_can_open(gpu))
            return gpu;
    return NO_GPU;
}
