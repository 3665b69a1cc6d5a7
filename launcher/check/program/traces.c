/* Searches this process's host memory for what is left of a message. It reads through the kernel,
 * which refuses the mappings of devices, and it passes over pages that are not in memory, so that
 * it neither touches hardware nor fills sparse segments. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "parts.h"

enum { RUN_WORDS = MARKER_RUN_BYTES / sizeof(uint64_t), PAGES_AT_ONCE = 4096 };

/* A library may put a header of any length before the data, so the marker may be rotated. */
static bool is_run(const uint64_t *words, uint64_t marker)
{
    const uint64_t twice[2] = {marker, marker};
    return words[0] == words[RUN_WORDS - 1] && words[0] != 0 &&
           memmem(twice, sizeof twice, words, sizeof marker) &&
           memcmp(words, words + 1, MARKER_RUN_BYTES - sizeof marker) == 0;
}

static size_t count_in_page(char *address, uint64_t *copy, size_t size, uint64_t marker)
{
    size_t bytes = 0;
    if (address == (char *)copy || process_vm_readv(getpid(), &(struct iovec){copy, size}, 1,
                                                    &(struct iovec){address, size}, 1, 0) < 0)
        return 0;
    for (size_t i = 0; i < size / sizeof *copy; i += RUN_WORDS)
        bytes += is_run(copy + i, marker) ? MARKER_RUN_BYTES : 0;
    return bytes;
}

static size_t count_in_mapping(char *start, const char *end, uint64_t marker)
{
    const size_t size = (size_t)getpagesize();
    uint64_t *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    size_t bytes = 0;
    for (size_t pages; copy != MAP_FAILED && start < end; start += pages * size) {
        unsigned char is_resident[PAGES_AT_ONCE] = {0};
        pages = (size_t)(end - start) / size;
        pages = pages < PAGES_AT_ONCE ? pages : PAGES_AT_ONCE;
        mincore(start, pages * size, is_resident);
        for (size_t i = 0; i < pages; i++)
            if (is_resident[i] & 1U)
                bytes += count_in_page(start + i * size, copy, size, marker);
    }
    munmap(copy, size);
    return bytes;
}

size_t count_traces(uint64_t marker)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    void *start = NULL;
    void *end = NULL;
    char access[5];
    size_t bytes = 0;
    while (maps && fscanf(maps, "%p-%p %4s%*[^\n]", &start, &end, access) == 3)
        if (access[1] == 'w')
            bytes += count_in_mapping(start, end, marker);
    if (maps)
        fclose(maps);
    return bytes;
}
