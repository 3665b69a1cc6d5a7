/* Checks that the working directory gives ranks what MPI programs expect of one local directory.
 *
 *   coherence [CASE...]
 *
 * Runs the cases that are named, or all. For each, rank 0 prints a line "CASE=N", where N is the
 * number of checks that failed on all ranks. The status is 1 if any did, and 2 for an unknown case.
 * A file that MPI cannot open aborts the job. The cases remove their files. */
#include <fcntl.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ROUNDS = 40, RECORD_SIZE = 100, RECORDS = 200, PIECES = 20, NAME_SIZE = 100 };

static int rank, size;
static int failures; /* of this rank, in the current case */
static char own_records[RECORD_SIZE * RECORDS];

static void check(bool holds)
{
    failures += !holds;
}

static void barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

/* A descriptor of -1 is passed on, so that the rank still comes to every barrier. */
static int open_file(const char *name, int flags)
{
    const int fd = open(name, flags, 0600);
    check(fd >= 0);
    return fd;
}

static void close_file(int fd)
{
    check(fd >= 0 && close(fd) == 0);
}

static void write_number(int fd, int number)
{
    check(pwrite(fd, &number, sizeof number, 0) == sizeof number);
}

static int read_number(int fd)
{
    int number;
    return pread(fd, &number, sizeof number, 0) == sizeof number ? number : -1;
}

static void save(const char *name, int number)
{
    const int fd = open_file(name, O_WRONLY | O_CREAT | O_TRUNC);
    write_number(fd, number);
    close_file(fd);
}

static int load(const char *name)
{
    const int fd = open_file(name, O_RDONLY);
    const int number = read_number(fd);
    close_file(fd);
    return number;
}

static void start_with(const char *name, int number)
{
    if (rank == 0)
        save(name, number);
    barrier();
}

/* One rank makes a file that all have just failed to find, and after a barrier all read it. */
static void fresh(const char *name)
{
    for (int round = 0; round < ROUNDS; round++) {
        char numbered[2 * NAME_SIZE];
        snprintf(numbered, sizeof numbered, "%s.%d", name, round);
        check(access(numbered, F_OK) != 0);
        barrier();
        if (rank == round % size)
            save(numbered, round);
        barrier();
        check(load(numbered) == round);
        barrier();
        if (rank == 0)
            check(unlink(numbered) == 0);
    }
}

/* A new file is renamed over the old one, as a restart file usually is. */
static void replace(const char *name)
{
    char temporary[2 * NAME_SIZE];
    snprintf(temporary, sizeof temporary, "%s.new", name);
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == round % size) {
            save(temporary, round);
            check(rename(temporary, name) == 0);
        }
        barrier();
        check(load(name) == round);
        barrier();
    }
}

/* All ranks keep the file open while rank 0 overwrites it in place. */
static void held(const char *name, int flags)
{
    start_with(name, -1);
    const int reading = open_file(name, flags);
    const int writing = rank == 0 ? open_file(name, O_WRONLY) : -1;
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == 0)
            write_number(writing, round);
        barrier();
        check(read_number(reading) == round);
        barrier();
    }
    close_file(reading);
    if (rank == 0)
        close_file(writing);
}

static void held_rw(const char *name)
{
    held(name, O_RDWR);
}

static void held_ro(const char *name)
{
    held(name, O_RDONLY);
}

static void append(const char *name)
{
    static const char line[] = "line\n";
    const ssize_t length = sizeof line - 1;
    const int fd = open_file(name, O_WRONLY | O_CREAT | O_APPEND);
    for (int round = 0; round < ROUNDS; round++) {
        check(write(fd, line, sizeof line - 1) == length);
        barrier();
    }
    close_file(fd);
    barrier();
    struct stat status;
    check(stat(name, &status) == 0 && status.st_size == length * ROUNDS * size);
}

static int lock_by_fcntl(int fd, bool take)
{
    return fcntl(fd, F_SETLKW, &(struct flock){.l_type = take ? F_WRLCK : F_UNLCK});
}

static int lock_by_flock(int fd, bool take)
{
    return flock(fd, take ? LOCK_EX : LOCK_UN);
}

/* The pause makes the ranks lose increments if the lock does not keep them apart. */
static void count_under(const char *name, int (*lock)(int fd, bool take))
{
    start_with(name, 0);
    const int fd = open_file(name, O_RDWR);
    for (int round = 0; round < ROUNDS; round++) {
        check(lock(fd, true) == 0);
        const int count = read_number(fd);
        usleep(200);
        write_number(fd, count + 1);
        check(lock(fd, false) == 0);
    }
    close_file(fd);
    barrier();
    check(load(name) == ROUNDS * size);
}

static void counter(const char *name)
{
    count_under(name, lock_by_fcntl);
}

static void counter_flock(const char *name)
{
    count_under(name, lock_by_flock);
}

/* A shared map for reading, as numpy.load(mmap_mode="r") makes. */
static void mapped(const char *name)
{
    start_with(name, 7);
    const int fd = open_file(name, O_RDONLY);
    int *number = mmap(NULL, sizeof *number, PROT_READ, MAP_SHARED, fd, 0);
    check(number != MAP_FAILED && *number == 7 && munmap(number, sizeof *number) == 0);
    close_file(fd);
}

