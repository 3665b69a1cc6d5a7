#!/usr/bin/env bats
# GPUs and other machine resources on the pool. The GPUs are HTCondor's simulated ones, four on ep1
# and ep2 and none on ep3; no host has a driver. Where CUDA is called, the job brings the simulated one.
# shellcheck disable=SC2016 # jq's variables

load helpers
load ../support/gpu_driver

setup_file() {
    pool_gpus ep1 4
    pool_gpus ep2 4
    pool_config ep3 'MACHINE_RESOURCE_GPUs = 0'
    pool_config ep1 'MACHINE_RESOURCE_FPGAs = fpga0 fpga1 fpga2 fpga3'
    pool_up ep1 ep2 ep3
    ! can_have_pool || copy_driver "$SHARED/lib" libcuda.so.1 libnvidia-ml.so.1 runtime/libcudart.so.13
}

@test "two slots of one host give four ranks four GPUs, each from the rank's own slot" {
    run_job 'arguments = probe' 'request_cpus = 2' 'request_gpus = 2' "$(nodes_on ep1 ep1)"
    assert_exit 0
    assert_ranks 'map(.env.CUDA_VISIBLE_DEVICES) | unique | length == 4'
    assert_ranks 'all(.env | .CUDA_VISIBLE_DEVICES as $own | ($own | test("^GPU-[^,]+$")) and
        (._CONDOR_AssignedGPUs | contains($own[:12])) and .GPU_DEVICE_ORDINAL == $own and
        (.NVIDIA_VISIBLE_DEVICES | startswith($own)))'
    assert_ranks 'all(.env.OMPI_MCA_opal_cuda_support == null)'
    assert_ranks 'map(.env.OMPI_COMM_WORLD_LOCAL_RANK) == ["0", "1", "2", "3"]'
    assert_empty err.0
}

run_on_two_slots_seeing_all() {
    run_job 'arguments = --gpu-visibility all probe' 'request_cpus = 2' 'request_gpus = 2' \
        "$(nodes_on ep1 ep1)"
    assert_exit 0
    assert_ranks 'all(.env.CUDA_VISIBLE_DEVICES | split(",") | length == 2)'
}

@test "Open MPI's local-rank variables index the slot's GPUs, with a warning about MPI's own count" {
    local mpi
    for mpi in ompi5 ompi4; do
        use_mpi $mpi
        run_on_two_slots_seeing_all
        assert_ranks 'map(.env | [.OMPI_COMM_WORLD_LOCAL_RANK, .OMPI_COMM_WORLD_NODE_RANK,
            .OMPI_COMM_WORLD_LOCAL_SIZE] | map(tonumber)) == [range(4) | [. % 2, . % 2, 2]]'
        assert_ranks 'all(.shared_size == 4)'
        assert_equal "$(grep -c 'MPI_Comm_split_type.*HTMPI_LOCAL_RANK' err.0)" 1
    done
}

@test "MPICH's local ranks index the slot's GPUs, with a warning only where its slots are one host" {
    local variables='map(.env | [.MPI_LOCALRANKID, .MPI_LOCALNRANKS] | map(tonumber))'
    use_mpi mpich
    run_on_two_slots_seeing_all
    assert_ranks "$variables"' == [range(4) | [. % 2, 2]] and all(.shared_size == 2)'
    assert_empty err.0

    pool_config ep1 'MOUNT_PRIVATE_DEV_SHM = false'
    run_on_two_slots_seeing_all
    assert_ranks "$variables"' == [range(4) | [. % 2, 2]] and all(.shared_size == 4)'
    assert_has err.0 'MPI_Comm_split_type'
}

@test "the machine ad gives each GPU's PCI address and full UUID, which names it by default" {
    run_job 'arguments = --dry-run --json probe' 'request_cpus = 4' \
        'request_gpus = 4' "$(nodes_on ep1)"
    assert_exit 0
    assert_json out.0 '[.[0].ranks[].gpus[]] | length == 4 and any(.pci == "0000:42:00.0" and
        .id == "GPU-c2223334-4445-5667-899a-abbccddeeff0")'
}

