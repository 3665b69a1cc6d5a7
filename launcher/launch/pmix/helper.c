/* The leader's side: it writes the order, and starts and watches the process. */
#include "launch/pmix/helper.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/fd_queue.h"
#include "base/file.h"
#include "base/loader.h"
#include "base/text.h"
#include "launch/pmix/order.h"
#include "net/loopback.h"
#include "proto/callback_file.h"
#include "topo/cpuset.h"

struct pmix_helper {
    struct ranks *ranks; /* NULL between steps */
    struct process process;
    int orders;
    char *settings; /* all that the library reads only at its start */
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

/* The one that the program or its MPI's daemon loads comes first, then whichever the loader finds,
 * and then the system's, which an older one on LD_LIBRARY_PATH may hide. */
static void list_libraries(const struct step_context *step, const struct strvec *env,
                           struct strvec *names)
{
    const struct mpi_install *install = &step->resources.install;
    const char *own = step->pmix_library;
    if (step->resources.may_load_any_mpi && install->kind == MPI_KIND_OPENMPI &&
        install->major > 4 && install->libdir)
        own = loader_path(
            loader_find_installed(install->daemon, "libpmix.so*", env_get(env, "LD_LIBRARY_PATH")));
    if (own && !loader_is_systems(own))
        strvec_push(names, own);
    strvec_push(names, "libpmix.so.2");
    if (env_get(env, "LD_LIBRARY_PATH")) {
        file_glob(names, "/usr/lib/*-linux-*/libpmix.so.2");
        file_glob(names, "/usr/lib64/libpmix.so.2");
    }
}

static char *list_settings(const struct strvec *env, const struct strvec *libraries)
{
    AUTO_STRVEC struct strvec settings = {0};
    strvec_extend(&settings, libraries);
    for (size_t i = 0; i < env->count; i++)
        if (text_matches(env->items[i], "LD_*|PMIX_*|HOME=*"))
            strvec_push(&settings, env->items[i]);
    return strvec_join(&settings, "\n");
}

/* A success is remembered, so a script's later steps do not wait for the trial. */
bool pmix_helper_is_possible(const struct step_context *step)
{
    static struct strvec successes;
    AUTO_STRVEC struct strvec env = {0};
    AUTO_STRVEC struct strvec argv = {0};
    AUTO_STRBUF struct strbuf output = {0};
    step_context_compose_mpi_env(step, &env);
    strvec_pushl(&argv, step->local->workspace.self, ROLE_PMIX, NULL);
    list_libraries(step, &env, &argv);
    AUTO_FREE char *settings = list_settings(&env, &argv);
    if (!strvec_contains(&successes, settings) &&
        child_run(&argv, &env, step->options.start_timeout, &output, &(struct error){0}) != 0)
        return false;
    strvec_push_unique(&successes, settings);
    return true;
}

static void write_order(const struct step_context *step, const struct direct_part *part,
                        const struct mpi_node *mpi, const struct strvec *libraries,
                        struct wire *wire)
{
    const struct topology *topology = local_topology(step->local, &(struct error){0});
    struct pmix_order order = {
        .part = *part,
        .job_size = step->assignment.job_size,
        .ranks = step->assignment.order,
        .programs = step->assignment.programs,
        .shares_cpus = step->assignment.plan.shares_cpus,
        .host_name = step->local->identity.host_name,
        .own_folder = step->local->workspace.folder,
        .shared_folder = mpi->folder,
        .topology = mpi_node_export_topology(step),
        .libraries = *libraries,
    };
    for (size_t i = 0; i < part->cpus.count; i++)
        strvec_push_owned(&order.localities, describe_locality(topology, part->cpus.items[i]));
    pmix_order_wire(wire, &order);
    free(order.topology);
    strvec_release(&order.localities);
}

static void on_end(void *data)
{
    const struct pmix_helper *helper = data;
    AUTO_FREE char *end = child_describe_end(helper->process.wait_status);
    struct error error;
    error_set(&error, "the PMIx server %s; see any messages above, or use --launch mpirun", end);
    if (helper->ranks)
        ranks_fail(helper->ranks, CAUSE_CERTAIN, &error);
}

/* The ranks would wait for ever for a server that alone has been stopped. */
static void resume(void *data)
{
    const struct pmix_helper *helper = data;
    if (helper->process.stopped)
        kill(helper->process.pid, SIGCONT);
}

static void destroy(void *data)
{
    struct pmix_helper *helper = data;
    process_release(&helper->process);
    fd_close(&helper->orders);
    free(helper->settings);
    free(helper);
}

static struct pmix_helper *take_spare(struct spares *spares, const char *settings)
{
    while (spares->count > 0) {
        struct pmix_helper *helper = spares->items[--spares->count];
        if (process_is_running(&helper->process) && text_equal(helper->settings, settings))
            return helper;
        destroy(helper);
    }
    return NULL;
}

static int start_process(struct pmix_helper *helper, const struct step_context *step,
                         const struct strvec *env, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(error, "cannot make a socket: %s; see ulimit -n", strerror(errno));
    helper->orders = ends[0];
    AUTO_CLOSE int input = ends[1];
    AUTO_STRVEC struct strvec argv = {0};
    strvec_pushl(&argv, "htmpirun-pmix", ROLE_PMIX, NULL);
    struct child child = {CHILD_INIT, .path = step->local->workspace.self, .argv = &argv,
                          .env = env};
    child.streams[STDIN_FILENO] = input;
    child.inherited_fd = loopback_view();
    child.inherited_as = PMIX_HELPER_VIEW_FD;
    return process_start(&helper->process, &child, error);
}

static int send_order(const struct pmix_helper *helper, const struct step_context *step,
                      const struct wire *order, struct error *error)
{
    AUTO_FREE char *path = xformat("%s/pmix.key", step->folder);
    AUTO(fd_queue_close) struct fd_queue errors = {0};
    struct callback_file file = {*step->secret, step->local->identity.socket, step->id,
                                 .launch = order->written};
    if (callback_file_write(&file, path, error) < 0)
        return -1;
    const int fd = forwarder_open_errors(ranks_forwarder(helper->ranks));
    if (fd >= 0)
        fd_queue_push(&errors, fd);
    if (fd < 0 || fd_send(helper->orders, path, strlen(path), &errors) < 0)
        return error_set(error, "cannot reach the PMIx server: %s; see ulimit -n", strerror(errno));
    return 0;
}

struct pmix_helper *pmix_helper_start(const struct step_context *step, struct ranks *ranks,
                                      const struct direct_part *part, const struct mpi_node *mpi)
{
    AUTO_STRVEC struct strvec env = {0};
    AUTO_STRVEC struct strvec libraries = {0};
    step_context_compose_mpi_env(step, &env);
    list_libraries(step, &env, &libraries);
    AUTO_FREE char *settings = list_settings(&env, &libraries);
    struct pmix_helper *helper = take_spare(step->spares, settings);
    struct error error = {0};
    if (!helper) {
        helper = xcalloc(1, sizeof *helper);
        *helper = (struct pmix_helper){
            NULL, {step->local->loop, on_end, resume, helper}, -1, xstrdup(settings)};
        start_process(helper, step, &env, &error);
    }
    helper->ranks = ranks;
    AUTO_WIRE struct wire order = {0};
    write_order(step, part, mpi, &libraries, &order);
    if (error.status || send_order(helper, step, &order, &error) < 0) {
        error.status = STATUS_LAUNCHER; /* 126 and 127 are for the user's program */
        ranks_fail(ranks, CAUSE_CERTAIN, &error);
    }
    return helper;
}

void pmix_helper_finish(struct pmix_helper *helper, const struct step_context *step,
                        bool is_reusable)
{
    if (!helper)
        return;
    helper->ranks = NULL;
    if (!is_reusable || !step->from_script) {
        destroy(helper);
        return;
    }
    struct spares *spares = step->spares;
    spares->items = xreallocarray(spares->items, spares->count + 1, sizeof *spares->items);
    spares->items[spares->count++] = helper;
    spares->destroy = destroy;
}
