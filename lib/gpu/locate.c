/* Finds the device that a GPU's id names, and so its PCI address, by which the planner puts ranks
 * near it. The cheapest source is asked first: the drivers' files, then NVML, then CUDA. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "inventory.h"

/* CUDA takes any start of a UUID. Old drivers call an instance "MIG-<its GPU's UUID>/1/0". */
static bool uuid_matches(const char *id, const char *uuid)
{
    if (text_after(id, "MIG-GPU-"))
        id += strlen("MIG-");
    const size_t length = strcspn(id, "/");
    return uuid && length > strlen("GPU-") && strncasecmp(id, uuid, length) == 0;
}

/* Whether the GPU's UUID, or without one its index, is that of `known`. */
static bool is_named(const struct gpu *gpu, const struct gpu *known, bool indices_hold)
{
    if (gpu_id_is_index(gpu->id) && !gpu->uuid)
        return indices_hold && gpu->vendor == known->vendor && text_equal(gpu->id, known->ordinal);
    const char *uuid = gpu->uuid ? gpu->uuid : gpu->id;
    AUTO_FREE char *for_rocm = known->vendor == GPU_AMD ? gpu_amd_id_of(uuid) : NULL;
    return uuid_matches(uuid, known->uuid) || (for_rocm && uuid_matches(for_rocm, known->uuid));
}

static bool is_partition(const struct gpu *known, const struct gpu_list *inventory)
{
    for (size_t i = 0; i < inventory->count && known->vendor == GPU_AMD; i++)
        if (&inventory->items[i] != known && text_equal(inventory->items[i].pci, known->pci))
            return true;
    return false;
}

/* An address is enough, unless it is that of several partitions and the id says which. */
static bool matches(const struct gpu *gpu, const struct gpu *known,
                    const struct gpu_list *inventory, bool indices_hold)
{
    if (!gpu->pci)
        return is_named(gpu, known, indices_hold);
    return text_equal(gpu->pci, known->pci) &&
           (strchr(gpu->id, ':') || !is_partition(known, inventory) ||
            is_named(gpu, known, indices_hold));
}

/* Returns the inventory's entry for a GPU; NULL if there is none, or if the start of a UUID fits
 * two devices or partitions. */
static const struct gpu *find(const struct gpu *gpu, const struct gpu_list *inventory,
                              bool indices_hold)
{
    const struct gpu *found = NULL;
    for (size_t i = 0; i < inventory->count; i++) {
        const struct gpu *known = &inventory->items[i];
        if (!matches(gpu, known, inventory, indices_hold))
            continue;
        if (found && (!text_equal(found->pci, known->pci) ||
                      (known->vendor == GPU_AMD && !strchr(gpu->id, ':'))))
            return NULL;
        found = found ? found : known;
    }
    return found;
}

static void replace(char **text, const char *value)
{
    free(*text);
    *text = xstrdup(value);
}

bool gpu_complete(struct gpu *gpu, const struct gpu_list *inventory, bool indices_hold)
{
    const struct gpu *known = find(gpu, inventory, indices_hold);
    if (!known)
        return false;
    /* Replaces an id that the runtime would reject: a PCI address, or the UUID that HTCondor makes
     * up for an AMD device. */
    const bool foreign = known->vendor == GPU_AMD && gpu->vendor != GPU_OPENCL;
    if (strchr(gpu->id, ':') || (foreign && !gpu_id_is_index(gpu->id)))
        replace(&gpu->id, known->id);
    if (!gpu->uuid || foreign)
        replace(&gpu->uuid, known->uuid);
    if (!gpu->pci)
        replace(&gpu->pci, known->pci);
    if (gpu->vendor == GPU_OPENCL)
        return true;
    gpu->vendor = known->vendor;
    if (!gpu->ordinal)
        replace(&gpu->ordinal, known->ordinal);
    return true;
}

static bool holds_vendor(const struct gpu_list *list, enum gpu_vendor vendor)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].vendor == vendor)
            return true;
    return false;
}

static int choose_named(struct gpu_list *list, const char *ids, enum gpu_vendor usual,
                        struct error *error)
{
    AUTO_STRVEC struct strvec names = {0};
    strvec_split(&names, ids, ", \t");
    if (names.count > MAX_GPUS)
        return error_set_status(error, STATUS_USAGE, "%zu GPUs are more than the limit of %d",
                                names.count, MAX_GPUS);
    /* As in CUDA, the list ends at the first id that is no device. */
    for (size_t i = 0; i < names.count && !gpu_id_means_none(names.items[i]); i++) {
        gpu_list_add(list, names.items[i], NULL, NULL);
        struct gpu *gpu = &list->items[list->count - 1];
        if (gpu_id_is_index(names.items[i]))
            gpu->vendor = usual;
        if (!gpu->pci && strchr(gpu->id, ':'))
            return error_set_status(error, STATUS_USAGE,
                                    "the GPU \"%s\" is no PCI address; write one as 0000:3b:00.0",
                                    gpu->id);
    }
    return 0;
}

int gpu_list_choose(struct gpu_list *list, const char *ids, const struct gpu_list *inventory,
                    struct error *error)
{
    /* Takes AMD's devices only where there are none of NVIDIA's. Beside those, one of AMD's is most
     * often the processor's own graphics. */
    const bool amd = holds_vendor(inventory, GPU_AMD) && !holds_vendor(inventory, GPU_NVIDIA);
    const enum gpu_vendor usual = amd ? GPU_AMD : GPU_NVIDIA;
    if (ids)
        return choose_named(list, ids, usual, error);
    for (size_t i = 0; i < inventory->count; i++) {
        const struct gpu *known = &inventory->items[i];
        if (known->ordinal && known->vendor == usual)
            gpu_inventory_add(list, usual, known->pci, known->uuid,
                              (int)strtol(known->ordinal, NULL, 10));
    }
    return 0;
}

