/* Questions to NVIDIA's libraries, for what sysfs.c cannot learn from files.
 *
 * Each is asked in a child process: the libraries take much memory, do not survive a fork, read
 * the environment once, and hang when a GPU has fallen off the bus. The few declarations here are
 * those of nvml.h and cuda.h, where 0 is success. */
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "inventory.h"

enum { ANSWER_SECONDS = 30, NVML_UUID_BYTES = 96, NVML_P2P_READ = 0, NVML_P2P_OK = 0 };

/* Binds `function` to the symbol `name`, and is true if the library has it. */
#define LOAD(library, function, name) ((*(void **)&(function) = dlsym(library, name)) != NULL)

struct nvml_pci_info {
    char legacy_bus_id[16];
    unsigned int numbers[5];
    char bus_id[32];
};

struct nvml {
    int (*init)(void);
    int (*count)(unsigned int *count);
    int (*by_index)(unsigned int index, void **device);
    int (*by_pci)(const char *pci, void **device);
    int (*pci)(void *device, struct nvml_pci_info *info);
    int (*uuid)(void *device, char *uuid, unsigned int size);
    int (*p2p_status)(void *from, void *to, int capability, int *status);
    int (*mig_count)(void *device, unsigned int *count); /* these two are NULL in old drivers */
    int (*mig_by_index)(void *device, unsigned int index, void **instance);
};

struct cuda {
    int (*init)(unsigned int flags);
    int (*count)(int *count);
    int (*by_index)(int *device, int index);
    int (*pci)(char *pci, int size, int device);
    int (*uuid)(unsigned char uuid[16], int device);
};

struct answer {
    struct gpu_list devices;
    struct strvec readers;
};

struct question {
    const char *library;
    void (*answer)(void *library, const struct question *question, struct answer *answer);
    const char *cuda_order;
    const struct gpu_list *subject;
};

static bool nvml_start(struct nvml *nvml, void *library)
{
    if (!LOAD(library, nvml->mig_by_index, "nvmlDeviceGetMigDeviceHandleByIndex") ||
        !LOAD(library, nvml->mig_count, "nvmlDeviceGetMaxMigDeviceCount"))
        nvml->mig_count = NULL;
    return LOAD(library, nvml->init, "nvmlInit_v2") &&
           LOAD(library, nvml->count, "nvmlDeviceGetCount_v2") &&
           LOAD(library, nvml->by_index, "nvmlDeviceGetHandleByIndex_v2") &&
           LOAD(library, nvml->by_pci, "nvmlDeviceGetHandleByPciBusId_v2") &&
           LOAD(library, nvml->pci, "nvmlDeviceGetPciInfo_v3") &&
           LOAD(library, nvml->uuid, "nvmlDeviceGetUUID") &&
           LOAD(library, nvml->p2p_status, "nvmlDeviceGetP2PStatus") && nvml->init() == 0;
}

static void nvml_add(const struct nvml *nvml, void *device, const char *pci,
                     struct gpu_list *devices)
{
    char uuid[NVML_UUID_BYTES] = "";
    if (nvml->uuid(device, uuid, sizeof uuid) == 0)
        gpu_inventory_add(devices, GPU_NVIDIA, pci, uuid, -1);
}

static void nvml_add_with_instances(const struct nvml *nvml, void *device, struct gpu_list *devices)
{
    struct nvml_pci_info info = {0};
    unsigned int count = 0;
    if (nvml->pci(device, &info) != 0)
        return;
    nvml_add(nvml, device, info.bus_id, devices);
    if (!nvml->mig_count || nvml->mig_count(device, &count) != 0)
        return;
    for (unsigned int i = 0; i < count; i++) {
        void *instance = NULL;
        if (nvml->mig_by_index(device, i, &instance) == 0)
            nvml_add(nvml, instance, info.bus_id, devices);
    }
}

static void nvml_list(void *library, const struct question *question, struct answer *answer)
{
    (void)question;
    struct nvml nvml;
    unsigned int count = 0;
    if (!nvml_start(&nvml, library) || nvml.count(&count) != 0)
        return;
    for (unsigned int i = 0; i < count; i++) {
        void *device = NULL;
        if (nvml.by_index(i, &device) == 0)
            nvml_add_with_instances(&nvml, device, &answer->devices);
    }
}

