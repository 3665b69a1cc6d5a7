/* The sources of knowledge about GPUs, shared by the files of lib/gpu. An inventory is a gpu_list
 * of all that one source knows on a host. In it, a device's id is what its runtime would accept,
 * and is never NULL. */
#ifndef GPU_INVENTORY_H
#define GPU_INVENTORY_H

#include "gpu/gpu.h"

#define AUTO_GPU_LIST __attribute__((cleanup(gpu_list_release)))

/* gpu.c */
char *gpu_parse_pci(const char *text); /* in the form of struct gpu, or NULL */
bool gpu_id_is_index(const char *id);
struct gpu *gpu_inventory_add(struct gpu_list *inventory, enum gpu_vendor vendor, const char *pci,
                              const char *uuid, int ordinal /* or -1 */);

/* amd_uuid.c: ROCm's id, or its start, for HTCondor's "GPU-" and UUID of an AMD device; NULL for
 * any other `id`. The caller frees it. */
char *gpu_amd_id_of(const char *id);

/* sysfs.c: the kernel drivers' files, NVIDIA's devices in PCI order and then AMD's. A device
 * that is hidden from the caller has no ordinal, and the partitions of one have its address.
 * Returns false if NVIDIA's differ in model, since CUDA then numbers them by speed unless told
 * otherwise. */
bool gpu_inventory_from_files(struct gpu_list *inventory, const char *root);

/* nvidia.c: NVML, which also knows MIG instances but gives no ordinals; and the CUDA driver,
 * which gives them in PCI order or in its own. */
void gpu_inventory_from_nvml(struct gpu_list *inventory, const char *root);
void gpu_inventory_from_cuda(struct gpu_list *inventory, bool pci_order, const char *root);

/* locate.c: fills in what `inventory` knows of `gpu`. An id that is an index is looked up only
 * if `indices_hold`. Returns whether the device was found. */
bool gpu_complete(struct gpu *gpu, const struct gpu_list *inventory, bool indices_hold);

/* Adds the comma-separated `ids`; for NULL, each device of `inventory` that can be opened. */
int gpu_list_choose(struct gpu_list *list, const char *ids, const struct gpu_list *inventory,
                    struct error *error);

#endif