/* Returns the ids of the AMD devices that `env` leaves visible. HIP's variables count within what
 * ROCR_VISIBLE_DEVICES leaves. The caller frees the result. */
static char *visible_ids(const struct strvec *env)
{
    const char *outer = env_get(env, "ROCR_VISIBLE_DEVICES");
    const char *inner = env_get(env, "HIP_VISIBLE_DEVICES");
    inner = inner ? inner : env_get(env, "CUDA_VISIBLE_DEVICES");
    if (!outer || !inner || text_equal(outer, inner))
        return xstrdup(outer ? outer : inner);

    AUTO_STRVEC struct strvec offered = {0};
    AUTO_STRVEC struct strvec picks = {0};
    AUTO_STRVEC struct strvec visible = {0};
    strvec_split(&offered, outer, ", ");
    strvec_split(&picks, inner, ", ");
    int pick = 0;
    for (size_t i = 0;
         i < picks.count && text_to_int(picks.items[i], 0, (int)offered.count - 1, &pick); i++)
        strvec_push(&visible, offered.items[pick]);
    return strvec_join(&visible, ",");
}

static bool names_amd_devices(const struct strvec *env)
{
    return env_get(env, "ROCR_VISIBLE_DEVICES") || env_get(env, "HIP_VISIBLE_DEVICES");
}

int gpu_list_discover(struct gpu_list *list, const char *ids, const struct strvec *env,
                      const char *root, struct error *error)
{
    AUTO_GPU_LIST struct gpu_list inventory = {0};
    gpu_inventory_from_files(&inventory, root);
    const char *for_cuda = env_get(env, "CUDA_VISIBLE_DEVICES");
    const bool amd = names_amd_devices(env) && !holds_vendor(&inventory, GPU_NVIDIA);
    AUTO_FREE char *visible = amd ? visible_ids(env) : xstrdup(for_cuda);
    if (gpu_list_choose(list, ids ? ids : visible, &inventory, error) < 0)
        return -1;

    for (size_t i = 0; i < list->count; i++) {
        struct gpu *gpu = &list->items[i];
        if (amd && !ids)
            gpu->vendor = GPU_AMD;
        if (ids && gpu->pci && !file_exists("%s/sys/bus/pci/devices/%s", root, gpu->pci))
            return error_set_status(error, STATUS_USAGE,
                                    "--gpus: this machine has no PCI device %s; see lspci -D",
                                    gpu->pci);
    }
    return 0;
}

/* The sources, each read when it is first needed. */
struct sources {
    const char *root;
    bool pci_order; /* whether CUDA_DEVICE_ORDER says so */
    bool one_model;
    struct gpu_list files;
    struct gpu_list nvml;
    struct gpu_list cuda;
    bool asked_nvml;
    bool asked_cuda;
};

static bool complete_from_nvml(struct gpu *gpu, struct sources *sources)
{
    if (!sources->asked_nvml)
        gpu_inventory_from_nvml(&sources->nvml, sources->root);
    sources->asked_nvml = true;
    return gpu_complete(gpu, &sources->nvml, false);
}

static void complete_from_cuda(struct gpu *gpu, struct sources *sources)
{
    if (!sources->asked_cuda)
        gpu_inventory_from_cuda(&sources->cuda, sources->pci_order, sources->root);
    sources->asked_cuda = true;
    gpu_complete(gpu, &sources->cuda, true);
    if (!sources->pci_order)
        replace(&gpu->ordinal, NULL);
}

static void locate(struct gpu *gpu, struct sources *sources)
{
    const bool indices_hold = gpu->vendor == GPU_AMD || sources->pci_order || sources->one_model;
    if (gpu_complete(gpu, &sources->files, indices_hold) || gpu->pci || gpu->vendor != GPU_NVIDIA)
        return;
    if (gpu_id_is_index(gpu->id) || !complete_from_nvml(gpu, sources))
        complete_from_cuda(gpu, sources);
    gpu_complete(gpu, &sources->files, false); /* for its ordinal */
}

void gpu_list_locate(struct gpu_list *list, const struct strvec *env, const char *root,
                     struct strvec *notes)
{
    if (list->count == 0)
        return;
    struct sources sources = {
        .root = root,
        .pci_order = text_equal(env_get(env, "CUDA_DEVICE_ORDER"), "PCI_BUS_ID"),
    };
    sources.one_model = gpu_inventory_from_files(&sources.files, root);
    for (size_t i = 0; i < list->count; i++)
        locate(&list->items[i], &sources);
    gpu_list_release(&sources.files);
    gpu_list_release(&sources.nvml);
    gpu_list_release(&sources.cuda);
    gpu_list_note_lost(list, notes);
}

void gpu_list_note_lost(const struct gpu_list *list, struct strvec *notes)
{
    AUTO_STRVEC struct strvec lost = {0};
    for (size_t i = 0; i < list->count; i++)
        if (!list->items[i].pci)
            strvec_push_unique(&lost, list->items[i].id);
    AUTO_FREE char *names = strvec_join(&lost, ", ");
    if (lost.count > 0)
        strvec_pushf(notes,
                     "no PCI address is known for GPU%s %s, so ranks may be far from their GPU; "
                     "check the id, the driver and the machine ad's DevicePciBusId",
                     plural((long)lost.count), names);
}
