/* The transport decision, from made-up /sys trees and MPI installs through the survey and the wire.
 *
 * A job is written as its nodes, set apart by ";", each a list of the traits below. */
#include <dlfcn.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/load_trial.h"
#include "base/text.h"
#include "mpi/gpu_messages.h"
#include "mpi/transport.h"
#include "test/support/assert_text.h"
#include "test/support/made_up_tree.h"

#define SITE_FILE "mpi/etc/openmpi-mca-params.conf"
#define CUDA_HEADER "mpi/include/openmpi/mpiext/mpiext_cuda_c.h"
#define ADAPTER "sys/class/infiniband/mlx5_0/"
#define VERBS "sys/class/infiniband/"
#define FULL "gpu gpu cuda conda ucx ucx-cuda driver"

/* An Open MPI 5 with every network layer and no parameter file, and hosts with GPUs for it. */
#define PLAIN "ucx ofi psm2"
#define NVIDIA "gpu cuda driver " PLAIN
#define AMD "amd-gpu rocm kfd " PLAIN

enum { MOST_NODES = 12 };

/* Traits that are files; NULL stands for a library that loads. Others: gpu, amd-gpu, mig,
 * same-host, ompi4, mpich, no-mpi, apart-memory, apart-shm, apart-pids, low-memlock, crowded for
 * more ranks than GPUs, same-gpus for those of the host's first slot, and those of
 * answer_as_nvml(). */
static const char *const trait_files[][3] = {
    {"cuda", CUDA_HEADER, "#define MPIX_CUDA_AWARE_SUPPORT 1\n"},
    {"no-cuda", CUDA_HEADER, "#define MPIX_CUDA_AWARE_SUPPORT 0\n"},
    {"cuda-no-headers", "mpi/lib/openmpi/mca_btl_smcuda.so", ""},
    {"rocm", "mpi/lib/openmpi/mca_accelerator_rocm.so", ""},
    {"ucx-rocm", "mpi/lib/ucx/libuct_rocm.so.0", NULL},
    {"kfd", "dev/kfd", ""},
    {"ofi", "mpi/lib/openmpi/mca_mtl_ofi.so", ""},
    {"psm2", "mpi/lib/openmpi/mca_mtl_psm2.so", ""},
    {"mpich-ofi", "mpi/lib/libmpi.so.12", "...libfabric.so.1..."},
    {"mpich-cuda", "mpi/lib/libmpich.so.12", "...libucp.so.0...cudaIpcGetMemHandle..."},
    {"mvapich-cuda", "mpi/lib/libmpi.so.0", "...cudaIpcGetMemHandle..."},
    {"nccl-file", "etc/nccl.conf", "# a site's\nNCCL_P2P_DISABLE=0\n"},
    {"bridge", "sys/class/net/br0/bridge/bridge_id", ""},
    {"bridge", "sys/class/net/eth0/mtu", ""},
    {"new-ucx", "mpi/lib/libuct.so.0", "...BRIDGE_ENABLE..."},
    {"conda", SITE_FILE, "opal_cuda_support = 0\npml = ^ucx\nosc = ^ucx\n"},
    {"debian", SITE_FILE,
     "# btl = tcp\nmtl = ^ofi\nbtl = ^uct,openib,ofi\npml = ^ucx # why\nosc = ^ucx,pt2pt\n"},
    {"site-lists", SITE_FILE, "pml = ob1\nbtl = \"self,sm,tcp\"\nmtl=psm2\n"},
    {"user-file", "home/.openmpi/mca-params.conf", "pml = ob1\nmtl = ^psm\n"},
    {"ucx", "mpi/lib/libmpi.so.40", "...libucp.so.0..."},
    {"ucx", "mpi/lib/libmpi.so.12", "...libucp.so.0..."},
    {"ucx", "mpi/lib/libucp.so.0", NULL},
    {"ucx-cuda", "mpi/lib/ucx/libuct_cuda.so.0", NULL},
    {"broken-ucx-cuda", "mpi/lib/ucx/libuct_cuda.so.0", ""},
    {"ucx-file", "home/ucx.conf",
     BYTE_ORDER_MARK
     "[mine]\nUCX_TLS : ^cuda_ipc ; why\r\n[Grace]\nCPU model=Grace\nUCX_TLS=all\n"},
    {"new-ucx", "mpi/lib/libucs.so.0", "...BISTRO_GRACE_DURATION..."},
    {"driver", "proc/driver/nvidia/version", ""},
    {"peermem", "sys/module/nvidia_peermem/version", ""},
    {"ib", ADAPTER "ports/1/state", "4: ACTIVE\n"},
    {"ib", ADAPTER "ports/2/state", "1: DOWN\n"},
    {"ib", "sys/devices/0000:3b:00.0/vendor", ""},
    {"ib", ADAPTER "device", "->../../../devices/0000:3b:00.0"},
    {"ib-down", ADAPTER "ports/1/state", "1: DOWN\n"},
    {"omni-path", "sys/class/infiniband/hfi1_0/ports/1/state", "4: ACTIVE\n"},
    {"roce", VERBS "rocep59s0/ports/1/state", "4: ACTIVE\n"},
    {"roce", VERBS "rocep59s0/ports/1/link_layer", "Ethernet\n"},
    {"roce", "sys/drivers/mlx5_core/bind", ""},
    {"roce", VERBS "rocep59s0/device/driver", "->../../../../drivers/mlx5_core"},
    {"efa", VERBS "rdmap0s6/ports/1/state", "4: ACTIVE\n"},
    {"efa", "sys/drivers/efa/bind", ""},
    {"efa", VERBS "rdmap0s6/device/driver", "->../../../../drivers/efa"},
    {"idle-rdma", VERBS "rocep24s0/ports/1/state", "4: ACTIVE\n"},
    {"idle-rdma", VERBS "rocep24s0/ports/1/link_layer", "Ethernet\n"},
    {"idle-rdma", "sys/drivers/ice/bind", ""},
    {"idle-rdma", VERBS "rocep24s0/device/driver", "->../../../../drivers/ice"},
    {"slingshot", "sys/class/cxi/cxi0/dev", ""},
};

