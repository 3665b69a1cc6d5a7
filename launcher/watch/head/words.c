/* Each is short, however large the job. */
#include "watch/head/words.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "report/common.h"

enum { LONGEST_LIST = 48 };

char *words_for_numbers(const char *noun, hwloc_const_bitmap_t numbers)
{
    const int count = hwloc_bitmap_weight(numbers);
    AUTO_FREE char *list = cpuset_format(numbers);
    char *cut = strlen(list) > LONGEST_LIST ? memrchr(list, ',', LONGEST_LIST) : NULL;
    if (!cut)
        return xformat("%s%s %s", noun, plural(count), list);
    *cut = '\0';
    AUTO_CPUSET hwloc_bitmap_t shown = cpuset_parse(list);
    return xformat("%ss %s and %d more", noun, list, count - hwloc_bitmap_weight(shown));
}

char *words_for_seconds(double seconds)
{
    const long long whole = llround(seconds);
    if (whole < 60)
        return xformat("%.1f s", seconds);
    return whole < 3600 ? xformat("%lld:%02lld", whole / 60, whole % 60)
                        : xformat("%lld:%02lld:%02lld", whole / 3600, whole / 60 % 60, whole % 60);
}

char *words_for_memory(uint64_t bytes, const struct identity *node)
{
    return node && node->memory_mb ? xformat("%d of %d MB", to_megabytes(bytes), node->memory_mb)
                                   : xformat("%d MB", to_megabytes(bytes));
}

char *words_for_step(const struct step_usage *step)
{
    AUTO_FREE char *program = report_printable(step->program);
    return step->number < 0 ? xformat("A step from outside (%s)", program)
                            : xformat("Step %d (%s)", step->number, program);
}
