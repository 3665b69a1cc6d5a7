/* mpirun's lists of hosts. The form that travels is that of --host: "a:2,me@b,c:*,d:2/4",
 * where the 4 is a hostfile's max-slots. */
#ifndef CLI_HOST_LIST_H
#define CLI_HOST_LIST_H

#include "base/strvec.h"

struct listed_host {
    char *name;
    char *user;    /* or NULL */
    int slots;     /* 0 for as many as it has CPUs */
    int max_slots; /* or 0 */
};

/* Start it as {0}. */
struct host_list {
    struct listed_host *items; /* in the user's order; a name may come several times */
    size_t count;
};

bool host_list_parse(struct host_list *list, const char *text);
void host_list_release(struct host_list *list);
bool host_list_is_valid(const char *text);

/* Reads a hostfile of Open MPI's or Hydra's. The caller frees the result, which is NULL after an
 * error of STATUS_USAGE. `*is_foreign` is set if that is about a line, which may be in a syntax
 * that only mpirun knows. */
char *host_list_read_file(const char *path, bool *is_foreign, struct error *error);

#endif
