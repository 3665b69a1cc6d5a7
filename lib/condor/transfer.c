/* Polls the attributes that the shadow keeps for all nodes together. */
#include "condor/transfer.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

enum { POLL_MILLISECONDS = 50 };

/* There is one such figure for each protocol. */
int transfer_read_count(const char *statistics)
{
    static const char name[] = "FilesCountTotal = ";
    long count = 0;
    for (const char *at = statistics; (at = strstr(at, name)); at++)
        count += strtol(at + strlen(name), NULL, 10);
    return (int)count;
}

bool transfer_await(struct chirp *chirp, int count, double idle_seconds)
{
    int before = -1;
    for (double deadline = clock_now() + idle_seconds; clock_now() < deadline;
         poll(NULL, 0, POLL_MILLISECONDS)) {
        AUTO_STRBUF struct strbuf statistics = {0};
        AUTO_STRBUF struct strbuf transferring = {0};
        struct error error;
        if (chirp_get_attribute(chirp, TRANSFER_STATISTICS, &statistics, &error) == CHIRP_FAILED ||
            chirp_get_attribute(chirp, "TransferringOutput", &transferring, &error) == CHIRP_FAILED)
            return false;
        const bool is_busy = text_equal(strbuf_text(&transferring), "true");
        const int arrived = transfer_read_count(strbuf_text(&statistics));
        if (arrived >= count && !is_busy)
            return true;
        if (is_busy || arrived > before)
            deadline = clock_now() + idle_seconds;
        before = arrived > before ? arrived : before;
    }
    return false;
}
