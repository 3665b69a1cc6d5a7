/* The words of Open MPI 4.1 and 5.0, and of UCX from 1.16 on. */
#include "mpi/gpu_messages.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { RECENT_SECONDS = 60 };

static char *find(const struct strbuf *output, size_t offset, const char *text)
{
    return memmem(output->data + offset, output->length - offset, text, strlen(text));
}

void mpi_drop_repeated_complaints(struct strbuf *output, bool *has_complained)
{
    static const char complaint[] = "] Failed to register remote memory, rc=-1\n";
    size_t kept = 0;
    size_t read = 0;
    for (const char *found; (found = find(output, read, complaint)); *has_complained = true) {
        const char *rest = output->data + read;
        const char *end = found + strlen(complaint);
        const char *start = memrchr(rest, '[', (size_t)(found - rest)); /* "[HOST:PID] " */
        const bool is_dropped =
            *has_complained && start && memchr(start, '\n', (size_t)(end - start)) == end - 1;
        const size_t length = (size_t)((is_dropped ? start : end) - rest);
        memmove(output->data + kept, rest, length);
        kept += length;
        read = (size_t)(end - output->data);
    }
    memmove(output->data + kept, output->data + read, output->length - read + 1);
    output->length -= read - kept;
}

/* The line starts with "[TIME]", by which it is told from an old log that a rank prints. */
int mpi_notice_stuck_transfer(const struct strbuf *output, int rank, struct error *error)
{
    const char *line = find(output, 0, "UCX  ERROR cannot find remote protocol for: ");
    while (line && line > output->data && line[-1] != '\n')
        line--;
    if (!line || llabs(strtoll(line + 1, NULL, 10) - time(NULL)) > RECENT_SECONDS)
        return 0;
    return error_set(error,
                     "UCX has no way to move a buffer for rank %d, and would wait for ever; if GPU "
                     "buffers go to a rank that sees no GPU, add -x UCX_PROTO_ENABLE=n",
                     rank);
}
