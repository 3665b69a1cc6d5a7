/* Any bytes as a program whose libraries are read. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/elf.h"
#include "base/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int fd = memfd_create("program", MFD_CLOEXEC);
    if (fd_write_all(fd, data, size) < 0)
        abort();
    AUTO_FREE char *path = xformat("/proc/self/fd/%d", fd);
    AUTO(elf_needs_release) struct elf_needs needs = {0};
    if (!elf_read_needs(path, &needs) && (needs.libraries.count > 0 || needs.run_path))
        abort();
    return 0;
}
