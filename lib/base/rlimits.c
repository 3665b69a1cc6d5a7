/* Reading, merging and applying a process's limits. */
#include "base/rlimits.h"

#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

struct rlimits rlimits_of_self(void)
{
    struct rlimits limits = {.umask = (int)umask(0), .nice = getpriority(PRIO_PROCESS, 0)};
    umask((mode_t)limits.umask);
    for (unsigned i = 0; i < RLIM_NLIMITS; i++)
        getrlimit(i, &limits.resources[i]);
    return limits;
}

void rlimits_raise_locked_memory(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0)
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

rlim_t rlimits_reachable(const struct rlimits *limits, unsigned resource)
{
    struct rlimit own = {0};
    getrlimit(resource, &own);
    return MIN(limits->resources[resource].rlim_cur, own.rlim_max);
}

void rlimits_merge(struct rlimits *limits, const struct rlimits *before,
                   const struct rlimits *after)
{
    for (unsigned i = 0; i < RLIM_NLIMITS; i++) {
        struct rlimit *limit = &limits->resources[i];
        if (before->resources[i].rlim_max != after->resources[i].rlim_max) {
            limit->rlim_max = after->resources[i].rlim_max;
            limit->rlim_cur = MIN(limit->rlim_cur, limit->rlim_max);
        }
        if (before->resources[i].rlim_cur != after->resources[i].rlim_cur) {
            limit->rlim_cur = after->resources[i].rlim_cur;
            limit->rlim_max = MAX(limit->rlim_cur, limit->rlim_max);
        }
    }
    if (before->umask != after->umask)
        limits->umask = after->umask;
    limits->nice += after->nice - before->nice;
}

void rlimits_apply(const struct rlimits *limits)
{
    const struct rlimits own = rlimits_of_self();
    umask((mode_t)limits->umask);
    if (limits->nice != own.nice)
        setpriority(PRIO_PROCESS, 0, limits->nice);
    for (unsigned i = 0; i < RLIM_NLIMITS; i++) {
        const struct rlimit *wanted = &limits->resources[i];
        const rlim_t most = own.resources[i].rlim_max;
        if (setrlimit(i, wanted) < 0)
            setrlimit(i, &(struct rlimit){MIN(wanted->rlim_cur, most), most});
    }
}

char rlimits_find_unreachable(const struct rlimits *limits)
{
    static const char options[RLIM_NLIMITS] = {
        [RLIMIT_AS] = 'v',       [RLIMIT_CORE] = 'c',   [RLIMIT_CPU] = 't',
        [RLIMIT_DATA] = 'd',     [RLIMIT_FSIZE] = 'f',  [RLIMIT_LOCKS] = 'x',
        [RLIMIT_MEMLOCK] = 'l',  [RLIMIT_NICE] = 'e',   [RLIMIT_NOFILE] = 'n',
        [RLIMIT_MSGQUEUE] = 'q', [RLIMIT_NPROC] = 'u',  [RLIMIT_RSS] = 'm',
        [RLIMIT_RTPRIO] = 'r',   [RLIMIT_RTTIME] = 'R', [RLIMIT_SIGPENDING] = 'i',
        [RLIMIT_STACK] = 's',
    };
    const struct rlimits own = rlimits_of_self();
    for (unsigned i = 0; i < RLIM_NLIMITS && geteuid() != 0; i++)
        if (limits->resources[i].rlim_cur > own.resources[i].rlim_max)
            return options[i];
    return '\0';
}

static void limit_wire(struct wire *wire, rlim_t *limit)
{
    uint64_t value = *limit;
    wire_u64(wire, &value);
    if (wire->reading)
        *limit = (rlim_t)value;
}

void rlimits_wire(struct wire *wire, struct rlimits *limits)
{
    for (unsigned i = 0; i < RLIM_NLIMITS; i++) {
        limit_wire(wire, &limits->resources[i].rlim_cur);
        limit_wire(wire, &limits->resources[i].rlim_max);
    }
    wire_range(wire, &limits->umask, 0, ACCESSPERMS);
    wire_range(wire, &limits->nice, PRIO_MIN, PRIO_MAX);
}
