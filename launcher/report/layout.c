/* What can be said of a layout as a whole. */
#include "report/layout.h"

#include <stdlib.h>

void layout_note_local_ranks(struct layout *layout, struct strvec *warnings)
{
    bool slots_differ = false;
    bool gpus_shared = false;
    for (const struct layout_host *host = layout->hosts; host < layout->hosts + layout->host_count;
         host++) {
        size_t slots = 0;
        for (const struct plan_node *node = host->nodes; node < host->nodes + host->node_count;
             node++) {
            const bool sees_all = node->gpus_by_local_rank && node->gpus.count > 0;
            slots += sees_all && node->ranks > 0;
            gpus_shared |= sees_all && (size_t)node->ranks > node->gpus.count;
        }
        slots_differ |= slots > 1;
    }
    if (slots_differ && layout->mpi)
        strvec_push(&layout->notes,
                    "MPI counts local ranks over all slots of a host, but a rank sees only its own "
                    "slot's GPUs; choose the device by HTMPI_LOCAL_RANK, or ask for larger slots.");
    if (gpus_shared && warnings)
        strvec_push(warnings, "ranks outnumber GPUs, so those that share one have the same "
                              "LOCAL_RANK; use --ranks-per-gpu 1 for a rank on each GPU");
}

void layout_release(struct layout *layout)
{
    for (size_t i = 0; i < layout->host_count; i++) {
        plan_release(&layout->hosts[i].plan);
        free(layout->hosts[i].topology);
        free(layout->hosts[i].nodes);
    }
    free(layout->hosts);
    strvec_release(&layout->notes);
}
