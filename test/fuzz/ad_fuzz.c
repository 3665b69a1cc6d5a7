/* Any bytes as both the job ad and the machine ad of a slot. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "condor/slot.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int fd = memfd_create("ad", MFD_CLOEXEC);
    if (fd_write_all(fd, data, size) < 0)
        abort();
    AUTO_STRVEC struct strvec env = {0};
    strvec_pushf(&env, "_CONDOR_JOB_AD=/proc/self/fd/%d", fd);
    strvec_pushf(&env, "_CONDOR_MACHINE_AD=/proc/self/fd/%d", fd);

    struct slot slot = {0};
    struct error error = {0};
    if (slot_read(&slot, &env, &error) == 0 &&
        (slot.cpus < 0 || slot.cpus > MAX_CPUS || slot.gpus.count > MAX_GPUS))
        abort();
    slot_release(&slot);
    return 0;
}
