/* The GPUs of a machine that is known only from an hwloc XML file, for planning without that
 * machine. */
#include <hwloc.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/text.h"
#include "inventory.h"
#include "topo/topology.h"

enum {
    PCI_VENDOR_NVIDIA = 0x10de,
    PCI_VENDOR_AMD = 0x1002,
    PCI_CLASS_DISPLAY = 0x03,
    PCI_CLASS_ACCELERATOR = 0x12,
};

static bool is_gpu(const struct hwloc_obj *device, unsigned vendor)
{
    const unsigned class = device->attr->pcidev.class_id >> 8;
    return device->attr->pcidev.vendor_id == vendor &&
           (class == PCI_CLASS_DISPLAY || class == PCI_CLASS_ACCELERATOR);
}

static char *address_of(const struct hwloc_obj *device)
{
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    return xformat("%04x:%02x:%02x.%x", pci->domain, pci->bus, pci->dev, pci->func);
}

/* Adds a PCI device to the inventory. An hwloc with NVML or ROCm SMI lists the UUID in a child of
 * the device, and AMD's index in that child's name, as in "rsmi4". */
static void add_device(struct gpu_list *inventory, const struct hwloc_obj *device,
                       enum gpu_vendor vendor, int ordinal)
{
    AUTO_FREE char *pci = address_of(device);
    AUTO_FREE char *uuid = NULL;
    for (hwloc_obj_t child = device->io_first_child; child; child = child->next_sibling) {
        const char *nvidia = hwloc_obj_get_info_by_name(child, "NVIDIAUUID");
        const char *amd = hwloc_obj_get_info_by_name(child, "AMDUUID");
        if (!uuid && (nvidia || amd))
            uuid = nvidia ? xstrdup(nvidia) : xformat("GPU-%s", amd);
        if (child->name)
            (void)text_to_int(text_after(child->name, "rsmi"), 0, MAX_GPUS, &ordinal);
    }
    gpu_inventory_add(inventory, vendor, pci, uuid, ordinal);
}

static int compare_addresses(const void *left, const void *right)
{
    const struct hwloc_pcidev_attr_s *a = &(*(const hwloc_obj_t *)left)->attr->pcidev;
    const struct hwloc_pcidev_attr_s *b = &(*(const hwloc_obj_t *)right)->attr->pcidev;
    if (a->domain != b->domain)
        return a->domain < b->domain ? -1 : 1;
    return (a->bus - b->bus) * 256 + (a->dev - b->dev) * 8 + (a->func - b->func);
}

static int compare_ordinals(const void *left, const void *right)
{
    return strverscmp(((const struct gpu *)left)->ordinal, ((const struct gpu *)right)->ordinal);
}

static void read_inventory(struct gpu_list *inventory, hwloc_topology_t topology)
{
    const size_t count = (size_t)hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PCI_DEVICE);
    AUTO_FREE hwloc_obj_t *devices = xcalloc(count, sizeof(hwloc_obj_t));
    for (size_t i = 0; i < count; i++)
        devices[i] = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PCI_DEVICE, (unsigned)i);
    qsort(devices, count, sizeof(hwloc_obj_t), compare_addresses);

    int nvidia_count = 0;
    int amd_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_gpu(devices[i], PCI_VENDOR_NVIDIA))
            add_device(inventory, devices[i], GPU_NVIDIA, nvidia_count++);
        if (is_gpu(devices[i], PCI_VENDOR_AMD))
            add_device(inventory, devices[i], GPU_AMD, amd_count++);
    }
    if (inventory->count > 0)
        qsort(inventory->items, inventory->count, sizeof *inventory->items, compare_ordinals);
}

static int choose(struct gpu_list *list, const char *ids, hwloc_topology_t topology,
                  const char *xml_path, struct error *error)
{
    AUTO_GPU_LIST struct gpu_list inventory = {0};
    read_inventory(&inventory, topology);
    if (gpu_list_choose(list, ids, &inventory, error) < 0)
        return -1;
    for (size_t i = 0; i < list->count; i++) {
        struct gpu *gpu = &list->items[i];
        if (!gpu_complete(gpu, &inventory, true) && gpu->pci &&
            !hwloc_get_pcidev_by_busidstring(topology, gpu->pci))
            return error_set_status(error, STATUS_USAGE,
                                    "--gpus: %s has no PCI device %s; see lstopo -v -i %s",
                                    xml_path, gpu->pci, xml_path);
    }
    return 0;
}

int gpu_list_from_xml(struct gpu_list *list, const char *ids, const char *xml_path,
                      struct error *error)
{
    AUTO_STRBUF struct strbuf xml = {0};
    if (topology_read_xml(xml_path, &xml, error) < 0)
        return error_set_status(error, STATUS_USAGE, "%s", error->text);
    hwloc_topology_t topology = NULL;
    if (hwloc_topology_init(&topology) < 0)
        return error_set(error, "cannot start hwloc");
    int result = -1;
    if (hwloc_topology_set_xmlbuffer(topology, strbuf_text(&xml), (int)xml.length + 1) < 0 ||
        hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL) < 0 ||
        hwloc_topology_load(topology) < 0)
        error_set_status(error, STATUS_USAGE,
                         "cannot load %s as a topology; write one with lstopo FILE.xml", xml_path);
    else
        result = choose(list, ids, topology, xml_path, error);
    hwloc_topology_destroy(topology);
    return result;
}