static void nvml_add_readers(const struct nvml *nvml, void *owner, const struct gpu_list *list,
                             void *const *devices, struct strvec *readers)
{
    struct nvml_pci_info info = {0};
    AUTO_FREE char *pci = nvml->pci(owner, &info) == 0 ? gpu_parse_pci(info.bus_id) : NULL;
    AUTO_STRVEC struct strvec able = {0};
    for (size_t i = 0; pci && i < list->count; i++) {
        int status = -1;
        if (text_equal(list->items[i].pci, pci) ||
            (nvml->p2p_status(devices[i], owner, NVML_P2P_READ, &status) == 0 &&
             status == NVML_P2P_OK))
            strvec_push_unique(&able, list->items[i].pci);
    }
    AUTO_FREE char *addresses = strvec_join(&able, " ");
    if (pci)
        strvec_pushf(readers, "%s=%s", pci, addresses);
}

static void nvml_list_readers(void *library, const struct question *question, struct answer *answer)
{
    const struct gpu_list *list = question->subject;
    AUTO_FREE void **devices = xcalloc(list->count, sizeof(void *));
    struct nvml nvml;
    unsigned int count = 0;
    if (!nvml_start(&nvml, library) || nvml.count(&count) != 0)
        return;
    for (size_t i = 0; i < list->count; i++)
        if (nvml.by_pci(list->items[i].pci, &devices[i]) != 0)
            return;
    for (unsigned int i = 0; i < count; i++) {
        void *owner = NULL;
        if (nvml.by_index(i, &owner) == 0)
            nvml_add_readers(&nvml, owner, list, devices, &answer->readers);
    }
}

static bool cuda_start(struct cuda *cuda, void *library)
{
    return LOAD(library, cuda->init, "cuInit") && LOAD(library, cuda->count, "cuDeviceGetCount") &&
           LOAD(library, cuda->by_index, "cuDeviceGet") &&
           LOAD(library, cuda->pci, "cuDeviceGetPCIBusId") &&
           LOAD(library, cuda->uuid, "cuDeviceGetUuid") && cuda->init(0) == 0;
}

static char *format_uuid(const unsigned char bytes[16])
{
    struct strbuf text = {0};
    strbuf_adds(&text, "GPU");
    for (int i = 0; i < 16; i++)
        strbuf_addf(&text, "%s%02x", i != 2 && i <= 10 && i % 2 == 0 ? "-" : "", bytes[i]);
    return strbuf_detach(&text);
}

static void cuda_list(void *library, const struct question *question, struct answer *answer)
{
    struct cuda cuda;
    int count = 0;
    if (unsetenv("CUDA_VISIBLE_DEVICES") < 0 ||
        setenv("CUDA_DEVICE_ORDER", question->cuda_order, 1) < 0 || !cuda_start(&cuda, library) ||
        cuda.count(&count) != 0)
        return;
    for (int i = 0; i < count; i++) {
        int device = 0;
        char pci[32] = "";
        unsigned char bytes[16] = {0};
        if (cuda.by_index(&device, i) != 0 || cuda.pci(pci, sizeof pci, device) != 0 ||
            cuda.uuid(bytes, device) != 0)
            continue;
        AUTO_FREE char *uuid = format_uuid(bytes);
        gpu_inventory_add(&answer->devices, GPU_NVIDIA, pci, uuid, i);
    }
}

static void answer_wire(struct wire *wire, struct answer *answer)
{
    gpu_list_wire(wire, &answer->devices);
    wire_strvec(wire, &answer->readers);
}

static void answer_release(struct answer *answer)
{
    gpu_list_release(&answer->devices);
    strvec_release(&answer->readers);
}

static void answer_in_child(const struct question *question, const char *root, int fd)
{
    AUTO_FREE char *path = xformat("%s%s%s", root, *root ? "/" : "", question->library);
    AUTO(answer_release) struct answer answer = {0};
    AUTO_WIRE struct wire wire = {0};
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library)
        question->answer(library, question, &answer);
    answer_wire(&wire, &answer);
    (void)fd_write_all(fd, wire.written.data, wire.written.length);
}

static bool read_answer(int fd, struct strbuf *answer)
{
    const double deadline = clock_now() + ANSWER_SECONDS;
    struct pollfd readable = {.fd = fd, .events = POLLIN};
    while (answer->length < MAX_MESSAGE_BYTES && poll(&readable, 1, clock_ms_until(deadline)) > 0) {
        char block[4096];
        const ssize_t count = read(fd, block, sizeof block);
        if (count <= 0)
            return true;
        strbuf_add(answer, block, (size_t)count);
    }
    return false;
}

