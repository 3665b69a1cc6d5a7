/* What the parts of the transport decision share: facts about the whole job, and the only ways in
 * which a setting is made, none of which overrides the user. */
#ifndef MPI_TRANSPORT_SETTINGS_H
#define MPI_TRANSPORT_SETTINGS_H

#include "mpi/transport.h"

struct decision {
    const struct transport_request *request;
    struct transport *transport;
    const struct mpi_install *install; /* the first node's; all are of one kind and version */
    int everywhere;                    /* the fabric features of every node */
    int somewhere;                     /* and of any */
    bool has_gpus;
    bool spans_hosts;
    bool needs_ucx;
    const char *within_host; /* these two are for the summary */
    const char *gpu_path;    /* NULL if the job has no GPUs */
};

/* The value that the user gave a variable on any node, or NULL. */
const char *setting_of_user(const struct decision *decision, const char *name);

/* Whether the user or the site has set a variable whose name matches a shell pattern. */
bool setting_is_mentioned(const struct decision *decision, const char *pattern);

void setting_make(struct decision *decision, const char *name, const char *value);

/* These treat a variable as a list of components, "a,b" or "^a,b" for all but those, as Open MPI
 * and UCX_TLS do. They start from the site's value. */
bool setting_allows(const struct decision *decision, const char *name, const char *component);
void setting_exclude(struct decision *decision, const char *name, const char *components);
void setting_admit(struct decision *decision, const char *name, const char *component);
void setting_exclude_from_ucx(struct decision *decision, const char *transports);

/* Whether the list is the launcher's to tune: the user set none, and the sites' files agree on it
 * and at most exclude things. */
bool setting_is_open(const struct decision *decision, const char *name);

/* transport_gpu.c */
int transport_decide_gpus(struct decision *decision, struct error *error);

#endif
