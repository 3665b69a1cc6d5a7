/* A history keeps its size by merging its closest points. */
#include "watch/node/account.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

static const double LEAST_RATE_SECONDS = 0.1; /* the kernel counts time in hundredths */

static void merge_closest(struct rank_usage *usage)
{
    struct usage_point *points = usage->history;
    size_t closest = 0;
    uint64_t least = points[1].ms;
    for (size_t i = 1; i + 1 < usage->point_count; i++) {
        if (points[i + 1].ms - points[i - 1].ms < least) {
            least = points[i + 1].ms - points[i - 1].ms;
            closest = i;
        }
    }
    points[closest + 1].bytes = MAX(points[closest + 1].bytes, points[closest].bytes);
    usage->point_count--;
    memmove(points + closest, points + closest + 1,
            (usage->point_count - closest) * sizeof *points);
}

static void add_point(const struct account *account)
{
    struct rank_usage *usage = account->usage;
    usage->history = xreallocarray(usage->history, usage->point_count + 1, sizeof *usage->history);
    usage->history[usage->point_count++] =
        (struct usage_point){(uint64_t)llround(fmax(account->time - account->start, 0) * 1000),
                             usage->cpu_ms, account->top_bytes};
    if (usage->point_count > account->most_points)
        merge_closest(usage);
}

/* A process that has ended is missed until its parent has waited for it, so the time is kept from
 * going back. */
void account_add(struct account *account, double now, struct reading reading)
{
    struct rank_usage *usage = account->usage;
    const uint64_t found_ms = (uint64_t)llround((account->banked + reading.cpu_seconds) * 1000);
    const uint64_t cpu_ms = MAX(usage->cpu_ms, found_ms);
    const double seconds = now - fmax(account->time, account->start);
    if (seconds >= LEAST_RATE_SECONDS)
        usage->cpu_percent = (int)lround((double)(cpu_ms - usage->cpu_ms) / 10 / seconds);
    usage->state = reading.state;
    usage->cpu_ms = cpu_ms;
    usage->bytes = reading.bytes;
    account->time = now;
    account->top_bytes = MAX(reading.top_bytes, reading.bytes);
    usage->peak_bytes = MAX(usage->peak_bytes, account->top_bytes);
    if (account->most_points > 0)
        add_point(account);
}
