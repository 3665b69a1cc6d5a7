#!/usr/bin/env bats
# The table of GPU paths: each shape of job under both Open MPIs, with UCX and ob1, either
# visibility, either launch, and with and without CUDA's runtime.
# shellcheck disable=SC2016 # the dollars of jq and of the jobs' shells

load helpers
load gpu_steps

# The whole table for one job. Only 5.0's ob1 minds when the GPU is opened.
run_table() { # MPI 'NODE...' RANKS-OF-NODE-0
    run_steps "$1" "$2" "bare -n $3 ./gpu_pairs; bare -n $3 ./gpu_pairs early" '
        for runtime in "" /opt/cuda; do for visibility in own all; do for launch in mpirun direct; do
            set -- -x LD_LIBRARY_PATH=$runtime --gpu-visibility $visibility --launch $launch
            step "$@" ./gpu_pairs
            step "$@" --mca pml ob1 ./gpu_pairs $([[ $PREFIX == *5* && $runtime ]] && echo early)
        done; done; done' 'step ./gpu_pairs early' 'step --check' 'step --mca pml ob1 --check'
    assert_json out.0 'length == 21'
    assert_truthful gpu_pairs
    assert_steps gpu_pairs '(.pairs | length) == 12 and ([.said | scan("Failed to register")] | length) <= 4'
    assert_steps '^((?!ob1).)*gpu_pairs' 'share("within a slot") == 1 and (.said | test("GPU buffers through UCX"))'
    assert_steps check '.status == 0 and (.said | test("4 of 4 arrived intact"))'
    assert_steps '^--check' '.said | test("GPU route within a slot: direct, in")'
}

@test "in one slot every pair is direct" {
    local mpi
    for mpi in ompi4-ucx ompi5-ucx; do
        run_table $mpi ep1:4:4 4
        assert_no_worse_than_bare gpu_pairs
    done
    assert_steps 'ob1 --check' '.said | test("GPU route within a slot: through host memory, in 6 pairs")'
}

@test "in two slots of a host the pairs within each are direct" {
    local mpi
    for mpi in ompi4-ucx ompi5-ucx; do
        run_table $mpi 'ep1:2:2 ep1:2:2' 2
        assert_no_worse_than_bare gpu_pairs
        assert_steps check '.said | test("GPU route between slots: through host memory, in 4 pairs")'
        assert_steps '.said | test("since the job.s GPUs on ep1.* each have their own /dev/shm")'
    done
}

@test "on two hosts the pairs within each are direct" {
    local mpi
    for mpi in ompi4-ucx ompi5-ucx; do
        run_table $mpi 'ep1:2:2 ep2:2:2' 2
        assert_no_worse_than_bare gpu_pairs
        assert_steps check '.said | test("GPU route between hosts: through host memory, in 1 pair")'
        assert_steps '.said | test("no GPUDirect between hosts, since on node 0 .* no RDMA port")'
    done
}

# With these four ranks, bare mpirun of 5.0 hangs in MPI_Init if the GPUs are opened early.
@test "a slot without a GPU exchanges with those of its host" {
    run_table ompi4-ucx 'ep1:2:2 ep1:2:0' 2
    assert_no_worse_than_bare gpu_pairs
    run_table ompi5-ucx 'ep1:2:2 ep1:2:0' 2
    assert_no_worse_than_bare 'gpu_pairs$'
    assert_steps check '.said | test("also to and from ranks without a GPU")'
}
