/* Reads what HTCondor granted a node from the starter's variables and the two ads. */
#include "condor/slot.h"

#include <ctype.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "condor/ad.h"

/* Where the job transform in the site's configuration keeps the executable that it replaced. */
#define MOVED_FROM_ATTRIBUTE "HtmpirunMovedFrom"

#define ID_SEPARATORS ", \t"

bool slot_is_job(const struct strvec *env)
{
    return env_get_nonempty(env, "_CONDOR_JOB_AD") || env_get_nonempty(env, "_CONDOR_MACHINE_AD") ||
           env_get_nonempty(env, "_CONDOR_PROCNO");
}

/* An ad that is not there stays empty: a container may have the variable but not the file. */
static int read_ad(struct ad *ad, const char *path, struct error *error)
{
    return path && file_exists("%s", path) ? ad_read(ad, path, error) : 0;
}

/* The nearest folder that has a job ad, or NULL. The caller frees it. */
static char *find_sandbox(const struct strvec *env)
{
    const char *named = env_get_nonempty(env, "_CONDOR_SCRATCH_DIR");
    char *folder = named ? xstrdup(named) : getcwd(NULL, 0);
    while (folder && folder[0] == '/') {
        struct stat status; /* anybody may have put a file in a folder such as /tmp */
        const bool is_open = stat(folder, &status) == 0 && (status.st_mode & S_ISVTX);
        if (file_exists("%s/.job.ad", folder) && (named || !is_open))
            return folder;
        *strrchr(folder, '/') = '\0';
    }
    free(folder);
    return NULL;
}

/* With several queue statements, MaxHosts counts only the nodes of one. */
static bool has_several_nodes(const struct ad *job)
{
    enum { PARALLEL_UNIVERSE = 11 };
    int number = 0;
    if (!ad_int(job, "JobUniverse", PARALLEL_UNIVERSE, PARALLEL_UNIVERSE, &number) &&
        !ad_is_true(job, "WantParallelScheduling"))
        return false;
    return !ad_int(job, "MaxHosts", 1, 1, &number) ||
           ad_int(job, "CurrentHosts", 2, INT_MAX, &number) ||
           ad_int(job, "TotalSubmitProcs", 2, INT_MAX, &number);
}

void slot_name_ads(struct strvec *env, const char *sandbox)
{
    env_set(env, "_CONDOR_SCRATCH_DIR", sandbox);
    env_setf(env, "_CONDOR_JOB_AD", "%s/.job.ad", sandbox);
    env_setf(env, "_CONDOR_MACHINE_AD", "%s/.machine.ad", sandbox);
}

/* The dedicated scheduler runs such a job, but its starter is that of an ordinary one. */
static bool adopt_parallel_scheduling(struct strvec *env, const struct ad *job)
{
    int number = 0;
    int count = 0;
    AUTO_FREE char *spool = ad_string(job, "RemoteSpoolDir");
    if (!ad_is_true(job, "WantParallelScheduling") || !spool ||
        !ad_int(job, "CurrentHosts", 1, INT_MAX, &count) ||
        !ad_int(job, "Node", 0, INT_MAX, &number))
        return false;
    env_setf(env, "_CONDOR_PROCNO", "%d", number);
    env_setf(env, "_CONDOR_NPROCS", "%d", count);
    env_set(env, "_CONDOR_REMOTE_SPOOL_DIR", spool);
    return true;
}

bool slot_lacks_spool(const struct strvec *env)
{
    AUTO_AD struct ad job = {0};
    return read_ad(&job, env_get_nonempty(env, "_CONDOR_JOB_AD"), &(struct error){0}) == 0 &&
           ad_is_true(&job, "WantParallelScheduling");
}

int slot_recover_env(struct strvec *env, struct error *error)
{
    AUTO_FREE char *sandbox = slot_is_job(env) ? NULL : find_sandbox(env);
    if (sandbox)
        slot_name_ads(env, sandbox);
    AUTO_AD struct ad job = {0};
    const char *path = env_get_nonempty(env, "_CONDOR_JOB_AD");
    if (read_ad(&job, path, error) < 0)
        return -1;
    if (!has_several_nodes(&job) || (!sandbox && adopt_parallel_scheduling(env, &job)))
        return 0;
    return error_set(error,
                     "%s is that of a parallel job, but _CONDOR_PROCNO is not set, so its nodes "
                     "cannot meet; use the parallel universe, and start htmpirun with the job's "
                     "environment, outside any container",
                     path);
}

bool slot_was_moved(const struct strvec *env)
{
    AUTO_AD struct ad job = {0};
    (void)read_ad(&job, env_get_nonempty(env, "_CONDOR_JOB_AD"), &(struct error){0});
    return ad_find(&job, MOVED_FROM_ATTRIBUTE);
}

