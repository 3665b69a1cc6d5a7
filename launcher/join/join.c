/* The list of the ways in. */
#include "join/join.h"

#include "join/chirp.h"
#include "join/gang.h"
#include "join/grid_engine.h"
#include "join/hosts.h"
#include "join/rsh.h"

/* This slot or machine is the job's only node. */
static const struct join_method join_alone = {0};

const struct join_method *join_choose(const struct local *local)
{
    static const struct join_method *const methods[] = {&join_gang,        &join_rsh,   &join_chirp,
                                                        &join_grid_engine, &join_hosts, NULL};
    for (const struct join_method *const *method = methods; *method; method++)
        if ((*method)->applies(local))
            return *method;
    return &join_alone;
}