/* The answer is empty if none comes. The caller releases it. */
static struct answer ask(const struct question *question, const char *root)
{
    struct answer answer = {0};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return answer;
    AUTO_CLOSE int reader = ends[0];
    const pid_t pid = fork();
    if (pid == 0) {
        answer_in_child(question, root, ends[1]);
        _exit(0);
    }
    fd_close(&ends[1]);
    if (pid < 0)
        return answer;

    AUTO_STRBUF struct strbuf bytes = {0};
    const bool finished = read_answer(reader, &bytes);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, finished ? 0 : WNOHANG); /* one that is stuck in the driver cannot die */
    struct wire wire = wire_reader(bytes.data, bytes.length);
    answer_wire(&wire, &answer);
    if (!wire_done(&wire))
        answer_release(&answer);
    return answer;
}

static void ask_for_devices(const struct question *question, const char *root,
                            struct gpu_list *inventory)
{
    AUTO(answer_release) struct answer answer = ask(question, root);
    gpu_list_copy(inventory, &answer.devices);
}

void gpu_inventory_from_nvml(struct gpu_list *inventory, const char *root)
{
    const struct question question = {.library = "libnvidia-ml.so.1", .answer = nvml_list};
    ask_for_devices(&question, root, inventory);
}

void gpu_inventory_from_cuda(struct gpu_list *inventory, bool pci_order, const char *root)
{
    const struct question question = {.library = "libcuda.so.1",
                                      .answer = cuda_list,
                                      .cuda_order = pci_order ? "PCI_BUS_ID" : "FASTEST_FIRST"};
    ask_for_devices(&question, root, inventory);
}

void gpu_list_find_readers(const struct gpu_list *list, const char *root, struct strvec *readers)
{
    bool is_known = list->count > 0;
    for (size_t i = 0; i < list->count; i++)
        is_known &= list->items[i].vendor == GPU_NVIDIA && list->items[i].pci;
    if (!is_known)
        return;
    const struct question question = {
        .library = "libnvidia-ml.so.1", .answer = nvml_list_readers, .subject = list};
    AUTO(answer_release) struct answer answer = ask(&question, root);
    strvec_extend(readers, &answer.readers);
}

struct nvml_meter {
    int (*by_uuid)(const char *uuid, void **device);
    int (*utilization)(void *device, unsigned int percent_of_cores_and_memory[2]);
    int (*memory)(void *device, unsigned long long total_free_used[3]);
};

/* A MIG instance tells only of its memory. */
static void read_load(const struct nvml_meter *meter, void *device, struct gpu_load *load)
{
    unsigned int percent[2] = {0};
    unsigned long long bytes[3] = {0};
    if (meter->utilization(device, percent) == 0) {
        load->percent_sum += percent[0];
        load->readings++;
    }
    if (meter->memory(device, bytes) == 0) {
        load->total_bytes = bytes[0];
        load->peak_bytes = bytes[2] > load->peak_bytes ? bytes[2] : load->peak_bytes;
    }
}

void gpu_list_keep_reading(const struct gpu_list *list, struct gpu_load *loads, unsigned seconds)
{
    struct nvml nvml;
    struct nvml_meter meter;
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library || !nvml_start(&nvml, library) ||
        !LOAD(library, meter.by_uuid, "nvmlDeviceGetHandleByUUID") ||
        !LOAD(library, meter.utilization, "nvmlDeviceGetUtilizationRates") ||
        !LOAD(library, meter.memory, "nvmlDeviceGetMemoryInfo"))
        return;
    AUTO_FREE void **devices = xcalloc(list->count, sizeof(void *));
    bool has_any = false;
    for (size_t i = 0; i < list->count; i++) {
        const struct gpu *gpu = &list->items[i];
        if (gpu->vendor == GPU_NVIDIA && (gpu->uuid || gpu->pci))
            has_any |= (gpu->uuid ? meter.by_uuid(gpu->uuid, &devices[i])
                                  : nvml.by_pci(gpu->pci, &devices[i])) == 0;
    }
    if (!has_any)
        return;
    for (;; sleep(seconds))
        for (size_t i = 0; i < list->count; i++)
            if (devices[i])
                read_load(&meter, devices[i], &loads[i]);
}
