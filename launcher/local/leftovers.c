/* Looks at what a process has left running, and keeps count of its time. */
#include "local/leftovers.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/proc.h"

static const double LINGER_SECONDS = 1;

enum { EXCUSED_BYTES = 4 << 20 };

void leftovers_note_input(struct leftovers *leftovers, int input)
{
    leftovers->input = fd_inode(input);
}

void leftovers_look(struct leftovers *leftovers, struct family family)
{
    AUTO_FREE struct relative *members = family_list(family, &leftovers->count);
    double cpu_total = 0;
    leftovers->written_bytes = 0;
    leftovers->has_filter = leftovers->has_runnable = leftovers->has_launcher = false;
    leftovers->has_attached = false;
    for (size_t i = 0; i < leftovers->count; i++) {
        leftovers->has_filter |= members[i].parent_proc_id == proc_self() &&
                                 relative_input(&members[i], leftovers->input) == INPUT_CLOSED_PIPE;
        leftovers->has_runnable |= members[i].runnable;
        leftovers->has_launcher |= relative_is_launcher(&members[i]);
        leftovers->has_attached |= members[i].group == members[i].root->pid;
        leftovers->written_bytes += relative_written_bytes(&members[i]);
        cpu_total += members[i].cpu_seconds;
    }
    if (leftovers->seen && cpu_total > leftovers->cpu_total)
        leftovers->cpu_seconds += cpu_total - leftovers->cpu_total;
    leftovers->cpu_total = cpu_total;
    leftovers->seen = true;
}

void leftovers_name(struct family family, struct strvec *names)
{
    size_t count = 0;
    AUTO_FREE struct relative *members = family_list(family, &count);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *name = file_read_line("/proc/%d/comm", (int)members[i].proc_id);
        if (name && !relative_is_launcher(&members[i]))
            strvec_push_unique(names, name);
    }
}

bool leftovers_are_excused(struct leftovers *leftovers, bool reader_is_behind, uint64_t bytes)
{
    if (!leftovers->has_ticked)
        leftovers->first_bytes = leftovers->last_bytes = bytes;
    const bool stands_still = bytes == leftovers->last_bytes;
    leftovers->has_ticked = true;
    leftovers->last_bytes = bytes;
    return reader_is_behind && (stands_still || leftovers->has_filter ||
                                bytes < leftovers->first_bytes + EXCUSED_BYTES);
}

bool leftovers_are_overdue(struct leftovers *leftovers, int grace)
{
    if (!leftovers->has_runnable)
        leftovers->idle_seconds += LEFTOVERS_TICK_SECONDS;
    const double allowed = leftovers->has_filter ? fmax(grace, LINGER_SECONDS) : LINGER_SECONDS;
    return leftovers->idle_seconds + leftovers->cpu_seconds >= allowed;
}

bool leftovers_is_filter(const struct relative *relative)
{
    return relative->root->ended && relative_input(relative, 0) != INPUT_OTHER;
}
