/* GPU ids, from the form in which they are granted to a rank's variables, over made-up trees. */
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
#include "gpu/gpu.h"
#include "mpi/gpu_variables.h"
#include "test/support/assert_text.h"
#include "test/support/made_up_tree.h"

#define TAIL "-0000-1111-2222-333333333333"
#define GPU_A "GPU-5e6f7a8b" TAIL
#define GPU_B "GPU-5e6f7a8c" TAIL
#define GPU_C "GPU-1a2b3c4d" TAIL
#define AUTO_GPUS __attribute__((cleanup(gpu_list_release)))

/* The minors are not in PCI order, as on many real boards. */
static void put_three_gpus(const char *model_of_b, bool a_is_hidden)
{
    tree_put_nvidia("0000:06:00.0", GPU_A, 2, "H200", a_is_hidden);
    tree_put_nvidia("0000:3b:00.0", GPU_B, 0, model_of_b, false);
    tree_put_nvidia("0001:af:00.0", GPU_C, 1, "H200", false);
}

static void put_two_amd_gpus(void)
{
    tree_put("sys/class/kfd/kfd/topology/nodes/0/properties", "simd_count 0\n");
    tree_put("sys/class/kfd/kfd/topology/nodes/1/properties",
             "simd_count 440\nlocation_id 53504\ndomain 0\ndrm_render_minor 128\nunique_id 255\n");
    tree_put("sys/class/kfd/kfd/topology/nodes/2/properties",
             "simd_count 440\nlocation_id 49408\ndomain 0\ndrm_render_minor 129\n");
    tree_put("dev/dri/renderD128", "");
    tree_put("dev/dri/renderD129", "");
}

static void assert_list(const struct gpu_list *list, const char *expected)
{
    AUTO_STRVEC struct strvec words = {0};
    for (size_t i = 0; i < list->count; i++)
        strvec_pushf(&words, "%s@%s", list->items[i].id,
                     list->items[i].pci ? list->items[i].pci : "?");
    assert_words(&words, expected);
}

/* Also sees that there is a note if, and only if, a device was not found. */
static struct gpu_list discover(const char *ids, const char *variables)
{
    struct gpu_list list = {0};
    struct error error = {0};
    AUTO_STRVEC struct strvec env = {0};
    AUTO_STRVEC struct strvec notes = {0};
    strvec_split(&env, variables, " ");
    assert_int_equal(gpu_list_discover(&list, ids, &env, tree_root(), &error), 0);
    gpu_list_locate(&list, &env, tree_root(), &notes);
    bool lost = false;
    for (size_t i = 0; i < list.count; i++)
        lost |= !list.items[i].pci;
    assert_int_equal(notes.count, lost);
    return list;
}

static void assert_discovers(const char *ids, const char *variables, const char *expected)
{
    AUTO_GPUS struct gpu_list list = discover(ids, variables);
    assert_list(&list, expected);
}

/* Shows all of the list to a process that has `before`. */
static void assert_exports(const struct gpu_list *list, const char *before, const char *after)
{
    AUTO_STRVEC struct strvec env = {0};
    strvec_split(&env, before, " ");
    gpu_list_export(list, (const int[]){0, 1, 2}, list->count, &env);
    assert_words(&env, after);
}

static void every_form_of_id_leads_to_its_device(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"GPU-1a2b3c4d,GPU-5e6f7a8b", "GPU-1a2b3c4d@0001:af:00.0 GPU-5e6f7a8b@0000:06:00.0"},
        {GPU_B, GPU_B "@0000:3b:00.0"},
        {"GPU-1A2B3C4D", "GPU-1A2B3C4D@0001:af:00.0"},
        {"CUDA1,2", "1@0000:3b:00.0 2@0001:af:00.0"},
        {"MIG-" GPU_C "/1/0", "MIG-" GPU_C "/1/0@0001:af:00.0"},
        {"3B:00.0,00000001:AF:00.0", GPU_B "@0000:3b:00.0 " GPU_C "@0001:af:00.0"},
        {"0,0", "0@0000:06:00.0 0@0000:06:00.0"},
    };
    put_three_gpus("H200", false);
    tree_put("sys/bus/pci/devices/0000:3b:00.0", "");
    tree_put("sys/bus/pci/devices/0001:af:00.0", "");
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_discovers(cases[i][0], "", cases[i][1]);
}

