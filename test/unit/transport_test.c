/* The transport decision, from made-up /sys trees and MPI installs through the survey and the wire.
 *
 * A job is written as its nodes, set apart by ";", each a list of the traits below. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "mpi/transport.h"
#include "test/support/assert_text.h"
#include "test/support/made_up_tree.h"

#define SITE_FILE "mpi/etc/openmpi-mca-params.conf"
#define CUDA_HEADER "mpi/include/openmpi/mpiext/mpiext_cuda_c.h"
#define ADAPTER "sys/class/infiniband/mlx5_0/"
#define FULL "gpu gpu cuda conda ucx ucx-cuda driver"

enum { MOST_NODES = 12 };

/* Traits that are files. Others: gpu, amd-gpu, same-host, peers, ompi4, mpich, no-mpi, and
 * apart-memory, apart-shm and apart-pids. */
static const char *const trait_files[][3] = {
    {"cuda", CUDA_HEADER, "#define MPIX_CUDA_AWARE_SUPPORT 1\n"},
    {"no-cuda", CUDA_HEADER, "#define MPIX_CUDA_AWARE_SUPPORT 0\n"},
    {"cuda-no-headers", "mpi/lib/openmpi/mca_btl_smcuda.so", ""},
    {"rocm", "mpi/lib/openmpi/mca_accelerator_rocm.so", ""},
    {"rocm", "mpi/lib/ucx/libuct_rocm.so.0", ""},
    {"rocm", "dev/kfd", ""},
    {"conda", SITE_FILE, "opal_cuda_support = 0\npml = ^ucx\nosc = ^ucx\n"},
    {"debian", SITE_FILE,
     "# btl = tcp\nmtl = ^ofi\nbtl = ^uct,openib,ofi\npml = ^ucx # why\nosc = ^ucx,pt2pt\n"},
    {"site-lists", SITE_FILE, "pml = ob1\nbtl = \"self,sm,tcp\"\nmtl=psm2\n"},
    {"user-file", "home/.openmpi/mca-params.conf", "pml = ob1\nmtl = ^psm\n"},
    {"ucx", "mpi/lib/libmpi.so.40", "...libucp.so.0..."},
    {"ucx", "mpi/lib/libmpi.so.12", "...libucp.so.0..."},
    {"ucx", "mpi/lib/libucp.so.0", ""},
    {"ucx-cuda", "mpi/lib/ucx/libuct_cuda.so.0", ""},
    {"new-ucx", "mpi/lib/libucs.so.0", "...BISTRO_GRACE_DURATION..."},
    {"driver", "proc/driver/nvidia/version", ""},
    {"peermem", "sys/module/nvidia_peermem/version", ""},
    {"ib", ADAPTER "ports/1/state", "4: ACTIVE\n"},
    {"ib", ADAPTER "ports/2/state", "1: DOWN\n"},
    {"ib", "sys/devices/0000:3b:00.0/vendor", ""},
    {"ib", ADAPTER "device", "->../../../devices/0000:3b:00.0"},
    {"ib-down", ADAPTER "ports/1/state", "1: DOWN\n"},
    {"omni-path", "sys/class/infiniband/hfi1_0/ports/1/state", "4: ACTIVE\n"},
    {"slingshot", "sys/class/cxi/cxi0/dev", ""},
};

struct node {
    struct mpi_install install;
    struct fabric fabric;
    struct gpu_list gpus;
    char name[16];
};

/* `expected` lists variables, without any "OMPI_MCA_": "name=value", or "!name" for one that must
 * not be set. `said` is part of the notes and summary or of the error; "!text" is no part. */
struct example {
    const char *nodes;
    const char *user;
    const char *expected;
    const char *said;
};

static void survey(struct node *node, const struct strvec *traits)
{
    tree_create(NULL);
    for (size_t i = 0; i < LENGTH(trait_files); i++)
        if (strvec_contains(traits, trait_files[i][0]))
            tree_put(trait_files[i][1], trait_files[i][2]);
    for (size_t i = 0; i < traits->count; i++)
        if (text_equal(traits->items[i], "gpu") || text_equal(traits->items[i], "amd-gpu"))
            gpu_list_add(&node->gpus, *traits->items[i] == 'a' ? "GPU0" : "GPU-aa", NULL, NULL);
    node->install = (struct mpi_install){
        .kind = strvec_contains(traits, "mpich")    ? MPI_KIND_MPICH
                : strvec_contains(traits, "no-mpi") ? MPI_KIND_NONE
                                                    : MPI_KIND_OPENMPI,
        .major = strvec_contains(traits, "ompi4") ? 4 : 5,
        .description = xstrdup("this MPI"),
        .prefix = xstrdup(tree_expand("@/mpi")),
        .libdir = xstrdup(tree_expand("@/mpi/lib")),
    };
    AUTO_STRVEC struct strvec env = {0};
    AUTO_WIRE struct wire out = {0};
    struct fabric surveyed = {0};
    env_set(&env, "HOME", tree_expand("@/home"));
    fabric_survey(&surveyed, &node->install, &node->gpus, &env, tree_root());
    surveyed.features |= strvec_contains(traits, "peers") ? FABRIC_GPU_PEERS : 0;
    fabric_wire(&out, &surveyed);
    struct wire in = wire_reader(out.written.data, out.written.length);
    fabric_wire(&in, &node->fabric);
    fabric_release(&surveyed);
    tree_destroy(NULL);
}