struct node {
    struct mpi_install install;
    struct fabric fabric;
    struct gpu_list gpus;
    struct strvec addresses;
    char name[16];
};

/* `expected` lists variables, without any "OMPI_MCA_": "name=value", or "!name" for one that must
 * not be set. `said` is part of the report or of the error; "!text" is no part. */
struct example {
    const char *nodes;
    const char *user;
    const char *expected;
    const char *said;
};

static void put_files(const struct strvec *traits)
{
    Dl_info libc;
    assert_true(dladdr(stdin, &libc));
    AUTO_FREE char *library = xformat("->%s", libc.dli_fname);
    tree_create(NULL);
    for (size_t i = 0; i < LENGTH(trait_files); i++)
        if (strvec_contains(traits, trait_files[i][0]))
            tree_put(trait_files[i][1], trait_files[i][2] ? trait_files[i][2] : library);
}

/* A host's first slot has the GPUs from 0 on, and any other those from 2 on. */
static int find_first_gpu(const struct strvec *traits)
{
    return strvec_contains(traits, "same-host") && !strvec_contains(traits, "same-gpus") ? 2 : 0;
}

static void add_gpus(struct gpu_list *gpus, const struct strvec *traits)
{
    for (size_t i = 0; i < traits->count; i++) {
        const char *trait = traits->items[i];
        const int number = find_first_gpu(traits) + (int)gpus->count;
        AUTO_FREE char *id = xformat("%s%d",
                                     *trait == 'a'   ? "GPU"
                                     : *trait == 'm' ? "MIG-a"
                                                     : "GPU-a",
                                     number);
        AUTO_FREE char *pci = xformat("0000:4%d:00.0", number);
        if (text_matches(trait, "gpu|amd-gpu|mig"))
            gpu_list_add(gpus, id, pci, NULL);
    }
}

/* The host has four GPUs. All are peers, or none (no-peers), or the even ones and the odd ones
 * (islands). With "hidden" a slot can open only its own, and with "no-nvml" there is no answer. */
static void answer_as_nvml(struct fabric *fabric, const struct gpu_list *gpus,
                           const struct strvec *traits)
{
    const int first = find_first_gpu(traits);
    const int step = strvec_contains(traits, "no-peers")  ? 4
                     : strvec_contains(traits, "islands") ? 2
                                                          : 1;
    for (int owner = 0; owner < 4 && !strvec_contains(traits, "no-nvml"); owner++) {
        AUTO_STRBUF struct strbuf readers = {0};
        for (int i = 0; i < (int)gpus->count; i++)
            if ((first + i - owner) % step == 0)
                strbuf_addf(&readers, "%s ", gpus->items[i].pci);
        if (!strvec_contains(traits, "hidden") ||
            (owner >= first && owner < first + (int)gpus->count))
            strvec_pushf(&fabric->gpu_readers, "0000:4%d:00.0=%s", owner, strbuf_text(&readers));
    }
}

