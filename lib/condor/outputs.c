/* The rules are those of HTCondor's file_transfer.cpp, from 8.8 to 25. */
#include "condor/outputs.h"

#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/proc.h"
#include "base/text.h"
#include "condor/transfer.h"

/* Returns whether the attribute is there. */
static bool read_list(struct strvec *items, const struct ad *job, const char *attribute)
{
    AUTO_FREE char *list = ad_string(job, attribute);
    for (char *rest = list, *item; (item = strsep(&rest, ","));)
        if (*(item = text_trim(item)))
            strvec_push(items, item);
    return list;
}

static bool read_names(struct strvec *paths, const struct ad *job, const char *attribute)
{
    AUTO_STRVEC struct strvec names = {0};
    const bool is_given = read_list(&names, job, attribute);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_STRVEC struct strvec parts = {0};
        const char *name = names.items[i];
        strvec_split(&parts, name, "/");
        for (size_t j = parts.count; j-- > 0;)
            if (text_equal(parts.items[j], "."))
                strvec_remove(&parts, j);
        if (*name != '/' && !strvec_contains(&parts, "..")) /* others are outside the sandbox */
            strvec_push_owned(paths, strvec_join(&parts, "/"));
    }
    return is_given;
}

static void read_remaps(struct outputs *outputs, const struct ad *job)
{
    AUTO_FREE char *list = ad_string(job, "TransferOutputRemaps");
    AUTO_STRVEC struct strvec remaps = {0};
    strvec_split(&remaps, list ? list : "", ";");
    for (size_t i = 0; i < remaps.count; i++) {
        char *destination = remaps.items[i];
        const char *name = text_trim(strsep(&destination, "="));
        if (destination)
            strvec_pushf(&outputs->remaps, "%s=%s", name, text_trim(destination));
    }
}

/* The file in the sandbox has a name of HTCondor's. Older versions have the real one among the
 * remaps. */
static void read_stream(struct outputs *outputs, const struct ad *job, const char *stream)
{
    AUTO_FREE char *original = xformat("Original%s", stream);
    AUTO_FREE char *streamed = xformat("Stream%s", stream);
    AUTO_FREE char *name = ad_string(job, stream);
    AUTO_FREE char *destination = ad_string(job, ad_find(job, original) ? original : stream);
    if (!name || !destination || strchr(name, '/') || ad_is_true(job, streamed))
        return;
    AUTO_FREE char *start = xformat("%s=", name);
    AUTO_FREE char *own = xformat("%s%s", start, destination);
    const char *pair = own;
    for (size_t i = 0; i < outputs->remaps.count; i++)
        if (text_after(outputs->remaps.items[i], start))
            pair = outputs->remaps.items[i];
    strvec_push_unique(&outputs->streams, pair);
}

/* condor_transfer_data asks for the name as the queue has it, with $(Node) unreplaced, so the queue
 * gets node 0's. Should the job run again, the other nodes must not write to that file. A name
 * without a 0 has had no $(Node). Seen in 23.9. */
static void plan_spool_repair(struct outputs *outputs, const struct ad *job, const char *stream)
{
    AUTO_FREE char *original = xformat("Original%s", stream);
    const char *attribute = ad_find(job, original) ? original : stream;
    AUTO_FREE char *name = ad_string(job, attribute);
    if (ad_find(job, "SUBMIT_Iwd") && name && strchr(name, '0'))
        strvec_pushf(&outputs->spool_repairs, "%s=(Node ?: 0) == 0 ? %s : \"/dev/null\"", stream,
                     ad_find(job, attribute)->expression);
}

