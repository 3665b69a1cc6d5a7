/* The variables of PyTorch's torchrun, which ranks get under --mpi none. */
#include "base/env.h"
#include "base/text.h"
#include "node/step.h"

/* A device that was granted twice is visible once. */
static int visible_position(const struct gpu_list *gpus, int index)
{
    AUTO_STRVEC struct strvec before = {0};
    for (int i = 0; !text_equal(gpus->items[i].id, gpus->items[index].id); i++)
        strvec_push_unique(&before, gpus->items[i].id);
    return (int)before.count;
}

/* Programs hand LOCAL_RANK to torch.cuda.set_device(), so where ranks see all of the slot's GPUs it
 * has to be the position of the rank's own, even if they outnumber them. */
void rank_export_torchrun(const struct rank *rank, struct strvec *env)
{
    const struct assignment *assignment = &rank->task->assignment;
    const struct plan_node *grant = &rank->task->offer.grant;
    const bool names_gpu = grant->gpus_by_local_rank && rank->plan->gpu_count > 0;
    const int local_rank =
        names_gpu ? visible_position(&grant->gpus, rank->plan->gpus[0]) : rank->plan->local_rank;
    env_setf(env, "RANK", "%d", rank->number);
    env_setf(env, "WORLD_SIZE", "%d", assignment->job_size);
    env_setf(env, "LOCAL_RANK", "%d", local_rank);
    env_setf(env, "LOCAL_WORLD_SIZE", "%zu", assignment->plan.count);
    env_setf(env, "GROUP_RANK", "%d", assignment->node_rank);
    env_setf(env, "GROUP_WORLD_SIZE", "%d", assignment->node_count);
    env_setf(env, "NODE_RANK", "%d", assignment->node_rank); /* for Lightning */
    env_set(env, "ROLE_NAME", "default");
    env_setf(env, "ROLE_RANK", "%d", rank->number);
    env_setf(env, "ROLE_WORLD_SIZE", "%d", assignment->job_size);

    /* Libraries take the id for the sign that the processes have been started for them. No agent
     * serves a store, so rank 0 does. */
    env_setf(env, "TORCHELASTIC_RUN_ID", "htmpirun-%s-%d", assignment->master_address,
             assignment->master_port);
    env_set(env, "TORCHELASTIC_USE_AGENT_STORE", "False");
    env_set(env, "TORCHELASTIC_RESTART_COUNT", "0");
    env_set(env, "TORCHELASTIC_MAX_RESTARTS", "0");
    env_setf(env, "TORCHELASTIC_ERROR_FILE", "%s/error.%d.json", rank->task->node->workspace.folder,
             rank->number);
    env_set_default(env, "TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
    if (!env_get(&assignment->exports, "MASTER_ADDR"))
        env_set(env, "MASTER_ADDR", assignment->master_address);
    if (!env_get(&assignment->exports, "MASTER_PORT"))
        env_setf(env, "MASTER_PORT", "%d", assignment->master_port);
}