/* In the cases of MPI-IO, the ranks' records alternate in one file, so all ranks share every page.
 */

static char letter_of(int writer)
{
    return (char)('a' + writer % 26);
}

static MPI_File open_together(const char *name)
{
    MPI_File file;
    memset(own_records, letter_of(rank), sizeof own_records);
    if (MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
                      &file) != MPI_SUCCESS) {
        fprintf(stderr, "coherence: rank %d cannot open %s\n", rank, name);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return file;
}

static MPI_File open_own_records(const char *name)
{
    MPI_File file = open_together(name);
    MPI_Datatype view;
    MPI_Type_vector(RECORDS, RECORD_SIZE, RECORD_SIZE * size, MPI_BYTE, &view);
    MPI_Type_commit(&view);
    check(MPI_File_set_view(file, (MPI_Offset)rank * RECORD_SIZE, MPI_BYTE, view, "native",
                            MPI_INFO_NULL) == MPI_SUCCESS);
    MPI_Type_free(&view);
    return file;
}

/* Each record must be whole, and if they are to be in order, it must be that of the right rank. */
static void close_and_check(MPI_File file, const char *name, bool in_order)
{
    check(MPI_File_close(&file) == MPI_SUCCESS);
    barrier();
    if (rank != 0)
        return;
    const int fd = open_file(name, O_RDONLY);
    for (int i = 0; i < RECORDS * size; i++) {
        char record[RECORD_SIZE];
        check(pread(fd, record, sizeof record, (off_t)i * RECORD_SIZE) == sizeof record &&
              memcmp(record, record + 1, sizeof record - 1) == 0 &&
              (in_order ? record[0] == letter_of(i % size) : record[0] != 0));
    }
    close_file(fd);
}

static void write_at(const char *name)
{
    MPI_File file = open_together(name);
    for (MPI_Offset i = 0; i < RECORDS; i++)
        check(MPI_File_write_at(file, (i * size + rank) * RECORD_SIZE, own_records, RECORD_SIZE,
                                MPI_BYTE, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    close_and_check(file, name, true);
}

/* For these writes ROMIO locks a range, reads it, and writes it back with the other ranks' parts.
 */
static void strided(const char *name)
{
    MPI_File file = open_own_records(name);
    for (int i = 0; i < PIECES; i++) {
        barrier();
        check(MPI_File_write(file, own_records, sizeof own_records / PIECES, MPI_BYTE,
                             MPI_STATUS_IGNORE) == MPI_SUCCESS);
    }
    close_and_check(file, name, true);
}

static void write_all(const char *name)
{
    MPI_File file = open_own_records(name);
    check(MPI_File_write_all(file, own_records, sizeof own_records, MPI_BYTE, MPI_STATUS_IGNORE) ==
          MPI_SUCCESS);
    close_and_check(file, name, true);
}

static void shared_fp(const char *name)
{
    MPI_File file = open_together(name);
    for (int i = 0; i < RECORDS; i++)
        check(MPI_File_write_shared(file, own_records, RECORD_SIZE, MPI_BYTE, MPI_STATUS_IGNORE) ==
              MPI_SUCCESS);
    close_and_check(file, name, false);
}

static const struct test_case {
    const char *name;
    void (*run)(const char *file_name);
} CASES[] = {
    {"fresh", fresh},
    {"replace", replace},
    {"held_rw", held_rw},
    {"held_ro", held_ro},
    {"append", append},
    {"counter", counter},
    {"counter_flock", counter_flock},
    {"mapped", mapped},
    {"write_at", write_at},
    {"strided", strided},
    {"write_all", write_all},
    {"shared_fp", shared_fp},
};

enum { CASE_COUNT = sizeof CASES / sizeof *CASES };

/* Returns the status that the case deserves, which is the same on every rank. */
static int run_case(const struct test_case *test_case)
{
    char name[NAME_SIZE];
    int job = getpid(), total;
    MPI_Bcast(&job, 1, MPI_INT, 0, MPI_COMM_WORLD);
    snprintf(name, sizeof name, "%s.%d", test_case->name, job);
    failures = 0;
    test_case->run(name);
    MPI_Allreduce(&failures, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("%s=%d\n", test_case->name, total);
        fflush(stdout);
        unlink(name);
    }
    return total != 0;
}

static int run_named(const char *name)
{
    for (int i = 0; i < CASE_COUNT; i++)
        if (strcmp(name, CASES[i].name) == 0)
            return run_case(&CASES[i]);
    if (rank == 0)
        fprintf(stderr, "coherence: there is no case called %s\n", name);
    return 2;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int worst = 0;
    for (int i = 0; i < (argc > 1 ? argc - 1 : CASE_COUNT); i++) {
        const int status = argc > 1 ? run_named(argv[i + 1]) : run_case(&CASES[i]);
        if (status > worst)
            worst = status;
    }
    MPI_Finalize();
    return worst;
}
