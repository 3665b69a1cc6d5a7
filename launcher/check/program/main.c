/* Runs the checks in turn, and prints from rank 0 a table of ranks, the findings and the result. */
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "parts.h"

enum { STAGE_SECONDS = 120, MAX_ROWS = 64, MAX_FINDINGS = 8, MAX_SHOWN = 32, LINE_BYTES = 400 };

struct finding {
    enum weight weight;
    char text[LINE_BYTES]; /* empty in an unused one */
};

static struct finding findings[MAX_FINDINGS];
static char last_words[LINE_BYTES];

void find(enum weight weight, const char *format, ...)
{
    struct finding *finding = findings;
    while (finding->text[0] && finding < findings + MAX_FINDINGS - 1)
        finding++;
    finding->weight = weight > finding->weight ? weight : finding->weight;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->text, sizeof finding->text, format, arguments);
    va_end(arguments);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory) {
        fputs("FAIL: the check ran out of memory; raise request_memory\n", stderr);
        exit(1);
    }
    return memory;
}

void wait_quietly(void)
{
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

static void give_up(int signal)
{
    (void)signal;
    const ssize_t written = write(STDERR_FILENO, last_words, strlen(last_words));
    _exit(written < 0 ? 2 : 1);
}

/* A broken network shows as a hang, which must become a result too. */
static void begin(const char *stage, const char *advice)
{
    alarm(0);
    snprintf(last_words, sizeof last_words, "FAIL: %s did not end within %d s; %s\n", stage,
             STAGE_SECONDS, advice);
    signal(SIGALRM, give_up);
    alarm(STAGE_SECONDS);
}

/* The launcher numbers ranks host by host. */
static void meet(struct job *job)
{
    const char *node = getenv("HTMPI_NODE");
    struct member self = {.node = node ? (int)strtol(node, NULL, 10) : 0, .gpu = "-"};
    gethostname(self.host, sizeof self.host - 1);
    self.has_gpu = check_device(&self);
    job->members = allocate((size_t)job->size, sizeof self);
    MPI_Allgather(&self, sizeof self, MPI_BYTE, job->members, sizeof self, MPI_BYTE,
                  MPI_COMM_WORLD);
    int own_host = 0;
    for (int i = 0; i < job->size; i++) {
        job->host_count += i == 0 || strcmp(job->members[i].host, job->members[i - 1].host) != 0;
        own_host = i == job->rank ? job->host_count : own_host;
    }
    MPI_Comm_split(MPI_COMM_WORLD, own_host, job->rank, &job->host);
}

/* A program that is linked against another MPI than mpirun's runs as so many jobs of one rank. */
static void check_world(const struct job *job)
{
    const char *size = getenv("HTMPI_SIZE");
    const char *rank = getenv("HTMPI_RANK");
    if (size && rank &&
        (strtol(size, NULL, 10) != job->size || strtol(rank, NULL, 10) != job->rank))
        find(FAILURE,
             "MPI made rank %s of %s its rank %d of %d; see that mpicc, mpirun and LD_LIBRARY_PATH "
             "belong to one MPI",
             rank, size, job->rank, job->size);
}

static void print_heading(const struct job *job)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(version, &length);
    printf("%d rank%s on %d host%s, %.*s\n\n", job->size, job->size == 1 ? "" : "s",
           job->host_count, job->host_count == 1 ? "" : "s", (int)strcspn(version, ",\n"), version);
}