static void survey(struct node *node, const struct strvec *traits)
{
    put_files(traits);
    add_gpus(&node->gpus, traits);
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
    answer_as_nvml(&surveyed, &node->gpus, traits);
    surveyed.lockable_bytes = strvec_contains(traits, "low-memlock") ? 8 << 20 : 128 << 20;
    strvec_release(&surveyed.addresses); /* they are this machine's */
    strvec_push(&surveyed.addresses,
                strvec_contains(traits, "bridge") ? "10.0.0.1=br0" : "10.0.0.1=eth0");
    strvec_push(&node->addresses, "10.0.0.1");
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
    strvec_release(&node->addresses);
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
        .rank_count = strvec_contains(&traits, "crowded") ? 9 : 1,
        .host_name = node->name,
        .install = &node->install,
        .fabric = &node->fabric,
        .gpus = &node->gpus,
        .addresses = &node->addresses,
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

static char *format_report(const struct transport *transport)
{
    const struct transport_account *account = &transport->account;
    const char *const parts[] = {account->network, account->host_buffers, account->gpu_buffers};
    struct strbuf text = {0};
    for (size_t i = 0; i < LENGTH(parts); i++)
        strbuf_addf(&text, "| %s ", parts[i] ? parts[i] : "-");
    strbuf_addf(&text, "| %s | %s", account->reason ? account->reason : "-",
                transport->summary ? transport->summary : "-");
    for (size_t i = 0; i < transport->notes.count; i++)
        strbuf_addf(&text, " note: %s", transport->notes.items[i]);
    for (size_t i = 0; i < transport->warnings.count; i++)
        strbuf_addf(&text, " warning: %s", transport->warnings.items[i]);
    return strbuf_detach(&text);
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
    AUTO_FREE char *said = error.status ? xstrdup(error.text) : format_report(&transport);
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
        {"gpu mpich", "", "!opal_cuda_support !mtl", "cannot be passed to this MPI"},
        {"gpu gpu mpich mvapich-cuda", "", "!opal_cuda_support", "| as MPICH sees fit |"},
        {"gpu gpu mpich mvapich-cuda no-peers", "",
         "MPIR_CVAR_CH4_IPC_GPU_P2P_THRESHOLD=2147483647", "not by its own IPC"},
    };
    ASSERT_EXAMPLES(GPUDIRECT_AUTO, 0);
}

static void ucx_is_preferred_where_every_host_can_use_it_for_gpus(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {FULL, "",
         "pml=ucx osc= opal_common_ucx_tls=any opal_common_ucx_devices=any !UCX_TLS "
         "!btl_smcuda_use_cuda_ipc UCX_MEMTYPE_CACHE=n !UCX_PROTO_ENABLE",
         "GPU buffers through UCX (by CUDA IPC within a slot)"},
        {FULL " ib peermem;" FULL " ib peermem", "", "pml=ucx", "!GPUDirect"},
        {FULL ";" FULL, "", "pml=ucx",
         "no GPUDirect between hosts, since on node 0 (host0) no RDMA"},
        {FULL ";" FULL, "", "", "!GPUs of one host"},
        {FULL "; same-host " FULL, "", "pml=ucx", "(by CUDA IPC within a host)"},
        {FULL "; cuda conda ucx", "", "pml=ucx UCX_PROTO_ENABLE=n osc=^ucx",
         "(by CUDA IPC within a slot)"},
        {FULL " ompi4 apart-shm; same-host same-gpus ompi4 apart-shm " FULL, "",
         "UCX_TLS=^cuda_ipc !pml", "ob1 (by CUDA IPC within a slot, through host"},
        {FULL "; cuda conda", "", "!pml", "some host has no UCX"},
        {"amd-gpu rocm kfd ucx ucx-rocm debian", "", "pml=ucx osc=^pt2pt !opal_cuda_support",
         "through UCX"},
        {FULL "; gpu cuda conda ucx driver", "", "!pml", "host1 has no UCX with CUDA support"},
        {"gpu cuda ucx broken-ucx-cuda", "", "pml=^ucx", "libuct_cuda.so.0: file too short)"},
    };
    ASSERT_EXAMPLES(GPUDIRECT_AUTO, 0);
}

#define OMPI4 "ompi4 gpu gpu cuda driver "

static void smcuda_keeps_ipc_wherever_some_pair_can_use_it(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {OMPI4, "", "!btl_smcuda_use_cuda_ipc", "ob1 (by CUDA IPC within a slot)"},
        {OMPI4 "ucx ucx-cuda", "pml=ob1", "!btl_smcuda_use_cuda_ipc", "by CUDA IPC within a slot"},
        {OMPI4 "ucx ucx-cuda", "UCX_TLS=^cuda_ipc", "pml=^ucx", "by CUDA IPC within a slot"},
        {OMPI4 "gpu gpu islands", "", "!btl_smcuda_use_cuda_ipc", "IPC for peers within a slot"},
        {OMPI4 "no-nvml", "", "!btl_smcuda_use_cuda_ipc", "not known to be peers"},
        {OMPI4 "no-peers", "", "btl_smcuda_use_cuda_ipc=0", "| through host memory |"},
        {OMPI4 "no-peers crowded", "", "!btl_smcuda_use_cuda_ipc", "IPC for peers within a slot"},
        {OMPI4 "apart-shm; same-host apart-shm " OMPI4, "", "!btl_smcuda_use_cuda_ipc",
         "(by CUDA IPC within a slot, through host memory between slots)"},
        {OMPI4 "; same-host ompi4 cuda driver", "", "!btl_base_exclude", "IPC within a slot)"},
    };
    ASSERT_EXAMPLES(GPUDIRECT_AUTO, 0);
}