static void release(struct node *node)
{
    mpi_install_release(&node->install);
    fabric_release(&node->fabric);
    gpu_list_release(&node->gpus);
}

static struct transport_node describe(struct node *node, int number, int *host, const char *text)
{
    AUTO_STRVEC struct strvec traits = {0};
    strvec_split(&traits, text, " ");
    survey(node, &traits);
    *host += !strvec_contains(&traits, "same-host");
    snprintf(node->name, sizeof node->name, "host%d", *host);
    return (struct transport_node){
        .number = number,
        .host = *host,
        .host_name = node->name,
        .install = &node->install,
        .fabric = &node->fabric,
        .gpus = &node->gpus,
        .shares_memory = !strvec_contains(&traits, "apart-memory"),
        .shares_dev_shm = !strvec_contains(&traits, "apart-shm"),
        .shares_pids = !strvec_contains(&traits, "apart-pids"),
    };
}

static void parse_variables(struct strvec *variables, const char *text)
{
    AUTO_STRVEC struct strvec words = {0};
    strvec_split(&words, text, " ");
    for (size_t i = 0; i < words.count; i++) {
        const char *name = words.items[i] + (*words.items[i] == '!');
        strvec_pushf(variables, "%s%s", *name >= 'a' ? "OMPI_MCA_" : "", name);
    }
}

static void assert_outcome(const struct example *example, const struct transport *transport,
                           const char *said)
{
    AUTO_STRVEC struct strvec expected = {0};
    AUTO_FREE char *actual = strvec_join(&transport->env, " ");
    parse_variables(&expected, example->expected);
    for (size_t i = 0; i < expected.count; i++) {
        const char *entry = expected.items[i];
        if (strchr(entry, '=') ? !strvec_contains(&transport->env, entry)
                               : env_get(&transport->env, entry) != NULL)
            fail_msg("%s: wrong about %s in: %s", example->nodes, entry, actual);
    }
    const bool unwanted = *example->said == '!';
    if ((strstr(said, example->said + unwanted) == NULL) != unwanted)
        fail_msg("%s: expected \"%s\" of: %s", example->nodes, example->said, said);
}

static void assert_example(const struct example *example, enum gpudirect wish, int status)
{
    struct node nodes[MOST_NODES] = {0};
    struct transport_node described[MOST_NODES];
    AUTO_STRVEC struct strvec texts = {0};
    AUTO_STRVEC struct strvec user = {0};
    strvec_split(&texts, example->nodes, ";");
    parse_variables(&user, example->user);
    for (int i = 0, host = -1; i < (int)texts.count; i++)
        described[i] = describe(&nodes[i], i, &host, texts.items[i]);

    struct transport transport = {0};
    struct error error = {0};
    transport_decide(&transport, &(struct transport_request){wish, described, texts.count, &user},
                     &error);
    AUTO_FREE char *notes = strvec_join(&transport.notes, " ");
    AUTO_FREE char *said =
        xformat("%s%s %s", error.text, notes, transport.summary ? transport.summary : "");
    assert_outcome(example, &transport, said);
    assert_int_equal(error.status, status);
    for (size_t i = 0; i < user.count; i++)
        assert_null(env_get(&transport.env, user.items[i]));
    transport_release(&transport);
    for (size_t i = 0; i < texts.count; i++)
        release(&nodes[i]);
}

#define ASSERT_EXAMPLES(wish, status)                                                              \
    for (size_t i = 0; i < LENGTH(examples); i++)                                                  \
    assert_example(&examples[i], wish, status)

static void only_active_ports_are_listed_with_their_pci_address(void **state)
{
    (void)state;
    struct node node = {0};
    describe(&node, 0, &(int){0}, "ib");
    assert_words(&node.fabric.rdma_ports, "mlx5_0:1=0000:3b:00.0");
    release(&node);
}

