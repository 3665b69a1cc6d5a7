/* What a node learns of its slot from the two ads and the environment. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/env.h"
#include "condor/slot.h"
#include "test/support/assert_text.h"
#include "test/support/made_up_tree.h"

#define UUID_A "a0223334-4445-5667-899a-abbccddeeff0"
#define UUID_B "b1223334-4445-5667-899a-abbccddeeff0"
#define AUTO_SLOT __attribute__((cleanup(slot_release)))

/* A NULL ad is a file that does not exist. */
static int try_slot(struct slot *slot, const char *job, const char *machine, const char *variables,
                    struct error *error)
{
    AUTO_STRVEC struct strvec env = {0};
    strvec_split(&env, variables, " ");
    env_set(&env, "_CONDOR_JOB_AD", tree_expand(job ? "@/job" : "@/none"));
    env_set(&env, "_CONDOR_MACHINE_AD", tree_expand(machine ? "@/machine" : "@/none"));
    tree_put("job", job ? job : "");
    tree_put("machine", machine ? machine : "");
    assert_true(slot_is_job(&env));
    return slot_read(slot, &env, error);
}

static struct slot read_slot(const char *job, const char *machine, const char *variables)
{
    struct slot slot = {0};
    struct error error = {0};
    if (try_slot(&slot, job, machine, variables, &error) < 0)
        fail_msg("%s", error.text);
    return slot;
}

static void cpus_are_the_request_unless_the_slot_has_fewer(void **state)
{
    (void)state;
    static const struct {
        const char *job;
        const char *machine;
        int cpus;
    } cases[] = {
        {"RequestCpus = 2", "Cpus = 8", 2},
        {"RequestCpus = 16", "Cpus = 8", 8},
        {"RequestCpus = TARGET.Cpus", "Cpus = 8", 8},
        {"RequestCpus = 2 * 2", "Cpus = 8.0", 8},
        {"RequestCpus = 3", NULL, 3},
        {NULL, NULL, 0},
        {"\xef\xbb\xbfrequestcpus\t=\t2\r\n\r\n", "\n# saved\nTotalCpus = 64\r\n  CPUS=8", 2},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_SLOT struct slot slot = read_slot(cases[i].job, cases[i].machine, "");
        assert_int_equal(slot.cpus, cases[i].cpus);
    }
}

static void a_broken_ad_is_named_with_its_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"Name = \"x\"\nCpus = many\n", "/machine, line 2: Cpus is many"},
        {"Cpus = 0\n", "line 1: Cpus is 0"},
        {"Cpus = 1\nAssignedGPUs = \"GPU-a022\n", "line 2: AssignedGPUs is no quoted string"},
        {"<html>\n", "/machine is no ClassAd"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_SLOT struct slot slot = {0};
        struct error error = {0};
        assert_int_equal(try_slot(&slot, NULL, cases[i][0], "", &error), -1);
        assert_contains(error.text, cases[i][1]);
    }
}

static void assert_gpus(const char *machine, const char *variables, const char *expected)
{
    AUTO_SLOT struct slot slot = read_slot(NULL, machine, variables);
    AUTO_STRVEC struct strvec gpus = {0};
    gpu_list_spell_out(&slot.gpus);
    for (size_t i = 0; i < slot.gpus.count; i++) {
        const struct gpu *gpu = &slot.gpus.items[i];
        strvec_pushf(&gpus, "%s@%s", gpu->id, gpu->pci ? gpu->pci : "?");
    }
    assert_words(&gpus, expected);
}

static void each_form_of_ad_gives_the_pci_address(void **state)
{
    (void)state;
    assert_gpus("AssignedGPUs = \"GPU-b1223334, GPU-a0223334\"\n"
                "GPUs_GPU_a0223334 = [ DeviceName = \"a ]; \\\"b\\\"\"; Inner = [ DevicePciBusId = "
                "\"0000:01:00.0\"; X = 1 ]; DevicePciBusId = \"0000:3B:00.0\" ]\n"
                "gpus_gpu_b1223334 = [devicepcibusid=\"0000:AF:00.0\";]\n",
                "", "GPU-b1223334@0000:af:00.0 GPU-a0223334@0000:3b:00.0");
    assert_gpus("AssignedGPUs = \"GPU-a0223334\"\nGPU_a0223334DevicePciBusId = \"0000:40:00.0\"",
                "", "GPU-a0223334@0000:40:00.0");
    assert_gpus("AssignedGPUs = \"CUDA1,CUDA3\"\nCUDA1DevicePciBusId = \"0000:41:00.0\"", "",
                "1@0000:41:00.0 3@?");
    assert_gpus("AssignedGPUs = \"GPU-a0223334,GPU-a0223334\"\nCUDADevicePciBusId = \"0:40:0.0\"",
                "", "GPU-a0223334@0000:40:00.0 GPU-a0223334@0000:40:00.0");
}