static void a_device_that_cannot_be_found_is_kept_and_never_guessed(void **state)
{
    (void)state;
    put_three_gpus("H200", false);
    assert_discovers("GPU-5e6f7a8,GPU-ffffffff,3,OCL0,MIG-1a2b3c4d" TAIL, "",
                     "GPU-5e6f7a8@? GPU-ffffffff@? 3@? 0@? MIG-1a2b3c4d" TAIL "@?");
}

static void without_ids_the_environment_or_the_driver_decides(void **state)
{
    (void)state;
    assert_discovers(NULL, "", "");
    put_three_gpus("H200", true);
    assert_discovers(NULL, "", GPU_B "@0000:3b:00.0 " GPU_C "@0001:af:00.0");
    assert_discovers(NULL, "CUDA_VISIBLE_DEVICES=1,-1,0", "1@0001:af:00.0");
    assert_discovers(NULL, "CUDA_VISIBLE_DEVICES=", "");
    assert_discovers(NULL, "CUDA_VISIBLE_DEVICES=10000", "");
}

static void indices_of_unlike_gpus_follow_the_bus_only_if_cuda_is_told_so(void **state)
{
    (void)state;
    put_three_gpus("T4", false);
    assert_discovers("1", "", "1@?");
    assert_discovers("1", "CUDA_DEVICE_ORDER=PCI_BUS_ID", "1@0000:3b:00.0");
}

static void a_wrong_pci_address_is_a_wrong_call(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"0000:3b:00", "is no PCI address"},
                                           {"0000:3b:00.0", "has no PCI device 0000:3b:00.0"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_GPUS struct gpu_list list = {0};
        struct error error = {0};
        gpu_list_discover(&list, cases[i][0], &(struct strvec){0}, tree_root(), &error);
        assert_int_equal(error.status, STATUS_USAGE);
        assert_contains(error.text, cases[i][1]);
    }
}

static void an_index_counts_only_the_devices_that_are_not_hidden(void **state)
{
    (void)state;
    struct error error = {0};
    put_three_gpus("T4", true);
    AUTO_GPUS struct gpu_list list = discover("GPU-1a2b3c4d", "");
    assert_int_equal(gpu_list_rename(&list, GPU_IDS_INDEX, &error), 0);
    assert_exports(&list, "NVIDIA_VISIBLE_DEVICES=all",
                   "NVIDIA_VISIBLE_DEVICES=" GPU_C
                   " CUDA_VISIBLE_DEVICES=1 CUDA_DEVICE_ORDER=PCI_BUS_ID");
    assert_int_equal(gpu_list_rename(&list, GPU_IDS_UUID, &error), 0);
    assert_list(&list, GPU_C "@0001:af:00.0");
}

/* One device as a machine ad gives it, located. */
static struct gpu_list grant(const char *id, const char *pci, const char *uuid)
{
    struct gpu_list list = {0};
    AUTO_STRVEC struct strvec notes = {0};
    gpu_list_add(&list, id, pci, uuid);
    gpu_list_locate(&list, &(struct strvec){0}, tree_root(), &notes);
    return list;
}

static void htcondors_index_is_not_passed_on_where_other_devices_are_hidden(void **state)
{
    (void)state;
    struct error error = {0};
    put_three_gpus("H200", true);
    AUTO_GPUS struct gpu_list by_default = grant("CUDA1", "0000:3B:00.0", NULL);
    gpu_list_spell_out(&by_default);
    assert_exports(&by_default, "", "CUDA_VISIBLE_DEVICES=" GPU_B);
    AUTO_GPUS struct gpu_list by_index = grant("CUDA1", "0000:3B:00.0", NULL);
    assert_int_equal(gpu_list_rename(&by_index, GPU_IDS_INDEX, &error), 0);
    assert_exports(&by_index, "", "CUDA_VISIBLE_DEVICES=0 CUDA_DEVICE_ORDER=PCI_BUS_ID");
}

