/* A stand-in for the starter's Chirp proxy, on loopback, that says what it is told to. It is for
 * replies that no healthy pool gives; the pool tests use the real one. */
#ifndef TEST_SCRIPTED_CHIRP_H
#define TEST_SCRIPTED_CHIRP_H

#include <pthread.h>
#include <stdbool.h>

#include "condor/chirp.h"

struct scripted_chirp {
    struct chirp *client; /* its cookie is "secret" */
    struct strbuf heard;  /* complete once the script is stopped */
    const void *replies;
    size_t length;
    bool stays_silent; /* after the replies, instead of hanging up */
    pthread_t thread;
};

/* Serves one connection, which the client must make before the script is stopped. */
void scripted_chirp_start(struct scripted_chirp *script);
void scripted_chirp_stop(struct scripted_chirp *script);

#endif