@test "a node that asks for a GPU if there is one gets what its slot really has" {
    run_job 'arguments = probe' 'request_cpus = 2' 'request_gpus = gpus > 0 ? 1 : 0' \
        "$(nodes_on ep1 ep3)"
    assert_exit 0
    assert_ranks 'map([.host[:3], (.env.CUDA_VISIBLE_DEVICES // "" | startswith("GPU-"))]) ==
        [["ep1", true], ["ep1", true], ["ep3", false], ["ep3", false]]'
}

@test "--resource deals each slot's cards to its ranks" {
    run_job 'arguments = --resource fpgas=CARD probe' 'request_cpus = 2' 'request_FPGAs = 2' \
        "$(nodes_on ep1 ep1)"
    assert_exit 0
    assert_ranks 'map(.env.CARD) | sort == ["fpga0", "fpga1", "fpga2", "fpga3"]'
    assert_ranks 'all(.env | .CARD as $own | ._CONDOR_AssignedFPGAs | contains($own))'
}

@test "--gpudirect require names each node and all that it lacks, and starts no rank" {
    run_job 'arguments = --gpudirect require probe' 'request_gpus = 1' "$(nodes_on ep1 ep2)"
    assert_exit 125
    assert_empty out.0
    assert_has err.0 'node 1 \(ep2[^)]*\) Open MPI 5[^;]* was built without CUDA, no NVIDIA driver'
    assert_has err.0 'node 0 \(ep1[^;]*no RDMA port is active'
}

@test "a transferred launcher checks slots and hosts, and says that CUDA was left out" {
    install "$HTMPIRUN" carried
    run_job 'executable = carried' 'transfer_executable = true' 'arguments = --check' \
        'request_cpus = 2' 'request_gpus = 1' "$(nodes_on ep1 ep1 ep2)"
    assert_exit 0
    assert_has out.0 '^6 ranks on 2 hosts, Open MPI v5'
    assert_has out.0 '^ +3 +1 +ep1.* ranks 0-3 '
    assert_equal "$(grep -cE '^messages (within a slot|between slots|between hosts)' out.0)" 3
    assert_has out.0 '^left out: .*libcuda.so.1, cannot be loaded'
    assert_has out.0 '^PASS'
}

run_example() {
    install -m 644 "$TOP/examples/$1.sub" .
    submit_file "$1.sub" "${@:2}"
    wait_job
    assert_exit 0
}

@test "the hello and hybrid examples run as they are" {
    program hello hybrid
    run_example hello
    assert_equal "$(grep -c '^rank . of 8 on ep' hello.out.0)" 8
    run_example hybrid
    assert_equal "$(grep -c '^rank [0-3], thread [01] of 2' hybrid.out.0)" 8
    assert_has hybrid.out.0 '^pi is 3.141592654$'
}

@test "the CUDA and check examples run on the simulated driver" {
    local mpi driver='environment = LD_LIBRARY_PATH=/shared/lib'
    for mpi in ompi4 ompi5-ucx; do
        use_mpi $mpi
        on ap env OMPI_CC=gcc "$MPI_PREFIX/bin/mpicc" -I/src/test/gpu-driver -o /shared/cuda_exchange \
            -x c /src/examples/cuda_exchange.cu -L/shared/lib -l:libcudart.so.13 -l:libcuda.so.1
        install "$SHARED/cuda_exchange" .
        run_example cuda_exchange -append "$driver"
        assert_equal "$(grep -c '^rank . on GPU 0000:4.:00.0 has the buffer' cuda_exchange.out.0)" 8
    done
    run_example check -append "$driver"
    assert_has check.out.0 '^GPU buffers, passed to MPI: 4 of 4 arrived intact'
    assert_has check.out.0 '^GPU route within a slot: direct'
}