static void smcuda_of_open_mpi_5_needs_every_rank_of_a_host_to_open_a_gpu_early(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {NVIDIA " gpu", "", "!btl_base_exclude",
         "| through host memory, or by CUDA IPC within a slot if the program opens its GPU before"},
        {NVIDIA " gpu; cuda", "", "!btl_base_exclude", "before MPI_Init"},
        {NVIDIA " gpu; same-host cuda", "", "btl_base_exclude=smcuda", "| through host memory |"},
        {"cuda; same-host gpu " NVIDIA, "btl=^uct", "btl_base_exclude=smcuda",
         "node 0 on host0 has no GPU"},
    };
    ASSERT_EXAMPLES(GPUDIRECT_AUTO, 0);
}

static void a_choice_of_the_user_or_the_site_stands(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {FULL, "pml=ob1", "opal_cuda_support=1 !btl_smcuda_use_cuda_ipc", "as set by the user"},
        {FULL, "btl=self,smcuda", "!pml", "btl leaves out UCX"},
        {FULL, "UCX_TLS=rc,sm", "!pml", "UCX_TLS leaves out"},
        {FULL " ib", "UCX_TLS=rc,cuda", "pml=ucx", ""},
        {FULL, "UCX_TLS=rc,cuda", "!pml", "an adapter that the hosts lack"},
        {FULL, "UCX_TLS=sm,cuda", "pml=ucx", ""},
        {FULL ";" FULL, "UCX_TLS=sm,cuda", "!pml", "an adapter that the hosts lack"},
        {FULL ";" FULL, "UCX_NET_DEVICES=mlx5_0:1", "!pml", "an adapter that the hosts lack"},
        {FULL ";" FULL, "UCX_NET_DEVICES=eth0", "pml=ucx", ""},
        {FULL, "UCX_MODULES=^cuda", "!pml", "UCX_MODULES leaves out"},
        {FULL, "pml_ucx_tls=rc_mlx5", "!pml", "an adapter that the hosts lack"},
        {OMPI4, "btl_smcuda_use_cuda_ipc=off", "", "| through host memory |"},
        {FULL " ofi", "mtl=ofi FI_PROVIDER=efa", "!pml !opal_common_ucx_tls", "mtl leaves out UCX"},
        {FULL " ofi", "FI_PROVIDER=tcp", "!pml", "a provider of libfabric has been chosen"},
        {FULL " ofi", "FI_PROVIDER=^psm3", "pml=ucx", ""},
        {FULL " efa ofi;" FULL " efa ofi", "pml=ucx", "opal_common_ucx_devices=any !UCX_TLS",
         "GPU buffers through UCX"},
        {FULL " ib", "pml_ucx_tls=rc_mlx5", "pml=ucx !opal_common_ucx_tls", ""},
        {OMPI4, "btl_smcuda_use_cuda_ipc=0", "", "| through host memory |"},
        {FULL " ucx-file", "", "!pml !UCX_TLS", "UCX_TLS leaves out cuda_ipc"},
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
         "no RDMA port is active; host1 has no UCX with CUDA support;"},
        {"cuda driver", "", "", "no node was granted a GPU"},
        {FULL " apart-shm; same-host apart-shm " FULL, "", "", "each have their own /dev/shm"},
        {FULL " apart-pids; same-host apart-pids " FULL, "", "", "differ in user or PID namespace"},
        {FULL " hidden; same-host hidden " FULL, "", "", "cannot open each other's GPUs"},
        {FULL " islands", "", "", "GPUs GPU-a0 and GPU-a1 on host0 are not peers"},
        {FULL " no-nvml", "", "", "are not known to be peers"},
        {FULL " mig", "", "", "include a MIG instance"},
        {"gpu gpu no-mpi driver no-peers", "", "", "are not peers"},
        {FULL, "pml=ucx UCX_TLS=^cuda_ipc", "", "UCX_TLS leaves out the transport for IPC"},
        {FULL, "pml=ob1,ucx", "", "leave open which pml"},
        {FULL, "UCX_RNDV_THRESH=inf", "", "copy large messages"},
        {FULL, "UCX_RNDV_SCHEME=am", "", "copy large messages"},
        {FULL, "pml=ob1", "", "only if the program opens its GPU before MPI_Init"},
        {FULL " ib;" FULL " ib", "UCX_IB_GPU_DIRECT_RDMA=no", "", "UCX_IB_GPU_DIRECT_RDMA is off"},
        {FULL " ib;" FULL " ib", "pml=ob1", "", "pml leaves out UCX"},
        {FULL, "opal_cuda_support=false", "", "opal_cuda_support is off"},
        {FULL "; same-host cuda conda driver", "", "", "some host has no UCX"},
        {"gpu no-mpi driver; gpu no-mpi driver ib", "", "", "node 0 (host0) no RDMA port"},
        {FULL " ib;" FULL " ib low-memlock", "", "",
         "node 1 (host1) locked memory (ulimit -l) is limited to 8 MiB"},
        {FULL " ompi4 idle-rdma;" FULL " ompi4 idle-rdma", "", "",
         "UCX is not forced on adapters other than"},
        {AMD " ucx-rocm idle-rdma;" AMD " ucx-rocm idle-rdma", "", "", "UCX is kept off adapters"},
        {NVIDIA " gpu ib", "pml=ucx", "", "no UCX with CUDA support"},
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
        {NVIDIA " slingshot;" NVIDIA " slingshot", "", "pml=^ucx", "GPU buffers through libfabric"},
        {OMPI4, "", "", "by CUDA IPC"},
        {FULL "; same-host " FULL, "", "", "by CUDA IPC within a host"},
    };
    ASSERT_EXAMPLES(GPUDIRECT_REQUIRE, 0);
}

