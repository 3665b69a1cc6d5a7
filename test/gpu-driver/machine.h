/* A simulated NVIDIA driver, for machines without a GPU. The real CUDA code of Open MPI and UCX
 * runs on it. It runs no kernels, finishes every copy at once, and counts the bytes by their path.
 *
 *     libcuda.so.1        device.c, memory.c, ipc.c and absent.c
 *     libnvidia-ml.so.1   nvml.c
 *     libcudart.so.13     runtime.c, in a folder of its own so that a test can leave it out
 *
 * Where NVIDIA does not document what its driver does, this one follows the rules that
 * docs/acceptance.md lists. The acceptance bundle tests them on a real GPU.
 *
 * This header describes the machine. It has the four GPUs of condor_gpu_discovery -simulate:1,4,
 * joined by NVLink. The last is the "fastest", and the first has a MIG instance. The variable
 * SIM_GPU holds words that change it:
 *
 *     pcie        there is no NVLink
 *     no-peers    no GPU can reach another
 *     islands     0 and 1 are peers, and so are 2 and 3
 *     hidden      a job can open only the GPUs of its slot, as under HTCondor's device filter
 *     any-shm     IPC works between processes that have different /dev/shm
 *     corrupt     a copy from another process's GPU goes wrong
 *     wrong-gpu   CUDA_VISIBLE_DEVICES is taken to be "0"
 *     tell        each library says on standard error that it was loaded
 *     trace       calls that fail are printed */
#ifndef GPU_DRIVER_MACHINE_H
#define GPU_DRIVER_MACHINE_H

#include <stdbool.h>
#include <stddef.h>

/* A GPU is a number below GPU_COUNT, in PCI order. The MIG instance has the next number. */
enum { GPU_COUNT = 4, MIG_INSTANCE = GPU_COUNT, NO_GPU = -1 };

#define GPU_BYTES (16ULL << 30)
#define INTERNAL __attribute__((visibility("hidden")))

INTERNAL bool machine_has(const char *word);
INTERNAL const char *machine_uuid(int gpu);
INTERNAL int machine_bus(int gpu);
INTERNAL bool machine_can_open(int gpu);
INTERNAL bool machine_are_peers(int a, int b);

/* These find only GPUs that the process can open, and otherwise return NO_GPU. */
INTERNAL int machine_find_nth(long index);
INTERNAL int machine_find_uuid(const char *start, size_t length);

#endif
