/* What a node finds out about its own directory, and what changes for its ranks if they work in
 * another. */
#ifndef FILES_SURVEY_H
#define FILES_SURVEY_H

#include "files/messages.h"
#include "local/local.h"

/* Leaves a mark in the current directory, for the caller to remove, unless another node has.
 * Returns whose it is. That is atomic on a network file system too. */
int survey_leave_mark(const struct local *local, const char *mark, int node);

/* Also pushes the names at the top that its keeper is to offer the hub. */
void survey_make(struct survey *survey, const struct local *local, const struct survey_order *order,
                 struct strvec *made);

struct move {
    const char *directory;
    const char *side; /* the path of the node's own, if its old one is covered; or NULL */
    const struct strvec *made;
    const struct strvec *islands;
};

/* The node's ranks work in `directory` from now on. Variables that lead into its own follow, unless
 * they name something that stays there: what was `made`, TMPDIR, or a file of HTCondor's. */
void survey_move(struct local *local, const struct move *move);

#endif
