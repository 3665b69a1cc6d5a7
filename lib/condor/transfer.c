/* Polls the attributes that the shadow keeps for all nodes together. */
#include "condor/transfer.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define MARK "htmpirun.turn"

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

/* A spool is SPOOL/CLUSTER%10000/PROC%10000/clusterCLUSTER.procPROC.subproc0. */
char *transfer_spool_of(const char *spool, int proc)
{
    if (!text_matches(spool, "*/*/cluster*.proc*.subproc0"))
        return xstrdup(spool);
    const char *name = strrchr(spool, '/');
    const char *parent = memrchr(spool, '/', (size_t)(name - spool));
    return xformat("%.*s/%d%.*s.proc%d.subproc0", (int)(parent - spool), spool, proc % 10000,
                   (int)strcspn(name, "."), name, proc);
}

enum chirp_result transfer_set_mark(struct chirp *chirp, const char *spool, struct error *error)
{
    AUTO_FREE char *path = xformat("%s.tmp/" MARK, spool);
    return chirp_put_file(chirp, path, &(struct strbuf){0}, error);
}

void transfer_remove_mark(struct chirp *chirp, const char *spool)
{
    AUTO_FREE char *unmoved = xformat("%s.tmp/" MARK, spool);
    AUTO_FREE char *moved = xformat("%s/" MARK, spool);
    struct error ignored;
    if (chirp_remove_file(chirp, moved, &ignored) == CHIRP_MISSING)
        chirp_remove_file(chirp, unmoved, &ignored);
}

static bool is_mark_gone(struct chirp *chirp, const char *spool)
{
    AUTO_FREE char *path = xformat("%s.tmp/" MARK, spool);
    AUTO_STRBUF struct strbuf contents = {0};
    return chirp_get_file(chirp, path, &contents, &(struct error){0}) == CHIRP_MISSING;
}

bool transfer_await(struct chirp *chirp, const struct transfer_wait *wait)
{
    int before = -1;
    for (double deadline = clock_now() + wait->idle_seconds; clock_now() < deadline;
         poll(NULL, 0, POLL_MILLISECONDS)) {
        AUTO_STRBUF struct strbuf statistics = {0};
        AUTO_STRBUF struct strbuf transferring = {0};
        struct error error;
        const bool is_moved = wait->spool && is_mark_gone(chirp, wait->spool);
        if (chirp_get_attribute(chirp, TRANSFER_STATISTICS, &statistics, &error) == CHIRP_FAILED ||
            chirp_get_attribute(chirp, "TransferringOutput", &transferring, &error) == CHIRP_FAILED)
            return false;
        const bool is_busy = text_equal(strbuf_text(&transferring), "true");
        const int arrived = transfer_read_count(strbuf_text(&statistics));
        if ((is_moved || arrived >= wait->count) && !is_busy)
            return true;
        if (wait->is_given_up && wait->is_given_up(wait->data))
            return false;
        if (is_busy || arrived > before)
            deadline = clock_now() + wait->idle_seconds;
        before = arrived > before ? arrived : before;
    }
    return false;
}
