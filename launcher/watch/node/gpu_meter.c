/* The worker adds its readings up in memory that it shares with the launcher. */
#include "watch/node/gpu_meter.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/worker.h"

enum { PAUSE_SECONDS = 1 };

struct gpu_meter {
    struct gpu_list gpus; /* each once */
    struct gpu_load *loads;
    struct worker worker;
};

static int keep_reading(void *data, struct wire *answer, struct error *error)
{
    const struct gpu_meter *meter = data;
    (void)answer, (void)error;
    gpu_list_keep_reading(&meter->gpus, meter->loads, PAUSE_SECONDS);
    return 0;
}

struct gpu_meter *gpu_meter_start(struct loop *loop, const struct gpu_list *gpus)
{
    struct gpu_meter *meter = xcalloc(1, sizeof *meter);
    gpu_list_copy(&meter->gpus, gpus);
    for (size_t i = 0; i < meter->gpus.count; i++)
        for (size_t later = meter->gpus.count - 1; later > i; later--)
            if (text_equal(meter->gpus.items[i].id, meter->gpus.items[later].id))
                gpu_list_remove(&meter->gpus, later);
    void *shared = mmap(NULL, meter->gpus.count * sizeof *meter->loads, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    meter->loads = xcheck(shared == MAP_FAILED ? NULL : shared);
    meter->worker = (struct worker){loop, keep_reading, NULL, meter};
    worker_start(&meter->worker);
    return meter;
}

void gpu_meter_read(const struct gpu_meter *meter, struct node_usage *usage)
{
    if (!meter)
        return;
    while (usage->gpu_count > 0)
        free(usage->gpus[--usage->gpu_count].id);
    usage->gpus = xreallocarray(usage->gpus, meter->gpus.count, sizeof *usage->gpus);
    for (size_t i = 0; i < meter->gpus.count; i++)
        if (meter->loads[i].readings || meter->loads[i].total_bytes)
            usage->gpus[usage->gpu_count++] =
                (struct gpu_usage){xstrdup(meter->gpus.items[i].id), meter->loads[i]};
}

void gpu_meter_destroy(struct gpu_meter *meter)
{
    if (!meter)
        return;
    worker_cancel(&meter->worker);
    munmap(meter->loads, meter->gpus.count * sizeof *meter->loads);
    gpu_list_release(&meter->gpus);
    free(meter);
}
