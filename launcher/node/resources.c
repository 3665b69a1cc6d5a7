#include "node/resources.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "topo/cpuset.h"

/* Equal for two processes of one host that see the same thing at `path`. */
static char *file_identity(const char *path)
{
    struct stat status = {0};
    stat(path, &status);
    return xformat("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
}

/* From the local file alone, since asking a directory service can take long. */
static char *user_name(void)
{
    AUTO_STRBUF struct strbuf passwd = {0};
    AUTO_STRVEC struct strvec lines = {0};
    AUTO_FREE char *id = xformat("%ju", (uintmax_t)getuid());
    file_read("/etc/passwd", 1 << 20, &passwd, &(struct error){0});
    strvec_split(&lines, strbuf_text(&passwd), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        AUTO_STRVEC struct strvec fields = {0};
        strvec_split(&fields, lines.items[i], ":");
        if (fields.count > 2 && text_equal(fields.items[2], id))
            return xstrdup(fields.items[0]);
    }
    return xstrdup(id);
}

void survey_identity(struct identity *identity, int number, const struct workspace *workspace)
{
    struct utsname system;
    uname(&system);
    AUTO_FREE char *boot = file_read_line("/proc/sys/kernel/random/boot_id");
    AUTO_FREE char *network = file_identity("/proc/self/ns/net");
    char *directory = getcwd(NULL, 0);
    *identity = (struct identity){
        .number = number,
        .host_id = xformat("%s %s %s", boot ? boot : "", network, system.nodename),
        .host_name = xstrdup(system.nodename),
        .user = user_name(),
        .directory = directory ? directory : xstrdup("."),
        .socket = random_name("@htmpirun/node-"),
        .uid = (int)getuid(),
        .pid_namespace = file_identity("/proc/self/ns/pid"),
        .dev_shm = file_identity("/dev/shm"),
    };
    strvec_extend(&identity->shared_folders, &workspace->shared_folders);
}

static int check_stand_ins(const struct node *node, const struct options *options,
                           struct error *error)
{
    if (!node->in_job || options->dry_run ||
        !(options->topology || options->cpus || options->cpu_list || options->gpus))
        return 0;
    return error_set_status(error, STATUS_USAGE,
                            "--topology, --cpus, --cpu-list and --gpus stand in for a slot, and "
                            "this is a real one; use request_cpus and request_gpus");
}

static int narrow_mask(struct plan_node *grant, const char *list, struct error *error)
{
    AUTO_CPUSET hwloc_bitmap_t wanted = cpuset_parse(list);
    AUTO_FREE char *allowed = cpuset_format(grant->mask);
    if (!wanted || hwloc_bitmap_iszero(wanted) || !hwloc_bitmap_isincluded(wanted, grant->mask))
        return error_set_status(error, STATUS_USAGE,
                                "--cpu-list cannot be '%s'; give some or all of %s", list, allowed);
    hwloc_bitmap_copy(grant->mask, wanted);
    return 0;
}

static int survey_cpus(struct plan_node *grant, struct node *node, const struct options *options,
                       struct error *error)
{
    grant->cpus = options->cpus ? options->cpus : node->slot.cpus;
    if ((options->topology || grant->cpus == 0) && !node_topology(node, error))
        return -1;
    grant->mask = options->topology ? topology_allowed_cpus(node->topology) : cpuset_of_self();
    if (options->cpu_list && narrow_mask(grant, options->cpu_list, error) < 0)
        return -1;
    if (grant->cpus == 0)
        grant->cpus = topology_count_cores(node->topology, grant->mask);
    return 0;
}

static int survey_gpus(struct gpu_list *gpus, const struct node *node,
                       const struct options *options, const struct strvec *env,
                       struct strvec *notes, struct error *error)
{
    if (options->topology && (options->gpus || !node->in_job)) {
        if (gpu_list_from_xml(gpus, options->gpus, options->topology, error) < 0)
            return -1;
        gpu_list_note_lost(gpus, notes);
        return 0;
    }
    if (node->in_job && !options->gpus)
        gpu_list_copy(gpus, &node->slot.gpus);
    else if (gpu_list_discover(gpus, options->gpus, env, "", error) < 0)
        return -1;
    gpu_list_locate(gpus, env, "", notes);
    return 0;
}

/* A job that was moved from openmpiscript keeps seeing what it saw there. */
static bool sees_all_gpus(const struct node *node, const struct options *options)
{
    if (options->gpu_visibility != VISIBILITY_DEFAULT)
        return options->gpu_visibility == VISIBILITY_ALL;
    return options->mpi == MPI_KIND_NONE || node->slot.moved_from;
}

int survey_grant(struct plan_node *grant, struct node *node, const struct options *options,
                 const struct strvec *env, struct strvec *notes, struct error *error)
{
    *grant = (struct plan_node){
        .number = node->identity.number,
        .slot_name = xstrdup(node->slot.name),
        .bind = options->request.bind,
        .membind = options->request.membind,
        .gpus_by_local_rank = sees_all_gpus(node, options),
    };
    if (check_stand_ins(node, options, error) < 0 || survey_cpus(grant, node, options, error) < 0 ||
        survey_gpus(&grant->gpus, node, options, env, notes, error) < 0)
        return -1;
    return gpu_list_rename(&grant->gpus, options->gpu_ids, error);
}
