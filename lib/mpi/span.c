/* The variables of Open MPI 4 (ORTE), Open MPI 5 (PRRTE), MPICH's Hydra and Intel's. */
#include "mpi/span.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "openmpi_ranks.h"

#define PRRTE_BINDING "PRTE_MCA_hwloc_default_binding_policy"

/* A daemon must stay in the foreground, or its
 * step would be over before its ranks have started. */
static void push_open_mpi(const struct mpi_span *span, struct strvec *changes)
{
    strvec_pushf(changes, "OMPI_MCA_orte_default_hostfile=%s", span->hostfile);
    strvec_pushf(changes, "PRTE_MCA_prte_default_hostfile=%s", span->hostfile);
    strvec_pushf(changes, "OMPI_MCA_plm_rsh_agent=%s", span->remote_shell);
    strvec_pushf(changes, "PRTE_MCA_plm_ssh_agent=%s", span->remote_shell);
    strvec_pushl(changes, "OMPI_MCA_plm_rsh_no_tree_spawn=1", "PRTE_MCA_plm_ssh_no_tree_spawn=1",
                 "OMPI_MCA_orte_leave_session_attached=1", "PRTE_MCA_prte_leave_session_attached=1",
                 NULL);

    /* mpirun waits for an agent to end before it exceeds this, and ours last as long as it does. */
    strvec_pushl(changes, "OMPI_MCA_plm_rsh_num_concurrent=100000",
                 "PRTE_MCA_plm_ssh_num_concurrent=100000", NULL);

    /* The job may be inside another batch system's. */
    strvec_pushl(changes, "OMPI_MCA_ras=^slurm,tm,pbs,lsf,gridengine", "OMPI_MCA_plm=rsh",
                 "PRTE_MCA_ras=^slurm,tm,pbs,lsf,gridengine", "PRTE_MCA_plm=ssh",
                 "OMPI_MCA_plm_rsh_disable_qrsh=1", "PRTE_MCA_plm_ssh_disable_qrsh=1", NULL);

    /* By default it binds to a host's first cores, whoever has those. */
    if (!span->may_bind)
        strvec_pushl(changes, "OMPI_MCA_hwloc_base_binding_policy=none", PRRTE_BINDING "=none",
                     NULL);
}

/* With its default, Hydra would give every node the variables that describe node 0's slot. What the
 * script has set comes through the remote shell. Intel's has no variable for that. */
static void push_hydra(const struct mpi_span *span, struct strvec *changes)
{
    strvec_pushf(changes, "HYDRA_HOST_FILE=%s", span->hydra_hostfile);
    strvec_pushf(changes, "HYDRA_LAUNCHER_EXEC=%s", span->remote_shell);
    strvec_pushl(changes, "HYDRA_LAUNCHER=rsh", "HYDRA_RMK=user", "HYDRA_ENV=none", NULL);
    strvec_pushf(changes, "I_MPI_HYDRA_HOST_FILE=%s", span->hydra_hostfile);
    strvec_pushf(changes, "I_MPI_HYDRA_BOOTSTRAP_EXEC=%s", span->remote_shell);
    strvec_pushl(changes, "I_MPI_HYDRA_BOOTSTRAP=rsh", "I_MPI_HYDRA_BRANCH_COUNT=0", NULL);
}

static void push_interfaces(const char *list, struct strvec *changes)
{
    strvec_pushf(changes, "OMPI_MCA_oob_tcp_if_include=%s", list);
    strvec_pushf(changes, "PRTE_MCA_prte_if_include=%s", list);
    strvec_pushf(changes, "OMPI_MCA_btl_tcp_if_include=%s", list);
    strvec_pushf(changes, "HYDRA_IFACE=%.*s", (int)strcspn(list, ","), list);
    strvec_pushf(changes, "I_MPI_HYDRA_IFACE=%.*s", (int)strcspn(list, ","), list);
}

static void push_ports(struct port_range ports, struct strvec *changes)
{
    static const char *const ranges[] = {
        "OMPI_MCA_oob_tcp_dynamic_ipv4_ports", "PRTE_MCA_oob_tcp_dynamic_ipv4_ports",
        "PRTE_MCA_prte_dynamic_ipv4_ports", "UCX_TCP_PORT_RANGE", NULL};
    for (const char *const *name = ranges; *name; name++)
        strvec_pushf(changes, "%s=%d-%d", *name, ports.first, ports.last);
    strvec_pushf(changes, "OMPI_MCA_btl_tcp_port_min_v4=%d", ports.first);
    strvec_pushf(changes, "OMPI_MCA_btl_tcp_port_range_v4=%d", ports.last - ports.first + 1);
    strvec_pushf(changes, "MPIEXEC_PORT_RANGE=%d:%d", ports.first, ports.last);
    strvec_pushf(changes, "I_MPI_PORT_RANGE=%d:%d", ports.first, ports.last);
    strvec_pushf(changes, "FI_TCP_PORT_LOW_RANGE=%d", ports.first);
    strvec_pushf(changes, "FI_TCP_PORT_HIGH_RANGE=%d", ports.last);
}

void mpi_span_settings(const struct mpi_span *span, struct strvec *changes)
{
    push_open_mpi(span, changes);
    push_hydra(span, changes);
    if (span->interfaces)
        push_interfaces(span->interfaces, changes);
    if (span->ports.first > 0)
        push_ports(span->ports, changes);
}

/* A daemon gets mpirun's parameters, and insists on its agent although it starts no other daemon.
 * Its node may have neither ours nor ssh. */
void mpi_span_adapt_daemon(struct strvec *words)
{
    for (size_t i = 1; i < words->count; i++) {
        if (text_matches(words->items[i - 1], "*_rsh_agent|*_ssh_agent")) {
            free(words->items[i]);
            words->items[i] = xstrdup("false");
        }
    }
}

void mpi_span_use_folder(const char *folder, struct strvec *env)
{
    for (const char *const *name = OPENMPI_BACKING_VARIABLES; *name; name++)
        env_set_default(env, *name, folder);
}

/* As for a step, root may run it. Beside a default of no binding, PRRTE refuses PE=N, and passes
 * over a rankfile's cores. */
void mpi_span_prepare(char *const *arguments, struct strvec *env)
{
    env_set(env, "OMPI_ALLOW_RUN_AS_ROOT", "1");
    env_set(env, "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    for (; *arguments; arguments++)
        if (text_matches(*arguments, "*:[Pp][Ee]=*|*-cpus-per-*|*rankfile*|-rf|--rf"))
            env_unset(env, PRRTE_BINDING);
}