static void assert_rename_refused(const char *id, enum gpu_naming naming, const char *message)
{
    struct error error = {0};
    AUTO_GPUS struct gpu_list list = discover(id, "");
    assert_int_equal(gpu_list_rename(&list, naming, &error), -1);
    assert_contains(error.text, message);
}

static void a_name_that_could_be_another_devices_is_refused(void **state)
{
    (void)state;
    assert_rename_refused(GPU_A, GPU_IDS_INDEX, "does not say which index");
    assert_rename_refused("0", GPU_IDS_UUID, "a UUID for GPU 0");
    put_three_gpus("H200", true);
    assert_rename_refused(GPU_A, GPU_IDS_INDEX, "does not say which index");
    assert_rename_refused("MIG-" GPU_C "/1/0", GPU_IDS_INDEX, "MIG instance");
    tree_put("proc/driver/nvidia/capabilities/gpu0/mig/gi1/access", "");
    assert_rename_refused(GPU_C, GPU_IDS_INDEX, "does not say which index");
}

static void device_variables_agree_and_name_no_device_twice(void **state)
{
    (void)state;
    AUTO_GPUS struct gpu_list none = {0};
    AUTO_GPUS struct gpu_list twice = discover("GPU-aa,GPU-bb,GPU-aa", "");
    AUTO_GPUS struct gpu_list opencl = discover("OCL1", "");
    assert_exports(&none, "CUDA_VISIBLE_DEVICES=10000", "CUDA_VISIBLE_DEVICES=10000");
    assert_exports(&twice, "GPU_DEVICE_ORDINAL=x HIP_VISIBLE_DEVICES=x",
                   "GPU_DEVICE_ORDINAL=GPU-aa,GPU-bb CUDA_VISIBLE_DEVICES=GPU-aa,GPU-bb");
    assert_exports(&opencl, "", "CUDA_VISIBLE_DEVICES=1 GPU_DEVICE_ORDINAL=1");
}

static void amd_devices_get_rocms_variable_and_its_own_names(void **state)
{
    (void)state;
    put_two_amd_gpus();
    assert_discovers(NULL, "", "GPU-00000000000000ff@0000:d1:00.0 1@0000:c1:00.0");
    assert_discovers(NULL, "ROCR_VISIBLE_DEVICES=1,0 HIP_VISIBLE_DEVICES=1", "0@0000:d1:00.0");
    assert_discovers("GPU1", "", "1@0000:c1:00.0");

    AUTO_GPUS struct gpu_list granted = {0};
    gpu_list_add(&granted, "GPU-b0ff74a0", "0000:D1:00.0", "b0ff74a0" TAIL);
    gpu_list_locate(&granted, &(struct strvec){0}, tree_root(), NULL);
    assert_exports(&granted, "CUDA_VISIBLE_DEVICES=GPU-b0ff74a0 GPU_DEVICE_ORDINAL=GPU-b0ff74a0",
                   "ROCR_VISIBLE_DEVICES=GPU-00000000000000ff");
}

/* The kernel's node `node`, counted from 1, which can be opened. */
static void put_amd_node(int node, int location, unsigned long long unique_id)
{
    AUTO_FREE char *path = xformat("sys/class/kfd/kfd/topology/nodes/%d/properties", node);
    AUTO_FREE char *device = xformat("dev/dri/renderD%d", 127 + node);
    AUTO_FREE char *text =
        xformat("simd_count 152\nlocation_id %d\ndomain 0\ndrm_render_minor %d\nunique_id %llu\n",
                location, 127 + node, unique_id);
    tree_put("sys/class/kfd/kfd/topology/nodes/0/properties", "simd_count 0\n");
    tree_put(path, text);
    tree_put(device, "");
}

