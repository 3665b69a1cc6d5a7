#!/usr/bin/env bats
# GPU paths on machines, and under settings, that gpu_paths.bats does not have.
# shellcheck disable=SC2016 # the dollars of jq and of the jobs' shells

load helpers
load gpu_steps

refusal() { # REGEX
    echo '.status == 125 and .pairs == [] and (.said | test("--gpudirect require: .*'"$1"'"))'
}

@test "two nodes of four CPUs and four GPUs run through the rankfile and mpirun, direct in each slot" {
    use_mpi ompi5-ucx
    program gpu_pairs
    run_job 'arguments = --report --rankfile-out rankfile gpu_pairs' 'machine_count = 2' \
        'request_cpus = 4' 'request_gpus = 4'
    assert_exit 0
    assert_has err.0 '^launch: mpirun'
    assert_has err.0 'GPU buffers through UCX \(by CUDA IPC within a slot, through host memory between hosts\)$'
    assert_equal "$(grep -c '^rank [0-7]=' rankfile)" 8
    assert_json out.0 'length == 56 and all(.intact) and
        (map(select(.kind == "within a slot")) | length == 24 and
            all(.direct == 1 and .staged == 0 and .gpus[0] != .gpus[1]))'
    assert_no_leftovers
}

@test "two pairs of peers keep their direct paths, and Open MPI complains once a rank" {
    local mpi
    for mpi in ompi4 ompi5-ucx; do
        ENVIRONMENT=SIM_GPU=islands run_steps $mpi ep1:4:4 'bare -n 4 ./gpu_pairs early' \
            'step ./gpu_pairs early' 'step --mca pml ob1 --launch direct ./gpu_pairs early' \
            'step --mca pml ob1 --gpu-visibility all ./gpu_pairs early' 'step --check' \
            'step --gpudirect require ./gpu_pairs'
        assert_truthful early
        assert_no_worse_than_bare early
        assert_steps early 'share("within a slot") == 1 / 3'
        assert_steps direct.*early '[.said | scan("Failed to register")] | length == 4'
        assert_steps direct.*early '[.said | scan("unrecoverable")] | length <= 4'
        assert_steps check '.status == 0 and (.said | test("direct in 2 of 6 pairs"))'
        assert_steps require "$(refusal 'GPUs GPU-.* on ep1.* are not peers')"
    done
}

@test "GPUs without peers go through host memory, and no IPC is tried" {
    ENVIRONMENT=SIM_GPU=no-peers run_steps ompi4-ucx ep1:4:4 'step ./gpu_pairs' \
        'step --mca pml ob1 ./gpu_pairs' 'step --gpudirect require true'
    assert_truthful gpu_pairs
    assert_steps gpu_pairs 'share("within a slot") == 0 and (.said | test("Failed") | not)'
    assert_steps require "$(refusal 'are not peers')"
}

@test "slots that share /dev/shm and can open each other's GPUs are direct" {
    local mpi
    pool_config ep1 'MOUNT_PRIVATE_DEV_SHM = false'
    for mpi in ompi4 ompi5-ucx; do
        run_steps $mpi 'ep1:2:2 ep1:2:2' 'step ./gpu_pairs' 'step --gpudirect require --check' \
            'step --mpi none printenv NCCL_P2P_DISABLE'
        assert_truthful gpu_pairs
        assert_steps gpu_pairs 'share("between slots") == 1'
        assert_steps check '.status == 0 and (.said | test("between slots: direct, in 4 pairs"))'
        assert_steps NCCL '.status == 1'
    done
}

@test "slots that cannot open each other's GPUs go through host memory, and NCCL is told" {
    local mpi
    pool_config ep1 'MOUNT_PRIVATE_DEV_SHM = false'
    for mpi in ompi4 ompi5-ucx; do
        ENVIRONMENT=SIM_GPU=hidden run_steps $mpi 'ep1:2:2 ep1:2:2' 'step ./gpu_pairs' 'step --check' \
            'step --gpudirect require true' 'step --mpi none printenv NCCL_P2P_DISABLE'
        assert_truthful gpu_pairs
        assert_steps gpu_pairs 'share("within a slot") == 1 and share("between slots") == 0'
        assert_steps check '.status == 0'
        assert_steps require "$(refusal 'cannot open each other.s GPUs')"
        assert_steps NCCL '.status == 0 and (.said | startswith("1\n1\n1\n1\n"))'
    done
}

