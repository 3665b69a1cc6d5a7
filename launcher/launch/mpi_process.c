/* Walks down /proc's lists of children, which is far cheaper than listing all processes. */
#include "launch/mpi_process.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/family.h"
#include "base/file.h"
#include "base/proc.h"
#include "base/text.h"

enum { MOST_PROCESSES = 64, MOST_CLEARED = 1024 };

static bool has_variable(pid_t id, const char *name)
{
    AUTO_FREE char *value = proc_getenv(id, name);
    return value;
}

static bool read_mappings(struct mpi_process *found, pid_t id)
{
    static const char *const names[] = {"/libmpi.so", "/libmpich.so", "/libmpi_abi.so"};
    AUTO_STRBUF struct strbuf text = {0};
    proc_read(id, "maps", &text);
    const char *maps = strbuf_text(&text);
    const char *name = NULL;
    for (size_t i = 0; i < LENGTH(names) && !name; i++)
        name = strstr(maps, names[i]);
    if (!name)
        return false;
    *found = (struct mpi_process){id, xstrndup(name + 1, strcspn(name + 1, " \n")),
                                  strstr(maps, "/libopen-rte") != NULL};
    const bool is_open_mpi =
        text_matches(found->library, "libmpi.so.[2-9]0*") || strstr(maps, "/libopen-pal");
    found->can_join =
        ((is_open_mpi || strstr(maps, "/libpmix")) && has_variable(id, "PMIX_NAMESPACE")) ||
        (!is_open_mpi && has_variable(id, "PMI_RANK"));
    return true;
}

/* The size of a process's code changes whenever it loads a library or another program. */
static bool has_mpi(struct mpi_process *found, pid_t id, struct strvec *cleared)
{
    AUTO_STRBUF struct strbuf status = {0};
    proc_read(id, "status", &status);
    AUTO_FREE char *state = xformat("%d %" PRIu64 " %" PRIu64, (int)id,
                                    proc_field(&status, "VmExe:"), proc_field(&status, "VmLib:"));
    if (cleared && strvec_contains(cleared, state))
        return false;
    if (read_mappings(found, id))
        return true;
    if (cleared && cleared->count == MOST_CLEARED)
        strvec_release(cleared);
    if (cleared)
        strvec_push(cleared, state);
    return false;
}

/* A PID namespace may have kept an outer one's /proc. */
static pid_t find_id(struct process *rank)
{
    if (proc_self() == getpid())
        return rank->pid;
    size_t count = 0;
    AUTO_FREE struct relative *family = family_list(FAMILY_OF(rank), &count);
    return count > 0 ? family[0].proc_id : 0;
}

bool mpi_process_find(struct mpi_process *found, struct process *rank, struct strvec *cleared)
{
    pid_t queue[MOST_PROCESSES] = {process_is_running(rank) ? find_id(rank) : 0};
    for (size_t next = 0, count = queue[0] > 0; next < count; next++) {
        if (has_mpi(found, queue[next], cleared))
            return true;
        count += proc_list_children(queue[next], queue + count, MOST_PROCESSES - count);
    }
    return false;
}

void mpi_process_release(struct mpi_process *process)
{
    free(process->library);
    *process = (struct mpi_process){0};
}

bool mpi_process_is_in_other_container(const struct mpi_process *process)
{
    AUTO_FREE char *theirs = xformat("/proc/%d/ns/user", (int)process->id);
    return file_exists("%s", theirs) && !file_is_same(theirs, "/proc/self/ns/user") &&
           !has_variable(process->id, "APPTAINER_CONTAINER") &&
           !has_variable(process->id, "SINGULARITY_CONTAINER");
}