static void cuda_is_switched_on_only_for_gpus_and_a_build_that_has_it(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"gpu cuda conda driver", "", "opal_cuda_support=1 !opal_warn_on_missing_libcuda", ""},
        {"gpu cuda-no-headers; cuda", "", "opal_cuda_support=1 opal_warn_on_missing_libcuda=0", ""},
        {"cuda conda driver", "", "!opal_cuda_support", "!GPU"},
        {"gpu gpu no-cuda driver", "", "!opal_cuda_support", "this MPI was built without CUDA"},
        {"gpu cuda driver; no-cuda", "", "!opal_cuda_support", "cannot be passed to this MPI"},
        {FULL, "opal_cuda_support=0", "!pml", "cannot be passed to this MPI"},
        {"gpu mpich", "", "!opal_cuda_support !mtl", ""},
    };
    ASSERT_EXAMPLES(GPUDIRECT_AUTO, 0);
}

static void ucx_is_preferred_where_every_host_can_use_it_for_gpus(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {FULL, "",
         "pml=ucx osc= opal_common_ucx_tls=any opal_common_ucx_devices=any !UCX_TLS "
         "!btl_smcuda_use_cuda_ipc",
         "GPU buffers through UCX"},
        {FULL " ib peermem;" FULL " ib peermem", "", "pml=ucx", "!GPUDirect"},
        {FULL ";" FULL, "", "pml=ucx", "no RDMA port is active"},
        {FULL "; same-host " FULL, "", "pml=ucx", "ask for fewer, larger slots"},
        {"amd-gpu rocm ucx debian", "", "pml=ucx osc=^pt2pt !opal_cuda_support", "through UCX"},
        {FULL "; gpu cuda conda ucx ucx-cuda", "", "!pml", "through host memory"},
        {FULL "; gpu cuda conda ucx driver", "", "!pml", "through host memory"},
    };
    ASSERT_EXAMPLES(GPUDIRECT_AUTO, 0);
}

static void smcuda_keeps_ipc_only_for_known_peers_in_one_slot(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"gpu gpu cuda driver peers", "", "!btl_smcuda_use_cuda_ipc", "by CUDA IPC"},
        {"gpu gpu cuda driver peers; same-host cuda driver", "", "!btl_smcuda_use_cuda_ipc",
         "!larger slots"},
        {"gpu gpu cuda driver", "", "btl_smcuda_use_cuda_ipc=0", "not known to be peers"},
        {"gpu cuda driver peers; same-host gpu cuda driver peers", "", "btl_smcuda_use_cuda_ipc=0",
         "GPUs on host0 are in separate slots"},
    };
    ASSERT_EXAMPLES(GPUDIRECT_AUTO, 0);
}

static void a_choice_of_the_user_or_the_site_stands(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {FULL, "pml=ob1", "opal_cuda_support=1 btl_smcuda_use_cuda_ipc=0", "as set by the user"},
        {FULL, "btl=self,smcuda", "!pml", "btl leaves out UCX"},
        {FULL, "UCX_TLS=rc,sm", "!pml", "UCX_TLS leaves out"},
        {FULL, "UCX_TLS=rc,cuda", "pml=ucx", ""},
        {FULL, "pml_ucx_tls=rc_mlx5", "pml=ucx !opal_common_ucx_tls", ""},
        {"gpu gpu cuda driver", "btl_smcuda_use_cuda_ipc=1", "", "by CUDA IPC"},
        {FULL ";" FULL " user-file", "", "!pml !mtl", ""},
        {"gpu cuda ucx ucx-cuda driver site-lists", "", "!pml !btl !mtl", ""},
        {"ucx new-ucx", "mtl=psm2 btl=^tcp UCX_MEM_BISTRO_GRACE_DURATION=1s", "", ""},
    };
    ASSERT_EXAMPLES(GPUDIRECT_AUTO, 0);
}

static void require_names_each_node_and_all_that_it_lacks(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {FULL " ib; gpu no-cuda ib-down", "", "",
         "require: on node 1 (host1) this MPI was built without CUDA, no NVIDIA driver is loaded, "
         "no RDMA port is active, no UCX with CUDA support is installed;"},
        {"cuda driver", "", "", "no node was granted a GPU"},
        {"gpu cuda driver; same-host gpu cuda driver", "", "", "the GPUs are in separate slots"},
        {FULL " ib;" FULL " ib", "pml=ob1", "", "pml leaves out UCX"},
        {FULL, "opal_cuda_support=false", "", "opal_cuda_support is off"},
        {FULL "; same-host cuda conda driver", "", "", "no UCX with CUDA support"},
        {"gpu no-mpi driver; gpu no-mpi driver ib", "", "", "node 0 (host0) no RDMA port"},
        {"gpu;gpu;gpu;gpu;gpu;gpu;gpu;gpu;gpu;gpu", "", "", "10 nodes in all"},
    };
    ASSERT_EXAMPLES(GPUDIRECT_REQUIRE, STATUS_LAUNCHER);
}

