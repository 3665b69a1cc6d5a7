#!/usr/bin/env bats
# --check on this machine. Its GPU part runs on the simulated driver, which can be made to fail.

load helpers
load ../support/gpu_driver

GPUS=(-n 2 --gpus 'GPU-b1223334,GPU-c2223334')

@test "without GPUs the check measures the CPU part, passes, and says what it left out" {
    CUDA_VISIBLE_DEVICES='' htmpirun --check -n 2 >out
    assert_has out '^ +1 +0 .* ranks 0-1 '
    assert_has out '^messages within a slot: latency [0-9.]+ us, bandwidth [0-9.]+ GB/s'
    assert_has out '^left out: .*GPU checks, since no GPU was granted'
    assert_lacks out 'comparison of CPUs'
    assert_has <(tail -n 1 out) '^PASS: 0 failures'
    assert_equal "$(ls -A)" out
    assert_no_leftovers
}

@test "the check fails when something moves a rank off its CPUs" {
    (($(nproc) > 1)) || skip "it takes two CPUs"
    cat >unbind.c <<'C'
#include <sched.h>
#include <stdlib.h>
#include <string.h>
__attribute__((constructor)) static void unbind(void)
{
    cpu_set_t all;
    if (getenv("HTMPI_RANK_CPUS"))
        sched_setaffinity(0, sizeof all, memset(&all, 0xff, sizeof all));
}
C
    cc -D_GNU_SOURCE -shared -fPIC -o unbind.so unbind.c
    run -1 htmpirun --check --cpus 1 -x "LD_PRELOAD=$PWD/unbind.so"
    [[ $output == *"FAILED: rank 0"*"but the plan has"*"FAIL: 1 failure"* ]]
}

@test "the check shows the components that the MPI chose, and how messages went" {
    htmpirun --check --report -n 2 >out 2>err
    assert_has err "^transport: host buffers through Open MPI's ob1 \(shared memory within a host\)$"
    assert_has out '^components: pml ob1; btl .*(vader|sm)'
    assert_has out '^messages within a slot: .*, without TCP$'
    htmpirun --check --report -n 2 --mca btl self,tcp >out 2>err
    assert_has err '^transport: .*\(TCP within a host\)$'
    assert_has out '^messages within a slot: .*, over TCP on lo$'
}

# Builds a library that sets variables as a rank starts, where the launcher cannot see them.
hidden_settings() { # NAME=VALUE...
    {
        echo '#include <stdlib.h>'
        echo '__attribute__((constructor)) static void set(void) { if (getenv("HTMPI_RANK")) {'
        printf 'putenv("%s");\n' "$@"
        echo '}}'
    } | cc -D_GNU_SOURCE -shared -fPIC -o hidden.so -x c -
    echo "LD_PRELOAD=$PWD/hidden.so"
}

@test "the check fails when messages do not go as the report says" {
    run -1 htmpirun --check -n 2 -x "$(hidden_settings OMPI_MCA_btl=self,tcp)"
    [[ $output == *"the report has shared memory within a slot, but messages went over TCP"* ]]
}

@test "the check fails when the MPI takes another pml than the report says" {
    run -1 htmpirun --check -n 2 --mca pml ucx -x "$(hidden_settings OMPI_MCA_pml=ob1)"
    [[ $output == *"FAILED: rank 0"*"the report has Open MPI use the pml ucx, but it chose ob1"* ]]
}

@test "the check sees each rank's GPU, reads its neighbour's and verifies an exchange" {
    local runtime
    for runtime in '' runtime/libcudart.so.13; do
        use_driver libnvidia-ml.so.1 libcuda.so.1 $runtime
        htmpirun --check "${GPUS[@]}" >out
        assert_has out '^ +0 .* 0000:4[12]:00.0 +rank 1$'
        assert_has out '^ +1 .* 0000:4[12]:00.0 +rank 0$'
        assert_has out '^GPU buffers, .*: 2 of 2 arrived intact$'
        assert_has out '^PASS'
    done
}

@test "GPUs that are no peers get a warning, and a bad copy between them fails the check" {
    use_driver libnvidia-ml.so.1 libcuda.so.1 runtime/libcudart.so.13
    SIM_GPU=no-peers run -0 htmpirun --check "${GPUS[@]}"
    [[ $output == *"warning: rank 0 "*"and 1 more: has no peer access"* ]]
    SIM_GPU=corrupt run -1 htmpirun --check "${GPUS[@]}"
    [[ $output == *"FAILED: rank 0 "*"read wrong data from rank 1's GPU"* ]]
}

@test "the check fails when CUDA shows another GPU than the planned one, or none" {
    use_driver libnvidia-ml.so.1 libcuda.so.1 runtime/libcudart.so.13
    SIM_GPU=wrong-gpu run -1 htmpirun --check -n 1 --gpus GPU-b1223334
    [[ $output == *"CUDA shows GPU 0000:43:00.0, but the plan has 0000:41:00.0"* ]]
    run -1 htmpirun --check -n 1 --gpus GPU-ffffffff
    [[ $output == *"CUDA sees no device for GPU-ffffffff"* ]]
}

@test "the check names the compiler's complaint when it cannot be built" {
    OMPI_CC=no-such-compiler MPICH_CC=no-such-compiler run -125 htmpirun --check -n 1
    [[ $output == *"cannot build the test program"*"no-such-compiler"* ]]
    assert_no_leftovers
}

@test "the check passes on real GPUs" {
    has_real_gpu || skip "there is no GPU"
    htmpirun --check --ranks-per-gpu 1 >out
    assert_has out '^GPU buffers, .* arrived intact$'
}
