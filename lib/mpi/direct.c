/* Asks the descriptor of each MPI that speaks one of the protocols. */
#include "mpi/direct.h"

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "descriptor.h"

int mpi_direct_protocols(enum mpi_kind kind)
{
    const struct mpi_descriptor *mpi = mpi_descriptor_of(kind);
    return mpi ? (int)mpi->direct->protocol : MPI_PROTOCOL_ALL;
}

bool mpi_direct_is_default(enum mpi_kind kind)
{
    const struct mpi_descriptor *mpi = mpi_descriptor_of(kind);
    return !mpi || mpi->direct->is_default;
}

char *mpi_direct_find_obstacle(enum mpi_kind kind, const struct strvec *env,
                               const struct mpirun_request *request)
{
    const struct mpi_descriptor *mpi = mpi_descriptor_of(kind);
    if (request->needs.count > 0)
        return xstrdup(request->needs.items[0]);
    for (const struct mpi_descriptor *const *each = mpi_descriptors; *each; each++)
        for (size_t i = 0; (!mpi || *each == mpi) && i < env->count; i++)
            if (text_matches(env->items[i], (*each)->direct->mpirun_settings))
                return env_name_of(env->items[i]);
    return NULL;
}

void mpi_direct_settings(int protocols, const struct mpi_node_context *node, struct strvec *changes)
{
    for (size_t i = 0; mpi_descriptors[i]; i++)
        if (protocols & (int)mpi_descriptors[i]->direct->protocol)
            mpi_descriptors[i]->direct->settings(node, changes);
}

void mpi_direct_export(int protocols, const struct mpi_rank *rank, struct strvec *changes)
{
    for (size_t i = 0; mpi_descriptors[i]; i++)
        if (protocols & (int)mpi_descriptors[i]->direct->protocol)
            mpi_descriptors[i]->direct->export_rank(rank, changes);
}

bool mpi_direct_describe_abort(enum mpi_protocol protocol, int rank, int code, struct error *error)
{
    size_t i = 0;
    while (mpi_descriptors[i + 1] && mpi_descriptors[i]->direct->protocol != protocol)
        i++;
    const bool may_follow_peer = mpi_descriptors[i]->direct->describe_abort(rank, code, error);
    error->status = (unsigned char)code ? (unsigned char)code : 1;
    return may_follow_peer;
}
