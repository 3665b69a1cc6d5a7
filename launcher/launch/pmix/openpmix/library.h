/* The functions of libpmix that the server needs: linked in, or else loaded at run time.
 *
 * One build serves with any library from 4.2 to 6.x, so it uses only the types and constants of the
 * headers. Their macros call functions that not every version has. */
#ifndef LAUNCH_PMIX_OPENPMIX_LIBRARY_H
#define LAUNCH_PMIX_OPENPMIX_LIBRARY_H

/* The inline functions of 4.2's headers call these, which base/banned.h forbids. */
#undef atoi
#undef strcpy
#undef strncpy

#include <pmix.h>
#include <pmix_server.h>

#include "base/strvec.h"

#define LIBPMIX_FUNCTIONS(X)                                                                       \
    X(Get_version)                                                                                 \
    X(Error_string)                                                                                \
    X(Store_internal)                                                                              \
    X(generate_regex)                                                                              \
    X(generate_ppn)                                                                                \
    X(server_init)                                                                                 \
    X(server_register_nspace)                                                                      \
    X(server_deregister_nspace)                                                                    \
    X(server_register_resources)                                                                   \
    X(server_register_client)                                                                      \
    X(server_setup_fork)                                                                           \
    X(server_dmodex_request)

struct libpmix {
#define DECLARE(name) __typeof__(PMIx_##name) *name;
    LIBPMIX_FUNCTIONS(DECLARE)
#undef DECLARE
    int major;
};

extern struct libpmix libpmix;

/* Fills in `libpmix` from the first of the libraries whose version suits. */
int libpmix_load(const struct strvec *names, struct error *error);

/* Returns 0 if `status` is a success. `task` completes "cannot ...". */
int libpmix_check(pmix_status_t status, const char *task, struct error *error);

/* An array of attributes, which borrow their strings. Start it as {0}. */
struct attributes {
    pmix_info_t *items;
    size_t count;
};

/* Returns the new one's value, which lasts until the next call, for the caller to fill in. */
pmix_value_t *attributes_add(struct attributes *attributes, const char *key, pmix_data_type_t type);

#define ATTRIBUTE(attributes, key, type, member, value)                                            \
    (attributes_add(attributes, key, type)->data.member = (value))

/* NULL if there is none. */
const pmix_value_t *attribute_find(const pmix_info_t *items, size_t count, const char *key);

#endif
