/* What mpirun is given, and what it gives its agent. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "mpi/runtime.h"
#include "test/support/assert_text.h"

/* The words are separated by bars. */
static int parse(const char *command, int *group, struct strvec *arguments)
{
    AUTO_STRVEC struct strvec words = {0};
    strvec_split(&words, command, "|");
    return mpi_parse_daemon_command(&words, group, arguments, &(struct error){0});
}

static void a_daemons_arguments_are_found_in_every_dialect(void **state)
{
    (void)state;
    static const char *const commands[] = {
        "hmpi7|orted|-mca|key|\"a \"$(b)\"",
        "hmpi7| P=/a b:$P ; export P ;  /a b/orted|--daemonize|-mca|key|\"a \"$(b)\"",
        "hmpi7|set path = ( /usr/bin $path ) ; /usr/bin/prted|-mca|key|\"a \"$(b)\"",
        "hmpi7|( test ! -r ./.profile ; . ./.profile;|X=1;/usr/bin/prted|-mca|key|\"a \"$(b)\"|)",
        "hmpi7|X=1;/opt/bin/ompi-prted|-mca|key|\"a \"$(b)\"",
        "hmpi7|\"/usr/bin/hydra_pmi_proxy\"|-mca|key|a \"$(b)",
    };
    for (size_t i = 0; i < LENGTH(commands); i++) {
        AUTO_STRVEC struct strvec arguments = {0};
        int group = 0;
        assert_int_equal(parse(commands[i], &group, &arguments), 0);
        assert_int_equal(group, 7);
        assert_words(&arguments, "-mca key a \"$(b)");
    }
}

static void an_agent_starts_nothing_but_a_daemon_on_a_host_of_the_job(void **state)
{
    (void)state;
    static const char *const commands[] = {"", "hmpi1", "hmpi1|/bin/sh|-c|id", "elsewhere|orted",
                                           "hmpi-1|orted"};
    for (size_t i = 0; i < LENGTH(commands); i++) {
        AUTO_STRVEC struct strvec arguments = {0};
        assert_int_equal(parse(commands[i], &(int){0}, &arguments), -1);
    }
}

static void a_daemon_keeps_its_own_hosts_parameters(void **state)
{
    (void)state;
    AUTO_STRVEC struct strvec arguments = {0};
    AUTO_STRVEC struct strvec settings = {0};
    strvec_split(&arguments, "--prtemca dir /head --prtemca ess env --pmixmca psec none", " ");
    strvec_pushl(&settings, "PRTE_MCA_dir=/here", "PMIX_MCA_psec", NULL);
    mpi_drop_local_parameters(&arguments, &settings);
    assert_words(&arguments, "--prtemca ess env");
}

static void mca_parameters_become_variables(void **state)
{
    (void)state;
    AUTO_STRVEC struct strvec mca = {0};
    AUTO_STRVEC struct strvec changes = {0};
    strvec_pushl(&mca, "pml=ob1", "btl=", NULL);
    strvec_push(&changes, "EARLIER=1");
    mpi_parameters_to_env(&mca, &changes);
    assert_words(&changes, "EARLIER=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=");
}

static void every_kind_of_mpi_has_a_runtime(void **state)
{
    (void)state;
    for (enum mpi_kind kind = MPI_KIND_AUTO + 1; kind < MPI_KIND_NONE; kind++)
        assert_non_null(mpi_runtime_of(kind));
    assert_null(mpi_runtime_of(MPI_KIND_NONE));
}

/* Three ranks on two hosts. Returns the rankfile, or else the command line. */
static char *mapping_for(int major, const char *cores, const char *cpus)
{
    char folder[] = "/tmp/htmpirun-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    struct mpi_map map = {.share_sizes = (int[]){2, 1}, .share_count = 2, .rank_count = 3};
    strvec_split(&map.cores, cores, " ");
    strvec_split(&map.cpus, cpus, " ");
    const struct strvec none = {0};
    const struct mpi_job job = {.install = &(struct mpi_install){.major = major},
                                .map = &map,
                                .folder = folder,
                                .proxy = &none,
                                .arguments = &none};
    AUTO_STRVEC struct strvec arguments = {0};
    AUTO_STRVEC struct strvec changes = {0};
    struct error error = {0};
    assert_int_equal(mpi_runtime_openmpi.command(&job, &arguments, &changes, &error), 0);

    AUTO_FREE char *path = xformat("%s/rankfile", folder);
    struct strbuf rankfile = {0};
    const bool written = file_read(path, 1000, &rankfile, &error) == 0;
    file_remove_tree(folder);
    strvec_release(&map.cores);
    strvec_release(&map.cpus);
    return written ? strbuf_detach(&rankfile) : strvec_join(&arguments, " ");
}

