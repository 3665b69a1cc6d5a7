/* What the library may ask of its host. */
#ifndef LAUNCH_PMIX_OPENPMIX_UPCALLS_H
#define LAUNCH_PMIX_OPENPMIX_UPCALLS_H

#include "launch/pmix/openpmix.h"
#include "launch/pmix/openpmix/library.h"

/* Returns the table for PMIx_server_init(). The arguments are openpmix_open()'s. */
pmix_server_module_t *upcalls_open(const struct pmix_order *given, int pipe);

/* A rank as the library names it. */
pmix_proc_t upcalls_name_rank(int rank);

#endif