static void print_table(const struct job *job)
{
    static const char layout[] = "%5s %4s  %-20s %-12s %-14s %-13s %s";
    char row[LINE_BYTES];
    char rank[16];
    char node[16];
    snprintf(rank, sizeof rank, "%d", job->rank);
    snprintf(node, sizeof node, "%d", job->members[job->rank].node);
    const int length = snprintf(row, sizeof row, layout, rank, node, job->members[job->rank].host,
                                job->cpus, job->memory, job->members[job->rank].gpu, job->peer);
    if (job->rank > 0 && job->rank < MAX_ROWS && length > 0)
        MPI_Send(row, sizeof row, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    if (job->rank > 0)
        return;
    print_heading(job);
    printf(layout, "rank", "node", "host", "CPUs", "shares memory", "GPU", "reads the GPU of");
    for (int i = 0; i < job->size && i < MAX_ROWS; i++) {
        if (i > 0)
            MPI_Recv(row, sizeof row, MPI_CHAR, i, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("\n%s", row);
    }
    if (job->size > MAX_ROWS)
        printf("\n  and %d more, all checked", job->size - MAX_ROWS);
    printf("\n\n");
    fflush(stdout);
}

static bool is_same(const struct finding *a, const struct finding *b)
{
    return strcmp(a->text, b->text) == 0;
}

/* Prints each finding of this weight once, however many ranks made it. Returns how many. */
static int print_findings(const struct job *job, struct finding *all, enum weight weight)
{
    static const char *const labels[] = {"left out", "warning", "FAILED"};
    const int total = job->size * MAX_FINDINGS;
    int count = 0;
    for (int i = 0; i < total; i++) {
        if (!all[i].text[0] || all[i].weight != weight || ++count > MAX_SHOWN)
            continue;
        int others = 0;
        for (int j = i + 1; j < total; j++) {
            if (is_same(&all[i], &all[j])) {
                all[j].text[0] = '\0';
                others++;
            }
        }
        printf("%s: rank %d (%s)", labels[weight], i / MAX_FINDINGS,
               job->members[i / MAX_FINDINGS].host);
        if (others > 0)
            printf(" and %d more", others);
        printf(": %s\n", all[i].text);
    }
    return count;
}

/* Returns the exit status, which is rank 0's to give. */
static int print_verdict(const struct job *job)
{
    struct finding *all = allocate(job->rank == 0 ? (size_t)job->size : 1, sizeof findings);
    MPI_Gather(findings, sizeof findings, MPI_BYTE, all, sizeof findings, MPI_BYTE, 0,
               MPI_COMM_WORLD);
    int failures = 0;
    if (job->rank == 0) {
        print_findings(job, all, LEFT_OUT);
        const int warnings = print_findings(job, all, WARNING);
        failures = print_findings(job, all, FAILURE);
        printf("%s: %d failure%s, %d warning%s\n", failures > 0 ? "FAIL" : "PASS", failures,
               failures == 1 ? "" : "s", warnings, warnings == 1 ? "" : "s");
        fflush(stdout);
    }
    free(all);
    return failures > 0;
}

int main(int argc, char **argv)
{
    static const char network_advice[] = "see that no firewall parts the hosts, or try --network";
    static const char gpu_advice[] = "see nvidia-smi and dmesg, or try --gpudirect off";
    static char buffer[LARGE_BYTES];
    struct job job = {.peer = "-"};

    begin("MPI's start", network_advice);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job.size);

    /* Most programs open their GPU only now, when they know their rank. Some MPIs serve those less
     * well. */
    begin("opening the GPU and the first message", network_advice);
    meet(&job);
    check_world(&job);
    check_binding(&job);

    begin("the test of shared memory", "see that /dev/shm has room");
    check_shared_memory(&job);
    begin("the test of peer access", gpu_advice);
    check_peer_access(&job);
    print_table(&job);

    check_components(&job);
    check_locked_memory(&job);
    fflush(stdout);

    begin("the exchange of messages", network_advice);
    measure_links(&job, buffer, false);
    begin("the exchange of GPU buffers", gpu_advice);
    if (check_gpu_exchange(&job)) {
        check_gpu_routes(&job);
        measure_links(&job, incoming, true);
    }

    begin("MPI's end", network_advice);
    const int status = print_verdict(&job);
    free(job.members);
    MPI_Comm_free(&job.host);
    MPI_Finalize();
    return status;
}
