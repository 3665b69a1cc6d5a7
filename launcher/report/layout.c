/* What can be said of a layout as a whole. */
#include "report/layout.h"

#include <stdlib.h>

int layout_rank(const struct layout_host *host, size_t index)
{
    return rank_at(host->order, host->first_position + (int)index);
}

void layout_note_local_ranks(struct layout *layout, bool has_torchrun_variables,
                             struct strvec *warnings)
{
    bool is_shifted = false;
    bool gpus_shared = false;
    for (const struct layout_host *host = layout->hosts; host < layout->hosts + layout->host_count;
         host++) {
        int earlier = 0; /* the ranks that MPI counts before those of this node */
        for (const struct plan_node *node = host->nodes; node < host->nodes + host->node_count;
             node++) {
            const bool sees_all = node->gpus_by_local_rank && node->gpus.count > 0;
            is_shifted |= sees_all && node->ranks > 0 && earlier > 0;
            gpus_shared |= sees_all && (size_t)node->ranks > node->gpus.count;
            earlier += host->is_one_to_mpi ? node->ranks : 0;
        }
    }
    if (is_shifted)
        strvec_push(warnings,
                    "a local rank from MPI_Comm_split_type or from host names counts all slots of "
                    "a host, but a rank sees only its own "
                    "slot's GPUs; choose the device by HTMPI_LOCAL_RANK, or ask for larger slots");
    if (gpus_shared && has_torchrun_variables)
        strvec_push(warnings, "ranks outnumber GPUs, so those that share one have the same "
                              "LOCAL_RANK; use --ranks-per-gpu 1 for a rank on each GPU");
    else if (gpus_shared)
        strvec_push(&layout->notes,
                    "ranks outnumber GPUs, so some local ranks name no GPU; take the local rank "
                    "modulo the number of GPUs, or use --ranks-per-gpu 1");
}

void layout_release(struct layout *layout)
{
    for (size_t i = 0; i < layout->host_count; i++) {
        plan_release(&layout->hosts[i].plan);
        free(layout->hosts[i].topology);
        free(layout->hosts[i].nodes);
    }
    free(layout->hosts);
    free(layout->launch_reason);
    strvec_release(&layout->notes);
}