static void each_version_gets_a_rankfile_in_its_own_numbers(void **state)
{
    (void)state;
    AUTO_FREE char *orte = mapping_for(4, "0 1 2-3", "0 2 4,6");
    AUTO_FREE char *prrte = mapping_for(5, "0 1 2-3", "0 2 4,6");
    assert_string_equal(
        orte, "rank 0=localhost slot=0\nrank 1=localhost slot=2\nrank 2=hmpi1 slot=4,6\n");
    assert_string_equal(prrte, "rank 0=+n0 slot=0\nrank 1=+n0 slot=1\nrank 2=+n1 slot=2-3\n");
}

static void a_plan_that_no_rankfile_can_express_is_mapped_by_slot(void **state)
{
    (void)state;
    AUTO_FREE char *hidden = mapping_for(4, "0 1 2", "");
    AUTO_FREE char *unpinned = mapping_for(5, "", "");
    AUTO_FREE char *long_list = mapping_for(
        4, "0 1 2", "0 1 100,102,104,106,108,110,112,114,116,118,120,122,124,126,128,130,132");
    assert_contains(hidden, "--map-by slot --bind-to none");
    assert_contains(unpinned, "--map-by slot --bind-to none");
    assert_contains(long_list, "--map-by slot --bind-to none");
}

