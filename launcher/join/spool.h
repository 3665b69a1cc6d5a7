/* The files in the job's spool by which the nodes of a parallel job meet. A job without a
 * spool has them where a gang would. These calls block. */
#ifndef JOIN_SPOOL_H
#define JOIN_SPOOL_H

#include "join/notice.h"

#define AUTO_SPOOL __attribute__((cleanup(spool_release)))

/* The head's invitation, or why the job is off; and why some node could not reach the head. */
#define INVITATION_FILE "invitation"
#define TROUBLE_FILE "trouble"

/* Node 1's wrapper script has started htmpirun, and waits for node 0's to do so. */
#define WAITING_FILE "waiting"

/* The caller fills in the first two fields. */
struct spool {
    const struct strvec *env;
    double call_seconds;
    struct chirp *chirp;
    char *attempt; /* tells this run of the job from earlier ones, whose files may remain */
};

enum chirp_result spool_post(struct spool *spool, const char *name, struct notice *notice,
                             struct error *error);

/* A file of another attempt counts as missing. One of another version of htmpirun fails. */
enum chirp_result spool_fetch(struct spool *spool, const char *name, struct notice *notice,
                              struct error *error);

void spool_remove(struct spool *spool, const char *name);

/* Sets `chirp`, or fails. */
enum chirp_result spool_connect(struct spool *spool, struct error *error);

void spool_release(struct spool *spool);

#endif