@test "slots in separate PID namespaces exchange GPU buffers through host memory" {
    local mpi
    pool_config ep1 'USE_PID_NAMESPACES = true' 'MOUNT_PRIVATE_DEV_SHM = false'
    for mpi in ompi4 ompi5-ucx; do
        run_steps $mpi 'ep1:2:2 ep1:2:2' 'step ./gpu_pairs' 'step --check'
        assert_truthful gpu_pairs
        assert_steps check '.status == 0'
    done
}

@test "slots of different users exchange GPU buffers, directly within each" {
    local user
    for user in 1 2; do
        on ep2 useradd "slot$user"
        pool_config ep2 "SLOT1_${user}_USER = slot$user"
    done
    pool_config ep2 'STARTER_ALLOW_RUNAS_OWNER = false'
    run_steps ompi5-ucx 'ep2:2:2 ep2:2:2' 'step ./gpu_pairs'
    assert_truthful
    assert_steps 'share("within a slot") == 1'
}

@test "UCX is not forced where that would break a job that bare mpirun runs" {
    run_steps ompi5-ucx ep1:2:2 'step -x UCX_TLS=rc,cuda ./gpu_pairs early' \
        'step -x UCX_MODULES=^cuda ./gpu_pairs early' 'step --spawn yes ./gpu_pairs early' \
        'step -n 1 ./gpu_pairs early : -n 1 -x UCX_TLS=^cuda_ipc ./gpu_pairs early'
    assert_truthful
    assert_steps 'share("within a slot") == 1 and (.said | test("host buffers through Open MPI.s ob1"))'
}

@test "spawned processes have a GPU each, and are direct among themselves within a slot" {
    local mpi
    for mpi in ompi4 ompi5-ucx; do
        use_mpi $mpi
        program gpu_spawn
        run_steps $mpi 'ep1:4:4 ep2:2:2' 'step -n 1 ./gpu_spawn early'
        assert_steps '.status == 0 and (.pairs | length == 30 and all(.intact and (.gpus | all(. != ""))))'
        assert_steps '[.pairs[] | select(.from > 0 and .to > 0 and .kind == "within a slot")] |
            length == 8 and all(.direct == 1 and .gpus[0] != .gpus[1])'
        assert_steps 'all(.pairs[] | select(.from == 0 or .to == 0); .staged == 1)'
    done
}

@test "two slots of one GPU each are refused under require" {
    run_steps ompi5-ucx 'ep1:1:1 ep1:1:1' 'step --gpudirect require ./gpu_pairs'
    assert_steps "$(refusal 'separate slots, which each have their own /dev/shm')"
}

@test "a host without a driver leaves the others their direct path" {
    local mpi
    for mpi in ompi4-ucx ompi5-ucx; do
        run_steps $mpi 'ep1:2:2 ep3:2:0' 'bare -n 2 ./gpu_pairs; bare -n 2 ./gpu_pairs early' \
            'step ./gpu_pairs' 'step --launch direct ./gpu_pairs' \
            'step --mca pml ob1 ./gpu_pairs early' 'step --check'
        assert_truthful gpu_pairs
        assert_steps gpu_pairs 'share("within a slot") == 1'
        assert_steps check '.status == 0 and (.said | test("without a GPU: 4 of 4 arrived intact"))'
    done
}

@test "a slot without a GPU does not hang 5.0's ob1 where the user has a list of btls" {
    run_steps ompi5-ucx 'ep1:2:2 ep1:2:0' 'step --mca pml ob1 --mca btl ^uct ./gpu_pairs early' \
        'step --mca btl self,sm,smcuda,tcp ./gpu_pairs early' \
        'step --mca pml ob1 --mca btl_base_exclude uct ./gpu_pairs early'
    assert_truthful
}

