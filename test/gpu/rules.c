/* Tests one of the rules that htmpirun and the simulated driver assume of NVIDIA's driver, and
 * prints what happened. docs/acceptance.md lists them.
 *
 *     rules RULE FILE    FILE has what `device list` printed
 *
 * The status is 0 if the rule holds, 1 if it does not, and 77 if this host cannot tell. CUDA and
 * NVML read their surroundings once, so every question is asked in a new process. Mounts are made
 * in a mount namespace, for which a user needs a user namespace too. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "driver.h"

enum { HOLDS = 0, BROKEN = 1, CANNOT_TELL = 77 };
enum { MOST_GPUS = 16, BUFFER_BYTES = 2 << 20, ENABLE_PEER_ACCESS = 1, NO_ANSWER = -1 };

/* What sets the process that asks apart from the one that has exported the buffer. */
enum wall { NO_WALL, SAME_PROCESS, OWN_DEV_SHM, OWN_PIDS, CLOSED_GPU };

static struct gpu {
    char pci[32];
    char uuid[64];
} gpus[MOST_GPUS];
static int gpu_count;

struct question {
    const struct gpu *owner;
    const struct gpu *reader;
    enum wall wall;
    int owners_minor;
    struct ipc_handle handle;
};

static _Noreturn void give_up(const char *why)
{
    printf("%s\n", why);
    exit(CANNOT_TELL);
}

/* Runs `answer` in a new process. */
static int ask(int (*answer)(struct question *), struct question *question)
{
    int *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *shared = NO_ANSWER;
    fflush(stdout);
    const pid_t child = fork();
    if (child == 0) {
        *shared = answer(question);
        _exit(0);
    }
    waitpid(child, NULL, 0);
    return *shared;
}

/* NVML */

static bool find_in_nvml(const struct gpu *gpu, void **device)
{
    int (*init)(void);
    int (*count)(unsigned *count);
    int (*by_index)(unsigned index, void **device);
    int (*uuid)(void *device, char *text, unsigned size);
    bind_call(&init, "libnvidia-ml.so.1", "nvmlInit_v2");
    bind_call(&count, "libnvidia-ml.so.1", "nvmlDeviceGetCount_v2");
    bind_call(&by_index, "libnvidia-ml.so.1", "nvmlDeviceGetHandleByIndex_v2");
    bind_call(&uuid, "libnvidia-ml.so.1", "nvmlDeviceGetUUID");
    unsigned listed = 0;
    char text[96];
    for (unsigned i = 0; init() == 0 && count(&listed) == 0 && i < listed; i++)
        if (by_index(i, device) == 0 && uuid(*device, text, sizeof text) == 0 &&
            strcmp(text, gpu->uuid) == 0)
            return true;
    return false;
}

static int answer_minor(struct question *question)
{
    int (*minor_of)(void *device, int *minor);
    void *device = NULL;
    int minor = NO_ANSWER;
    bind_call(&minor_of, "libnvidia-ml.so.1", "nvmlDeviceGetMinorNumber");
    return find_in_nvml(question->owner, &device) && minor_of(device, &minor) == 0 ? minor
                                                                                   : NO_ANSWER;
}

static int answer_are_peers(struct question *question)
{
    int (*p2p_status)(void *from, void *to, int capability, int *status);
    void *reader = NULL;
    void *owner = NULL;
    int status = -1;
    bind_call(&p2p_status, "libnvidia-ml.so.1", "nvmlDeviceGetP2PStatus");
    if (!find_in_nvml(question->reader, &reader) || !find_in_nvml(question->owner, &owner))
        return NO_ANSWER;
    return p2p_status(reader, owner, 0, &status) == 0 && status == 0;
}

/* Walls */

static bool write_file(const char *path, const char *text)
{
    const int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write(fd, text, strlen(text)) > 0 && close(fd) == 0;
}

