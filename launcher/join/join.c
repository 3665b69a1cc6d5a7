/* The list of the ways in. */
#include "join/join.h"

#include "join/chirp.h"
#include "join/rsh.h"

static bool always(const struct local *local)
{
    (void)local;
    return true;
}

/* This slot or machine is the job's only node. */
static const struct join_method join_alone = {.applies = always};

const struct join_method *join_choose(const struct local *local)
{
    static const struct join_method *const methods[] = {&join_rsh, &join_chirp, &join_alone};
    size_t i = 0;
    while (!methods[i]->applies(local))
        i++;
    return methods[i];
}
