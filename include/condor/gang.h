/* The jobs of one ordinary `queue N`, as the members of one MPI job.
 *
 * To HTCondor they are unrelated, so each makes its own job follow the gang's fate, by changing its
 * attributes through Chirp. The user's own expressions are kept inside the new ones. */
#ifndef CONDOR_GANG_H
#define CONDOR_GANG_H

#include <time.h>

#include "base/strvec.h"
#include "condor/chirp.h"

/* Whether the job's ad asks for a gang, as the include's does. */
bool gang_is_asked_for(const struct strvec *env);

/* Sets the variables that a node of a parallel job would have. A mistake in the submit file gives
 * STATUS_USAGE. */
int gang_adopt_env(struct strvec *env, struct error *error);

/* The path on the access point of one of the gang's files, the same for all members. The caller
 * frees it. */
char *gang_path(const struct strvec *env, const char *suffix);

/* How often this member had seen the gang end when this run began. More than 0 means that a policy
 * of the user's, such as max_retries, runs it again. */
int gang_count_ends(const struct strvec *env);

/* Has gang_adopt_env() fail for the rest of this run. A wrapper script's next launcher would
 * otherwise meet members that have started afresh. The current directory must be the sandbox. */
void gang_mark_given_up(void);

/* The rest blocks. */

/* While a member is tied, the schedd removes all others when it leaves the queue. A user's own rule
 * for that is left alone. */
enum chirp_result gang_tie_removal(struct chirp *chirp, const struct strvec *env, bool is_tied,
                                   struct error *error);

/* Unties the member, and leaves it to the user's policy what this run's exit does. */
enum chirp_result gang_note_end(struct chirp *chirp, const struct strvec *env, struct error *error);

struct gang_retry {
    int setbacks;            /* of the gang, so far */
    time_t not_before;       /* until then the job matches no slot */
    const char *hold_reason; /* or NULL to stay idle */
};

/* Has this run's exit put the job back in the queue. */
enum chirp_result gang_requeue(struct chirp *chirp, const struct gang_retry *retry,
                               struct error *error);

/* As this member was last requeued with. */
int gang_count_setbacks(struct chirp *chirp);

#endif
