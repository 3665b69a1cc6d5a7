#!/usr/bin/env bats
# GPUs outside HTCondor: how they are found, named and shown to ranks.

load helpers
load ../support/gpu_driver

TAIL=-4445-5667-899a-abbccddeeff0

# Prints "ID@PCI" for each GPU of a plan.
planned_gpus() {
    htmpirun --dry-run --json --ranks-per-gpu 1 "$@" true |
        jq -r '[.ranks[].gpus[] | "\(.id)@\(.pci)"] | join(" ")'
}

@test "each rank sees one of the visible GPUs, and no device variable says otherwise" {
    CUDA_VISIBLE_DEVICES=GPU-1a2b3c4d,GPU-5e6f7a8b GPU_DEVICE_ORDINAL=GPU-1a2b3c4d,GPU-5e6f7a8b \
        NVIDIA_VISIBLE_DEVICES=all htmpirun -n 2 "$PROGRAMS/probe" >out
    assert_json out 'map(.env.CUDA_VISIBLE_DEVICES) == ["GPU-1a2b3c4d", "GPU-5e6f7a8b"]'
    assert_json out 'all(.env | [.GPU_DEVICE_ORDINAL, .NVIDIA_VISIBLE_DEVICES] ==
        [.CUDA_VISIBLE_DEVICES, .CUDA_VISIBLE_DEVICES])'
}

@test "with --gpu-visibility all, every rank sees all GPUs in one order" {
    htmpirun -n 2 --gpus 3,1 --gpu-visibility all "$PROGRAMS/probe" >out
    assert_json out 'map(.env.CUDA_VISIBLE_DEVICES) == ["3,1", "3,1"]'
}

@test "under MPI, ranks that outnumber the GPUs they see keep their local ranks, with a note" {
    htmpirun --cpus 3 --gpus 3,1 --gpu-visibility all --report "$PROGRAMS/probe" >out 2>err
    assert_json out 'sort_by(.rank) | map(.env.OMPI_COMM_WORLD_LOCAL_RANK) == ["0", "1", "2"]'
    assert_has err 'some local ranks name no GPU'
    assert_lacks err MPI_Comm_split_type
}

@test "AMD GPUs are shown through ROCm's variable alone" {
    HIP_VISIBLE_DEVICES=0 htmpirun -n 2 --gpus GPU4,GPU5 "$PROGRAMS/probe" >out
    assert_json out 'map(.env | [.ROCR_VISIBLE_DEVICES, .HIP_VISIBLE_DEVICES]) ==
        [["4", null], ["5", null]]'
}

@test "an empty list of GPUs stays empty, and loads no GPU library" {
    use_driver libnvidia-ml.so.1 libcuda.so.1
    export SIM_GPU=tell
    CUDA_VISIBLE_DEVICES='' htmpirun -n 1 "$PROGRAMS/probe" >out 2>err
    assert_json out '.[0].env.CUDA_VISIBLE_DEVICES == ""'
    assert_empty err
    planned_gpus --gpus GPU-a0223334 2>err
    assert_has err 'the simulated driver was loaded'
}

@test "without the driver's files, NVML finds UUIDs and MIG instances" {
    use_driver libnvidia-ml.so.1
    assert_equal "$(planned_gpus --gpus "GPU-c2223334,MIG-a0223300$TAIL" | tr ' ' '\n' | sort)" \
        "GPU-c2223334@0000:42:00.0"$'\n'"MIG-a0223300$TAIL@0000:40:00.0"
    assert_equal "$(planned_gpus --gpus GPU-b1 --gpu-ids uuid)" "GPU-b1223334$TAIL@0000:41:00.0"
}

@test "an index means what it means to CUDA, in either of its orders" {
    use_driver libcuda.so.1
    export CUDA_VISIBLE_DEVICES=1
    assert_equal "$(planned_gpus --gpu-ids uuid)" "GPU-a0223334$TAIL@0000:40:00.0"
    assert_equal "$(CUDA_DEVICE_ORDER=PCI_BUS_ID planned_gpus)" "1@0000:41:00.0"
}

@test "a GPU that cannot be found is dealt all the same, with a note, but gets no index" {
    htmpirun --dry-run --json -n 1 --gpus GPU-ffffffff true >out
    assert_json out '.[0] | .ranks[0].gpus[0].id == "GPU-ffffffff" and
        any(.notes[]; test("no PCI address is known for GPU GPU-ffffffff"))'
    run -125 htmpirun -n 1 --gpus GPU-ffffffff --gpu-ids index touch started
    [[ $output == *"does not say which index GPU-ffffffff has"* && ! -e started ]]
}

@test "--gpudirect require starts no rank where there is no GPU" {
    CUDA_VISIBLE_DEVICES='' run -125 htmpirun -n 1 --gpudirect require touch started
    [[ $output == *"no node was granted a GPU"* && ! -e started ]]
}

@test "the hello example greets from every rank" {
    htmpirun -n 2 --gpus 0,1 "$EXAMPLES/hello" >out
    assert_has out '^rank 0 of 2 on .*, CPU [0-9]+, CUDA_VISIBLE_DEVICES [01]$'
    assert_has out '^rank 1 of 2 '
}

@test "the hybrid example runs its threads and finds pi" {
    htmpirun --cpus 2 --threads-per-rank 2 "$EXAMPLES/hybrid" >out
    assert_has out '^rank 0, thread 1 of 2, '
    assert_has out '^pi is 3.141592654$'
}

build_cuda_example() {
    command -v nvcc >/dev/null || skip "there is no nvcc"
    nvcc -ccbin mpicxx -o cuda_exchange "$TOP/examples/cuda_exchange.cu"
}

@test "the CUDA example builds with nvcc" {
    build_cuda_example
    [[ -x cuda_exchange ]]
}

@test "the CUDA example passes buffers between real GPUs" {
    has_real_gpu || skip "there is no GPU"
    htmpirun --dry-run --gpudirect require true || skip "this MPI has no direct path for GPUs"
    build_cuda_example
    htmpirun -n 2 ./cuda_exchange >out
    assert_has out '^rank 1 on GPU .* has the buffer of rank 0$'
}
