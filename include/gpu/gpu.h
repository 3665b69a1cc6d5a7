/* The GPUs that a node was granted: what they are called, where they sit, and how a rank is told
 * about them. */
#ifndef GPU_GPU_H
#define GPU_GPU_H

#include "base/strvec.h"
#include "base/wire.h"
#include "topo/cpuset.h"

enum gpu_vendor { GPU_NVIDIA, GPU_AMD, GPU_OPENCL };
enum gpu_naming { GPU_IDS_AS_GRANTED, GPU_IDS_UUID, GPU_IDS_INDEX };

struct gpu {
    char *id;   /* what the rank is given */
    char *pci;  /* "0000:3b:00.0", or NULL where it could not be found */
    char *uuid; /* in full, with its "GPU-" or "MIG-", or NULL */
    enum gpu_vendor vendor;
    char *ordinal; /* "2": its index among those that the node can open, or NULL if unsure */
};

/* Start it as {0}. A device that was granted twice is listed twice. */
struct gpu_list {
    struct gpu *items;
    size_t count;
};

/* Whether this is how HTCondor, Slurm or a user spells "no GPU" in a device variable. */
bool gpu_id_means_none(const char *id);

/* Adds a device by any id that HTCondor or a user gives. `pci` and `uuid` may be NULL. */
void gpu_list_add(struct gpu_list *list, const char *id, const char *pci, const char *uuid);
void gpu_list_copy(struct gpu_list *copy, const struct gpu_list *list);
void gpu_list_remove(struct gpu_list *list, size_t index);
void gpu_list_keep(struct gpu_list *list, hwloc_const_bitmap_t indices); /* and no others */
void gpu_list_wire(struct wire *wire, struct gpu_list *list);
void gpu_list_release(struct gpu_list *list);

/* Outside a job: the devices in `ids` (comma-separated), or for NULL those that `env` leaves
 * visible on this machine. `root` is "" but in tests, where it holds a made-up /proc and /sys. */
int gpu_list_discover(struct gpu_list *list, const char *ids, const struct strvec *env,
                      const char *root, struct error *error);

/* The same for the machine that an hwloc XML file describes; NULL gives all of its GPUs. */
int gpu_list_from_xml(struct gpu_list *list, const char *ids, const char *xml_path,
                      struct error *error);

/* Fills in what is unknown about each device, with a note for one that cannot be found. */
void gpu_list_locate(struct gpu_list *list, const struct strvec *env, const char *root,
                     struct strvec *notes);

/* Pushes the note for devices without a PCI address, and looks nothing up: for a list that is not
 * of this machine. */
void gpu_list_note_lost(const struct gpu_list *list, struct strvec *notes);

/* Asks NVML which of the list's devices can read each GPU of the host that this process can open.
 * Pushes an entry for each such GPU, "PCI=PCI PCI ...", with the readers' addresses after the "=".
 * Pushes none unless NVML knows every device of the list. */
void gpu_list_find_readers(const struct gpu_list *list, const char *root, struct strvec *readers);

/* What a device has been seen to do. Start it as {0}. */
struct gpu_load {
    uint64_t readings;
    uint64_t percent_sum; /* of the time in which a kernel ran */
    uint64_t peak_bytes;
    uint64_t total_bytes; /* 0 until there is a reading of its memory */
};

/* Adds a reading to each device's load, again and again with a pause between. It loads NVML, so it
 * is for a process of its own. It returns only if there is no such library, or no device for it. */
void gpu_list_keep_reading(const struct gpu_list *list, struct gpu_load *loads, unsigned seconds);

/* Rewrites the ids of a located list in the form asked for, or fails where that could name another
 * device. */
int gpu_list_rename(struct gpu_list *list, enum gpu_naming naming, struct error *error);

/* Names each NVIDIA device by its whole UUID, where that is known. An index from HTCondor counts
 * the host's devices, while CUDA counts those that the slot can open; and recent CUDA takes no list
 * of shortened UUIDs (HTCONDOR-3350). */
void gpu_list_spell_out(struct gpu_list *list);

/* The variables by which a script chooses among its slot's GPUs. */
#define GPU_CHOICE_VARIABLES "CUDA_VISIBLE_DEVICES|ROCR_VISIBLE_DEVICES|HIP_VISIBLE_DEVICES"

/* The last of some changes to the environment, which may be NULL, that sets one; or NULL. */
const char *gpu_choice_find(const struct strvec *changes);

/* Leaves the devices that such a "NAME=value" chooses, in its order. If it names one that the list
 * lacks, leaves none and returns false. */
bool gpu_list_apply_choice(struct gpu_list *list, const char *choice);

/* Sets every device variable in `env` so that a process sees just the `count` devices at these
 * indices of the list. Leaves `env` alone if the list is empty. */
void gpu_list_export(const struct gpu_list *list, const int *indices, size_t count,
                     struct strvec *env);

#endif
