/* The GPUs that NVIDIA's and AMD's kernel drivers list in /proc and /sys. This is locate.c's first
 * source, since it loads no library and wakes no GPU. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "inventory.h"

enum { MAX_DRIVER_FILE_BYTES = 65536 };

static void read_lines(struct strvec *lines, const char *path)
{
    AUTO_STRBUF struct strbuf contents = {0};
    struct error ignored;
    if (file_read(path, MAX_DRIVER_FILE_BYTES, &contents, &ignored) == 0)
        strvec_split(lines, strbuf_text(&contents), "\n");
}

/* The rest of the line that starts with `label`; "" if there is none. */
static const char *field(const struct strvec *lines, const char *label)
{
    for (size_t i = 0; i < lines->count; i++)
        if (text_after(lines->items[i], label))
            return text_trim(lines->items[i] + strlen(label));
    return "";
}

/* access() obeys a cgroup's device rules as open() does, but does not wake the GPU. */
static bool can_open(const char *root, const char *device, const char *minor)
{
    AUTO_FREE char *path = xformat("%s/dev/%s%s", root, device, minor);
    return *minor && access(path, R_OK | W_OK) == 0;
}

static bool has_mig_instances(const char *root)
{
    AUTO_STRVEC struct strvec instances = {0};
    file_glob(&instances, "%s/proc/driver/nvidia/capabilities/gpu*/mig/gi*", root);
    return instances.count > 0;
}

static bool read_nvidia(struct gpu_list *inventory, const char *root)
{
    AUTO_STRVEC struct strvec paths = {0};
    AUTO_STRVEC struct strvec models = {0};
    file_glob(&paths, "%s/proc/driver/nvidia/gpus/*/information", root);
    /* Which devices CUDA counts beside MIG instances depends on the driver's version. */
    const bool countable = paths.count > 0 && !has_mig_instances(root);
    int ordinal = 0;
    for (size_t i = 0; i < paths.count; i++) {
        AUTO_STRVEC struct strvec lines = {0};
        read_lines(&lines, paths.items[i]);
        const char *uuid = field(&lines, "GPU UUID:"); /* question marks, until its first use */
        const bool counts = countable && can_open(root, "nvidia", field(&lines, "Device Minor:")) &&
                            !text_equal(field(&lines, "GPU Excluded:"), "Yes");
        gpu_inventory_add(inventory, GPU_NVIDIA, field(&lines, "Bus Location:"),
                          *uuid && !strchr(uuid, '?') ? uuid : NULL, counts ? ordinal++ : -1);
        if (counts)
            strvec_push_unique(&models, field(&lines, "Model:"));
    }
    return models.count <= 1;
}

static unsigned long long number(const struct strvec *lines, const char *label)
{
    return strtoull(field(lines, label), NULL, 10);
}

/* Returns the address of a node's device. Linux adds the number of an MI300's partition to its
 * location_id, where it reads as a PCI function that is no GPU, or does not exist. */
static char *amd_address(const struct strvec *lines, const char *root)
{
    const unsigned long long location = number(lines, "location_id ");
    AUTO_FREE char *device = xformat("%04llx:%02llx:%02llx", number(lines, "domain "),
                                     location >> 8, (location >> 3) & 0x1f);
    const bool is_gpu =
        file_exists("%s/sys/bus/pci/devices/%s.%llx/drm", root, device, location & 7);
    return xformat("%s.%llx", device, is_gpu ? location & 7 : 0);
}

/* Returns ROCm's id for a node; NULL if it has none, or if an earlier partition has the same. */
static char *amd_uuid(const struct strvec *lines, const struct gpu_list *inventory)
{
    const unsigned long long unique_id = number(lines, "unique_id ");
    AUTO_FREE char *uuid = unique_id ? xformat("GPU-%016llx", unique_id) : NULL;
    for (size_t i = 0; i < inventory->count; i++)
        if (text_equal(inventory->items[i].uuid, uuid))
            return NULL;
    return xstrdup(uuid);
}

/* ROCm counts the nodes of this tree that have SIMD units and can be opened, in order. */
static void read_amd(struct gpu_list *inventory, const char *root)
{
    for (int node = 0, ordinal = 0;; node++) {
        AUTO_FREE char *path =
            xformat("%s/sys/class/kfd/kfd/topology/nodes/%d/properties", root, node);
        if (!file_exists("%s", path))
            return;
        AUTO_STRVEC struct strvec lines = {0};
        read_lines(&lines, path);
        if (number(&lines, "simd_count ") == 0)
            continue;
        AUTO_FREE char *pci = amd_address(&lines, root);
        AUTO_FREE char *uuid = amd_uuid(&lines, inventory);
        const bool counts = can_open(root, "dri/renderD", field(&lines, "drm_render_minor "));
        gpu_inventory_add(inventory, GPU_AMD, pci, uuid, counts ? ordinal++ : -1);
    }
}

bool gpu_inventory_from_files(struct gpu_list *inventory, const char *root)
{
    const bool one_model = read_nvidia(inventory, root);
    read_amd(inventory, root);
    return one_model;
}
