/* Works out which of the job's GPUs can reach each other through CUDA IPC, whatever the MPI. Two
 * GPUs of one host can if NVML calls them peers, each slot can open the other's GPU, and the slots
 * share /dev/shm, their user and their PID namespace. docs/acceptance.md says which of these
 * conditions are only assumed. */
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "transport_steps.h"

enum verdict { REACHES, UNKNOWN, NO_PEERS, MIG, CLOSED, OTHER_PIDS, OTHER_DEV_SHM };

/* One of a node's GPUs. */
struct end {
    const struct transport_node *node;
    const struct gpu *gpu;
};

/* Goes by what NVML has told the reader's node. */
static enum verdict ask_driver(struct end reader, const struct gpu *other)
{
    const struct strvec *readers = &reader.node->fabric->gpu_readers;
    if (!reader.gpu->pci || !other->pci || readers->count == 0)
        return UNKNOWN;
    const char *list = env_get(readers, other->pci);
    return !list ? CLOSED : strstr(list, reader.gpu->pci) ? REACHES : NO_PEERS;
}

static enum verdict judge(struct end a, struct end b)
{
    if (a.node != b.node && !a.node->shares_dev_shm)
        return OTHER_DEV_SHM;
    if (a.node != b.node && !a.node->shares_pids)
        return OTHER_PIDS;
    if (text_equal(a.gpu->id, b.gpu->id))
        return REACHES;
    if (text_after(a.gpu->id, "MIG-") || text_after(b.gpu->id, "MIG-"))
        return MIG;
    const enum verdict one_way = ask_driver(a, b.gpu);
    const enum verdict other_way = ask_driver(b, a.gpu);
    return one_way > other_way ? one_way : other_way;
}

static char *explain(enum verdict verdict, struct end a, struct end b)
{
    static const char *const reasons[] = {
        [UNKNOWN] = "are not known to be peers, as NVML does not say",
        [NO_PEERS] = "are not peers (see nvidia-smi topo -p2p r)",
        [MIG] = "include a MIG instance, which no other GPU can reach",
        [CLOSED] = "cannot open each other's GPUs",
        [OTHER_PIDS] = "differ in user or PID namespace",
        [OTHER_DEV_SHM] = "each have their own /dev/shm",
    };
    if (verdict >= CLOSED)
        return xformat("the job's GPUs on %s are in separate slots, which %s (ask for fewer, "
                       "larger slots)",
                       a.node->host_name, reasons[verdict]);
    return xformat("GPUs %.12s and %.12s on %s %s", a.gpu->id, b.gpu->id, a.node->host_name,
                   reasons[verdict]);
}

static void count_pair(struct decision *decision, struct end a, struct end b)
{
    struct gpu_reach *reach = &decision->reach[a.node == b.node ? WITHIN_SLOT : BETWEEN_SLOTS];
    const enum verdict verdict = judge(a, b);
    reach->pairs++;
    reach->reachable += verdict == REACHES;
    reach->unknown += verdict == UNKNOWN;
    decision->has_walled_gpus |= verdict == CLOSED || verdict == OTHER_PIDS;
    decision->has_non_peers |= verdict == NO_PEERS || verdict == MIG;
    decision->has_torn_gpu |= verdict != REACHES && text_equal(a.gpu->id, b.gpu->id);
    if (verdict != REACHES && !reach->obstacle && !decision->amd)
        reach->obstacle = explain(verdict, a, b);
}

/* A GPU makes a pair with itself if ranks share it. */
static void count_pairs(struct decision *decision, const struct transport_node *a,
                        const struct transport_node *b)
{
    const bool is_shared = (size_t)a->rank_count > a->gpus->count;
    for (size_t i = 0; i < a->gpus->count; i++)
        for (size_t j = a != b ? 0 : is_shared ? i : i + 1; j < b->gpus->count; j++)
            count_pair(decision, (struct end){a, &a->gpus->items[i]},
                       (struct end){b, &b->gpus->items[j]});
}

void transport_find_gpu_reach(struct decision *decision)
{
    const struct transport_node *nodes = decision->request->nodes;
    const struct transport_node *end = nodes + decision->request->node_count;
    const struct transport_node *previous = NULL;
    for (const struct transport_node *a = nodes; a < end; a++) {
        if (a->gpus->count == 0)
            continue;
        decision->reach[BETWEEN_HOSTS].pairs += previous && previous->host != a->host;
        previous = a;
        for (const struct transport_node *b = a; b < end && b->host == a->host; b++)
            count_pairs(decision, a, b);
    }
}