static void assert_granted(const char *id, const char *pci, const char *uuid,
                           enum gpu_naming naming, const char *expected)
{
    struct error error = {0};
    AUTO_GPUS struct gpu_list list = grant(id, pci, uuid);
    assert_int_equal(gpu_list_rename(&list, naming, &error), 0);
    assert_list(&list, expected);
}

static void a_uuid_that_spells_rocms_id_in_ascii_leads_to_that_amd_device(void **state)
{
    (void)state;
    static const char uuid[] = "31323361-6263-3435-3637-383964656630"; /* "123abc456789def0" */
    put_amd_node(1, 0xd100, 0x9999999999999999);
    put_amd_node(2, 0xc100, 0x123abc456789def0);
    AUTO_GPUS struct gpu_list list = grant("GPU-31323361", NULL, uuid);
    gpu_list_spell_out(&list);
    assert_list(&list, "GPU-123abc456789def0@0000:c1:00.0");
    assert_exports(&list, "CUDA_VISIBLE_DEVICES=GPU-31323361",
                   "ROCR_VISIBLE_DEVICES=GPU-123abc456789def0");
    assert_granted("GPU-31323361", NULL, NULL, GPU_IDS_INDEX, "1@0000:c1:00.0");
    assert_granted("GPU1", NULL, uuid, GPU_IDS_AS_GRANTED, "1@0000:c1:00.0");
    assert_granted("GPU-31323362", NULL, NULL, GPU_IDS_AS_GRANTED, "GPU-31323362@?");
}

static void partitions_of_an_amd_device_share_its_address_but_never_a_uuid(void **state)
{
    (void)state;
    struct error error = {0};
    put_amd_node(1, 0x0200, 0xaa11223344556677);
    put_amd_node(2, 0x0201, 0xbb11223344556677);
    put_amd_node(3, 0x0202, 0xaa11223344556677);
    put_amd_node(4, 0x0301, 0xcc11223344556677);
    tree_put("sys/bus/pci/devices/0000:03:00.1/drm", "");
    assert_discovers(NULL, "",
                     "GPU-aa11223344556677@0000:02:00.0 GPU-bb11223344556677@0000:02:00.0 "
                     "2@0000:02:00.0 GPU-cc11223344556677@0000:03:00.1");
    assert_granted("GPU1", "0000:02:00.0", NULL, GPU_IDS_UUID, "GPU-bb11223344556677@0000:02:00.0");
    assert_granted("GPU1", "0000:02:00.0", NULL, GPU_IDS_INDEX, "1@0000:02:00.0");
    assert_granted("GPU-bbff74a0", "0000:02:00.0", "bbff74a0-0000-1000-8011-223344556677",
                   GPU_IDS_AS_GRANTED, "GPU-bb11223344556677@0000:02:00.0");
    AUTO_GPUS struct gpu_list nameless = grant("GPU2", "0000:02:00.0", NULL);
    assert_int_equal(gpu_list_rename(&nameless, GPU_IDS_UUID, &error), -1);
    assert_contains(error.text, "a UUID for GPU 2");
}