/* For both sides of a trial, so that a wall is all that differs between them. */
static void enter_namespaces(void)
{
    char user[64];
    char group[64];
    snprintf(user, sizeof user, "%1$u %1$u 1", geteuid());
    snprintf(group, sizeof group, "%1$u %1$u 1", getegid());
    const bool has_entered =
        unshare(CLONE_NEWNS) == 0 ||
        (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_file("/proc/self/setgroups", "deny") &&
         write_file("/proc/self/uid_map", user) && write_file("/proc/self/gid_map", group));
    if (!has_entered || mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        give_up("this user cannot make a mount namespace");
}

/* Opening a device fails on a mount without devices, as it does under a cgroup's filter. */
static bool build_wall(const struct question *question)
{
    char device[32];
    snprintf(device, sizeof device, "/dev/nvidia%d", question->owners_minor);
    if (question->wall == NO_WALL)
        return true;
    if (unshare(CLONE_NEWNS) < 0)
        return false;
    if (question->wall == OWN_DEV_SHM)
        return mount("shm", "/dev/shm", "tmpfs", 0, NULL) == 0;
    if (question->wall == OWN_PIDS)
        return mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0;
    return mount(device, device, NULL, MS_BIND, NULL) == 0 &&
           mount("none", device, NULL, MS_REMOUNT | MS_BIND | MS_NODEV | MS_NOSUID | MS_NOEXEC,
                 NULL) == 0 &&
           open(device, O_RDWR | O_CLOEXEC) < 0 && errno == EACCES;
}

static int answer_is_listed(struct question *question)
{
    void *device = NULL;
    return build_wall(question) ? find_in_nvml(question->owner, &device) : NO_ANSWER;
}

/* IPC */

static void open_gpu(const struct gpu *gpu)
{
    setenv("CUDA_VISIBLE_DEVICES", gpu->uuid, 1);
    start_cuda();
    open_first_gpu();
}

static int answer_import(struct question *question)
{
    void *memory = NULL;
    if (!build_wall(question))
        return NO_ANSWER;
    open_gpu(question->reader);
    return cuda.ipc_open(&memory, question->handle, ENABLE_PEER_ACCESS);
}

static int answer_import_apart(struct question *question)
{
    return unshare(CLONE_NEWPID) == 0 ? ask(answer_import, question) : NO_ANSWER;
}

static void export(struct question *question)
{
    void *memory = NULL;
    open_gpu(question->owner);
    MUST(cuda.allocate(&memory, BUFFER_BYTES));
    MUST(cuda.ipc_export(&question->handle, memory));
}

static int answer_import_own(struct question *question)
{
    void *memory = NULL;
    export(question);
    return cuda.ipc_open(&memory, question->handle, ENABLE_PEER_ACCESS);
}

/* Returns what CUDA says to the reader's attempt to map the owner's buffer, or NO_ANSWER. The
 * exporter lives until its pipe is closed. */
static int try_ipc(struct question question)
{
    int handle[2];
    int life[2];
    if (question.wall == SAME_PROCESS)
        return ask(answer_import_own, &question);
    if (pipe(handle) < 0 || pipe(life) < 0)
        return NO_ANSWER;
    fflush(stdout);
    const pid_t exporter = fork();
    if (exporter == 0) {
        close(life[1]);
        export(&question);
        _exit(write(handle[1], &question.handle, sizeof question.handle) < 0 ||
              read(life[0], &(char){0}, 1) < 0);
    }
    close(handle[1]);
    const int status =
        read(handle[0], &question.handle, sizeof question.handle) <= 0
            ? NO_ANSWER
            : ask(question.wall == OWN_PIDS ? answer_import_apart : answer_import, &question);
    close(life[1]);
    waitpid(exporter, NULL, 0);
    return status;
}

/* The rules */

static int test_peers(void)
{
    int peers = 0;
    if (gpu_count < 2)
        give_up("it takes two GPUs");
    for (int i = 1; i < gpu_count; i++) {
        struct question question = {&gpus[0], &gpus[i]};
        const int are_peers = ask(answer_are_peers, &question);
        const int status = try_ipc(question);
        peers += are_peers == 1;
        if (are_peers == NO_ANSWER || status == NO_ANSWER)
            give_up("NVML or CUDA gave no answer");
        if (are_peers != (status == 0)) {
            printf("NVML says that %s and %s are %speers, but IPC gave status %d\n", gpus[0].pci,
                   gpus[i].pci, are_peers ? "" : "no ", status);
            return BROKEN;
        }
    }
    printf("%d of %d pairs are peers\n", peers, gpu_count - 1);
    return HOLDS;
}

static int find_minor(struct question *question)
{
    const int minor = ask(answer_minor, question);
    if (minor == NO_ANSWER)
        give_up("NVML does not know the GPU");
    return minor;
}

/* IPC must work without the wall, or its failure would show nothing. Only a closed GPU takes two.
 */
static int test_wall(enum wall wall, int simulated_status)
{
    struct question question = {&gpus[0], &gpus[wall == CLOSED_GPU]};
    if (question.reader == &gpus[gpu_count])
        give_up("it takes two GPUs");
    if (wall != SAME_PROCESS)
        enter_namespaces();
    if (wall == CLOSED_GPU)
        question.owners_minor = find_minor(&question);
    if (try_ipc(question) != 0)
        give_up("IPC fails here even without that");
    question.wall = wall;
    const int status = try_ipc(question);
    if (status == NO_ANSWER)
        give_up("that cannot be set up here, or CUDA does not start in it");
    if (status == 0)
        printf("IPC worked\n");
    else
        printf("CUDA error %d; the simulated driver gives %d\n", status, simulated_status);
    return status == 0 ? BROKEN : HOLDS;
}

static int test_listing(void)
{
    struct question question = {&gpus[0], .wall = CLOSED_GPU};
    enter_namespaces();
    question.owners_minor = find_minor(&question);
    const int is_listed = ask(answer_is_listed, &question);
    if (is_listed == NO_ANSWER)
        give_up("the GPU's device file cannot be closed here");
    printf("the closed GPU is %slisted\n", is_listed ? "" : "not ");
    return is_listed ? BROKEN : HOLDS;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        enum wall wall;
        int simulated_status;
    } walls[] = {{"process", SAME_PROCESS, 201},
                 {"dev-shm", OWN_DEV_SHM, 205},
                 {"pids", OWN_PIDS, 201},
                 {"closed", CLOSED_GPU, 1}};
    FILE *list = argc == 3 ? fopen(argv[2], "re") : NULL;
    while (list && gpu_count < MOST_GPUS &&
           fscanf(list, "%31s %63s%*[^\n]", gpus[gpu_count].pci, gpus[gpu_count].uuid) == 2)
        gpu_count++;
    if (gpu_count == 0)
        stop("usage", "rules RULE FILE");
    if (strcmp(argv[1], "peers") == 0)
        return test_peers();
    if (strcmp(argv[1], "listing") == 0)
        return test_listing();
    for (size_t i = 0; i < sizeof walls / sizeof walls[0]; i++)
        if (strcmp(argv[1], walls[i].name) == 0)
            return test_wall(walls[i].wall, walls[i].simulated_status);
    stop("unknown rule", argv[1]);
}