void outputs_read(struct outputs *outputs, const struct ad *job)
{
    AUTO_FREE char *policy = ad_string(job, "ParallelShutdownPolicy");
    AUTO_FREE char *when = ad_string(job, "WhenToTransferOutput");
    const struct ad_attribute *statistics = ad_find(job, TRANSFER_STATISTICS);
    outputs->is_named = read_names(&outputs->names, job, "TransferOutput");
    read_names(&outputs->checkpoint_names, job, "TransferCheckpoint");
    read_list(&outputs->inputs, job, "TransferInput");
    read_names(&outputs->spooled, job, "TransferIntermediate");
    read_remaps(outputs, job);
    read_stream(outputs, job, "Out");
    read_stream(outputs, job, "Err");
    plan_spool_repair(outputs, job, "Out");
    plan_spool_repair(outputs, job, "Err");
    outputs->destination =
        ad_string(job, ad_find(job, "OutputDestination") ? "OutputDestination" : "OrigIwd");
    outputs->waits_for_all = text_equal(policy, "WAIT_FOR_ALL");
    outputs->saves_at_evict = text_equal(when, "ON_EXIT_OR_EVICT");
    outputs->earlier_count = statistics ? transfer_read_count(statistics->expression) : 0;
    outputs->command = ad_string(job, "Cmd");
    if (ad_is_true(job, "WantFTOnCheckpoint"))
        (void)ad_int(job, "SuccessCheckpointExitCode", 1, UINT8_MAX, &outputs->checkpoint_code);
}

void outputs_wire(struct wire *wire, struct outputs *outputs)
{
    wire_bool(wire, &outputs->is_named);
    wire_strvec(wire, &outputs->names);
    wire_strvec(wire, &outputs->checkpoint_names);
    wire_strvec(wire, &outputs->inputs);
    wire_strvec(wire, &outputs->remaps);
    wire_optional_string(wire, &outputs->destination);
    wire_strvec(wire, &outputs->streams);
}

void outputs_release(struct outputs *outputs)
{
    strvec_release(&outputs->names);
    strvec_release(&outputs->checkpoint_names);
    strvec_release(&outputs->inputs);
    strvec_release(&outputs->remaps);
    free(outputs->destination);
    strvec_release(&outputs->streams);
    free(outputs->command);
    strvec_release(&outputs->spooled);
    strvec_release(&outputs->spool_repairs);
    *outputs = (struct outputs){0};
}

bool outputs_cover(const struct outputs *outputs, const char *path)
{
    return file_is_within_any(path, &outputs->names) || (!outputs->is_named && !strchr(path, '/'));
}

bool outputs_are_alike(const struct outputs *own, const struct outputs *other)
{
    return own->is_named == other->is_named && text_equal(own->destination, other->destination);
}

static void push_lacking(struct strvec *names, const struct strvec *own, const struct strvec *other)
{
    for (size_t i = 0; i < own->count; i++)
        if (!(i < other->count && text_equal(own->items[i], other->items[i])) &&
            !strvec_contains(other, own->items[i]))
            strvec_push(names, own->items[i]);
}

void outputs_list_own(const struct outputs *own, const struct outputs *other, struct strvec *names)
{
    push_lacking(names, &own->names, &other->names);
    push_lacking(names, &own->checkpoint_names, &other->checkpoint_names);
}

void outputs_list_own_inputs(const struct outputs *own, const struct outputs *other,
                             struct strvec *names)
{
    AUTO_STRVEC struct strvec inputs = {0};
    push_lacking(&inputs, &own->inputs, &other->inputs);
    for (size_t i = 0; i < inputs.count; i++)
        strvec_push(names,
                    *basename(inputs.items[i]) ? basename(inputs.items[i]) : inputs.items[i]);
}

void outputs_list_inputs(const struct outputs *own, struct strvec *names)
{
    outputs_list_own_inputs(own, &(struct outputs){0}, names);
}

static char *name_of(const char *pair)
{
    return xstrndup(pair, strcspn(pair, "="));
}

/* A remap names a file as it arrives, which is without its folders. */
void outputs_list_remapped(const struct outputs *own, const struct outputs *other,
                           struct strvec *paths)
{
    const struct strvec *sides[] = {&own->remaps, &other->remaps};
    for (size_t side = 0; side < LENGTH(sides); side++) {
        for (size_t i = 0; i < sides[side]->count; i++) {
            if (strvec_contains(sides[!side], sides[side]->items[i]))
                continue;
            AUTO_FREE char *name = name_of(sides[side]->items[i]);
            strvec_push(paths, name);
            for (size_t j = 0; j < own->names.count; j++)
                if (text_equal(basename(own->names.items[j]), name))
                    strvec_push(paths, own->names.items[j]);
        }
    }
}

