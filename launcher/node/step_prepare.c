/* A task before anything starts: its offer, its host's plan, and its assignment. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "bind/binding.h"
#include "check/build.h"
#include "net/network.h"
#include "node/program.h"
#include "node/resources.h"
#include "node/step.h"

enum { SPARE_DESCRIPTORS = 32 };

static int adopt_order(struct task *task, const struct step_order *order, struct error *error)
{
    const struct node *node = task->node;
    task->from_script = order->from_script;
    if (options_add_words(&task->options, &node->options->words, error) < 0 ||
        options_add_words(&task->options, &order->options, error) < 0)
        return -1;
    strvec_extend(&task->options.program,
                  order->from_script ? &order->program : &node->options->program);
    strvec_extend(&task->env, &node->env);
    strvec_extend(&task->user_env, &node->user_env);
    env_apply(&task->env, &order->env_changes);
    env_apply(&task->user_env, &order->env_changes);
    mpi_forget_outer_launcher(&task->env);
    task->limits = node->limits;
    rlimits_merge(&task->limits, &order->script_limits, &order->limits);
    return 0;
}

static char *choose_directory(const struct task *task, const struct step_order *order)
{
    char *directory = xstrdup(task->node->identity.directory);
    const char *const moves[] = {order->directory, task->options.wdir};
    for (size_t i = 0; i < LENGTH(moves); i++) {
        if (!moves[i])
            continue;
        AUTO_FREE char *from = directory;
        directory = moves[i][0] == '/' ? xstrdup(moves[i]) : xformat("%s/%s", from, moves[i]);
    }
    return directory;
}

/* The user's variables, without a value, are the head's to fill in. */
static void adopt_exports(struct task *task)
{
    const struct options *options = &task->options;
    AUTO_STRVEC struct strvec changes = {0};
    for (size_t i = 0; i < options->mca.count; i++)
        strvec_pushf(&changes, "OMPI_MCA_%s", options->mca.items[i]);
    for (size_t i = 0; i < options->exports.count; i++)
        if (strchr(options->exports.items[i], '='))
            strvec_push(&changes, options->exports.items[i]);
    env_apply(&task->env, &changes);
    env_apply(&task->user_env, &changes);
}

/* A dry run can do without one, unless it was asked for. */
static int find_mpi(struct task *task, struct error *error)
{
    const struct options *options = &task->options;
    const struct mpi_search search = {
        .kind = options->mpi,
        .prefix = options->mpi_prefix,
        .env = &task->env,
        .path_before_setup = task->node->path_before_setup,
        .knob = env_get_nonempty(&task->node->knobs.values, "OPENMPI_INSTALL_PATH"),
    };
    struct mpi_install *install = &task->offer.install;
    if (mpi_install_find(install, &search, error) < 0) {
        if (!options->dry_run || options->mpi_prefix || options->gpudirect == GPUDIRECT_REQUIRE)
            return -1;
        strvec_push(&task->offer.notes, error->text);
        mpi_install_release(install);
        *install = (struct mpi_install){.kind = MPI_KIND_NONE};
    }
    task->runtime = mpi_runtime_of(install->kind);
    return 0;
}

static int probe_folders(const struct strvec *folders)
{
    int reachable = 0;
    for (size_t i = 0; i < folders->count && i < CHAR_BIT; i++)
        if (workspace_reaches(folders->items[i]))
            reachable |= 1 << i;
    return reachable;
}

/* What was asked of mpirun may amount to options of the launcher's own. */
static int read_mpirun_request(struct task *task, struct error *error)
{
    struct offer *offer = &task->offer;
    const struct mpirun_input input = {&offer->install, &task->options.mpirun_arguments,
                                       &task->options.mca, &task->env, task->node->workspace.self};
    if (mpirun_request_read(&task->request, &input, error) < 0 ||
        options_add_words(&task->options, &task->request.options, error) < 0)
        return -1;
    adopt_exports(task);
    strvec_extend(&offer->options, &task->request.options);
    strvec_extend(&offer->notes, &task->request.notes);
    offer->output = task->request.output;
    task->request.output = (struct output_style){0};
    return 0;
}

static struct program_search search_in(const struct task *task, const struct strvec *env)
{
    return (struct program_search){task->directory, task->node->identity.directory, env};
}