static void off_keeps_device_pointers_working_through_host_memory(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {FULL " ib", "",
         "opal_cuda_support=1 pml=ucx btl_smcuda_use_cuda_ipc=0 UCX_TLS=^cuda_ipc "
         "UCX_IB_GPU_DIRECT_RDMA=no NCCL_P2P_DISABLE=1",
         "--gpudirect off"},
        {FULL, "NCCL_P2P_DISABLE=0 UCX_TLS=all", "!pml",
         "| through host memory (--gpudirect off) |"},
        {FULL, "pml=ucx", "opal_common_ucx_tls=any UCX_TLS=^cuda_ipc", "!warning"},
        {FULL, "pml=ucx UCX_TLS=all", "", "warning: --gpudirect off leaves CUDA IPC on"},
        {FULL " nccl-file", "", "!NCCL_P2P_DISABLE NCCL_NET_GDR_LEVEL=LOC", ""},
        {NVIDIA " ib", "", "pml=^ucx,cm osc=^ucx", "through host memory (--gpudirect off)"},
        {"gpu mpich mpich-cuda", "", "MPIR_CVAR_CH4_IPC_MAP_REPEAT_ADDR=0", "not by its own IPC |"},
        {NVIDIA " efa", "", "", "| through libfabric | through libfabric |"},
        {NVIDIA " efa", "", "", "does not reach libfabric"},
    };
    ASSERT_EXAMPLES(GPUDIRECT_OFF, 0);
}

static void only_fabrics_that_no_host_has_are_skipped(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"ucx new-ucx", "",
         "mtl=^psm,psm2,ofi btl=^ofi,openib pml=^ucx osc=^ucx UCX_MEM_BISTRO_GRACE_DURATION=5ms",
         ""},
        {"ucx debian", "", "mtl=^ofi,psm,psm2 !btl !pml !osc !UCX_MEM_BISTRO_GRACE_DURATION", ""},
        {"ucx; ucx ib-down", "", "mtl=^psm,psm2 !btl !pml !osc", ""},
        {"ucx; ucx omni-path", "", "!mtl !btl !pml", ""},
        {"ucx; ucx slingshot", "", "mtl=^psm,psm2 !btl", ""},
        {"ucx debian; ucx", "", "!mtl !btl !pml", ""},
        {"ucx", "pml=cm", "btl=^openib !osc", ""},
        {"ucx", "mtl_ofi_provider_include=tcp pml_ucx_tls=any", "mtl=^psm,psm2 btl=^openib !pml",
         ""},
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
         "| through UCX | - |"},
        {"site-lists; same-host site-lists apart-memory", "", "btl=self,tcp", ""},
        {"mpich apart-shm; same-host mpich apart-shm", "", "!MPIR_CVAR_NOLOCAL", "separate hosts"},
        {"mpich ucx; same-host mpich ucx apart-pids", "",
         "MPIR_CVAR_CH4_CMA_ENABLE=0 UCX_TLS=^posix,sysv,cma,knem,xpmem", "!separate hosts"},
        {"gpu mpich; same-host mpich apart-memory", "", "MPIR_CVAR_NOLOCAL=1 NCCL_SHM_DISABLE=1",
         "!shared memory"},
    };
    ASSERT_EXAMPLES(GPUDIRECT_AUTO, 0);
}

/* The first columns of a report, between hosts: the network, host buffers, GPU buffers. */
#define BY_UCX(network, carrier)                                                                   \
    "| " network " | through UCX (shared memory within a host, " carrier " between hosts) | "
#define BY_OB1(network, carrier)                                                                   \
    "| " network " | through Open MPI's ob1 (shared memory within a host, " carrier                \
    " between hosts) | "