static void
mpich_gets_a_note_where_its_ipc_protocol_depends_on_ids_that_it_cannot_read(void **state)
{
    (void)state;
    static const struct {
        enum mpi_kind mpi;
        const char *ids;
        const char *protocol;
        size_t notes;
    } cases[] = {
        {MPI_KIND_MPICH, GPU_A "," GPU_B, "write", 1},
        {MPI_KIND_MPICH, GPU_A "," GPU_B, "auto", 1},
        {MPI_KIND_MPICH, GPU_A "," GPU_B, "read", 0},
        {MPI_KIND_MPICH, GPU_A "," GPU_B, "", 0},
        {MPI_KIND_MPICH, "0,1", "write", 0},
        {MPI_KIND_MPICH, GPU_A, "write", 0},
        {MPI_KIND_OPENMPI, GPU_A "," GPU_B, "write", 0},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_GPUS struct gpu_list list = discover(cases[i].ids, "");
        AUTO_STRVEC struct strvec env = {0};
        AUTO_STRVEC struct strvec notes = {0};
        env_set(&env, "MPIR_CVAR_CH4_IPC_GPU_READ_WRITE_PROTOCOL", cases[i].protocol);
        mpi_note_gpu_ids(cases[i].mpi, &list, &env, &notes);
        assert_int_equal(notes.count, cases[i].notes);
        if (notes.count > 0)
            assert_contains(notes.items[0], "use --gpu-ids index");
    }
}

static void a_list_survives_the_wire(void **state)
{
    (void)state;
    put_two_amd_gpus();
    AUTO_GPUS struct gpu_list list = discover("1,7", "");
    AUTO_GPUS struct gpu_list copy = {0};
    AUTO_WIRE struct wire out = {0};
    gpu_list_wire(&out, &list);
    struct wire in = wire_reader(out.written.data, out.written.length);
    gpu_list_wire(&in, &copy);
    assert_true(wire_done(&in));
    assert_list(&copy, "1@0000:c1:00.0 7@?");
    assert_exports(&copy, "", "ROCR_VISIBLE_DEVICES=1,7");
}

static void captured_machines_give_their_gpus_in_the_runtimes_order(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"h200x4-epyc-nps4-ib", "GPU-f62c37c9,1", "GPU-f62c37c9@0000:96:00.0 1@0000:16:00.0"},
        {"h200x4-epyc-nps4-ib-pcionly", NULL,
         "0@0000:06:00.0 1@0000:16:00.0 2@0000:96:00.0 3@0000:e6:00.0"},
        {"v100x4-power9-gpumem", "0035:03:00.0", "2@0035:03:00.0"},
        {"mi250x-tioga-nps4", "0,4", "0@0000:c1:00.0 4@0000:d1:00.0"},
        {"hybrid-raptorlake", NULL, ""},
    };
    const char *folder = getenv("TOPOLOGIES") ? getenv("TOPOLOGIES") : "test/topologies/captures";
    if (!file_exists("%s", folder))
        skip();
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *path = xformat("%s/%s.xml", folder, cases[i][0]);
        AUTO_GPUS struct gpu_list list = {0};
        struct error error = {0};
        assert_int_equal(gpu_list_from_xml(&list, cases[i][1], path, &error), 0);
        assert_list(&list, cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TREE_TEST(every_form_of_id_leads_to_its_device),
        TREE_TEST(a_device_that_cannot_be_found_is_kept_and_never_guessed),
        TREE_TEST(without_ids_the_environment_or_the_driver_decides),
        TREE_TEST(indices_of_unlike_gpus_follow_the_bus_only_if_cuda_is_told_so),
        TREE_TEST(a_wrong_pci_address_is_a_wrong_call),
        TREE_TEST(an_index_counts_only_the_devices_that_are_not_hidden),
        TREE_TEST(htcondors_index_is_not_passed_on_where_other_devices_are_hidden),
        TREE_TEST(a_name_that_could_be_another_devices_is_refused),
        TREE_TEST(device_variables_agree_and_name_no_device_twice),
        TREE_TEST(amd_devices_get_rocms_variable_and_its_own_names),
        TREE_TEST(a_uuid_that_spells_rocms_id_in_ascii_leads_to_that_amd_device),
        TREE_TEST(partitions_of_an_amd_device_share_its_address_but_never_a_uuid),
        TREE_TEST(mpich_gets_a_note_where_its_ipc_protocol_depends_on_ids_that_it_cannot_read),
        TREE_TEST(a_list_survives_the_wire),
        cmocka_unit_test(captured_machines_give_their_gpus_in_the_runtimes_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