static int read_cpus(struct slot *slot, const struct ad *job, const struct ad *machine,
                     const char *machine_path, struct error *error)
{
    const struct ad_attribute *cpus = ad_find(machine, "Cpus");
    if (cpus && !ad_int(machine, "Cpus", 1, MAX_CPUS, &slot->cpus))
        return error_set(error, "%s, line %d: Cpus is %.40s, which is no number from 1 to %d",
                         machine_path, cpus->line, cpus->expression, MAX_CPUS);
    (void)ad_int(job, "RequestCpus", 1, cpus ? slot->cpus : MAX_CPUS, &slot->cpus);
    return 0;
}

static void add_assigned(struct slot *slot, const char *tag, const char *ids)
{
    AUTO_STRVEC struct strvec list = {0};
    strvec_split(&list, ids ? ids : "", ID_SEPARATORS);
    AUTO_FREE char *joined = strvec_join(&list, ",");
    if (list.count > 0)
        env_set(&slot->assigned, tag, joined);
}

/* Taking a damaged list for none would leave every rank with all of the slot's GPUs. */
static int check_gpu_list(const struct ad *machine, const char *machine_path, struct error *error)
{
    const struct ad_attribute *assigned = ad_find(machine, "AssignedGPUs");
    AUTO_FREE char *ids = ad_string(machine, "AssignedGPUs");
    if (assigned && !ids && strcasecmp(assigned->expression, "undefined") != 0)
        return error_set(error, "%s, line %d: AssignedGPUs is no quoted string of ids",
                         machine_path, assigned->line);
    return 0;
}

static void assigned_from_ad(struct slot *slot, const struct ad *machine)
{
    const size_t length = strlen("Assigned");
    for (size_t i = 0; i < machine->count; i++) {
        const char *name = machine->items[i].name;
        if (strncasecmp(name, "Assigned", length) == 0 && name[length]) {
            AUTO_FREE char *ids = ad_string(machine, name);
            add_assigned(slot, name + length, ids);
        }
    }
}

static void assigned_from_env(struct slot *slot, const struct strvec *env)
{
    for (size_t i = 0; i < env->count; i++) {
        const char *entry = text_after(env->items[i], "_CONDOR_Assigned");
        const char *equals = entry ? strchr(entry, '=') : NULL;
        if (equals) {
            AUTO_FREE char *tag = xstrndup(entry, (size_t)(equals - entry));
            add_assigned(slot, tag, equals + 1);
        }
    }
}

/* A property of one GPU: from its nested ad, else from the flat attributes of older releases, else
 * from those that all of the machine's GPUs have in common, as with a single one. */
static char *gpu_property(const struct ad *machine, const char *id, const char *property)
{
    AUTO_FREE char *word = xstrdup(id);
    for (char *next = word; *next; next++)
        if (!isalnum((unsigned char)*next))
            *next = '_';

    AUTO_AD struct ad nested = {0};
    AUTO_FREE char *nested_name = xformat("GPUs_%s", word);
    ad_nested(machine, nested_name, &nested);
    char *value = ad_string(&nested, property);

    const char *const prefixes[] = {word, "CUDA", "GPU", "OCL"};
    for (size_t i = 0; !value && i < LENGTH(prefixes); i++) {
        AUTO_FREE char *name = xformat("%s%s", prefixes[i], property);
        value = ad_string(machine, name);
    }
    return value;
}

/* The whole UUID that the starter has put in CUDA_VISIBLE_DEVICES for the GPU at `position` among
 * the `ids`, or NULL. It does so from HTCondor 24.0.14 and 25.0.3, also where the ids are indices;
 * those can only be paired with the UUIDs in order. */
static const char *starters_uuid(const struct strvec *ids, size_t position,
                                 const struct strvec *visible)
{
    const char *id = ids->items[position];
    for (size_t i = 0; i < visible->count && text_after(id, "GPU-"); i++)
        if (text_after(visible->items[i], id) && !text_equal(visible->items[i], id))
            return visible->items[i];
    const bool pairs = text_after(id, "CUDA") && visible->count == ids->count;
    return pairs && text_matches(visible->items[position], "GPU-*-*") ? visible->items[position]
                                                                      : NULL;
}

static int read_gpus(struct slot *slot, const struct ad *machine, const struct strvec *env,
                     struct error *error)
{
    const char *assigned = slot_assigned(slot, "GPUs");
    const char *variable = env_get(env, "CUDA_VISIBLE_DEVICES");
    AUTO_STRVEC struct strvec ids = {0};
    AUTO_STRVEC struct strvec visible = {0};
    strvec_split(&ids, assigned ? assigned : "", ID_SEPARATORS);
    strvec_split(&visible, variable ? variable : "", ID_SEPARATORS);
    if (ids.count > MAX_GPUS)
        return error_set(error, "AssignedGPUs lists %zu devices, more than the limit of %d",
                         ids.count, MAX_GPUS);

