/* The feature that puts a rank where the plan says, and tells it where that is. */
#include "base/alloc.h"
#include "base/env.h"
#include "bind/binding.h"
#include "mpi/gpu_variables.h"
#include "ranks/features.h"
#include "topo/cpuset.h"

static void export_all(const struct gpu_list *gpus, const struct gpu_list *granted,
                       struct strvec *env)
{
    AUTO_FREE int *all = xcalloc(gpus->count, sizeof *all);
    for (size_t i = 0; i < gpus->count; i++)
        all[i] = (int)i;
    gpu_list_export(gpus->count > 0 ? gpus : granted, all, gpus->count, env);
}

/* One of several programs may have a choice of its own. */
static void export_gpus(const struct rank_context *rank, struct strvec *env)
{
    const struct plan_node *grant = rank->grant;
    const char *choice = gpu_choice_find(rank->command->exports);
    AUTO(gpu_list_release) struct gpu_list visible = {0};
    gpu_list_copy(&visible, &grant->gpus);
    if (choice)
        gpu_list_apply_choice(&visible, choice);
    if (grant->gpus_by_local_rank || choice)
        export_all(&visible, &grant->gpus, env);
    else
        gpu_list_export(&grant->gpus, rank->plan->gpus, rank->plan->gpu_count, env);
    if (rank->step->options.is_remote_shell)
        return;

    /* A host's daemon counts over all of its slots, but the rank sees the GPUs of one. */
    if (grant->gpus_by_local_rank && grant->gpus.count > 0)
        mpi_set_local_rank(env, rank->plan->local_rank, (int)rank->local_count);

    AUTO_STRVEC struct strvec addresses = {0};
    for (size_t i = 0; i < rank->plan->gpu_count; i++) {
        const char *pci = grant->gpus.items[rank->plan->gpus[i]].pci;
        strvec_push(&addresses, pci ? pci : "unknown");
    }
    AUTO_FREE char *list = strvec_join(&addresses, ",");
    env_set(env, "HTMPI_RANK_GPU_PCI", list);
}

/* A script may have asked mpirun for just the thread count that HTCondor had set. That is likely
 * only where the job has room for it. */
static bool keeps_preset_count(const struct step_context *step)
{
    return step->from_script && step->options.demand.manner && step->share.is_counted &&
           !step->share.is_divided && !step->options.request.threads_per_rank &&
           step->assignment.job_size <= step->local->position.node_count;
}

/* An unbound rank of mpirun's has all of its node. */
static void export_threads(const struct rank_context *rank, struct strvec *env)
{
    const struct step_context *step = rank->step;
    struct rank_plan plan = *rank->plan;
    AUTO_STRVEC struct strvec user_env = {0};
    strvec_extend(&user_env, &step->user_env);
    if (keeps_preset_count(step) && env_get(&step->env, "OMP_NUM_THREADS"))
        env_set(&user_env, "OMP_NUM_THREADS", env_get(&step->env, "OMP_NUM_THREADS"));
    if (rank->command->exports)
        env_apply(&user_env, rank->command->exports);
    if (!plan.pinned && step->share.is_divided && !step->options.request.threads_per_rank)
        plan.threads = rank->grant->cpus;
    if (!step->options.demand.manner && !step->share.is_counted &&
        !env_get(env, "OMP_THREAD_LIMIT"))
        env_setf(env, "OMP_THREAD_LIMIT", "%d", rank->grant->cpus); /* as in a slot */
    binding_export_threads(&plan, step->places, &user_env, env);
}

/* A command of the remote shell is no rank, though it may start some. */
static void export_place(const struct rank_context *rank, struct strvec *env)
{
    AUTO_FREE char *cpus = cpuset_format(rank->plan->cpus);
    env_set(env, "PWD", rank->command->directory);
    env_setf(env, "HTMPI_NODE", "%d", rank->plan->node);
    export_gpus(rank, env);
    if (rank->step->options.is_remote_shell)
        return;
    env_setf(env, "HTMPI_RANK", "%d", rank->number);
    env_setf(env, "HTMPI_SIZE", "%d", rank->world_size);
    env_setf(env, "HTMPI_LOCAL_RANK", "%d", rank->plan->local_rank);
    env_set(env, "HTMPI_RANK_CPUS", cpus);
    export_threads(rank, env);
}

static int bind_rank(const struct rank_context *rank, struct error *error)
{
    return binding_apply(rank->plan, error);
}

const struct feature feature_placement = {.set_env = export_place, .before_exec = bind_rank};
