/* Shows the limit on locked memory, and where the job may use RDMA tries to lock as much as that
 * needs. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "parts.h"

/* The mapping is read-only, so that every page is the kernel's zero page and takes no memory. */
static bool can_lock(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    const bool locked = mlock(memory, bytes) == 0;
    munmap(memory, bytes);
    return locked;
}

void check_locked_memory(const struct job *job)
{
    const char *needed = getenv("HTMPI_CLAIM_LOCKED_MIB");
    const char *carrier = getenv("HTMPI_CLAIM_BETWEEN_HOSTS");
    if (needed && !can_lock(strtoul(needed, NULL, 10) << 20))
        find(carrier && strcmp(carrier, "RDMA") == 0 ? FAILURE : WARNING,
             "cannot lock the %.10s MiB of memory that RDMA needs; set LimitMEMLOCK=infinity for "
             "condor.service",
             needed);

    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    long long kib = limit.rlim_cur == RLIM_INFINITY ? LLONG_MAX : (long long)(limit.rlim_cur >> 10);
    MPI_Allreduce(MPI_IN_PLACE, &kib, 1, MPI_LONG_LONG, MPI_MIN, MPI_COMM_WORLD);
    if (job->rank == 0 && kib == LLONG_MAX)
        printf("locked memory: unlimited\n");
    else if (job->rank == 0)
        printf("locked memory: %lld KiB a rank\n", kib);
}
