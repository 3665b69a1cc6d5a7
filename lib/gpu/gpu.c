/* Lists of GPUs, the forms of their ids, and the variables that show them to a rank. Nothing here
 * looks at the machine; locate.c does. */
#include "gpu/gpu.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "inventory.h"

enum { UUID_LENGTH = 36 };

bool gpu_id_means_none(const char *id)
{
    static const char *const spellings[] = {"", "10000", "-1", "none", "void", "NoDevFiles"};
    for (size_t i = 0; i < LENGTH(spellings); i++)
        if (strcasecmp(id, spellings[i]) == 0)
            return true;
    return false;
}

bool gpu_id_is_index(const char *id)
{
    return id && *id && id[strspn(id, "0123456789")] == '\0';
}

/* Reads a hexadecimal field and the `separator` after it. */
static bool take_hex(const char **text, char separator, unsigned long max, unsigned long *value)
{
    const size_t digits = strspn(*text, "0123456789abcdefABCDEF");
    if (digits == 0 || (*text)[digits] != separator)
        return false;
    *value = strtoul(*text, NULL, 16);
    *text += digits + 1;
    return *value <= max;
}

/* Normalises a PCI address. NVML writes eight digits of domain, CUDA capitals, and lspci no domain
 * at all. */
char *gpu_parse_pci(const char *text)
{
    unsigned long domain = 0;
    unsigned long bus = 0;
    unsigned long device = 0;
    unsigned long function = 0;
    if (!text ||
        (strchr(text, ':') != strrchr(text, ':') && !take_hex(&text, ':', 0xffffffff, &domain)) ||
        !take_hex(&text, ':', 0xff, &bus) || !take_hex(&text, '.', 0x1f, &device) ||
        !take_hex(&text, '\0', 7, &function))
        return NULL;
    return xformat("%04lx:%02lx:%02lx.%lx", domain, bus, device, function);
}

static bool has_uuid_prefix(const char *text)
{
    return text_after(text, "GPU-") || text_after(text, "MIG-");
}

/* Returns the UUID with its prefix, or NULL. The machine ad gives a whole GPU's without "GPU-". */
static char *full_uuid(const char *id, const char *uuid)
{
    if (uuid && *uuid)
        return xformat("%s%s", has_uuid_prefix(uuid) ? "" : "GPU-", uuid);
    return has_uuid_prefix(id) && strlen(id) >= strlen("GPU-") + UUID_LENGTH ? xstrdup(id) : NULL;
}

static struct gpu *append(struct gpu_list *list)
{
    list->items = xreallocarray(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count] = (struct gpu){0};
    return &list->items[list->count++];
}

void gpu_list_add(struct gpu_list *list, const char *id, const char *pci, const char *uuid)
{
    /* What condor_gpu_discovery puts before an index. "GPU" is its word for HIP devices. */
    static const struct {
        const char *prefix;
        enum gpu_vendor vendor;
    } indexed[] = {{"CUDA", GPU_NVIDIA}, {"OCL", GPU_OPENCL}, {"GPU", GPU_AMD}, {"HIP", GPU_AMD}};

    struct gpu *gpu = append(list);
    for (size_t i = 0; i < LENGTH(indexed); i++) {
        if (gpu_id_is_index(text_after(id, indexed[i].prefix))) {
            id += strlen(indexed[i].prefix);
            gpu->vendor = indexed[i].vendor;
        }
    }
    /* Some starters put "GPU-" before a MIG instance's UUID too, which CUDA rejects. */
    gpu->id = xstrdup(text_after(id, "GPU-MIG-") ? id + strlen("GPU-") : id);
    gpu->pci = gpu_parse_pci(pci ? pci : id);
    gpu->uuid = full_uuid(gpu->id, uuid);
}

struct gpu *gpu_inventory_add(struct gpu_list *inventory, enum gpu_vendor vendor, const char *pci,
                              const char *uuid, int ordinal)
{
    struct gpu *gpu = append(inventory);
    gpu->vendor = vendor;
    gpu->pci = gpu_parse_pci(pci);
    gpu->uuid = xstrdup(uuid);
    gpu->ordinal = ordinal < 0 ? NULL : xformat("%d", ordinal);
    if (uuid)
        gpu->id = xstrdup(uuid);
    else
        gpu->id = xstrdup(gpu->ordinal ? gpu->ordinal : pci);
    return gpu;
}

void gpu_list_copy(struct gpu_list *copy, const struct gpu_list *list)
{
    *copy = (struct gpu_list){0};
    for (size_t i = 0; i < list->count; i++) {
        const struct gpu *gpu = &list->items[i];
        *append(copy) = (struct gpu){
            .id = xstrdup(gpu->id),
            .pci = xstrdup(gpu->pci),
            .uuid = xstrdup(gpu->uuid),
            .vendor = gpu->vendor,
            .ordinal = xstrdup(gpu->ordinal),
        };
    }
}

void gpu_list_wire(struct wire *wire, struct gpu_list *list)
{
    list->items = wire_array(wire, list->items, &list->count, sizeof *list->items);
    for (size_t i = 0; i < list->count; i++) {
        struct gpu *gpu = &list->items[i];
        wire_string(wire, &gpu->id);
        wire_optional_string(wire, &gpu->pci);
        wire_optional_string(wire, &gpu->uuid);
        WIRE_ENUM(wire, &gpu->vendor, GPU_OPENCL);
        wire_optional_string(wire, &gpu->ordinal);
    }
}