static void an_interface_is_named_only_where_nobody_has_chosen(void **state)
{
    (void)state;
    static const struct {
        const char *user;
        const char *site;
        const char *expected;
    } cases[] = {
        {"A=1", "A=1", "eth1"},
        {"OMPI_MCA_btl_tcp_if_include=ib0", "A=1", "ib0"},
        {"OMPI_MCA_btl_tcp_if_exclude=lo", "A=1", "none"},
        {"A=1", "OMPI_MCA_btl_tcp_if_exclude=lo", "none"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_STRVEC struct strvec env = {0};
        AUTO_STRVEC struct strvec changes = {0};
        struct fabric fabric = {0};
        strvec_push(&env, cases[i].user);
        strvec_push(&fabric.site_mca, cases[i].site);
        const struct mpi_node_context node = {.install = &(struct mpi_install){.major = 4},
                                              .fabric = &fabric,
                                              .env = &env,
                                              .transport = &(struct strvec){0},
                                              .agent = "/agent",
                                              .interface = "eth1"};
        mpi_runtime_openmpi.settings(&node, &changes);
        env_apply(&env, &changes);
        const char *value = env_get(&env, "OMPI_MCA_btl_tcp_if_include");
        assert_string_equal(value ? value : "none", cases[i].expected);
        fabric_release(&fabric);
    }
}

/* One node's settings. `expected` has "NAME=value", or "NAME" for one that must not be set. */
struct node_example {
    enum mpi_kind kind;
    int features;
    const char *interface;
    const char *user;
    const char *transport;
    const char *expected;
};

/* The node has the bridge br0, and its ranks run in containers, on the ports 50000 to 50099. */
static void assert_node_example(const struct node_example *example)
{
    AUTO_STRVEC struct strvec env = {0};
    AUTO_STRVEC struct strvec transport = {0};
    AUTO_STRVEC struct strvec changes = {0};
    AUTO_STRVEC struct strvec expected = {0};
    AUTO(fabric_release) struct fabric fabric = {.features = example->features};
    strvec_split(&env, example->user, " ");
    strvec_split(&transport, example->transport, " ");
    strvec_split(&expected, example->expected, " ");
    strvec_push(&fabric.bridges, "br0");
    const struct mpi_node_context node = {.install = &(struct mpi_install){.major = 5},
                                          .fabric = &fabric,
                                          .env = &env,
                                          .transport = &transport,
                                          .agent = "/agent",
                                          .interface = example->interface,
                                          .ports = {50000, 50099},
                                          .in_containers = true};
    mpi_runtime_of(example->kind)->settings(&node, &changes);
    env_apply(&env, &transport);
    env_apply(&env, &changes);
    AUTO_FREE char *actual = strvec_join(&env, " ");
    for (size_t i = 0; i < expected.count; i++) {
        const char *entry = expected.items[i];
        if (strchr(entry, '=') ? !strvec_contains(&env, entry) : env_get(&env, entry) != NULL)
            fail_msg("wrong about %s in: %s", entry, actual);
    }
}

#define ON_UCX "OMPI_MCA_pml=ucx"

static void ucx_is_given_the_interface_and_leave_to_use_a_bridge(void **state)
{
    (void)state;
    static const struct node_example examples[] = {
        {MPI_KIND_OPENMPI, FABRIC_UCX_BRIDGE, "br0", "", ON_UCX,
         "UCX_NET_DEVICES=br0 UCX_TCP_BRIDGE_ENABLE=y"},
        {MPI_KIND_OPENMPI, FABRIC_UCX_BRIDGE, "br0", ON_UCX, "",
         "UCX_NET_DEVICES=br0 UCX_TCP_BRIDGE_ENABLE=y"},
        {MPI_KIND_MPICH, FABRIC_UCX_BRIDGE, "eth0", "UCX_NET_DEVICES=br0", "",
         "UCX_TCP_BRIDGE_ENABLE=y"},
        {MPI_KIND_MPICH, FABRIC_UCX_BRIDGE, "eth0", "", "",
         "UCX_NET_DEVICES=eth0 UCX_TCP_BRIDGE_ENABLE"},
        {MPI_KIND_MPICH, 0, "br0", "", "", "UCX_NET_DEVICES=br0 UCX_TCP_BRIDGE_ENABLE"},
        {MPI_KIND_OPENMPI, FABRIC_ROCE, "eth0", "", ON_UCX, "UCX_NET_DEVICES"},
        {MPI_KIND_OPENMPI, FABRIC_OTHER_PORT, "eth0", "", ON_UCX " UCX_TLS=^ib",
         "UCX_NET_DEVICES=eth0"},
    };
    for (size_t i = 0; i < LENGTH(examples); i++)
        assert_node_example(&examples[i]);
}

static void a_containers_exclusions_from_ucx_add_to_the_transports(void **state)
{
    (void)state;
    static const struct node_example examples[] = {
        {MPI_KIND_OPENMPI, 0, NULL, "", "", "UCX_TLS=^posix,cma"},
        {MPI_KIND_OPENMPI, 0, NULL, "", "UCX_TLS=^cuda_ipc", "UCX_TLS=^cuda_ipc,posix,cma"},
        {MPI_KIND_MPICH, 0, NULL, "UCX_TLS=all", "", "UCX_TLS=all"},
    };
    for (size_t i = 0; i < LENGTH(examples); i++)
        assert_node_example(&examples[i]);
}

static void libfabric_and_nccl_follow_the_network_and_the_ports(void **state)
{
    (void)state;
    static const struct node_example examples[] = {
        {MPI_KIND_MPICH, 0, "eth1,eth2", "", "",
         "FI_TCP_PORT_LOW_RANGE=50000 FI_TCP_PORT_HIGH_RANGE=50099 FI_TCP_IFACE=eth1 "
         "NCCL_SOCKET_IFNAME==eth1,eth2"},
        {MPI_KIND_OPENMPI, 0, "eth1", "NCCL_SOCKET_IFNAME=ib", "",
         "FI_TCP_PORT_LOW_RANGE=50000 NCCL_SOCKET_IFNAME=ib"},
        {MPI_KIND_OPENMPI, 0, "lo", "", "", "NCCL_SOCKET_IFNAME"},
    };
    for (size_t i = 0; i < LENGTH(examples); i++)
        assert_node_example(&examples[i]);
}

static void a_daemons_port_is_set_under_the_names_of_prrte_3_and_4(void **state)
{
    (void)state;
    AUTO_STRVEC struct strvec changes = {0};
    const struct strvec none = {0};
    mpi_runtime_openmpi.settings(&(struct mpi_node_context){&(struct mpi_install){.major = 5},
                                                            &(struct fabric){0}, &none, &none,
                                                            "/agent", .ports = {50123, 50123}},
                                 &changes);
    assert_true(strvec_contains(&changes, "PRTE_MCA_oob_tcp_dynamic_ipv4_ports=50123"));
    assert_true(strvec_contains(&changes, "PRTE_MCA_prte_dynamic_ipv4_ports=50123"));
    assert_true(strvec_contains(&changes, "PRTE_MCA_prte_dynamic_ipv6_ports=50123"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_daemons_arguments_are_found_in_every_dialect),
        cmocka_unit_test(an_agent_starts_nothing_but_a_daemon_on_a_host_of_the_job),
        cmocka_unit_test(a_daemon_keeps_its_own_hosts_parameters),
        cmocka_unit_test(mca_parameters_become_variables),
        cmocka_unit_test(every_kind_of_mpi_has_a_runtime),
        cmocka_unit_test(each_version_gets_a_rankfile_in_its_own_numbers),
        cmocka_unit_test(a_plan_that_no_rankfile_can_express_is_mapped_by_slot),
        cmocka_unit_test(an_interface_is_named_only_where_nobody_has_chosen),
        cmocka_unit_test(ucx_is_given_the_interface_and_leave_to_use_a_bridge),
        cmocka_unit_test(a_containers_exclusions_from_ucx_add_to_the_transports),
        cmocka_unit_test(libfabric_and_nccl_follow_the_network_and_the_ports),
        cmocka_unit_test(a_daemons_port_is_set_under_the_names_of_prrte_3_and_4),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