bool outputs_name_this_program(const struct outputs *outputs)
{
    const char *command = outputs->command ? outputs->command : "";
    return file_is_same("/proc/self/exe", command) ||
           file_is_same("/proc/self/exe", basename(command)) ||
           file_is_same("/proc/self/exe", "condor_exec.exe");
}

bool outputs_follow_exit(const struct outputs *outputs)
{
    AUTO_FREE char *parent = file_read_line("/proc/%d/comm", (int)getppid());
    return text_equal(parent, "condor_starter") || outputs_name_this_program(outputs);
}

/* Returns UINT64_MAX if the file system does not tell. */
static uint64_t read_birth(const char *sandbox, const char *name)
{
    AUTO_FREE char *path = *name == '/' ? xstrdup(name) : xformat("%s/%s", sandbox, name);
    struct statx status;
    return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) == 0 &&
                   status.stx_mask & STATX_BTIME
               ? file_time((struct timespec){status.stx_btime.tv_sec, status.stx_btime.tv_nsec})
               : UINT64_MAX;
}

static uint64_t read_mount_time(const char *sandbox)
{
    AUTO_FREE char *path = xformat("%s/var/tmp", sandbox);
    return file_is_same("/var/tmp", path) ? read_birth(sandbox, "var/tmp") : UINT64_MAX;
}

/* The starter makes the streams' files, and the folder that it mounts as /var/tmp, after it has
 * fetched the input, and just before it starts the job. */
uint64_t outputs_start_time(const struct outputs *outputs, const char *sandbox)
{
    for (size_t i = 0; i < outputs->streams.count; i++) {
        AUTO_FREE char *name = name_of(outputs->streams.items[i]);
        const uint64_t birth = read_birth(sandbox, name);
        if (birth != UINT64_MAX)
            return birth;
    }
    return read_mount_time(sandbox);
}

/* A process's age is known only to a tick, and the last input may be less than that older. In doubt
 * a file counts as an input. */
uint64_t outputs_restart_time(const char *sandbox)
{
    const uint64_t lag = 20000000; /* of file times behind the clock, in nanoseconds */
    const uint64_t tick = (uint64_t)(1000000000 / sysconf(_SC_CLK_TCK));
    const uint64_t mounted = read_mount_time(sandbox);
    for (pid_t id = proc_self(), parent; (parent = proc_parent(id)) > 0; id = parent) {
        AUTO_FREE char *name = file_read_line("/proc/%d/comm", (int)parent);
        if (!text_equal(name, "condor_starter"))
            continue;
        const uint64_t began = file_time_now() - proc_age(id);
        return mounted == UINT64_MAX ? began + tick : MAX(began - lag, mounted);
    }
    return UINT64_MAX;
}

bool outputs_have_contents(const struct strvec *inputs)
{
    for (size_t i = 0; i < inputs->count; i++)
        if (text_matches(inputs->items[i], "*/"))
            return true;
    return false;
}

void outputs_list_contents(const struct outputs *outputs, uint64_t start, struct strvec *names)
{
    AUTO_STRVEC struct strvec others = {0};
    outputs_list_own_inputs(outputs, &(struct outputs){0}, &others);
    strvec_extend(&others, &outputs->spooled);
    strvec_extend(&others, &outputs->names);
    strvec_extend(&others, &outputs->checkpoint_names);
    DIR *folder = opendir(".");
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (!text_matches(entry->d_name, ".|..|tmp|var|" SANDBOX_OWN_NAMES) &&
            !strvec_contains(&others, entry->d_name) && read_birth(".", entry->d_name) <= start)
            strvec_push(names, entry->d_name);
    if (folder)
        closedir(folder);
}

/* As realpath(), but it starts from the current directory itself, whatever is mounted over that. */
static char *find_real_path(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    AUTO_FREE char *link = xformat("/proc/self/fd/%d", fd);
    char real[PATH_MAX] = {0};
    return readlink(link, real, sizeof real - 1) > 0 ? xstrdup(real) : NULL;
}

/* HTCondor leaves a socket out of a transfer. */
void outputs_withhold(const char *path)
{
    AUTO_FREE char *sandbox = find_real_path(".");
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        AUTO_FREE char *parent = xstrndup(path, (size_t)(slash - path));
        AUTO_FREE char *real = find_real_path(parent);
        if (!real || !sandbox || !file_is_within(real, sandbox))
            (void)unlink(parent); /* a link, through which nothing may be removed */
    }
    file_remove_tree(path);
    file_make_parents(path, ACCESSPERMS);
    (void)mknod(path, S_IFSOCK | S_IRUSR, 0);
}

