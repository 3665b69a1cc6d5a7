/* The process in which a host's leader runs OpenPMIx's server.
 *
 * The library brings a thread, takes its settings from the environment, and may crash, so it is
 * kept out of the launcher. The helper is htmpirun too. It calls each of the host's nodes, which
 * start their ranks when it is ready, and it is a leaf of the tree below its leader. A script's
 * next step is served by the same process, if this one has ended well and the settings are the
 * same. */
#ifndef LAUNCH_PMIX_HELPER_H
#define LAUNCH_PMIX_HELPER_H

#include "launch/direct/messages.h"
#include "launch/mpi_node.h"

struct pmix_helper;

/* Borrows its arguments. Any failure, now or later, is the ranks'. */
struct pmix_helper *pmix_helper_start(const struct step_context *step, struct ranks *ranks,
                                      const struct direct_part *part, const struct mpi_node *mpi);

/* Keeps it for another step if `is_reusable`, and otherwise kills it. Accepts NULL. */
void pmix_helper_finish(struct pmix_helper *helper, const struct step_context *step,
                        bool is_reusable);

/* Whether a helper would find a library that suits it. This starts one, and waits for it. */
bool pmix_helper_is_possible(const struct step_context *step);

/* The helper's own main function. With the names of libraries it only tries to load one. */
int pmix_helper_main(char *const *arguments);

#endif