    for (size_t i = 0; i < ids.count && !gpu_id_means_none(ids.items[i]); i++) {
        AUTO_FREE char *pci = gpu_property(machine, ids.items[i], "DevicePciBusId");
        AUTO_FREE char *uuid = gpu_property(machine, ids.items[i], "DeviceUuid");
        gpu_list_add(&slot->gpus, ids.items[i], pci,
                     uuid ? uuid : starters_uuid(&ids, i, &visible));
    }
    return 0;
}

/* Words are set apart by blanks. Single quotes protect blanks, and '' within them is a quote. */
static void split_quoted(struct strvec *words, const char *text)
{
    while (*(text += strspn(text, " \t"))) {
        struct strbuf word = {0};
        for (bool quoted = false; *text && (quoted || !strchr(" \t", *text)); text++) {
            if (quoted && text_after(text, "''"))
                strbuf_addc(&word, *text++);
            else if (*text == '\'')
                quoted = !quoted;
            else
                strbuf_addc(&word, *text);
        }
        strvec_push_owned(words, strbuf_detach(&word));
    }
}

static void read_user_env(struct slot *slot, const struct ad *job)
{
    AUTO_FREE char *environment = ad_string(job, "Environment");
    AUTO_FREE char *old_form = ad_string(job, "Env");
    AUTO_STRVEC struct strvec entries = {0};
    if (environment)
        split_quoted(&entries, environment);
    else if (old_form)
        strvec_split(&entries, old_form, ";");
    env_apply(&slot->user_env, &entries);
}

/* The ad holds a number or a string. */
static int read_signal(const struct ad *job, const char *attribute)
{
    int number = 0;
    AUTO_FREE char *text = ad_string(job, attribute);
    if (!ad_int(job, attribute, 1, NSIG - 1, &number) && text)
        (void)text_to_signal(text, &number);
    return number;
}

static void read_job(struct slot *slot, const struct ad *job)
{
    slot->soft_kill_signal = read_signal(job, "KillSig");
    slot->remove_kill_signal = read_signal(job, "RemoveKillSig");
    slot->moved_from = ad_string(job, MOVED_FROM_ATTRIBUTE);
    slot->has_chirp = ad_is_true(job, "WantIOProxy");
    slot->has_run_before = ad_int(job, "NumShadowStarts", 2, INT_MAX, &(int){0});
    (void)ad_int(job, "ClusterId", 0, INT_MAX, &slot->cluster);
    (void)ad_int(job, "ProcId", 0, INT_MAX, &slot->proc);
    (void)ad_int(job, "AllowedExecuteDuration", 1, INT_MAX, &slot->allowed_seconds);
    read_user_env(slot, job);
    outputs_read(&slot->outputs, job);
}

int slot_read(struct slot *slot, const struct strvec *env, struct error *error)
{
    const char *machine_path = env_get_nonempty(env, "_CONDOR_MACHINE_AD");
    AUTO_AD struct ad job = {0};
    AUTO_AD struct ad machine = {0};
    if (read_ad(&job, env_get_nonempty(env, "_CONDOR_JOB_AD"), error) < 0 ||
        read_ad(&machine, machine_path, error) < 0 ||
        read_cpus(slot, &job, &machine, machine_path, error) < 0 ||
        check_gpu_list(&machine, machine_path, error) < 0)
        return -1;

    read_job(slot, &job);
    (void)ad_int(&machine, "Memory", 1, INT_MAX, &slot->memory_mb);
    if (!ad_int(&job, "RequestMemory", 1, INT_MAX, &slot->requested_mb))
        slot->requested_mb = slot->memory_mb;
    slot->transfers_files =
        text_equal(env_get(env, "_CONDOR_JOB_IWD"), env_get(env, "_CONDOR_SCRATCH_DIR")) &&
        env_get(env, "_CONDOR_JOB_IWD");
    slot->name = ad_string(&machine, "Name");
    if (!slot->name)
        slot->name = xstrdup(env_get_nonempty(env, "_CONDOR_SLOT"));
    if (machine.count > 0)
        assigned_from_ad(slot, &machine);
    else
        assigned_from_env(slot, env);
    return read_gpus(slot, &machine, env, error);
}

const char *slot_assigned(const struct slot *slot, const char *tag)
{
    const size_t length = strlen(tag);
    for (size_t i = 0; i < slot->assigned.count; i++) {
        const char *entry = slot->assigned.items[i];
        if (strncasecmp(entry, tag, length) == 0 && entry[length] == '=')
            return entry + length + 1;
    }
    return NULL;
}

void slot_release(struct slot *slot)
{
    free(slot->name);
    gpu_list_release(&slot->gpus);
    strvec_release(&slot->user_env);
    outputs_release(&slot->outputs);
    strvec_release(&slot->assigned);
    free(slot->moved_from);
    *slot = (struct slot){0};
}