#define HIDDEN_FOLDER ".htmpirun-hidden"

void outputs_hide(const char *name)
{
    AUTO_FREE char *path = xformat(HIDDEN_FOLDER "/%s", name);
    file_make_parents(path, S_IRWXU);
    (void)rename(name, path);
}

void outputs_restore(const struct outputs *outputs)
{
    const struct strvec *lists[] = {&outputs->names, &outputs->checkpoint_names};
    struct stat status;
    for (size_t i = 0; i < LENGTH(lists); i++)
        for (char *const *name = lists[i]->items; name && *name; name++)
            if (lstat(*name, &status) == 0 && status.st_mode == (S_IFSOCK | S_IRUSR))
                (void)unlink(*name);
    DIR *hidden = opendir(HIDDEN_FOLDER);
    if (!hidden)
        return;
    for (const struct dirent *entry; (entry = readdir(hidden));) {
        if (text_matches(entry->d_name, ".|.."))
            continue;
        file_remove_tree(entry->d_name); /* the folders of a withheld path */
        (void)renameat(dirfd(hidden), entry->d_name, AT_FDCWD, entry->d_name);
    }
    closedir(hidden);
    (void)rmdir(HIDDEN_FOLDER);
}

void outputs_withhold_streams(const struct outputs *own, const struct outputs *other)
{
    for (size_t i = 0; i < own->streams.count; i++) {
        AUTO_FREE char *name = name_of(own->streams.items[i]);
        struct stat status;
        if (stat(name, &status) == 0 &&
            (other ? strvec_contains(&other->streams, own->streams.items[i]) : status.st_size == 0))
            outputs_withhold(name);
    }
}

void outputs_withhold_missing(const struct outputs *outputs, struct strvec *missing)
{
    for (size_t i = 0; i < outputs->names.count; i++) {
        if (file_exists("./%s", outputs->names.items[i]))
            continue;
        outputs_withhold(outputs->names.items[i]);
        strvec_push(missing, outputs->names.items[i]);
    }
}

static int count_tree(const char *path)
{
    AUTO_FREE char *top = xformat("./%s", path);
    FTS *tree = fts_open((char *[]){top, NULL}, FTS_LOGICAL, NULL);
    int count = 0;
    for (const FTSENT *entry; tree && (entry = fts_read(tree));)
        count += entry->fts_info == FTS_F || entry->fts_info == FTS_D;
    if (tree)
        fts_close(tree);
    return count;
}

/* Those that HTCondor sends where no names are given. */
static void list_changed(uint64_t start, struct strvec *names)
{
    DIR *folder = opendir(".");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        struct stat status;
        if (!text_matches(entry->d_name, SANDBOX_OWN_NAMES) && stat(entry->d_name, &status) == 0 &&
            S_ISREG(status.st_mode) && file_time(status.st_mtim) > start)
            strvec_push(names, entry->d_name);
    }
    if (folder)
        closedir(folder);
}

void outputs_withhold_all(const struct outputs *outputs, uint64_t start)
{
    AUTO_STRVEC struct strvec names = {0};
    strvec_extend(&names, &outputs->names);
    if (!outputs->is_named)
        list_changed(start, &names);
    for (size_t i = 0; i < names.count; i++)
        if (*names.items[i])
            outputs_withhold(names.items[i]);
}

int outputs_count(const struct outputs *outputs, uint64_t start)
{
    AUTO_STRVEC struct strvec changed = {0};
    if (!outputs->is_named)
        list_changed(start, &changed);
    int count = (int)changed.count;
    for (size_t i = 0; i < outputs->names.count; i++)
        count += count_tree(outputs->names.items[i]);
    for (size_t i = 0; i < outputs->streams.count; i++) {
        AUTO_FREE char *name = name_of(outputs->streams.items[i]);
        if (outputs->is_named || text_matches(name, SANDBOX_OWN_NAMES))
            count += count_tree(name);
    }
    return count;
}
