/* A step's CPUs and GPUs are its share of the slot's; outside a job of the machine's, or of what
 * the options put in their place. */
#include "node/resources.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/file.h"
#include "mpi/gpu_variables.h"
#include "topo/cpuset.h"
#include "topo/machine.h"

static int check_stand_ins(const struct local *local, const struct options *options,
                           struct error *error)
{
    if (!local->in_job || options->dry_run ||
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

static int survey_cpus(struct plan_node *grant, struct local *local, const struct options *options,
                       struct error *error)
{
    grant->cpus = options->cpus ? options->cpus : local->slot.cpus;
    const bool needs_topology = options->topology || grant->cpus == 0;
    const struct topology *topology = needs_topology ? local_topology(local, error) : NULL;
    if (needs_topology && !topology)
        return -1;
    grant->mask = options->topology ? topology_allowed_cpus(topology) : cpuset_of_self();
    if (options->cpu_list && narrow_mask(grant, options->cpu_list, error) < 0)
        return -1;
    if (grant->cpus == 0)
        grant->cpus = options->use_hwthreads ? hwloc_bitmap_weight(grant->mask)
                                             : topology_count_cores(topology, grant->mask);
    return 0;
}

static int survey_gpus(struct gpu_list *gpus, const struct local *local,
                       const struct options *options, const struct strvec *env,
                       struct strvec *notes, struct error *error)
{
    if (options->topology && (options->gpus || !local->in_job)) {
        if (gpu_list_from_xml(gpus, options->gpus, options->topology, error) < 0)
            return -1;
        gpu_list_note_lost(gpus, notes);
        return 0;
    }
    if (local->in_job && !options->gpus)
        gpu_list_copy(gpus, &local->slot.gpus);
    else if (gpu_list_discover(gpus, options->gpus, env, "", error) < 0)
        return -1;
    gpu_list_locate(gpus, env, "", notes);
    return 0;
}

/* Under mpirun, programs choose their GPU by their local rank. */
static bool sees_all_gpus(const struct options *options)
{
    if (options->gpu_visibility != VISIBILITY_DEFAULT)
        return options->gpu_visibility == VISIBILITY_ALL;
    return options->mpi == MPI_KIND_NONE || options->demand.manner != MANNER_OWN;
}

/* Under openmpiscript every rank has its whole slot. A moved job loses nothing by being pinned if
 * it has a rank for each CPU. With fewer it may be running threads, so it stays as it was. */
static bool stays_unbound(const struct step_context *step)
{
    const struct local *local = step->local;
    return local->slot.moved_from && step->share.is_divided &&
           step->share.ranks < step->resources.grant.cpus &&
           !step->options.request.threads_per_rank && !options_source_sets(local->options, "bind");
}

int resources_survey_cpus(struct step_context *step, struct error *error)
{
    const struct options *options = &step->options;
    step->resources.request = options->request;
    step->resources.grant = (struct plan_node){
        .number = step->local->identity.number,
        .slot_name = xstrdup(step->local->slot.name),
        .bind = options->request.bind,
        .membind = options->request.membind,
        .gpus_by_local_rank = sees_all_gpus(options),
    };
    if (check_stand_ins(step->local, options, error) < 0 ||
        survey_cpus(&step->resources.grant, step->local, options, error) < 0)
        return -1;
    if (step->share.cpus)
        step->resources.grant.cpus = step->share.cpus;
    if (stays_unbound(step))
        step->resources.grant.bind = BIND_NONE;
    return 0;
}

static bool shares_gpus(const struct local *local, const struct options *options)
{
    return local->shares_gpus && !options->gpus;
}

/* Of GPUs that other jobs have too, a step takes no more than it has CPUs to drive. */
static int find_gpu_limit(const struct step_context *step)
{
    const struct request *request = &step->options.request;
    const struct plan_node *grant = &step->resources.grant;
    const int ranks_per_gpu = MAX(request->ranks_per_gpu, 1);
    const int wanted = step->share.is_counted
                           ? howmany(step->share.ranks, ranks_per_gpu)
                           : grant->cpus / MAX(request->threads_per_rank, 1) / ranks_per_gpu;
    return MIN(MAX(wanted, 1), (int)grant->gpus.count);
}

int resources_survey_devices(struct step_context *step, struct error *error)
{
    struct resources *resources = &step->resources;
    struct gpu_list *gpus = &resources->grant.gpus;
    const struct strvec *env = step->gpu_choice ? &step->local->env : &step->env;
    if (survey_gpus(gpus, step->local, &step->options, env, &resources->notes, error) < 0)
        return -1;
    resources->gpu_count = (int)gpus->count;
    if (step->gpu_choice)
        gpu_list_apply_choice(gpus, step->gpu_choice);
    if (gpu_list_rename(gpus, step->options.gpu_ids, error) < 0)
        return -1;
    if (step->options.gpu_ids == GPU_IDS_AS_GRANTED && step->local->in_job && !step->options.gpus)
        gpu_list_spell_out(gpus);
    if (step->share.most_cpus)
        gpu_list_copy(&resources->all_gpus, gpus);
    /* A step that spawns keeps all GPUs, for its new processes. */
    if (shares_gpus(step->local, &step->options) && resources->spawning != SPAWNING_LIKELY &&
        !step->gpu_choice && !step->share.is_divided && !step->options.is_remote_shell)
        resources->grant.gpu_limit = find_gpu_limit(step);
    else if (step->share.gpus)
        gpu_list_keep(gpus, step->share.gpus);
    mpi_note_gpu_ids(resources->install.kind, gpus, &step->env, &resources->notes);
    fabric_survey(&resources->fabric, &resources->install, gpus, &step->env, "");
    resources->fabric.lockable_bytes = rlimits_reachable(&step->limits, RLIMIT_MEMLOCK);
    return 0;
}

int resources_measure(struct local *local, struct capacity *capacity, struct error *error)
{
    AUTO(plan_node_release) struct plan_node grant = {0};
    AUTO_STRVEC struct strvec notes = {0};
    const struct topology *topology = local_topology(local, error);
    if (!topology || survey_cpus(&grant, local, local->options, error) < 0 ||
        survey_gpus(&grant.gpus, local, local->options, &local->env, &notes, error) < 0)
        return -1;
    *capacity = (struct capacity){grant.cpus, (int)grant.gpus.count};
    if (shares_gpus(local, local->options))
        capacity->gpus = MIN(capacity->gpus, capacity->cpus);
    AUTO_CPUSET hwloc_bitmap_t all = topology_allowed_cpus(topology);
    capacity->is_whole_host = hwloc_bitmap_isincluded(all, grant.mask) &&
                              grant.cpus == topology_count_cores(topology, all);
    const struct machine *machine = topology_machine(topology);
    for (int i = 0; i < machine->domain_count; i++) {
        const uint64_t is_reached =
            hwloc_bitmap_intersects(machine->domains[i].cpus, grant.mask) != 0;
        capacity->numa_nodes |= is_reached << i % 64;
        capacity->packages |= is_reached << machine->domains[i].package % 64;
    }
    return 0;
}

bool resources_may_ask_driver(const struct step_context *step)
{
    const struct local *local = step->local;
    return step->options.gpus ||
           (local->in_job ? local->slot.gpus.count > 0 : file_exists("/dev/nvidiactl"));
}
