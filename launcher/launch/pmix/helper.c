/* The leader's side: it writes the order, and starts and watches the process. */
#include "launch/pmix/helper.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/loader.h"
#include "launch/pmix/order.h"
#include "proto/callback_file.h"
#include "topo/cpuset.h"

struct pmix_helper {
    struct ranks *ranks;
    struct process process;
};

/* "SK0:L30:L21:L11:CR1:HT2-3:NM0", by which Open MPI tells what two ranks share. */
static char *describe_locality(const struct topology *topology, const char *cpu_list)
{
    static const struct {
        const char *tag;
        hwloc_obj_type_t type;
    } levels[] = {
        {"SK", HWLOC_OBJ_PACKAGE},  {"L3", HWLOC_OBJ_L3CACHE}, {"L2", HWLOC_OBJ_L2CACHE},
        {"L1", HWLOC_OBJ_L1CACHE},  {"CR", HWLOC_OBJ_CORE},    {"HT", HWLOC_OBJ_PU},
        {"NM", HWLOC_OBJ_NUMANODE},
    };
    AUTO_CPUSET hwloc_bitmap_t cpus = cpuset_parse(cpu_list);
    AUTO_STRVEC struct strvec parts = {0};
    for (size_t i = 0; i < LENGTH(levels) && cpus && topology; i++) {
        AUTO_CPUSET hwloc_bitmap_t objects = topology_objects_with(topology, levels[i].type, cpus);
        AUTO_FREE char *list = cpuset_format(objects);
        if (!hwloc_bitmap_iszero(objects))
            strvec_pushf(&parts, "%s%s", levels[i].tag, list);
    }
    return strvec_join(&parts, ":");
}

/* The one that the MPI's own daemon uses comes first, then whichever the loader finds. */
static void list_libraries(const struct step_context *step, const struct strvec *env,
                           struct strvec *names)
{
    const char *daemon = step->resources.install.daemon;
    AUTO(library_release) struct library library = {0};
    if (daemon && step->resources.install.libdir &&
        loader_find(&library, daemon, "libpmix.so*",
                    &(struct loader_search){env_get(env, "LD_LIBRARY_PATH")}) &&
        library.path)
        strvec_push(names, library.path);
    strvec_push(names, "libpmix.so.2");
}

static void write_order(const struct step_context *step, const struct direct_part *part,
                        const struct mpi_node *mpi, const struct strvec *env, struct wire *wire)
{
    const struct topology *topology = local_topology(step->local, &(struct error){0});
    struct pmix_order order = {
        .part = *part,
        .job_size = step->assignment.job_size,
        .shares_cpus = step->assignment.plan.shares_cpus,
        .host_name = step->local->identity.host_name,
        .own_folder = step->folder,
        .shared_folder = mpi->folder,
        .topology = mpi_node_export_topology(step),
    };
    for (size_t i = 0; i < part->cpus.count; i++)
        strvec_push_owned(&order.localities, describe_locality(topology, part->cpus.items[i]));
    list_libraries(step, env, &order.libraries);
    pmix_order_wire(wire, &order);
    free(order.topology);
    strvec_release(&order.localities);
    strvec_release(&order.libraries);
}

static void on_end(void *data)
{
    const struct pmix_helper *helper = data;
    AUTO_FREE char *end = child_describe_end(helper->process.wait_status);
    struct error error;
    error_set(&error, "the PMIx server %s; see any messages above, or use --launch mpirun", end);
    ranks_fail(helper->ranks, CAUSE_CERTAIN, &error);
}

/* The ranks would wait for ever for a server that alone has been stopped. */
static void resume(void *data)
{
    const struct pmix_helper *helper = data;
    if (helper->process.stopped)
        kill(helper->process.pid, SIGCONT);
}

struct pmix_helper *pmix_helper_start(const struct step_context *step, struct ranks *ranks,
                                      const struct direct_part *part, const struct mpi_node *mpi)
{
    struct pmix_helper *helper = xcalloc(1, sizeof *helper);
    *helper = (struct pmix_helper){ranks, {step->local->loop, on_end, resume, helper}};
    AUTO_FREE char *path = xformat("%s/pmix.key", step->folder);
    AUTO_STRVEC struct strvec argv = {0};
    AUTO_STRVEC struct strvec env = {0};
    AUTO_WIRE struct wire order = {0};
    strvec_pushl(&argv, "htmpirun-pmix", ROLE_PMIX, NULL);
    step_context_compose_mpi_env(step, &env);
    env_set(&env, PMIX_ORDER_VARIABLE, path);
    write_order(step, part, mpi, &env, &order);

    struct callback_file file = {*step->secret, step->local->identity.socket, step->id,
                                 .launch = order.written};
    const struct child child = {.path = step->local->workspace.self,
                                .argv = &argv,
                                .env = &env,
                                .streams = {-1},
                                .inherited_fd = mpi->folder_fd,
                                .inherited_as = SHARED_FOLDER_FD};
    struct error error = {0};
    if (callback_file_write(&file, path, &error) < 0 ||
        forwarder_start(ranks_forwarder(ranks), OUTPUT_OF_RUNTIME, &helper->process, &child,
                        &error) < 0) {
        error.status = STATUS_LAUNCHER; /* 126 and 127 are for the user's program */
        ranks_fail(ranks, CAUSE_CERTAIN, &error);
    }
    return helper;
}

void pmix_helper_destroy(struct pmix_helper *helper)
{
    if (helper)
        process_release(&helper->process);
    free(helper);
}