#define BY_OFI(network) "| " network " | through libfabric (RDMA between hosts) | "
#define BY_PSM2 "| Omni-Path | through PSM2 (RDMA between hosts) | "
#define IDLE_PORT "eth0; MPI leaves the RDMA ports unused"
#define FORCED "pml=ucx opal_common_ucx_devices=any"
#define LEFT_ALONE "!pml !opal_common_ucx_devices"
#define MAYBE_RDMA "through UCX (its own choice between hosts) |"
#define STAGED "through host memory |"

/* A kind of host, and the settings and report of a job on two of them: without GPUs; then with GPUs
 * and a UCX that has no GPU support; with NVIDIA's and one that has; with AMD's and one that has.
 */
static const struct site {
    const char *hardware;
    const char *outcomes[4][2];
} SITES[] = {
    {"ib",
     {{LEFT_ALONE, BY_UCX("InfiniBand", "RDMA") "- |"},
      {"pml=^ucx,cm osc=^ucx", BY_OB1("eth0, or the InfiniBand ports", "its own choice") STAGED},
      {FORCED " !UCX_TLS", BY_UCX("InfiniBand", "RDMA") MAYBE_RDMA},
      {FORCED " !UCX_TLS", BY_UCX("InfiniBand", "RDMA") "through UCX |"}}},
    {"roce",
     {{LEFT_ALONE, BY_UCX("RoCE", "RDMA") "- |"},
      {"pml=^ucx,cm osc=^ucx", BY_OB1("eth0, or the RoCE ports", "its own choice") STAGED},
      {FORCED " !UCX_TLS", BY_UCX("RoCE", "RDMA") MAYBE_RDMA},
      {FORCED " !UCX_TLS", BY_UCX("RoCE", "RDMA") "through UCX |"}}},
    {"efa",
     {{LEFT_ALONE, BY_OFI("EFA") "- |"},
      {LEFT_ALONE, BY_OFI("EFA") "through libfabric |"},
      {LEFT_ALONE, BY_OFI("EFA") "through libfabric |"},
      {LEFT_ALONE, BY_OFI("EFA") "through libfabric |"}}},
    {"omni-path",
     {{LEFT_ALONE, BY_PSM2 "- |"},
      {LEFT_ALONE, BY_PSM2 "through PSM2"},
      {LEFT_ALONE, BY_PSM2 "through PSM2"},
      {LEFT_ALONE, BY_PSM2 "through PSM2"}}},
    {"slingshot",
     {{"pml=^ucx", BY_OFI("Slingshot") "- |"},
      {"pml=^ucx", BY_OFI("Slingshot") "through libfabric |"},
      {"pml=^ucx", BY_OFI("Slingshot") "through libfabric |"},
      {"pml=^ucx", BY_OFI("Slingshot") "through libfabric |"}}},
    {"slingshot roce",
     {{"pml=^ucx", BY_OFI("Slingshot") "- |"},
      {"pml=^ucx", BY_OFI("Slingshot") "through libfabric |"},
      {"pml=^ucx", BY_OFI("Slingshot") "through libfabric |"},
      {"pml=^ucx", BY_OFI("Slingshot") "through libfabric |"}}},
    {"idle-rdma",
     {{LEFT_ALONE, "| eth0, or the RDMA ports | through the MPI's own choice | - |"},
      {"pml=^cm", BY_OB1(IDLE_PORT, "TCP") STAGED},
      {FORCED " UCX_TLS=^ib", BY_UCX(IDLE_PORT, "TCP") STAGED},
      {FORCED " UCX_TLS=^ib", BY_UCX(IDLE_PORT, "TCP") "through UCX |"}}},
    {"bridge",
     {{"pml=^ucx", BY_OB1("br0", "TCP") "- |"},
      {"pml=^ucx", BY_OB1("br0", "TCP") STAGED},
      {FORCED, BY_UCX("br0", "TCP") STAGED},
      {FORCED, BY_UCX("br0", "TCP") "through UCX |"}}},
    {"",
     {{"pml=^ucx", BY_OB1("eth0", "TCP") "- |"},
      {"pml=^ucx", BY_OB1("eth0", "TCP") STAGED},
      {FORCED, BY_UCX("eth0", "TCP") STAGED},
      {FORCED, BY_UCX("eth0", "TCP") "through UCX |"}}},
};

static void each_kind_of_site_gets_its_own_transport_and_a_report_of_it(void **state)
{
    (void)state;
    static const struct {
        const char *traits;
        size_t outcome;
    } jobs[] = {
        {PLAIN, 0}, {NVIDIA, 1}, {AMD, 1}, {NVIDIA " ucx-cuda", 2}, {AMD " ucx-rocm", 3},
    };
    for (const struct site *site = SITES; site < SITES + LENGTH(SITES); site++) {
        for (size_t i = 0; i < LENGTH(jobs); i++) {
            const char *const *outcome = site->outcomes[jobs[i].outcome];
            AUTO_FREE char *host = xformat("%s %s", jobs[i].traits, site->hardware);
            AUTO_FREE char *hosts = xformat("%s;%s", host, host);
            assert_example(&(struct example){hosts, "", outcome[0], outcome[1]}, GPUDIRECT_AUTO, 0);
        }
    }
}

