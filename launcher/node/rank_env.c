/* The environment of a task's processes, layer by layer. */
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "bind/binding.h"
#include "node/step.h"
#include "topo/cpuset.h"

/* The MPI's folders go first, unless they are on the list already, where the user may have meant
 * something else to come before them. */
static void add_to_path(struct strvec *env, const char *name, const char *directory)
{
    AUTO_STRVEC struct strvec entries = {0};
    strvec_split(&entries, env_get(env, name) ? env_get(env, name) : "", ":");
    if (directory && !strvec_contains(&entries, directory))
        env_prepend_path(env, name, directory);
}

void task_compose_env(const struct task *task, const struct strvec *runtime_changes,
                      struct strvec *env)
{
    const struct mpi_install *install = &task->offer.install;
    strvec_extend(env, &task->env);
    env_apply(env, &task->assignment.transport);
    if (runtime_changes)
        env_apply(env, runtime_changes);
    env_apply(env, &install->env);
    env_apply(env, &task->settings);
    env_set_default(env, "PATH", "/usr/bin:/bin");
    add_to_path(env, "PATH", install->bindir);
    add_to_path(env, "LD_LIBRARY_PATH", install->libdir);
    /* Open MPI 5 does not start without one. */
    if (!env_get_nonempty(env, "HOME"))
        env_set(env, "HOME", task->node->workspace.folder);
}

static void list_resource(const struct task *task, const char *option, struct strvec *ids)
{
    AUTO_FREE char *tag = xstrndup(option, strcspn(option, "="));
    AUTO_FREE char *variable = xformat("_CONDOR_Assigned%s", tag);
    const char *list = slot_assigned(&task->node->slot, tag);
    list = list ? list : env_get(&task->env, variable);
    strvec_split(ids, list ? list : "", ", ");
}

int task_check_resources(const struct task *task, struct error *error)
{
    for (size_t i = 0; i < task->options.resources.count; i++) {
        const char *option = task->options.resources.items[i];
        const int length = (int)strcspn(option, "=");
        AUTO_STRVEC struct strvec ids = {0};
        list_resource(task, option, &ids);
        if (ids.count == 0)
            return error_set_status(error, STATUS_USAGE,
                                    "--resource %s: this slot has no Assigned%.*s; check the tag, "
                                    "and ask for some with request_%.*s",
                                    option, length, option, length, option);
    }
    return 0;
}

/* As GPUs are dealt: several to a rank where ranks are fewer, and shared where they are more. */
static void deal_resource(const struct rank *rank, const char *option, struct strvec *env)
{
    AUTO_STRVEC struct strvec ids = {0};
    AUTO_STRVEC struct strvec share = {0};
    list_resource(rank->task, option, &ids);
    const size_t position = (size_t)rank->plan->local_rank;
    const size_t ranks = rank->task->assignment.plan.count;
    const size_t first = position * ids.count / ranks;
    for (size_t i = first; i == first || i < (position + 1) * ids.count / ranks; i++)
        strvec_push(&share, ids.items[i]);
    AUTO_FREE char *list = strvec_join(&share, ",");
    env_set(env, strchr(option, '=') + 1, list);
}

static void export_gpus(const struct rank *rank, struct strvec *env)
{
    const struct plan_node *grant = &rank->task->offer.grant;
    AUTO_FREE int *all = xcalloc(grant->gpus.count, sizeof *all);
    for (size_t i = 0; i < grant->gpus.count; i++)
        all[i] = (int)i;
    if (grant->gpus_by_local_rank)
        gpu_list_export(&grant->gpus, all, grant->gpus.count, env);
    else
        gpu_list_export(&grant->gpus, rank->plan->gpus, rank->plan->gpu_count, env);

    AUTO_STRVEC struct strvec addresses = {0};
    for (size_t i = 0; i < rank->plan->gpu_count; i++) {
        const char *pci = grant->gpus.items[rank->plan->gpus[i]].pci;
        strvec_push(&addresses, pci ? pci : "unknown");
    }
    AUTO_FREE char *list = strvec_join(&addresses, ",");
    env_set(env, "HTMPI_RANK_GPU_PCI", list);
}

void rank_compose_env(const struct rank *rank, struct strvec *env)
{
    const struct task *task = rank->task;
    AUTO_FREE char *cpus = cpuset_format(rank->plan->cpus);
    env_set(env, "PWD", task->directory);
    env_setf(env, "HTMPI_RANK", "%d", rank->number);
    env_setf(env, "HTMPI_SIZE", "%d", task->assignment.job_size);
    env_setf(env, "HTMPI_LOCAL_RANK", "%d", rank->plan->local_rank);
    env_setf(env, "HTMPI_NODE", "%d", rank->plan->node);
    env_set(env, "HTMPI_RANK_CPUS", cpus);
    binding_export_threads(rank->plan, task->guesses.binds_threads, &task->user_env, env);
    export_gpus(rank, env);
    for (size_t i = 0; i < task->options.resources.count; i++)
        deal_resource(rank, task->options.resources.items[i], env);
    if (!task->runtime)
        rank_export_torchrun(rank, env);
}