static void require_accepts_what_cannot_be_known_without_trying(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {FULL " ib peermem;" FULL " ib", "", "pml=ucx", "works on host1 is unknown"},
        {FULL, "", "pml=ucx", "!unknown"},
        {"gpu gpu cuda driver peers", "", "", "by CUDA IPC"},
    };
    ASSERT_EXAMPLES(GPUDIRECT_REQUIRE, 0);
}

static void off_keeps_device_pointers_working_through_host_memory(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {FULL " ib peers", "",
         "opal_cuda_support=1 !pml btl_smcuda_use_cuda_ipc=0 UCX_TLS=^cuda_ipc "
         "UCX_IB_GPU_DIRECT_RDMA=no NCCL_P2P_DISABLE=1",
         "--gpudirect off"},
        {FULL, "NCCL_P2P_DISABLE=0 UCX_TLS=all", "", ""},
    };
    ASSERT_EXAMPLES(GPUDIRECT_OFF, 0);
}

static void only_fabrics_that_no_host_has_are_skipped(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"ucx new-ucx", "",
         "mtl=^psm,psm2,ofi btl=^ofi pml=^ucx osc=^ucx UCX_MEM_BISTRO_GRACE_DURATION=5ms", ""},
        {"ucx debian", "", "mtl=^ofi,psm,psm2 !btl !pml !osc !UCX_MEM_BISTRO_GRACE_DURATION", ""},
        {"ucx; ucx ib-down", "", "mtl=^psm,psm2 !btl !pml !osc", ""},
        {"ucx; ucx omni-path", "", "!mtl !btl !pml", ""},
        {"ucx; ucx slingshot", "", "mtl=^psm,psm2 !btl", ""},
        {"ucx debian; ucx", "", "!mtl !btl !pml", ""},
        {"ucx", "pml=cm", "!btl !osc", ""},
        {"ucx", "mtl_ofi_provider_include=tcp pml_ucx_tls=any", "mtl=^psm,psm2 !btl !pml", ""},
    };
    ASSERT_EXAMPLES(GPUDIRECT_AUTO, 0);
}

static void slots_share_only_what_they_can(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"debian apart-memory apart-pids; debian", "", "!btl !osc !sharedfp", "!larger slot"},
        {"debian ucx apart-shm; same-host debian ucx apart-shm", "", "sharedfp=^sm !btl !UCX_TLS",
         "!larger slot"},
        {"ompi4 debian; same-host ompi4 debian apart-memory", "",
         "btl=^uct,openib,ofi,vader,sm,smcuda osc=^ucx,sm,rdma !UCX_TLS", "no folder in common"},
        {"ucx debian; same-host ucx debian apart-pids", "",
         "btl=^uct,openib,ofi,sm,smcuda osc=^pt2pt,sm,rdma", "PID namespace"},
        {"ucx; same-host ucx apart-memory", "", "osc=^sm,rdma UCX_TLS=^posix,sysv,cma,knem,xpmem",
         "no shared memory"},
        {"site-lists; same-host site-lists apart-memory", "", "btl=self,tcp", ""},
        {"mpich apart-shm; same-host mpich apart-shm", "", "!MPIR_CVAR_NOLOCAL", "separate hosts"},
        {"mpich ucx; same-host mpich ucx apart-pids", "",
         "MPIR_CVAR_CH4_CMA_ENABLE=0 UCX_TLS=^posix,sysv,cma,knem,xpmem", "!separate hosts"},
        {"gpu mpich; same-host mpich apart-memory", "", "MPIR_CVAR_NOLOCAL=1 NCCL_SHM_DISABLE=1",
         "no shared memory"},
    };
    ASSERT_EXAMPLES(GPUDIRECT_AUTO, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_active_ports_are_listed_with_their_pci_address),
        cmocka_unit_test(cuda_is_switched_on_only_for_gpus_and_a_build_that_has_it),
        cmocka_unit_test(ucx_is_preferred_where_every_host_can_use_it_for_gpus),
        cmocka_unit_test(smcuda_keeps_ipc_only_for_known_peers_in_one_slot),
        cmocka_unit_test(a_choice_of_the_user_or_the_site_stands),
        cmocka_unit_test(require_names_each_node_and_all_that_it_lacks),
        cmocka_unit_test(require_accepts_what_cannot_be_known_without_trying),
        cmocka_unit_test(off_keeps_device_pointers_working_through_host_memory),
        cmocka_unit_test(only_fabrics_that_no_host_has_are_skipped),
        cmocka_unit_test(slots_share_only_what_they_can),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