static int make_offer(struct task *task, const struct strvec *leader_folders, struct error *error)
{
    struct offer *offer = &task->offer;
    const struct program_search search = search_in(task, &task->env);
    guesses_make(&task->guesses, &task->options, &search, &offer->notes);
    offer->request = task->options.request;
    offer->in_container = task->guesses.in_container;
    offer->reachable_folders = probe_folders(leader_folders);
    if (survey_grant(&offer->grant, task->node, &task->options, &task->env, &offer->notes, error) <
            0 ||
        task_check_resources(task, error) < 0)
        return -1;
    fabric_survey(&offer->fabric, &offer->install, &offer->grant.gpus, &task->env, "");

    AUTO_WIRE struct wire body = {0};
    offer_wire(&body, offer);
    channel_send(task->node->head, MSG_OFFER, &body);
    return 0;
}

int task_offer(struct task *task, const struct step_order *order,
               const struct strvec *leader_folders, struct error *error)
{
    if (adopt_order(task, order, error) < 0)
        return -1;
    adopt_exports(task);
    if (find_mpi(task, error) < 0 || read_mpirun_request(task, error) < 0)
        return -1;
    task->directory = choose_directory(task, order);
    return make_offer(task, leader_folders, error);
}

static int place(struct task *task, const struct host_order *order, struct host_plan *result,
                 struct error *error)
{
    const struct topology *topology = node_topology(task->node, error);
    if (!topology)
        return -1;
    struct claims *claims = task->options.dry_run ? NULL : &task->claims;
    const struct plan_node *nodes = order->nodes;
    if (claims_plan_host(claims, topology, nodes, order->node_count, &result->plan, error) < 0)
        return -1;
    plan_choose_ports(&result->plan, topology, nodes, order->node_count,
                      &task->offer.fabric.rdma_ports);
    result->topology = order->wants_topology ? topology_export(topology) : NULL;
    result->hides_cpus = !topology_is_local(topology) || topology_is_confined(topology);
    return 0;
}

bool task_place(struct task *task, struct wire *body)
{
    AUTO(host_order_release) struct host_order order = {0};
    host_order_wire(body, &order);
    if (!wire_done(body))
        return false;
    AUTO(host_plan_release) struct host_plan result = {0};
    struct error error = {0};
    if (place(task, &order, &result, &error) < 0) {
        task_fail(task, CAUSE_CERTAIN, &error);
        return true;
    }
    AUTO_WIRE struct wire reply = {0};
    host_plan_wire(&reply, &result);
    channel_send(task->node->head, MSG_PLAN, &reply);
    return true;
}

