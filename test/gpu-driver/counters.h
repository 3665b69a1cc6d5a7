/* What the simulated driver has copied for this process. A test program finds the counters with
 * dlsym(), under the name of the variable. */
#ifndef GPU_DRIVER_COUNTERS_H
#define GPU_DRIVER_COUNTERS_H

#include <stdint.h>

struct sim_gpu_counters {
    uint64_t to_host;   /* bytes from a GPU into host memory */
    uint64_t from_host; /* and the other way */
    uint64_t by_ipc;    /* bytes between GPU buffers of two processes */
};

extern struct sim_gpu_counters sim_gpu_counters;

#endif
