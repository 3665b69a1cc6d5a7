/* condor/outputs.h has HTCondor's rules. */
#include "files/handover.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "condor/chirp.h"
#include "files/status.h"

/* For a version to reach the access point. */
static const double SEND_SECONDS = 60;
static const double SEND_BYTES_PER_SECOND = 1e6;

static int check_named(const struct local *local, struct error *error)
{
    AUTO_STRVEC struct strvec missing = {0};
    outputs_withhold_missing(&local->slot.outputs, &missing);
    AUTO_FREE char *names = strvec_join(&missing, ", ");
    return missing.count == 0 ? 0
                              : error_set(error,
                                          "transfer_output_files names %.1000s, which the job has "
                                          "not written; correct the name",
                                          names);
}

static void list_spared(const struct outputs *own, const struct outputs *head, struct strvec *paths)
{
    outputs_list_own(own, head, paths);
    outputs_list_remapped(own, head, paths);
}

/* Large inputs are mostly unchanged files, and those stay where they are. A node's own unnamed
 * inputs are never replaced by node 0's, so no stale file may come back among them. */
void handover_hide_inputs(const struct local *local, const struct outputs *head)
{
    const struct outputs *own = &local->slot.outputs;
    AUTO_STRVEC struct strvec inputs = {0};
    AUTO_STRVEC struct strvec own_inputs = {0};
    AUTO_STRVEC struct strvec spared = {0};
    if (!local->ends_job || !text_equal(local->sandbox_prefix, ""))
        return;
    outputs_list_inputs(own, &inputs);
    list_spared(own, head, &spared);
    outputs_list_own_inputs(own, head, &own_inputs);
    const bool has_unnamed = outputs_have_contents(&inputs) && !outputs_have_contents(&own_inputs);
    DIR *list = opendir(".");
    for (const struct dirent *entry; list && (entry = readdir(list));) {
        const char *name = entry->d_name;
        struct statx status;
        if (text_matches(name, ".|..|.htmpirun-*|tmp|var|" SANDBOX_OWN_NAMES) ||
            file_holds_any(name, &spared) || status_read(AT_FDCWD, name, &status) < 0)
            continue;
        if ((S_ISDIR(status.stx_mode) || status_made_time(&status) > local->times.job ||
             file_holds_any(name, &own->names) || file_holds_any(name, &own->checkpoint_names)) &&
            (strvec_contains(&inputs, name) ||
             (has_unnamed && status_time(status.stx_btime) <= local->times.delivered)))
            outputs_hide(name);
    }
    if (list)
        closedir(list);
}

/* Every node has got these from the spool, and node 0 may have changed them since. */
static void remove_spooled(const struct local *local, const struct strvec *spared)
{
    struct statx status;
    for (char *const *name = local->slot.outputs.spooled.items; name && *name; name++)
        if (!strvec_contains(spared, *name) && !text_matches(*name, "*/*|" SANDBOX_OWN_NAMES) &&
            status_read(AT_FDCWD, *name, &status) == 0 &&
            status_made_time(&status) <= local->times.delivered)
            (void)unlink(*name);
}

/* A wrapper script goes on, and may put files of its own in a folder. Under --files off each node
 * sends what it has. */
static void withhold_common(const struct local *local, const struct departure *departure)
{
    const struct outputs *own = &local->slot.outputs;
    const struct strvec *names = departure->is_checkpoint && own->checkpoint_names.count > 0
                                     ? &own->checkpoint_names
                                     : &own->names;
    AUTO_STRVEC struct strvec spared = {0};
    if (departure->head)
        list_spared(own, departure->head, &spared);
    if (!own->is_named && !departure->is_checkpoint && departure->has_no_copies)
        remove_spooled(local, &spared);
    for (char *const *name = names->items; name && *name; name++) {
        if (!**name || strvec_contains(&spared, *name) || text_matches(*name, SANDBOX_OWN_NAMES))
            continue;
        if (!departure->has_run || !file_exists("%s", *name) ||
            (departure->has_no_copies && !file_holds_any(*name, departure->kept) &&
             (local->ends_job || !file_exists("%s/.", *name))))
            outputs_withhold(*name);
        else if (!departure->has_no_copies)
            strvec_push(departure->kept, *name);
    }
}