void gpu_list_remove(struct gpu_list *list, size_t index)
{
    struct gpu *gpu = &list->items[index];
    free(gpu->id);
    free(gpu->pci);
    free(gpu->uuid);
    free(gpu->ordinal);
    memmove(gpu, gpu + 1, (--list->count - index) * sizeof *gpu);
}

void gpu_list_keep(struct gpu_list *list, hwloc_const_bitmap_t indices)
{
    for (size_t i = list->count; i-- > 0;)
        if (!cpuset_has(indices, (int)i))
            gpu_list_remove(list, i);
}

void gpu_list_release(struct gpu_list *list)
{
    while (list->count > 0)
        gpu_list_remove(list, list->count - 1);
    free(list->items);
    *list = (struct gpu_list){0};
}

static const char *uuid_of(const struct gpu *gpu, struct error *error)
{
    if (gpu->uuid || has_uuid_prefix(gpu->id))
        return gpu->uuid ? gpu->uuid : gpu->id;
    error_set(error,
              "--gpu-ids uuid: neither the machine ad nor the driver gives a UUID for GPU %s; "
              "leave the option out",
              gpu->id);
    return NULL;
}

static const char *index_of(const struct gpu *gpu, struct error *error)
{
    /* The ordinal comes first, since an index from HTCondor also counts devices that are hidden. */
    if (gpu_id_is_index(gpu->id))
        return gpu->ordinal ? gpu->ordinal : gpu->id;
    if (text_after(gpu->id, "MIG-"))
        error_set(error,
                  "--gpu-ids index: %s is a MIG instance, which has no index; leave the option out",
                  gpu->id);
    else if (!gpu->ordinal)
        error_set(error,
                  "--gpu-ids index: the driver does not say which index %s has in this slot, and a "
                  "guess could name another job's GPU; leave the option out",
                  gpu->id);
    else
        return gpu->ordinal;
    return NULL;
}

int gpu_list_rename(struct gpu_list *list, enum gpu_naming naming, struct error *error)
{
    for (size_t i = 0; i < list->count && naming != GPU_IDS_AS_GRANTED; i++) {
        struct gpu *gpu = &list->items[i];
        char *id = xstrdup(naming == GPU_IDS_UUID ? uuid_of(gpu, error) : index_of(gpu, error));
        if (!id)
            return -1;
        free(gpu->id);
        gpu->id = id;
    }
    return 0;
}

void gpu_list_spell_out(struct gpu_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        struct gpu *gpu = &list->items[i];
        if (gpu->vendor != GPU_NVIDIA || !gpu->uuid ||
            !(gpu_id_is_index(gpu->id) || strncasecmp(gpu->id, gpu->uuid, strlen(gpu->id)) == 0))
            continue;
        free(gpu->id);
        gpu->id = xstrdup(gpu->uuid);
    }
}

static void replace_if_set(struct strvec *env, const char *name, const char *value)
{
    if (env_get(env, name))
        env_set(env, name, value);
}

/* Sets ROCR_VISIBLE_DEVICES and removes the other device variables. HIP and AMD's OpenCL would
 * apply those to what ROCR_VISIBLE_DEVICES has left, counting from 0 again. */
static void export_amd(struct strvec *env, const char *ids)
{
    env_set(env, "ROCR_VISIBLE_DEVICES", ids);
    env_unset(env, "HIP_VISIBLE_DEVICES");
    env_unset(env, "CUDA_VISIBLE_DEVICES");
    env_unset(env, "GPU_DEVICE_ORDINAL");
    replace_if_set(env, "NVIDIA_VISIBLE_DEVICES", "none");
}

static bool is_numbered_in_pci_order(const struct gpu_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (!text_equal(list->items[i].id, list->items[i].ordinal))
            return false;
    return true;
}

void gpu_list_export(const struct gpu_list *list, const int *indices, size_t count,
                     struct strvec *env)
{
    if (list->count == 0)
        return;
    /* CUDA sees no device at all if one is listed twice. A container runtime counts all of the
     * host's devices, hidden or not, so it gets no index where there is a UUID. */
    AUTO_STRVEC struct strvec ids = {0};
    AUTO_STRVEC struct strvec container_ids = {0};
    for (size_t i = 0; i < count; i++) {
        const struct gpu *gpu = &list->items[indices[i]];
        strvec_push_unique(&ids, gpu->id);
        strvec_push_unique(&container_ids, gpu->uuid ? gpu->uuid : gpu->id);
    }
    AUTO_FREE char *visible = strvec_join(&ids, ",");
    AUTO_FREE char *for_containers = strvec_join(&container_ids, ",");

    if (list->items[0].vendor == GPU_AMD) {
        export_amd(env, visible);
        return;
    }
    env_set(env, "CUDA_VISIBLE_DEVICES", visible);
    if (list->items[0].vendor == GPU_OPENCL || env_get(env, "GPU_DEVICE_ORDINAL"))
        env_set(env, "GPU_DEVICE_ORDINAL", visible);
    replace_if_set(env, "NVIDIA_VISIBLE_DEVICES", count > 0 ? for_containers : "none");
    replace_if_set(env, "ROCR_VISIBLE_DEVICES", visible);
    env_unset(env, "HIP_VISIBLE_DEVICES");
    if (is_numbered_in_pci_order(list))
        env_set(env, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
}
