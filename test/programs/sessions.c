/* Uses MPI sessions in place of MPI_Init. All ranks make a communicator, and then the even
 * and the odd ones each their own. The first rank of each prints "NAME SIZE SUM", where SUM is
 * that of the members' numbers in the job. An MPI older than 4.0 gives status 77.
 *
 * Each argument asks for one session: "all" for the above, and "alone" for one without any
 * communicator. The default is "all". */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5

static void add_up(MPI_Group group, const char *name, int number)
{
    MPI_Comm comm = MPI_COMM_NULL;
    int rank = 0;
    int size = 0;
    int sum = 0;
    MPI_Comm_create_from_group(group, name, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Allreduce(&number, &sum, 1, MPI_INT, MPI_SUM, comm);
    if (rank == 0)
        printf("%s %d %d\n", name, size, sum);
    MPI_Comm_free(&comm);
}

static void stay_alone(void)
{
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    if (strcmp(getenv("HTMPI_RANK"), "0") == 0)
        usleep(500000);
    MPI_Session_finalize(&session);
}

static int meet_all(void)
{
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group half = MPI_GROUP_NULL;
    int number = 0;
    int size = 0;
    int set_count = 0;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &set_count);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_rank(all, &number);
    MPI_Group_size(all, &size);
    MPI_Group_range_incl(all, 1, (int[][3]){{number % 2, size - 1, 2}}, &half);
    add_up(all, "all", number); /* MPICH 4.2 needs this one first */
    add_up(half, number % 2 ? "odd" : "even", number);
    MPI_Group_free(&half);
    MPI_Group_free(&all);
    MPI_Session_finalize(&session);
    return set_count < 2;
}

int main(int argc, char **argv)
{
    int status = argc > 1 ? 0 : meet_all();
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "alone") == 0)
            stay_alone();
        else
            status |= meet_all();
    }
    return status;
}

#else

int main(void)
{
    return 77;
}

#endif
