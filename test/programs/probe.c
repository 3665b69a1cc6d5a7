/* Prints what each rank finds around it, as one line of JSON a rank, in the order of the ranks:
 *
 *   rank, size          in MPI_COMM_WORLD
 *   shared_size         ranks that MPI says this one shares memory with, itself included
 *   host, cwd, uid, pid
 *   cpus                its affinity mask, as the kernel's CPU numbers
 *   ancestors           [{"pid": 12, "name": "condor_starter"}, ...], its parent first
 *   argv, env
 *   file                the first line of the file that PROBE_READ names, or null
 *
 * Rank 0 prints all lines, since mpirun would mix long ones; so the ranks have talked to each other
 * too. Where WORLD_SIZE is set there is no MPI, and each rank prints its own. */
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct place {
    int rank;
    int size;
    int shared_size;
};

static void *must(void *pointer)
{
    if (!pointer) {
        perror("probe");
        exit(1);
    }
    return pointer;
}

static void put_bytes(FILE *json, const char *text, size_t length)
{
    fputc('"', json);
    for (size_t i = 0; i < length; i++) {
        const unsigned char byte = (unsigned char)text[i];
        fprintf(json, byte < ' ' || byte == '"' || byte == '\\' ? "\\u%04x" : "%c", byte);
    }
    fputc('"', json);
}

static void put_string(FILE *json, const char *before, const char *text)
{
    fputs(before, json);
    if (text)
        put_bytes(json, text, strlen(text));
    else
        fputs("null", json);
}

/* NULL if there is none; the caller frees it. */
static char *first_line(const char *path)
{
    FILE *file = path ? fopen(path, "r") : NULL;
    if (!file)
        return NULL;
    char line[4096] = "";
    const char *found = fgets(line, sizeof line, file);
    fclose(file);
    return found ? must(strndup(line, strcspn(line, "\n"))) : NULL;
}

static void put_cpus(FILE *json)
{
    cpu_set_t mask;
    must(sched_getaffinity(0, sizeof mask, &mask) == 0 ? &mask : NULL);
    fputs(", \"cpus\": [", json);
    for (size_t cpu = 0, count = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &mask))
            fprintf(json, "%s%zu", count++ ? ", " : "", cpu);
    fputc(']', json);
}

static void put_ancestors(FILE *json)
{
    fputs(", \"ancestors\": [", json);
    for (long pid = getppid(), count = 0; pid > 0;) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%ld/stat", pid);
        char *line = first_line(path); /* "pid (name) state parent ..." */
        if (!line)
            break;
        const char *name = strchr(line, '(') + 1;
        const char *end = strrchr(line, ')');
        fprintf(json, "%s{\"pid\": %ld, \"name\": ", count++ ? ", " : "", pid);
        put_bytes(json, name, (size_t)(end - name));
        fputc('}', json);
        pid = strtol(end + strlen(") S "), NULL, 10);
        free(line);
    }
    fputc(']', json);
}

static void put_argv_and_env(FILE *json, char **argv)
{
    fputs(", \"argv\": [", json);
    for (char **argument = argv; *argument; argument++)
        put_string(json, argument == argv ? "" : ", ", *argument);
    fputs("], \"env\": {", json);
    for (char **entry = environ; *entry; entry++) {
        const size_t name_length = strcspn(*entry, "=");
        fputs(entry == environ ? "" : ", ", json);
        put_bytes(json, *entry, name_length);
        put_string(json, ": ", (*entry)[name_length] ? *entry + name_length + 1 : NULL);
    }
    fputc('}', json);
}

static char *describe(struct place place, char **argv)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    char *cwd = getcwd(NULL, 0);
    char *file = first_line(getenv("PROBE_READ"));

    char *line = NULL;
    size_t length = 0;
    FILE *json = must(open_memstream(&line, &length));
    fprintf(json, "{\"rank\": %d, \"size\": %d, \"shared_size\": %d, \"uid\": %u, \"pid\": %d",
            place.rank, place.size, place.shared_size, getuid(), getpid());
    put_string(json, ", \"host\": ", host);
    put_string(json, ", \"cwd\": ", cwd);
    put_string(json, ", \"file\": ", file);
    put_cpus(json);
    put_ancestors(json);
    put_argv_and_env(json, argv);
    fputs("}\n", json);
    fclose(json);
    free(cwd);
    free(file);
    return line;
}

static void print_line(char *line)
{
    const size_t length = strlen(line);
    must(write(STDOUT_FILENO, line, length) == (ssize_t)length ? line : NULL);
    free(line);
}

static char *receive_line(int rank)
{
    MPI_Status status;
    int length = 0;
    MPI_Probe(rank, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_CHAR, &length);
    char *line = must(calloc((size_t)length + 1, 1));
    MPI_Recv(line, length, MPI_CHAR, rank, 0, MPI_COMM_WORLD, &status);
    return line;
}

static struct place place_from_mpi(void)
{
    struct place place;
    MPI_Comm neighbours;
    MPI_Comm_rank(MPI_COMM_WORLD, &place.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &place.size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &neighbours);
    MPI_Comm_size(neighbours, &place.shared_size);
    MPI_Comm_free(&neighbours);
    return place;
}

static int number_in(const char *variable)
{
    const char *value = getenv(variable);
    return value ? (int)strtol(value, NULL, 10) : -1;
}

int main(int argc, char **argv)
{
    if (getenv("WORLD_SIZE")) {
        print_line(describe((struct place){number_in("RANK"), number_in("WORLD_SIZE"), 1}, argv));
        return 0;
    }

    MPI_Init(&argc, &argv);
    const struct place place = place_from_mpi();
    char *line = describe(place, argv);
    if (place.rank == 0) {
        print_line(line);
        for (int rank = 1; rank < place.size; rank++)
            print_line(receive_line(rank));
    } else {
        MPI_Send(line, (int)strlen(line), MPI_CHAR, 0, 0, MPI_COMM_WORLD);
        free(line);
    }
    MPI_Finalize();
    return 0;
}
