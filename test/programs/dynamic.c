/* Uses MPI's dynamic processes, and prints "done" if every process has heard from every other:
 *
 *   dynamic DEED [COUNT [ROUNDS]]
 *
 *   spawn      starts COUNT copies of itself (1), and disconnects from them
 *   multiple   the same as two programs, of which the second has an argument with a blank
 *   nested     the copies spawn too
 *   publish    publishes a name, looks it up on the last rank, and withdraws it
 *   connect    the same with a port, to which the upper half of the ranks connects
 *   knock      connects to a port at which nobody accepts, and expects an error
 *   quit       the last copy exits with 3 after it has disconnected
 *   exec       the copies become a second MPI program after MPI_Finalize
 *   crash, abort, shirk   the copies crash, call MPI_Abort, or exit before MPI_Init
 *
 * $WORKERS_HOST is the spawn's "host". Copies print their host if it is set. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_PROCESSES = 64 };

static void expect(int is_true)
{
    if (!is_true)
        MPI_Abort(MPI_COMM_WORLD, 9);
}

static void talk_and_leave(MPI_Comm other, int comes_last)
{
    MPI_Comm all = MPI_COMM_NULL;
    int sent[MOST_PROCESSES];
    int received[MOST_PROCESSES];
    int rank = 0;
    int size = 0;
    MPI_Intercomm_merge(other, comes_last, &all);
    MPI_Comm_rank(all, &rank);
    MPI_Comm_size(all, &size);
    expect(size <= MOST_PROCESSES);
    for (int i = 0; i < size; i++)
        sent[i] = rank;
    MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, all);
    for (int i = 0; i < size; i++)
        expect(received[i] == i);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&other);
}

static void spawn(char *program, char *deed, int count)
{
    MPI_Comm other = MPI_COMM_NULL;
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    if (getenv("WORKERS_HOST"))
        MPI_Info_set(info, "host", getenv("WORKERS_HOST"));
    char mark[] = "-"; /* of a copy */
    if (strcmp(deed, "multiple") == 0)
        MPI_Comm_spawn_multiple(2, (char *[]){program, program},
                                (char **[]){(char *[]){(char[]){"spawn"}, mark, NULL},
                                            (char *[]){(char[]){"second one"}, mark, NULL}},
                                (int[]){1, count - 1}, (MPI_Info[]){info, info}, 0, MPI_COMM_WORLD,
                                &other, MPI_ERRCODES_IGNORE);
    else
        MPI_Comm_spawn(program, (char *[]){deed, mark, NULL}, count, info, 0, MPI_COMM_WORLD,
                       &other, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    talk_and_leave(other, 0);
}

static void use_name(int connects, int rank, int size)
{
    char port[MPI_MAX_PORT_NAME] = "a-port";
    const int is_client = rank >= size / 2;
    if (rank == 0 && connects)
        MPI_Open_port(MPI_INFO_NULL, port);
    if (rank == 0)
        MPI_Publish_name("service", MPI_INFO_NULL, port);
    MPI_Bcast(port, MPI_MAX_PORT_NAME, MPI_CHAR, 0, MPI_COMM_WORLD);
    char found[MPI_MAX_PORT_NAME] = "";
    MPI_Lookup_name("service", MPI_INFO_NULL, found);
    expect(strcmp(found, port) == 0);
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm other = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, is_client, 0, &half);
    if (connects) {
        (is_client ? MPI_Comm_connect : MPI_Comm_accept)(found, MPI_INFO_NULL, 0, half, &other);
        talk_and_leave(other, is_client);
    }
    MPI_Comm_free(&half);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        MPI_Unpublish_name("service", MPI_INFO_NULL, port);
}

static void knock(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm other = MPI_COMM_NULL;
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    expect(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other) != MPI_SUCCESS);
}

static void be_copy(char *program, const char *deed)
{
    MPI_Comm parent = MPI_COMM_NULL;
    int *program_number = NULL;
    int is_set = 0;
    char host[256] = {0};
    MPI_Comm_get_parent(&parent);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, (void *)&program_number, &is_set);
    expect(parent != MPI_COMM_NULL && is_set &&
           *program_number == (strcmp(deed, "second one") == 0));
    if (getenv("WORKERS_HOST") && gethostname(host, sizeof host - 1) == 0)
        puts(host);
    if (strcmp(deed, "crash") == 0 && signal(SIGSEGV, SIG_DFL) != SIG_ERR)
        (void)raise(SIGSEGV);
    if (strcmp(deed, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 7);
    if (strcmp(deed, "nested") == 0)
        spawn(program, (char[]){"spawn"}, 2);
    talk_and_leave(parent, 1);
}

int main(int argc, char **argv)
{
    char *deed = argc > 1 ? argv[1] : (char[]){"spawn"};
    const int is_copy = argc > 2 && strcmp(argv[2], "-") == 0;
    const int count = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 1;
    int rank = 0;
    int size = 0;
    if (is_copy && strcmp(deed, "shirk") == 0)
        return 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (long rounds = argc > 3 ? strtol(argv[3], NULL, 10) : 1; rounds > 0; rounds--) {
        if (is_copy)
            be_copy(argv[0], deed);
        else if (strcmp(deed, "publish") == 0 || strcmp(deed, "connect") == 0)
            use_name(strcmp(deed, "connect") == 0, rank, size);
        else if (strcmp(deed, "knock") == 0)
            knock();
        else
            spawn(argv[0], deed, count);
    }
    if (is_copy && rank == size - 1 && strcmp(deed, "quit") == 0)
        return 3;
    if (is_copy && strcmp(deed, "exec") == 0 && MPI_Finalize() == MPI_SUCCESS)
        return execv(argv[0], argv);
    if (!is_copy && rank == 0)
        puts("done");
    return MPI_Finalize();
}
