/* What the claims on CPUs and on GPUs have in common: names of abstract sockets. */
#ifndef PLACE_CLAIM_NAMES_H
#define PLACE_CLAIM_NAMES_H

#include "base/strbuf.h"
#include "place/claims.h"

enum { CLAIM_ATTEMPTS = 16, CLAIM_NAME_BYTES = 107 };

/* A new, random word for a name's owner. The caller frees it. */
char *claim_names_new_owner(void);

/* Reads the host's sockets. Each abstract name follows " @", and ends its line. */
int claim_names_list(struct strbuf *listing, struct error *error);

/* Adds a socket to the claims. Its name is cut off after CLAIM_NAME_BYTES. */
int claim_names_publish(struct claims *claims, const char *name, struct error *error);

/* Sleeps after a lost race. The pause grows with the attempts and with the time that one takes on
 * this host. */
void claim_names_back_off(int attempt, double attempt_seconds);

#endif