@test "require refuses settings that leave no direct path, and --check sees hidden ones" {
    run_steps ompi5-ucx ep1:4:4 'step --gpudirect require ./gpu_pairs' \
        'step -x UCX_TLS=^cuda_ipc ./gpu_pairs' 'step --gpudirect off ./gpu_pairs early' \
        'step --gpudirect off --mca pml ucx ./gpu_pairs' \
        'step --gpudirect off --check' 'export HTMPI_GPUDIRECT=require' \
        'step -x UCX_TLS=^cuda_ipc true' 'step -x UCX_TLS=sm,cuda_copy --mca pml ucx true' \
        'step --mca pml ob1 true' 'echo "UCX_TLS = ^cuda_ipc" >ucx.conf; step true; rm ucx.conf' \
        'step -x MPI_UCX_TLS=^cuda_ipc --check'
    assert_truthful gpu_pairs
    assert_steps require 'share("within a slot") == 1'
    assert_steps 'off.*gpu_pairs' 'share("within a slot") == 0'
    assert_steps 'off --check' '.status == 0 and (.said | test("within a slot: through host memory, in 6"))'
    assert_steps '^(.*UCX_TLS.*)?true' "$(refusal 'UCX_TLS leaves out')"
    assert_steps 'ob1 true' "$(refusal 'only if the program opens its GPU before MPI_Init')"
    assert_steps MPI_UCX_TLS '.status == 1 and
        (.said | test("FAILED: .* within a slot were to go directly, but went through host memory"))'
}

@test "--check fails where buffers go directly although the report says that they cannot" {
    ENVIRONMENT=SIM_GPU=any-shm run_steps ompi5-ucx 'ep1:1:1 ep1:1:1' 'step --check'
    assert_steps '.status == 1 and (.said | test("through host memory between slots, but they went directly"))'
}

@test "a UCX whose CUDA module does not load is left alone, with the loader's reason" {
    local mpi
    mkdir "$SHARED/broken"
    echo 'not a library' >"$SHARED/broken/libnvidia-ml.so.1"
    for mpi in ompi4-ucx ompi5-ucx; do
        run_steps $mpi ep1:4:4 'step -x LD_LIBRARY_PATH=/shared/broken ./gpu_pairs early'
        assert_truthful
        assert_steps 'share("within a slot") == 1 and
            (.said | test("reason: the UCX on ep1.* cannot load its CUDA support .*libnvidia-ml.so.1"))'
    done
}

@test "a program that hides the GPU from a rank fails with the cure, where UCX would hang" {
    local hide='sh -c "[ \$HTMPI_RANK = 0 ] && export CUDA_VISIBLE_DEVICES=; exec ./gpu_pairs"'
    run_steps ompi5-ucx ep1:4:4 "hide() { record \"\$*\" htmpirun \"\$@\" $hide; }" \
        'hide --report' 'hide --report -x UCX_PROTO_ENABLE=n'
    assert_steps 'report$' '.status == 125 and (.said | test("rank 0, .* add -x UCX_PROTO_ENABLE=n"))'
    assert_truthful PROTO
    assert_no_leftovers
}

@test "ranks that share GPUs, and messages of any size, arrive intact" {
    local mpi
    for mpi in ompi4 ompi5-ucx; do
        run_steps $mpi 'ep1:3:1 ep2:1:1' 'step ./gpu_pairs' 'step --check' \
            'for bytes in 1 5000 9000001; do step ./gpu_pairs $bytes; done'
        assert_truthful 'gpu_pairs( 9.*)?$'
        assert_steps 'gpu_pairs' '.status == 0 and (.pairs | length == 12 and all(.intact))'
        assert_steps check '.status == 0 and (.said | test("within a slot: direct, in 1 pair"))'
    done
}

# HTCondor 23.9 does not offer a simulated GPU twice. So these slots are made by hand: the second is
# started by a remote shell that gives it a /dev/shm of its own.
@test "a GPU that is in two slots does not make UCX fail" {
    use_mpi ompi5-ucx
    program gpu_pairs
    install gpu_pairs "$SHARED"
    printf '%s\n' '0 localhost 22 root /shared' '1 other 22 root /shared' >"$SHARED/contact"
    install /dev/stdin "$SHARED/rsh" <<'RSH'
#!/bin/sh
shift
exec unshare --mount sh -ec "mount -t tmpfs shm /dev/shm; $*"
RSH
    on ep1 env -C /shared OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
        OMPI_MCA_mpi_yield_when_idle=1 timeout 60 htmpirun --contact-file contact --rsh ./rsh \
        --mpi-prefix "$MPI_PREFIX" --cpus 2 --gpus GPU-a0223334 --mca pml ucx --report ./gpu_pairs >out 2>err
    assert_has err '^4 ranks in 2 nodes on 1 host'
    assert_has err 'GPU buffers through host memory$'
    assert_json out 'length == 12 and all(.intact and .staged == 1)'
}
