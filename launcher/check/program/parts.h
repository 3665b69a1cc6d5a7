/* The program behind --check. It is built on each node with the job's own mpicc, so it uses nothing
 * but MPI and libc. All ranks call a function together, unless it is a cuda_ one or its comment
 * says otherwise. */
#ifndef CHECK_PARTS_H
#define CHECK_PARTS_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LARGE_BYTES = 1 << 20, NAME_BYTES = 80 };

enum link { WITHIN_SLOT, BETWEEN_SLOTS, BETWEEN_HOSTS, LINK_KINDS };

/* What all ranks know about each. */
struct member {
    char host[NAME_BYTES];
    int node;
    bool has_gpu;         /* one that CUDA has opened */
    char gpu[NAME_BYTES]; /* its PCI address */
};

struct job {
    int rank;
    int size;
    int host_count;
    struct member *members;
    MPI_Comm host; /* the ranks of this host */

    /* This rank's cells of the table. */
    char cpus[NAME_BYTES];
    char memory[NAME_BYTES];
    char peer[NAME_BYTES];
};

/* main.c. One rank alone may make a finding, which says what is wrong and what to do. */
enum weight { LEFT_OUT, WARNING, FAILURE };
void find(enum weight weight, const char *format, ...) __attribute__((format(printf, 2, 3)));
void *allocate(size_t count, size_t size);
void wait_quietly(void); /* a barrier that leaves the CPUs to those who work */

/* host.c */
void check_binding(struct job *job);
void check_shared_memory(struct job *job);

/* links.c. `buffer` has LARGE_BYTES; `on_gpus` limits the pairs to ranks that have one. A rank may
 * call the first two functions alone. */
extern const char *const LINK_NAMES[LINK_KINDS];
enum link link_between(const struct job *job, int a, int b);
int find_partner(const struct job *job, enum link kind, int turn, bool on_gpus);
void measure_links(const struct job *job, void *buffer, bool on_gpus);

/* sockets.c, which one rank may call alone. Counts the bytes that this process's TCP connections
 * have received, and names the interface of the busiest. */
struct traffic {
    unsigned long long bytes;
    char interface[NAME_BYTES];
};
struct traffic count_tcp_traffic(void);

/* traces.c, which one rank may call alone too. Counts the bytes of this process's host memory that
 * are in long runs of `marker`. */
enum { MARKER_RUN_BYTES = 512 };
size_t count_traces(uint64_t marker);

/* claims.c, which one rank may call alone too. They compare what the launcher has reported with
 * what happens. `tcp_interface` is NULL where the messages did not go over TCP. */
void check_components(const struct job *job);
void check_carrier(enum link kind, const char *tcp_interface);
void check_gpu_route(enum link kind, bool is_direct, bool are_peers);
bool check_gpu_claim(bool takes_device_pointers); /* returns whether any may be passed to MPI */

/* memlock.c */
void check_locked_memory(const struct job *job);

/* gpu.c */
bool check_device(struct member *self); /* returns whether this rank has a working one */
void check_peer_access(struct job *job);
bool check_gpu_exchange(const struct job *job); /* returns whether MPI was given GPU buffers */

/* These two are for a pair of ranks, which call them together. The first has `sender` send it one
 * GPU buffer, which is compared. The second tells `reader` whether it can map the other's. */
void pass_gpu_buffer(const struct job *job, int sender, int receiver);
bool can_map_gpu_buffer(const struct job *job, int reader, int owner);

/* This rank's two GPU buffers of LARGE_BYTES, once check_device() has found a GPU. */
extern void *outgoing;
extern void *incoming;

/* routes.c */
void check_gpu_routes(const struct job *job);

/* cuda.c. As in CUDA, 0 is success. */
struct cuda_ipc_handle {
    char bytes[64];
};

struct cuda {
    int (*device_count)(int *count);
    int (*pci_address)(char *text, int size, int device);
    int (*allocate)(void **memory, size_t size);
    int (*copy)(void *to, const void *from, size_t size, int kind);
    int (*synchronize)(void);
    int (*ipc_export)(struct cuda_ipc_handle *handle, void *memory);
    int (*ipc_open)(void **memory, struct cuda_ipc_handle handle, unsigned flags);
    int (*ipc_close)(void *memory);
};

extern struct cuda cuda;
bool cuda_load(void);
int cuda_start(int *device_count);
int cuda_choose(int device);
int cuda_copy(void *to, const void *from, size_t size);

#endif