/* By a relative path, since the sandbox's own may lead into a mount. */
static int enter_sandbox(const struct local *local)
{
    if (!local->position.parallel || !local->slot.transfers_files)
        return -1;
    if (!local->sandbox_prefix)
        return chdir(job_env_sandbox(&local->env));
    for (const char *slash = local->sandbox_prefix; (slash = strchr(slash, '/')); slash++)
        if (chdir("..") < 0)
            return -1;
    return 0;
}

int handover_leave(const struct local *local, const struct departure *departure, int *count,
                   struct error *error)
{
    const struct outputs *own = &local->slot.outputs;
    const bool is_alike = !departure->head || outputs_are_alike(own, departure->head);
    const bool is_last = local->ends_job && !departure->is_checkpoint;
    if (enter_sandbox(local) < 0)
        return 0;
    if (is_alike && local->sandbox_prefix && (is_last || departure->has_no_copies))
        withhold_common(local, departure);
    if (departure->is_checkpoint)
        return 0;
    const int result = is_last && local->sandbox_prefix ? check_named(local, error) : 0;
    if (is_alike)
        outputs_withhold_streams(own, departure->head);
    *count = outputs_count(own, local->times.job);
    return result;
}

/* Under --files off the head's own file goes all the same. */
int handover_finish(const struct local *local, const struct strvec *kept, bool has_moved_files,
                    struct error *error)
{
    if (!local->ends_job || !text_equal(local->sandbox_prefix, ""))
        return 0;
    for (char *const *path = kept->items; path && *path; path++)
        if (**path != '/' && !text_matches(*path, "..|../*|*/../*|*/..") &&
            outputs_cover(&local->slot.outputs, *path) &&
            (has_moved_files || !file_exists("%s", *path)))
            outputs_withhold(*path);
    return check_named(local, error);
}

/* The submit folder may lack its folders, so it arrives at the top. */
static void send_version(const struct local *local, struct chirp *chirp, const char *path,
                         const char *suffix, struct error *error)
{
    AUTO_FREE char *in_sandbox = xformat("%s%s", local->sandbox_prefix, path);
    AUTO_FREE char *name = xformat("%s%s", in_sandbox, suffix);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (outputs_cover(&local->slot.outputs, in_sandbox) || fstat(fd, &status) < 0)
        return;
    const size_t size = (size_t)status.st_size;
    char *bytes = mmap(NULL, size + 1, PROT_READ, MAP_PRIVATE, fd, 0);
    struct error failure = {.text = "it cannot be mapped"};
    text_replace_byte(name, '/', '_');
    chirp_set_timeout(chirp, SEND_SECONDS + (double)size / SEND_BYTES_PER_SECOND);
    if (bytes == MAP_FAILED ||
        chirp_put_file(chirp, name, &(struct strbuf){bytes, size}, &failure) != CHIRP_OK)
        error_set(error, "cannot send %s home: %s", name, failure.text);
    munmap(bytes, size + 1);
}

void handover_send_versions(const struct local *local, const struct strvec *own,
                            const struct strvec *others, struct error *error)
{
    struct chirp *chirp = local->sandbox_prefix && own->count + others->count > 0
                              ? chirp_create(job_env_chirp_config(&local->env), error)
                              : NULL;
    for (size_t i = 0; chirp && !error->status && i < own->count; i++)
        send_version(local, chirp, own->items[i], ".node0", error);
    for (size_t i = 0; chirp && !error->status && i < others->count; i++)
        send_version(local, chirp, others->items[i], "", error);
    chirp_destroy(chirp);
}
