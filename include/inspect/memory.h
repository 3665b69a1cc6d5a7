/* How much memory a process has, and a slot. All figures are bytes, and 0 where the kernel does not
 * tell. A process goes by its id in /proc. */
#ifndef INSPECT_MEMORY_H
#define INSPECT_MEMORY_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process_memory {
    uint64_t resident;
    uint64_t mapped; /* the part of it that is files or shared memory */
    uint64_t high_water;
};

/* This one is cheap, and never blocks. */
struct process_memory memory_of_process(pid_t id);

/* The part of a process's resident memory that is other processes' share of the pages that they
 * have in common. The kernel walks every page for it, at some 10 ms a gigabyte. It is false if
 * the process is gone. */
bool memory_owed_by_others(pid_t id, uint64_t *bytes);

/* The control group that holds this process to the least memory. Start it as {0}. */
struct memory_group {
    char *statistics; /* the path of that file; NULL if there is no limit */
    bool is_version_1;
    uint64_t limit;
};

/* `root` is "" but in tests, where it holds a made-up /proc and /sys. */
void memory_group_find(struct memory_group *group, const char *root);

/* What the kernel cannot take back from the group: the page cache is left out. */
uint64_t memory_group_use(const struct memory_group *group);

void memory_group_release(struct memory_group *group);

#endif