static void a_network_that_cannot_be_used_is_reported_with_the_reason(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"ucx debian ib; ucx debian ib", "", "!pml",
         BY_OB1("eth0; MPI leaves the InfiniBand ports unused",
                "TCP") "- | the MPI's settings leave out UCX"},
        {"ib; ib", "", "!pml", "this MPI has no UCX, which InfiniBand needs"},
        {"ofi debian efa; ofi debian efa", "", "!pml", "settings leave out libfabric"},
        {"ucx ib; ucx", "", "pml=^ucx", "the hosts have no kind of RDMA port in common"},
        {"ofi efa; ofi", "", "pml=^cm", BY_OB1("eth0", "TCP")},
        {"ucx; ucx", "btl_tcp_if_include=ib0", "",
         "| the interfaces that the user or the site has set |"},
        {"ucx ib; ucx ib", "UCX_TLS=tcp", "", "| through the MPI's own choice |"},
        {"mpich ucx ib; mpich ucx ib", "", "", "| InfiniBand | through MPICH over UCX ("},
        {"mpich mpich-ofi; mpich mpich-ofi", "", "",
         "over libfabric (shared memory within a host, TCP"},
        {"mpich ucx; same-host mpich ucx apart-pids", "", "", "| through MPICH over UCX |"},
        {"no-mpi; no-mpi", "", "", "| eth0 | - | - | - |"},
    };
    ASSERT_EXAMPLES(GPUDIRECT_AUTO, 0);
}

static void a_ucx_without_gpu_support_never_gets_a_device_pointer(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {NVIDIA " gpu ib", "", "pml=^ucx,cm osc=^ucx", "| through host memory, or by CUDA IPC"},
        {NVIDIA " ib", "", "", "!warning"},
        {NVIDIA " ib;" NVIDIA " ib", "", "", "warning: host0 has no UCX with CUDA support"},
        {NVIDIA " ucx-cuda ib", "UCX_TLS=rc,sm", "pml=^cm", "| cannot be passed to this MPI |"},
        {NVIDIA " ucx-cuda ib", "btl=self,smcuda", "", "which only ob1 uses"},
        {NVIDIA " ib", "pml=ucx", "", "| cannot be passed to this MPI |"},
        {NVIDIA " ucx-cuda ib", "btl=self,smcuda", "!pml", "| through UCX |"},
        {NVIDIA ";same-host apart-pids " NVIDIA, "", "pml=^ucx", STAGED},
    };
    ASSERT_EXAMPLES(GPUDIRECT_AUTO, 0);
}

static void open_mpi_4_takes_rocm_buffers_only_through_ucx(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"ompi4 amd-gpu kfd ucx ucx-rocm debian", "", "pml=ucx", "| through UCX |"},
        {"ompi4 amd-gpu kfd ucx ucx-rocm", "pml=ob1", "", "| cannot be passed to this MPI |"},
        {"ompi4 amd-gpu kfd ucx", "", "pml=^ucx", "this MPI has no ROCm support"},
        {"amd-gpu kfd ucx ucx-rocm", "", "pml=^ucx", "| cannot be passed to this MPI |"},
    };
    ASSERT_EXAMPLES(GPUDIRECT_AUTO, 0);
    assert_example(&examples[0], GPUDIRECT_REQUIRE, 0);
}

#define TWO_SLOTS(traits) "gpu no-mpi driver " traits "; same-host gpu no-mpi driver " traits

static void nccl_is_kept_from_ipc_only_where_it_would_try_and_fail(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {TWO_SLOTS(""), "", "!NCCL_P2P_DISABLE", "!note"},
        {TWO_SLOTS("no-peers"), "", "!NCCL_P2P_DISABLE", "are not peers"},
        {TWO_SLOTS("hidden"), "", "NCCL_P2P_DISABLE=1", "which cannot open each other's GPUs"},
        {TWO_SLOTS("apart-pids"), "", "NCCL_P2P_DISABLE=1", "PID namespace"},
        {TWO_SLOTS("hidden apart-shm"), "", "!NCCL_P2P_DISABLE", "each have their own /dev/shm"},
    };
    ASSERT_EXAMPLES(GPUDIRECT_AUTO, 0);
}

#define COMPLAINT(pid) "[host:" #pid "] Failed to register remote memory, rc=-1\n"