static void ids_are_as_long_as_the_starter_made_them(void **state)
{
    (void)state;
    assert_gpus("AssignedGPUs = \"GPU-a0223334,GPU-b1223334\"",
                "CUDA_VISIBLE_DEVICES=GPU-" UUID_B ",GPU-" UUID_A,
                "GPU-" UUID_A "@? GPU-" UUID_B "@?");
    assert_gpus("AssignedGPUs = \"MIG-" UUID_A "\"", "CUDA_VISIBLE_DEVICES=GPU-MIG-" UUID_A,
                "MIG-" UUID_A "@?");
}

static void an_index_or_a_short_id_gives_way_to_the_whole_uuid(void **state)
{
    (void)state;
    assert_gpus("AssignedGPUs = \"CUDA2\"", "CUDA_VISIBLE_DEVICES=GPU-" UUID_A, "GPU-" UUID_A "@?");
    assert_gpus("AssignedGPUs = \"CUDA2,CUDA3\"\nCUDA2DeviceUuid = \"" UUID_A "\"\n"
                "GPUs_CUDA3 = [ DeviceUuid = \"" UUID_B "\" ]",
                "CUDA_VISIBLE_DEVICES=GPU-" UUID_B ",GPU-" UUID_A,
                "GPU-" UUID_A "@? GPU-" UUID_B "@?");
    assert_gpus("AssignedGPUs = \"GPU-a0223334,GPU-b1223334\"\nCUDADeviceUuid = \"" UUID_A "\"",
                "CUDA_VISIBLE_DEVICES=GPU-a0223334,GPU-b1223334",
                "GPU-" UUID_A "@? GPU-b1223334@?");
    assert_gpus("AssignedGPUs = \"CUDA2,CUDA3\"", "CUDA_VISIBLE_DEVICES=GPU-" UUID_A, "2@? 3@?");
    assert_gpus("AssignedGPUs = \"OCL1\"\nOCL1DeviceUuid = \"" UUID_A "\"", "", "1@?");
}

static void the_machine_ad_decides_whether_there_are_gpus(void **state)
{
    (void)state;
    assert_gpus("GPUs = 0", "CUDA_VISIBLE_DEVICES=10000 _CONDOR_AssignedGPUs=10000", "");
    assert_gpus("Cpus = 1", "CUDA_VISIBLE_DEVICES=0,1", "");
    assert_gpus("AssignedGPUs = \"\"", "", "");
    assert_gpus("AssignedGPUs = undefined", "", "");
    assert_gpus(NULL, "_CONDOR_AssignedGPUs=10000", "");
    assert_gpus(NULL, "_CONDOR_AssignedGPUs=CUDA2", "2@?");
}

static void other_resources_are_found_in_any_letter_case(void **state)
{
    (void)state;
    AUTO_SLOT struct slot slot = read_slot(NULL, "AssignedFPGAs = \"f0, f2\"", "");
    assert_string_equal(slot_assigned(&slot, "fpgas"), "f0,f2");
    assert_null(slot_assigned(&slot, "FPGA"));
}

static void the_users_variables_are_unquoted(void **state)
{
    (void)state;
    AUTO_SLOT struct slot slot =
        read_slot("Environment = \"A=1 'B=two words' C='it''s' D=\\\"q\\\" E= F=c:\\\"", NULL, "");
    assert_words(&slot.user_env, "A=1 B=two words C=it's D=\"q\" E= F=c:\\");
    assert_int_equal(slot.user_env.count, 6);
    AUTO_SLOT struct slot old = read_slot("Env = \"A=1;B=two words\"", NULL, "");
    assert_string_equal(env_get(&old.user_env, "B"), "two words");
}

static void signals_and_policy_come_from_the_job_ad(void **state)
{
    (void)state;
    AUTO_SLOT struct slot slot =
        read_slot("KillSig = \"SIGINT\"\nRemoveKillSig = 3\nHtmpirunMovedFrom = \"/x/script\"\n"
                  "ParallelShutdownPolicy = \"WAIT_FOR_ALL\"\n",
                  "Name = \"slot1_2@host\"", "");
    assert_int_equal(slot.soft_kill_signal, 2);
    assert_int_equal(slot.remove_kill_signal, 3);
    assert_true(slot.outputs.waits_for_all);
    assert_string_equal(slot.moved_from, "/x/script");
    assert_string_equal(slot.name, "slot1_2@host");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TREE_TEST(cpus_are_the_request_unless_the_slot_has_fewer),
        TREE_TEST(a_broken_ad_is_named_with_its_line),
        TREE_TEST(each_form_of_ad_gives_the_pci_address),
        TREE_TEST(ids_are_as_long_as_the_starter_made_them),
        TREE_TEST(an_index_or_a_short_id_gives_way_to_the_whole_uuid),
        TREE_TEST(the_machine_ad_decides_whether_there_are_gpus),
        TREE_TEST(other_resources_are_found_in_any_letter_case),
        TREE_TEST(the_users_variables_are_unquoted),
        TREE_TEST(signals_and_policy_come_from_the_job_ad),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
