/* A client for the starter's Chirp proxy, through which a node reaches the job's spool, ad and
 * event log. Calls block, each for a bounded time, so the launcher makes them in a worker. */
#ifndef CONDOR_CHIRP_H
#define CONDOR_CHIRP_H

#include "base/strbuf.h"

enum chirp_result {
    CHIRP_OK,
    CHIRP_MISSING, /* no such file or attribute */
    CHIRP_BUSY,    /* the shadow is away or slow; the same call may work later */
    CHIRP_FAILED,  /* for good; where the pool forbids the call, the error names the knob */
};

struct chirp;

/* `config_path` is the value of _CONDOR_CHIRP_CONFIG, which may be NULL. */
struct chirp *chirp_create(const char *config_path, struct error *error);
void chirp_destroy(struct chirp *chirp);

/* How long a call may take before it gives CHIRP_BUSY. The next call then connects afresh. */
void chirp_set_timeout(struct chirp *chirp, double seconds);

/* Each fills `error` unless it gives CHIRP_OK. */
enum chirp_result chirp_get_file(struct chirp *chirp, const char *path, struct strbuf *contents,
                                 struct error *error);

/* With mode 0600. The shadow fills the file in one call, so a reader finds it
 * empty or whole. It has no temporary name: a spool may be on its way to a late node as input, and
 * a file that vanishes from it evicts the job. */
enum chirp_result chirp_put_file(struct chirp *chirp, const char *path,
                                 const struct strbuf *contents, struct error *error);

enum chirp_result chirp_remove_file(struct chirp *chirp, const char *path, struct error *error);

/* The expression's text, from node 0's job ad. */
enum chirp_result chirp_get_attribute(struct chirp *chirp, const char *name, struct strbuf *value,
                                      struct error *error);

/* Each call costs the schedd a connection and a transaction. */
enum chirp_result chirp_set_attribute(struct chirp *chirp, const char *name, const char *expression,
                                      struct error *error);

/* Writes to the job's event log, in several events where one would cut the text short. */
enum chirp_result chirp_log(struct chirp *chirp, const char *text, struct error *error);

#endif