static void only_the_first_complaint_about_ipc_is_kept(void **state)
{
    (void)state;
    AUTO_STRBUF struct strbuf output = {0};
    bool has_complained = false;
    strbuf_adds(&output, "[a]\n" COMPLAINT(1) COMPLAINT(2) "b\n50% " COMPLAINT(3) "[host:4] Fai");
    mpi_drop_repeated_complaints(&output, &has_complained);
    assert_string_equal(output.data, "[a]\n" COMPLAINT(1) "b\n50% [host:4] Fai");
    strbuf_release(&output);
    strbuf_adds(&output, COMPLAINT(5) "[c\n] Failed to register remote memory, rc=-1\n");
    mpi_drop_repeated_complaints(&output, &has_complained);
    assert_string_equal(output.data, "[c\n] Failed to register remote memory, rc=-1\n");
    assert_int_equal(output.length, strlen(output.data));
}

static void only_a_fresh_line_of_ucx_counts_as_a_stuck_transfer(void **state)
{
    (void)state;
    for (long age = 0; age <= 3600; age += 3600) {
        AUTO_STRBUF struct strbuf output = {0};
        struct error error = {0};
        strbuf_addf(&output,
                    "a\n[%ld.160774] [ep1:282  :0]  proto_reconfig.c:104  UCX  ERROR cannot find "
                    "remote protocol for: ucp_context_0\n",
                    time(NULL) - age);
        assert_int_equal(mpi_notice_stuck_transfer(&output, 3, &error), age ? 0 : -1);
    }
}

static void little_locked_memory_is_a_warning_only_where_an_adapter_may_be_opened(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"ucx ib; ucx ib low-memlock; ucx ib low-memlock", "", "",
         "warning: on node 1 (host1) and 1 more, locked memory (ulimit -l) is limited to 8 MiB"},
        {"ucx ib low-memlock", "", "", "warning: on node 0 (host0), locked memory"},
        {"ofi idle-rdma low-memlock", "pml=cm", "", "warning: on node 0 (host0), locked memory"},
        {"ofi idle-rdma low-memlock", "", "", "!warning"},
        {"gpu no-mpi ib; gpu no-mpi ib low-memlock", "", "", "warning: on node 1"},
        {"ucx debian ib low-memlock; ucx debian ib", "", "",
         "note: on node 0 (host0), locked memory"},
        {"ucx ib; ucx ib", "", "", "!locked"},
        {"ucx ib-down low-memlock", "", "", "!locked"},
    };
    ASSERT_EXAMPLES(GPUDIRECT_AUTO, 0);
}

static void bridges_are_listed_with_whether_ucx_can_be_told_to_use_them(void **state)
{
    (void)state;
    struct node nodes[2] = {0};
    describe(&nodes[0], 0, &(int){0}, "bridge ucx new-ucx");
    describe(&nodes[1], 0, &(int){0}, "bridge ucx");
    assert_words(&nodes[0].fabric.bridges, "br0");
    assert_true(nodes[0].fabric.features & FABRIC_UCX_BRIDGE);
    assert_false(nodes[1].fabric.features & FABRIC_UCX_BRIDGE);
    release(&nodes[0]);
    release(&nodes[1]);
}

int main(int argc, char **argv)
{
    if (argc > 1 && text_equal(argv[1], ROLE_LOAD_TRIAL))
        load_trial_main(argv + 2);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_active_ports_are_listed_with_their_pci_address),
        cmocka_unit_test(cuda_is_switched_on_only_for_gpus_and_a_build_that_has_it),
        cmocka_unit_test(ucx_is_preferred_where_every_host_can_use_it_for_gpus),
        cmocka_unit_test(smcuda_keeps_ipc_wherever_some_pair_can_use_it),
        cmocka_unit_test(smcuda_of_open_mpi_5_needs_every_rank_of_a_host_to_open_a_gpu_early),
        cmocka_unit_test(only_the_first_complaint_about_ipc_is_kept),
        cmocka_unit_test(only_a_fresh_line_of_ucx_counts_as_a_stuck_transfer),
        cmocka_unit_test(a_choice_of_the_user_or_the_site_stands),
        cmocka_unit_test(require_names_each_node_and_all_that_it_lacks),
        cmocka_unit_test(require_accepts_what_cannot_be_known_without_trying),
        cmocka_unit_test(off_keeps_device_pointers_working_through_host_memory),
        cmocka_unit_test(only_fabrics_that_no_host_has_are_skipped),
        cmocka_unit_test(slots_share_only_what_they_can),
        cmocka_unit_test(each_kind_of_site_gets_its_own_transport_and_a_report_of_it),
        cmocka_unit_test(a_network_that_cannot_be_used_is_reported_with_the_reason),
        cmocka_unit_test(a_ucx_without_gpu_support_never_gets_a_device_pointer),
        cmocka_unit_test(open_mpi_4_takes_rocm_buffers_only_through_ucx),
        cmocka_unit_test(nccl_is_kept_from_ipc_only_where_it_would_try_and_fail),
        cmocka_unit_test(little_locked_memory_is_a_warning_only_where_an_adapter_may_be_opened),
        cmocka_unit_test(bridges_are_listed_with_whether_ucx_can_be_told_to_use_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
