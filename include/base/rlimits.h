/* What a child inherits besides variables and descriptors: resource limits, umask and niceness.
 * They are kept as a value and applied only in a child, so that they never bind the launcher. */
#ifndef BASE_RLIMITS_H
#define BASE_RLIMITS_H

#include <sys/resource.h>

#include "base/wire.h"

struct rlimits {
    struct rlimit resources[RLIM_NLIMITS];
    int umask;
    int nice;
};

struct rlimits rlimits_of_self(void);

/* Raises the calling process's soft limit on locked memory to its hard limit. RDMA adapters need
 * their queues and buffers locked. */
void rlimits_raise_locked_memory(void);

/* The soft limit that rlimits_apply() would give a resource. */
rlim_t rlimits_reachable(const struct rlimits *limits, unsigned resource);

/* Copies into `limits` each value that differs between `before` and `after`. */
void rlimits_merge(struct rlimits *limits, const struct rlimits *before,
                   const struct rlimits *after);

/* Sets them on the calling process, each as far as its hard limit allows. */
void rlimits_apply(const struct rlimits *limits);

/* The option of ulimit, such as 's', for a limit that rlimits_apply() would fall short of; or 0. */
char rlimits_find_unreachable(const struct rlimits *limits);

void rlimits_wire(struct wire *wire, struct rlimits *limits);

#endif
