/* Putting received changes in place. */
#ifndef FILES_COMMIT_H
#define FILES_COMMIT_H

#include "files/folder.h"

enum action {
    ACTION_NONE,
    ACTION_MODE,    /* this side has the content already */
    ACTION_REPLACE, /* a file comes from the staging folder */
    ACTION_RENAME,  /* it is this side's own copy of `old_path` */
};

/* ACTION_RENAME where that is possible, or else ACTION_REPLACE; sets `is_wanted` to match. */
enum action commit_plan_replacement(const struct folder *folder, struct entry *change);

/* Carries out an action for each entry of `list`, and brings the manifest up to date. The changes
 * stay pending if they are to be passed on. */
int commit_changes(struct folder *folder, const struct manifest *list, const enum action *actions,
                   bool passes_on, struct error *error);

#endif
