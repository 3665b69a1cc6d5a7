/* Prints where the kernel has put this rank, as a line of JSON. It does not start MPI.
 *
 *   cpus      its mask, before the OpenMP runtime has narrowed it
 *   threads   the mask of each OpenMP thread
 *   policy    its memory policy, as /proc/self/numa_maps words it: "prefer:1", "bind:0", "default"
 *   pages     the NUMA nodes of the pages that its threads have touched */
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGES = 256 };

static cpu_set_t first_mask;

static void must(int succeeded)
{
    if (!succeeded) {
        perror("whereabouts");
        exit(1);
    }
}

static void read_first_mask(void)
{
    must(sched_getaffinity(0, sizeof first_mask, &first_mask) == 0);
}

/* Runs before the constructor of any library. */
__attribute__((section(".preinit_array"), used)) static void (*const early)(void) = read_first_mask;

static void print_set(const char *before, const cpu_set_t *set)
{
    printf("%s[", before);
    for (size_t number = 0, count = 0; number < CPU_SETSIZE; number++)
        if (CPU_ISSET(number, set))
            printf("%s%zu", count++ ? ", " : "", number);
    putchar(']');
}

static void print_policy(void)
{
    char line[4096];
    FILE *maps = fopen("/proc/self/numa_maps", "r");
    must(maps && fgets(line, sizeof line, maps)); /* "ADDRESS POLICY file=..." */
    const char *policy = strchr(line, ' ') + 1;
    printf(", \"policy\": \"%.*s\"", (int)(strstr(policy, " file=") - policy), policy);
    fclose(maps);
}

static void print_pages(void **pages)
{
    int nodes[PAGES];
    cpu_set_t set;
    CPU_ZERO(&set);
    must(syscall(SYS_move_pages, 0, PAGES, pages, NULL, nodes, 0) == 0);
    for (int i = 0; i < PAGES; i++)
        CPU_SET((size_t)nodes[i], &set);
    print_set(", \"pages\": ", &set);
}

int main(void)
{
    const size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    const int threads = omp_get_max_threads();
    char *memory =
        mmap(NULL, PAGES * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cpu_set_t *masks = calloc((size_t)threads, sizeof *masks);
    must(memory != MAP_FAILED && masks);
    /* A huge page would put all threads' pages on one node. */
    (void)madvise(memory, PAGES * page_size, MADV_NOHUGEPAGE);

    void *pages[PAGES];
#pragma omp parallel
    {
        must(sched_getaffinity(0, sizeof *masks, &masks[omp_get_thread_num()]) == 0);
#pragma omp for schedule(static)
        for (size_t i = 0; i < PAGES; i++)
            pages[i] = memset(memory + i * page_size, 1, page_size);
    }

    const char *rank = getenv("HTMPI_RANK") ? getenv("HTMPI_RANK") : getenv("OMPI_COMM_WORLD_RANK");
    setvbuf(stdout, NULL, _IOFBF, BUFSIZ); /* one write, so that the lines of ranks do not mix */
    printf("{\"rank\": %s", rank ? rank : "null");
    print_set(", \"cpus\": ", &first_mask);
    for (int i = 0; i < threads; i++)
        print_set(i ? ", " : ", \"threads\": [", &masks[i]);
    putchar(']');
    print_policy();
    print_pages(pages);
    puts("}");
    free(masks);
    return 0;
}
