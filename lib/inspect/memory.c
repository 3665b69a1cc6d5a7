/* Reads /proc/PID/status and smaps_rollup, and the files of either version of control groups. */
#include "inspect/memory.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/proc.h"
#include "base/text.h"

struct process_memory memory_of_process(pid_t id)
{
    AUTO_STRBUF struct strbuf text = {0};
    proc_read(id, "status", &text);
    return (struct process_memory){proc_field(&text, "VmRSS:") << 10,
                                   (proc_field(&text, "RssFile:") + proc_field(&text, "RssShmem:"))
                                       << 10,
                                   proc_field(&text, "VmHWM:") << 10};
}

bool memory_owed_by_others(pid_t id, uint64_t *bytes)
{
    AUTO_STRBUF struct strbuf text = {0};
    proc_read(id, "smaps_rollup", &text);
    *bytes = (proc_field(&text, "Rss:") - proc_field(&text, "Pss:")) << 10;
    return text.length > 0;
}

/* For no limit, version 2 says "max" and version 1 a huge number. */
static void find_least_limit(struct memory_group *group, const char *root, char *path,
                             bool is_version_1)
{
    static const uint64_t unlimited = 1ULL << 60;
    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        *end = '\0';
        AUTO_FREE char *folder =
            xformat("%s/sys/fs/cgroup%s%s", root, is_version_1 ? "/memory" : "", path);
        AUTO_FREE char *text =
            file_read_line("%s/memory.%s", folder, is_version_1 ? "limit_in_bytes" : "max");
        const uint64_t limit = text ? strtoull(text, NULL, 10) : 0;
        if (limit > 0 && limit < (group->limit ? group->limit : unlimited)) {
            free(group->statistics);
            *group = (struct memory_group){xformat("%s/memory.stat", folder), is_version_1, limit};
        }
    }
}

void memory_group_find(struct memory_group *group, const char *root)
{
    AUTO_FREE char *path = xformat("%s/proc/self/cgroup", root);
    AUTO_STRBUF struct strbuf text = {0};
    AUTO_STRVEC struct strvec lines = {0};
    file_read(path, MAX_LINE_BYTES, &text, &(struct error){0});
    strvec_split(&lines, strbuf_text(&text), "\n");
    for (size_t i = 0; i < lines.count; i++)
        if (text_matches(lines.items[i], "0::/*|*:memory:/*"))
            find_least_limit(group, root, strchr(lines.items[i], '/'), lines.items[i][0] != '0');
}

uint64_t memory_group_use(const struct memory_group *group)
{
    AUTO_STRBUF struct strbuf text = {0};
    if (group->statistics)
        file_read(group->statistics, MAX_LINE_BYTES, &text, &(struct error){0});
    return group->is_version_1 ? proc_field(&text, "total_rss ") + proc_field(&text, "total_shmem ")
                               : proc_field(&text, "anon ") + proc_field(&text, "shmem ");
}

void memory_group_release(struct memory_group *group)
{
    free(group->statistics);
    *group = (struct memory_group){0};
}