/* The caller frees it. */
static char *choose_folder(struct task *task)
{
    const struct assignment *assignment = &task->assignment;
    if (!assignment->shared_folder)
        return xstrdup(task->node->workspace.shared_folders.items[0]);
    if (!assignment->by_descriptor || !task->runtime || task->runtime->needs_one_dev_shm)
        return xstrdup(assignment->shared_folder);
    task->shared_folder = open(assignment->shared_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return xformat("/proc/self/fd/%d", SHARED_FOLDER_FD);
}

static void choose_settings(struct task *task)
{
    const struct assignment *assignment = &task->assignment;
    AUTO_FREE char *interface = network_interfaces_of(&assignment->addresses);
    AUTO_FREE char *folder = choose_folder(task);
    const struct mpi_node_context locale = {
        .install = &task->offer.install,
        .fabric = &task->offer.fabric,
        .env = &task->env,
        .transport = &assignment->transport,
        .agent = task->node->workspace.self,
        .interface = interface,
        .folder = folder,
        .ports = task->options.ports,
        .shares_cpus = assignment->plan.shares_cpus,
        .in_containers = assignment->has_containers,
        .mixed_users = assignment->mixed_users,
        .keeps_going = assignment->keeps_going,
    };
    if (task->runtime) {
        task->runtime->settings(&locale, &task->settings);
    } else if (interface) {
        /* Left alone, gloo goes by the host's name, and NCCL by the first interface. */
        env_set_default(&task->env, "NCCL_SOCKET_IFNAME", interface);
        interface[strcspn(interface, ",")] = '\0';
        env_set_default(&task->env, "GLOO_SOCKET_IFNAME", interface);
    }
}

static int find_program(struct task *task, struct error *error)
{
    struct strvec *argv = &task->options.program;
    if (!file_exists("%s/.", task->directory))
        return error_set(error,
                         "cannot enter %s: %s; the working directory must exist on every node",
                         task->directory, strerror(errno));
    AUTO_STRVEC struct strvec env = {0};
    task_compose_env(task, NULL, &env);
    if (task->options.check &&
        check_build(&task->offer.install, &env, task->node->workspace.folder, argv, error) < 0)
        return -1;
    if (argv->count == 0)
        return error_set_status(error, STATUS_USAGE, "no program was given; name one");
    const struct program_search search = search_in(task, &env);
    task->program = program_find(argv->items[0], &search, error);
    return task->program ? 0 : -1;
}

/* A daemon holds three descriptors for each rank of its host, and mpirun hangs when it runs out.
 * The launcher holds three for each rank of its own, and two more where it relays PMI. */
static int reserve_descriptors(const struct task *task, struct error *error)
{
    const struct assignment *assignment = &task->assignment;
    const long own = (long)assignment->plan.count;
    long ranks = assignment->route_count > 0 ? 0 : own;
    for (size_t i = 0; i < assignment->route_count; i++)
        ranks += assignment->routes[i].rank_count;
    const long needed = MAX(3 * ranks, task->runtime && task->runtime->fd_variable ? 5 * own : 0);
    const long limit = fd_limit_raise(ranks + own);
    if (needed + SPARE_DESCRIPTORS <= limit)
        return 0;
    return error_set(error,
                     "%ld ranks need more than the %ld open files that are allowed; raise "
                     "the hard limit of ulimit -n",
                     ranks, limit);
}

static void note_threads(const struct task *task, struct strvec *notes)
{
    const struct plan *plan = &task->assignment.plan;
    if (plan->count == 0)
        return;
    if (task->guesses.thread_note && plan->ranks[0].pinned &&
        hwloc_bitmap_weight(plan->ranks[0].cpus) > 1 && !binding_is_users(&task->user_env))
        strvec_push(notes, task->guesses.thread_note);
    char *replaced = task->from_script || task->options.setup
                         ? binding_note_preset(&task->offer.grant, &task->user_env, &task->env)
                         : NULL;
    if (replaced)
        strvec_push_owned(notes, replaced);
}

static void report_ready(struct task *task)
{
    const struct plan *plan = &task->assignment.plan;
    AUTO_STRVEC struct strvec notes = {0};
    AUTO_STRVEC struct strvec warnings = {0};
    const bool asked = task->options.request.membind != MEMBIND_PREFERRED;
    for (size_t i = 0; i < plan->count && !task->options.topology; i++)
        binding_check_memory(&plan->ranks[i], asked ? &warnings : &notes);
    task->offer.grant.ranks = (int)plan->count;
    task->offer.grant.threads = task->assignment.threads;
    char *crowded = binding_warn_threads(&task->offer.grant, &task->user_env);
    if (crowded)
        strvec_push_owned(&warnings, crowded);
    note_threads(task, &notes);
    const char unreachable = rlimits_find_unreachable(&task->limits);
    if (unreachable)
        strvec_pushf(&warnings,
                     "node %d's ranks get less than the step's ulimit -%c, as its hard "
                     "limit is lower; have it raised there",
                     task->node->identity.number, unreachable);

    AUTO_WIRE struct wire body = {0};
    wire_strvec(&body, &notes);
    wire_strvec(&body, &warnings);
    channel_send(task->node->head, MSG_READY, &body);
}

bool task_assign(struct task *task, struct wire *body)
{
    if (task->ranks)
        return false;
    assignment_wire(body, &task->assignment);
    if (!wire_done(body))
        return false;
    task->input = task->from_script ? channel_take_fd(task->node->head)
                                    : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    env_apply(&task->env, &task->assignment.exports);
    env_apply(&task->user_env, &task->assignment.exports);
    adopt_exports(task);
    choose_settings(task);

    struct error error = {0};
    if (!task->options.dry_run &&
        (reserve_descriptors(task, &error) < 0 ||
         (task->assignment.plan.count > 0 && find_program(task, &error) < 0)))
        task_fail(task, CAUSE_CERTAIN, &error);
    else
        report_ready(task);
    ranks_assign(task);
    return true;
}
