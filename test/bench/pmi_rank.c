/* A stand-in for a rank of MPICH, for more hosts than a real MPI has room for on one machine. It
 * does what MPI_Init and MPI_Finalize do on PMI-1: it puts an address of 200 characters, and after
 * a barrier checks that of the next rank. */
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "net/loopback.h"
#include "net/socket.h"

static FILE *answers;

static int number_in(const char *text)
{
    int number = -1;
    if (text)
        text_to_int(text, 0, INT_MAX, &number);
    return number;
}

/* Returns the last of so many lines, which lasts until the next call. */
PRINTF_LIKE(2) static const char *ask(int line_count, const char *format, ...)
{
    static char line[2048];
    va_list arguments;
    va_start(arguments, format);
    const int written = vdprintf(fileno(answers), format, arguments);
    va_end(arguments);
    while (line_count-- > 0)
        if (written < 0 || !fgets(line, sizeof line, answers))
            exit(1);
    return line;
}

int main(void)
{
    const char *port = getenv("PMI_PORT");
    const int rank = number_in(getenv("PMI_RANK"));
    const int size = number_in(getenv("PMI_SIZE"));
    const int fd =
        port ? socket_connect(LOOPBACK_ADDRESS, number_in(text_after(port, LOOPBACK_ADDRESS ":")))
             : -1;
    if (size < 1 || fcntl(fd, F_SETFL, 0) < 0 || !(answers = fdopen(fd, "r")))
        return 2;
    const int next = (rank + 1) % size;
    AUTO_FREE char *expected = xformat("value=%0200d\n", next);
    ask(4, "cmd=initack pmiid=%d\n", number_in(getenv("PMI_ID")));
    ask(1, "cmd=init pmi_version=1 pmi_subversion=1\n");
    ask(1, "cmd=put kvsname=job key=address-%d value=%0200d\n", rank, rank);
    ask(1, "cmd=barrier_in\n");
    if (!strstr(ask(1, "cmd=get kvsname=job key=address-%d\n", next), expected))
        return 3;
    ask(1, "cmd=barrier_in\n");
    ask(1, "cmd=finalize\n");
    return 0;
}
